"""The wait states round an MFMA, which the hardware does not interlock.

The counts are those of the CDNA3 and CDNA4 ISA guides. One instruction is one wait state and `s_nop N` is N + 1.
"""

from collections.abc import Iterator
from typing import NamedTuple

from cusim.check.counters import CounterTable, counter_table, register_mask
from cusim.isa.hazards import EXEC_WRITE_TO_MFMA, VALU_WRITE_TO_MFMA, MfmaWaits, mfma_waits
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
    xdl: bool
    waits: MfmaWaits


def find_hazards(steps: list[int], counters: CounterTable, machine: Machine) -> Iterator[Hazard]:
    """Hazards along one path. After each, the path goes on as if it had been mended."""
    code = counters.code
    mfmas = {index: _mfma(code[index], machine) for index in set(steps) if code[index].kind == Kind.MFMA}
    reach = max((max(mfma.waits.result, mfma.waits.stored) for mfma in mfmas.values()), default=0)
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
            if user is None or now - then >= EXEC_WRITE_TO_MFMA:
                continue
            rules = [(VALU_WRITE_TO_MFMA, made & reads, "reads"), (EXEC_WRITE_TO_MFMA, made & _EXEC, "runs under")]
        elif not (made | maker.addend) & live:
            continue
        elif user is None:
            in_memory = counters.code[index].kind not in VECTOR_KINDS
            rules = [
                (maker.waits.stored if in_memory else maker.waits.result, made & reads & live, "reads"),
                (maker.waits.result, made & writes & live, "overwrites"),
                (maker.waits.addend_overwritten, maker.addend & writes, "overwrites"),
            ]
        else:
            partly = maker.waits.xdl_addend if user.xdl else maker.waits.other_addend
            rules = [
                (
                    maker.waits.same_addend if made == user.addend else partly,
                    made & user.addend & live,
                    "accumulates onto",
                ),
                (maker.waits.result, made & user.factors & live, "multiplies"),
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
    waits = mfma_waits(shape, (group.cycles if group else 0) // _PASS_CYCLES, machine.target)
    return _Mfma(factors, addend, shape.a_format not in ("f32", "f64"), waits)
