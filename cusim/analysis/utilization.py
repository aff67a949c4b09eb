"""How busy each unit is, and how much of the memory traffic hides under matrix work."""

import numpy as np
from msgspec import Struct

from cusim.analysis.iterations import Steady, kinds_of
from cusim.analysis.spans import Spans, between, intersection, total, union
from cusim.isa.instruction import LDS_KINDS, MEMORY_KINDS, VECTOR_KINDS
from cusim.timeline import Timeline


class Utilization(Struct, frozen=True):
    """Shares from 0 to 1, in the loop unless named otherwise. Matrix figures are over the SIMDs that run the loop."""

    matrix: float
    matrix_overall: float
    overlap: float  # of the time with an LDS or memory access pending on a SIMD, the share with its pipe busy
    units: dict[str, float]


def utilization_of(timeline: Timeline, steady: Steady) -> Utilization:
    busy = {name: union([Spans(unit.start, unit.end)]) for name, unit in timeline.units.items()}
    pipes = {simd: busy[f"matrix{simd}"] for simd in steady.windows}
    run = between(0, timeline.stored_cycles)
    pending = _pending(timeline, steady)
    windows = {f"matrix{simd}": window for simd, window in steady.windows.items()}
    first = next(iter(steady.windows.values()))
    units = {name: _share(timeline, [(spans, windows.get(name, first))]) for name, spans in busy.items()}
    if not any(len(pipe.start) for pipe in pipes.values()):  # the VALU then does the kernel's arithmetic
        issuing = _issuing_valu(timeline, steady)
        units["valu"] = _share(timeline, [(issuing[simd], window) for simd, window in steady.windows.items()])
    return Utilization(
        matrix=_share(timeline, [(pipes[simd], steady.windows[simd]) for simd in pipes]),
        matrix_overall=_share(timeline, [(pipe, run) for pipe in pipes.values()]),
        overlap=_share(timeline, [(pipes[simd], pending[simd]) for simd in pipes]),
        units=units,
    )


def _share(timeline: Timeline, pairs: list[tuple[Spans, Spans]]) -> float:
    """How much of the second of each pair the first covers."""
    whole = sum(total(window, timeline) for _, window in pairs)
    return sum(total(intersection(*pair), timeline) for pair in pairs) / whole if whole else 0.0


def _issuing_valu(timeline: Timeline, steady: Steady) -> dict[int, Spans]:
    is_valu = np.isin(kinds_of(timeline), list(VECTOR_KINDS))
    return {
        simd: union(
            [Spans(each.issue, each.done).where(is_valu[each.code]) for each in timeline.waves if each.simd == simd]
        )
        for simd in steady.windows
    }


def _pending(timeline: Timeline, steady: Steady) -> dict[int, Spans]:
    """When, in the loop, each SIMD has an access that is issued and not complete."""
    is_access = np.isin(kinds_of(timeline), [*LDS_KINDS, *MEMORY_KINDS])
    accesses: dict[int, list[Spans]] = {simd: [] for simd in steady.windows}
    for wave in timeline.waves:
        if wave.simd in accesses:
            accesses[wave.simd].append(Spans(wave.issue, wave.complete).where(is_access[wave.code]))
    return {simd: intersection(union(spans), steady.windows[simd]) for simd, spans in accesses.items()}
