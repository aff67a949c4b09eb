"""Where a plot marks the iterations of the hot loop."""

from typing import NamedTuple

import numpy as np

from cusim.report.axis import Axis
from cusim.timeline import Timeline, Times, WaveTimeline


class Marks(NamedTuple):
    """The starts of iterations, in order."""

    cycle: Times  # on the axis
    group: Times  # the workgroup whose iteration it is
    number: Times  # from 1, with skipped iterations counted
    total: Times  # of that workgroup

    def where(self, rows: Times) -> "Marks":
        return Marks(*(column[rows] for column in self))


def iteration_marks(timeline: Timeline, axis: Axis) -> Marks:
    """The iterations of the pacing wave, and of another workgroup's wherever that wave is not in its loop."""
    pace = pacing_wave(timeline)
    leaders = {wave.group: wave for wave in sorted(timeline.waves, key=lambda wave: (len(wave.heads), -wave.index))}
    parts = [wave_marks(timeline, pace, axis)]
    others = (wave for wave in leaders.values() if wave.group != pace.group)
    loops = [_loop_span(parts[0])]
    for wave in sorted(others, key=lambda wave: (wave.simd, wave.slot) != (pace.simd, pace.slot)):
        own = wave_marks(timeline, wave, axis)
        starts, ends = np.array(loops).T
        taken = ((own.cycle[:, None] >= starts) & (own.cycle[:, None] <= ends)).any(axis=1)
        if not taken.all():
            parts.append(own.where(np.flatnonzero(~taken)))
            loops.append(_loop_span(own))
    marks = Marks(*map(np.concatenate, zip(*parts, strict=True)))
    return marks.where(np.argsort(marks.cycle, kind="stable"))


def _loop_span(marks: Marks) -> tuple[float, float]:
    """The cycles in which another workgroup's mark would only crowd these."""
    if len(marks.cycle) < 2:
        return 0, -1
    margin = float(np.diff(marks.cycle).min()) / 2
    return marks.cycle[0] - margin, marks.cycle[-1] + margin


def pacing_wave(timeline: Timeline) -> WaveTimeline:
    """The wave by whose iterations the plot goes: the first, in the middle workgroup of those that loop longest."""
    trips = [len(wave.heads) for wave in timeline.waves]
    enough = 0.9 * max(trips)
    looping = [wave for wave, count in zip(timeline.waves, trips, strict=True) if count >= enough]
    group = looping[(len(looping) - 1) // 2].group
    return next(wave for wave in looping if wave.group == group)


def wave_marks(timeline: Timeline, wave: WaveTimeline, axis: Axis) -> Marks:
    """The iterations of one wave. An unrolled trip is cut into equal numbers of instructions."""
    heads, parts = wave.heads, timeline.workload.iterations_per_trip
    if len(heads) < 2:
        return Marks(*[wave.issue[:0]] * 4)
    lengths = np.diff(heads)
    rows = heads[:, None] + np.r_[lengths, lengths[-1]][:, None] * np.arange(parts) // parts
    times = wave.issue[rows[rows < len(wave.issue)]]
    cycles = axis.cycles(times)
    trips = sum(int((segment.steps == wave.wave.head).sum()) * segment.repeats for segment in wave.wave.segments)
    # The trips that are not drawn lie in the skips, in proportion to their cycles.
    skipped = cycles - times - (cycles[0] - times[0])
    missing = np.rint(skipped / max(int(skipped[-1]), 1) * (trips - len(heads))).astype(np.int64)
    numbers = np.arange(1, len(times) + 1) + missing * parts
    return Marks(cycles, np.full_like(times, wave.group), numbers, np.full_like(times, numbers[-1]))
