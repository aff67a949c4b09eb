"""The search: sample promising frames, improve the best designs one choice at a time, and time the finalists in full.

Its budget counts simulated instructions, and its batches do not depend on the number of workers, so that it takes the
same course on every computer.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

from cusim.optimize.tune.compose import scenario_table
from cusim.optimize.tune.design import Design, Family, Frame
from cusim.optimize.tune.finals import choose
from cusim.optimize.tune.score import Score, Trial, rough
from cusim.optimize.tune.space import Space
from cusim.optimize.workers import Workers, in_order

_BUDGET, _FINALS = 1_500_000, 600_000  # simulated instructions, at an effort of 1
_PLANNING = 3_000  # what it costs to plan a design, in the same unit
_DEAREST = 12_000  # that one run is charged, so that a search among long loops is slower, not narrower
_SAMPLING = 0.5  # the share of the budget that goes on frames
_CLIMBING = 0.6  # the share of the time that goes before the finals
_PUT_BACK = 0.025  # the share of its likely time that a frame is charged for each that looks like it
_BEHIND = 0.1  # a family whose best is this much slower than the best of all gets half the turns
_LAP = 10  # frames that are tried at once
_BATCH = 16
_RIVALS = 3  # kinds of design that are improved, before all the rest goes to the best
_TIE = 1e-3  # rough times that differ by less than this share are as good as equal
_SLACK = 1.02  # a rough time may be this much too low, so a bound must be worse by more to rule a frame out


class Found(NamedTuple):
    """`scores` has the best design of each kind, the fastest first."""

    scores: list[Score]
    frames: int
    fitting: int
    pruned: int  # fitting frames whose bound is worse than the best design
    simulated: int


def search(
    space: Space,
    workers: Workers,
    *,
    keep: int,
    effort: float,
    accepts: Callable[[Sequence[Design]], list[bool]],
    progress: Callable[[float], None],
) -> Found:
    """The best `keep` designs that differ in kind. `progress` hears what share of the work is done."""
    climb = _Climb(space, workers, _BUDGET * effort, lambda share: progress(_CLIMBING * share))
    climb.sample()
    climb.improve()
    best = choose(
        climb.ranked(),
        space.gemm,
        workers,
        keep=keep,
        budget=_FINALS * effort,
        accepts=accepts,
        progress=lambda share: progress(_CLIMBING + (1 - _CLIMBING) * share),
    )
    pruned = sum(not climb.could_win(frame) for frame in space.outlooks)
    return Found(best, space.considered, len(space.outlooks), pruned, len(climb.times))


def _basin(design: Design) -> object:
    """Designs that share this tend to gain from the same changes, so one is explored only if it beats the last."""
    return design.kind, design.frame.tile.k, design.frame.mfma, design.parts, design.whole_b


class _Climb:
    def __init__(self, space: Space, workers: Workers, budget: float, progress: Callable[[float], None]) -> None:
        self.space, self.workers, self.budget, self.progress = space, workers, budget, progress
        self.spent = 0
        self.best = math.inf
        self.times: dict[Design, float] = {}
        self.tried: set[str] = set()  # scenarios, as several designs can come to the same one

    def ranked(self) -> list[Design]:
        return sorted(self.times, key=self.times.__getitem__)

    def sample(self) -> None:
        """Try each family's frames, the most promising first. The next turn goes to the family that is owed most."""
        queues = {family: self._starts(family) for family in self.space.families}
        while queues and (not self.times or self.spent < _SAMPLING * self.budget):
            times = {family: [t for each, t in self.times.items() if each.family is family] for family in queues}
            costs = {family: self._turn_cost(each) for family, each in times.items()}
            served = {family: len(each) * costs[family] for family, each in times.items()}
            starts: list[list[Design]] = []
            while queues and len(starts) < _LAP:
                family = min(queues, key=served.__getitem__)
                served[family] += costs[family]
                if designs := next(queues[family], None):
                    starts.append(list(filter(self._is_new, designs)))
                else:
                    del queues[family]
            self._try(starts)

    def _turn_cost(self, times: Sequence[float]) -> float:
        """A family that has fallen behind gets fewer turns, though some: its best frame may be yet to come."""
        return 1 + min((min(times) / self.best - 1) / _BEHIND, 2) if times else 1

    def _starts(self, family: Family) -> Iterator[list[Design]]:
        """Frames with as many waves and one depth look alike, and more so with one tile. Each is put back for that."""
        seen: Counter[object] = Counter()
        order = []
        for frame, outlook in self.space.outlooks.items():
            if family in self.space.families_of(frame):
                sort = frame.tile.k, frame.consumers, frame.split_k > 1
                looks = sort, *sorted(frame.tile[:2])
                order.append((outlook.likely * (1 + _PUT_BACK * (seen[looks] + seen[sort] / 5)), frame))
                seen.update((sort, looks))
        for _, frame in sorted(order):
            # Every family is heard, so that there are alternatives to offer.
            wanted = self.could_win(frame) or all(each.family != family for each in self.times)
            if wanted and (designs := self.space.starts(frame, family)):
                yield designs

    def improve(self) -> None:
        """Explore round the best of a few kinds, and then round the best that is still unexplored."""
        explored: dict[object, float] = {}  # the time from which each basin was last explored
        kinds: set[object] = set()
        while self.spent < self.budget:
            left = [
                each for each in self.ranked() if self.times[each] * (1 + _TIE) < explored.get(_basin(each), math.inf)
            ]
            if not left:
                return
            rivals = [each for each in left if each.kind not in kinds] if len(kinds) < _RIVALS else []
            design = (rivals or left)[0]
            explored[_basin(design)] = self.times[design]
            kinds.add(design.kind)
            self._explore(design)

    def _explore(self, design: Design) -> None:
        """Try all its neighbours, and then their gains together."""
        neighbours = [each for each in self.space.neighbours(design) if self.could_win(each.frame)]
        fresh = ([each] for each in neighbours if self._is_new(each))
        while self.spent < self.budget and (batch := list(islice(fresh, _BATCH))):
            self._try(batch)
        better = [each for each in neighbours if self.times.get(each, self.times[design]) < self.times[design]]
        changes: dict[str, Any] = {}
        combined = []
        for each in sorted(better, key=self.times.__getitem__):
            changes = {name: new for name, new in each._asdict().items() if new != getattr(design, name)} | changes
            combined.append(self.space.changed(design, changes))
        self._try([[each] for each in dict.fromkeys(combined) if each and self._is_new(each)])

    def could_win(self, frame: Frame) -> bool:
        return self.space.outlooks[frame].least <= self.best * _SLACK

    def _is_new(self, design: Design) -> bool:
        return repr(scenario_table(design, self.space.gemm)) not in self.tried

    def _try(self, batch: Sequence[Sequence[Design]]) -> None:
        """Time the first design that fits in each list."""
        space = self.space
        lists = {repr(scenario_table(designs[0], space.gemm)): designs for designs in batch if designs}
        self.tried |= lists.keys()
        trials = [Trial(space.gemm, each, space.outlooks[each[0].frame].memory) for each in lists.values()]
        for answer in in_order(self.workers, rough, trials):
            self.spent += _PLANNING + (min(answer.instructions, _DEAREST) if answer else 0)
            if answer:
                frame = answer.design.frame
                time, least = space.bounds.microseconds(frame, answer.cycles), space.outlooks[frame].least
                # A short run can live on what its prologue fetched, and so beat the bound.
                self.times[answer.design] = max(time, least + _TIE * time)
                self.tried.add(repr(scenario_table(answer.design, space.gemm)))
        self.best = min(self.times.values(), default=math.inf)
        self.progress(min(self.spent / self.budget, 1))
