"""The one sentence on what limits a schedule."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from cusim.analysis.conflicts import Conflict
from cusim.analysis.idle import Cause, cause_of
from cusim.analysis.profile import Profile
from cusim.isa.instruction import Instruction
from cusim.timeline import State

SATURATED = 0.9  # a unit this busy is the limit, whatever the waves wait for
_MOSTLY = 0.75

CAUSE_NAMES = {
    Cause.MEMORY_WAIT: "waiting for memory",
    Cause.LDS_WAIT: "waiting for LDS",
    Cause.SCALAR_WAIT: "waiting for scalar loads",
    Cause.MEMORY_QUEUE: "a full memory queue",
    Cause.LDS_QUEUE: "a full LDS queue",
    Cause.MEMORY_ISSUE: "issuing memory instructions",
    Cause.LDS_ISSUE: "issuing LDS instructions",
    Cause.VALU: "VALU work",
    Cause.SCALAR: "scalar and control instructions",
    Cause.INTERLOCK: "dependent ALU instructions",
    Cause.FETCH: "branches and instruction fetch",
    Cause.ARBITRATION: "losing turns to other waves",
    Cause.NOP: "s_nop and s_sleep",
    Cause.BARRIER: "barrier latency",
    Cause.FLAG: "polling LDS flags",
    Cause.OTHER_MFMA: "waiting for another SIMD's MFMAs",
    Cause.MFMA_SHADOW: "instructions that cannot issue right after an MFMA",
    Cause.NO_WAVE: "having no wave to run",
    Cause.UNKNOWN: "gaps with no recorded cause",
}
# The same causes as a share of a wave's own time, where nothing is passed on through barriers.
WAVE_TIME_NAMES = CAUSE_NAMES | {Cause.BARRIER: "waiting at barriers", Cause.OTHER_MFMA: "the matrix pipe"}
# Causes with one remedy. Time that is spread over several of them is still one limit.
_FAMILIES = {
    "memory": (Cause.MEMORY_WAIT, Cause.MEMORY_QUEUE, Cause.MEMORY_ISSUE, Cause.SCALAR_WAIT),
    "LDS": (Cause.LDS_WAIT, Cause.LDS_QUEUE, Cause.LDS_ISSUE),
    "VALU work": (Cause.VALU, Cause.MFMA_SHADOW),
    "instruction issue": (Cause.SCALAR, Cause.INTERLOCK, Cause.FETCH, Cause.ARBITRATION, Cause.NOP),
    "synchronization": (Cause.BARRIER, Cause.FLAG, Cause.OTHER_MFMA),
    "empty SIMDs": (Cause.NO_WAVE,),
    "gaps with no recorded cause": (Cause.UNKNOWN,),
}
_UNIT_NAMES = {
    "valu": "VALU",
    "lds": "LDS banks",
    "lds_bus": "LDS buses",
    "address": "address unit",
    "memory": "memory bandwidth",
}


def unit_loads(units: dict[str, float]) -> dict[str, float]:
    """The load on each kind of unit but the matrix pipes, by its name in prose: of several alike, the busiest."""
    loads: dict[str, float] = {}
    for unit, load in units.items():
        if (kind := unit.rstrip("0123456789")) != "matrix":
            name = _UNIT_NAMES.get(kind, kind)
            loads[name] = max(loads.get(name, 0.0), load)
    return loads


def place(instruction: Instruction) -> str:
    """Where an instruction is, for a sentence."""
    what = instruction.text if instruction.opcode == "s_waitcnt" else instruction.opcode
    what += f", {instruction.source.rpartition('/')[2]}" if instruction.source else ""
    return f"line {instruction.line} ({what})" if instruction.line else what


def costliest(shares: NDArray[np.float64], code: Sequence[Instruction]) -> int:
    """The costliest instruction of the costliest line, as a scenario's step has many. The last share is of no line."""
    places: dict[object, int] = {}
    lines = np.array([*(places.setdefault((each.line, each.source), len(places)) for each in code), len(places)])
    return int(np.where(lines == np.bincount(lines, shares).argmax(), shares, -1).argmax())


def wave_time(profile: Profile, code: Sequence[Instruction]) -> NDArray[np.float64]:
    """The waves' own time as shares by [Cause, instruction], for kernels that have no matrix pipe to keep busy."""
    shares = np.zeros((len(Cause), len(code) + 1))
    for number, state in np.argwhere(profile.states).tolist():
        shares[cause_of(State(state), code[number].kind), number] += profile.states[number, state]
    return shares / max(float(shares.sum()), 1e-9)


def limit_sentence(
    code: Sequence[Instruction],
    matrix: float,
    units: dict[str, float],
    shares: NDArray[np.float64],
    conflicts: Sequence[Conflict],
) -> str:
    """`shares` is by [Cause, instruction]: of the matrix pipes' time, or of the waves' if `matrix` is 0."""
    by_cause, names = shares.sum(axis=1), CAUSE_NAMES if matrix else WAVE_TIME_NAMES
    if matrix >= SATURATED:
        cause = Cause(int(by_cause.argmax()))
        rest = f"; the largest loss is {names[cause]} ({by_cause[cause]:.1%})" if by_cause[cause] > 5e-4 else ""
        return f"Limited by the matrix pipe itself, which is busy {matrix:.1%} of the time{rest}."
    colliding = " with bank conflicts" if any(conflict.in_loop for conflict in conflicts) else ""
    loads = unit_loads(units)
    if loads and loads[unit := max(loads, key=loads.__getitem__)] >= SATURATED:
        why = f", by accesses{colliding}" if colliding and unit == _UNIT_NAMES["lds"] else ""
        return f"Limited by the {unit}, in use {loads[unit]:.0%} of the time{why}."

    lost = {family: float(by_cause[list(causes)].sum()) for family, causes in _FAMILIES.items()}
    first, second = sorted(lost, key=lambda family: -lost[family])[:2]
    # One wave's stall is another's turn, so a wave's own time can hide that together they fill the VALU.
    if first != "VALU work" and (valu := loads.get("VALU", 0.0)) >= max(lost[first], _MOSTLY, *loads.values()):
        return f"Limited by the VALU, in use {valu:.0%} of the time; a wave loses most to {first} ({lost[first]:.0%})."
    cause = max(_FAMILIES[first], key=lambda each: by_cause[each])
    worst = costliest(shares[cause], code)
    whose = "the matrix pipe's" if matrix else "a wave's"
    what = f"through {names[cause]} at" if len(_FAMILIES[first]) > 1 and names[cause] != first else "at"
    where = f", above all {what} {place(code[worst])}" if worst < len(code) else ""
    then = f"; next is {second} ({lost[second]:.0%})" if lost[second] > lost[first] / 2 else ""
    cost = f"at a cost of {lost[first]:.0%} of {whose} time"
    return f"Limited by {first}{colliding * (first == 'LDS')}, {cost}{where}{then}."
