"""Skipping the repeats of a loop whose behaviour is already known."""

import math
import statistics
from dataclasses import dataclass
from typing import Protocol

from cusim.confidence import margin_of_error
from cusim.engine.path import PathCursor
from cusim.engine.unit import ComputeUnit
from cusim.engine.wave import ResidentWave
from cusim.timeline import Fold

_WARM_UP = 8  # iterations that a sample leaves out
_FEWEST, _MOST = 32, 96  # iterations in a sample
_WANTED_ERROR = 0.01
_PATIENCE = 256  # repeats to wait for the same state, before settling for a sample
_SPIN_PATIENCE = 128  # iterations, for loops that poll: the phases of their spins seldom come round again
_BATCHES = 8  # whose means give a sample its confidence interval
_LEFT = 2  # repeats that are always simulated after a skip


class _Part(Protocol):
    def state(self, now: int) -> tuple[object, ...]:
        """All that decides its future, with times counted from `now`."""


@dataclass(frozen=True)
class Mark:
    """The unit as one wave starts a repeat."""

    time: int
    horizon: int  # the latest time that anything was committed to
    repeats: list[int]


class Skipper:
    """Watches the unit each time that its oldest looping wave starts a repeat.

    If the whole state has been seen before, all that follows is periodic, and whole periods are dropped from every
    wave. Under random latency it never has, so the loop runs until its mean is known and the rest is dropped.
    """

    def __init__(self, unit: ComputeUnit) -> None:
        self.unit = unit
        self.folds: list[Fold] = []
        self._loop: object = None
        self._marks: list[Mark] = []
        self._seen: dict[object, Mark] = {}
        self._done = False
        unit.on_repeat = self._on_repeat

    def _live(self) -> list[ResidentWave]:
        return [wave for group in self.unit.resident.values() for wave in group.live]

    def _on_repeat(self, path: PathCursor) -> None:
        if path is next((wave.path for wave in self._live() if wave.path.repeat), None):
            self.unit.pause = self._look

    def _look(self, now: int, turn: int) -> None:
        unit, waves = self.unit, self._live()
        unit.pause = None
        loop = [(wave.number, wave.path.segment) for wave in waves]
        if loop != self._loop:
            self._loop, self._marks, self._seen, self._done = loop, [], {}, False
        if self._done:
            return
        horizon = max(now, *(wave.horizon() for wave in waves), *(simd.matrix_at for simd in unit.simds))
        mark = Mark(now, horizon, [wave.path.repeat for wave in waves])
        self._marks.append(mark)
        if not unit.memory.random and len(self._marks) <= self._patience(waves):
            state = (turn, self._state(waves, now))
            if state in self._seen:
                self._skip_periods(waves, self._seen[state], mark)
            self._seen[state] = mark
        else:
            self._skip_rest(waves)

    def _patience(self, waves: list[ResidentWave]) -> int:
        if any(step.poll for wave in waves for step in wave.path.steps):
            return _SPIN_PATIENCE // (waves[0].path.trips * self.unit.workload.iterations_per_trip)
        return _PATIENCE

    def _state(self, waves: list[ResidentWave], now: int) -> object:
        unit = self.unit
        flags = tuple(
            unit.lds.flags[wave.group, address] - stride * wave.path.repeat
            for wave in waves
            for address, stride in _flag_strides(wave).items()
        )
        parts: list[_Part] = [*waves, *unit.simds, unit.lds, unit.memory, unit]
        return flags, tuple(part.state(now) for part in parts)

    def _skip_periods(self, waves: list[ResidentWave], earlier: Mark, later: Mark) -> None:
        self._done = True
        period = later.time - earlier.time
        steps = [after - before for before, after in zip(earlier.repeats, later.repeats, strict=True)]
        if not period or not any(steps):
            return
        # Only what is decided after `earlier` is known to repeat, so the stored period starts beyond its horizon.
        start = max(earlier.horizon + 1, *(fold.start + fold.cycles for fold in self.folds), 0)
        kept = -(-(start - earlier.time) // period)
        copies = min((wave.path.remaining - 1) // step for wave, step in zip(waves, steps, strict=True) if step) - kept
        if copies > 0:
            self._drop(waves, [step * copies for step in steps])
            self.folds.append(Fold(start, period, copies))

    def _skip_rest(self, waves: list[ResidentWave]) -> None:
        trips = [wave.path.trips for wave in waves]
        iterations = trips[0] * self.unit.workload.iterations_per_trip
        marks = self._marks[-(-_WARM_UP // iterations) - 1 :]
        size = (len(marks) - 1) // _BATCHES
        sampled = size * _BATCHES * iterations
        if not size or sampled < _FEWEST or (len(marks) - 1) % _BATCHES:
            return
        batches = [marks[i + size].time - marks[i].time for i in range(0, size * _BATCHES, size)]
        error = margin_of_error(batches) / statistics.fmean(batches)
        if error > _WANTED_ERROR and sampled < _MOST:
            return
        self._done = True
        first, last = marks[0], marks[-1]
        progress = [(b - a) * each for a, b, each in zip(first.repeats, last.repeats, trips, strict=True)]
        if not all(progress) or any(first.time < fold.start + fold.cycles for fold in self.folds):
            return
        # The waves of a workgroup meet at barriers, so all must drop the same number of trips. A workgroup that wins
        # more turns than another drops more.
        made: dict[int, list[int]] = {}
        for wave, count in zip(waves, progress, strict=True):
            made.setdefault(wave.group, []).append(count)
        paces = [statistics.fmean(made[wave.group]) for wave in waves]
        left = [(wave.path.remaining - _LEFT) * each for wave, each in zip(waves, trips, strict=True)]
        count, fastest = min(zip(left, paces, strict=True), key=lambda pair: pair[0] / pair[1])
        whole = math.lcm(*trips)
        dropped = [int(count * (pace / fastest)) // whole * whole for pace in paces]
        if min(dropped) >= 0 and any(dropped):
            self._drop(waves, [count // each for count, each in zip(dropped, trips, strict=True)])
            self.folds.append(Fold(first.time, last.time - first.time, sum(dropped) / sum(progress), False, error))

    def _drop(self, waves: list[ResidentWave], repeats: list[int]) -> None:
        advances: dict[tuple[int, int], int] = {}
        for wave, count in zip(waves, repeats, strict=True):
            wave.path.repeat += count
            advances |= {(wave.group, address): stride * count for address, stride in _flag_strides(wave).items()}
        for flag, advance in advances.items():
            self.unit.lds.flags[flag] += advance


def _flag_strides(wave: ResidentWave) -> dict[int, int]:
    """How far each flag that a wave awaits in its segment moves in one repeat."""
    return {step.poll.address: step.poll.stride for step in wave.path.steps if step.poll}
