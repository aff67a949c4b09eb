"""Where each lane of a memory or LDS instruction points."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from cusim.emulator.semantics.operands import Reader, lane_reader, modifier_value, row_of, scalar_reader
from cusim.emulator.semantics.registers import DWORD, LANE, LANES, Lanes, UnsupportedError, WaveState
from cusim.isa.instruction import M0, VGPR, Instruction, Kind, Operand

# Compilers switch a lane off by sending it this far beyond any LDS; the hardware drops such an access.
DROPPED_LDS = 1 << 24


class LdsPlace(NamedTuple):
    """LDS addresses are one register's value, plus fixed offsets of shape (addresses per lane, 1 or lanes)."""

    register: int
    offsets: Lanes
    size: int  # bytes at each address

    def addresses(self, wave: WaveState) -> Lanes:
        """Shape (addresses per lane, lanes)."""
        base = wave.s[M0] if self.register == M0 else wave.v[self.register - VGPR]
        addresses: Lanes = base + self.offsets & DWORD
        return addresses


class MemoryPlace(NamedTuple):
    """Addresses in global memory or, for scratch instructions, within the lane's own scratch."""

    registers: tuple[int, ...]  # that the addresses depend on
    # An int64 address for each lane, and for a buffer the bytes from there to the end of its range.
    locate: Callable[[WaveState], tuple[Lanes, Lanes | None]]
    data: Operand | None  # what a store or an atomic sends


def lds_place(instruction: Instruction) -> LdsPlace:
    opcode, width, offset = instruction.opcode, instruction.width, modifier_value(instruction, "offset")
    if instruction.kind is Kind.LOAD_LDS or "addtid" in opcode:
        return LdsPlace(M0, offset + LANE[None] * (16 if width > 4 else 4), max(width, 4))
    register = VGPR + row_of(instruction.operands[bool(instruction.writes)])
    if not opcode.startswith(("ds_read2", "ds_write2")):
        return LdsPlace(register, np.array([[offset]]), width)
    step = width // 2 * (64 if "st64" in opcode else 1)
    return LdsPlace(
        register, np.array([[modifier_value(instruction, f"offset{n}") * step] for n in (0, 1)]), width // 2
    )


def _registers(*operands: Operand) -> tuple[int, ...]:
    return tuple(operand.register + n for operand in operands for n in range(operand.count))


def _buffer_place(instruction: Instruction) -> MemoryPlace:
    *data, vector, descriptor, scalar = instruction.operands
    first, offset, extra = descriptor.register, modifier_value(instruction, "offset"), scalar_reader(scalar)
    if not 0 <= first < VGPR or descriptor.count != 4:
        raise UnsupportedError(f"{descriptor.text} in place of a descriptor")
    indexed = "idxen" in instruction.modifiers
    index_row = row_of(vector) if indexed else 0
    no_offset = np.zeros(LANES, np.uint32)
    row = row_of(vector) + indexed if "offen" in instruction.modifiers else None

    def locate(wave: WaveState) -> tuple[Lanes, Lanes]:
        low, high, records = wave.s[first : first + 3]
        offsets = ((no_offset if row is None else wave.v[row]) + (offset & DWORD)).astype(np.int64)
        base = (low | (high & 0xFFFF) << 32) + extra(wave)  # the range check does not see the scalar offset
        if not indexed:
            return base + offsets, records - offsets
        index = wave.v[index_row].astype(np.int64)
        return base + offsets + index * (high >> 16 & 0x3FFF), np.where(index < records, DWORD, 0)

    return MemoryPlace((first, first + 1, *_registers(vector, scalar)), locate, data[0] if data else None)


def _unsigned(operand: Operand) -> Reader:
    read = lane_reader(operand, 64 if operand.count == 2 else 32)
    return lambda wave: read(wave).astype(np.int64)


def memory_place(instruction: Instruction) -> MemoryPlace:
    if instruction.opcode.startswith("buffer_"):
        return _buffer_place(instruction)
    vector, *rest = instruction.operands[instruction.kind is Kind.LOAD :]
    scalar = Operand("off") if instruction.opcode.startswith("flat_") else rest.pop()
    lanes, base = _unsigned(vector), _unsigned(scalar)
    offset = np.full(LANES, modifier_value(instruction, "offset"))

    def locate(wave: WaveState) -> tuple[Lanes, None]:
        return lanes(wave) + base(wave) + offset, None

    return MemoryPlace(_registers(vector, scalar), locate, rest[0] if rest else None)


def scalar_place(instruction: Instruction) -> tuple[tuple[int, ...], Callable[[WaveState], int]]:
    """The registers that a scalar load's address depends on, and the address."""
    _, base, extra = instruction.operands
    first, read, offset = base.register, scalar_reader(extra), modifier_value(instruction, "offset")
    high = 0xFFFF if base.count == 4 else DWORD
    if isinstance(extra.value, int):  # an immediate is signed
        offset, read = offset + extra.value, lambda _: 0

    def address(wave: WaveState) -> int:
        return (wave.s[first] | (wave.s[first + 1] & high) << 32) + read(wave) + offset & ~3

    return (first, first + 1, *_registers(extra)), address
