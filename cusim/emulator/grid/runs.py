"""Joins the executions of an instruction into streams, for as long as its workgroups keep their distances."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from cusim.emulator.grid.cohort import Numbers
from cusim.emulator.grid.evaluate import GridAccess, Spread
from cusim.workload.launch import ABSENT, Stream

_MOST_STREAMS = 32  # of one instruction; in the last, the workgroups are taken to keep their distances


class StreamMaker:
    """For the first `count` workgroups."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._by_workgroup = cache(self._spread_out)
        self._offset = cache(self._offset_within)
        self._counts = cache(self._executions)
        self._ends = cache(lambda spread, end: self._by_workgroup(spread).clip(-end) + end)

    def streams(self, walked: Stream, executions: Sequence[GridAccess]) -> Iterator[Stream]:
        """`walked` gives the lanes."""
        runs: list[list[tuple[GridAccess, int]]] = []
        for execution in executions:
            if execution.spread.ids[0] >= self._count:
                continue
            offset = self._offset(runs[-1][0][0].spread, execution.spread) if runs else None
            if offset is None and len(runs) < _MOST_STREAMS:
                runs.append([])
            runs[-1].append((execution, execution.address - (offset or 0)))
        for run in runs:
            first = run[0][0]
            made = Counter(execution.spread for execution, _ in run)
            yield replace(
                walked,
                trips=np.array([address for _, address in run]),
                progress=np.array([execution.progress for execution, _ in run]),
                workgroups=self._by_workgroup(first.spread),
                executions=None if len(made) == 1 else self._counts(tuple(made.items())),
                ends=None if first.end is None else self._ends(first.end_spread, first.end),
            )

    def _spread_out(self, spread: Spread) -> Numbers:
        values, kept = np.full(self._count, ABSENT), spread.ids < self._count
        values[spread.ids[kept]] = spread.bytes[kept]
        return values

    def _offset_within(self, whole: Spread, part: Spread) -> int | None:
        """Where the first workgroup of `part` lies in `whole`, if all of `part` lie as they do there."""
        kept = part.ids < self._count
        there = self._by_workgroup(whole)[part.ids[kept]]
        return int(there[0]) if (there != ABSENT).all() and (there - there[0] == part.bytes[kept]).all() else None

    def _executions(self, made: tuple[tuple[Spread, int], ...]) -> Numbers:
        counts = ((self._by_workgroup(spread) != ABSENT) * times for spread, times in made)
        return sum(counts, np.zeros(self._count, np.int64))
