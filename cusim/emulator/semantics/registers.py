"""The registers of one wave."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cusim.isa.instruction import EXEC, REGISTERS, VGPR
from cusim.isa.mode import UNSTATED_MODE

LANES = 64
ALL_LANES = (1 << LANES) - 1
DWORD = 0xFFFF_FFFF
LANE = np.arange(LANES)
# By the letters of a vector operation's signature.
TYPES: dict[str, np.dtype[Any]] = {
    letter: np.dtype(code)
    for letter, code in zip("uifUIFwsh", ("u4", "i4", "f4", "u8", "i8", "f8", "u2", "i2", "f2"), strict=True)
}

Lanes = NDArray[Any]  # a value for each lane, or one value with shape (1,) for all of them


class UnsupportedError(Exception):
    """The emulator does not know what this instruction computes. The message says which part of it."""


class WaveState:
    """Scalar registers as integers and vector registers as rows of 64 dwords: v0 is row 0, a0 is row 256."""

    __slots__ = ("active", "mode", "s", "v")

    def __init__(self) -> None:
        self.s = [0] * VGPR
        self.v = np.full((REGISTERS - VGPR, LANES), DWORD, np.uint32)  # a NaN in every float format
        self.active: NDArray[np.bool_] | None = None  # EXEC by lane; None while all lanes are active
        self.mode = UNSTATED_MODE  # the MODE register
        self.set_exec(ALL_LANES)

    @property
    def exec(self) -> int:
        return self.s[EXEC] | self.s[EXEC + 1] << 32

    def set_exec(self, mask: int) -> None:
        self.s[EXEC], self.s[EXEC + 1] = mask & DWORD, mask >> 32
        self.active = None if mask == ALL_LANES else lanes_of(mask)

    @property
    def first_lane(self) -> int:
        """The lowest active lane, or lane 0 if none is."""
        mask = self.exec
        return max((mask & -mask).bit_length() - 1, 0)


Effect = Callable[[WaveState], None]  # what one instruction does to a wave's registers


def lanes_of(mask: int) -> NDArray[np.bool_]:
    """The bits of a 64-bit lane mask."""
    return np.unpackbits(np.frombuffer(mask.to_bytes(8, "little"), np.uint8), bitorder="little").view(np.bool_)


def mask_of(lanes: Lanes) -> int:
    """The 64-bit mask of the lanes that are true."""
    if len(lanes) == 1:
        return ALL_LANES if lanes[0] else 0
    return int.from_bytes(np.packbits(lanes, bitorder="little").tobytes(), "little")


def signed(value: int, bits: int) -> int:
    """The low `bits` of `value` in two's complement."""
    sign = 1 << bits - 1
    return ((value & 2 * sign - 1) ^ sign) - sign
