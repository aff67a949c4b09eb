"""Runs on a device, each beside the engine's prediction for it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import permutations
from math import prod
from statistics import fmean, median
from typing import NamedTuple

from cusim.analysis.iterations import loop_of
from cusim.engine.simulate import simulate
from cusim.gpu.trial import Outcome
from cusim.predict.inputs import LoadedLaunch
from cusim.predict.options import Options
from cusim.predict.prediction import simulate_launch
from cusim.schedule.launch import launch_of
from cusim.schedule.plan.operations import Mfma, Plan
from cusim.timeline import Timeline

# Two schedules that measure closer than this have no order worth predicting.
APART = 0.05
_MOST_ROUNDS = 3  # of workgroups on one unit that are simulated


@dataclass(frozen=True, slots=True)
class Validated:
    """One scenario. Cycles are for one K step of one workgroup, in the steady state."""

    name: str
    case: str  # the measurement file's name, where runs come from files
    gpu: str  # the machine file of the prediction
    memory: str
    device: str
    tile: str | None
    size: str | None  # that the prediction is for
    checked_size: str | None  # that ran on the device
    correct: bool | None  # None for a timing kernel, which computes nothing
    fault: str
    predicted_cycles: float | None  # None if the loop is too short to have a steady state
    measured_cycles: float | None  # the median of the samples; None on the emulator
    error: float | None  # predicted over measured, less 1
    spread: float | None  # from the fastest sample to the slowest, as a share of the median
    workgroup_cycles: tuple[float, float] | None  # the 5th and 95th percentiles over workgroups
    tflops: float | None  # measured, over the whole launch
    flops_per_iteration: int  # of all the workgroups that share a compute unit


class RankedPair(NamedTuple):
    """Two schedules of one case, in their measured order."""

    faster: Validated
    slower: Validated
    predicted_rightly: bool


def compare_run(plan: Plan, ran: Plan, outcome: Outcome, memory: str | int, device: str, case: str = "") -> Validated:
    """Predict `plan`, and set the outcome of `ran` beside it. They differ in size on the emulator."""
    timeline, _ = simulate_launch(LoadedLaunch(launch_of(plan), plan.machine), Options(memory=memory))
    workload, predicted = timeline.workload, _mean_cycles(timeline, plan)
    measured = median(outcome.cycles) if outcome.cycles else None
    mfmas = sum(len(each.waves) * sum(isinstance(step, Mfma) for step in each.loop[0]) for each in plan.programs)
    return Validated(
        name=plan.name,
        case=case,
        gpu=plan.machine.name,
        memory=str(memory),
        device=device,
        tile=plan.tile and str(plan.tile),
        size=plan.size and str(plan.size),
        checked_size=ran.size and str(ran.size),
        correct=outcome.correct,
        fault=outcome.fault,
        predicted_cycles=predicted,
        measured_cycles=measured,
        error=predicted / measured - 1 if predicted and measured else None,
        spread=(max(outcome.cycles) - min(outcome.cycles)) / measured if measured else None,
        workgroup_cycles=outcome.workgroup_cycles,
        tflops=plan.problem.flops / median(outcome.seconds) / 1e12 if outcome.seconds else None,
        flops_per_iteration=2 * prod(plan.mfma) * mfmas * len(workload.groups),
    )


def _mean_cycles(timeline: Timeline, plan: Plan) -> float | None:
    """The cycles of a K step as a device measures them: the mean over all workgroups of the launch.

    Of those that share a unit, the last ends alone and so runs fast. That counts for less as more rounds go before it.
    """

    def mean(count: int) -> float | None:
        longer = replace(workload, groups=workload.groups[:1] * count)
        loop = loop_of(timeline if count == resident else simulate(longer, plan.machine, timeline.memory))
        return loop.cycles_per_iteration if loop else None

    workload = timeline.workload
    resident = len(workload.groups)
    count = round(plan.problem.workgroups / plan.machine.chip.units) if resident > 1 else 1
    most = _MOST_ROUNDS * resident
    if count <= most:
        return mean(max(count, resident))
    first, several = mean(resident), mean(most)
    if first is None or several is None:
        return None
    return several + (several - first) * (1 - most / count) / (_MOST_ROUNDS - 1)


def errors(runs: Sequence[Validated]) -> tuple[float, float] | None:
    """The mean and the worst size of the error, or None if nothing was timed."""
    sizes = [abs(run.error) for run in runs if run.error is not None]
    return (fmean(sizes), max(sizes)) if sizes else None


def rates(run: Validated) -> tuple[float, float] | None:
    """The measured and the predicted flops a cycle of a compute unit. Unlike cycles, they compare across tiles."""
    if not (run.measured_cycles and run.predicted_cycles and run.flops_per_iteration):
        return None
    return run.flops_per_iteration / run.measured_cycles, run.flops_per_iteration / run.predicted_cycles


def pairs(runs: Sequence[Validated]) -> list[RankedPair]:
    """Every two runs of one case that measure more than APART apart."""
    rated = [(run, both) for run in runs if (both := rates(run))]
    return [
        RankedPair(one, other, own[1] > others[1])
        for (one, own), (other, others) in permutations(rated, 2)
        if one.case == other.case and own[0] > others[0] * (1 + APART)
    ]
