"""s_waitcnt: its operand, and the accesses that it covers."""

import re
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from cusim.errors import InputError
from cusim.isa.expression import evaluate
from cusim.isa.instruction import Instruction

VM, LGKM = 0, 1  # the places of the counters in any pair
COUNTER_NAMES = ("vmcnt", "lgkmcnt")
# The largest value of each field means that the instruction does not wait on that counter.
FIELD_LIMITS = {"vmcnt": 63, "lgkmcnt": 15, "expcnt": 7}

_COUNT = re.compile(r"(vmcnt|lgkmcnt|expcnt)(_sat)?\s*\(((?:[^()]|\([^()]*\))*)\)[\s,&]*")


def wait_counts(text: str) -> tuple[int | None, int | None]:
    """`vmcnt` and `lgkmcnt` from named counters or a raw immediate; None for one that is not waited on."""
    counts = dict(FIELD_LIMITS)
    if (raw := evaluate(text)) is not None and -0x8000 <= raw <= 0xFFFF:
        counts.update(vmcnt=raw & 15 | (raw >> 14 & 3) << 4, lgkmcnt=raw >> 8 & 15)
    elif not text or _COUNT.sub("", text):
        raise InputError(f"cannot read 's_waitcnt {text[:60]}'. Write it as 's_waitcnt vmcnt(N) lgkmcnt(N)'.")
    for counter, saturate, expression in _COUNT.findall(text):
        count, limit = evaluate(expression), FIELD_LIMITS[counter]
        if count is None or count < 0 or (count > limit and not saturate):
            raise InputError(f"{counter}({expression[:60]}) is not a count from 0 to {limit}")
        counts[counter] = min(count, limit)
    vmcnt, lgkmcnt = (None if counts[name] == FIELD_LIMITS[name] else counts[name] for name in COUNTER_NAMES)
    return vmcnt, lgkmcnt


def counts_text(counts: Mapping[int, int | None]) -> str:
    """Such as "vmcnt(4) lgkmcnt(0)", from the counts by VM and LGKM."""
    return " ".join(f"{COUNTER_NAMES[at]}({counts[at]})" for at in sorted(counts) if counts[at] is not None)


def outstanding_after(wait: Instruction) -> tuple[int | None, int | None]:
    """The most that vmcnt and lgkmcnt can be once a wait has passed; None where it says nothing.

    A wait with every field at its largest never blocks, since a wave stalls before a counter overflows. AMD's library
    kernels write it where they rely on that.
    """
    if wait.vmcnt is None and wait.lgkmcnt is None:
        return FIELD_LIMITS["vmcnt"], FIELD_LIMITS["lgkmcnt"]
    return wait.vmcnt, wait.lgkmcnt


def first_covering(accesses: NDArray[np.intp], waits: NDArray[np.intp], counts: NDArray[np.int64]) -> NDArray[np.intp]:
    """For each access, the index of the first of `waits` that it must be complete for; `len(waits)` if there is none.

    Both are positions along one path. The accesses complete in order, and each wait lets its count stay outstanding.
    """
    complete = np.maximum.accumulate(np.searchsorted(accesses, waits) - counts)
    return np.searchsorted(complete, np.arange(len(accesses)), side="right")
