"""Moves whose register numbers come from m0, by which compilers index arrays that live in registers."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from cusim.emulator.semantics.operands import scalar_reader, scalar_writer
from cusim.emulator.semantics.registers import Effect, UnsupportedError, WaveState
from cusim.isa.instruction import AGPR, M0, VGPR, Instruction, Kind
from cusim.isa.operands import SGPRS

_OPERANDS = ("DST", "SRC0", "SRC1", "SRC2")


class Indexed(NamedTuple):
    """An instruction, and those of its operands to whose register numbers the low byte of m0 is added."""

    instruction: Instruction
    moved: tuple[int, ...]

    def at(self, m0: int) -> Instruction:
        """The plain instruction that it stands for."""
        before = self.instruction
        operands = list(before.operands)
        for position in self.moved:
            operand = operands[position]
            operands[position] = replace(operand, register=operand.register + (m0 & 0xFF))
            if operands[position].register + operand.count > AGPR:
                raise UnsupportedError(f"an index of {m0 & 0xFF}, which is past the last register")
        written, *read = (range(each.register, each.register + each.count) for each in operands)
        implicit = (register for register in before.reads if register < VGPR)
        reads = (*implicit, *(register for run in read for register in run if register >= VGPR))
        return replace(before, operands=tuple(operands), reads=reads, writes=tuple(written))


def _may_lie_between(step: Instruction) -> bool:
    is_scalar = step.kind in (Kind.SALU, Kind.NOP, Kind.WAIT) and not step.opcode.startswith("s_set_gpr_idx")
    return is_scalar or step.opcode.startswith("v_mov_b")


def indexed(code: Sequence[Instruction], index: int) -> Indexed | None:
    """None unless the instruction is a vector one under indexing. Compilers keep those together, with no branch."""
    instruction, start = code[index], index
    if not instruction.opcode.startswith("v_mov_b"):
        return None
    while start and _may_lie_between(code[start]):
        start -= 1
    if code[start].opcode != "s_set_gpr_idx_on":
        return None
    moved = (
        position
        for position, operand in enumerate(instruction.operands)
        if _OPERANDS[position] in code[start].text and VGPR <= operand.register < AGPR
    )
    return Indexed(instruction, tuple(moved))


def require_moves_only(code: Sequence[Instruction], start: int) -> None:
    """Refuses an s_set_gpr_idx_on under which anything else runs."""
    rest = (code[at] for at in range(start + 1, len(code)))
    after = next((step.opcode for step in rest if not _may_lie_between(step)), "")
    if after not in ("s_set_gpr_idx_off", "s_set_gpr_idx_on") or "gpr_idx(" not in code[start].text:
        raise UnsupportedError("other vector instructions than v_mov under it")


def relative_move(instruction: Instruction) -> Effect:
    """s_movrels adds m0 to the number of its source, and s_movreld to that of its destination."""
    destination, source = instruction.operands
    moves_source, count = instruction.opcode.startswith("s_movrels"), destination.count

    def effect(wave: WaveState) -> None:
        operand = source if moves_source else destination
        moved = replace(operand, register=operand.register + wave.s[M0])
        if moved.register + count > SGPRS:
            raise UnsupportedError(f"an index of {wave.s[M0]}, which is past the last register")
        value = scalar_reader(moved if moves_source else source, 32 * count)(wave)
        scalar_writer((destination if moves_source else moved).register, count)(wave, value)

    return effect
