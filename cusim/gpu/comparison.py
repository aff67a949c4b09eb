"""Runs on a device, each beside the engine's prediction for it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import permutations
from math import prod
from statistics import fmean, median
from typing import NamedTuple

from cusim.gpu.stopwatch import step_cycles
from cusim.gpu.trial import Outcome
from cusim.predict.inputs import LoadedLaunch
from cusim.predict.options import Options
from cusim.predict.prediction import simulate_launch
from cusim.schedule.launch import launch_of
from cusim.schedule.plan.operations import Mfma, Plan

# Two schedules that measure closer than this have no order worth predicting.
APART = 0.05


@dataclass(frozen=True, slots=True)
class Validated:
    """One scenario. Cycles are for one K step of one workgroup, as its kernel times it."""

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
    predicted_cycles: float
    measured_cycles: float | None  # the median of the samples; None on the emulator
    error: float | None  # predicted over measured, less 1
    spread: float | None  # from the fastest sample to the slowest, as a share of the median
    workgroup_cycles: tuple[float, float] | None  # the 5th and 95th percentiles over workgroups
    tflops: float | None  # measured, over the whole launch
    predicted_tflops: float
    predicted_seconds: float  # of one launch
    measured_seconds: float | None  # the median of the samples, each of launches in a row
    time_error: float | None
    flops_per_iteration: int  # of all the workgroups that share a compute unit
    note: str = ""  # what the device was taken for


class RankedPair(NamedTuple):
    """Two schedules of one case, in their measured order."""

    faster: Validated
    slower: Validated
    predicted_rightly: bool


def compare_run(plan: Plan, ran: Plan, outcome: Outcome, memory: str | int, device: str, case: str = "") -> Validated:
    """Predict `plan`, and set the outcome of `ran` beside it. They differ in size on the emulator."""
    timeline, chip = simulate_launch(LoadedLaunch(launch_of(plan), plan.machine), Options(memory=memory))
    assert chip
    workload, predicted = timeline.workload, step_cycles(timeline, plan)
    seconds = median(outcome.seconds) if outcome.seconds else None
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
        error=predicted / measured - 1 if measured else None,
        spread=(max(outcome.cycles) - min(outcome.cycles)) / measured if measured else None,
        workgroup_cycles=outcome.workgroup_cycles,
        tflops=plan.problem.flops / seconds / 1e12 if seconds else None,
        predicted_tflops=chip.tflops,
        predicted_seconds=chip.seconds,
        measured_seconds=seconds,
        time_error=chip.seconds / seconds - 1 if seconds else None,
        flops_per_iteration=2 * prod(plan.mfma) * mfmas * len(workload.groups),
    )


def errors(sizes: Iterable[float | None]) -> tuple[float, float] | None:
    """The mean and the worst size of some errors, or None if nothing was timed."""
    known = [abs(each) for each in sizes if each is not None]
    return (fmean(known), max(known)) if known else None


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
