"""The time axis of a plot, which counts every cycle of the run, also those of a loop that are not drawn."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from cusim.limits import DRAWN_INSTRUCTIONS
from cusim.timeline import Fold, Timeline, Times


class Skip(NamedTuple):
    """At `time` of the drawn timeline, the axis passes over `cycles` of the loop."""

    time: int
    start: int  # on the axis
    cycles: int
    like: tuple[int, int]  # the times of the drawn timeline that the skipped cycles repeat


@dataclass(frozen=True, slots=True)
class Axis:
    """Converts between the times of a drawn timeline and the cycles of the whole run."""

    skips: tuple[Skip, ...] = ()
    moved_sample: bool = False  # a sampled loop's iterations are drawn at cycles that the simulation skipped

    def cycles(self, times: ArrayLike) -> Times:
        """The cycle of the run at which each of these times is drawn."""
        given = np.asarray(times, np.int64)
        return given + sum((given >= skip.time) * skip.cycles for skip in self.skips)

    def time(self, cycle: int) -> int:
        """The time that is drawn at a cycle of the run, or at the edge of the skip that holds it."""
        return cycle - sum(min(max(cycle - skip.start, 0), skip.cycles) for skip in self.skips)


def unrolled(timeline: Timeline, most: int | None = None, showing: int = 0) -> tuple[Timeline, Axis]:
    """`timeline` with up to `most` copies of each exact fold written out, and the axis that skips the rest.

    What is drawn of a fold comes at its start, unless cycle `showing` would then be skipped: then it comes there.
    """
    room = max(0, DRAWN_INSTRUCTIONS - sum(len(wave.code) for wave in timeline.waves))
    written: list[Fold] = []
    skips: list[Skip] = []
    added, folded, moved_sample = 0, 0.0, False
    for fold in timeline.folds:
        copies = 0
        if fold.exact:
            size = _instructions_in(fold, timeline)
            copies = min(int(fold.copies), room // size, int(fold.copies) if most is None else most)
            room -= copies * size
            written.append(replace(fold, copies=copies))
        time, start, drawn = fold.start + added, fold.start + round(folded), (copies + 1) * fold.cycles
        added, folded = added + copies * fold.cycles, folded + fold.copies * fold.cycles
        skipped = fold.start + fold.cycles + round(folded) - start - drawn
        before = 0
        if start + drawn <= showing < start + drawn + skipped:
            before = min(showing - start - (showing - start) % fold.cycles * fold.exact, skipped)
            moved_sample = not fold.exact
        like = (time, time + fold.cycles)
        skips += [Skip(time, start, before, like), Skip(time + drawn, start + before + drawn, skipped - before, like)]
    axis = Axis(tuple(skip for skip in skips if skip.cycles), moved_sample)
    return replace(timeline, folds=tuple(written)).expand(), axis


def _instructions_in(fold: Fold, timeline: Timeline) -> int:
    edges = (fold.start, fold.start + fold.cycles)
    return max(1, sum(int(np.diff(np.searchsorted(wave.issue, edges))[0]) for wave in timeline.waves))
