"""Which waves meet at each barrier, and which of them comes last."""

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from cusim.analysis.iterations import kinds_of
from cusim.isa.instruction import Kind
from cusim.timeline import Timeline, Times


class Rounds(Struct, frozen=True, eq=False):
    """The barriers of one workgroup. They count arrivals, so round r is every wave's r-th, wherever it stands."""

    waves: tuple[int, ...]  # indexes into Timeline.waves
    records: tuple[NDArray[np.int64], ...]  # for each of those waves, its record of each round that it reaches
    last: NDArray[np.int64]  # for each round, the wave that completes it, by arriving or by ending
    arrival: Times  # when it does


def barrier_rounds(timeline: Timeline) -> list[Rounds]:
    """The rounds of each workgroup, in the order of their first waves."""
    is_barrier = kinds_of(timeline) == Kind.BARRIER
    groups: dict[int, list[int]] = {}
    for number, wave in enumerate(timeline.waves):
        groups.setdefault(wave.group, []).append(number)
    return [_rounds(timeline, numbers, is_barrier) for numbers in groups.values()]


def _rounds(timeline: Timeline, numbers: list[int], is_barrier: NDArray[np.bool_]) -> Rounds:
    waves = [timeline.waves[number] for number in numbers]
    records = tuple(np.flatnonzero(is_barrier[wave.code]) for wave in waves)
    arrivals = np.full((len(waves), max(map(len, records))), -1, np.int64)
    for row, wave, own in zip(arrivals, waves, records, strict=True):
        row[: len(own)] = wave.ready[own]
        row[len(own) : len(own) + 1] = wave.end
    return Rounds(tuple(numbers), records, np.array(numbers)[arrivals.argmax(axis=0)], arrivals.max(axis=0))
