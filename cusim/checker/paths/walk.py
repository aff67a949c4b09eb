"""One workgroup's way through a kernel. Values for what the launch leaves open are chosen as branches need them."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from cusim import limits
from cusim.checker.paths.flags import Flags, WaveFlags
from cusim.checker.paths.solver import Decision, Decisions, Solver
from cusim.emulator.jumps import endless
from cusim.emulator.paths.branches import ASSUMED_TRIPS, is_loop_body
from cusim.emulator.symbolic.program import SymbolicKernel
from cusim.emulator.symbolic.terms import LANE_DATA, Term, Valuation, Value, support_of
from cusim.emulator.symbolic.wave import SymbolicWave

Edge = tuple[int, int]  # a block that ends in a conditional branch, and the outcome of its condition


@dataclass(eq=False)
class WavePath:
    """What one wave has done so far."""

    state: SymbolicWave
    flags: WaveFlags
    blocks: list[int] = field(default_factory=list)
    uses_before: list[int] = field(default_factory=list)  # for each of its blocks
    legs: list[tuple[int, int]] = field(default_factory=list)  # the blocks and LDS uses before each backward jump
    edges: list[Edge] = field(default_factory=list)
    forked: list[int] = field(default_factory=list)  # for each of its edges, the position among its blocks
    decisions: list[Decision] = field(default_factory=list)  # those of its edges that depend on variables
    decided: int = 0  # the support of those
    free_forks: set[int] = field(default_factory=set)  # whose conditions shared no variable with any before
    # For each loop that it is in, and each branch in that: how many LDS uses it had made each time that it came there.
    visits: dict[Hashable, dict[int, list[int]]] = field(default_factory=dict)


class Branch(NamedTuple):
    """A wave at a branch whose condition depends on variables."""

    path: WavePath
    block: int
    condition: Term
    visits: list[int]  # as in WavePath, with this one; empty outside loops


class SymbolicWalk:
    """A subclass says in `steer` which way it would like each branch to go."""

    def __init__(
        self, program: SymbolicKernel, flags: Flags, solver: Solver, valuation: Valuation, decisions: Decisions
    ) -> None:
        self.program, self._flags, self._solver = program, flags, solver
        self.valuation, self.decisions = valuation, decisions
        self.forced: dict[Term, int] = {}  # outcomes for which no values were found. The path may be impossible
        self.paths: list[WavePath] = []

    def steer(self, branch: Branch) -> None:
        """May call `turn`, or put the condition in `forced`."""

    def passed(self, path: WavePath, edge: Edge, branch: Branch | None) -> None:
        """A wave has taken an edge. There is no `branch` if it had no choice."""

    def turn(self, condition: Term, outcome: int, *, quickly: bool = False) -> bool:
        """Look for values that give this outcome too."""
        found = self._solver.solve((condition, outcome), self.decisions, self.valuation, quickly=quickly)
        self.valuation = found or self.valuation
        return found is not None

    def bases(self, path: WavePath, position: int) -> list[Value]:
        """Of the LDS accesses in one of a path's blocks, except those that lane data decides."""
        start, stop, *_ = *path.uses_before[position : position + 2], len(path.state.uses)
        bases = (self.program.memory.uses[number].base for number in path.state.uses[start:stop] if number >= 0)
        return [base for base in bases if not support_of([base]) & LANE_DATA]

    def addresses(self, path: WavePath, position: int) -> Hashable:
        """Equal for two executions of a block by one wave if those accesses have the same addresses."""
        return tuple(map(self.valuation, self.bases(path, position)))

    def run(self, waves: int) -> None:
        """The waves take turns, from barrier to barrier, so that each sees which LDS bytes the others have written."""
        self.program.memory.lds_writes.clear()
        self.paths = [WavePath(self.program.start(number), WaveFlags()) for number in range(waves)]
        running = [self._rounds(path) for path in self.paths]
        while running:
            running = [wave for wave in running if next(wave, False)]

    def _rounds(self, path: WavePath) -> Iterator[bool]:
        program, wave, blocks = self.program, path.state, self.program.blocks
        block, length, trips = blocks.entry, 0, ASSUMED_TRIPS if is_loop_body(program.kernel) else 1
        watched = {index: partial(self._flags.execute, wave, path.flags, index) for index in self._flags.watched}
        while block != blocks.end:
            path.blocks.append(block)
            path.uses_before.append(len(wave.uses))
            program.run(wave, block, watched)
            following = self._fork(path, block) if block in program.forks else program.following(wave, block)
            if following == blocks.end and (trips := trips - 1):
                following = blocks.entry
            length += len(blocks.steps[block])
            if following <= block or following == blocks.end:
                path.legs.append((len(path.blocks), len(wave.uses)))
                if len(path.legs) > limits.EMULATED_TRIPS:
                    raise endless(program.kernel, blocks.steps[following].start, f"{limits.EMULATED_TRIPS:,} trips")
                if length > limits.EMULATED_INSTRUCTIONS:
                    limit = f"{limits.EMULATED_INSTRUCTIONS:,} instructions"
                    raise endless(program.kernel, blocks.steps[block].start, limit)
            if block in blocks.at_barrier:
                wave.barriers += 1
                yield True
            block = following

    def _fork(self, path: WavePath, block: int) -> int:
        fork, branch = self.program.forks[block], None
        condition = self.program.condition(path.state, fork)
        visits = path.visits.setdefault(fork.loop, {}).setdefault(block, []) if fork.loop is not None else []
        visits += [len(path.state.uses)] * (fork.loop is not None)
        if not isinstance(condition, Term):
            outcome = int(bool(condition))
        elif (leaving := self._flags.leave_spin(path.flags, block, condition)) is not None:
            outcome = leaving
        else:
            branch = Branch(path, block, condition, visits)
            if condition not in self.forced:
                self.steer(branch)
            if condition in self.forced:
                outcome = self.forced[condition]
            else:
                self.decisions.add(condition, outcome := self.valuation(condition))
        self.passed(path, (block, outcome), branch)
        path.edges.append((block, outcome))
        path.forked.append(len(path.blocks) - 1)
        if branch and branch.condition not in self.forced:
            path.decisions.append((branch.condition, outcome))
            if not branch.condition.support & path.decided:
                path.free_forks.add(block)
            path.decided |= branch.condition.support
        if outcome == fork.leaves:
            del path.visits[fork.loop]
        return fork.targets[outcome]
