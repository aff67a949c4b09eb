"""Sets of cycles, held as intervals."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cusim.timeline import Timeline, Times

_NONE = np.empty(0, np.int64)


class Spans(NamedTuple):
    """Intervals from `start` up to `end`. The functions here return them in order and apart."""

    start: Times = _NONE
    end: Times = _NONE

    def where(self, chosen: NDArray[np.bool_]) -> "Spans":
        return Spans(self.start[chosen], self.end[chosen])


def between(start: int, end: int) -> Spans:
    return Spans(np.array([start], np.int64), np.array([end], np.int64))


def joined(parts: Iterable[Spans]) -> Spans:
    """All the intervals of `parts`, as they are."""
    starts, ends = zip(Spans(), *parts, strict=True)
    return Spans(np.concatenate(starts), np.concatenate(ends))


def union(parts: Iterable[Spans]) -> Spans:
    """The cycles in any interval of `parts`, which may overlap and be in any order."""
    spans = joined(parts)
    start, end = spans.where(spans.end > spans.start)
    if not len(start):
        return Spans()
    order = np.argsort(start, kind="stable")
    start, reach = start[order], np.maximum.accumulate(end[order])
    breaks = start[1:] > reach[:-1]
    return Spans(start[np.append(True, breaks)], reach[np.append(breaks, True)])


def complement(spans: Spans, end: int) -> Spans:
    """The cycles from 0 up to `end` that are not in `spans`."""
    gaps = Spans(np.append(0, spans.end), np.minimum(np.append(spans.start, end), end))
    return gaps.where(gaps.end > gaps.start)


def cut(spans: Spans, cells: Spans) -> tuple[Spans, NDArray[np.int64]]:
    """The parts of `spans` inside `cells`, and the cell that each lies in. Only `cells` must be in order and apart."""
    first = np.searchsorted(cells.end, spans.start, side="right")
    counts = np.maximum(np.searchsorted(cells.start, spans.end, side="left") - first, 0)
    span = np.repeat(np.arange(len(counts)), counts)
    cell = np.arange(len(span)) + (first - np.cumsum(counts) + counts)[span]
    return Spans(np.maximum(spans.start[span], cells.start[cell]), np.minimum(spans.end[span], cells.end[cell])), cell


def intersection(one: Spans, other: Spans) -> Spans:
    return cut(one, other)[0]


def lengths(spans: Spans, timeline: Timeline) -> NDArray[np.float64]:
    """The cycles of the whole run that each interval of stored time stands for."""
    if not timeline.folds:
        return (spans.end - spans.start).astype(np.float64)
    return timeline.unfolded(spans.end) - timeline.unfolded(spans.start)


def total(spans: Spans, timeline: Timeline) -> float:
    return float(lengths(spans, timeline).sum())
