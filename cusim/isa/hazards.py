"""The wait states that the CDNA3 and CDNA4 ISA guides require, since the hardware does not interlock them."""

from typing import NamedTuple

from cusim.isa.instruction import LDS_KINDS, M0, Instruction, Kind
from cusim.isa.matrix import MatrixShape

VALU_WRITE_TO_MFMA = 2
EXEC_WRITE_TO_MFMA = 4
MOST_WITHOUT_MFMA = 5  # between two instructions of which neither is an MFMA
MOST_WAIT_STATES = 20
_NO_HAZARD = LDS_KINDS | {Kind.LOAD, Kind.LOAD_LDS, Kind.MFMA, Kind.WAIT, Kind.BARRIER, Kind.NOP, Kind.PRIORITY}


class MfmaWaits(NamedTuple):
    """The wait states between an MFMA and each later use of its registers."""

    same_addend: int  # the result as C of another MFMA, in exactly the same registers
    xdl_addend: int  # as a part of C of an XDL one, which is any without f32 or f64 inputs
    other_addend: int
    result: int  # as A or B, or read by VALU, or overwritten
    stored: int  # read by an LDS or memory instruction
    addend_overwritten: int


def mfma_waits(shape: MatrixShape, passes: int, target: str) -> MfmaWaits:
    cdna4, same = target == "gfx950", 2 if passes == 2 else 0
    if shape.a_format == "f64":
        return MfmaWaits(*(4, 0, 4, 6, 9) if shape.m == 4 else (0, 0, 17, 19, 18) if cdna4 else (0, 0, 9, 11, 18), 0)
    if shape.a_format == "f32":
        return MfmaWaits(same, 0, passes, passes + 2, passes + 2, 0)
    extra = int(cdna4 and passes != 2)
    return MfmaWaits(same, passes + 1 + cdna4, passes + 1 + extra, passes + 3 + extra, passes + 3 + extra, passes - 1)


def may_start_hazard(instruction: Instruction) -> bool:
    """Whether a later instruction may need wait states after it, an MFMA's aside."""
    if instruction.kind in (Kind.SALU, Kind.SMEM, Kind.BRANCH):
        return M0 in instruction.writes or "setreg" in instruction.opcode
    return instruction.kind not in _NO_HAZARD
