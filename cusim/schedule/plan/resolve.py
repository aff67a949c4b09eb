"""A scenario and a GPU to a plan."""

import math
from collections.abc import Iterator
from itertools import groupby

from msgspec import Struct
from msgspec.structs import replace

from cusim import limits
from cusim.errors import InputError
from cusim.machine.description import Machine
from cusim.machine.occupancy import occupancy
from cusim.schedule.parse.scenario import Scenario
from cusim.schedule.plan import layout
from cusim.schedule.plan.expand import Context, Expander
from cusim.schedule.plan.geometry import gemm_problem, measure
from cusim.schedule.plan.operations import Array, Barrier, ClearFlags, Mfma, Operation, Origin, Plan, Program
from cusim.schedule.plan.order import Path, ordered_events
from cusim.schedule.plan.product import ProductFault, coverage_faults, lds_faults, register_faults
from cusim.schedule.plan.registers import allocate, copies_needed
from cusim.schedule.plan.roles import Role, assign_roles
from cusim.schedule.plan.waits import Counters, NamedWait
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


def plan(scenario: Scenario, machine: Machine) -> Plan:
    """Resolve a scenario. One that does not fit, deadlocks or computes a wrong product is an InputError."""
    context = _context(scenario, machine)
    geometry, settings = context.geometry, context.variant.settings
    drafts, unroll = _drafts(context)
    # By then every wait and every stage has been through its first trip and a steady one.
    actions = [action for role in context.roles.each for step in (*role.prologue, *role.loop) for action in step]
    offsets = [name.ahead for action in actions for name in action.names] + [a.number for a in actions if a.flag]
    horizon = unroll + 1 + max(map(abs, offsets), default=0)
    notes = _verify(context, drafts, unroll, horizon)
    programs = _programs(context, drafts, horizon)
    return Plan(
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
        notes=notes,
    )


def _context(scenario: Scenario, machine: Machine) -> Context:
    variant = scenario.on(machine)
    geometry = measure(variant, machine)
    context = Context(variant, machine, geometry, assign_roles(variant, geometry, machine))
    buffers = {buffer.name: buffer for buffer in geometry.buffers}
    granules = dict.fromkeys(buffers, 1)
    for action in (action for role in context.roles.each for action in role.actions("fetch", "load", "write")):
        width = context.move_width(action.verb)
        if not width:
            raise variant.step_error(
                f"{machine.name} has no loads straight to LDS. Use `load` and `write`.", action.origin
            )
        for buffer in (buffers[name.buffer] for name in action.names):
            if (size := buffer.part_bytes) % (piece := width * machine.unit.lanes):
                message = f"a part of {buffer.name} is {size} bytes, and one load moves {piece}. Use a larger tile."
                raise variant.step_error(message, action.origin)
            if action.verb == "fetch":
                granules[buffer.name] = width
    if not variant.settings.swizzle or geometry.tile is None:
        return context
    swizzled = tuple(layout.swizzled(buffer, machine, granules[buffer.name]) for buffer in geometry.buffers)
    return replace(context, geometry=replace(geometry, buffers=swizzled))


def _identical_waves(context: Context, role: Role) -> Iterator[range]:
    """The runs of a role's waves that fetch as many pieces as each other and give the same signals."""
    buffers, lanes = {buffer.name: buffer for buffer in context.geometry.buffers}, context.machine.unit.lanes
    shares = {
        (
            buffers[name.buffer],
            lanes * context.move_width(action.verb),
            context.roles.sharers[name.buffer, name.part or 0],
        )
        for action in role.actions("fetch", "load", "write")
        for name in action.names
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
    copies = [copies_needed(Expander(context, waves.start, {}, 1).section(role.loop, 0)) for role, waves in groups]
    periods = {buffer.stages for buffer in context.geometry.buffers} | {n for each in copies for n in each.values()}
    unroll = math.lcm(*periods)
    if unroll > limits.UNROLL:
        raise context.variant.error(
            f"stages and register copies of {sorted(periods)} unroll the loop {unroll} times, over the limit of "
            f"{limits.UNROLL}. Use numbers of stages that divide one another.",
            "stages",
        )
    drafts = []
    for (role, waves), rotating in zip(groups, copies, strict=True):
        expander = Expander(context, waves.start, rotating, unroll)
        prologue = [*_flag_setup(context, role), *expander.section(role.prologue, 0)]
        loop = [expander.section(role.loop, t) for t in range(unroll)]
        drain = NamedWait(Origin("end of the loop", context.variant.line("roles", role.name, "epilogue")), (), 0, 0)
        epilogue = [drain, *expander.section(role.epilogue, 0)]
        arrays = tuple(sorted(expander.arrays.values(), key=lambda array: (array.use, array.name)))
        drafts.append(_Draft(role, waves, arrays, prologue, loop, epilogue))
    return drafts, unroll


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
    """Refuse a deadlock or a wrong product, or return a note on the product where the scenario allows it."""
    variant = context.variant
    paths = [(draft.role.name, draft.waves, draft.path(horizon + unroll)) for draft in drafts]
    events = ordered_events(paths, unroll, variant.scenario.file)

    def faults() -> Iterator[ProductFault]:
        for role in context.roles.each if context.geometry.tile else ():
            yield from coverage_faults(context, role)
        for draft in drafts:
            loaded = {array.name for array in draft.arrays if array.use == "fragment"}
            yield from register_faults(draft.path(horizon), loaded)
        yield from lds_faults(context, events, horizon)

    fault = next(faults(), None)
    if fault and not variant.settings.timing_only:
        raise variant.step_error(f"{fault.message} To time it as it is, set `timing_only = true`.", fault.origin)
    if fault:
        cause = fault.message.partition(". ")[0]
        return (f"Timing only: the result is wrong (line {fault.origin.line}, `{fault.origin.text}`: {cause}).",)
    return () if context.geometry.tile else ("A sketch: it has a kernel's instruction mix and computes no result.",)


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
            if (action.origin, name) not in met and not settings.timing_only:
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
    if geometry.size and geometry.tile:
        return gemm_problem(geometry.size, geometry.tile, geometry.dtype, geometry.output)
    mfmas = sum(len(program.waves) for program in programs for each in program.loop[0] if isinstance(each, Mfma))
    flops = 2 * math.prod(geometry.mfma) * mfmas * geometry.steps * geometry.workgroups
    return Problem(flops, geometry.workgroups, geometry.dtype)
