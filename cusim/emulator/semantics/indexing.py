"""Instructions whose register numbers move with m0, by which code indexes arrays that live in registers.

They are s_movrels and s_movreld, and the vector ones between s_set_gpr_idx_on and s_set_gpr_idx_off.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from cusim.emulator.semantics.registers import UnsupportedError
from cusim.isa.effects import effects
from cusim.isa.instruction import AGPR, M0, VECTOR_KINDS, VGPR, Instruction, Kind
from cusim.isa.operands import SGPRS

_SOURCE_NAMES = ("SRC0", "SRC1", "SRC2")
_DESTINATION_BIT = 8


class Indexed(NamedTuple):
    """An instruction, and those of its operands to whose register numbers m0 is added."""

    instruction: Instruction
    moved: tuple[int, ...]

    def at(self, m0: int) -> Instruction:
        """The plain instruction that it stands for."""
        before = self.instruction
        is_scalar, operands = before.kind is Kind.SALU, list(before.operands)
        offset, limit = (m0, SGPRS) if is_scalar else (m0 & 0xFF, AGPR)
        for position in self.moved:
            operands[position] = replace(operands[position], register=operands[position].register + offset)
            if operands[position].register + operands[position].count > limit:
                raise UnsupportedError(f"an index of {offset}, which is past the last register")
        old, new = (
            [range(each.register, each.register + each.count) for each in some] for some in (before.operands, operands)
        )
        destinations, keeps_destination = effects(before.opcode)[2:4]
        explicit = [register for run in new[0 if keeps_destination else destinations :] for register in run]
        implicit = set(before.reads).difference(*old, [M0] * is_scalar)
        return replace(
            before,
            opcode=f"s_mov_{before.opcode[-3:]}" if is_scalar else before.opcode,
            operands=tuple(operands),
            reads=(*explicit, *sorted(implicit)),
            writes=(*new[0], *before.writes[len(new[0]) :]),
        )


def enabled_operands(switch: Instruction) -> int:
    """The mode of an s_set_gpr_idx_on: a bit for each of three sources, and then one for the destination."""
    mode = switch.operands[1]
    if isinstance(mode.value, int):
        return mode.value & 15
    return sum(1 << bit for bit, name in enumerate((*_SOURCE_NAMES, "DST")) if name in mode.text)


def indexed_instructions(code: Sequence[Instruction]) -> dict[int, Indexed]:
    """By their place in the code. The mode is read in the order of the file, so no branch may lie under it."""
    found, enabled = {}, 0
    for index, step in enumerate(code):
        if step.opcode in ("s_set_gpr_idx_on", "s_set_gpr_idx_off"):
            enabled = enabled_operands(step) if step.operands else 0
        elif step.opcode.startswith("s_movrel"):
            found[index] = Indexed(step, (int(step.opcode.startswith("s_movrels")),))
        elif enabled and step.kind in VECTOR_KINDS and step.operands:
            destinations = effects(step.opcode).destinations
            bits = [_DESTINATION_BIT, *[0] * (destinations - 1), 1, 2, 4]
            pairs = enumerate(zip(bits, step.operands, strict=False))
            moved = (at for at, (bit, operand) in pairs if enabled & bit and VGPR <= operand.register < AGPR)
            found[index] = Indexed(step, tuple(moved))
    return found


def require_straight_code(code: Sequence[Instruction], start: int) -> None:
    """Refuses an s_set_gpr_idx_on that is not ended before the next branch, or under which an MFMA or a swap runs."""
    for step in (code[at] for at in range(start + 1, len(code))):
        if step.opcode in ("s_set_gpr_idx_on", "s_set_gpr_idx_off") or step.kind is Kind.END:
            return
        if step.kind in (Kind.BRANCH, Kind.MFMA) or step.opcode.endswith("swap_b32"):
            raise UnsupportedError(f"{step.opcode} under it")
