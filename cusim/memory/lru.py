"""Each die's L2 and the last-level cache, as LRU caches of sampled blocks."""

from collections import OrderedDict
from typing import Final

# What comes of an access. A late hit finds its line still on its way. Those from FROM_LLC on miss L2.
HIT: Final = 0
LATE_FROM_LLC: Final = 1
LATE_FROM_HBM: Final = 2
FROM_LLC: Final = 3
LATE_IN_LLC: Final = 4
FROM_HBM: Final = 5
OUTCOMES: Final = 6

_ON_ITS_WAY: Final = 64.0  # instructions of one wave, which is about a round trip to memory
# A hash fills the sets of L2 unevenly, by about a quarter with 16 ways. So a line that is not used again is lost after
# 70% to 130% of the cache's size, and hits fall off gradually as a problem grows. Published hit rates of the last-level
# cache show no such slope.
L2_SECTIONS: Final = [0.7, 0.2, 0.2, 0.2]
LLC_SECTIONS: Final = [1.0]
_HASHED: Final = 1 << 32
_GOLDEN_RATIO: Final = 0.6180339887498949


class CachedBlock:
    def __init__(self, weight: int, arrives: float, from_hbm: bool) -> None:
        self.weight, self.arrives, self.from_hbm = weight, arrives, from_hbm


class Lru:
    """Holds blocks up to a total weight. One of no weight leaves as soon as it has arrived.

    Blocks age through `sections`, which are shares of `capacity`. Each is lost at the end of one of them, which its
    address chooses.
    """

    def __init__(self, capacity: int, sections: list[float]) -> None:
        self._sections: list[OrderedDict[int, CachedBlock]] = [OrderedDict() for _ in sections]
        self._room = [round(capacity * share) for share in sections]
        self.reach = sum(self._room)  # the weight after which any block is lost

    def find(self, block: int, time: float) -> CachedBlock | None:
        for age in range(len(self._room)):
            found = self._sections[age].pop(block, None)
            if found is not None:
                self._room[age] += found.weight
                if (age and age > _hashed(block) * len(self._room)) or not (found.weight or time <= found.arrives):
                    return None
                self.add(block, found)
                return found
        return None

    def add(self, block: int, cached: CachedBlock, age: int = 0) -> None:
        section = self._sections[age]
        section[block] = cached
        self._room[age] -= cached.weight
        while self._room[age] < 0:
            oldest, old = section.popitem(False)
            self._room[age] += old.weight
            if age + 1 < len(self._room):
                self.add(oldest, old, age + 1)


def _hashed(block: int) -> float:
    """From 0 to 1, and spread evenly for any stride."""
    return block % _HASHED * _GOLDEN_RATIO % 1


def serve(
    l2: Lru | None, llc: Lru | None, block: int, time: float, l2_weight: int, llc_weight: int, in_step: bool
) -> int:
    """The outcome of one access. `l2` is None if it goes past L2, and `llc` if the GPU has none.

    Dies that are `in_step` wait for all of each other's misses. One that has drifted may come at any point of a line's
    trip, and so waits for half of them.
    """
    found = l2.find(block, time) if l2 is not None else None
    if found is not None:
        return HIT if time > found.arrives else LATE_FROM_HBM if found.from_hbm else LATE_FROM_LLC
    behind = llc.find(block, time) if llc is not None else None
    if behind is None and llc is not None:
        llc.add(block, CachedBlock(llc_weight, time + _ON_ITS_WAY, True))
    is_late = behind is not None and time <= behind.arrives and (in_step or _hashed(block) < 0.5)
    outcome = FROM_HBM if behind is None else LATE_IN_LLC if is_late else FROM_LLC
    if l2 is not None:
        l2.add(block, CachedBlock(l2_weight, time + _ON_ITS_WAY, outcome != FROM_LLC))
    return outcome
