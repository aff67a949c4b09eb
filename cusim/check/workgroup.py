"""One workgroup, ready to be asked what is ordered."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cusim.check.counters import Counted
from cusim.check.happens_before import Order, order_waves
from cusim.check.pending import CheckedPath, follow_path
from cusim.check.source_copies import Copies
from cusim.check.unroll import Unrolled


@dataclass(frozen=True, eq=False)
class CheckedWorkgroup:
    """The shortened waves of a workgroup. Waves that execute the same instructions share one Path."""

    counted: Counted
    waves: Sequence[Unrolled]
    paths: Sequence[CheckedPath]
    orders: Sequence[Order]

    @cached_property
    def distinct(self) -> dict[CheckedPath, tuple[int, ...]]:
        """The waves that take each path."""
        return {path: tuple(wave for wave, each in enumerate(self.paths) if each is path) for path in self.paths}

    @cached_property
    def steps(self) -> list[list[int]]:
        """Each wave's instructions, as a list for quick look-up."""
        lists: dict[CheckedPath, list[int]] = {path: path.steps.tolist() for path in self.distinct}
        return [lists[path] for path in self.paths]

    @cached_property
    def copies(self) -> Copies:
        return Copies(self.counted.code)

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


def order_workgroup(waves: Sequence[Unrolled], counted: Counted) -> CheckedWorkgroup:
    """Apply the waits, barriers and flags of these waves."""
    by_steps: dict[bytes, CheckedPath] = {}
    paths = []
    for wave in waves:
        key = wave.steps.tobytes()
        if key not in by_steps:
            by_steps[key] = follow_path(wave.steps, counted)
        paths.append(by_steps[key])
    return CheckedWorkgroup(counted, waves, paths, order_waves(paths, [wave.flags for wave in waves]))
