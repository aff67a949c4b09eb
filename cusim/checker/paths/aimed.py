"""Walks that head for one place: a branch, a route, or a late trip of a loop."""

from typing import NamedTuple

from cusim.checker.paths.goals import ExploringWalk, Progress
from cusim.checker.paths.history import Visit
from cusim.checker.paths.solver import Decision, Decisions
from cusim.checker.paths.suspects import Route
from cusim.checker.paths.walk import Branch, Edge, WavePath
from cusim.emulator.symbolic.terms import Valuation

_PATIENCE = 3, 12  # trips of a loop around the aim, and of the innermost
_OVERRUN = 50_000  # of work


class AimedWalk(ExploringWalk):
    """Heads for a block until a branch there has the last of the conditions that the walk started with."""

    def __init__(self, progress: Progress, valuation: Valuation, decisions: Decisions, aim: int) -> None:
        super().__init__(progress, valuation, decisions)
        self.aim, self.arrived = aim, False
        self._last = next(reversed(decisions.outcomes), None)

    def choose(self, branch: Branch) -> None:
        if self.arrived or self.progress.is_spent:
            return super().choose(branch)
        blocks, fork = self.program.blocks, self.program.forks[branch.block]
        leads = [blocks.ahead[target] >> self.aim & 1 for target in fork.targets]
        is_done = len(branch.visits) >= self.patience(branch) or not blocks.is_in_loop(self.aim, fork.loop)
        if fork.leaves is not None and is_done:
            self.turn(branch.condition, fork.leaves)
        elif sum(leads) == 1:
            self.turn(branch.condition, leads.index(1))
        return None

    def patience(self, branch: Branch) -> int:
        """The trips to make in a loop that holds the aim."""
        forks = self.program.forks
        return _PATIENCE[self.aim in forks and forks[self.aim].loop == forks[branch.block].loop]

    def passed(self, path: WavePath, edge: Edge, branch: Branch | None) -> None:
        super().passed(path, edge, branch)
        self.arrived |= edge[0] == self.aim and branch is not None and branch.condition is self._last


class TooLongError(Exception):
    """The trips of a LongWalk have made other loops long too."""


class LongWalk(AimedWalk):
    """Stays in the loop of the branch that it aims at, for some trips or until the work has come to a limit."""

    def __init__(self, progress: Progress, valuation: Valuation, aim: int, trips: int, work: int) -> None:
        super().__init__(progress, valuation, Decisions(progress.program.terms), aim)
        self._trips, self._work = trips, work
        self.most_work = work + 3 * min(work - progress.work, _OVERRUN)
        self._made = 0  # trips by the first wave to stop. The others make as many

    def cut_short(self, branch: Branch, leaves: int) -> None:
        raise TooLongError

    def steer(self, branch: Branch) -> None:
        fork, trips = self.program.forks[branch.block], len(branch.visits)
        if fork.loop != self.program.forks[self.aim].loop or fork.leaves is None:
            if fork.loop != self.program.forks[self.aim].loop:
                super().steer(branch)
        elif not self._made and trips < self._trips and self.progress.work < self._work:
            self.turn(branch.condition, 1 - fork.leaves)
        elif trips >= self._made:
            self.arrived, self._made = True, self._made or trips
            self.end_loop(branch, trips - self._made + 1)


class Obstacle(NamedTuple):
    """Where a wave had to leave a route."""

    taken: int  # edges of the route before that
    needed: list[Decision]  # for the route up to there and that edge; empty if the wave had no choice
    left_loop: bool  # on those edges


class RouteWalk(AimedWalk):
    """Heads for a route's source, and then takes its edges."""

    def __init__(self, progress: Progress, valuation: Valuation, decisions: Decisions, route: Route) -> None:
        super().__init__(progress, valuation, decisions, route.source)
        self._route, self._last = route, None
        self.obstacle: Obstacle | None = None  # the furthest
        self._along: dict[int, tuple[int, int]] = {}  # by wave: edges of the route taken, and decisions before them

    def choose(self, branch: Branch) -> None:
        if edge := self._next_edge(branch.path):
            self.turn(branch.condition, edge[1])
        else:
            super().choose(branch)

    def patience(self, branch: Branch) -> int:
        return _PATIENCE[0]

    def passed(self, path: WavePath, edge: Edge, branch: Branch | None) -> None:
        super().passed(path, edge, branch)
        if wanted := self._next_edge(path):
            taken, before = self._along.pop(path.state.number)
            if edge == wanted:
                self._along[path.state.number] = taken + 1, before
                self.arrived = taken + 1 == len(self._route.edges)
            elif not self.obstacle or taken > self.obstacle.taken:
                needed = [*path.decisions[before:], (branch.condition, wanted[1])] if branch else []
                left_loop = any(self.program.forks[block].leaves == way for block, way in self._route.edges[:taken])
                self.obstacle = Obstacle(taken, needed, left_loop)

    def may_start(self, path: WavePath, position: int) -> bool:
        """Whether the route is to be taken after this visit to its source."""
        return True

    def _next_edge(self, path: WavePath) -> Edge | None:
        number, route = path.state.number, self._route
        if self.arrived:
            return None
        if number not in self._along and route.edges[0][0] == path.blocks[-1]:
            since_fork = range(path.forked[-1] + 1 if path.forked else 0, len(path.blocks))
            if any(path.blocks[position] == route.source and self.may_start(path, position) for position in since_fork):
                self._along[number] = 0, len(path.decisions)
        return route.edges[self._along[number][0]] if number in self._along else None


class VariantWalk(RouteWalk):
    """Takes a route while one of its ends has the addresses of an earlier visit, and so keeps that walk's trips."""

    def __init__(
        self, progress: Progress, valuation: Valuation, decisions: Decisions, route: Route, visit: Visit
    ) -> None:
        super().__init__(progress, valuation, decisions, route)
        self._visit = visit

    def choose(self, branch: Branch) -> None:
        fork = self.program.forks[branch.block]
        needs_trips = self._visit.block == self.aim and self.program.blocks.is_in_loop(self.aim, fork.loop)
        if self._next_edge(branch.path) or (not self.arrived and (fork.leaves is None or needs_trips)):
            super().choose(branch)

    def patience(self, branch: Branch) -> int:
        return self._visit.path.blocks[: self._visit.position].count(branch.block) + 2

    def may_start(self, path: WavePath, position: int) -> bool:
        return self._visit.block != self.aim or (
            path.state.number == self._visit.path.state.number
            and self.addresses(path, position) == self._visit.addresses
        )
