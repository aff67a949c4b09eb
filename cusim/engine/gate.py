"""Fair arbitration among the SIMDs that share an issue path."""


class Gate:
    """Admits one SIMD at a time, and those that it refused in the order in which they first asked.

    SIMDs take their turns in a fixed order, so without this the lowest would starve the others.
    """

    __slots__ = ("_holder", "_period", "_sticky", "_waiting", "free")

    def __init__(self, period: int, sticky: bool = False) -> None:
        self._sticky = sticky  # the SIMD that went last goes again if it asks in its very next turn
        self._holder = (-1, 0)
        self.free = 0
        self._period = period
        self._waiting: dict[int, int] = {}  # SIMD: the turn in which it will ask again

    def ask(self, simd: int, now: int, earliest: int) -> int:
        """`now` if the SIMD may go, which cannot be before `earliest`; otherwise the turn in which to ask again."""
        waiting = self._waiting
        if self.free > earliest:
            earliest = self.free
        holder, kept = self._holder
        if kept == now and holder > simd:
            earliest = max(earliest, now + 1)
        if earliest <= now:
            for other, turn in waiting.items():
                if other == simd or self._holder == (simd, now):
                    break
                # A claim lapses if its SIMD does not come back for it.
                if turn >= now:
                    earliest = now + 1
                    break
            if earliest <= now:
                waiting.pop(simd, None)
                if self._sticky:
                    self._holder = (simd, now + self._period)
                return now
        waiting[simd] = earliest = earliest + -earliest % self._period
        return earliest

    def state(self, now: int) -> tuple[object, ...]:
        claims = (self._holder, *self._waiting.items())
        return max(self.free - now, 0), tuple((simd, max(turn - now, -1)) for simd, turn in claims)
