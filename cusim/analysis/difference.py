"""Where two runs of the same code part: by instruction, and by the stretch between two barriers."""

from dataclasses import replace

import numpy as np
from msgspec import Struct

from cusim.analysis.iterations import Steady, kinds_of, steady_state
from cusim.analysis.profile import Profile, profile_of, stretches
from cusim.isa.instruction import Kind
from cusim.timeline import Timeline


class Interval(Struct, frozen=True):
    """The mean cycles from leaving one barrier to leaving the next."""

    start: int  # the two barriers, as indexes into the code
    end: int
    measured: float
    predicted: float


class Difference(Struct, frozen=True, eq=False):
    """Two profiles over the same code."""

    measured: Profile
    predicted: Profile
    intervals: tuple[Interval, ...]
    fastest: bool  # taken over the fastest tenth of each run's iterations

    @property
    def misplaced(self) -> float:
        """The share of the measured cycles that the prediction charges to the wrong instruction."""
        whole = float(self.measured.cycles.sum())
        return float(np.abs(self.predicted.cycles - self.measured.cycles).sum()) / (2 * whole) if whole else 0.0


def difference(measured: Timeline, predicted: Timeline, *, fastest: bool = False) -> Difference:
    """Compare the loops of two runs of one workload, or the whole runs if it has no loop."""
    runs = [(timeline, steady_state(timeline)) for timeline in (measured, _as_traced(predicted))]
    real, model = (_intervals(*run, fastest) for run in runs)
    intervals = tuple(Interval(*pair, real[pair], model[pair]) for pair in sorted(real) if pair in model)
    one, other = (profile_of(*run, fastest=fastest) for run in runs)
    return Difference(one, other, intervals, fastest and bool(runs[0][1].pacers))


def _as_traced(timeline: Timeline) -> Timeline:
    """A trace does not show how long an instruction holds its wave, so that time goes to the instruction after it."""
    turn = timeline.machine.issue.period
    waves = (replace(wave, done=np.minimum(wave.done, wave.issue + turn)) for wave in timeline.waves)
    return replace(timeline, waves=tuple(waves))


def _intervals(timeline: Timeline, steady: Steady, fastest: bool) -> dict[tuple[int, int], float]:
    is_barrier, size = kinds_of(timeline) == Kind.BARRIER, len(timeline.workload.code)
    pairs, cycles, weights = [], [], []
    for part in stretches(timeline, steady, fastest=fastest):
        wave, barriers = part.wave, np.flatnonzero(is_barrier[part.wave.code])
        inside = (barriers[1:] >= part.records.start) & (barriers[1:] < part.records.stop)
        start, end = barriers[:-1][inside], barriers[1:][inside]
        pairs.append(wave.code[start].astype(np.int64) * size + wave.code[end])
        cycles.append(wave.issue[end] - wave.issue[start])
        weights.append(part.weights[end - part.records.start])
    distinct, inverse = np.unique(np.concatenate(pairs), return_inverse=True)
    counts = np.bincount(inverse, np.concatenate(weights))
    sums = np.bincount(inverse, np.concatenate(weights) * np.concatenate(cycles))
    found = zip(distinct.tolist(), sums.tolist(), counts.tolist(), strict=True)
    return {divmod(pair, size): spent / count for pair, spent, count in found if count}
