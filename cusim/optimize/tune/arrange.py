"""Where each access, wait and barrier of a design goes.

A K step is a row of cells. The rows of successive steps make one line of positions, on which a tile's own K step
starts at 0. Barriers cut the line into intervals. What any wave has waited for in one interval, all waves may rely on
`gap` intervals later: one, or two if half the waves run a barrier behind. Every wait stands as late as that allows.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import NamedTuple

from cusim.optimize.tune.design import Design, Family


class TileAccess(NamedTuple):
    """`verb` is fetch, load, write, read or take: the load of a preshuffled fragment. A wait names the access."""

    verb: str
    tile: str
    ahead: int


@dataclass
class Cell:
    """In order: the waits of `head`, the MFMAs and the accesses, the waits of `tail`, the barrier."""

    operands: tuple[str, ...]  # the fragments that it multiplies, if any
    barrier: bool = False
    head: list[TileAccess] = field(default_factory=list)
    accesses: list[TileAccess] = field(default_factory=list)
    tail: list[TileAccess] = field(default_factory=list)


def arrange(design: Design) -> list[Cell] | None:
    """The cells of one K step, or None if the design leaves no safe place to refill some tile."""
    line = _Line(design)
    line.place_reads()
    if not line.place_takes():
        return None
    if design.family is Family.FLAGS:
        return line.cells
    return line.cells if line.place_barriers() and line.place_refills() else None


def lifetimes(cells: Sequence[Cell]) -> Iterator[tuple[TileAccess, range]]:
    """Each read, take and load, with the positions at whose start its registers hold something still wanted."""
    last_uses = {
        (verb, tile): at for at, cell in enumerate(cells) for tile in cell.operands for verb in ("read", "take")
    }
    placed = [(each, at - each.ahead * len(cells)) for at, cell in enumerate(cells) for each in cell.accesses]
    last_uses |= {("load", access.tile): position for access, position in placed if access.verb == "write"}
    for access, position in placed:
        if access.verb in ("read", "take", "load"):
            yield access, range(position + 1, last_uses[access.verb, access.tile] + 1)


def _clusters(design: Design) -> list[tuple[str, ...]]:
    a_parts, b_parts, slices = design.parts
    a, b = ([f"{name}{part}" for part in range(n)] if n > 1 else [name] for name, n in (("A", a_parts), ("B", b_parts)))
    suffixes = [f".k{k}" for k in range(slices)] if slices > 1 else [""]
    groups = [b] if design.whole_b else [[part] for part in b]
    return [tuple(name + suffix for name in (left, *right)) for suffix, left, right in product(suffixes, a, groups)]


def _part(fragment: str) -> str:
    return fragment.partition(".")[0]


class _Line:
    def __init__(self, design: Design) -> None:
        self.design = design
        self.gap = 2 if design.family is Family.PINGPONG else 1
        self.stride = 1 if design.family.woven else 2  # from one cell with memory work to the next
        self.cells = [Cell(each) for operands in _clusters(design) for each in ((), operands)[-self.stride :]]
        self.length = len(self.cells)
        self.uses: dict[str, list[int]] = {}
        for position, cell in enumerate(self.cells):
            for fragment in cell.operands:
                self.uses.setdefault(fragment, []).append(position)
        self.taken = {
            fragment: self.uses.pop(fragment)
            for fragment in list(self.uses)
            if design.frame.preshuffled and fragment[0] == "B"
        }
        self.reads: dict[str, int] = {}
        self.reading = [0.0] * self.length  # the instructions of one wave in each cell, in proportion

    def _put(self, where: str, verb: str, tile: str, position: int) -> None:
        step, cell = divmod(position, self.length)
        getattr(self.cells[cell], where).append(TileAccess(verb, tile, -step))

    def _rows(self, tile: str) -> float:
        side = "AB".index(tile[0])
        return self.design.frame.tile[side] / self.design.parts[side]

    def _interval(self, position: int) -> int:
        step, cell = divmod(position, self.length)
        return step * sum(each.barrier for each in self.cells) + sum(each.barrier for each in self.cells[:cell])

    def _end_of(self, interval: int) -> int:
        """The position whose barrier ends an interval."""
        ends = [position for position, cell in enumerate(self.cells) if cell.barrier]
        step, number = divmod(interval, len(ends))
        return step * self.length + ends[number]

    def place_reads(self) -> None:
        """Each fragment is read just before its first use, or sooner if that evens out the cells."""
        design = self.design
        # Of the fragments that one cluster needs, the one whose registers are free last has the least choice.
        for fragment, uses in sorted(self.uses.items(), key=lambda each: (-each[1][0], -each[1][-1])):
            places = [uses[0] - 1]
            sooner = places[0] - self.stride
            if design.level_reads and sooner > uses[-1] - self.length:
                places.append(sooner)
            if design.family is Family.FLAGS:  # a flag opens a K step's tiles only as that step begins
                places = [place for place in places if place >= 0]
            self.reads[fragment] = place = min(places, key=lambda each: self.reading[each % self.length])
            waves = design.frame.grid["AB".index(fragment[0])]
            self.reading[place % self.length] += self._rows(fragment) / waves / design.parts[2]
        for fragment, uses in self.uses.items():
            self._put("accesses", "read", fragment, self.reads[fragment])
            self._put("head", "read", fragment, uses[0])

    def place_takes(self) -> bool:
        """A preshuffled fragment is loaded in the cell after the last use of its registers."""
        for fragment, uses in self.taken.items():
            if (place := uses[-1] + 1 - self.design.b_sets * self.length) >= uses[0]:
                return False
            self._put("accesses", "take", fragment, place)
            self._put("head", "take", fragment, uses[0])
        return True

    def place_barriers(self) -> bool:
        """One comes just before the first read of a K step, and the others at even distances."""
        count = self.length if self.design.family is Family.PINGPONG else self.design.barriers
        first = min(self.reads.values()) - 1
        for number in range(count):
            self.cells[(first + number * self.length // count) % self.length].barrier = True
        return count <= self.length

    def place_refills(self) -> bool:
        """A part is refilled after all waves have read its old content, and before any reads the new."""
        parts = dict.fromkeys(map(_part, self.uses))
        windows = {part: self._window(part) for part in parts}
        if not all(windows.values()):
            return False
        design = self.design
        work = list(self.reading) if design.fetches == "level" else [0.0] * self.length
        for part in sorted(parts, key=lambda each: (windows[each][0], windows[each][-1])):
            place = min(self._choices(windows[part]), key=lambda each: work[each % self.length])
            # A refill takes a wave about as long to issue as two reads do.
            work[place % self.length] += 2 * self._rows(part) / design.frame.consumers
            self._refill(part, place)
        for cell in self.cells:
            cell.accesses.sort(key=lambda access: ("read", "take", "write", "load", "fetch").index(access.verb))
        return True

    def _reads_of(self, part: str) -> dict[str, int]:
        return {fragment: position for fragment, position in self.reads.items() if _part(fragment) == part}

    def _window(self, part: str) -> list[int]:
        reads = self._reads_of(part).values()
        old, new = max(reads) - self.design.frame.stages * self.length, min(reads)
        safe = range(self._interval(old) + self.gap, self._interval(new) - self.gap + 1)
        among_mfmas = self.design.family.woven or self.design.fetches == "woven"
        return [
            position
            for position in range(old, new)
            if self._interval(position) in safe and bool(self.cells[position % self.length].operands) == among_mfmas
        ]

    def _choices(self, window: Sequence[int]) -> Sequence[int]:
        if self.design.fetches == "early":
            return window[:1]
        # A fetch leaves the later half of its window for the data to arrive. A write needs no such time.
        usable = len(window) if self.design.frame.staged else len(window) // 2 + 1
        return window[: min(usable, self.design.clusters)]

    def _refill(self, part: str, place: int) -> None:
        design, reads = self.design, self._reads_of(part)
        verb = "write" if design.frame.staged else "fetch"
        self._put("accesses", verb, part, place)
        self._put("tail", verb, part, self._end_of(self._interval(min(reads.values())) - self.gap))
        if design.frame.staged:
            clusters = max(design.clusters // 2, 1) if design.short_loads else design.clusters
            self._put("accesses", "load", part, place - clusters * self.stride)
            self._put("head", "load", part, place)
        deadline = self._end_of(self._interval(place) - self.gap) + design.frame.stages * self.length
        for fragment in reads:
            if self.uses[fragment][0] > deadline:  # the wait for its use comes too late to free the stage
                self._put("tail", "read", fragment, deadline)
                self.cells[self.uses[fragment][0]].head.remove(TileAccess("read", fragment, 0))
