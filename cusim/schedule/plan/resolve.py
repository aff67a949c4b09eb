"""A scenario and a GPU to a plan."""

import dataclasses
import math
from collections.abc import Iterator
from itertools import groupby

from msgspec import Struct
from msgspec.structs import replace

from cusim import limits
from cusim.errors import InputError
from cusim.machine.description import Machine
from cusim.machine.occupancy import occupancy
from cusim.schedule.parse.scenario import Scenario, Variant
from cusim.schedule.parse.steps import MOVES, Action, Name
from cusim.schedule.plan import layout
from cusim.schedule.plan.expand import Context, Expander
from cusim.schedule.plan.geometry import Geometry
from cusim.schedule.plan.operations import Array, Barrier, ClearFlags, Mfma, Operation, Origin, Plan, Program
from cusim.schedule.plan.order import Path, ordered_events
from cusim.schedule.plan.product import ProductFault, lds_faults, register_faults, store_faults
from cusim.schedule.plan.registers import allocate, copies_needed
from cusim.schedule.plan.roles import Role, assign_roles
from cusim.schedule.plan.tensors import Attention, Buffer, TileRoute
from cusim.schedule.plan.waits import Counters, NamedWait
from cusim.schedule.problems.attention import ATTENTION_KEYS, measure_attention
from cusim.schedule.problems.attention_steps import AttentionExpander
from cusim.schedule.problems.gemm import measure_gemm
from cusim.schedule.problems.gemm_steps import GemmExpander, coverage_faults
from cusim.schedule.problems.reduction import reduction_of
from cusim.schedule.problems.sketch import SketchExpander, measure_sketch
from cusim.schedule.problems.softmax_order import softmax_faults
from cusim.workload import FLAG_BYTES, Problem, Resources

_SGPRS = 48  # two buffer descriptors, the output's, arguments, and the loop's offsets


class _Draft(Struct, frozen=True):
    """A program whose waits have no counts yet."""

    role: Role
    waves: range
    arrays: tuple[Array, ...]
    prologue: list[Operation]
    loop: list[list[Operation]]
    epilogue: list[Operation]

    def path(self, steps: int) -> Path:
        bodies = [(self.loop[t % len(self.loop)], t) for t in range(steps)]
        return [(self.prologue, 0), *bodies, (self.epilogue, steps)]


def plan(scenario: Scenario, machine: Machine, *, verify: bool = True) -> Plan:
    """Resolve a scenario. One that does not fit is an InputError, and with `verify` a deadlock or a wrong result."""
    context = _context(scenario, machine)
    geometry, settings = context.geometry, context.variant.settings
    drafts, unroll = _drafts(context)
    # By then every wait and every stage has been through its first trip and a steady one.
    actions = [action for role in context.roles.each for step in (*role.prologue, *role.loop) for action in step]
    offsets = [name.ahead for action in actions for name in action.names] + [a.number for a in actions if a.flag]
    horizon = unroll + 1 + max(map(abs, offsets), default=0)
    notes = _verify(context, drafts, unroll, horizon) if verify else ()
    programs = _programs(context, drafts, horizon)
    resolved = Plan(
        name=scenario.name,
        file=scenario.file,
        description=settings.description,
        machine=machine,
        exact=geometry.tile is not None and not settings.timing_only,
        dtype=geometry.dtype,
        output=geometry.output,
        size=geometry.size,
        tile=geometry.tile,
        steps=geometry.steps,
        unroll=unroll,
        mfma=geometry.mfma,
        mfma_opcode=geometry.mfma_opcode,
        buffers=geometry.buffers,
        grid=geometry.grid,
        tensors=geometry.tensors,
        programs=programs,
        resources=_resources(context, programs),
        problem=_problem(context, programs),
        notes=notes or geometry.notes,
    )
    if "SPLITS" not in geometry.grid.constants:
        return resolved
    return dataclasses.replace(resolved, then=reduction_of(resolved, context.variant.line("split_k")))


def _measure(variant: Variant, machine: Machine) -> Geometry:
    """Its keys say which kind of problem a scenario is."""
    settings = variant.settings
    if settings.tile is None and any(table.shape for table in settings.buffers.values()):
        key, geometry = "iterations", measure_sketch(variant, machine)
    elif (settings.sequence and settings.head_size) or (
        settings.m is None and any(getattr(settings, key) is not None for key in ATTENTION_KEYS)
    ):
        key, geometry = "sequence", measure_attention(variant, machine)
    else:
        key, geometry = "k", measure_gemm(variant, machine)
    limits.require_within(geometry.steps, limits.REPEATS, "K steps", variant.scenario.file, variant.line(key))
    return geometry


def _context(scenario: Scenario, machine: Machine) -> Context:
    variant = scenario.on(machine)
    geometry = _measure(variant, machine)
    context = Context(variant, machine, geometry, assign_roles(variant, geometry, machine))
    granules = {buffer.name: 1 for buffer in geometry.buffers}
    for action, _, buffer in (move for role in context.roles.each for move in _moves(context, role)):
        width = context.move_width(action.verb, buffer)
        if not width:
            raise variant.step_error(
                f"{machine.name} has no loads straight to LDS. Use `load` and `write`.", action.origin
            )
        if (size := buffer.part_bytes) % (piece := width * machine.unit.lanes):
            message = f"a part of {buffer.name} is {size} bytes, and one load moves {piece}. Use a larger tile."
            raise variant.step_error(message, action.origin)
        if action.verb == "fetch":
            granules[buffer.name] = width
    buffers = tuple(
        layout.swizzled(buffer, machine, granules[buffer.name])
        if variant.settings.swizzle and buffer.stages and buffer.route in (TileRoute.ROWS, TileRoute.COLUMNS)
        else buffer
        for buffer in geometry.buffers
    )
    return replace(context, geometry=replace(geometry, buffers=buffers))


def _moves(context: Context, role: Role) -> list[tuple[Action, Name, Buffer]]:
    """Each part that a role brings towards LDS."""
    staged = {buffer.name: buffer for buffer in context.geometry.buffers if buffer.stages}
    return [
        (action, name, staged[name.buffer])
        for action in role.actions(*MOVES)
        for name in action.names
        if name.buffer in staged
    ]


def _identical_waves(context: Context, role: Role) -> Iterator[range]:
    """The runs of a role's waves that fetch as many pieces as each other and give the same signals."""
    lanes, sharers = context.machine.unit.lanes, context.roles.sharers
    shares = {
        (buffer, lanes * context.move_width(action.verb, buffer), sharers[name.buffer, name.part or 0])
        for action, name, buffer in _moves(context, role)
    }
    signals = [action.by for action in role.actions("signal") if action.by]

    def duties(wave: int) -> list[int]:
        return [layout.piece_count(*share, wave) for share in shares] + [wave in by for by in signals]

    for _, run in groupby(role.waves, duties):
        waves = list(run)
        yield range(waves[0], waves[-1] + 1)


def _drafts(context: Context) -> tuple[list[_Draft], int]:
    """Unroll the loop until its stages and its rotating registers come round together."""
    groups = [(role, waves) for role in context.roles.each for waves in _identical_waves(context, role)]
    size = context.geometry.size
    kind = SketchExpander if size is None else AttentionExpander if isinstance(size, Attention) else GemmExpander
    copies = [_copies(kind(context, waves.start, {}, 1), role) for role, waves in groups]
    periods = {buffer.stages or 1 for buffer in context.geometry.buffers} | {
        n for each in copies for n in each.values()
    }
    unroll = math.lcm(*periods)
    if unroll > limits.UNROLL:
        raise context.variant.error(
            f"stages and register copies of {sorted(periods)} unroll the loop {unroll} times, over the limit of "
            f"{limits.UNROLL}. Use numbers of stages that divide one another.",
            "stages",
        )
    drafts = []
    for (role, waves), rotating in zip(groups, copies, strict=True):
        expander = kind(context, waves.start, rotating, unroll)
        prologue = [*_flag_setup(context, role), *expander.section(role.prologue, 0)]
        loop = [expander.section(role.loop, t) for t in range(unroll)]
        drain = NamedWait(Origin("end of the loop", context.variant.line("roles", role.name, "epilogue")), (), 0, 0)
        epilogue = [drain, *expander.section(role.epilogue, 0)]
        arrays = tuple(sorted(expander.arrays.values(), key=lambda array: (array.use, array.name)))
        drafts.append(_Draft(role, waves, arrays, prologue, loop, epilogue))
    return drafts, unroll


def _copies(expander: Expander, role: Role) -> dict[str, int]:
    """Where scores rotate, so do the operands, which can then take the registers of whichever scores are spent."""
    copies = copies_needed(expander.section(role.loop, 0))
    uses = {name: array.use for name, array in expander.arrays.items()}
    period = max((count for name, count in copies.items() if uses[name] == "scores"), default=1)
    return {
        name: period if count == 1 and uses[name] in ("scores", "fragment", "operand") and name[-1].isdigit() else count
        for name, count in copies.items()
    }


def _flag_setup(context: Context, role: Role) -> list[Operation]:
    if not context.flag_count:
        return []
    if context.flag_count > context.machine.unit.lanes:
        most = context.machine.unit.lanes // context.flag_slots
        raise context.variant.error(f"there are {len(context.roles.signallers)} flags. Use at most {most}.", "roles")
    origin = Origin("clear the flags", context.variant.line("roles", role.name))
    clear = [ClearFlags(origin, context.geometry.lds_bytes, context.flag_count)] if 0 in role.waves else []
    return [*clear, Barrier(origin)]


def _verify(context: Context, drafts: list[_Draft], unroll: int, horizon: int) -> tuple[str, ...]:
    """Refuse a deadlock or a wrong result, or return a note on the result where the scenario allows it."""
    variant = context.variant
    paths = [(draft.role.name, draft.waves, draft.path(horizon + unroll)) for draft in drafts]
    events = ordered_events(paths, unroll, variant.scenario.file)

    def faults() -> Iterator[ProductFault]:
        computing = [
            draft for draft in drafts if draft.waves.start in context.roles.computing and context.geometry.size
        ]
        for draft in computing:
            if isinstance(context.geometry.size, Attention):
                yield from softmax_faults(context, draft.role, draft.path(horizon)[:-1], draft.arrays, horizon)
            else:
                yield from coverage_faults(context, draft.role)
            yield from store_faults(context, draft.role)
        for draft in drafts:
            yield from register_faults(context, draft.path(horizon), draft.arrays)
        yield from lds_faults(context, events, horizon)

    fault = next(faults(), None)
    if fault and not variant.settings.timing_only:
        raise variant.step_error(f"{fault.message} To time it as it is, set `timing_only = true`.", fault.origin)
    if fault:
        cause = fault.message.partition(". ")[0]
        return (f"Timing only: the result is wrong (line {fault.origin.line}, `{fault.origin.text}`: {cause}).",)
    return ()


def _programs(context: Context, drafts: list[_Draft], horizon: int) -> tuple[Program, ...]:
    settings = context.variant.settings
    programs = []
    met = set()
    for draft in drafts:
        counters = Counters(context.machine, settings.auto_wait)
        for operations, t in draft.path(horizon + len(draft.loop)):
            counters.follow(operations, t)
        met |= counters.met
        prologue, *loop, epilogue = (
            tuple(counters.resolved(each)) for each in (draft.prologue, *draft.loop, draft.epilogue)
        )
        programs.append(Program(draft.role.name, draft.waves, draft.arrays, prologue, tuple(loop), epilogue))
    for action in (action for role in context.roles.each for action in role.actions("wait")):
        for name in action.names:
            if (action.origin, name) not in met and not name.implied and not settings.timing_only:
                raise context.variant.step_error(
                    f"these waves have not fetched, loaded, written or read {name.buffer}{name.part} {name.ahead:+} by "
                    "then. A wave waits for its own accesses only: name one of those, or use a barrier or a flag.",
                    action.origin,
                )
    return tuple(programs)


def _resources(context: Context, programs: tuple[Program, ...]) -> Resources:
    """Every wave is given the registers of the hungriest, so producers hold many that they never use."""
    machine, variant = context.machine, context.variant
    allocations = [allocate(program, machine) for program in programs]
    lds_bytes = max(context.geometry.lds_bytes + context.flag_count * FLAG_BYTES, variant.settings.lds_bytes)
    vgprs, agprs = max(each.vgprs for each in allocations), max(each.agprs for each in allocations)
    resources = Resources(context.roles.waves, vgprs, agprs, _SGPRS if machine.unit.scalar_registers else 0, lds_bytes)
    try:
        occupancy(resources, machine)
    except InputError as error:
        key = "lds_bytes" if variant.settings.lds_bytes > machine.lds.size else "tile"
        raise variant.error(str(error), key) from None
    return resources


def _problem(context: Context, programs: tuple[Program, ...]) -> Problem:
    geometry = context.geometry
    if geometry.size:
        return geometry.problem
    mfmas = sum(len(program.waves) for program in programs for each in program.loop[0] if isinstance(each, Mfma))
    flops = 2 * math.prod(geometry.mfma) * mfmas * geometry.steps * geometry.problem.workgroups
    return dataclasses.replace(geometry.problem, flops=flops)
