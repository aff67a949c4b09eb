"""The control flow of a kernel: jumps and loops."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

from cusim.emulator.semantics.operands import scalar_reader, scalar_writer
from cusim.emulator.semantics.registers import UnsupportedError, WaveState
from cusim.errors import InputError
from cusim.isa.instruction import Kind
from cusim.isa.kernel import Kernel

Edges = Mapping[int, Iterable[int]]


class EndlessError(InputError):
    """A wave has come to one of the limits on its path."""


def endless(kernel: Kernel, index: int, limit: str) -> EndlessError:
    message = f"a wave is still in this loop at the limit of {limit}. Is the loop endless, or an argument wrong?"
    return EndlessError(message, kernel.file, kernel.code[index].line)


def indirect_jump(kernel: Kernel, index: int) -> Callable[[WaveState], int]:
    """Where an s_setpc_b64 or s_swappc_b64 goes. The second also saves where it came from."""
    instruction = kernel.code[index]
    if instruction.opcode not in ("s_setpc_b64", "s_swappc_b64"):
        raise UnsupportedError("")
    if index in kernel.branches:
        return lambda _: kernel.branches[index]
    indexes = {step.address: at for at, step in enumerate(kernel.code)}
    read = scalar_reader(instruction.operands[-1], 64)
    save = scalar_writer(instruction.writes[0], 2) if instruction.writes else None

    def jump(wave: WaveState) -> int:
        address = read(wave)
        if address not in indexes:
            message = f"'{instruction.text}' leaves the kernel's code. Inline the functions that it calls."
            raise InputError(message, kernel.file, instruction.line)
        if save:
            save(wave, instruction.address + instruction.size)
        return indexes[address]

    return jump


def reachable(edges: Edges, starts: Iterable[int], within: Callable[[int], bool] = lambda _: True) -> set[int]:
    """The nodes `within` that can be reached from those of `starts` through others that are."""
    found: set[int] = set()
    frontier = list(starts)
    while frontier:
        node = frontier.pop()
        if node not in found and within(node):
            found.add(node)
            frontier.extend(edges.get(node, ()))
    return found


class CodeLoop(NamedTuple):
    body: frozenset[int]
    own: frozenset[int]  # the part of the body that is in no inner loop


class ControlFlow:
    """The graph of a kernel's instructions."""

    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel
        self.successors = {index: self._successors(index) for index in range(len(kernel.code))}
        self.predecessors: dict[int, list[int]] = defaultdict(list)
        for index, successors in self.successors.items():
            for successor in successors:
                self.predecessors[successor].append(index)

    def _successors(self, index: int) -> tuple[int, ...]:
        instruction, target = self._kernel.code[index], self._kernel.branches.get(index)
        goes_on = instruction.kind is not Kind.END and instruction.opcode not in ("s_branch", "s_setpc_b64")
        return (*([index + 1] if goes_on else []), *([] if target is None else [target]))

    @cached_property
    def loops(self) -> list[CodeLoop]:
        """Inner loops come before the loops around them."""
        return list(self._loops(frozenset(self.successors)))

    def _loops(self, nodes: frozenset[int]) -> Iterator[CodeLoop]:
        """Nodes that can all reach each other are a loop. Without its entry, it falls into the inner ones."""
        left = set(nodes)
        for index, target in self._kernel.branches.items():
            if target <= index and index in left:
                ahead = reachable(self.successors, [target], left.__contains__)
                if body := frozenset(reachable(self.predecessors, [index], ahead.__contains__)):
                    entries = [node for node in body if not body.issuperset(self.predecessors[node])]
                    inner = list(self._loops(body - {min(entries or body)}))
                    yield from inner
                    yield CodeLoop(body, body.difference(*(loop.body for loop in inner)))
                    left -= body

    def loop_around(self, index: int) -> CodeLoop | None:
        return next((loop for loop in self.loops if index in loop.body), None)
