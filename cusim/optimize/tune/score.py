"""Timing one design: roughly, from a few K steps, or as `cusim run` does."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from msgspec import structs

from cusim.analysis.iterations import loop_of
from cusim.checker.verdict import is_clean
from cusim.engine.simulate import simulate
from cusim.errors import InputError
from cusim.machine.occupancy import occupancy
from cusim.memory.steady import SteadyMemory
from cusim.optimize.tune.bounds import SPARE_REGISTERS
from cusim.optimize.tune.compose import scenario_table
from cusim.optimize.tune.design import Design, Gemm
from cusim.optimize.tune.orders import promising_orders
from cusim.predict.chip import ChipEstimate
from cusim.predict.grid import resident_workgroups
from cusim.predict.inputs import LoadedLaunch
from cusim.predict.prediction import simulate_launch
from cusim.schedule.launch import launch_of
from cusim.schedule.lower import lower
from cusim.schedule.parse.load import scenario_from_dict
from cusim.schedule.plan.grid import GridOrder
from cusim.schedule.plan.operations import Plan
from cusim.schedule.plan.resolve import plan
from cusim.timeline import Timeline
from cusim.workload import Resources

_LONGEST_UNROLL = 6
_INSTRUCTION_BYTES = 8
_SAMPLE, _SAMPLE_TRIPS = 4_000, 3  # the fewest instructions and trips in the loop of a rough run
_SAMPLE_STEPS = range(6, 17)
_CACHE_PASS = 30_000  # what it costs, in simulated instructions
_RUNS = 2  # of a unit, in the usual prediction of a launch


class Trial(NamedTuple):
    """A rough run of the first of `designs` that fits."""

    gemm: Gemm
    designs: Sequence[Design]
    memory: SteadyMemory


class Rough(NamedTuple):
    design: Design
    cycles: float  # of the busiest unit, over the whole launch
    instructions: int  # simulated, as a measure of the work that is the same on every computer


class Score(NamedTuple):
    """A race-free design and its prediction."""

    design: Design
    chip: ChipEstimate
    cycles_per_iteration: float | None
    resources: Resources
    other_orders: Sequence[GridOrder]  # of the grid, the most promising first
    instructions: int  # about so many were simulated


def planned(design: Design, gemm: Gemm, *, verify: bool = True) -> Plan | None:
    """The design's plan, if it has a safe order and leaves a compiler room."""
    table, machine = scenario_table(design, gemm), gemm.machine
    if table is None:
        return None
    try:
        resolved = plan(scenario_from_dict(table), machine, verify=verify)
        occupancy(replace(resolved.resources, vgprs=resolved.resources.vgprs + SPARE_REGISTERS), machine)
    except InputError:
        return None
    loop_bytes = _INSTRUCTION_BYTES * sum(len(body) for program in resolved.programs for body in program.loop)
    return resolved if resolved.unroll <= _LONGEST_UNROLL and loop_bytes <= machine.unit.instruction_cache else None


def rough(trial: Trial) -> Rough | None:
    """Simulate the prologue, a few K steps and the epilogue, and stretch the middle to the whole of K."""
    gemm, machine = trial.gemm, trial.gemm.machine
    plans = ((design, planned(design, gemm, verify=False)) for design in trial.designs)
    found = next(((design, whole) for design, whole in plans if whole), None)
    if found is None:
        return None
    design, whole = found
    machine = structs.replace(machine, memory=structs.replace(machine.memory, l2_rate=trial.memory.rate))
    resident = resident_workgroups(whole.resources, machine, whole.problem.workgroups)

    def run(steps: int) -> Timeline:
        workload = lower(replace(whole, steps=steps))
        workload = replace(workload, groups=workload.groups * resident)
        return simulate(workload, machine, trial.memory.latency, skip=False)

    in_a_step = resident * sum(len(program.waves) * len(program.loop[0]) for program in whole.programs)
    steps = min(max(_SAMPLE // in_a_step, _SAMPLE_STEPS[0]), _SAMPLE_STEPS[-1])
    trips = max(_SAMPLE_TRIPS, -(-steps // whole.unroll))
    runs = [timeline := run(min(whole.steps, trips * whole.unroll))]
    if (trips_left := whole.steps / whole.unroll - trips) <= 0:
        rest = 0.0
    elif len(timeline.workload.groups) == 1:
        rest = trips_left * _trip(timeline)
    else:  # the oldest workgroup runs ahead and the youngest ends alone, so no stretch of one run is typical
        runs.append(shorter := run(trips // 2 * whole.unroll))
        rest = trips_left * (timeline.cycles - shorter.cycles) / (trips - trips // 2)
    rounds = _rounds(timeline, whole.problem.workgroups)
    instructions = sum(len(wave.code) for each in runs for wave in each.waves)
    return Rough(design, rounds * (timeline.cycles + rest), instructions)


def _rounds(timeline: Timeline, workgroups: int) -> float:
    """Of the busiest unit. A last one with fewer workgroups is shorter only as far as they would have competed."""
    resident = len(timeline.workload.groups)
    whole, rest = divmod(-(-workgroups // timeline.machine.chip.units), resident)
    busiest = max(int((unit.end - unit.start).sum()) for unit in timeline.units.values())
    return whole + (1 - busiest / timeline.cycles * (1 - rest / resident) if rest else 0.0)


def _trip(timeline: Timeline) -> float:
    """The cycles in which a lone workgroup goes once round the loop, after its first trip."""
    wave = timeline.waves[-1]
    heads = wave.issue[wave.heads]
    return float(heads[-1] - heads[1]) / (len(heads) - 2)


def score(task: tuple[Design, Gemm]) -> Score | None:
    """The full prediction, or None unless the checker finds the design clean. One with no order is given the best."""
    (design, gemm), others = task, list[GridOrder]()
    if design.order is None and (resolved := planned(design, gemm, verify=False)):
        resident = resident_workgroups(resolved.resources, gemm.machine, resolved.problem.workgroups)
        order, *others = promising_orders(gemm, design.frame, resident)
        design = design._replace(order=order)
    resolved = planned(design, gemm)
    if resolved is None or not is_clean((launch := launch_of(resolved)).workload_of(0), gemm.machine):
        return None
    timeline, chip = simulate_launch(LoadedLaunch(launch, gemm.machine), gemm.options)
    loop = loop_of(timeline)
    assert chip
    instructions = _CACHE_PASS + _RUNS * sum(len(wave.code) for wave in timeline.waves)
    return Score(design, chip, loop.cycles_per_iteration if loop else None, resolved.resources, others, instructions)
