"""Data flow over the control-flow graph: which accesses may still be in flight when something needs them complete.

It takes any edge after any other, so what it finds is only a suspicion. A walk along the route then settles it.
"""

from collections import defaultdict, deque
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cache, reduce
from itertools import zip_longest
from operator import or_
from typing import NamedTuple

from cusim.checker.counters import NO_COUNTER, CounterTable
from cusim.checker.paths.walk import Edge
from cusim.emulator.symbolic.program import SymbolicKernel
from cusim.isa.instruction import Kind
from cusim.isa.waitcnt import outstanding_after
from cusim.workload.coverage import Runs


class Route(NamedTuple):
    """The branches from the block of an access to that of an instruction that may clash with it."""

    source: int
    edges: tuple[Edge, ...]
    sink: int


class _InFlight(NamedTuple):
    """Sets of accesses, with a bit for each instruction."""

    in_order: tuple[tuple[int, ...], ...] = ((), ())  # [counter][n]: those that may have at most n younger ones
    any_order: tuple[int, ...] = (0, 0)  # [counter]: those that only a count of 0 covers
    unshared: int = 0  # LDS accesses that no barrier has yet ordered for the other waves

    def joined(self, other: "_InFlight") -> "_InFlight":
        return _InFlight(
            tuple(map(_joined, self.in_order, other.in_order)),
            tuple(map(or_, self.any_order, other.any_order)),
            self.unshared | other.unshared,
        )


def _joined(first: tuple[int, ...], second: tuple[int, ...]) -> tuple[int, ...]:
    shorter = min(first, second, key=len)
    joined = [one | two for one, two in zip_longest(first, second, fillvalue=shorter[-1] if shorter else 0)]
    while joined and joined[-1] == (joined[-2] if len(joined) > 1 else 0):
        joined.pop()
    return tuple(joined)


class Suspects:
    """`edges` are those that some path takes. `clashes` has the LDS accesses that each may share bytes with.

    The waits and barriers of `edited` count in place of those of the code.
    """

    def __init__(
        self,
        program: SymbolicKernel,
        counters: CounterTable,
        edges: Collection[Edge],
        clashes: Mapping[int, int],
        edited: Runs,
    ) -> None:
        self._program, self._counters, self._edges, self._clashes = program, counters, edges, clashes
        self._queues = counters.queues.tolist()
        self._ordering = [
            [each for each in edited.get(index, (step,)) if each.kind in (Kind.BARRIER, Kind.WAIT)]
            for index, step in enumerate(counters.code)
        ]
        loads: dict[int, int] = defaultdict(int)  # by register
        in_queue = [0, 0, 0]  # the last is for NO_COUNTER
        for index, step in enumerate(counters.code):
            if self._queues[index] != NO_COUNTER or counters.unordered[index]:
                in_queue[self._queues[index]] |= (self._queues[index] != NO_COUNTER) << index
                for register in step.writes:
                    loads[register] |= 1 << index
        into = cache(lambda registers: reduce(or_, (loads.get(register, 0) for register in registers), 0))
        self._needs = [
            into(step.reads) | into(step.writes) & ~in_queue[queue]
            for step, queue in zip(counters.code, self._queues, strict=True)
        ]
        self.steps = 0  # of work so far

    def sources(self) -> dict[int, int]:
        """By block, its accesses that may clash with something after a branch."""
        blocks = self._program.blocks
        arriving, pending = {blocks.entry: _InFlight()}, {blocks.entry: None}
        suspected = 0
        while pending:
            del pending[block := min(pending)]
            state = self._through(block, arriving[block], -1)[0]
            for following, _ in self._ways(block):
                before = arriving.get(following)
                if (after := state.joined(before or _InFlight())) != before:
                    arriving[following], pending[following] = after, None
        for block, state in arriving.items():
            _, early, unordered = self._through(block, state, 0)
            suspected |= early | unordered
        masks = {block: (1 << blocks.steps[block].stop) - (1 << blocks.steps[block].start) for block in arriving}
        return {block: suspected & mask for block, mask in masks.items() if suspected & mask}

    def routes(self, source: int, accesses: int, banned: Collection[Edge]) -> Iterator[Route]:
        """The shortest way to each block in which one of a block's accesses may clash."""
        seen: dict[int, _InFlight] = {}
        clashed: dict[int, int] = defaultdict(int)
        queue: deque[tuple[int, _InFlight, tuple[Edge, ...]]] = deque(
            [(source, self._through(source, _InFlight(), accesses)[0], ())]
        )
        while queue:
            block, state, edges = queue.popleft()
            for following, edge in self._ways(block):
                before = seen.get(following, _InFlight())
                if edge not in banned and (joined := state.joined(before)) != before:
                    seen[following], way = joined, (*edges, edge) if edge else edges
                    after, early, unordered = self._through(following, state, 0)
                    if (early | unordered) & ~clashed[following]:
                        clashed[following] |= early | unordered
                        yield Route(source, way, following)
                    queue.append((following, after, way))

    def _ways(self, block: int) -> Sequence[tuple[int, Edge | None]]:
        if fork := self._program.forks.get(block):
            return [(target, (block, way)) for way, target in enumerate(fork.targets) if (block, way) in self._edges]
        return [(following, None) for following in self._program.blocks.successors[block]]

    def _through(self, block: int, state: _InFlight, followed: int) -> tuple[_InFlight, int, int]:
        """The state after a block, and the accesses that clash in it: by their registers, and by their LDS bytes.

        Of the block's own accesses, only those among `followed` enter the state.
        """
        counters, steps = self._counters, self._program.blocks.steps[block]
        in_order, any_order, unshared = list(state.in_order), list(state.any_order), state.unshared
        early = unordered = 0
        pending = _pending(in_order, any_order)
        self.steps += len(steps) // 4 + 4
        for index in steps:
            for step in self._ordering[index]:
                if step.kind is Kind.BARRIER:
                    unshared &= pending
                    continue
                for counter, count in enumerate(outstanding_after(step)):
                    if count is not None:
                        in_order[counter] = in_order[counter][:count]
                        any_order[counter] *= count > 0
                pending = _pending(in_order, any_order)
            early |= pending & self._needs[index]
            if (queue := self._queues[index]) != NO_COUNTER or counters.unordered[index]:
                access = followed & 1 << index
                if index in self._clashes:
                    unordered |= unshared & self._clashes[index]
                    unshared |= access
                if queue != NO_COUNTER:
                    older = (each | access for each in in_order[queue][: counters.loosest[queue]])
                    in_order[queue] = (access, *older)
                for counter in counters.unordered[index]:
                    any_order[counter] |= access
                pending = _pending(in_order, any_order)
        return _InFlight(tuple(in_order), tuple(any_order), unshared), early, unordered


def _pending(in_order: Sequence[tuple[int, ...]], any_order: Sequence[int]) -> int:
    return reduce(or_, (each[-1] for each in in_order if each), any_order[0] | any_order[1])
