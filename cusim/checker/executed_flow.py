"""The control-flow graph that a workload's waves trace out. Its paths are all that their edges can be joined into."""

from collections import defaultdict
from functools import cached_property
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from cusim.workload import Workload


class ExecutedFlow:
    def __init__(self, workload: Workload) -> None:
        self._workload = workload
        size = len(workload.code)
        edges = [np.zeros(0, np.int64)]
        for segment in {segment for wave in workload.waves() for segment in wave.segments if segment.repeats}:
            steps = np.append(segment.steps, segment.steps[: int(segment.repeats > 1)]).astype(np.int64)
            edges.append(np.unique(steps[:-1] * size + steps[1:]))
        for wave in workload.waves():
            runs = [segment.steps for segment in wave.segments if segment.repeats and len(segment.steps)]
            edges.append(np.array([int(a[-1]) * size + int(b[0]) for a, b in pairwise(runs)], np.int64))
        self.successors: dict[int, list[int]] = defaultdict(list)
        for edge in np.unique(np.concatenate(edges)).tolist():
            self.successors[edge // size].append(edge % size)

    @cached_property
    def predecessors(self) -> dict[int, list[int]]:
        predecessors: dict[int, list[int]] = defaultdict(list)
        for index, successors in self.successors.items():
            for successor in successors:
                predecessors[successor].append(index)
        return predecessors

    def waves_at(self, index: int) -> tuple[int, ...]:
        """The waves of a workgroup that execute an instruction."""
        return tuple(np.flatnonzero(self._executed[:, index]).tolist())

    @cached_property
    def _executed(self) -> NDArray[np.bool_]:
        groups = self._workload.groups
        executed = np.zeros((max(map(len, groups)), len(self._workload.code)), np.bool_)
        for number, segment in {
            (n, each) for group in groups for n, wave in enumerate(group) for each in wave.segments
        }:
            executed[number, segment.steps] |= segment.repeats > 0
        return executed
