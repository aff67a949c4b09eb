"""The control-flow graph of a kernel, and its loops."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

from cusim.isa.instruction import Kind
from cusim.isa.kernel import Kernel

Edges = Mapping[int, Iterable[int]]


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
