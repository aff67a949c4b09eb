"""A kernel as basic blocks."""

from functools import reduce
from itertools import pairwise
from operator import and_
from typing import NamedTuple

from cusim.emulator.semantics.scalar import CONDITIONS
from cusim.isa.control_flow import ControlFlow
from cusim.isa.instruction import BANKED_KINDS, Instruction, Kind
from cusim.isa.kernel import Kernel


class Fork(NamedTuple):
    """A conditional branch."""

    register: int  # that it tests: SCC, or the first of VCC or EXEC
    targets: tuple[int, int]  # the blocks that follow if that is zero, and if it is not
    loop: int | None  # the number of the innermost loop around it
    leaves: int | None  # the outcome that leaves that loop, if just one does


def _is_call(step: Instruction) -> bool:
    return step.kind is Kind.BRANCH and bool(step.writes)


def _ends_wave(step: Instruction) -> bool:
    return step.kind is Kind.END or step.opcode == "s_trap"


def _is_shared(step: Instruction) -> bool:
    """Whether the waves of a workgroup may meet in it."""
    return step.kind in (*BANKED_KINDS, Kind.LOAD_LDS, Kind.BARRIER) or step.opcode.startswith("flat_")


class Blocks:
    """A block ends at a branch or a barrier. The one numbered `end` is empty, and stands for the wave's end."""

    def __init__(self, kernel: Kernel) -> None:
        self._kernel, code, self.flow = kernel, kernel.code, ControlFlow(kernel)
        stops = (at + 1 for at, step in enumerate(code) if step.kind in (Kind.BRANCH, Kind.BARRIER) or _ends_wave(step))
        starts = sorted({0, kernel.entry.start, len(code), *stops, *kernel.branches.values()})
        self.steps = [range(*pair) for pair in pairwise([*starts, len(code)])]
        self.at = {start: block for block, start in enumerate(starts)}
        self.of = [block for block, steps in enumerate(self.steps) for _ in steps]
        self.entry, self.end = self.at[kernel.entry.start], len(starts) - 1
        self.at_barrier = {self.of[index] for index, step in enumerate(code) if step.kind is Kind.BARRIER}
        self._returns = [index + 1 for index, step in enumerate(code) if _is_call(step)]
        self._functions = [
            start for start in starts[:-1] if not self.flow.predecessors[start] and start != kernel.entry.start
        ]
        self.successors = {block: self._successors(block) for block in range(self.end)}
        self.successors[self.end] = []
        self.predecessors: dict[int, list[int]] = {block: [] for block in self.successors}
        for block, successors in self.successors.items():
            for successor in successors:
                self.predecessors[successor].append(block)
        self.ahead = self._ahead()
        self.forks = self._forks()
        self.shared = {self.of[index] for index, step in enumerate(code) if _is_shared(step)}
        self.private_forks = self._private_forks()

    def is_in_loop(self, block: int, loop: int | None) -> bool:
        return loop is not None and self.steps[block].start in self.flow.loops[loop].body

    def _successors(self, block: int) -> list[int]:
        """A jump through a register may go to code that nothing else leads to, or be a return from any call."""
        index = self.steps[block][-1]
        last, target = self._kernel.code[index], self._kernel.branches.get(index)
        if last.kind is Kind.BRANCH and target is None:
            following = self._functions if _is_call(last) or not self._returns else self._returns
        elif target is not None and _is_call(last):
            following = [target]
        else:
            following = [] if _ends_wave(last) else list(self.flow.successors[index])
        return [self.at[index] for index in following] or [self.end]

    def _ahead(self) -> list[int]:
        """For each block, a bit for itself and for each block that can follow it."""
        ahead = [1 << block for block in range(len(self.steps))]
        changed = True
        while changed:
            changed = False
            for block in reversed(range(self.end)):
                for successor in self.successors[block]:
                    if ahead[successor] & ~ahead[block]:
                        ahead[block], changed = ahead[block] | ahead[successor], True
        return ahead

    def _private_forks(self) -> set[int]:
        """The forks whose ways join again before either has come to a shared block."""
        # For each block, a bit for each block that lies on all its ways to the end, up to the first shared one.
        passed, changed = [-1] * self.end + [1 << self.end], True
        while changed:
            changed = False
            for block in reversed(range(self.end)):
                later = 0 if block in self.shared else reduce(and_, (passed[each] for each in self.successors[block]))
                changed |= passed[block] != later | 1 << block
                passed[block] = later | 1 << block
        return {block for block, fork in self.forks.items() if passed[fork.targets[0]] & passed[fork.targets[1]]}

    def _forks(self) -> dict[int, Fork]:
        loop_at = {index: number for number, loop in enumerate(self.flow.loops) for index in loop.own}
        forks = {}
        for index, target in self._kernel.branches.items():
            if (condition := CONDITIONS.get(self._kernel.code[index].opcode)) and condition.registers:
                targets = (
                    (self.at[index + 1], self.at[target]) if condition.when else (self.at[target], self.at[index + 1])
                )
                stays = [self.is_in_loop(block, loop_at.get(index)) for block in targets]
                leaves = stays.index(False) if sum(stays) == 1 else None
                forks[self.of[index]] = Fork(condition.registers[0], targets, loop_at.get(index), leaves)
        return forks
