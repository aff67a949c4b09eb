"""What MFMA instructions compute. The shape and formats come from the opcode, and the layouts from the shape."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from cusim.emulator.semantics.formats import values_of
from cusim.emulator.semantics.modifiers import require_modelled
from cusim.emulator.semantics.operands import (
    constant,
    is_register,
    lane_reader,
    modifier_value,
    modifier_values,
    rows_of,
)
from cusim.emulator.semantics.registers import LANE, LANES, Effect, Lanes, UnsupportedError, WaveState
from cusim.isa.instruction import VGPR, Instruction, Operand
from cusim.isa.matrix import FORMAT_BITS, MatrixShape, matrix_shape

_SCALE_BLOCK = 32  # values along K that share a scale
# The lane whose B each lane uses, by blgp.
_B_LANES = (LANE, LANE % 32, LANE % 32 + 32, (LANE + 16) % LANES, *(LANE % 16 + first for first in (0, 16, 32, 48)))

Matrices = Callable[[WaveState], Lanes]  # shape (blocks, rows, K)


@cache
def _input_places(size: int, depth: int, blocks: int, run: int) -> tuple[Lanes, Lanes]:
    """The lane that holds each [block, row, k] of A or B, and the value's position within that lane.

    Lanes go through the rows, then the blocks, then K. Each takes `run` values along K before the next lane's turn.
    """
    block, row, k = np.indices((blocks, size, depth))
    groups = LANES // (size * blocks)
    return row + size * (block + blocks * (k // run % groups)), k % run + run * (k // (run * groups))


@cache
def _output_places(size: int, blocks: int) -> Lanes:
    """For each [register, lane] of the result, its index in the flattened [block, row, column].

    Lanes go through the columns, and each holds four neighbouring rows in neighbouring registers.
    """
    register, lane = np.indices((blocks * size * size // LANES, LANES))
    quad = register // 4 * (LANES // size) + lane // size
    places: Lanes = (4 * quad + register % 4) * size + lane % size
    return places


def _input(operand: Operand, name: str, target: str, lane: Lanes, position: Lanes) -> Matrices:
    rows = rows_of(operand)
    bits = FORMAT_BITS[name]
    if (position.max() + 1) * bits > 32 * operand.count:
        raise UnsupportedError(f"{operand.text}, which is too few registers for {name}")
    if bits == 32:
        index, mask = position * LANES + lane, np.uint32(0xFFFF_E000 if name == "xf32" else 0xFFFF_FFFF)
        return lambda wave: (wave.v[rows].take(index) & mask).view(np.float32)
    values = values_of(name, target)
    if bits >= 8:
        in_dword, dtype = 32 // bits, np.dtype(f"u{bits // 8}")
        index = (position // in_dword * LANES + lane) * in_dword + position % in_dword
        return lambda wave: values.take(wave.v[rows].view(dtype).take(index))
    # Narrower values may straddle two registers.
    low = position * bits // 32 * LANES + lane
    high, shift = (position * bits + bits - 1) // 32 * LANES + lane, position * bits % 32

    def unpack(wave: WaveState) -> Any:
        dwords = wave.v[rows].astype(np.int64)
        return values.take((dwords.take(low) | dwords.take(high) << 32) >> shift & (1 << bits) - 1)

    return unpack


def _scaled(read: Matrices, scale: Operand, byte: int, size: int, depth: int, target: str) -> Matrices:
    lane = _input_places(size, depth, 1, _SCALE_BLOCK)[0]
    exponents, factors = lane_reader(scale), values_of("e8m0", target).astype(np.float64)
    at = 8 * byte if scale.register >= VGPR else 23  # a constant or SGPR is an f32, whose exponent is the scale
    return lambda wave: read(wave) * factors.take(exponents(wave) >> at & 0xFF).take(lane, mode="clip")


def _inputs(instruction: Instruction, target: str, shape: MatrixShape) -> list[Matrices]:
    size, depth, blocks, names = shape.m, shape.k, shape.blocks, (shape.a_format, shape.b_format)
    cbsz, blgp, run = (
        modifier_value(instruction, "cbsz"),
        modifier_value(instruction, "blgp"),
        size * depth * blocks // LANES,
    )
    operands = instruction.operands[1:3]
    if instruction.opcode.endswith("f8f6f4"):
        # A lane's 8-bit values come in two runs, each filling four registers.
        places = [_input_places(size, depth, blocks, 16 if FORMAT_BITS[name] == 8 else run) for name in names]
    else:
        lane, position = _input_places(size, depth, blocks, run)
        shared_block = (np.arange(blocks) >> cbsz << cbsz) + (modifier_value(instruction, "abid") if cbsz else 0)
        places = [(lane[shared_block], position), (_B_LANES[blgp][lane], position)]
    return [_input(operand, name, target, *place) for operand, name, place in zip(operands, names, places, strict=True)]


def bind_mfma(instruction: Instruction, target: str) -> Effect:
    shape = matrix_shape(instruction)
    if shape.sparse or FORMAT_BITS[shape.result_format] != 32:
        raise UnsupportedError("")
    require_modelled(instruction, ("cbsz", "abid", "blgp", *(("op_sel", "op_sel_hi") if shape.scaled else ())))
    size, depth, blocks = shape.m, shape.k, shape.blocks
    inputs = _inputs(instruction, target, shape)
    if shape.scaled:
        low, high = modifier_values(instruction, "op_sel"), modifier_values(instruction, "op_sel_hi")
        scales = instruction.operands[4:]
        inputs = [_scaled(inputs[n], scales[n], low[n] + 2 * high[n], size, depth, target) for n in (0, 1)]
    (a, b), places, dtype = inputs, _output_places(size, blocks), np.dtype(f"{shape.result_format[0]}4")
    result, addend = rows_of(instruction.operands[0]), instruction.operands[3]
    addend_rows = rows_of(addend) if is_register(addend) else None
    fixed = np.array([0 if addend_rows else constant(addend, 32)], np.uint32)
    if any(rows.stop - rows.start != len(places) for rows in (result, addend_rows or result)):
        raise UnsupportedError(f"accumulators that are not {len(places)} registers")

    def effect(wave: WaveState) -> None:
        products = (a(wave) @ b(wave).swapaxes(1, 2)).take(places).astype(dtype, copy=False)
        products += (wave.v[addend_rows] if addend_rows else fixed).view(dtype)
        wave.v[result] = products.view(np.uint32)  # an MFMA ignores EXEC

    return effect
