"""Whether a schedule computes the product, whatever its timing. Races are the checker's to find."""

from collections import Counter
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

from cusim.schedule.plan.expand import Context, products
from cusim.schedule.plan.operations import Load, Mfma, Origin, Read, Write
from cusim.schedule.plan.order import Event, Path
from cusim.schedule.plan.roles import Role
from cusim.words import counted


class ProductFault(NamedTuple):
    """A reason why the product would be wrong, with its remedy."""

    message: str
    origin: Origin


def coverage_faults(context: Context, role: Role) -> Iterator[ProductFault]:
    """Each part of A must meet each part of B once in every slice of k, and the result must be stored."""
    if role.waves.start not in context.roles.computing:
        return
    variant, (a, b) = context.variant, context.geometry.buffers
    counts: Counter[tuple[int, int, int]] = Counter()

    def spell(a_part: int, b_part: int, k_slice: int) -> str:
        suffix = f".k{k_slice}" if a.k_slices > 1 else ""
        return f"A{a_part}{suffix} B{b_part}{suffix}"

    for action in role.actions("multiply"):
        for a_part, b_part, named in products(variant, action):
            for k_slice in range(a.k_slices) if named is None else (named,):
                counts[a_part, b_part, k_slice] += 1
                if counts[a_part, b_part, k_slice] > 1:
                    message = f"{spell(a_part, b_part, k_slice)} is multiplied twice in one K step. Remove one."
                    yield ProductFault(message, action.origin)
    for key in product(range(a.parts), range(b.parts), range(a.k_slices)):
        if key not in counts:
            message = f"role '{role.name}' never multiplies {spell(*key)}. Add `multiply {spell(*key)}`."
            yield ProductFault(message, Origin("loop", variant.line("roles", role.name, "loop")))
    if not any(role.actions("store")):
        message = f"role '{role.name}' never stores its result. End its epilogue with `store`."
        yield ProductFault(message, Origin("epilogue", variant.line("roles", role.name, "epilogue")))


def register_faults(path: Path, loaded: set[str]) -> Iterator[ProductFault]:
    """Along a wave's path of (section, K step), the `loaded` arrays must hold the K step that they are used for."""
    held: dict[tuple[str, int], int] = {}

    def wrong(vector: tuple[str, int], step: int, verb: str) -> str:
        tile = vector[0].removeprefix("staged_").partition("_")[0].upper()
        now = f"its registers hold K step {held[vector]}" if vector in held else f"no `{verb}` has filled its registers"
        return (
            f"it needs {tile} of K step {step}, and {now}. Put `{verb} {tile}` before it; if the loop {verb}s that "
            f"tile ahead, the prologue must {verb} it for the first K steps."
        )

    for operations, t in path:
        for operation in operations:
            if isinstance(operation, Mfma):
                for vector in (operation.first[:2], operation.second[:2]):
                    if held.get(vector) != t and vector[0] in loaded:
                        yield ProductFault(wrong(vector, t, "read"), operation.origin)
            elif isinstance(operation, Load | Read):
                held[operation.registers[:2]] = t + operation.tile.ahead
            elif isinstance(operation, Write) and held.get(operation.registers[:2]) != t + operation.tile.ahead:
                yield ProductFault(wrong(operation.registers[:2], t + operation.tile.ahead, "load"), operation.origin)


def lds_faults(context: Context, events: list[Event], last_step: int) -> Iterator[ProductFault]:
    """A read of a K step up to `last_step` must not be sure to find something else in its stage."""
    stages = {buffer.name: buffer.stages for buffer in context.geometry.buffers}
    fills: dict[tuple[str, int], dict[int, list[Event]]] = {}  # by part, then by the waves that bring a share of it
    for event in events:
        if not event.reads:
            fills.setdefault((event.buffer, event.part), {}).setdefault(event.actor, []).append(event)
    for read in (event for event in events if event.reads and event.step <= last_step):
        name, count = f"{read.buffer}{read.part}", stages[read.buffer]
        if (read.buffer, read.part) not in fills:
            yield ProductFault(
                f"nothing brings {name} to LDS. Add `fetch {name}`, or `load` and `write` it.", read.origin
            )
        for share in fills.get((read.buffer, read.part), {}).values():
            own = [fill for fill in share if fill.step == read.step and not read.precedes(fill)]
            if not own:
                yield ProductFault(
                    f"it reads {name} of K step {read.step}, which has not been brought to LDS by then. Fetch it "
                    "earlier; if the loop fetches ahead, the prologue must fetch the first K steps.",
                    read.origin,
                )
            for fill in share if own else ():
                if (fill.step - read.step) % count == 0 and own[-1].precedes(fill) and fill.precedes(read):
                    yield ProductFault(
                        f"{name} of K step {fill.step} overwrites that of K step {read.step} before "
                        f"`{read.origin.text}` on line {read.origin.line} reads it, as {read.buffer} has "
                        f"{counted(count, 'stage')}. Move it after the read, or add a stage.",
                        fill.origin,
                    )
