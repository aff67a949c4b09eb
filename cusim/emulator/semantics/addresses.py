"""Where each lane of a memory or LDS instruction points."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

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
    m0_mask: int = 0xFFFF  # the bits of m0 that count, where that is the register

    def addresses(self, wave: WaveState) -> Lanes:
        """Shape (addresses per lane, lanes)."""
        base = wave.s[M0] & self.m0_mask if self.register == M0 else wave.v[self.register - VGPR]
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
        mask = 0xFFFF if "addtid" in opcode else 0x3_FFFF
        return LdsPlace(M0, offset + LANE[None] * (16 if width > 4 else 4), max(width, 4), mask)
    register = VGPR + row_of(instruction.operands[bool(instruction.writes)])
    if not opcode.startswith(("ds_read2", "ds_write2", "ds_wrxchg2")):
        return LdsPlace(register, np.array([[offset]]), width)
    step = width // 2 * (64 if "st64" in opcode else 1)
    return LdsPlace(
        register, np.array([[modifier_value(instruction, f"offset{n}") * step] for n in (0, 1)]), width // 2
    )


def _registers(*operands: Operand) -> tuple[int, ...]:
    return tuple(operand.register + n for operand in operands for n in range(operand.count))


def buffer_addresses(
    descriptor: Sequence[Any], index: Lanes | None, offset: Lanes, scalar_offset: Any
) -> tuple[Lanes, Lanes]:
    """The address of each lane of a buffer access, and the bytes from there to the end of its range.

    `descriptor` is its four dwords, and `index` is None without idxen. All are integers or int64 arrays that broadcast,
    with the lanes last.
    """
    low, high, records, flags = descriptor
    base, stride, data_format = (low | (high & 0xFFFF) << 32) + scalar_offset, high >> 16 & 0x3FFF, flags >> 15 & 15
    adds_lane, is_swizzled = flags >> 23 & 1, high >> 31
    # The guide leaves the scalar offset out of the range check, but AMD's own kernels rely on its being counted.
    in_range = (records - scalar_offset - offset) * (data_format != 0)  # format 0 marks an unbound buffer
    if index is None and not np.any(adds_lane | is_swizzled):
        return base + offset, in_range
    if index is not None:
        in_range = np.where(stride != 0, DWORD * ((index < records) & (data_format != 0)), in_range)
    record = (0 if index is None else index) + adds_lane * LANE
    stride = stride | adds_lane * data_format << 14
    # Swizzling interleaves the dwords of 8, 16, 32 or 64 neighbouring records.
    group = 8 << (flags >> 21 & 3)
    swizzled = (record // group * stride + (offset & ~3)) * group + record % group * 4 + offset % 4
    return base + np.where(is_swizzled, swizzled, record * stride + offset), np.where(adds_lane, DWORD, in_range)


def _buffer_place(instruction: Instruction) -> MemoryPlace:
    *data, vector, descriptor, scalar = instruction.operands
    first, offset, extra = descriptor.register, modifier_value(instruction, "offset"), scalar_reader(scalar)
    if not 0 <= first < VGPR or descriptor.count != 4:
        raise UnsupportedError(f"{descriptor.text} in place of a descriptor")
    index_row = row_of(vector) if "idxen" in instruction.modifiers else None
    row = row_of(vector) + (index_row is not None) if "offen" in instruction.modifiers else None
    no_offset = np.zeros(LANES, np.uint32)

    def locate(wave: WaveState) -> tuple[Lanes, Lanes]:
        offsets = ((no_offset if row is None else wave.v[row]) + (offset & DWORD)).astype(np.int64)
        index = None if index_row is None else wave.v[index_row].astype(np.int64)
        return buffer_addresses(wave.s[first : first + 4], index, offsets, extra(wave))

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
        return (wave.s[first] & ~3 | (wave.s[first + 1] & high) << 32) + (read(wave) & ~3) + (offset & ~3)

    return (first, first + 1, *_registers(extra)), address
