"""Timing one design: roughly, from a few K steps, or as `cusim run` does."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from msgspec import structs

from cusim.analysis.iterations import loop_of
from cusim.checker.verdict import is_clean
from cusim.engine.simulate import fill_unit, simulate
from cusim.errors import InputError
from cusim.machine.occupancy import occupancy
from cusim.memory.steady import SteadyMemory
from cusim.optimize.tune.bounds import SPARE_REGISTERS
from cusim.optimize.tune.compose import scenario_table
from cusim.optimize.tune.design import Design, Gemm
from cusim.predict.chip import ChipEstimate
from cusim.predict.inputs import LoadedLaunch
from cusim.predict.prediction import simulate_launch
from cusim.schedule.launch import launch_of
from cusim.schedule.lower import lower
from cusim.schedule.parse.load import scenario_from_dict
from cusim.schedule.plan.operations import Plan
from cusim.schedule.plan.resolve import plan
from cusim.timeline import Timeline
from cusim.workload import Resources

_LONGEST_UNROLL = 6
_INSTRUCTION_BYTES = 8
_SAMPLE_STEPS, _SAMPLE_TRIPS = 8, 3  # the fewest of each in a rough run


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


def planned(design: Design, gemm: Gemm) -> Plan | None:
    """The design's plan, if it has a safe order and leaves a compiler room."""
    table, machine = scenario_table(design, gemm), gemm.machine
    if table is None:
        return None
    try:
        resolved = plan(scenario_from_dict(table), machine)
        occupancy(replace(resolved.resources, vgprs=resolved.resources.vgprs + SPARE_REGISTERS), machine)
    except InputError:
        return None
    loop_bytes = _INSTRUCTION_BYTES * sum(len(body) for program in resolved.programs for body in program.loop)
    return resolved if resolved.unroll <= _LONGEST_UNROLL and loop_bytes <= machine.unit.instruction_cache else None


def rough(trial: Trial) -> Rough | None:
    """Simulate the prologue, a few K steps and the epilogue, and stretch the middle to the whole of K."""
    gemm, machine = trial.gemm, trial.gemm.machine
    found = next(((design, whole) for design in trial.designs if (whole := planned(design, gemm))), None)
    if found is None:
        return None
    design, whole = found
    machine = structs.replace(machine, memory=structs.replace(machine.memory, l2_rate=trial.memory.rate))

    def run(steps: int) -> Timeline:
        workload = fill_unit(lower(replace(whole, steps=steps)), machine)
        return simulate(workload, machine, trial.memory.latency, skip=False)

    trips = max(_SAMPLE_TRIPS, -(-_SAMPLE_STEPS // whole.unroll))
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
    """The full prediction, or None unless the checker finds the design clean."""
    design, gemm = task
    resolved = planned(design, gemm)
    if resolved is None or not is_clean((launch := launch_of(resolved)).workload_of(0), gemm.machine):
        return None
    timeline, chip = simulate_launch(LoadedLaunch(launch, gemm.machine), gemm.options)
    loop = loop_of(timeline)
    assert chip
    return Score(design, chip, loop.cycles_per_iteration if loop else None, resolved.resources)
