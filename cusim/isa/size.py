"""How many bytes an instruction takes in the code."""

import struct
from collections.abc import Mapping, Sequence

from cusim.isa.instruction import VCC, VGPR, Operand

_FIXED = {"SOPK": 4, "SOPP": 4, "VOP3PX2": 16}
_SHORT = frozenset({"SOP1", "SOP2", "SOPC", "VOP1", "VOP2", "VOPC"})
_WITH_LITERAL = ("s_setreg_imm32", "v_fmamk", "v_fmaak", "v_madmk", "v_madak")
_INLINE_FLOATS = (0.5, -0.5, 1.0, -1.0, 2.0, -2.0, 4.0, -4.0, 0.15915494)
_INLINE_BITS = {
    code: frozenset(int.from_bytes(struct.pack(f"<{code}", value), "little") for value in _INLINE_FLOATS)
    for code in "efd"
}


def code_size(
    opcode: str, encoding: str, suffix: str, operands: Sequence[Operand], modifiers: Mapping[str, str]
) -> int:
    """The size that the assembler gives it, a literal constant included."""
    if opcode.startswith(_WITH_LITERAL):
        return 8
    if encoding not in _SHORT:
        return _FIXED.get(encoding, 8)
    if encoding[0] == "V" and suffix != "e32" and (suffix or modifiers or not _fits_short(encoding, operands)):
        return 8
    return 8 if any(_is_literal(operand, opcode) for operand in operands) else 4


def _fits_short(encoding: str, operands: Sequence[Operand]) -> bool:
    """Whether the 32-bit vector encoding can hold these: its second source is a VGPR and its lane masks are vcc."""
    if any(operand.negate or operand.absolute or operand.sign_extend for operand in operands):
        return False
    if encoding == "VOP1":
        return True
    registers = [operand.register for operand in operands]
    if encoding == "VOPC":
        return registers[0] == VCC and registers[2] >= VGPR
    carry_out = len(operands) > 3 and registers[1] < VGPR and operands[1].count == 2
    second = 3 if carry_out else 2
    masks = registers[second + 1 :] + registers[1:2] * carry_out
    return registers[second] >= VGPR and all(mask == VCC for mask in masks)


def _is_literal(operand: Operand, opcode: str) -> bool:
    value = operand.value
    if value is None:
        return not operand.count and not operand.text.startswith("gpr_idx")
    if operand.text.startswith("lit("):
        return True
    if isinstance(value, float):
        return value != 0 and round(value, 8) not in _INLINE_FLOATS and round(value, 4) != 0.1592
    bits, code = (16, "e") if opcode.endswith("16") and opcode[0] == "v" else (32, "f")
    if opcode.endswith("64") and not (opcode.startswith(("s_lshl", "s_lshr", "s_ashr", "s_bf")) and value >> 31 == 1):
        bits, code = 64, "d"
    signed = value - (1 << bits) if value >> (bits - 1) == 1 else value
    return not -16 <= signed <= 64 and value not in _INLINE_BITS[code]
