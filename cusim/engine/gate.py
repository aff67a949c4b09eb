"""Fair arbitration among the SIMDs that share an issue path and the queue behind it."""

from collections import deque


class Gate:
    """Admits one SIMD at a time, and those that it refused in the order in which they first asked.

    SIMDs take their turns in a fixed order, so without this the lowest would starve the others.
    """

    __slots__ = ("_period", "claims", "free", "queue")

    def __init__(self, period: int, depth: int) -> None:
        self.free = 0
        # When each of the last instructions gives up its place in the queue; the oldest decides if there is room.
        self.queue = deque([0] * depth, depth)
        self.claims: dict[int, tuple[int, int]] = {}  # SIMD: when it will come back, and when it will have finished
        self._period = period

    def ask(self, simd: int, now: int, turn: int, cycles: int) -> int:
        """The first turn from `turn` on in which a SIMD may take the path for `cycles`. A later one is held for it."""
        claims, queue = self.claims, self.queue
        wanted = turn
        if self.free > turn:
            turn = self.free
        ahead = 0
        for other, (start, end) in claims.items():
            if other == simd:
                break
            if start >= now:  # a claim lapses if its SIMD does not come back for it
                ahead += 1
                if end > turn:
                    turn = end
        room = queue[ahead] if ahead < len(queue) else queue[-1]
        if room > turn:
            turn = room
        if turn > wanted:
            turn += -turn % self._period
            claims[simd] = (turn, turn + cycles)
        elif turn == now:
            claims.pop(simd, None)
        return turn

    def keep(self, simd: int, turn: int) -> None:
        """Put a SIMD that will ask again in `turn` ahead of all others."""
        turn = max(turn, self.queue[0] + -self.queue[0] % self._period)
        self.claims = {simd: (turn, turn + self._period)} | self.claims

    def state(self, now: int) -> tuple[object, ...]:
        claims = tuple((simd, start >= now and (start - now, end - now)) for simd, (start, end) in self.claims.items())
        return claims, tuple(max(time - now, 0) for time in (self.free, *self.queue))
