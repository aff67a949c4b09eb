"""Which stretch of each run a plot shows, and what its heading says."""

from dataclasses import dataclass, replace

import numpy as np

from cusim.analysis.summary import summarize
from cusim.errors import InputError
from cusim.limits import DRAWN_INSTRUCTIONS
from cusim.report.plot import Runs, Window, check_zoom
from cusim.timeline import Timeline, Times, WaveTimeline

_ITERATIONS = 3
_TYPICAL = 0.01  # stretches this near to the median length count as equally typical
_MEMORIES = {"": "", "l2": ", loads hit L2", "loaded": ", loaded memory", "hbm": ", loads go to HBM"}


@dataclass(frozen=True, slots=True)
class Cut:
    """At this time the drawing leaves out `cycles` of the loop."""

    time: int
    cycles: int


@dataclass(frozen=True, slots=True, eq=False)
class Panel:
    """One run, ready to draw from `start` to `end`."""

    label: str
    caption: str  # begins with "simulated" or "measured"
    timeline: Timeline  # with its skipped iterations written out, as far as they are drawn
    cuts: tuple[Cut, ...]
    marks: Times  # where iterations begin, for one wave slot
    start: int
    end: int


def panels_of(
    runs: Runs, iterations: int | None = None, window: Window | None = None, *, whole: bool = False
) -> list[Panel]:
    """A panel for each run, all of one length. With `whole`, loops are written out beyond the stretch that is shown."""
    check_zoom(iterations, window)
    if not runs:
        raise InputError("there is no timeline to draw")
    count = iterations or _ITERATIONS
    panels = []
    for label, stored in runs:
        if not stored.stored_cycles:
            raise InputError(f"{label} executes no instruction, so there is nothing to draw")
        timeline, cuts = unrolled(stored, None if whole or window else count + 2)
        start, end = 0, timeline.stored_cycles
        if window is None:
            start, end = _steady_window(timeline, count) or (start, end)
        elif window != "all":
            start, end = window
        panels.append(Panel(label, _caption(stored), timeline, cuts, _marks(timeline), start, end))
    if all(panel.start >= panel.timeline.stored_cycles for panel in panels):
        last = max(panel.timeline.stored_cycles for panel in panels)
        raise InputError(f"cannot zoom to cycle {panels[0].start:,}: the timeline ends at cycle {last:,}")
    length = max(panel.end - panel.start for panel in panels)
    if len(panels) > 1 and window is None and not whole:  # a faster run needs more of its iterations to fill the axis
        panels = [_refilled(panel, stored, length) for panel, (_, stored) in zip(panels, runs, strict=True)]
    return [replace(panel, end=panel.start + length) for panel in panels]


def unrolled(timeline: Timeline, most: int | None = None) -> tuple[Timeline, tuple[Cut, ...]]:
    """`timeline` with up to `most` copies of each exact fold written out, and where it leaves out the rest."""
    room = max(0, DRAWN_INSTRUCTIONS - sum(len(wave.code) for wave in timeline.waves))
    folds, cuts, shift = [], [], 0
    for fold in timeline.folds:
        copies = 0
        if fold.exact:
            edges = (fold.start, fold.start + fold.cycles)
            size = max(1, sum(int(np.diff(np.searchsorted(wave.issue, edges))[0]) for wave in timeline.waves))
            copies = min(int(fold.copies), room // size, int(fold.copies) if most is None else most)
            room -= copies * size
            folds.append(replace(fold, copies=copies))
        shift += copies * fold.cycles
        if left := round((fold.copies - copies) * fold.cycles):
            cuts.append(Cut(fold.start + fold.cycles + shift, left))
    return replace(timeline, folds=tuple(folds)).expand(), tuple(cuts)


def _provenance(timeline: Timeline) -> str:
    """Whether the run is simulated or measured, and on what."""
    if timeline.measured:
        return "measured"  # a trace does not name its GPU
    memory = _MEMORIES.get(timeline.memory, f", loads take {timeline.memory} cycles")
    return f"simulated {timeline.machine.name.upper()}{memory}"


def _caption(timeline: Timeline) -> str:
    summary = summarize(timeline)
    if summary.loop is None:
        length, busy = f"{timeline.cycles:,} cycles, no loop", summary.overall_mfma_utilization
    else:
        length, busy = f"{summary.loop.cycles_per_iteration:,.0f} cycles per iteration", summary.mfma_utilization
    return " · ".join([_provenance(timeline), length, *([f"matrix pipes {busy:.0%} busy"] if busy else [])])


def _refilled(panel: Panel, stored: Timeline, length: int) -> Panel:
    """The panel again, on a steady stretch of at least `length` cycles if the loop has one."""
    if len(panel.marks) < 2 or panel.end - panel.start >= length:
        return panel
    count = int(length / max(1.0, float(np.median(np.diff(panel.marks))))) + 1
    timeline, cuts = unrolled(stored, count + 2)
    start, end = _steady_window(timeline, count) or (panel.start, panel.end)
    return replace(panel, timeline=timeline, cuts=cuts, marks=_marks(timeline), start=start, end=end)


def _iteration_starts(timeline: Timeline, wave: WaveTimeline) -> Times:
    """When each iteration begins. An unrolled trip is cut into equal numbers of instructions."""
    heads = wave.heads
    parts = timeline.workload.iterations_per_trip
    if len(heads) < 2:
        return wave.issue[:0]
    lengths = np.diff(heads)
    rows = heads[:, None] + np.r_[lengths, lengths[-1]][:, None] * np.arange(parts) // parts
    return np.asarray(wave.issue[rows[rows < len(wave.issue)]])


def _pacing_wave(timeline: Timeline) -> WaveTimeline:
    """The wave by whose iterations the plot goes: the first, in the middle workgroup of those that loop longest."""
    trips = [len(wave.heads) for wave in timeline.waves]
    enough = 0.9 * max(trips)
    looping = [wave for wave, count in zip(timeline.waves, trips, strict=True) if count >= enough]
    group = looping[(len(looping) - 1) // 2].group
    return next(wave for wave in looping if wave.group == group)


def _marks(timeline: Timeline) -> Times:
    pace = _pacing_wave(timeline)
    waves = [wave for wave in timeline.waves if (wave.simd, wave.slot) == (pace.simd, pace.slot)]
    return np.sort(np.concatenate([_iteration_starts(timeline, wave) for wave in waves]))


def _steady_window(timeline: Timeline, count: int) -> tuple[int, int] | None:
    """Of the stretches of `count` iterations with the median length, the one nearest the middle of the loop."""
    starts = _iteration_starts(timeline, _pacing_wave(timeline))
    count = min(count, len(starts) - 1)
    if count < 1:
        return None
    lengths = starts[count:] - starts[:-count]
    median = np.sort(lengths)[(len(lengths) - 1) // 2]
    typical = np.flatnonzero(np.abs(lengths - median) <= _TYPICAL * median)
    first = typical[np.argmin(np.abs(typical - (len(lengths) - 1) / 2))]
    return int(starts[first]), int(starts[first + count])
