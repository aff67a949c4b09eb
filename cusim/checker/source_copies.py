"""Which instructions are copies of the same thing that the user wrote. A fix applies to all of them."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from itertools import groupby

from cusim.isa.instruction import Instruction


class SourceCopies:
    """A step is a run of instructions from one line and source: a scenario's step, or the use of a macro."""

    def __init__(self, code: Sequence[Instruction]) -> None:
        self.offsets: list[int] = []  # of each instruction within its step
        self._keys: list[Hashable] = []
        for line, members in groupby(code, key=lambda instruction: instruction.line):
            steps = [(source, len(list(run))) for source, run in groupby(each.source for each in members)]
            sources = [*(source for source, _ in steps), ""]
            for number, (source, length) in enumerate(steps):
                # A line may have the same step twice, and may itself be unrolled. Neighbours tell the two apart.
                neighbour = sources[number + 1] if source == sources[0] else sources[number - 1]
                start = len(self._keys)
                self._keys += (
                    (line, source, neighbour, offset) if line else start + offset for offset in range(length)
                )
                self.offsets += range(length) if line else [0] * length
        self._indexes: dict[Hashable, list[int]] = defaultdict(list)
        for index, key in enumerate(self._keys):
            self._indexes[key].append(index)

    def of(self, index: int) -> tuple[int, ...]:
        """The instruction and its copies."""
        return tuple(self._indexes[self._keys[index]])

    def of_step(self, index: int) -> tuple[int, ...]:
        """The first instruction of each copy of the step that has this instruction."""
        return self.of(index - self.offsets[index])
