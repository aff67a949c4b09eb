"""Reading and writing an instruction's operands. Each function does its decoding once and returns a closure."""

import re
import struct
from collections.abc import Callable, Sequence

import numpy as np

from cusim.emulator.semantics.formats import encode
from cusim.emulator.semantics.registers import DWORD, Lanes, UnsupportedError, WaveState, signed
from cusim.isa.instruction import EXEC, SCC, VCC, VGPR, Instruction, Operand
from cusim.isa.operands import EXECZ, VCCZ

ScalarReader = Callable[[WaveState], int]
Reader = Callable[[WaveState], Lanes]
Writer = Callable[[WaveState, Lanes], None]

# Where flat addresses reach LDS and scratch. Any two ranges that no buffer uses would do.
SHARED_BASE = 0x1000 << 48
PRIVATE_BASE = 0x2000 << 48
_APERTURES = {
    "shared_base": SHARED_BASE,
    "shared_limit": SHARED_BASE | DWORD,
    "private_base": PRIVATE_BASE,
    "private_limit": PRIVATE_BASE | DWORD,
    "off": 0,
}
_QWORD = (1 << 64) - 1
_FLOAT_CODES = {16: "<e", 32: "<f", 64: "<d"}
_INLINE_F64 = frozenset(
    int.from_bytes(struct.pack("<d", value), "little")
    for value in (0.5, -0.5, 1.0, -1.0, 2.0, -2.0, 4.0, -4.0, 0.15915494309189532)
)
_ZERO_TESTS = {VCCZ: VCC, EXECZ: EXEC}


def constant(operand: Operand, bits: int, form: str = "") -> int:
    """The bit pattern of an operand that is no register.

    `form` is "bf16", "f64" or "i64" where the instruction reads one. A literal has 32 bits: they are the high half of
    an f64, and are extended to an integer of 64 bits, with their sign only for an i64.
    """
    if (aperture := _APERTURES.get(operand.text.removeprefix("src_"))) is not None:
        return aperture if bits == 64 else aperture & DWORD
    value = operand.value
    if value is None:
        raise UnsupportedError(f"the operand {operand.text}")
    if isinstance(value, float):
        if form == "bf16":
            return int(encode(np.array([value], np.float32), "bf16", "gfx950")[0])
        pattern = int.from_bytes(struct.pack(_FLOAT_CODES[bits], value), "little")
        return pattern if bits < 64 or pattern in _INLINE_F64 else pattern & ~DWORD
    if bits < 64:
        return value & DWORD
    if -16 <= signed(value, 64) <= 64 or value & _QWORD in _INLINE_F64:
        return value & _QWORD
    if form == "f64":
        return (value & DWORD) << 32 if -(1 << 31) <= value <= DWORD else value & _QWORD & ~DWORD
    return signed(value, 32) & _QWORD if form == "i64" else value & DWORD


def is_register(operand: Operand) -> bool:
    return operand.register >= 0 and operand.text.removeprefix("src_") not in _APERTURES


def scalar_reader(operand: Operand, bits: int = 32, form: str = "") -> ScalarReader:
    """The unsigned value of a scalar register, a pair of them, or a constant."""
    first = operand.register
    if not is_register(operand):
        value = constant(operand, bits, form)
        return lambda _: value
    if first >= VGPR:
        raise UnsupportedError(f"{operand.text} in place of a scalar operand")
    if pair := _ZERO_TESTS.get(first):
        return lambda wave: int(not (wave.s[pair] or wave.s[pair + 1]))
    if bits == 64 and first != SCC:
        return lambda wave: wave.s[first] | wave.s[first + 1] << 32
    return lambda wave: wave.s[first]


def scalar_writer(first: int, count: int) -> Callable[[WaveState, int], None]:
    """Stores the low bits of any integer in one scalar register or a pair."""
    if not 0 <= first <= VGPR - count:
        raise UnsupportedError("a scalar result that goes to no scalar register")

    def one(wave: WaveState, value: int) -> None:
        wave.s[first] = value & DWORD

    def pair(wave: WaveState, value: int) -> None:
        wave.s[first], wave.s[first + 1] = value & DWORD, value >> 32 & DWORD

    write = pair if count == 2 else one

    def to_exec(wave: WaveState, value: int) -> None:
        write(wave, value)
        wave.set_exec(wave.exec)

    return to_exec if first in (EXEC, EXEC + 1) else write


def row_of(operand: Operand) -> int:
    """The row of WaveState.v at which a vector operand starts."""
    if operand.register < VGPR:
        raise UnsupportedError(f"{operand.text} in place of a vector register")
    return operand.register - VGPR


def rows_of(operand: Operand) -> slice:
    return slice(row_of(operand), row_of(operand) + operand.count)


def lane_reader(operand: Operand, bits: int = 32, form: str = "") -> Reader:
    """Any operand as uint32 lanes, or as uint64 lanes if `bits` is 64. The result may be a view of the register."""
    dtype = np.uint64 if bits == 64 else np.uint32
    if not is_register(operand):
        value = np.array([constant(operand, bits, form)], dtype)
        return lambda _: value
    if operand.register < VGPR:
        read = scalar_reader(operand, bits)
        return lambda wave: np.array([read(wave)], dtype)
    row = row_of(operand)
    if bits == 64:
        return lambda wave: wave.v[row : row + 2].T.copy().view(np.uint64)[:, 0]
    return lambda wave: wave.v[row]


def lane_writer(operand: Operand) -> Writer:
    """Stores dwords in the active lanes of a vector register, or rows of them in a run of registers."""
    rows = row_of(operand) if operand.count == 1 else rows_of(operand)

    def write(wave: WaveState, value: Lanes) -> None:
        if wave.active is None:
            wave.v[rows] = value
        else:
            np.copyto(wave.v[rows], value, where=wave.active, casting="unsafe")

    return write


def modifier_value(instruction: Instruction, modifier: str, default: int = 0) -> int:
    """The value of a modifier such as offset:16."""
    text = instruction.modifiers.get(modifier)
    try:
        return default if text is None else int(text, 0)
    except ValueError:
        raise UnsupportedError(f"{modifier}:{text}") from None


def modifier_values(instruction: Instruction, modifier: str, default: int = 0) -> Sequence[int]:
    """The four values of a modifier such as op_sel:[0,1], padded with `default`."""
    text = instruction.modifiers.get(modifier, "")
    if text and not re.fullmatch(r"\[[0-3](,[0-3]){0,3}\]", text):
        raise UnsupportedError(f"{modifier}:{text}")
    given = [int(digit) for digit in text[1::2]]
    return given + [default] * (4 - len(given))
