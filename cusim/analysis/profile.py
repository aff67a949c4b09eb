"""Where the waves spend their cycles, by instruction and by source line."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from cusim.analysis.iterations import Steady, percentiles, steady_state
from cusim.isa.instruction import Instruction
from cusim.timeline import State, Timeline, WaveTimeline

FASTEST_PERCENT = 10


class Profile(Struct, frozen=True, eq=False):
    """For each instruction of the code, the mean over the waves that run it, in one iteration or in one whole run.

    An instruction is charged from the end of the one before, so the cycles along one wave's loop add up to its
    iteration.
    """

    hits: NDArray[np.float64]
    states: NDArray[np.float64]  # cycles by [instruction, State]

    @property
    def cycles(self) -> NDArray[np.float64]:
        return np.asarray(self.states.sum(axis=1))

    @property
    def stalled(self) -> NDArray[np.float64]:
        return self.cycles - self.states[:, State.ISSUE]

    def reason(self, instruction: int) -> State | None:
        """What holds an instruction up the most, if anything does."""
        lost = self.states[instruction] * (np.arange(len(State)) != State.ISSUE)
        return State(int(lost.argmax())) if lost.any() else None


class RecordRange(Struct, frozen=True, eq=False):
    """The records of one wave that a figure is taken over."""

    wave: WaveTimeline
    records: slice
    weights: NDArray[np.float64]  # how often each record happens in the whole run
    iterations: float  # that they make up; 1 for a whole run


def whole_stretches(timeline: Timeline) -> Iterator[RecordRange]:
    for wave in timeline.waves:
        yield RecordRange(wave, slice(0, len(wave.code)), timeline.weights(wave.issue), 1.0)


def stretches(timeline: Timeline, steady: Steady, *, fastest: bool = False) -> Iterator[RecordRange]:
    """The steady trips of each wave, or only the fastest tenth of them. With no loop, each wave's whole run."""
    looping = [(wave, own) for wave, own in zip(timeline.waves, steady.trips, strict=True) if own]
    if not looping:
        yield from whole_stretches(timeline)
        return
    slowest = np.inf
    if fastest:
        cycles = np.concatenate([np.diff(own.times) for _, own in looping])
        weights = np.concatenate([own.weights for _, own in looping])
        slowest = percentiles(cycles, weights, FASTEST_PERCENT)[0]
    for wave, own in looping:
        weights = own.weights * (np.diff(own.times) <= slowest)
        iterations = float(weights.sum()) * timeline.workload.iterations_per_trip
        yield RecordRange(wave, own.records, np.repeat(weights, np.diff(own.heads)), iterations)


def profile_of(timeline: Timeline, steady: Steady | None = None, *, fastest: bool = False) -> Profile:
    """Cycles in one iteration of the loop, or in the whole run if there is no loop."""
    size = len(timeline.workload.code)
    hits, iterations, states = np.zeros(size), np.zeros(size), np.zeros(size * len(State))
    for part in stretches(timeline, steady or steady_state(timeline), fastest=fastest):
        wave, records = part.wave, part.records
        code = wave.code[records].astype(np.intp)
        runs = np.bincount(code, part.weights, size)
        hits += runs
        iterations += (runs > 0) * part.iterations
        edges = (wave.since, wave.ready, wave.issue, wave.done)
        code *= len(State)
        cells = (code + wave.gap[records], code + wave.stall[records], code + int(State.ISSUE))
        for cell, (start, end) in zip(cells, pairwise(edges), strict=True):
            states += np.bincount(cell, (end[records] - start[records]) * part.weights, len(states))
    iterations[iterations == 0] = 1
    return Profile(hits / iterations, states.reshape(size, len(State)) / iterations[:, None])


def by_source(profile: Profile, code: Sequence[Instruction]) -> dict[str, float]:
    """The cycles of each source line or scenario step, most first. Empty if the code names none."""
    cycles: dict[str, float] = {}
    for instruction, spent in zip(code, profile.cycles.tolist(), strict=True):
        if spent:
            cycles[instruction.source] = cycles.get(instruction.source, 0.0) + spent
    return dict(sorted(cycles.items(), key=lambda item: -item[1])) if any(cycles) else {}
