"""What the walks so far have done: the routes that they took, and the LDS addresses that each block had on them."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from cusim.checker.paths.solver import Decision, candidates
from cusim.checker.paths.suspects import Route
from cusim.checker.paths.walk import Edge, SymbolicWalk, WavePath
from cusim.emulator.symbolic.program import SymbolicKernel
from cusim.emulator.symbolic.terms import Constant, Valuation, support_of

_VARIANTS = 6  # of a block's addresses that each route is walked with. No pipeline has more stages


class Visit(NamedTuple):
    """One execution of a block."""

    walk: SymbolicWalk
    path: WavePath
    position: int  # in the path's blocks

    @property
    def block(self) -> int:
        return self.path.blocks[self.position]

    @property
    def addresses(self) -> Hashable:
        return self.walk.addresses(self.path, self.position)


class History:
    def __init__(self, program: SymbolicKernel) -> None:
        self._program = program
        self._taken: list[tuple[str, SymbolicWalk, WavePath]] = []  # with each wave's edges as text, to search in
        self._variants: dict[int, dict[Hashable, Visit]] = defaultdict(dict)  # of the first wave to execute a block

    def add(self, walk: SymbolicWalk) -> None:
        for path in walk.paths:
            self._taken.append((_as_text(path.edges), walk, path))
            for position, block in enumerate(path.blocks):
                variants = self._variants[block]
                if block in self._program.blocks.shared and len(variants) < _VARIANTS and self._is_watched(block, path):
                    variants.setdefault(walk.addresses(path, position), Visit(walk, path, position))

    def _is_watched(self, block: int, path: WavePath) -> bool:
        first = next(iter(self._variants[block].values()), None)
        return not first or first.path.state.number == path.state.number

    def closest(self, route: Route) -> SymbolicWalk | None:
        """The walk that has taken most of a route."""
        text = _as_text(route.edges)
        return next(
            (walk for length in range(len(text), 0, -1) for taken, walk, _ in self._taken if text[:length] in taken),
            None,
        )

    def has_taken(self, route: Route) -> bool:
        return any(self._passages(route, self._taken))

    def other_variants(self, route: Route) -> Iterator[Visit]:
        """Visits in which either end of a route had addresses that it has not yet had on the route."""
        for block in dict.fromkeys((route.source, route.sink)):
            variants = list(self._variants[block].items())
            seen: set[Hashable] = set()
            searched = 0
            for addresses, visit in variants if len(variants) > 1 else ():
                taken = [each for each in self._taken[searched:] if self._is_watched(block, each[2])]
                searched = len(self._taken)
                for start, end in self._passages(route, taken):
                    visits = [start] if block == route.source else self._until_barrier(end, block)
                    seen.update(each.addresses for each in visits)
                if addresses not in seen:
                    yield visit

    def other_values(self, route: Route) -> Iterator[tuple[Valuation, Decision]]:
        """Where arguments choose between a few addresses at an end of a route, those that its walks have ruled out.

        Each comes with a condition that holds a new walk to it.
        """
        terms, passages = self._program.terms, list(self._passages(route, self._taken))
        start, end = passages[0]
        walk, ends = start.walk, (start, *islice(self._until_barrier(end, route.sink), 1))
        for base in dict.fromkeys(base for visit in ends for base in walk.bases(visit.path, visit.position)):
            variables = islice(terms.variables(support_of([base]) & ~terms.lane_tests), _VARIANTS)
            trials = (
                walk.valuation.trying({variable: value})
                for variable in variables
                if walk.decisions.on(variable)
                for value in islice(candidates(variable, [], walk.valuation), 3 * _VARIANTS)
            )
            values = {trial(base): trial for trial in reversed(list(trials))}
            for value in values if len(values) <= _VARIANTS else ():
                if all(visit.walk.valuation(base) != value for visit, _ in passages):
                    condition = terms.term(_equal, (base, value), support_of([base]))
                    yield values[value].settled(), (condition, 1)

    def _passages(
        self, route: Route, taken: Iterable[tuple[str, SymbolicWalk, WavePath]]
    ) -> Iterator[tuple[Visit, Visit]]:
        """The source and the last branch of each time that a wave took a route."""
        text = _as_text(route.edges)
        for edges, walk, path in taken:
            at = -1
            while (at := edges.find(text, at + 1)) >= 0:
                for position in range(path.forked[at - 1] + 1 if at else 0, path.forked[at] + 1):
                    if path.blocks[position] == route.source:
                        yield Visit(walk, path, position), Visit(walk, path, path.forked[at + len(text) - 1])

    def _until_barrier(self, after: Visit, block: int) -> Iterator[Visit]:
        """The next visit to a block, and those that follow it before a barrier."""
        met = False
        for position in range(after.position + 1, len(after.path.blocks)):
            if (each := after.path.blocks[position]) == block:
                met = True
                yield after._replace(position=position)
            if met and each in self._program.blocks.at_barrier:
                return


def _equal(first: Constant, second: Constant) -> int:
    return int(first == second)


def _as_text(edges: Iterable[Edge]) -> str:
    return "".join(chr(2 * block + outcome) for block, outcome in edges)
