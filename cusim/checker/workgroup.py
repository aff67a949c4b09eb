"""A workgroup's shortened paths, with the order that its waits, barriers and flags impose."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cusim.checker.counters import CounterTable
from cusim.checker.happens_before import WaveOrder, order_waves
from cusim.checker.pending import CheckedPath, apply_waits
from cusim.checker.source_copies import SourceCopies
from cusim.checker.unroll import Unrolled


@dataclass(frozen=True, eq=False)
class CheckedWorkgroup:
    """The shortened waves of a workgroup. Waves that execute the same instructions share one CheckedPath."""

    counters: CounterTable
    waves: Sequence[Unrolled]
    paths: Sequence[CheckedPath]
    orders: Sequence[WaveOrder]

    @cached_property
    def distinct(self) -> dict[CheckedPath, tuple[int, ...]]:
        """The waves that take each path."""
        return {path: tuple(wave for wave, each in enumerate(self.paths) if each is path) for path in self.paths}

    @cached_property
    def steps(self) -> list[list[int]]:
        """Each wave's instructions, as a list for quick look-up."""
        lists: dict[CheckedPath, list[int]] = {path: path.steps.tolist() for path in self.distinct}
        return [lists[path] for path in self.paths]

    @property
    def copies(self) -> SourceCopies:
        return self.counters.copies

    def access(self, execution: tuple[int, int]) -> int:
        """The index into Workload.accesses for a wave and a position."""
        return int(self.waves[execution[0]].accesses[execution[1]])

    def executions(self, wave: int, index: int) -> list[int]:
        """The positions at which a wave executes one instruction."""
        return self._executions[self.paths[wave]].get(index, [])

    @cached_property
    def signals_to(self) -> list[list[bool]]:
        """[one][other]: whether a flag write of the one, after its last barrier, ever holds up the other."""
        ends = [order.at(np.array([len(steps)]))[0] for order, steps in zip(self.orders, self.steps, strict=True)]
        last_barriers = [path.barriers.max(initial=0) for path in self.paths]
        return [[bool(end[wave] > last) for end in ends] for wave, last in enumerate(last_barriers)]

    @cached_property
    def _executions(self) -> dict[CheckedPath, dict[int, list[int]]]:
        positions: dict[CheckedPath, dict[int, list[int]]] = {path: {} for path in self.distinct}
        for path, waves in self.distinct.items():
            for position, index in enumerate(self.steps[waves[0]]):
                positions[path].setdefault(index, []).append(position)
        return positions


def order_workgroup(waves: Sequence[Unrolled], counters: CounterTable) -> CheckedWorkgroup:
    """Apply the waits, barriers and flags of these waves."""
    by_steps: dict[bytes, CheckedPath] = {}
    paths = []
    for wave in waves:
        key = wave.steps.tobytes()
        if key not in by_steps:
            by_steps[key] = apply_waits(wave.steps, counters)
        paths.append(by_steps[key])
    return CheckedWorkgroup(counters, waves, paths, order_waves(paths, [wave.flags for wave in waves]))
