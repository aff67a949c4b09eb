"""When each instruction issued, why it waited, and when each unit was busy. All times are shader cycles."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cusim.machine.description import Machine
from cusim.workload import Wave, Workload

Times = NDArray[np.int64]


class State(IntEnum):
    """What a wave is doing. Each cycle of its life has exactly one."""

    ISSUE = 0
    FETCH = 1  # after a branch, or with an empty instruction buffer
    INTERLOCK = 2  # an earlier ALU result of its own is not ready
    ARBITRATION = 3  # another wave took the turn
    MATRIX_BUSY = 4  # the matrix pipe is busy, or an MFMA's shadow keeps this instruction out
    VALU_BUSY = 5
    LDS_QUEUE = 6  # the LDS bus or its queue is full
    MEMORY_QUEUE = 7  # the address unit is backed up, or too many bytes are in flight
    WAIT_LDS = 8
    WAIT_MEMORY = 9
    WAIT_SCALAR = 10
    BARRIER = 11
    POLL = 12  # a failed trip of a spin on an LDS flag
    SLEEP = 13  # s_nop and s_sleep
    UNKNOWN = 14  # a trace shows a gap and no cause


@dataclass(frozen=True, slots=True, eq=False)
class WaveTimeline:
    """One record for each executed instruction, in order.

    From `since` to `ready` the wave is in state `gap`, from there to `issue` in state `stall`, and from there to `done`
    in ISSUE. The last `done` is `end`. A wait, barrier or nop issues in the turn in which it retires, so a barrier's
    `ready` is the wave's arrival.
    """

    wave: Wave
    group: int  # index into Workload.groups
    index: int  # within the workgroup
    simd: int
    slot: int
    begin: int
    code: NDArray[np.int32]  # indexes into Workload.code
    access: NDArray[np.int32]  # indexes into Workload.accesses, or NO_ACCESS
    ready: Times
    issue: Times
    done: Times
    # When an MFMA leaves the pipe, or a memory or LDS instruction's counter drops; otherwise `done`. A trace does not
    # record it, and gives for an access the end of the wait that covers it, which is an upper bound.
    complete: Times
    gap: NDArray[np.uint8]
    stall: NDArray[np.uint8]

    @property
    def end(self) -> int:
        return int(self.done[-1]) if len(self.done) else self.begin

    @property
    def since(self) -> Times:
        """For each record, when the wave had finished with the one before."""
        return np.append(self.begin, self.done)[:-1]

    @property
    def heads(self) -> NDArray[np.intp]:
        """The records at which it passes the head of its hot loop."""
        return np.flatnonzero(self.code == self.wave.head)


@dataclass(frozen=True, slots=True, eq=False)
class Busy:
    """When one unit was in use: intervals in order, which never overlap."""

    start: Times
    end: Times
    wave: NDArray[np.int32]  # indexes into Timeline.waves


@dataclass(frozen=True, slots=True)
class Fold:
    """The cycles from `start` for `cycles` stand for themselves and `copies` more like them, which are not stored.

    An exact fold is a state that repeats, and `copies` is whole. Any other is a sample of a loop under random
    latency, and `error` is half the 95% confidence interval of its mean, as a share of that mean.
    """

    start: int
    cycles: int
    copies: float
    exact: bool = True
    error: float = 0.0


@dataclass(frozen=True, slots=True, eq=False)
class Timeline:
    """One run of a workload on one compute unit, simulated or measured. Stored times leave out folded copies."""

    workload: Workload
    machine: Machine
    waves: tuple[WaveTimeline, ...]  # in the order of Workload.waves()
    # "matrix0", "matrix1"... for each SIMD. A simulation adds "lds" (the banks), "lds_bus0"... (the return bus of each
    # SIMD pair), "address" (the memory address unit) and "memory" (the path that brings data from L2).
    units: Mapping[str, Busy]
    measured: bool = False
    memory: str = ""  # the --memory of a simulation
    folds: tuple[Fold, ...] = ()  # in order, and apart

    @property
    def stored_cycles(self) -> int:
        """From time 0, when the first wave starts, to the last stored end."""
        return max((wave.end for wave in self.waves), default=0)

    @property
    def last_completion(self) -> int:
        """The stored time by which all is done, with any store that no wave waited for."""
        return max([self.stored_cycles, *(int(wave.complete.max(initial=0)) for wave in self.waves)])

    @property
    def cycles(self) -> int:
        """The length of the whole run, folded copies included."""
        return self.stored_cycles + round(sum(fold.cycles * fold.copies for fold in self.folds))

    def weights(self, times: Times) -> NDArray[np.float64]:
        """How often an event at each stored time happens in the whole run."""
        weights = np.ones(len(times))
        for fold in self.folds:
            weights[(times >= fold.start) & (times < fold.start + fold.cycles)] += fold.copies
        return weights

    def unfolded(self, times: Times) -> NDArray[np.float64]:
        """Stored times stretched over the folds, so that a difference of two is a length in the whole run."""
        stretched = times.astype(np.float64)
        for fold in self.folds:
            stretched += np.clip(times - fold.start, 0, fold.cycles) * fold.copies
        return stretched

    def expand(self) -> "Timeline":
        """The same run with the copies of every exact fold written out."""
        timeline = self
        while exact := [fold for fold in timeline.folds if fold.exact]:
            timeline = timeline._without(exact[-1])
        return timeline

    def _without(self, fold: Fold) -> "Timeline":
        added = fold.cycles * int(fold.copies)
        waves = []
        for wave in self.waves:
            columns = _unfold(wave, fold, "issue", ("ready", "issue", "done", "complete"), _WAVE_LABELS)
            begin = wave.begin + (added if wave.begin >= fold.start + fold.cycles else 0)
            waves.append(replace(wave, begin=begin, **columns))
        units = {
            name: replace(busy, **_unfold(busy, fold, "start", ("start", "end"), ("wave",)))
            for name, busy in self.units.items()
        }
        folds = tuple(
            replace(other, start=other.start + added) if other.start > fold.start else other
            for other in self.folds
            if other is not fold
        )
        return replace(self, waves=tuple(waves), units=units, folds=folds)


_WAVE_LABELS = ("code", "access", "gap", "stall")


def _unfold(table: object, fold: Fold, key: str, times: tuple[str, ...], labels: tuple[str, ...]) -> dict[str, Any]:
    """The columns of `table`, with the rows whose `key` lies in the fold repeated and later rows moved back."""
    order = getattr(table, key)
    first, last = np.searchsorted(order, (fold.start, fold.start + fold.cycles))
    copies = int(fold.copies)
    rows = np.concatenate([np.arange(last), np.tile(np.arange(first, last), copies), np.arange(last, len(order))])
    shifts = np.repeat([0, *range(1, copies + 1), copies], [last, *[last - first] * copies, len(order) - last])
    columns = {name: getattr(table, name)[rows] + shifts * fold.cycles for name in times}
    return columns | {name: getattr(table, name)[rows] for name in labels}
