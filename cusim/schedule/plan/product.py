"""Whether a schedule computes its result, whatever its timing. Races are the checker's to find."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from cusim.schedule.plan.expand import Context
from cusim.schedule.plan.operations import Array, Origin, register_uses
from cusim.schedule.plan.order import Event, Path
from cusim.schedule.plan.roles import Role
from cusim.words import counted


class ProductFault(NamedTuple):
    """A reason why the product would be wrong, with its remedy."""

    message: str
    origin: Origin


def store_faults(context: Context, role: Role) -> Iterator[ProductFault]:
    if not any(role.actions("store")):
        message = f"role '{role.name}' never stores its result. End its epilogue with `store`."
        yield ProductFault(message, Origin("epilogue", context.variant.line("roles", role.name, "epilogue")))


def register_faults(context: Context, path: Path, arrays: Iterable[Array]) -> Iterator[ProductFault]:
    """Along a wave's path of (section, K step), what is read or loaded must be of the K step that it is used for."""
    uses = {array.name: array.use for array in arrays if array.use in ("fragment", "staging", "resident")}
    direct = {buffer.name for buffer in context.geometry.buffers if not buffer.stages}
    held: dict[tuple[str, int], int] = {}

    def wrong(vector: tuple[str, int], step: int) -> str:
        tile = vector[0].removeprefix("staged_").partition("_")[0].upper()
        verb = "load" if uses[vector[0]] == "staging" or tile.rstrip("0123456789") in direct else "read"
        if uses[vector[0]] == "resident":
            return f"it needs {tile[0]}, and no `load` has filled its registers. Put `load {tile[0]}` before it."
        now = f"its registers hold K step {held[vector]}" if vector in held else f"no `{verb}` has filled its registers"
        return (
            f"it needs {tile} of K step {step}, and {now}. Put `{verb} {tile}` before it; if the loop {verb}s that "
            f"tile ahead, the prologue must {verb} it for the first K steps."
        )

    for operations, t in path:
        for operation in operations:
            for registers, ahead, fills in register_uses(operation):
                if (use := uses.get(registers.array)) is None:
                    continue
                vector, step = registers[:2], 0 if use == "resident" else t + ahead
                if fills:
                    held[vector] = step
                elif held.get(vector) != step:
                    yield ProductFault(wrong(vector, step), operation.origin)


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
