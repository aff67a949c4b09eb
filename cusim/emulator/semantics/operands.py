"""Reading and writing an instruction's operands. Each function does its decoding once and returns a closure."""

import re
import struct
from collections.abc import Callable, Sequence

import numpy as np

from cusim.emulator.semantics.registers import DWORD, Lanes, UnsupportedError, WaveState
from cusim.isa.instruction import EXEC, SCC, VGPR, Instruction, Operand

ScalarReader = Callable[[WaveState], int]
Reader = Callable[[WaveState], Lanes]
Writer = Callable[[WaveState, Lanes], None]

# Where flat addresses reach LDS and scratch. Any two ranges that no buffer uses would do.
SHARED_BASE = 0x1000 << 48
PRIVATE_BASE = 0x2000 << 48
_APERTURES = {"shared_base": SHARED_BASE, "private_base": PRIVATE_BASE, "off": 0}
_FLOAT_FORMATS = {16: "<e", 32: "<f", 64: "<d"}


def constant(operand: Operand, bits: int) -> int:
    """The bit pattern of an operand that is no register."""
    value = _APERTURES.get(operand.text.removeprefix("src_"), operand.value)
    if value is None:
        raise UnsupportedError(f"the operand {operand.text}")
    if isinstance(value, float):
        return int.from_bytes(struct.pack(_FLOAT_FORMATS[bits], value), "little")
    return value & (1 << max(bits, 32)) - 1


def is_register(operand: Operand) -> bool:
    return operand.register >= 0 and operand.text.removeprefix("src_") not in _APERTURES


def scalar_reader(operand: Operand, bits: int = 32) -> ScalarReader:
    """The unsigned value of a scalar register, a pair of them, or a constant."""
    first = operand.register
    if not is_register(operand):
        value = constant(operand, bits)
        return lambda _: value
    if first >= VGPR:
        raise UnsupportedError(f"{operand.text} in place of a scalar operand")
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


def lane_reader(operand: Operand, bits: int = 32) -> Reader:
    """Any operand as uint32 lanes, or as uint64 lanes if `bits` is 64. The result may be a view of the register."""
    dtype = np.uint64 if bits == 64 else np.uint32
    if not is_register(operand):
        value = np.array([constant(operand, bits)], dtype)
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
    given = [int(digits) for digits in re.findall(r"\d+", instruction.modifiers.get(modifier, ""))]
    return given + [default] * (4 - len(given))
