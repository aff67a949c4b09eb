"""Walks that steer for the edges that no path has taken yet."""

from collections import Counter, defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, field
from random import Random
from typing import NamedTuple

from cusim.checker.paths.flags import Flags
from cusim.checker.paths.solver import Decision, Decisions, Solver
from cusim.checker.paths.walk import Branch, Edge, SymbolicWalk, WavePath
from cusim.emulator.symbolic.program import SymbolicKernel
from cusim.emulator.symbolic.terms import LANE_DATA, Term, Valuation, support_of

_LOOP_STATES = 8  # that are told apart. A loop with more has LDS addresses that never repeat
_EAGER_TRIPS = 16  # in each of which an exit is sought. Later, only now and then
_FAILURES = 3  # after which a walk gives up an edge, which its earlier decisions are then likely to rule out
_WORK_FOR_A_WALK = 400_000
_MOST_TRIPS = 256  # of a loop that no values end


class Goal(NamedTuple):
    """An edge, as one wave takes it in one state of its loop. `wave` is -1 for a wave that parts from another there."""

    edge: Edge
    wave: int
    loop_state: int = 0


class Lead(NamedTuple):
    """How a goal was missed: a walk came to its branch after `decisions[:length]`, and went the other way."""

    walk: SymbolicWalk
    wanted: Decision
    decisions: list[Decision]
    length: int
    earlier: set[Term]  # the conditions that this branch has had on that walk


@dataclass
class Progress:
    """What the walks of one kernel share."""

    program: SymbolicKernel
    flags: Flags
    solver: Solver
    edges: set[Edge] = field(default_factory=set)
    reached: set[Goal] = field(default_factory=set)
    leads: dict[Goal, Lead] = field(default_factory=dict)  # for the goals that are yet to be tried
    tried: set[Goal] = field(default_factory=set)
    open_loops: set[Hashable] = field(default_factory=set)  # whose exit has depended on a variable
    loop_states: dict[tuple[int, int], dict[Hashable, int]] = field(default_factory=lambda: defaultdict(dict))
    distances: dict[int, list[int]] = field(default_factory=lambda: defaultdict(list))  # see `_note_distance`
    other_work: int = 0
    work_limit: int = 0  # past it, values are sought only to end loops

    @property
    def work(self) -> int:
        """In instructions computed and terms evaluated, so that a verdict does not depend on the computer."""
        return self.program.steps + self.program.terms.evaluations + self.other_work

    @property
    def is_spent(self) -> bool:
        return self.work > self.work_limit

    def growing_loops(self) -> set[Hashable]:
        """Those whose LDS addresses have not repeated."""
        forks = self.program.forks
        return {forks[block].loop for (block, _), states in self.loop_states.items() if len(states) > _LOOP_STATES}


class ExploringWalk(SymbolicWalk):
    """Takes new edges where it can, and leaves each loop once its LDS addresses have repeated."""

    def __init__(self, progress: Progress, valuation: Valuation, decisions: Decisions) -> None:
        super().__init__(progress.program, progress.flags, progress.solver, valuation, decisions)
        self.progress = progress
        self.most_work = progress.work + _WORK_FOR_A_WALK
        self.random: Random | None = None  # chooses where nothing is new
        self.may_force = False  # whether to take new edges with no values for them
        self._conditions: dict[int, set[Term]] = defaultdict(set)  # by block
        self._failures: Counter[Edge] = Counter()  # of searches for values
        self._latest: dict[int, tuple[int, Decision]] = {}  # by block: the last wave to decide there, and how

    def steer(self, branch: Branch) -> None:
        fork = self.program.forks[branch.block]
        if fork.leaves is not None:
            self.progress.open_loops.add(fork.loop)
        if fork.leaves is not None and self.progress.work > self.most_work:
            self.cut_short(branch, fork.leaves)
        elif len(branch.visits) > _EAGER_TRIPS:
            self.end_loop(branch, len(branch.visits))
        elif branch.condition not in self.decisions.outcomes:
            self.choose(branch)

    def cut_short(self, branch: Branch, leaves: int) -> None:
        """Nested loops on one count may have far more trips than any of them alone."""
        if branch.condition not in self.decisions.outcomes and not self.turn(branch.condition, leaves, quickly=True):
            self.forced[branch.condition] = leaves

    def end_loop(self, branch: Branch, trips: int) -> None:
        """Tries now and then. A branch that is no exit may still set the flag that ends its loop."""
        fork, is_time = self.program.forks[branch.block], trips & trips - 1 == 0
        if fork.leaves is None:
            if is_time and fork.loop not in self.progress.open_loops:
                self.turn(branch.condition, 1 - self.valuation(branch.condition))
        elif (is_time or trips > _MOST_TRIPS) and not self.turn(branch.condition, fork.leaves) and trips > _MOST_TRIPS:
            self.forced[branch.condition] = fork.leaves

    def choose(self, branch: Branch) -> None:
        progress, fork = self.progress, self.program.forks[branch.block]
        goals = [self._goals(branch, outcome) for outcome in (0, 1)]
        new = [way for way in (0, 1) if goals[way][0] not in progress.reached and goals[way][0] not in progress.tried]
        untaken = [way for way in (0, 1) if (branch.block, way) not in progress.edges]
        wanted = None
        if self.may_force and len(untaken) == 1:
            self.forced[branch.condition] = untaken[0]
        elif progress.is_spent:
            wanted = fork.leaves
        elif len(new) == 2:
            ahead = [self.program.blocks.ahead[target].bit_count() for target in fork.targets]
            wanted = int(ahead[1] > ahead[0]) if fork.leaves is None else 1 - fork.leaves
        elif new or self.random:
            wanted = self.random.getrandbits(1) if self.random else new[0]
        elif fork.leaves is not None:
            edge, (_, wave, state) = (branch.block, fork.leaves), goals[0][0]
            later = any(Goal(edge, wave, each) in progress.leads for each in range(state + 1, _LOOP_STATES))
            wanted = 1 - fork.leaves if later and len(branch.visits) < _LOOP_STATES else fork.leaves
        else:
            wanted = next((way for way in (0, 1) if goals[way][-1] in progress.leads), None)
        if wanted is not None and self._failures[branch.block, wanted] < _FAILURES:
            self._failures[branch.block, wanted] += not self.turn(branch.condition, wanted, quickly=True)

    def _goals(self, branch: Branch, outcome: int) -> list[Goal]:
        edge, number = (branch.block, outcome), branch.path.state.number
        if branch.block in self.program.blocks.private_forks:
            return [Goal(edge, 0, len(branch.visits) > 1)]
        goals = [Goal(edge, number, self._loop_state(branch))]
        wave, (condition, other) = self._latest.get(branch.block, (number, (branch.condition, outcome)))
        if wave != number and condition is not branch.condition and other != outcome:
            goals.append(Goal(edge, -1))
        return goals

    def _loop_state(self, branch: Branch) -> int:
        """A number for the LDS addresses of the last two trips, at a branch that may end its loop."""
        fork, visits, wave = self.program.forks[branch.block], branch.visits, branch.path.state
        if not visits or (fork.leaves is None and fork.loop in self.progress.open_loops):
            return 0
        uses = self.program.memory.uses
        bases = (uses[number].base for number in wave.uses[visits[-3:][0] : visits[-1]] if number >= 0)
        recent = tuple(dict.fromkeys(base for base in bases if not support_of([base]) & LANE_DATA))
        states = self.progress.loop_states[branch.block, wave.number]
        key = recent, len(visits) > 1
        return _LOOP_STATES if len(states) > _LOOP_STATES and key not in states else states.setdefault(key, len(states))

    def passed(self, path: WavePath, edge: Edge, branch: Branch | None) -> None:
        self.progress.edges.add(edge)
        if branch:
            self._note_goals(branch, edge[1])
        else:
            self._note_distance(path, edge)

    def _note_goals(self, branch: Branch, outcome: int) -> None:
        progress, path = self.progress, branch.path
        (conditions := self._conditions[branch.block]).add(branch.condition)
        for goal in self._goals(branch, outcome):
            progress.reached.add(goal)
            progress.leads.pop(goal, None)
        for goal in self._goals(branch, 1 - outcome):
            if not (goal in progress.reached or goal in progress.tried or goal in progress.leads):
                decisions = [*path.decisions, self._latest[branch.block][1]] if goal.wave < 0 else path.decisions
                wanted = branch.condition, 1 - outcome
                progress.leads[goal] = Lead(self, wanted, decisions, len(decisions), conditions)
        self._latest[branch.block] = path.state.number, (branch.condition, outcome)

    def _note_distance(self, path: WavePath, edge: Edge) -> None:
        """How far apart the sides were in the first trips, at a branch in a loop that has always gone one way."""
        block, compared = edge[0], path.state.compared
        distances = self.progress.distances[block]
        visits = path.visits.get(self.program.forks[block].loop, {}).get(block, ())
        if (
            compared
            and len(visits) == len(distances) + 1 <= 2
            and not support_of(compared[1])
            and compared[0].difference
        ):
            distances.append(compared[0].difference(compared[1], 0))  # type: ignore[arg-type]
