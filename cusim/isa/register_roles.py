"""What each register is to an instruction, in the terms of the rules for wait states."""

import re
from collections.abc import Iterable
from enum import Enum, auto
from functools import reduce
from operator import or_

from cusim.isa import mode
from cusim.isa.effects import effects
from cusim.isa.instruction import (
    EXEC,
    LDS_KINDS,
    M0,
    MEMORY_KINDS,
    REGISTERS,
    VCC,
    VECTOR_KINDS,
    VGPR,
    Instruction,
    Kind,
    Operand,
)
from cusim.isa.matrix import matrix_shape
from cusim.isa.opcodes import opcodes
from cusim.isa.operands import EXECZ, VCCZ, is_dpp


class RegisterRole(Enum):
    """What some registers are to an instruction. VALU leaves out MFMAs, unless it says otherwise."""

    VALU_VGPR_RESULT = auto()
    VALU_SGPR_RESULT = auto()  # VCC and M0 included
    VALU_EXEC_RESULT = auto()
    TRANSCENDENTAL_RESULT = auto()
    SHIFTED_RESULT = auto()  # put in a byte or half by SDWA or op_sel
    DOT_RESULT = auto()
    MFMA_RESULT = auto()
    SALU_M0_RESULT = auto()
    SET_REGISTER = auto()  # the hardware register of an s_setreg
    SET_VSKIP = auto()  # MODE, of an s_setvskip
    SET_MODE_VSKIP = auto()  # MODE, of an s_setreg that includes that bit
    WIDE_STORE_DATA = auto()  # of more than two dwords

    VALU_SOURCE = auto()
    PLAIN_VALU_SOURCE = auto()  # of one that is not transcendental
    DOT_ADDEND = auto()
    SCALAR_OPERAND = auto()  # of VALU or an MFMA, but not as a carry or lane mask, which are forwarded
    ZERO_TEST = auto()  # VCC or EXEC, through vccz or execz
    DIVISION_FLAG = auto()
    LANE_SELECT = auto()
    READLANE_SOURCE = auto()
    CROSS_LANE_SOURCE = auto()  # of permlane, or the first source of DPP: the others are forwarded as usual
    DPP_EXEC = auto()
    UNFORWARDED_EXEC = auto()  # of readlane, writelane, permlane or an MFMA
    MFMA_SOURCE = auto()
    MFMA_FACTOR = auto()
    XDL_ADDEND = auto()  # C of an MFMA without f32 or f64 inputs
    OTHER_ADDEND = auto()
    MEMORY_SOURCE = auto()  # the vector registers of an LDS or memory instruction
    MEMORY_SGPR = auto()
    LOAD_RESULT = auto()
    IMPLICIT_M0 = auto()
    GET_REGISTER = auto()
    TRAP_RETURN = auto()  # TRAPSTS, of an s_rfe
    VECTOR_ISSUE = auto()  # MODE, of any vector instruction


def union(masks: Iterable[int]) -> int:
    return reduce(or_, masks, 0)


def register_mask(registers: Iterable[int]) -> int:
    return union(1 << number for number in registers)


def _named(operands: Iterable[Operand]) -> int:
    return union((1 << each.count) - 1 << each.register for each in operands if each.count)


def _hardware(register: int | str) -> int:
    return 1 << REGISTERS + (register if isinstance(register, int) else 64 + sum(register.encode()))


_VECTOR = register_mask(range(VGPR, REGISTERS))
_VCC, _EXEC, _M0 = 3 << VCC, 3 << EXEC, 1 << M0
_SGPRS = (1 << EXEC) - 1
_TAKES_LANE_MASK = ("v_cndmask", "v_addc", "v_subb")
# A buffer load to LDS is not among the guides' rules for m0, though LLVM pads it. AMD's own kernels do not.
_USES_M0 = re.compile(r"s_(movrel|sendmsg|ttracedata).*|ds_gws.*|ds_.*_addtid_.*|.*_load_lds_.*")
_Roles = Iterable[tuple[RegisterRole, int]]


def is_xdl(instruction: Instruction) -> bool:
    return matrix_shape(instruction).a_format not in ("f32", "f64")


def roles_of(instruction: Instruction) -> _Roles:
    """Each role with a mask of its registers, which may be empty. Hardware registers have the bits past the rest."""
    kind = instruction.kind
    if _USES_M0.fullmatch(instruction.opcode):
        yield RegisterRole.IMPLICIT_M0, _M0
    if kind in VECTOR_KINDS or kind in LDS_KINDS or kind in MEMORY_KINDS:
        yield RegisterRole.VECTOR_ISSUE, _hardware(mode.MODE)
        listed = _mfma_roles if kind is Kind.MFMA else _valu_roles if kind in VECTOR_KINDS else _memory_roles
        yield from listed(instruction)
    elif kind in (Kind.SALU, Kind.BRANCH):
        yield from _scalar_roles(instruction)


def _scalar_roles(instruction: Instruction) -> _Roles:
    opcode = instruction.opcode
    yield RegisterRole.SALU_M0_RESULT, register_mask(instruction.writes) & _M0
    yield RegisterRole.SET_VSKIP, _hardware(mode.MODE) * (opcode == "s_setvskip")
    yield RegisterRole.TRAP_RETURN, _hardware(mode.TRAP_STATUS) * opcode.startswith("s_rfe")
    if opcode == "s_getreg_b32":
        yield RegisterRole.GET_REGISTER, _hardware(mode.register_field(instruction).register)
    elif opcode.startswith("s_setreg"):
        register, _, bits = mode.register_field(instruction)
        yield RegisterRole.SET_REGISTER, _hardware(register)
        yield RegisterRole.SET_MODE_VSKIP, _hardware(register) * bool(register == mode.MODE and bits & mode.SKIP_VECTOR)


def _memory_roles(instruction: Instruction) -> _Roles:
    opcode, operands, reads = instruction.opcode, instruction.operands, register_mask(instruction.reads)
    yield RegisterRole.MEMORY_SOURCE, reads & _VECTOR
    yield RegisterRole.LOAD_RESULT, register_mask(instruction.writes)
    if instruction.kind not in MEMORY_KINDS:
        return
    yield RegisterRole.MEMORY_SGPR, reads & _SGPRS
    if "_store_" in opcode or "_atomic_" in opcode:
        is_buffer = "buffer_" in opcode
        data = operands[0 if is_buffer else 1 + bool(instruction.writes)]
        if data.count > 2 and not (is_buffer and operands[-1].count):  # a scalar offset in a register gives it time
            yield RegisterRole.WIDE_STORE_DATA, _named([data])


def _mfma_roles(instruction: Instruction) -> _Roles:
    operands, is_sparse = instruction.operands, matrix_shape(instruction).sparse
    addend = _named([operands[0 if is_sparse else 3]]) & _VECTOR
    factors = _named(operands[1:] if is_sparse else (*operands[1:3], *operands[4:]))
    yield RegisterRole.MFMA_RESULT, _named(operands[:1])
    yield RegisterRole.MFMA_SOURCE, (addend | factors) & _VECTOR
    yield RegisterRole.MFMA_FACTOR, factors & _VECTOR
    yield RegisterRole.XDL_ADDEND if is_xdl(instruction) else RegisterRole.OTHER_ADDEND, addend
    yield RegisterRole.SCALAR_OPERAND, factors & ~_VECTOR
    yield RegisterRole.UNFORWARDED_EXEC, _EXEC


def _valu_roles(instruction: Instruction) -> _Roles:
    opcode, operands = instruction.opcode, instruction.operands
    reads, writes = register_mask(instruction.reads) & _VECTOR, register_mask(instruction.writes)
    sources = operands[effects(opcode).destinations :]
    yield RegisterRole.VALU_VGPR_RESULT, writes & _VECTOR
    yield RegisterRole.VALU_SGPR_RESULT, writes & _SGPRS
    yield RegisterRole.VALU_EXEC_RESULT, writes & _EXEC
    yield RegisterRole.SHIFTED_RESULT, writes & _VECTOR if _shifts_result(instruction) else 0
    is_transcendental = instruction.kind is Kind.TRANSCENDENTAL
    yield (RegisterRole.TRANSCENDENTAL_RESULT, writes) if is_transcendental else (RegisterRole.PLAIN_VALU_SOURCE, reads)
    if opcode.startswith("v_dot"):
        yield RegisterRole.DOT_RESULT, writes
        yield RegisterRole.DOT_ADDEND, _named(sources[2:] or operands[:1]) & _VECTOR
        reads = _named(sources[:2]) & _VECTOR
    yield RegisterRole.VALU_SOURCE, reads

    named = _named(sources[:-1] if opcode.startswith(_TAKES_LANE_MASK) else sources)
    yield RegisterRole.SCALAR_OPERAND, named & (_SGPRS | _EXEC)
    yield RegisterRole.ZERO_TEST, _VCC * (named >> VCCZ & 1) | _EXEC * (named >> EXECZ & 1)
    yield RegisterRole.DIVISION_FLAG, _VCC * opcode.startswith("v_div_fmas")
    if opcode.startswith(("v_readlane", "v_readfirstlane", "v_writelane")):
        yield RegisterRole.READLANE_SOURCE, _named(sources[:1]) & _VECTOR
        yield RegisterRole.LANE_SELECT, _named(sources[1:])
        yield RegisterRole.UNFORWARDED_EXEC, _EXEC
    elif opcode.startswith("v_permlane"):
        yield RegisterRole.CROSS_LANE_SOURCE, reads
        yield RegisterRole.UNFORWARDED_EXEC, _EXEC
    elif is_dpp(instruction.modifiers):
        yield RegisterRole.CROSS_LANE_SOURCE, _named(sources[:1]) & _VECTOR
        yield RegisterRole.DPP_EXEC, _EXEC


def _shifts_result(instruction: Instruction) -> bool:
    """op_sel has a bit for each source and then one for the result. Conversions to a byte also use the third for it."""
    if instruction.modifiers.get("dst_sel", "DWORD") not in ("DWORD", "WORD_0", "BYTE_0"):
        return True
    if opcodes()[instruction.opcode].encoding == "VOP3P":
        return False
    first = 2 if re.match(r"v_cvt_(scalef32_)?(sr_|pk_fp4)", instruction.opcode) else len(instruction.operands) - 1
    return "1" in re.findall(r"\d", instruction.modifiers.get("op_sel", ""))[first:]
