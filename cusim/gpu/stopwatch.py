"""What the stopwatch of kernels/tiles.h would read in a simulated launch."""

from dataclasses import replace
from functools import cache
from statistics import fmean

import numpy as np

from cusim.analysis.iterations import kinds_of
from cusim.engine.simulate import simulate
from cusim.isa.instruction import Kind
from cusim.schedule.plan.operations import Plan
from cusim.timeline import Timeline, WaveTimeline

_FEWEST_TRIPS, _MARGIN = 8, 2  # a loop of so many trips is timed without so many at each end
_MOST_ROUNDS = 3  # of workgroups on one unit that are simulated


def step_cycles(timeline: Timeline, plan: Plan) -> float:
    """The cycles of a K step, as the mean over all waves of the launch.

    Of the workgroups that share a unit, the last ends alone and so runs fast. That counts for less as more rounds go
    before it.
    """
    workload, resident = timeline.workload, len(timeline.workload.groups)

    @cache
    def mean(count: int) -> float:
        run = timeline
        if count != resident:
            run = simulate(replace(workload, groups=workload.groups[:1] * count), plan.machine, timeline.memory)
        return fmean(_read(wave, run, plan) for wave in run.waves)

    workgroups, units, most = plan.problem.workgroups, plan.machine.chip.units, _MOST_ROUNDS * resident
    fewer, fuller_units = divmod(workgroups, units)
    if resident == 1:
        return mean(1)
    if fewer >= most:
        return mean(most) + (mean(most) - mean(resident)) * (1 - most * units / workgroups) / (_MOST_ROUNDS - 1)
    on_fuller = fuller_units * (fewer + 1) / workgroups
    return sum(share * mean(count) for count, share in ((fewer, 1 - on_fuller), (fewer + 1, on_fuller)) if share)


def _read(wave: WaveTimeline, timeline: Timeline, plan: Plan) -> float:
    heads = wave.heads
    weights = timeline.weights(wave.issue[heads])
    if weights.sum() >= _FEWEST_TRIPS:
        timed = weights[:-1]  # the last trip has no next head to end it
        timed[:_MARGIN] -= 1
        timed[1 - _MARGIN :] -= 1
        return float(np.average(np.diff(wave.issue[heads]), weights=timed.clip(0)) / plan.unroll)
    # A short loop is timed whole, with the wait for its first operands, up to the first store.
    first = heads[0] if len(heads) else len(wave.wave.segments[0].steps)
    stores = np.flatnonzero(kinds_of(timeline)[wave.code] == Kind.STORE)
    start, stop = timeline.unfolded(wave.since[[first, stores[0] if len(stores) else -1]])
    return float((stop - start) / max(len(heads) * plan.unroll + plan.steps % plan.unroll, 1))
