"""A wave's place in its path."""

from collections.abc import Callable

import numpy as np

from cusim.engine.operations import PricedCode, PricedStep
from cusim.workload import Wave


class PathCursor:
    """Hands out a wave's operations in order. The count of repeats left may be cut while it runs."""

    def __init__(self, wave: Wave, operations: PricedCode, on_repeat: Callable[["PathCursor"], None]) -> None:
        self.segments = [segment for segment in wave.segments if len(segment.steps) and segment.repeats]
        self.head = wave.head
        self.segment = 0
        self.repeat = 0
        self.steps: list[PricedStep] = []
        self._begun = 0  # segments
        self._operations = operations
        self._on_repeat = on_repeat

    @property
    def remaining(self) -> int:
        """Repeats of this segment after the one that is running."""
        return self.segments[self.segment].repeats - self.repeat - 1

    @property
    def trips(self) -> int:
        """Trips of the hot loop in one repeat of this segment."""
        return max(int(np.count_nonzero(self.segments[self.segment].steps == self.head)), 1)

    def next_lap(self) -> list[PricedStep]:
        """The steps of the next repeat of this segment, or else of the next segment. There are none at the end."""
        if self.steps and self.remaining:
            self.repeat += 1
            self._on_repeat(self)
        elif self._begun < len(self.segments):
            self.segment, self.repeat = self._begun, 0
            self._begun += 1
            self.steps = self._operations.path(self.segments[self.segment])
        else:
            return []
        return self.steps
