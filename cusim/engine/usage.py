"""The record of when a unit was busy."""

from struct import Struct

import numpy as np

from cusim.timeline import Busy

_pack = Struct("3q").pack


class Usage:
    """A unit that serves one thing at a time, in the order in which they are booked."""

    __slots__ = ("free", "log")

    def __init__(self) -> None:
        self.free = 0
        self.log = bytearray()

    def book(self, earliest: int, cycles: int, wave: int) -> int:
        """Take the unit for `cycles` as soon as it is free from `earliest`, and return the end."""
        start = earliest if earliest > self.free else self.free
        self.free = end = start + cycles
        self.log += _pack(start, end, wave)
        return end

    def busy(self) -> Busy:
        rows = np.frombuffer(self.log, np.int64).reshape(-1, 3)
        return Busy(rows[:, 0], rows[:, 1], rows[:, 2].astype(np.int32))
