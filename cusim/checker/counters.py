"""How each instruction takes part in vmcnt and lgkmcnt."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from cusim.checker.source_copies import SourceCopies
from cusim.isa.instruction import LDS_KINDS, MEMORY_KINDS, Instruction, Kind
from cusim.isa.waitcnt import FIELD_LIMITS, LGKM, VM
from cusim.machine.description import Machine

NO_COUNTER = -1


@dataclass(frozen=True, eq=False)
class CounterTable:
    """A workload's code, with one entry for each instruction in every field but the last two."""

    code: Sequence[Instruction]
    kinds: NDArray[np.int8]
    # The counter on which it completes in order of issue. Only such instructions can be counted on to keep a counter
    # up, so only they let a partial wait cover an older one.
    queues: NDArray[np.int8]
    unordered: list[tuple[int, ...]]  # the counters on which it completes in any order, so that only 0 covers it
    reads: list[int]  # registers, a bit for each
    writes: list[int]
    scoreboard: bool
    loosest: tuple[int, int]  # the largest count that still waits, for each counter

    @cached_property
    def copies(self) -> SourceCopies:
        return SourceCopies(self.code)


def counter_table(code: Sequence[Instruction], machine: Machine) -> CounterTable:
    """The counters and registers of each instruction of `code`."""
    scoreboard = machine.issue.scoreboard
    queues = [_queue(instruction, scoreboard) for instruction in code]
    masks: dict[tuple[int, ...], int] = {}
    for instruction in code:
        for registers in (instruction.reads, instruction.writes):
            if registers not in masks:
                masks[registers] = register_mask(registers)
    return CounterTable(
        code,
        np.array([instruction.kind for instruction in code], np.int8),
        np.array(queues, np.int8),
        [() if scoreboard else _unordered(instruction) for instruction in code],
        [_source_mask(each) if "_d16" in each.opcode and each.writes else masks[each.reads] for each in code],
        [masks[instruction.writes] for instruction in code],
        scoreboard,
        (machine.memory.counter_limit - 1, FIELD_LIMITS["lgkmcnt"] - 1),
    )


def register_mask(registers: Iterable[int]) -> int:
    return sum(1 << number for number in set(registers))


def set_bits(mask: int) -> tuple[int, ...]:
    return tuple(number for number in range(mask.bit_length()) if mask >> number & 1)


def _queue(instruction: Instruction, scoreboard: bool) -> int:
    kind = instruction.kind
    if scoreboard:
        return VM if kind == Kind.LOAD_LDS else NO_COUNTER  # the hardware keeps everything else in order by itself
    if kind in MEMORY_KINDS:
        return NO_COUNTER if instruction.opcode.startswith(("flat_", "buffer_inv")) else VM
    return LGKM if kind in LDS_KINDS else NO_COUNTER


def _unordered(instruction: Instruction) -> tuple[int, ...]:
    if instruction.kind == Kind.SMEM:
        return (LGKM,)
    if not instruction.opcode.startswith("flat_"):
        return ()
    return (LGKM,) if instruction.kind in LDS_KINDS else (VM, LGKM)


def _source_mask(load: Instruction) -> int:
    """A load into half a register keeps the other half when it lands, and not when it issues."""
    runs = (range(operand.register, operand.register + operand.count) for operand in load.operands[1:])
    return register_mask(number for run in runs for number in run)
