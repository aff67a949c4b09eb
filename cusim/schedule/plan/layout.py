"""Where each byte goes: from tensors to LDS, from LDS to fragments, and from accumulators to the output.

Lane l of a fragment holds row `l % block_rows`, and the lanes beyond `block_rows` take the next bytes of the row. On
AMD that is not always the order of k that the MFMA defines, but A and B are permuted alike, so the sum is the same.
"""

from collections import Counter
from functools import cache
from typing import NamedTuple

from msgspec.structs import replace

from cusim.isa.decode import targets_with
from cusim.isa.opcodes import is_nvidia
from cusim.machine.banks import lds_form
from cusim.machine.description import Machine
from cusim.schedule.plan.index import LANE, WAVE, ZERO, Index
from cusim.schedule.plan.operations import TensorAddress
from cusim.schedule.plan.tensors import Buffer, Shape, TileRoute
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


def swizzled(buffer: Buffer, machine: Machine, granule: int) -> Buffer:
    """With the simplest swizzle that gives its reads the fewest conflicts and keeps `granule` bytes whole."""
    lanes, width = machine.unit.lanes, buffer.width
    row, column, period, units = (
        LANE % buffer.block_rows,
        LANE // buffer.block_rows * (buffer.run or width),
        buffer.block_rows,
        [width],
    )
    if buffer.route is TileRoute.COLUMNS:
        reads = column_reads(buffer, machine)
        row, column, period, width, units = reads.row, reads.column, reads.keys, max(reads.width, 8), [16, 32, 64]
    form = lds_form(machine.lds, target_of(machine).read_forms[width])
    banks = form.banks * machine.lds.bank_bytes
    # The pattern must repeat with each block of rows, so that one address register serves all blocks.
    choices = tuple(
        (1 << shift, mask, unit)
        for unit in units
        for mask in range(0, max(min(buffer.row_bytes, banks) // unit, 1), max(granule // unit, 1))
        for shift in range(period.bit_length())
        if 1 << (shift + mask.bit_length()) <= period
    )
    phases = machine.lds.phases[form.phases]
    rows, mask, unit = _best_swizzle(choices, phases, banks, buffer.row_bytes, row, column, lanes)
    return replace(buffer, swizzle_rows=rows, swizzle_mask=mask, swizzle_bytes=unit)


@cache
def _best_swizzle(
    choices: tuple[tuple[int, int, int], ...],
    phases: tuple[tuple[int, ...], ...],
    bank_bytes: int,
    row_bytes: int,
    row: Index,
    column: Index,
    lanes: int,
) -> tuple[int, int, int]:
    places = list(zip(row.at(0, lanes).tolist(), column.at(0, lanes).tolist(), strict=True))

    def cycles(swizzle: tuple[int, int, int]) -> int:
        rows, mask, unit = swizzle
        banks = [(row * row_bytes + (column ^ (row // rows & mask) * unit)) % bank_bytes for row, column in places]
        return sum(max(Counter(banks[lane] for lane in phase).values()) for phase in phases)

    return min(choices, key=cycles)


class ColumnReads(NamedTuple):
    """How a wave reads columns of a tile: each lane ends with the rows whose scores it holds, four at a time.

    One read covers `keys` rows and `span` bytes of each. Where LDS cannot transpose, it takes four reads to do so,
    each a row further down, and the wave picks each column's elements out of them.
    """

    row: Index
    column: Index
    keys: int
    span: int
    width: int
    transposed: bool


@cache
def _column_reads(block_rows: int, row_bytes: int, lanes: int, target: str) -> ColumnReads:
    if is_nvidia(target):
        return ColumnReads(LANE % 16, LANE // 16 * 16, 16, 32, 16, True)
    group, keys = LANE // block_rows * 4, lanes // block_rows * 4
    if target in targets_with("ds_read_b64_tr_b16"):
        column = LANE % block_rows // 16 * 32 + LANE % 4 * 8
        return ColumnReads(group + LANE % 16 // 4, column, keys, 2 * block_rows, 8, True)
    width = min(row_bytes // block_rows, 8)
    return ColumnReads(group, LANE % block_rows * width, keys, width * block_rows, width, False)


def column_reads(buffer: Buffer, machine: Machine) -> ColumnReads:
    return _column_reads(buffer.block_rows, buffer.row_bytes, machine.unit.lanes, machine.target)


@cache
def column_address(buffer: Buffer, reads: ColumnReads, row: int, span: int) -> tuple[Index, int]:
    """The LDS bytes, from the start of a part, of a read from a `row` and in its `span`-th run of columns."""
    if not buffer.swizzle_mask:
        return reads.row * buffer.row_bytes + reads.column, row * buffer.row_bytes + span * reads.span
    whole, within = divmod(span * reads.span, buffer.swizzle_bytes << buffer.swizzle_mask.bit_length())
    own = reads.row + row % reads.keys
    constant = (row - row % reads.keys) * buffer.row_bytes + whole * (
        buffer.swizzle_bytes << buffer.swizzle_mask.bit_length()
    )
    return own * buffer.row_bytes + ((reads.column + within) ^ _swizzle_bits(buffer, own)), constant


def _swizzle_bits(buffer: Buffer, row: Index) -> Index:
    """What the swizzle XORs into the byte columns of a row."""
    return ((row // buffer.swizzle_rows) & buffer.swizzle_mask) * buffer.swizzle_bytes


def piece_count(buffer: Buffer, piece_bytes: int, sharers: range, wave: int) -> int:
    """How many pieces of one part fall to a wave, when they are dealt to `sharers` in turn."""
    return len(range(wave - sharers.start, buffer.part_bytes // piece_bytes, len(sharers)))


def _place(buffer: Buffer, start: int, width: int, lanes: int, sharers: range) -> tuple[Index, int, Index]:
    """The row, a constant to add to it, and the column, of bytes dealt to lanes in order from byte `start` on."""
    period = (buffer.swizzle_rows << buffer.swizzle_mask.bit_length()) * buffer.row_bytes
    thread = (WAVE - sharers.start) * lanes + LANE + start % period // width
    per_row = buffer.row_bytes // width
    return thread // per_row, (start - start % period) // buffer.row_bytes, thread % per_row * width


def _start(buffer: Buffer, part: int, turn: int, piece_bytes: int, sharers: range) -> int:
    return part * buffer.part_bytes + turn * len(sharers) * piece_bytes


@cache
def direct_piece(buffer: Buffer, part: int, turn: int, width: int, lanes: int, sharers: range) -> Piece:
    """A load straight to LDS cannot scatter, so its lanes take the swizzled bytes of the matrix instead."""
    start = _start(buffer, part, turn, lanes * width, sharers)
    row, row_offset, column = _place(buffer, start, width, lanes, sharers)
    source = TensorAddress(row, row_offset, column ^ _swizzle_bits(buffer, row))
    return Piece(source, (WAVE - sharers.start) * (lanes * width), start)


@cache
def staged_piece(buffer: Buffer, part: int, turn: int, width: int, lanes: int, sharers: range, byte: int) -> Piece:
    """A load to registers, and where the bytes from `byte` of each lane are written."""
    row, row_offset, column = _place(buffer, _start(buffer, part, turn, lanes * width, sharers), width, lanes, sharers)
    lds = row * buffer.row_bytes + ((column + byte) ^ _swizzle_bits(buffer, row))
    return Piece(TensorAddress(row, row_offset, column), lds, row_offset * buffer.row_bytes)


@cache
def fragment_address(buffer: Buffer, first_row: Index, read: int, lanes: int) -> Index:
    """The LDS bytes, from the start of a part, of a wave's `read`-th read along its first block of rows."""
    row, run = LANE % buffer.block_rows, buffer.run or buffer.width
    whole, within = divmod(read * buffer.width, run)
    column = LANE // buffer.block_rows * run + (whole * (lanes // buffer.block_rows) * run + within)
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
