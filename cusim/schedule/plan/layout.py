"""Where each byte goes: from the matrices to LDS, from LDS to fragments, and from accumulators to C.

Lane l of a fragment holds row `l % block_rows`, and the lanes beyond `block_rows` take the next bytes of the row. On
AMD that is not always the order of k that the MFMA defines, but A and B are permuted alike, so the sum is the same.
"""

from functools import cache
from typing import NamedTuple

from msgspec.structs import replace

from cusim.machine.banks import lds_form
from cusim.machine.description import Machine
from cusim.schedule.plan.index import LANE, WAVE, ZERO, Index
from cusim.schedule.plan.operations import LdsBuffer, Shape, TensorAddress
from cusim.schedule.targets.target import target_of


class Piece(NamedTuple):
    """What one instruction of each of several waves moves towards LDS. `offset` counts from the start of a stage."""

    source: TensorAddress
    lds: Index
    offset: int


class Corner(NamedTuple):
    """Where `width` accumulator registers from `first` lie in the block of one MFMA."""

    first: int
    width: int
    row: Index
    row_offset: int
    column: Index
    column_offset: int


def swizzled(buffer: LdsBuffer, machine: Machine, granule: int) -> LdsBuffer:
    """With the simplest swizzle that gives its reads the fewest conflicts and keeps `granule` bytes whole."""
    form = lds_form(machine.lds, target_of(machine).read_forms[buffer.width])
    slots = max(form.banks * machine.lds.bank_bytes // buffer.width, 1)
    row_slots, whole = buffer.row_bytes // buffer.width, max(granule // buffer.width, 1)
    rows, mask = _best_swizzle(machine.lds.phases[form.phases], slots, row_slots, buffer.block_rows, whole)
    return replace(buffer, swizzle_rows=rows, swizzle_mask=mask)


@cache
def _best_swizzle(
    phases: tuple[tuple[int, ...], ...], slots: int, row_slots: int, block_rows: int, whole: int
) -> tuple[int, int]:
    """A slot is one lane's bytes; the banks hold `slots` of them side by side."""

    def cycles(swizzle: tuple[int, int]) -> int:
        rows, mask = swizzle
        total = 0
        for lanes in phases:
            taken = [
                (lane % block_rows * row_slots + (lane // block_rows ^ (lane % block_rows // rows & mask))) % slots
                for lane in lanes
            ]
            total += max(map(taken.count, taken))
        return total

    # The pattern must repeat with each block of rows, so that one address register serves all blocks.
    choices = [
        (1 << shift, mask)
        for mask in range(0, min(row_slots, slots), whole)
        for shift in range(block_rows.bit_length())
        if 1 << (shift + mask.bit_length()) <= block_rows
    ]
    return min(choices, key=cycles)


def _swizzle_bits(buffer: LdsBuffer, row: Index) -> Index:
    """What the swizzle XORs into the byte columns of a row."""
    return ((row // buffer.swizzle_rows) & buffer.swizzle_mask) * buffer.width


def piece_count(buffer: LdsBuffer, piece_bytes: int, sharers: range, wave: int) -> int:
    """How many pieces of one part fall to a wave, when they are dealt to `sharers` in turn."""
    return len(range(wave - sharers.start, buffer.part_bytes // piece_bytes, len(sharers)))


def _place(buffer: LdsBuffer, start: int, width: int, lanes: int, sharers: range) -> tuple[Index, int, Index]:
    """The row, a constant to add to it, and the column, of bytes dealt to lanes in order from byte `start` on."""
    period = (buffer.swizzle_rows << buffer.swizzle_mask.bit_length()) * buffer.row_bytes
    thread = (WAVE - sharers.start) * lanes + LANE + start % period // width
    per_row = buffer.row_bytes // width
    return thread // per_row, (start - start % period) // buffer.row_bytes, thread % per_row * width


def _start(buffer: LdsBuffer, part: int, turn: int, piece_bytes: int, sharers: range) -> int:
    return part * buffer.part_bytes + turn * len(sharers) * piece_bytes


@cache
def direct_piece(buffer: LdsBuffer, part: int, turn: int, width: int, lanes: int, sharers: range) -> Piece:
    """A load straight to LDS cannot scatter, so its lanes take the swizzled bytes of the matrix instead."""
    start = _start(buffer, part, turn, lanes * width, sharers)
    row, row_offset, column = _place(buffer, start, width, lanes, sharers)
    source = TensorAddress(row, row_offset, column ^ _swizzle_bits(buffer, row))
    return Piece(source, (WAVE - sharers.start) * (lanes * width), start)


@cache
def staged_piece(buffer: LdsBuffer, part: int, turn: int, width: int, lanes: int, sharers: range, byte: int) -> Piece:
    """A load to registers, and where the bytes from `byte` of each lane are written."""
    row, row_offset, column = _place(buffer, _start(buffer, part, turn, lanes * width, sharers), width, lanes, sharers)
    lds = row * buffer.row_bytes + ((column + byte) ^ _swizzle_bits(buffer, row))
    return Piece(TensorAddress(row, row_offset, column), lds, row_offset * buffer.row_bytes)


@cache
def fragment_address(buffer: LdsBuffer, first_row: Index, read: int, lanes: int) -> Index:
    """The LDS bytes, from the start of a part, of a wave's `read`-th read along its first block of rows."""
    row = LANE % buffer.block_rows
    column = LANE // buffer.block_rows * buffer.width + read * (lanes // buffer.block_rows) * buffer.width
    return (first_row + row) * buffer.row_bytes + (column ^ _swizzle_bits(buffer, row))


def corners(mfma: Shape, lanes: int) -> list[Corner]:
    """How an MFMA's result lies in its registers, in runs of neighbouring columns."""
    if mfma.m != mfma.n:  # mma.sync
        return [Corner(2 * half, 2, LANE // 4, 8 * half, LANE % 4 * 2, 0) for half in range(mfma.m // 8)]
    across = 4 * lanes // mfma.m
    row, column = LANE % mfma.m, LANE // mfma.m * 4
    return [Corner(4 * run, 4, row, 0, column, across * run) for run in range(mfma.n // across)]


def wave_place(grid: tuple[int, int], computing: range) -> tuple[Index, Index]:
    """A wave's row and column in the wave grid."""
    rank = WAVE - computing.start
    return rank // grid[1] if grid[0] > 1 else ZERO, rank % grid[1]
