"""Takes one wave of every workgroup through a kernel, and notes where each global access points."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from cusim import limits
from cusim.emulator.grid.cohort import Cohort, Numbers
from cusim.emulator.grid.edges import MaskDigests
from cusim.emulator.jumps import endless, indirect_jump
from cusim.emulator.paths.unknowns import NO_VALUE
from cusim.emulator.semantics.effects import decoding
from cusim.emulator.semantics.operands import constant, is_register, modifier_value
from cusim.emulator.semantics.registers import UnsupportedError
from cusim.emulator.semantics.scalar import CONDITIONS
from cusim.isa.control_flow import reachable
from cusim.isa.instruction import EXEC, MEMORY_KINDS, VCC, Instruction, Kind, Operand
from cusim.isa.kernel import Kernel

_COMPUTING = (Kind.SALU, Kind.SMEM, Kind.VALU, Kind.PACKED, Kind.TRANSCENDENTAL, Kind.LDS_PERMUTE)
_REMEMBERED_SUMS = 64

Term = tuple[int, int]  # a register, and what one unit of it adds to an address


@dataclass(frozen=True, slots=True, eq=False)
class Spread:
    """How far an address lies, in some workgroups, from that in the first of them."""

    ids: Numbers
    bytes: Numbers


class GridAccess(NamedTuple):
    """One global access of a cohort. `address` and `end` are those of its first workgroup's first lane."""

    spread: Spread
    address: int
    progress: int
    end: int | None  # of a buffer's range
    end_spread: Spread | None


class Formula(NamedTuple):
    """An address as a sum of registers."""

    terms: tuple[Term, ...]
    offset: int
    descriptor: int | None  # the first register of a buffer's


class GridRun:
    """`decisions` says how the walked workgroup took each branch, for those that depend on data.

    With `most`, the run stops after about so many instructions.
    """

    def __init__(
        self, kernel: Kernel, start: Cohort, decisions: Mapping[int, Sequence[bool]], most: int | None = None
    ) -> None:
        self.executions: defaultdict[int, list[GridAccess]] = defaultdict(list)  # by instruction
        self.work = np.zeros(len(start.ids), np.int64)  # instructions, by workgroup
        self.masks = MaskDigests(len(start.ids))
        self._kernel, self._decisions, self._guesses = kernel, decisions, Counter[int]()
        self._formulas = dict(_formulas(kernel.code))
        self._needed = _needed(kernel.code, self._formulas)
        self._blocks: dict[int, tuple[list[int], int]] = {}
        self._sums: dict[tuple[object, ...], tuple[Spread, object]] = {}
        self._spreads: dict[tuple[int, int, int], Spread] = {}
        self._mixer = np.cumprod(np.full(len(start.ids), 0x5851_F42D_4C95_7F2D))  # tells arrays apart by a dot product
        self._run(start, most)

    def accesses(self) -> Numbers:
        """How many global accesses with known addresses each workgroup executes."""
        counts = np.zeros_like(self.work)
        for spread, times in Counter(access.spread for each in self.executions.values() for access in each).items():
            counts[spread.ids] += times
        return counts

    def _run(self, start: Cohort, most: int | None) -> None:
        """The cohort that is earliest in the code goes first, so that those that have parted meet again."""
        waiting, executed = {self._kernel.entry.start: start}, 0
        while waiting and (most is None or executed < most):
            cohort = waiting.pop(at := min(waiting))
            executed += self._block(at)[1] - at + 1
            if executed > limits.EMULATED_INSTRUCTIONS:
                raise endless(self._kernel, at, f"{limits.EMULATED_INSTRUCTIONS:,} instructions")
            for target, part in self._advance(cohort, at):
                if target >= len(self._kernel.code):
                    self.work[part.ids] = part.steps + part.more_steps
                elif other := waiting.get(target):
                    waiting[target], second = sorted((other, part), key=lambda each: each.ids[0])
                    waiting[target].join(second)
                else:
                    waiting[target] = part

    def _block(self, start: int) -> tuple[list[int], int]:
        """The instructions that matter up to the next branch or label, and the last of all."""
        if start not in self._blocks:
            code, labels, last = self._kernel.code, set(self._kernel.branches.values()), start
            while last + 1 < len(code) and code[last].kind not in (Kind.BRANCH, Kind.END) and last + 1 not in labels:
                last += 1
            matter = (at for at in range(start, last + 1) if at in self._formulas or self._matters(code[at]))
            self._blocks[start] = [at for at in matter if code[at].kind is not Kind.BRANCH], last
        return self._blocks[start]

    def _matters(self, instruction: Instruction) -> bool:
        return instruction.private or not self._needed.isdisjoint(instruction.writes)

    def _advance(self, cohort: Cohort, start: int) -> list[tuple[int, Cohort]]:
        code, walk, (steps, last) = self._kernel.code, cohort.walk, self._block(start)
        for index in steps:
            instruction = code[index]
            if index in self._formulas:
                self._note(cohort, index, cohort.steps + index - start)
                self.masks.note(cohort, index, EXEC)
            elif instruction.opcode == "v_cndmask_b32" and not walk.unknown_in(instruction.reads) & NO_VALUE:
                self.masks.note(cohort, index, instruction.operands[3].register if instruction.operands[3:] else VCC)
            if instruction.kind in _COMPUTING or instruction.private or instruction.opcode.startswith("global_load"):
                cohort.execute(index)
            else:
                walk.mark(instruction.writes, NO_VALUE)
        for log in (walk.steps, walk.uses, walk.effects):
            log.clear()
        cohort.steps += last - start + 1
        if code[last].kind is not Kind.BRANCH:
            return [(len(code) if code[last].kind is Kind.END else last + 1, cohort)]
        if code[last].opcode not in CONDITIONS:
            return [(indirect_jump(self._kernel, last)(walk), cohort)]
        if EXEC in CONDITIONS[code[last].opcode].registers:
            self.masks.note(cohort, last, EXEC)
        taken, target = self._taken(cohort, last), self._kernel.branches[last]
        if isinstance(taken, np.ndarray) and taken.any() and not taken.all():
            return [(target, cohort.part(taken)), (last + 1, cohort.part(~taken))]
        return [(target if np.all(taken) else last + 1, cohort)]

    def _taken(self, cohort: Cohort, index: int) -> Any:
        condition = CONDITIONS[self._kernel.code[index].opcode]
        registers = condition.registers
        if cohort.walk.unknown_in(registers) & NO_VALUE:
            # A branch that the walk never met leaves its loop, if it is in one, at the second test.
            decisions = self._decisions.get(index) or (False, self._kernel.branches[index] > index)
            self._guesses[index] += 1
            return decisions[(self._guesses[index] - 1) % len(decisions)]
        if cohort.varying.keys().isdisjoint(registers):
            return condition.holds(cohort.walk)
        return (cohort.value(registers[0]) | cohort.value(registers[-1]) != 0) == condition.when

    def _note(self, cohort: Cohort, index: int, progress: int) -> None:
        (terms, offset, descriptor), walk = self._formulas[index], cohort.walk
        if not walk.exec or any(walk.unknown[register] >> walk.first_lane & 1 for register, _ in terms):
            return
        end = end_spread = None
        if descriptor is not None:
            high = walk.s[descriptor + 1]
            offset -= high >> 16 << 48  # those bits are the stride
            if not (high >> 16 or walk.unknown[descriptor + 2] & NO_VALUE):
                end, end_spread = self._sum(cohort, (*terms[:2], (descriptor + 2, 1)))
        address, spread = self._sum(cohort, terms)
        self.executions[index].append(GridAccess(spread, address + offset, progress, end, end_spread))

    def _sum(self, cohort: Cohort, terms: Sequence[Term]) -> tuple[int, Spread]:
        """A sum in the first workgroup, and over the cohort. Equal spreads are one object."""
        varying = [(cohort.varying[register], scale) for register, scale in terms if register in cohort.varying]
        key = (id(cohort.ids), *((id(values), scale) for values, scale in varying))
        if key not in self._sums:
            if len(self._sums) > _REMEMBERED_SUMS:
                self._sums.clear()
            apart = sum(((values - values[0]) * scale for values, scale in varying), np.zeros_like(cohort.ids))
            mixer = self._mixer[: len(apart)]
            spread = self._spreads.setdefault(
                (len(apart), cohort.ids @ mixer, apart @ mixer), Spread(cohort.ids, apart)
            )
            self._sums[key] = spread, (cohort.ids, varying)  # which keeps their ids in use
        return sum(cohort.own(register) * scale for register, scale in terms), self._sums[key][0]


def _terms(operand: Operand) -> list[Term]:
    return [(operand.register + n, 1 << 32 * n) for n in range(operand.count)] if is_register(operand) else []


def _formulas(code: Sequence[Instruction]) -> Iterator[tuple[int, Formula]]:
    for index, instruction in enumerate(code):
        if instruction.kind in MEMORY_KINDS and instruction.width and not instruction.private:
            with suppress(UnsupportedError), decoding():
                yield index, _formula(instruction)


def _formula(instruction: Instruction) -> Formula:
    offset, operands = modifier_value(instruction, "offset"), instruction.operands
    if not instruction.opcode.startswith("buffer_"):
        vector, *rest = operands[instruction.kind is Kind.LOAD :]
        scalar = [] if instruction.opcode.startswith("flat_") else _terms(rest[-1])
        return Formula((*_terms(vector), *scalar), offset, None)
    if "idxen" in instruction.modifiers:
        raise UnsupportedError("an index")
    vector, descriptor, extra = operands[-3:]
    if not is_register(extra):
        offset += constant(extra, 32)
    return Formula((*_terms(descriptor)[:2], *_terms(vector), *_terms(extra)), offset, descriptor.register)


def _needed(code: Sequence[Instruction], formulas: Mapping[int, Formula]) -> set[int]:
    """The registers that an address or a branch may depend on, anywhere in the code."""
    sources: defaultdict[int, set[int]] = defaultdict(set)
    wanted = [EXEC, EXEC + 1]
    for index, instruction in enumerate(code):
        if instruction.kind in _COMPUTING:
            for register in instruction.writes:
                sources[register].update(instruction.reads)
        elif instruction.kind is Kind.BRANCH or instruction.private:
            wanted += instruction.reads
        elif formula := formulas.get(index):
            wanted += [register for register, _ in formula.terms]
            wanted += [] if formula.descriptor is None else [formula.descriptor + 2]
    return reachable(sources, wanted)
