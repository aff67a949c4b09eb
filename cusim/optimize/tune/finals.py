"""From designs ranked by rough times to the few that are offered: checked for races, timed in full, and accepted."""

from collections.abc import Callable, Iterable, Sequence

from cusim.optimize.tune.design import Design, Gemm
from cusim.optimize.tune.score import Score, score
from cusim.optimize.workers import Workers, in_order

_REFUSALS = 12  # beyond one for each design that is wanted, after which no more are tried


def choose(
    ranked: Sequence[Design],
    gemm: Gemm,
    workers: Workers,
    *,
    keep: int,
    finalists: int,
    accepts: Callable[[Design], bool],
    progress: Callable[[float], None],
) -> list[Score]:
    """The fastest design of each of `keep` kinds, the fastest first.

    The first `finalists` are timed in full, as rough times cannot tell them apart. So are the best of as many tiles,
    as the error of a rough run's steady memory depends on the tile. `accepts` has the last word on a design, and is
    asked as seldom as can be.
    """
    left, chosen, refusals = list(ranked), list[Score](), 0
    scores: dict[Design, Score | None] = {}
    while left and len(chosen) < keep and refusals < keep + _REFUSALS:
        wanted = _first_of_each(left, lambda design: design.kind)[: keep - len(chosen)]
        if not chosen:
            wanted += left[:finalists] + _first_of_each(left, lambda design: design.frame.tile)[:finalists]
        fresh = [design for design in dict.fromkeys(wanted) if design not in scores]
        scores |= zip(fresh, in_order(workers, score, [(design, gemm) for design in fresh]), strict=True)
        left = [design for design in left if scores.get(design, True)]
        best = min(filter(None, map(scores.get, left)), key=_rank, default=None)
        if best is None:
            continue
        if accepts(best.design):
            chosen.append(best)
            left = [design for design in left if design.kind != best.design.kind]
        else:  # a design with the same tiling needs much the same registers
            refusals += 1
            left = [design for design in left if design.tiling_key != best.design.tiling_key]
        progress(len(chosen) / keep)
    return sorted(chosen, key=_rank)


def _rank(each: Score) -> tuple[float, float, Design]:
    """Where the chip's bandwidth makes several equal, the one with the most cycles to spare comes first."""
    return each.chip.seconds, each.chip.cycles, each.design


def _first_of_each(designs: Iterable[Design], sort: Callable[[Design], object]) -> list[Design]:
    firsts: dict[object, Design] = {}
    for design in designs:
        firsts.setdefault(sort(design), design)
    return list(firsts.values())
