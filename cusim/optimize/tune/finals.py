"""From designs ranked by rough times to the few that are offered: checked for races, timed in full, and accepted."""

from collections.abc import Callable, Iterable, Sequence
from itertools import chain, zip_longest

from cusim.optimize.tune.design import Design, Gemm
from cusim.optimize.tune.score import Score, score
from cusim.optimize.workers import Workers, in_order
from cusim.schedule.problems.gemm import DEFAULT_ORDER

_REFUSALS = 12  # beyond one for each design that is wanted, after which no more are tried
_BATCH = 2  # of the finalists that are timed while the budget lasts
_OTHER_ORDERS = 2  # that are tried on the winner


def choose(
    ranked: Sequence[Design],
    gemm: Gemm,
    workers: Workers,
    *,
    keep: int,
    budget: float,
    accepts: Callable[[Sequence[Design]], list[bool]],
    progress: Callable[[float], None],
) -> list[Score]:
    """The fastest design of each of `keep` kinds, the fastest first.

    While `budget` lasts, more of the first are timed in full, as rough times cannot tell them apart. So are the best of
    other frames, as the error of a rough run's steady memory depends on the frame. `accepts` has the last word on a
    design, and is asked as seldom as can be.
    """
    finals = _Finals(ranked, gemm, workers)
    finals.time(_first_of_each(ranked, lambda design: design.kind)[:keep])
    by_frame = _first_of_each(ranked, lambda design: design.frame.traffic_key)
    waiting = [each for each in dict.fromkeys(chain(*zip_longest(by_frame, ranked))) if each]
    while finals.spent < budget and (waiting := [each for each in waiting if each not in finals.scores]):
        finals.time(waiting[:_BATCH])
        progress(min(finals.spent / budget, 1) / 2)
    chosen, refusals = list[Score](), 0
    while finals.left and len(chosen) < keep and refusals < keep + _REFUSALS:
        if not (picks := finals.picks(keep - len(chosen))):
            continue
        if not chosen:
            picks[0] = finals.reordered(picks[0])
        for pick, is_accepted in zip(picks, accepts([each.design for each in picks]), strict=True):
            if is_accepted:
                chosen.append(pick)
                finals.left = [design for design in finals.left if design.kind != pick.design.kind]
            else:  # a design with the same tiling needs much the same registers
                refusals += 1
                finals.left = [design for design in finals.left if design.tiling_key != pick.design.tiling_key]
        progress((1 + len(chosen) / keep) / 2)
    return sorted(chosen, key=_rank)


class _Finals:
    def __init__(self, ranked: Sequence[Design], gemm: Gemm, workers: Workers) -> None:
        self.left, self.gemm, self.workers = list(ranked), gemm, workers
        self.scores: dict[Design, Score | None] = {}
        self.spent = 0

    def time(self, designs: Iterable[Design]) -> None:
        """Each in its most promising order. One that races is left no more."""
        fresh = [design for design in designs if design not in self.scores]
        scores = in_order(self.workers, score, [(design, self.gemm) for design in fresh])
        self.scores |= zip(fresh, scores, strict=True)
        self.spent += sum(each.instructions for each in scores if each)
        self.left = [design for design in self.left if self.scores.get(design, True)]

    def picks(self, count: int) -> list[Score]:
        """The best of at most so many kinds, the fastest first."""
        self.time(_first_of_each(self.left, lambda design: design.kind)[:count])
        firsts: dict[object, Score] = {}
        for each in sorted(filter(None, map(self.scores.get, self.left)), key=_rank):
            firsts.setdefault(each.design.kind, each)
        return list(firsts.values())[:count]

    def reordered(self, best: Score) -> Score:
        """Arithmetic only guesses at the best order, so the next best are timed too, and the default among them."""
        others = sorted(best.other_orders, key=lambda order: order != DEFAULT_ORDER)[:_OTHER_ORDERS]
        tasks = [(best.design._replace(order=order), self.gemm) for order in others]
        return min([best, *filter(None, in_order(self.workers, score, tasks))], key=lambda each: each.chip.seconds)


def _rank(each: Score) -> tuple[float, float]:
    """Where the chip's bandwidth makes several equal, the one with the most cycles to spare comes first."""
    return each.chip.seconds, each.chip.cycles


def _first_of_each(designs: Iterable[Design], sort: Callable[[Design], object]) -> list[Design]:
    firsts: dict[object, Design] = {}
    for design in designs:
        firsts.setdefault(sort(design), design)
    return list(firsts.values())
