"""Fair arbitration among the SIMDs that share an issue path."""


class Gate:
    """Admits one SIMD at a time, and those that it refused in the order in which they first asked.

    SIMDs take their turns in a fixed order, so without this the lowest would starve the others.
    """

    __slots__ = ("_period", "_waiting", "free")

    def __init__(self, period: int) -> None:
        self.free = 0
        self._period = period
        self._waiting: dict[int, int] = {}  # SIMD: the turn in which it will ask again

    def ask(self, simd: int, now: int, earliest: int) -> int:
        """`now` if the SIMD may go, which cannot be before `earliest`; otherwise the turn in which to ask again."""
        waiting = self._waiting
        if self.free > earliest:
            earliest = self.free
        if earliest <= now:
            for other, turn in waiting.items():
                if other == simd:
                    break
                # A claim lapses if its SIMD does not come back for it.
                if turn >= now:
                    earliest = now + 1
                    break
            if earliest <= now:
                waiting.pop(simd, None)
                return now
        waiting[simd] = earliest = earliest + -earliest % self._period
        return earliest

    def keep(self, simd: int, turn: int) -> None:
        """Put a SIMD that will ask again in `turn` ahead of all others."""
        self._waiting = {simd: turn} | self._waiting

    def state(self, now: int) -> tuple[object, ...]:
        return max(self.free - now, 0), tuple((simd, max(turn - now, -1)) for simd, turn in self._waiting.items())
