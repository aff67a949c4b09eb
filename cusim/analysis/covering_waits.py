"""Which wait covers each LDS and memory access."""

import numpy as np
from numpy.typing import NDArray

from cusim.isa.instruction import LDS_KINDS, MEMORY_KINDS, Kind
from cusim.isa.waitcnt import first_covering
from cusim.timeline import Timeline

NO_WAIT = -1


def covering_waits(timeline: Timeline) -> list[NDArray[np.int64]]:
    """For each record of each wave, the first later record that cannot issue before it completes, or NO_WAIT.

    That is a wait on its counter, or on a machine with a scoreboard the first instruction to read what it loads.
    """
    code, scoreboard = timeline.workload.code, timeline.machine.issue.scoreboard
    kinds = np.array([step.kind for step in code])
    vmcnt = np.array([-1 if step.vmcnt is None else step.vmcnt for step in code])
    lgkmcnt = np.array([-1 if step.lgkmcnt is None else step.lgkmcnt for step in code])
    counted = np.isin(kinds, [Kind.LOAD_LDS] if scoreboard else list(MEMORY_KINDS))
    lds, scalar = np.isin(kinds, list(LDS_KINDS)), kinds == Kind.SMEM
    readers = _readers(timeline) if scoreboard else {}
    links = []
    for wave in timeline.waves:
        waits = np.full(len(wave.code), NO_WAIT, dtype=np.int64)
        _link(waits, counted[wave.code], vmcnt[wave.code])
        _link(waits, lds[wave.code], lgkmcnt[wave.code])
        # Scalar loads return out of order, so only a count of 0 is sure to cover one.
        _link(waits, scalar[wave.code], np.where(lgkmcnt[wave.code] == 0, 0, -1))
        for load, reads in readers.items():
            loads, uses = np.flatnonzero(wave.code == load), np.flatnonzero(reads[wave.code])
            waits[loads] = np.append(uses, NO_WAIT)[np.searchsorted(uses, loads, side="right")]
        links.append(waits)
    return links


def _link(waits: NDArray[np.int64], counted: NDArray[np.bool_], allowed: NDArray[np.int64]) -> None:
    """Fill in `waits` for accesses that complete in order. A wait lets `allowed` of them stay outstanding."""
    accesses, rows = np.flatnonzero(counted), np.flatnonzero(allowed >= 0)
    waits[accesses] = np.append(rows, NO_WAIT)[first_covering(accesses, rows, allowed[rows])]


def _readers(timeline: Timeline) -> dict[int, NDArray[np.bool_]]:
    """For each load to registers, which instructions of the code read one of them."""
    code = timeline.workload.code
    reading: dict[int, list[int]] = {}
    for number, step in enumerate(code):
        for register in step.reads:
            reading.setdefault(register, []).append(number)
    return {
        number: np.isin(np.arange(len(code)), [use for register in step.writes for use in reading.get(register, ())])
        for number, step in enumerate(code)
        if step.writes and step.kind in LDS_KINDS | MEMORY_KINDS | {Kind.SMEM}
    }
