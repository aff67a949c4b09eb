"""The record of when a unit was busy."""

import numpy as np
from librt.strings import BytesWriter, write_i64_le

from cusim.timeline import Busy


class Usage:
    """A unit that serves one thing at a time, in the order in which they are booked."""

    def __init__(self) -> None:
        self.free = 0
        self._log = BytesWriter()

    def book(self, earliest: int, cycles: int, wave: int) -> int:
        """Take the unit for `cycles` as soon as it is free from `earliest`, and return the end."""
        start = earliest if earliest > self.free else self.free
        self.free = end = start + cycles
        write_i64_le(self._log, start)
        write_i64_le(self._log, end)
        write_i64_le(self._log, wave)
        return end

    def busy(self) -> Busy:
        rows = np.frombuffer(self._log.getvalue(), "<i8").reshape(-1, 3)
        return Busy(rows[:, 0], rows[:, 1], rows[:, 2].astype(np.int32))
