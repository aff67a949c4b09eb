"""What each line of the code loses, and which of its executions loses the most."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from cusim.analysis.idle import Blame
from cusim.analysis.iterations import Steady, steady_state
from cusim.analysis.limit import wave_time
from cusim.analysis.profile import profile_of
from cusim.analysis.summary import Summary
from cusim.isa.instruction import Instruction
from cusim.timeline import Timeline


def lines_of(code: Sequence[Instruction]) -> NDArray[np.intp]:
    """For each instruction, which line the user sees it as. A scenario's step is one, in all its unrolled copies."""
    numbers: dict[tuple[int, str], int] = {}
    return np.array([numbers.setdefault((each.line, each.source), len(numbers)) for each in code], np.intp)


def loop_losses(summary: Summary) -> NDArray[np.float64]:
    """Cycles of one iteration by [Cause, instruction]: of an idle matrix pipe, or of a wave if the loop has no MFMA."""
    assert summary.loop
    if summary.idle and summary.mfma_utilization:
        return summary.idle.loop[:, :-1] * summary.loop.cycles_per_iteration
    return wave_time(summary.profile, summary.code)[:, :-1] * float(summary.profile.cycles.sum())


def run_losses(summary: Summary, timeline: Timeline) -> NDArray[np.float64]:
    """Cycles of the whole run by [Cause, instruction]: of an idle matrix pipe, or of a wave if there is no MFMA."""
    if summary.idle:
        return summary.idle.overall[:, :-1] * summary.cycles
    profile = profile_of(timeline, Steady((None,) * len(timeline.waves), (), {}))
    return wave_time(profile, summary.code)[:, :-1] * float(profile.cycles.sum())


class Executions:
    """Every record of a timeline with what it cost, wave after wave."""

    def __init__(self, timeline: Timeline, blames: Iterable[Blame], near: int) -> None:
        """`blames` has one entry for each matrix pipe. Of executions that cost alike, that nearest `near` is worst."""
        waves = timeline.waves
        counts = [len(wave.code) for wave in waves]
        firsts = np.cumsum([0, *counts])
        self._wave = np.repeat(np.arange(len(waves)), counts)
        self._record = np.arange(firsts[-1]) - firsts[self._wave]
        self._code = np.concatenate([wave.code for wave in waves])
        self._cycles = np.concatenate([wave.done - wave.since for wave in waves])
        self._nearness = -np.abs(np.concatenate([wave.issue for wave in waves]) - near)
        self._steady = np.zeros(firsts[-1], np.int64)
        for first, trips in zip(firsts, steady_state(timeline).trips, strict=False):
            if trips:
                self._steady[first:][trips.records] = 1
        self._idle = np.zeros(firsts[-1], np.int64)  # of the pipe that it holds up longest
        for blame in blames:
            own = blame.where(blame.wave >= 0)
            idle = np.bincount(firsts[own.wave] + own.record, own.end - own.start, len(self._idle))
            self._idle = np.maximum(self._idle, idle.astype(np.int64))

    def worst(self, lines: NDArray[np.intp], *, steady: bool, by_idle: bool = True) -> NDArray[np.int64]:
        """The (wave, record) of each line's worst execution, or -1 twice. `lines` gives each instruction's line.

        The worst keeps a matrix pipe idle longest, or else takes longest. With `steady`, one in a steady iteration
        goes before any other. Where a line is several instructions, the record is of the one that costs most.
        """
        line = lines[self._code]
        opens = np.append(True, (np.diff(line) != 0) | (np.diff(self._wave) != 0))
        if lines.max() + 1 == len(lines):  # a line is one instruction, which may follow itself
            opens[:] = True
        starts, execution = np.flatnonzero(opens), np.cumsum(opens) - 1
        costs = [self._idle] * by_idle + [self._cycles]
        totals = [np.add.reduceat(cost, starts)[execution] for cost in costs]
        rows = np.arange(len(line))
        for criterion in (*[self._steady] * steady, *totals, *costs, self._nearness):
            best = np.full(len(lines), np.iinfo(np.int64).min)
            np.maximum.at(best, line[rows], criterion[rows])
            rows = rows[criterion[rows] == best[line[rows]]]
        worst = np.full((lines.max() + 1, 2), -1)
        found, first = np.unique(line[rows], return_index=True)
        worst[found] = np.stack([self._wave, self._record], axis=1)[rows[first]]
        return worst
