"""Hardware registers as s_setreg and s_getreg name them, and the fields of MODE."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from cusim.isa.expression import evaluate
from cusim.isa.instruction import Instruction

MODE, TRAP_STATUS = 1, 3
_REGISTER_IDS = {
    f"HW_REG_{name}": number
    for number, name in enumerate(("MODE", "STATUS", "TRAPSTS", "HW_ID", "GPR_ALLOC", "LDS_ALLOC", "IB_STS"), 1)
}

ROUNDING = 0xF  # 0 is to nearest, for every type
KEEP_INPUT_DENORMALS, KEEP_OUTPUT_DENORMALS = 1, 2  # within what `denormals` returns
CLAMP_NAN_TO_ZERO = 1 << 8
IEEE = 1 << 9
SATURATE = 1 << 23  # FP16_OVFL: narrow results that overflow become the largest number
SKIP_VECTOR = 1 << 28  # VSKIP: vector ALU, memory and LDS instructions are not issued
_UNSTATED = 1 << 32  # no bit of the hardware's
# For code with no descriptor: denormals are kept, and an output modifier does what its author must have meant.
UNSTATED_MODE = _UNSTATED | CLAMP_NAN_TO_ZERO | 0xF0

# The descriptor's directives: where each goes in MODE, and the assembler's default.
_DIRECTIVES = {
    "float_round_mode_32": (0, 0),
    "float_round_mode_16_64": (2, 0),
    "float_denorm_mode_32": (4, 0),
    "float_denorm_mode_16_64": (6, 3),
    "dx10_clamp": (8, 1),
    "ieee_mode": (9, 1),
    "fp16_overflow": (23, 0),
}


class RegisterField(NamedTuple):
    """Some bits of a hardware register."""

    register: int | str  # its name, if its number is not known here
    first_bit: int
    mask: int  # of those bits, in place


def register_field(instruction: Instruction) -> RegisterField:
    """What an s_setreg or s_getreg addresses."""
    operand = instruction.operands[instruction.opcode == "s_getreg_b32"]
    if isinstance(operand.value, int):
        first, bits = operand.value >> 6 & 31, (operand.value >> 11 & 31) + 1
        return RegisterField(operand.value & 63, first, (1 << bits) - 1 << first)
    name, *numbers = re.sub(r"^hwreg\(|\)$|\s", "", operand.text).split(",")
    first, bits = ((evaluate(number) or 0) & 63 for number in numbers) if len(numbers) == 2 else (0, 32)
    return RegisterField(evaluate(name, _REGISTER_IDS) or name, first, (1 << bits) - 1 << first)


def initial_mode(descriptor: Mapping[str, int]) -> int:
    """The MODE register with which a kernel's waves start."""
    return sum((descriptor.get(name, default) & 3) << bit for name, (bit, default) in _DIRECTIVES.items())


def denormals(mode: int, bits: int) -> int:
    """Which denormals are kept in floats of this width."""
    return mode >> (4 if bits == 32 else 6) & 3


def applies_output_factor(mode: int, bits: int) -> bool:
    """Whether mul:2, mul:4 and div:2 act. The hardware ignores them in IEEE mode, and while it keeps denormals."""
    return bool(mode & _UNSTATED) or not (mode & IEEE or denormals(mode, bits) & KEEP_OUTPUT_DENORMALS)
