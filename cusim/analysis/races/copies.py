"""Which instructions are copies of the same thing that the user wrote. A fix applies to all of them."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence

from cusim.isa.instruction import Instruction, Kind


class Copies:
    """A step is a run of instructions from one line and source: a scenario's step, or the use of a macro."""

    def __init__(self, code: Sequence[Instruction]) -> None:
        self.offsets: list[int] = []  # of each instruction within its step
        self._keys: list[Hashable] = []
        self._indexes: dict[Hashable, list[int]] = defaultdict(list)
        seen: Counter[str] = Counter()  # a line of a scenario may have the same step twice
        step, offset, branched = (0, "", 0), 0, False
        for index, instruction in enumerate(code):
            if instruction.line and (instruction.line, instruction.source) == step[:2]:
                offset += 1
            else:
                if branched or instruction.line != step[0]:
                    seen.clear()
                seen[instruction.source] += 1
                step, offset, branched = (instruction.line, instruction.source, seen[instruction.source]), 0, False
            branched |= instruction.kind == Kind.BRANCH
            key = (step, offset) if instruction.line else index
            self.offsets.append(offset)
            self._keys.append(key)
            self._indexes[key].append(index)

    def of(self, index: int) -> tuple[int, ...]:
        """The instruction and its copies."""
        return tuple(self._indexes[self._keys[index]])

    def of_step(self, index: int) -> tuple[int, ...]:
        """The first instruction of each copy of the step that has this instruction."""
        return self.of(index - self.offsets[index])
