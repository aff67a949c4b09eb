"""The wait states round an MFMA, which the hardware does not interlock.

The counts are those of the CDNA3 and CDNA4 ISA guides. One instruction is one wait state and `s_nop N` is N + 1.
"""

from collections.abc import Iterator
from typing import NamedTuple

from cusim.check.counters import CounterTable, counter_table, register_mask
from cusim.isa.instruction import (
    EXEC,
    LDS_KINDS,
    LONGEST_NOP,
    MEMORY_KINDS,
    REGISTERS,
    VECTOR_KINDS,
    VGPR,
    Instruction,
    Kind,
)
from cusim.isa.matrix import matrix_shape
from cusim.machine.description import Machine
from cusim.workload import Workload

_PASS_CYCLES = 4
# LLVM looks no further back than this, one short of what gfx950's longest MFMAs need. Another MFMA in between has
# made up for that by waiting for the pipe; with none, the shortfall is real and is reported.
_COMPILER_HORIZON = 19
_AFTER_VALU_WRITE = 2
_AFTER_EXEC_WRITE = 4
_VECTOR_REGISTERS = register_mask(range(VGPR, REGISTERS))
_EXEC = register_mask((EXEC, EXEC + 1))
_USING_VGPRS = VECTOR_KINDS | LDS_KINDS | MEMORY_KINDS


class Hazard(NamedTuple):
    """Two instructions that are too close."""

    first: int  # indexes into the code
    second: int
    needed: int
    present: int
    registers: int
    use: str  # how the second depends on the first


class _Mfma(NamedTuple):
    """The registers of an MFMA, and the wait states before each use of them."""

    factors: int
    addend: int
    fast: bool  # it runs on the matrix core proper, as all do but those with f32 or f64 inputs
    same_addend: int  # the result as C of another MFMA, in exactly the same registers
    fast_addend: int  # as a part of C of a fast one
    slow_addend: int
    result: int  # as A or B, or read by VALU, or overwritten
    stored: int  # read by an LDS or memory instruction
    addend_overwritten: int


def find_hazards(steps: list[int], counters: CounterTable, machine: Machine) -> Iterator[Hazard]:
    """Hazards along one path. After each, the path goes on as if it had been mended."""
    code = counters.code
    mfmas = {index: _mfma(code[index], machine) for index in set(steps) if code[index].kind == Kind.MFMA}
    reach = max((max(mfma.result, mfma.stored) for mfma in mfmas.values()), default=0)
    recent: list[tuple[int, int]] = []  # instructions that may still be too close, with the wait states after each
    now = 0
    for index in steps if mfmas else ():
        instruction = code[index]
        if instruction.kind in _USING_VGPRS:
            while recent and now - recent[0][1] >= reach:
                del recent[0]
            hazards = _hazards(index, now, recent, mfmas, counters)
            if worst := max(hazards, key=lambda hazard: hazard.needed - hazard.present, default=None):
                yield worst
                now += worst.needed - worst.present
            if instruction.kind in VECTOR_KINDS:
                recent.append((index, now + 1))
        now += 1 + (instruction.immediate % LONGEST_NOP if instruction.kind == Kind.NOP else 0)


def most_wait_states(workload: Workload, machine: Machine) -> int:
    """The most that any pair of instructions needs and lacks; 0 if none does."""
    counters = counter_table(workload.code, machine)
    paths = {
        tuple(index for segment in wave.segments for index in segment.steps.tolist() * min(segment.repeats, 2))
        for wave in workload.waves()
    }
    return max((each.needed for path in paths for each in find_hazards(list(path), counters, machine)), default=0)


def _hazards(
    index: int, now: int, recent: list[tuple[int, int]], mfmas: dict[int, _Mfma], counters: CounterTable
) -> Iterator[Hazard]:
    reads, writes = counters.reads[index] & _VECTOR_REGISTERS, counters.writes[index] & _VECTOR_REGISTERS
    user, live = mfmas.get(index), reads | writes
    behind_mfma = False
    for earlier, then in reversed(recent):
        if behind_mfma and now - then >= _COMPILER_HORIZON:
            return
        made, maker = counters.writes[earlier], mfmas.get(earlier)
        behind_mfma |= maker is not None
        if maker is None:
            if user is None or now - then >= _AFTER_EXEC_WRITE:
                continue
            rules = [(_AFTER_VALU_WRITE, made & reads, "reads"), (_AFTER_EXEC_WRITE, made & _EXEC, "runs under")]
        elif not (made | maker.addend) & live:
            continue
        elif user is None:
            in_memory = counters.code[index].kind not in VECTOR_KINDS
            rules = [
                (maker.stored if in_memory else maker.result, made & reads & live, "reads"),
                (maker.result, made & writes & live, "overwrites"),
                (maker.addend_overwritten, maker.addend & writes, "overwrites"),
            ]
        else:
            partly = maker.fast_addend if user.fast else maker.slow_addend
            rules = [
                (maker.same_addend if made == user.addend else partly, made & user.addend & live, "accumulates onto"),
                (maker.result, made & user.factors & live, "multiplies"),
            ]
        for needed, registers, use in rules:
            if registers and needed > now - then:
                yield Hazard(earlier, index, needed, now - then, registers, use)
        if maker is not None:
            live &= ~made  # only the latest MFMA to write a register counts


def _mfma(instruction: Instruction, machine: Machine) -> _Mfma:
    shape, group = matrix_shape(instruction), machine.matrix_group(instruction.form)
    masks = [register_mask(range(each.register, each.register + each.count)) for each in instruction.operands]
    addend = masks[0] if shape.sparse else masks[3]
    factors = 0
    for mask in masks[1:] if shape.sparse else masks[1:3] + masks[4:]:
        factors |= mask
    cdna4 = machine.target == "gfx950"
    if shape.a_format == "f64":
        counts = (4, 0, 4, 6, 9) if shape.m == 4 else (0, 0, 17, 19, 18) if cdna4 else (0, 0, 9, 11, 18)
        return _Mfma(factors, addend, False, *counts, 0)
    passes = (group.cycles if group else 0) // _PASS_CYCLES
    same = 2 if passes == 2 else 0
    if shape.a_format == "f32":
        return _Mfma(factors, addend, False, same, 0, passes, passes + 2, passes + 2, 0)
    extra = int(cdna4 and passes != 2)
    result = passes + 3 + extra
    return _Mfma(factors, addend, True, same, passes + 1 + cdna4, passes + 1 + extra, result, result, passes - 1)
