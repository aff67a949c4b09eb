"""Which stretch of each run a plot shows, and what its heading says."""

from dataclasses import dataclass, replace

import numpy as np

from cusim.analysis.summary import Summary, summarize
from cusim.errors import InputError
from cusim.report.axis import Axis, unrolled
from cusim.report.marks import Marks, iteration_marks, pacing_wave, wave_marks
from cusim.report.plot import Runs, Window, check_zoom
from cusim.timeline import Timeline

_ITERATIONS = 3
_TYPICAL = 0.01  # stretches this near to the median length count as equally typical
_MEMORIES = {
    "": "",
    "l2": ", loads hit L2",
    "loaded": ", loaded memory",
    "cold": ", cold caches",
    "hbm": ", loads go to HBM",
}


@dataclass(frozen=True, slots=True, eq=False)
class Panel:
    """One run, ready to draw from cycle `start` to cycle `end`."""

    label: str
    summary: Summary
    timeline: Timeline  # with its skipped iterations written out, as far as they are drawn
    axis: Axis
    marks: Marks
    start: int
    end: int

    @property
    def caption(self) -> str:
        """Begins with "simulated" or "measured"."""
        summary, parts = self.summary, ["measured"]  # a trace does not name its GPU
        if not summary.measured:
            memory = _MEMORIES.get(summary.memory, f", loads take {summary.memory} cycles")
            parts = [f"simulated {summary.gpu.upper()}{memory}"]
        if summary.loop is None:
            length, busy = f"{summary.cycles:,} cycles, no loop", summary.overall_mfma_utilization
        else:
            length, busy = f"{summary.loop.cycles_per_iteration:,.0f} cycles per iteration", summary.mfma_utilization
        parts += [length, *[f"matrix pipes {busy:.0%} busy"] * bool(busy)]
        return " · ".join(parts + ["sampled iterations, moved to these cycles"] * self.axis.moved_sample)


def panels_of(
    runs: Runs, iterations: int | None = None, window: Window | None = None, *, whole: bool = False
) -> list[Panel]:
    """A panel for each run, all of one length. With `whole`, loops are written out beyond the stretch that is shown."""
    check_zoom(iterations, window)
    if not runs:
        raise InputError("there is no timeline to draw")
    cycles = None if window is None or window == "all" else window
    last = max(timeline.cycles for _, timeline in runs)
    if cycles and cycles[0] >= last > 0:
        raise InputError(f"cannot zoom to cycle {cycles[0]:,}: the timeline ends at cycle {last:,}")
    count = iterations or _ITERATIONS
    panels = []
    for label, stored in runs:
        if not stored.stored_cycles:
            raise InputError(f"{label} executes no instruction, so there is nothing to draw")
        timeline, axis = unrolled(stored, None if whole or window else count + 2, cycles[0] if cycles else 0)
        start, end = (cycles if window else _steady_window(timeline, axis, count)) or (0, stored.cycles)
        panels.append(Panel(label, summarize(stored), timeline, axis, iteration_marks(timeline, axis), start, end))
    length = max(panel.end - panel.start for panel in panels)
    if len(panels) > 1 and window is None and not whole:  # a faster run needs more of its iterations to fill the axis
        panels = [_refilled(panel, stored, length) for panel, (_, stored) in zip(panels, runs, strict=True)]
    return [replace(panel, end=panel.start + length) for panel in panels]


def _refilled(panel: Panel, stored: Timeline, length: int) -> Panel:
    """The panel again, on a steady stretch of at least `length` cycles if the loop has one."""
    if len(panel.marks.cycle) < 2 or panel.end - panel.start >= length:
        return panel
    count = int(length / max(1.0, float(np.median(np.diff(panel.marks.cycle))))) + 1
    timeline, axis = unrolled(stored, count + 2)
    start, end = _steady_window(timeline, axis, count) or (panel.start, panel.end)
    return replace(panel, timeline=timeline, axis=axis, marks=iteration_marks(timeline, axis), start=start, end=end)


def _steady_window(timeline: Timeline, axis: Axis, count: int) -> tuple[int, int] | None:
    """Of the stretches of `count` iterations with the median length, the one nearest the middle of those drawn."""
    starts, _, numbers, _ = wave_marks(timeline, pacing_wave(timeline), axis)
    if len(starts) < 2:
        return None
    count = min(count, int(numbers[-1]) - 1)
    firsts = np.flatnonzero(numbers[count:] - numbers[:-count] == count)
    if not len(firsts):  # so many iterations are not drawn in a row
        return int(starts[0]), round(np.interp(1 + count, numbers, starts))
    lengths = starts[firsts + count] - starts[firsts]
    median = np.sort(lengths)[(len(lengths) - 1) // 2]
    typical = np.flatnonzero(np.abs(lengths - median) <= _TYPICAL * median)
    first = firsts[typical[np.argmin(np.abs(typical - (len(lengths) - 1) / 2))]]
    return int(starts[first]), int(starts[first + count])
