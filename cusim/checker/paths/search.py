"""Chooses the walks that cover a kernel. Their number follows its edges, not its paths."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import partial
from random import Random

from cusim.checker.counters import CounterTable
from cusim.checker.paths.aimed import AimedWalk, LongWalk, Obstacle, RouteWalk, TooLongError, VariantWalk
from cusim.checker.paths.flags import Flags
from cusim.checker.paths.goals import ExploringWalk, Goal, Lead, Progress
from cusim.checker.paths.history import History
from cusim.checker.paths.solver import Decision, Decisions, Solver, is_settled
from cusim.checker.paths.suspects import Route, Suspects
from cusim.checker.paths.walk import Edge
from cusim.emulator.jumps import EndlessError
from cusim.emulator.symbolic.program import SymbolicKernel
from cusim.emulator.symbolic.terms import Valuation
from cusim.isa.instruction import SCC, VCC
from cusim.workload.coverage import Runs

_WORK = 600_000  # for the edges, and as much again for the routes
_BRIEF_WORK = 100_000  # for the routes of a kernel that cannot be clean anyway
_WORK_FOR_ADDRESSES = 200_000  # for routes that are walked again
_WORK_FOR_A_LOOP = 30_000  # that is run long
_WORK_AT_RANDOM = 40_000  # up to which a small kernel gets further walks, for edges in new combinations
_RANDOM_WALKS = 24
_FORCED_WALKS = 8
_LONG_TRIPS = 40, 130, 4096  # to reach a rare branch; where LDS addresses keep moving; and at most
_DETOURS = 3
_ATTEMPTS = 4  # at one route

_Start = tuple[Valuation, Decisions]


class PathSearch:
    """`walks` has the result of `run`, and `unsettled` the blocks for which the work ran out."""

    def __init__(self, program: SymbolicKernel, flags: Flags, waves: int) -> None:
        self._program, self._waves = program, waves
        self._progress = Progress(program, flags, Solver(program.terms))
        self.walks: list[ExploringWalk] = []
        self.unwalked: list[Edge] = []  # that are possible, and lie on no walk
        self.unsettled: set[int] = set()
        self._executed: set[int] = set()  # blocks
        self._history = History(program)
        self._routes: dict[Route, None] = {}  # that have been tried, in order
        self._retried: set[Hashable] = set()
        self._unturned: dict[Edge, Lead] = {}  # no values were found for these even alone
        self._progress.work_limit = _WORK
        self._shared = sum(1 << block for block in program.blocks.shared)

    def cover_edges(self) -> None:
        self._walk(self._start(Valuation(self._program.terms, {})))
        self._progress.work_limit += self._progress.work
        self._follow_leads()
        self._run_loops_long()
        self._follow_leads()
        for seed in range(_RANDOM_WALKS if len({goal.edge[0] for goal in self._progress.reached}) > 1 else 0):
            if self._progress.work < _WORK_AT_RANDOM:
                walk = self._start(Valuation(self._program.terms, {}))
                walk.random = Random(seed)
                self._walk(walk)
        self._follow_leads()
        self._force_the_rest()

    def _start(self, valuation: Valuation, decisions: Iterable[Decision] = ()) -> ExploringWalk:
        return ExploringWalk(self._progress, valuation, Decisions(self._program.terms, decisions))

    def _walk(self, walk: ExploringWalk) -> None:
        """A loop that only unusual values make endless does not stop the check."""
        try:
            walk.run(self._waves)
        except EndlessError:
            if self.walks:
                return
            raise
        self.walks.append(walk)
        self._executed.update(*(path.blocks for path in walk.paths))
        if not walk.forced:
            self._history.add(walk)

    def _solved(self, decisions: Iterable[Decision], wanted: Iterable[Decision], near: Valuation) -> _Start | None:
        """Values that keep `decisions` and give `wanted`."""
        kept, valuation = Decisions(self._program.terms, decisions), near
        self._progress.other_work += len(kept.outcomes)
        for decision in wanted:
            if not (found := self._progress.solver.solve(decision, kept, valuation)):
                return None
            valuation = found
            kept.add(*decision)
        return valuation, kept

    def _follow_leads(self) -> None:
        progress = self._progress
        while progress.leads and not progress.is_spent:
            goal = min(progress.leads, key=lambda each: (each.edge in progress.edges, each.wave < 0))
            self._progress.other_work += len(progress.leads) // 8
            progress.tried.add(goal)
            self._follow(goal, progress.leads.pop(goal))

    def _follow(self, goal: Goal, lead: Lead) -> None:
        """Take the same way to a branch and turn there. Failing that, choose its values first and the way after."""
        before, valuation = lead.decisions[: lead.length], lead.walk.valuation
        progress, fork, terms = self._progress, self._program.forks[goal.edge[0]], self._program.terms
        # After the last LDS access and barrier, data flow says all about an edge between blocks that were walked.
        is_idle = (
            not self._program.blocks.ahead[goal.edge[0]] & self._shared and fork.targets[goal.edge[1]] in self._executed
        )
        if is_idle and goal.edge in progress.edges:
            return
        if not lead.walk.forced and (start := self._solved(before, [lead.wanted], valuation)):
            if is_idle:
                progress.edges.add(goal.edge)
                self.unwalked.append(goal.edge)
                return
            self._walk(ExploringWalk(progress, *start))
        is_new = goal.edge not in progress.edges
        is_shared_exit = fork.leaves is not None and goal.edge[0] not in self._program.blocks.private_forks
        if goal in self._progress.reached or not (is_new or (is_shared_exit and goal.wave == 0)):
            return
        if (goal.edge, lead.wanted) not in self._retried:
            self._retried.add((goal.edge, lead.wanted))
            earlier = [each for each in before if each[0] in lead.earlier and each[0] is not lead.wanted[0]]
            if start := self._solved(earlier, [lead.wanted], valuation):
                self._walk(AimedWalk(progress, *start, goal.edge[0]))
            elif is_new and not self._solved((), [lead.wanted], valuation) and not is_settled(lead.wanted[0], terms):
                self._unturned.setdefault(goal.edge, lead)

    def _run_loops_long(self) -> None:
        """For what happens only in a late trip: an address that leaves its array, or a branch on the counter."""
        progress, (rare, moving, most) = self._progress, _LONG_TRIPS
        steered = {goal.edge[0] for goal in progress.reached}
        trips = dict.fromkeys(progress.growing_loops(), moving)
        for block, fork in self._program.forks.items():
            ways = [(block, outcome) in progress.edges for outcome in (0, 1)]
            if (
                sum(ways) == 1
                and block not in steered
                and fork.register in (SCC, VCC)
                and fork.loop in progress.open_loops
            ):
                first, second, *_ = *progress.distances[block], 0, 0
                needed = first // (first - second) + 3 if second != first and len(progress.distances[block]) > 1 else 0
                trips[fork.loop] = max(trips.get(fork.loop, 0), rare, needed * (needed <= most))
                if needed > most:
                    self.unsettled.add(fork.targets[ways.index(False)])
        for loop, count in trips.items():
            exits = [
                block for block, fork in self._program.forks.items() if fork.loop == loop and fork.leaves is not None
            ]
            seed = next((each for each in self.walks for path in each.paths if set(exits) & set(path.blocks)), None)
            while seed and loop in progress.open_loops and count > 1 and not progress.is_spent:
                work = progress.work + (_WORK_FOR_A_LOOP if count <= moving else _WORK)
                try:
                    self._walk(LongWalk(progress, seed.valuation, exits[0], count, work))
                    break
                except TooLongError:
                    count //= 4

    def _force_the_rest(self) -> None:
        """Take the edges that no values were found for, or that the work did not suffice for, as if there were some."""
        progress, forks = self._progress, self._program.forks
        for _ in range(_FORCED_WALKS):
            left = {goal.edge: lead for goal, lead in progress.leads.items()} | self._unturned
            left = {
                edge: lead
                for edge, lead in left.items()
                if edge not in progress.edges
                and (forks[edge[0]].register in (SCC, VCC) or forks[edge[0]].targets[edge[1]] not in self._executed)
            }
            if not left:
                return
            edge, lead = next(iter(left.items()))
            walk = self._start(lead.walk.valuation, () if lead.walk.forced else lead.decisions[: lead.length])
            walk.forced, walk.may_force = lead.walk.forced | dict([lead.wanted]), True
            self._unturned.pop(edge, None)
            self._walk(walk)
        self.unsettled |= {forks[block].targets[way] for block, way in left.keys() - progress.edges} - self._executed

    def settle_suspects(
        self, counters: CounterTable, clashes: Mapping[int, int], edited: Runs, *, briefly: bool
    ) -> None:
        """Walk each route on which data flow suspects a fault, and that no wave has taken yet."""
        progress = self._progress
        if not progress.reached:
            return
        suspects = Suspects(self._program, counters, set(progress.edges), clashes, edited)
        earlier = len(self._routes)
        progress.work_limit = progress.work + (_BRIEF_WORK if briefly else _WORK)
        for source, accesses in suspects.sources().items():
            if progress.is_spent or not self._settle(suspects, source, accesses):
                self.unsettled.add(source)
        progress.work_limit = min(progress.work_limit, progress.work + _WORK_FOR_ADDRESSES)
        for route in list(self._routes)[earlier:]:
            if not progress.is_spent and self._history.has_taken(route):
                self._vary_addresses(route)
        self._follow_leads()

    def _settle(self, suspects: Suspects, source: int, accesses: int) -> bool:
        """Where a route proves impossible, others round that edge are tried. False if the work ran out."""
        impossible: set[tuple[Edge, ...]] = set()  # the starts of routes
        for _ in range(_DETOURS):
            banned, before = {edges[-1] for edges in impossible}, suspects.steps
            for route in suspects.routes(source, accesses, banned):
                self._progress.other_work, before = self._progress.other_work + suspects.steps - before, suspects.steps
                if self._progress.is_spent:
                    return False
                if not any(route.edges[: len(edges)] == edges for edges in impossible):
                    impossible |= self._walk_route(route)
            self._progress.other_work += suspects.steps - before
            if len(banned) == len({edges[-1] for edges in impossible}):
                break
        return True

    def _walk_route(self, route: Route) -> set[tuple[Edge, ...]]:
        """Returns its edges up to the one at which it turned out impossible, if it did."""
        if route.edges and route not in self._routes:
            self._routes[route] = None
            if not self._history.has_taken(route):
                near = self._history.closest(route) or self.walks[0]
                if obstacle := self._attempt(partial(RouteWalk, self._progress, route=route), near.valuation):
                    return {route.edges[: obstacle.taken + 1]}
        return set()

    def _vary_addresses(self, route: Route) -> None:
        """Walk a route again with the other LDS addresses that its ends can have."""
        progress = self._progress
        for valuation, decision in self._history.other_values(route):
            if not progress.is_spent:
                self._attempt(partial(RouteWalk, progress, route=route), valuation, [decision])
        for visit in self._history.other_variants(route):
            if not progress.is_spent and (key := (route.source, route.edges, visit)) not in self._retried:
                self._retried.add(key)
                self._attempt(partial(VariantWalk, progress, route=route, visit=visit), visit.walk.valuation)

    def _attempt(
        self, walk_from: Callable[[Valuation, Decisions], RouteWalk], near: Valuation, kept: Sequence[Decision] = ()
    ) -> Obstacle | None:
        """If earlier branches rule out the route, its own values are chosen first.

        If the route rules itself out, that may be because it left a loop at the first chance. Then only the branches
        that were in the way are chosen first, and the walk leaves the loop when they allow it.
        """
        start: _Start | None = near, Decisions(self._program.terms, kept)
        obstacle, in_the_way = None, []
        for _ in range(_ATTEMPTS):
            if not start:
                break
            self._walk(walk := walk_from(*start))
            if walk.arrived or not walk.obstacle:
                return None
            if obstacle and walk.obstacle.taken <= obstacle.taken:
                break
            obstacle, near = walk.obstacle, start[0]
            in_the_way += obstacle.needed[-1:]
            start = self._solved(kept, obstacle.needed, near) if obstacle.needed else None
            if not start and obstacle.needed and obstacle.left_loop:
                start = self._solved(kept, in_the_way, near)
        return obstacle
