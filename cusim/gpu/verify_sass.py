"""Whether a schedule survived ptxas: each role's loop must stand in the SASS in the plan's order."""

import re
from collections.abc import Iterable
from itertools import chain
from typing import NamedTuple

from cusim.gpu.verify_compiled import ScheduleLostError
from cusim.schedule.plan import operations as ops

_INSTRUCTION = re.compile(r"^\s*/\*[0-9a-f]{4,}\*/\s+(@\S+\s+)?([A-Z][A-Z0-9_]*)(.*?);", re.MULTILINE)
_OPCODES = {
    ops.Mfma: "HMMA",
    ops.Read: "LDSM",
    ops.Write: "STS",
    ops.Fetch: "LDGSTS",
    ops.Load: "LDG",
    ops.Barrier: "BAR",
    ops.Wait: "DEPBAR",
    ops.RaiseFlag: "ATOMS",
    ops.Await: "LDS",
}
_SPILLS = frozenset({"LDL", "STL"})


class _Landmark(NamedTuple):
    """An instruction that orders the schedule, and the number of MFMAs before it."""

    opcode: str
    mfmas: int


def is_sass(assembly: str) -> bool:
    """Whether this is nvdisasm's listing, not PTX."""
    return _INSTRUCTION.search(assembly) is not None


def verify_sass(plan: ops.Plan, sass: str, file: str) -> None:
    """Raise ScheduleLostError unless the accesses, waits and barriers of each loop are in the plan's order.

    Each barrier must have exactly the plan's MFMAs on either side. Between two barriers an MFMA may pass an access.
    """
    # ptxas pads with instructions that never run, and uses DEPBAR on other scoreboards for its own register waits.
    opcodes = [
        opcode
        for guard, opcode, rest in _INSTRUCTION.findall(sass)
        if guard.strip() != "@!PT" and (opcode != "DEPBAR" or "SB0" in rest)
    ]
    if _SPILLS.intersection(opcodes):
        raise ScheduleLostError(f"{file}: ptxas spilled registers. Use a smaller tile for each wave.")
    if plan.steps <= plan.unroll:
        return  # there is no loop, and ptxas drops the reads for a step that never comes
    found = _landmarks(opcode for opcode in opcodes if opcode in _OPCODES.values())
    for program in plan.programs:
        operations = [
            each for each in chain(*program.loop) if not isinstance(each, ops.Wait) or each.groups is not None
        ]
        wanted = _landmarks(_OPCODES[type(each)] for each in operations if type(each) in _OPCODES)
        if wanted and not any(_agree(wanted, found[at : at + len(wanted)]) for at in range(len(found))):
            raise ScheduleLostError(
                f"the schedule did not survive compilation: {file} does not hold the loop of role '{program.role}' "
                "in the scenario's order. Try another version of nvcc, by setting CUDA_HOME."
            )


def _landmarks(opcodes: Iterable[str]) -> list[_Landmark]:
    landmarks, mfmas = [], 0
    for opcode in opcodes:
        if opcode == "HMMA":
            mfmas += 1
        else:
            landmarks.append(_Landmark(opcode, mfmas))
    return landmarks


def _agree(wanted: list[_Landmark], found: list[_Landmark]) -> bool:
    if [each.opcode for each in wanted] != [each.opcode for each in found]:
        return False
    shifts = [(one.opcode, other.mfmas - one.mfmas) for one, other in zip(wanted, found, strict=True)]
    return len({shift for opcode, shift in shifts if opcode == "BAR"}) <= 1
