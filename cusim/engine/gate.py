"""Fair arbitration among the SIMDs that share an issue path and the queue behind it."""


class Claim:
    """A refused SIMD will come back at `start`, and will have finished at `end`."""

    def __init__(self, simd: int, start: int, end: int) -> None:
        self.simd, self.start, self.end = simd, start, end


class Gate:
    """Admits one SIMD at a time, and those that it refused in the order in which they first asked.

    SIMDs take their turns in a fixed order, so without this the lowest would starve the others.
    """

    def __init__(self, period: int, depth: int) -> None:
        self.free = 0
        # When each of the last instructions gives up its place in the queue; the oldest decides if there is room.
        self.queue = [0] * depth
        self.claims: list[Claim] = []
        self._period = period

    def enqueue(self, leaves: int) -> None:
        self.queue.pop(0)
        self.queue.append(leaves)

    def ask(self, simd: int, now: int, turn: int, cycles: int) -> int:
        """The first turn from `turn` on in which a SIMD may take the path for `cycles`. A later one is held for it."""
        claims, wanted = self.claims, turn
        turn = max(turn, self.free)
        place = ahead = 0
        for claim in claims:
            if claim.simd == simd:
                break
            place += 1
            if claim.start >= now:  # a claim lapses if its SIMD does not come back for it
                ahead += 1
                turn = max(turn, claim.end)
        turn = max(turn, self.queue[ahead if ahead < len(self.queue) else -1])
        if turn > wanted:
            turn += -turn % self._period
            if place == len(claims):
                claims.append(Claim(simd, 0, 0))
            claims[place].start, claims[place].end = turn, turn + cycles
        elif turn == now and place < len(claims):
            claims.pop(place)
        return turn

    def keep(self, simd: int, turn: int) -> None:
        """Put a SIMD that has just been admitted, and will ask again in `turn`, ahead of all others."""
        turn = max(turn, self.queue[0] + -self.queue[0] % self._period)
        own = [claim for claim in self.claims if claim.simd == simd] or [Claim(simd, turn, turn + self._period)]
        self.claims = own + [claim for claim in self.claims if claim.simd != simd]

    def state(self, now: int) -> tuple[object, ...]:
        claims = [
            (each.simd, each.start - now, each.end - now) if each.start >= now else each.simd for each in self.claims
        ]
        return tuple(claims), max(self.free - now, 0), tuple([max(time - now, 0) for time in self.queue])
