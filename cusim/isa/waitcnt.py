"""The operand of s_waitcnt."""

import re

from cusim.errors import InputError
from cusim.isa.expression import evaluate
from cusim.isa.instruction import Instruction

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
    vmcnt, lgkmcnt = (None if counts[name] == FIELD_LIMITS[name] else counts[name] for name in ("vmcnt", "lgkmcnt"))
    return vmcnt, lgkmcnt


def outstanding_after(wait: Instruction) -> tuple[int | None, int | None]:
    """The most that vmcnt and lgkmcnt can be once a wait has passed; None where it says nothing.

    A wait with every field at its largest never blocks, since a wave stalls before a counter overflows. AMD's library
    kernels write it where they rely on that.
    """
    if wait.vmcnt is None and wait.lgkmcnt is None:
        return FIELD_LIMITS["vmcnt"], FIELD_LIMITS["lgkmcnt"]
    return wait.vmcnt, wait.lgkmcnt
