"""The stalls that ptxas encodes in NVIDIA code, to keep certain instructions of a wave apart."""

from collections.abc import Sequence
from dataclasses import replace

from cusim.isa.instruction import Instruction, Kind
from cusim.machine.description import Machine

_QUEUED = ("ldmatrix_x4", "ds_read_b32", "ds_write_b128", "cp_async", "cp_async_commit", "ld_global", "st_global")
# By the form of an instruction, the least cycles since each earlier form. They are the least in nvcc 13's listings.
_SPACING: dict[str, dict[str, int]] = {
    **{form: dict.fromkeys(_QUEUED, 4) for form in _QUEUED},
    "lds_padding": dict.fromkeys(_QUEUED, 4) | {"setp": 13},
    "setp": {"uiadd": 7},
    "preexit": {"preexit": 8, "cp_async_wait": 4},
    "bar_sync": {"preexit": 8},
    "vote": {"setp": 13},
    "bra": {"setp": 13, "vote": 13},
    "mfma": {"cp_async": 4},
}


def with_stalls(code: Sequence[Instruction], machine: Machine) -> list[Instruction]:
    """`code`, in which an instruction stalls for as long as the next one would come too early."""
    stalled: list[Instruction] = []
    issued: dict[str, int] = {}  # when each form last did, if nothing but stalls and the matrix pipe held the wave
    summed: dict[tuple[int, ...], int] = {}  # when each accumulator's last MFMA ends
    now = pipe_free = 0
    for instruction in code:
        group = machine.matrix_group(instruction.form) if instruction.kind is Kind.MFMA else None
        spacing = _SPACING.get("mfma" if group else instruction.form, {})
        earliest = max((issued[form] + cycles for form, cycles in spacing.items() if form in issued), default=0)
        if group:
            earliest = max(earliest, summed.get(instruction.writes, 0))
        if earliest > max(now, pipe_free if group else 0):
            stalled[-1] = replace(stalled[-1], stall=earliest - now + 1)
            now = earliest
        if group:
            now = max(now, pipe_free)
            pipe_free, summed[instruction.writes] = now + group.cycles, now + group.latency
        if instruction.kind in (Kind.BARRIER, Kind.BRANCH, Kind.END):  # these take longer than any spacing
            issued.clear()
            summed.clear()
        issued[instruction.form] = now
        stalled.append(instruction)
        now += 1
    return stalled
