"""How a workgroup's life divides: into start, loop and end, and into work and waiting for memory."""

import numpy as np

from cusim.analysis.spans import Spans, total
from cusim.isa.instruction import Kind
from cusim.timeline import State, Timeline


def phase_shares(timeline: Timeline) -> dict[str, float]:
    """Before, in and after the hot loop, over the waves that have one. With no loop, all is "loop"."""
    times = np.zeros(3)
    for wave in timeline.waves:
        if len(heads := wave.heads) > 1:
            last = min(2 * heads[-1] - heads[-2], len(wave.issue) - 1)  # about where the last trip ends
            times += np.diff(
                timeline.unfolded(np.array([wave.begin, wave.issue[heads[0]], wave.issue[last], wave.end]))
            )
    shares = (times / times.sum()).tolist() if times.any() else [0.0, 1.0, 0.0]
    return dict(zip(("start", "loop", "end"), shares, strict=True))


def memory_share(timeline: Timeline) -> float:
    """Roughly, the share of the run that a faster clock would not shorten."""
    waiting = lives = 0.0
    for wave in timeline.waves:
        stalled = np.isin(wave.stall, (State.WAIT_MEMORY, State.MEMORY_QUEUE)) | (wave.gap == State.WAIT_MEMORY)
        weights = timeline.weights(wave.issue)
        waiting += float(((wave.issue - wave.since) * weights)[stalled].sum())
        lives += float(((wave.done - wave.since) * weights).sum())
    matrix = timeline.units["matrix0"]
    return min(waiting / max(lives, 1), 1 - total(Spans(matrix.start, matrix.end), timeline) / max(timeline.cycles, 1))


def load_latency(timeline: Timeline) -> float | None:
    """The mean cycles from the issue of a global load to its data."""
    loads = np.array([step.kind in (Kind.LOAD, Kind.LOAD_LDS) for step in timeline.workload.code])
    latencies = np.concatenate([(wave.complete - wave.issue)[loads[wave.code]] for wave in timeline.waves])
    return float(latencies.mean()) if len(latencies) else None
