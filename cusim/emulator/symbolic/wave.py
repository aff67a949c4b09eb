"""A wave whose registers hold terms."""

from collections import Counter
from collections.abc import Callable, Hashable

from cusim.emulator.semantics.registers import ALL_LANES
from cusim.emulator.symbolic.masks import Mask, Masks, high_half, low_half
from cusim.emulator.symbolic.operations import AluOperation
from cusim.emulator.symbolic.terms import Terms, Value
from cusim.isa.instruction import EXEC, VGPR


class SymbolicWave:
    def __init__(self, number: int, registers: list[Value], terms: Terms, masks: Masks) -> None:
        self.number, self.registers, self.terms, self.masks = number, registers, terms, masks
        self.exec = self.mask(EXEC)
        self.scratch: dict[int, tuple[int, Value]] = {}  # by byte offset: the size and the value
        self.barriers = 0
        self.uses: list[int] = []  # the LDS accesses since its path was last recorded
        self.runs: Counter[Hashable] = Counter()  # how often it has done each thing whose result is new each time
        self.compared: tuple[AluOperation, tuple[Value, ...]] | None = None  # its latest comparison

    def again(self, key: Hashable) -> tuple[Hashable, int]:
        """A new key each time, which is the same in other waves that have done the same."""
        self.runs[key] += 1
        return key, self.runs[key]

    def mask(self, first: int) -> Mask:
        return self.masks.of_pair(self.registers[first], self.registers[first + 1])

    def set_mask(self, first: int, mask: Mask) -> None:
        self.registers[first : first + 2] = self.terms.call(low_half, mask), self.terms.call(high_half, mask)
        if first == EXEC:
            self.exec = mask

    def read(self, register: int) -> Value:
        value = self.registers[register]
        return value if register < VGPR or type(value) is int else self.masks.view(value, self.exec)

    def write(self, register: int, value: Value) -> None:
        """Inactive lanes keep what they had."""
        if register >= VGPR and self.exec != ALL_LANES:
            value = self.masks.merge(self.exec, value, self.registers[register])
        self.registers[register] = value
        if register in (EXEC, EXEC + 1):
            self.exec = self.mask(EXEC)


Handler = Callable[[SymbolicWave], None]
