"""The designs that there are for a GEMM: its frames, where to start in each, and what lies next to a design."""

import math
from collections.abc import Collection, Iterator
from itertools import islice, product
from typing import Any, get_args

from cusim.machine.occupancy import round_up
from cusim.optimize.tune.bounds import Bounds, Outlook
from cusim.optimize.tune.design import Design, Family, Fetches, Frame, Gemm, Parts, Priority
from cusim.schedule.parse.settings import MOST_SPLITS
from cusim.schedule.plan.geometry import LOAD_BYTES
from cusim.schedule.plan.tensors import Shape
from cusim.schedule.targets.target import target_of

_SIDES = (16, 32, 64, 96, 128, 160, 192, 224, 256, 320, 384, 512)
_ROW_BYTES = (32, 64, 128, 256)
_STAGES = (1, 2, 3, 4)
_WAVES_PER_SIMD = (1, 2, 3, 4)
_PARTS = (1, 2, 3, 4, 5)
_SLICES = (1, 2, 4)
_MOST_CLUSTERS = 8
_USUAL_CLUSTERS = 4
_READ_WINDOWS = (50, 75, 100)
_B_SETS = (1, 2, 3, 4)
_FILLS = (0.5, 1, 2, 3)  # workgroups for each unit, that a split K aims at
_FULL = 0.85  # a grid that keeps this share of the units busy is not split
_FEWEST_STEPS = 2  # in a part of K
_MOST_TAKERS = 2  # waves that each load the same preshuffled fragment
_HOPELESS = 1.25  # a tile is left out if its bound is so many times what another frame is likely to take
_STARTS = 3  # designs to try in a frame before giving it up
_SIMILAR_FRAMES = 4  # that count as neighbours of a design


class Space:
    """`outlooks` has the frames that could fit, the most promising first."""

    def __init__(
        self, gemm: Gemm, families: Collection[Family], tiles: Collection[Shape] = (), waves: int | None = None
    ) -> None:
        self.gemm, self.machine, self.families = gemm, gemm.machine, families
        self.bounds = Bounds(gemm)
        self.direct_width = max(self.machine.memory.direct_widths, default=0)
        self._cuts: dict[object, dict[Parts, int]] = {}
        tiles = list(dict.fromkeys(tiles)) or self._tiles()
        readable = [tile.k for tile in tiles for mfma in self.bounds.mfma_cycles if self._slices_fit(tile, mfma, 1)]
        self.shallowest = min(readable, default=1)
        self.considered, fitting, best = 0, dict[Frame, Outlook](), math.inf
        usable = (tile for tile in tiles if tile.k in readable and gemm.size.k % tile.k == 0)
        shares = [(tile, split_k) for tile in usable for split_k in self._splits_of_k(tile)]
        for least, tile, split_k in sorted((self.bounds.least(*share), *share) for share in shares):
            if least > _HOPELESS * best:
                break
            for frame in self._frames(tile, split_k):
                if self.families_of(frame) and waves in (None, frame.consumers + frame.producers):
                    self.considered += 1
                    if outlook := self._outlook(frame):
                        fitting[frame], best = outlook, min(best, outlook.likely)
        self.outlooks = dict(sorted(fitting.items(), key=lambda each: (each[1].likely, each[0])))

    def _outlook(self, frame: Frame) -> Outlook | None:
        if self.bounds.lds_bytes(frame) > self.machine.lds.size:
            return None
        cuts = self._cut(frame)
        return self.bounds.outlook(frame, min(cuts.values())) if cuts else None

    def _tiles(self) -> list[Shape]:
        """A side stops growing once it covers the problem."""
        size = self.gemm.size
        sides = [
            [side for before, side in zip((0, *_SIDES), _SIDES, strict=False) if before < max(n, 64)] for n in size[:2]
        ]
        return [Shape(m, n, self.gemm.elements(row)) for m, n, row in product(*sides, _ROW_BYTES)]

    def _splits_of_k(self, tile: Shape) -> list[int]:
        """None, and where that leaves units idle, the most parts that fill half the chip, the chip, or it twice."""
        steps, units = self.gemm.size.k // tile.k, self.machine.chip.units
        if fixed := self.gemm.fixed.split_k:
            return [fixed] * (fixed <= steps)
        tiles = self.bounds.workgroups(tile, 1)
        if tiles / round_up(tiles, units) >= _FULL:
            return [1]
        counts = (min(int(units * fill) // tiles, steps // _FEWEST_STEPS, MOST_SPLITS) for fill in _FILLS)
        return sorted({1, *counts} - {0})

    def _frames(self, tile: Shape, split_k: int) -> Iterator[Frame]:
        simds, cycles, fixed = self.machine.unit.simds, self.bounds.mfma_cycles, self.gemm.fixed.preshuffled
        waves = [simds * each for each in _WAVES_PER_SIMD]
        grids = [(rows, count // rows) for count in waves for rows in range(1, count + 1) if count % rows == 0]
        # Registers are a detour, worth taking only where they move more in one instruction.
        routes = [False] * bool(self.direct_width) + [True] * (self.direct_width < LOAD_BYTES)
        # Of the MFMAs with the same sides, a shallower one is never faster.
        deepest = {mfma[:2]: mfma for mfma in sorted(cycles) if self._slices_fit(tile, mfma, 1)}
        for mfma, grid in product(deepest.values(), grids):
            if tile.m % (grid[0] * mfma.m) or tile.n % (grid[1] * mfma.n):
                continue
            layouts = (False, True)[: 1 + (grid[0] <= _MOST_TAKERS)] if fixed is None else (fixed,)
            for stages, staged, producers, preshuffled in product(_STAGES, routes, (0, simds), layouts):
                if not (staged and producers):
                    yield Frame(tile, grid, mfma, stages, staged, producers, split_k, preshuffled)

    def _slices_fit(self, tile: Shape, mfma: Shape, slices: int) -> bool:
        read = self.gemm.elements(self.machine.unit.lanes // min(mfma[:2]) * LOAD_BYTES)
        return tile.k % (max(read, mfma.k) * slices) == 0

    def families_of(self, frame: Frame) -> list[Family]:
        """Those of the wanted families that can work in a frame."""
        impossible = {
            Family.PINGPONG: frame.consumers % (2 * self.machine.unit.simds) != 0,
            Family.FLAGS: frame.stages < 2
            or frame.preshuffled
            or self.bounds.lds_bytes(frame) >= self.machine.lds.size,
        }
        suited = (family for family in self.families if family.has_producers == bool(frame.producers))
        return [family for family in suited if not impossible.get(family)]

    def splits(self, frame: Frame) -> list[Parts]:
        """The ways to cut a tile that leave room for a cluster's fragments."""
        return [parts for parts, fragments in self._cut(frame).items() if self.bounds.resident(frame, fragments)]

    def _cut(self, frame: Frame) -> dict[Parts, int]:
        """The cuts whose parts are whole MFMAs for every wave, and whole loads; each with its fragments' registers."""
        if (key := (frame.tile, frame.grid, frame.mfma, frame.staged, frame.preshuffled)) in self._cuts:
            return self._cuts[key]
        piece = self.machine.unit.lanes * (LOAD_BYTES if frame.staged else self.direct_width)
        row = self.gemm.bytes(frame.tile.k)
        counts = [
            [n for n in _PARTS if rows % (n * waves * block) == 0 and rows // n * row % piece == 0]
            for rows, waves, block in zip(frame.tile[:2], frame.grid, frame.mfma, strict=False)
        ]
        slices = [n for n in _SLICES if self._slices_fit(frame.tile, frame.mfma, n)]
        cuts = [(a, b, k) for a, b, k in product(*counts, slices) if a * b * k <= _MOST_CLUSTERS]
        return self._cuts.setdefault(key, {parts: self.bounds.fragment_registers(frame, parts) for parts in cuts})

    def starts(self, frame: Frame, family: Family) -> list[Design]:
        """Designs to begin with, the likeliest first: a few clusters, which hold few fragments at once."""

        def unlikeliness(parts: Parts) -> tuple[float, int, int]:
            # The more parts there are to refill, the more evenly that work can be spread.
            return abs(math.log(math.prod(parts) / (_USUAL_CLUSTERS + 0.1))), -min(parts[:2]), self._cut(frame)[parts]

        priority: Priority = "multiply" if family is Family.PINGPONG else "none"
        designs = (
            self._plain(Design(frame, family, parts, barriers=barriers, priority=priority, short_loads=short, b_sets=b))
            # Loads return in order, so B is asked for as far ahead as A is, if the registers allow.
            for short, b in ((False, max(frame.stages, 2)), (False, 2), (True, 2), (True, 1))
            for parts in sorted(self.splits(frame), key=unlikeliness)
            # With barriers to spare, a part can be refilled as soon as it has been read.
            for barriers in ((2, 1, 4) if frame.stages <= 2 and parts[2] == 1 else (1, 2))
        )
        return list(islice(filter(self.bounds.fits, dict.fromkeys(designs)), _STARTS))

    def neighbours(self, design: Design) -> list[Design]:
        """The designs that differ in one choice, or in one part of the frame."""
        choices: dict[str, Collection[Any]] = {
            "parts": [parts for parts in self.splits(design.frame) if _near(parts, design.parts)],
            "family": self.families_of(design.frame),
            "barriers": (max(design.barriers // 2, 1), design.barriers * 2),
            "fetches": get_args(Fetches),
            "priority": get_args(Priority),
            "read_window": _READ_WINDOWS,
            "b_sets": [sets for sets in _B_SETS if abs(sets - design.b_sets) == 1],
            **dict.fromkeys(("whole_b", "level_reads", "short_loads", "auto_wait"), (False, True)),
            "frame": self._similar(design),
        }
        changed = (self.changed(design, {name: value}) for name, values in choices.items() for value in values)
        return [each for each in dict.fromkeys(changed) if each and each != design]

    def changed(self, design: Design, changes: dict[str, Any]) -> Design | None:
        """A design with other choices, if they go together."""
        new = self._plain(design._replace(**changes))
        suited = new.parts in self._cut(new.frame) and new.family in self.families_of(new.frame)
        return new if suited and self.bounds.fits(new) else None

    def _similar(self, design: Design) -> list[Frame]:
        similar = (
            frame
            for frame in self.outlooks
            if sum(ours != theirs for ours, theirs in zip(design.frame, frame, strict=True)) == 1
            and self.changed(design, {"frame": frame})
        )
        return list(islice(similar, _SIMILAR_FRAMES))

    def _plain(self, design: Design) -> Design:
        """With the choices that mean nothing to this design at their defaults, so that it is tried once."""
        family, target = design.family, target_of(self.machine)
        meaningless = {
            "whole_b": design.parts[1] == 1,
            "barriers": family in (Family.PINGPONG, Family.FLAGS),
            "fetches": family is Family.FLAGS or (family.woven and design.fetches == "woven"),
            "short_loads": not design.frame.staged,
            "priority": not target.priorities or family is Family.INTERLEAVE,
            "read_window": not family.woven,
            "auto_wait": not target.register_waits,
            "b_sets": not design.frame.preshuffled,
        }
        defaults: dict[str, Any] = Design._field_defaults
        return design._replace(**{name: defaults[name] for name, unused in meaningless.items() if unused})


def _near(ours: Parts, theirs: Parts) -> bool:
    """Whether one side is cut differently, or the same number of clusters is cut another way."""
    ratio = math.prod(ours) / math.prod(theirs)
    return ratio == 1 or (0.5 <= ratio <= 2 and sum(a != b for a, b in zip(ours, theirs, strict=True)) == 1)
