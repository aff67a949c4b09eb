"""Runs the blocks of a kernel on symbolic waves. The caller chooses the way at each branch."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import cache

from cusim.emulator.entry import Size
from cusim.emulator.paths.branches import starts_from_ids
from cusim.emulator.paths.kernel_args import Values
from cusim.emulator.paths.segments import as_lds
from cusim.emulator.semantics.registers import ALL_LANES
from cusim.emulator.symbolic.alu import Alu
from cusim.emulator.symbolic.blocks import Blocks, Fork
from cusim.emulator.symbolic.indexed import at_any_index, at_index, indexed_instructions, unknown_destinations
from cusim.emulator.symbolic.masks import Masks
from cusim.emulator.symbolic.memory import SymbolicMemory
from cusim.emulator.symbolic.open_values import OpenValues
from cusim.emulator.symbolic.slicing import Depth, Needed, slice_blocks
from cusim.emulator.symbolic.terms import Terms, Value
from cusim.emulator.symbolic.wave import Handler, SymbolicWave
from cusim.errors import InputError
from cusim.isa.instruction import EXEC, M0, SCC, Instruction, Kind
from cusim.isa.kernel import Kernel


class UnexpectedMaskError(Exception):
    """Lanes are off where the slice took all to be on. It has to be made again with `masks_anywhere`."""


class SymbolicKernel:
    """`lds` is the dynamic LDS."""

    def __init__(self, kernel: Kernel, blocks: Blocks, args: Values, block: Size, lds: int, depth: Depth) -> None:
        self.kernel, self.blocks, self.forks, self.terms = kernel, blocks, blocks.forks, Terms()
        self.masks = Masks(self.terms)
        self.values = OpenValues(kernel, args, block, lds, self.terms)
        self.memory = SymbolicMemory(kernel.code, self.values, self.terms, depth.written_values)
        self.steps = 0  # instructions that were computed, as a measure of work
        self._alu = Alu(kernel.target, self.terms, through_mfma=depth.through_mfma)
        self._indexed = indexed_instructions(kernel.code)
        self._needed = slice_blocks(kernel, blocks, self._indexed, depth)
        self._indexes: dict[int, set[Value]] = defaultdict(set)  # the values of m0 at each indexed instruction
        self._masked: set[tuple[int, int]] = set()  # the ranges of instructions that have run with some lanes off
        self._handlers = cache(self._make_handlers)
        launched = not kernel.fragment or starts_from_ids(kernel)
        self._start = cache(lambda wave: self.values.registers(wave, launched=launched))

    def start(self, number: int) -> SymbolicWave:
        return SymbolicWave(number, self._start(number).copy(), self.terms, self.masks)

    def run(self, wave: SymbolicWave, block: int, watched: Mapping[int, Callable[[Handler], None]]) -> None:
        """All of a block but its branch. For an instruction in `watched`, that gets the handler to call."""
        handlers, steps = self._handlers(block), self.blocks.steps[block]
        self.steps += len(handlers) + 2
        start = steps.start
        for (index, _, in_all_lanes), handler in handlers:
            if wave.exec != ALL_LANES:
                if in_all_lanes:
                    raise UnexpectedMaskError
                self._masked.add((start, index + 1))
            if index in watched:
                watched[index](handler)
            else:
                handler(wave)
            start = index + 1
        if wave.exec != ALL_LANES:
            self._masked.add((start, steps.stop))

    def condition(self, wave: SymbolicWave, fork: Fork) -> Value:
        """1 or 0, as an index into the fork's targets."""
        if fork.register == SCC:
            return wave.registers[SCC]
        return self.masks.any(wave.exec if fork.register == EXEC else wave.mask(fork.register))

    def following(self, wave: SymbolicWave, block: int) -> int:
        """The block after one that ends in no conditional branch."""
        kernel, index = self.kernel, self.blocks.steps[block][-1]
        last = kernel.code[index]
        if last.kind is not Kind.BRANCH:
            return self.blocks.successors[block][0]
        target = kernel.branches.get(index)
        if target is None and last.reads and isinstance(address := wave.mask(last.reads[0]), int):
            target = kernel.indexes.get(address)
        if target is None or self.blocks.at.get(target) not in self.blocks.successors[block]:
            message = f"cannot tell where '{last.text}' goes. Inline the functions that the kernel calls."
            raise InputError(message, kernel.file, last.line)
        if last.writes:
            wave.set_mask(last.writes[0], last.address + last.size)
        return self.blocks.at[target]

    def code_as_run(self) -> tuple[Instruction, ...]:
        """Flat instructions that reached LDS count as LDS ones, and indexed ones touch each register that they can."""
        code = list(self.kernel.code)
        for index in self.memory.flat_in_lds:
            code[index] = as_lds(code[index])
        for index, values in self._indexes.items():
            code[index] = at_any_index(self._indexed[index], values, self.terms)
        return tuple(code)

    def masked_lines(self) -> frozenset[int]:
        """Those that have run with some lanes off."""
        return frozenset(step.line for start, stop in self._masked for step in self.kernel.code[start:stop])

    def _make_handlers(self, block: int) -> list[tuple[Needed, Handler]]:
        code = self.kernel.code
        return [
            (each, self._handler(each))
            for each in self._needed[block]
            if code[each.instruction].kind is not Kind.BRANCH
        ]

    def _handler(self, needed: Needed) -> Handler:
        index, for_results, _ = needed
        if index in self._indexed:
            return self._indexed_handler(index, for_results)
        instruction = self.kernel.code[index]
        return self.memory.handler(index, instruction, for_results) or self._alu.handler(instruction)

    def _indexed_handler(self, index: int, for_results: bool) -> Handler:
        move = self._indexed[index]
        handler_at = cache(lambda offset: self._alu.handler(at_index(move, offset)))

        def handler(wave: SymbolicWave) -> None:
            self._indexes[index].add(offset := wave.registers[M0])
            if for_results and isinstance(offset, int):
                handler_at(offset & 0xFF)(wave)
            elif for_results:
                key = wave.number, wave.again(index)
                for register in unknown_destinations(move):
                    wave.registers[register] = self._alu.unknown(register, (key, register))

        return handler
