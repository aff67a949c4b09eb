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


class CachedBlock:
    def __init__(self, weight: int, arrives: float, from_hbm: bool) -> None:
        self.weight, self.arrives, self.from_hbm = weight, arrives, from_hbm


class Lru:
    """Holds blocks up to a total weight. One of no weight leaves as soon as it has arrived."""

    def __init__(self, capacity: int) -> None:
        self._blocks: OrderedDict[int, CachedBlock] = OrderedDict()
        self._room = capacity

    def find(self, block: int, time: float) -> CachedBlock | None:
        found = self._blocks.get(block)
        if found is None or not (found.weight or time <= found.arrives):
            return None
        self._blocks.move_to_end(block)
        return found

    def add(self, block: int, weight: int, arrives: float, from_hbm: bool) -> None:
        self._blocks[block] = CachedBlock(weight, arrives, from_hbm)
        self._room -= weight
        while self._room < 0:
            self._room += self._blocks.popitem(False)[1].weight


def serve(l2: Lru | None, llc: Lru | None, block: int, time: float, l2_weight: int, llc_weight: int) -> int:
    """The outcome of one access. `l2` is None if it goes past L2, and `llc` if the GPU has none."""
    found = l2.find(block, time) if l2 is not None else None
    if found is not None:
        return HIT if time > found.arrives else LATE_FROM_HBM if found.from_hbm else LATE_FROM_LLC
    behind = llc.find(block, time) if llc is not None else None
    if behind is None and llc is not None:
        llc.add(block, llc_weight, time + _ON_ITS_WAY, True)
    if l2 is not None:
        l2.add(block, l2_weight, time + _ON_ITS_WAY, behind is None or time <= behind.arrives)
    return FROM_HBM if behind is None else LATE_IN_LLC if time <= behind.arrives else FROM_LLC
