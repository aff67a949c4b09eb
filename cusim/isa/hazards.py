"""The wait states that the CDNA3 and CDNA4 ISA guides require, since the hardware does not interlock them.

An instruction gives registers a role: its result, its store data, its lane select. A rule names a role of an earlier
instruction and one of a later, and applies where the two share a register. One instruction is one wait state and
`s_nop N` is N + 1. All of it follows from the opcodes: no calibration can change what the hardware needs.
"""

from collections.abc import Mapping
from typing import NamedTuple

from cusim.isa.instruction import (
    LDS_KINDS,
    LONGEST_NOP,
    MEMORY_KINDS,
    VECTOR_KINDS,
    Instruction,
    Kind,
)
from cusim.isa.matrix import matrix_passes, matrix_shape
from cusim.isa.opcodes import opcodes
from cusim.isa.register_roles import RegisterRole as Role
from cusim.isa.register_roles import is_xdl, register_mask, roles_of, union

MOST_WAIT_STATES = 20


class WaitRule(NamedTuple):
    first: Role
    second: Role
    wait_states: int | str  # or the field of MfmaWaits that has them
    relation: str  # completes "The second instruction ..."


class MfmaWaits(NamedTuple):
    """The wait states after one MFMA."""

    same_addend: int  # before another accumulates onto exactly the same registers
    xdl_addend: int
    other_addend: int
    result: int  # before VALU reads it, or an MFMA multiplies it
    stored: int
    overwritten: int
    addend_overwritten: int


_OVERWRITES = "overwrites registers of the first"
RULES = (
    WaitRule(Role.SET_REGISTER, Role.GET_REGISTER, 2, "reads the hardware register that the first sets"),
    WaitRule(Role.SET_REGISTER, Role.SET_REGISTER, 2, "sets the hardware register that the first sets"),
    WaitRule(Role.SET_REGISTER, Role.TRAP_RETURN, 1, "returns by the trap status that the first sets"),
    WaitRule(Role.SET_VSKIP, Role.GET_REGISTER, 2, "reads the mode that the first sets"),
    WaitRule(Role.SET_MODE_VSKIP, Role.VECTOR_ISSUE, 2, "runs under the VSKIP bit that the first sets"),
    WaitRule(Role.SALU_M0_RESULT, Role.IMPLICIT_M0, 1, "uses the m0 that the first writes"),
    WaitRule(Role.VALU_SGPR_RESULT, Role.MEMORY_SGPR, 5, "addresses memory with a scalar result of the first"),
    WaitRule(Role.VALU_SGPR_RESULT, Role.LANE_SELECT, 4, "selects a lane with a scalar result of the first"),
    WaitRule(Role.VALU_SGPR_RESULT, Role.DIVISION_FLAG, 4, "scales by the vcc that the first writes"),
    WaitRule(Role.VALU_SGPR_RESULT, Role.SCALAR_OPERAND, 2, "reads a scalar result of the first"),
    WaitRule(Role.VALU_SGPR_RESULT, Role.ZERO_TEST, 5, "tests the vcc that the first writes"),
    WaitRule(Role.VALU_EXEC_RESULT, Role.ZERO_TEST, 5, "tests the exec that the first writes"),
    WaitRule(Role.VALU_EXEC_RESULT, Role.SCALAR_OPERAND, 2, "reads the exec that the first writes"),
    WaitRule(Role.VALU_EXEC_RESULT, Role.DPP_EXEC, 5, "runs under the exec that the first writes"),
    WaitRule(Role.VALU_EXEC_RESULT, Role.UNFORWARDED_EXEC, 4, "runs under the exec that the first writes"),
    WaitRule(Role.VALU_VGPR_RESULT, Role.CROSS_LANE_SOURCE, 2, "moves the result of the first between lanes"),
    WaitRule(Role.VALU_VGPR_RESULT, Role.READLANE_SOURCE, 1, "reads a lane of the result of the first"),
    WaitRule(Role.VALU_VGPR_RESULT, Role.MFMA_SOURCE, 2, "reads registers of the first"),
    WaitRule(Role.TRANSCENDENTAL_RESULT, Role.PLAIN_VALU_SOURCE, 1, "reads the transcendental result of the first"),
    WaitRule(Role.SHIFTED_RESULT, Role.VALU_SOURCE, 1, "reads the register of which the first writes a part"),
    WaitRule(Role.SHIFTED_RESULT, Role.DOT_ADDEND, 1, "reads the register of which the first writes a part"),
    WaitRule(Role.WIDE_STORE_DATA, Role.VALU_VGPR_RESULT, 2, "overwrites the data that the first stores"),
    WaitRule(Role.WIDE_STORE_DATA, Role.MFMA_RESULT, 2, "overwrites the data that the first stores"),
    WaitRule(Role.DOT_RESULT, Role.VALU_SOURCE, 3, "reads the dot product of the first"),
    WaitRule(Role.DOT_RESULT, Role.DOT_ADDEND, 3, "reads the dot product of the first"),
    WaitRule(Role.DOT_RESULT, Role.MFMA_SOURCE, 3, "reads the dot product of the first"),
    WaitRule(Role.DOT_RESULT, Role.MEMORY_SOURCE, 3, "reads the dot product of the first"),
    WaitRule(Role.DOT_RESULT, Role.VALU_VGPR_RESULT, 3, "overwrites the dot product of the first"),
    WaitRule(Role.MFMA_RESULT, Role.VALU_SOURCE, "result", "reads registers of the first"),
    WaitRule(Role.MFMA_RESULT, Role.DOT_ADDEND, "result", "reads registers of the first"),
    WaitRule(Role.MFMA_RESULT, Role.MEMORY_SOURCE, "stored", "reads registers of the first"),
    WaitRule(Role.MFMA_RESULT, Role.MFMA_FACTOR, "result", "multiplies registers of the first"),
    WaitRule(Role.MFMA_RESULT, Role.XDL_ADDEND, "xdl_addend", "accumulates onto registers of the first"),
    WaitRule(Role.MFMA_RESULT, Role.OTHER_ADDEND, "other_addend", "accumulates onto registers of the first"),
    WaitRule(Role.MFMA_RESULT, Role.VALU_VGPR_RESULT, "overwritten", _OVERWRITES),
    WaitRule(Role.XDL_ADDEND, Role.VALU_VGPR_RESULT, "addend_overwritten", _OVERWRITES),
    # The guides name only VALU in the two rules above. LLVM holds loads to them too.
    WaitRule(Role.MFMA_RESULT, Role.LOAD_RESULT, "overwritten", _OVERWRITES),
    WaitRule(Role.XDL_ADDEND, Role.LOAD_RESULT, "addend_overwritten", _OVERWRITES),
)


def mfma_waits(instruction: Instruction, target: str) -> MfmaWaits:
    shape, passes, cdna4 = matrix_shape(instruction), matrix_passes(instruction, target), target == "gfx950"
    if shape.a_format == "f64" and shape.m == 4:
        return MfmaWaits(4, 0, 4, 6, 9, 6, 0)
    if shape.a_format == "f64":
        return MfmaWaits(0, 0, passes + 1, passes + 3, 18, 11, 0)
    same = 2 if passes == 2 else 0
    if shape.a_format == "f32":
        return MfmaWaits(same, 0 if cdna4 else passes, passes, passes + 2, passes + 2, passes + 2, 0)
    extra = int(cdna4 and passes != 2)
    result = passes + 3 + extra
    return MfmaWaits(same, passes + 1 + cdna4, passes + 1 + extra, result, result, result, passes - 1)


class PipeStalls(NamedTuple):
    """The earliest slot in which each kind of instruction can issue after an MFMA of its wave, which has slot 0.

    A slot is one wait state. These stalls are interlocked, and are what LLVM's rules of co-execution give.
    """

    valu: int
    packed: int
    memory: int
    xdl: int
    other_mfma: int


def _pipe_stalls(instruction: Instruction, target: str) -> PipeStalls:
    shape, passes = matrix_shape(instruction), matrix_passes(instruction, target)
    if shape.a_format in ("f32", "f64"):
        return PipeStalls(passes + 2, passes + 2, 1, passes + 2, passes)
    if len(opcodes()[instruction.opcode].targets) > 1 or target != "gfx950" or shape.sparse:
        return PipeStalls(1, passes + 2, 1, passes, passes + 2)
    return PipeStalls(3 if instruction.form.endswith("f8f6f4") else 2, passes + 3, 2, passes, passes + 3)


SCALAR_STALL = 5  # the earliest slot, after VALU writes an SGPR or EXEC, of a scalar instruction that uses it
TAKEN_BRANCH = 5  # slots from a branch to its target. No thread trace has fewer
CONDITION_STALL = 2  # slots from a scalar instruction to a branch on the SCC that it writes, in the same traces


class WaitClaim(NamedTuple):
    """A rule, as it applies to one earlier instruction."""

    rule: WaitRule
    registers: int
    wait_states: int


class HazardProfile(NamedTuple):
    """All that the rules need to know of an instruction. Registers are masks."""

    opcode: str
    roles: Mapping[Role, int]
    touched: int  # in any role
    claims: tuple[WaitClaim, ...]
    claimed: int
    reach: int  # the most wait states of its claims
    wait_states: int  # that it counts as
    stall_class: int | None  # its field in PipeStalls
    stalls: PipeStalls | None  # that it causes
    same_addend: int
    scalar_use: int  # the registers of a scalar ALU instruction


def hazard_profile(instruction: Instruction, target: str) -> HazardProfile:
    roles = {role: registers for role, registers in roles_of(instruction) if registers}
    is_mfma = instruction.kind is Kind.MFMA
    waits = mfma_waits(instruction, target) if is_mfma else None
    claims = tuple(
        WaitClaim(
            rule, roles[rule.first], getattr(waits, count) if isinstance(count := rule.wait_states, str) else count
        )
        for rule in RULES
        if rule.first in roles
    )
    return HazardProfile(
        instruction.opcode,
        roles,
        union(roles.values()),
        claims,
        union(claim.registers for claim in claims),
        max((claim.wait_states for claim in claims), default=0),
        1 + (instruction.immediate % LONGEST_NOP if instruction.kind is Kind.NOP else 0),
        _stall_class(instruction),
        _pipe_stalls(instruction, target) if is_mfma else None,
        waits.same_addend if waits else 0,
        register_mask((*instruction.reads, *instruction.writes)) if instruction.kind is Kind.SALU else 0,
    )


def strictest_claim(first: HazardProfile, second: HazardProfile, registers: int) -> WaitClaim | None:
    """The rule that asks the most wait states between two instructions for these registers, and which it concerns."""
    strictest = None
    for rule, claimed, count in first.claims:
        if shared := claimed & registers & second.roles.get(rule.second, 0):
            # An accumulator is forwarded whole from MFMA to MFMA, and between dot products of one opcode.
            if rule.second in (Role.XDL_ADDEND, Role.OTHER_ADDEND) and claimed == second.roles[rule.second]:
                count = first.same_addend
            elif rule.first is Role.DOT_RESULT and first.opcode == second.opcode:
                count *= rule.second is Role.VALU_SOURCE
            if count > (strictest.wait_states if strictest else 0):
                strictest = WaitClaim(rule, shared, count)
    return strictest


def _stall_class(instruction: Instruction) -> int | None:
    kind = instruction.kind
    if kind is Kind.MFMA:
        name = "xdl" if is_xdl(instruction) else "other_mfma"
    elif kind in VECTOR_KINDS:
        name = "packed" if kind is Kind.PACKED else "valu"
    elif kind in LDS_KINDS or kind in MEMORY_KINDS:
        name = "memory"
    else:
        return None
    return PipeStalls._fields.index(name)
