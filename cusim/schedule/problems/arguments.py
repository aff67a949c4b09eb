"""A kernel's buffers as its caller sees them: their sizes, their layouts in words, and the shuffles that make those."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from cusim.errors import InputError, suggestion
from cusim.schedule.parse.formats import FORMATS, SCALE_BLOCK
from cusim.schedule.plan.operations import Plan
from cusim.schedule.plan.tensors import Attention, Buffer, Shape, TileRoute
from cusim.schedule.targets.target import NVIDIA

Bytes = NDArray[np.uint8]


def argument_bytes(plan: Plan) -> dict[str, int]:
    """In the kernel's order, with the output last. A sketch's buffers share `a` and `b`, and it leaves `c` alone."""
    sizes = dict.fromkeys("abc", 0) if plan.size is None else {}
    for tensor in plan.tensors:
        sizes[tensor.argument] = max(tensor.size, sizes.get(tensor.argument, 0))
    return sizes


def purpose(plan: Plan) -> str:
    """What a plan's kernel computes, as a phrase."""
    size, types = plan.size, f"{plan.dtype} to {plan.output}"
    if isinstance(size, Attention):
        return f"O = softmax(Q K^T / sqrt({size.head_size})) V{' under a causal mask' * size.causal}, {types}"
    assert size
    if plan.tile is None:
        return f"C[{size.m}, {size.n}], the sum of the parts of K, in {plan.output}"
    product = f"C[{size.m}, {size.n}] = A[{size.m}, {size.k}] x B[{size.n}, {size.k}]^T, {types}"
    return f"{product}, as {plan.grid.constants['SPLITS']} partial sums for a second kernel" if plan.then else product


def layouts(plan: Plan) -> dict[str, str]:
    """How each argument lies in memory."""
    size, texts = plan.size, {}
    for tensor in plan.tensors if size else ():
        if isinstance(size, Attention):
            heads = size.kv_heads if tensor.name in "KV" else size.heads
            shape = [size.batch, heads, size.sequence, size.head_size]
        elif tensor.argument in ("c", "partials"):
            assert size
            shape = [tensor.size // tensor.format.bytes(size.m * size.n)] * (tensor.argument != "c") + [size.m, size.n]
        else:
            assert size
            shape = [size["AB".index(tensor.name[-1])], size.k // (SCALE_BLOCK if len(tensor.name) > 1 else 1)]
        texts[tensor.argument] = f"{tensor.format.name}{shape}, row-major" + ", the even one of two in the low bits" * (
            tensor.format.bits == 4
        )
    for name, buffer in _shuffled(plan).items():
        moves = "; then ".join(f"reshape{shape}.transpose{axes}" for shape, axes in _moves(plan, buffer))
        padded = f"; then pad each [:, :, part] to {buffer.part_bytes} bytes" * (buffer.route is TileRoute.SCALES)
        texts[name] += (
            f", shuffled: take the rows of each tile, where the last ends at the edge; as bytes, {moves}{padded}"
        )
    return texts


def _shuffled(plan: Plan) -> dict[str, Buffer]:
    """The buffers of the arguments that are not plain matrices."""
    buffers = (
        each
        for each in plan.buffers
        if each.route is TileRoute.SCALES or (each.route is TileRoute.ROWS and not each.stages)
    )
    return {plan.tensor(buffer.name).argument: buffer for buffer in buffers}


def _moves(plan: Plan, buffer: Buffer) -> list[tuple[tuple[int, ...], tuple[int, ...]]]:
    """Shapes and orders of axes that bring each lane's bytes together, in the order in which the waves take them."""
    lanes, steps = plan.machine.unit.lanes, plan.grid.constants["STEPS"]
    data = next(each for each in plan.buffers if each.name == buffer.name[-1])
    groups = lanes // data.block_rows
    if buffer is data:
        pieces = steps * data.row_bytes // (groups * 16)
        if plan.target is NVIDIA:  # as ldmatrix deals them
            return [((-1, data.block_rows // 8, 8, pieces, groups, 4, 4), (0, 3, 2, 5, 4, 1, 6))]
        return [((-1, data.block_rows, pieces, groups, 16), (0, 2, 3, 1, 4))]
    deep = data.row_bytes // FORMATS[plan.dtype].bytes(plan.mfma.k) // data.k_slices
    rows = (-1, data.parts * data.waves, data.blocks, data.block_rows)
    words = data.waves * data.k_slices * data.blocks * deep // buffer.width
    return [
        ((*rows, steps, data.k_slices, deep, groups), (0, 4, 1, 5, 2, 6, 7, 3)),
        ((-1, steps, data.parts, words, buffer.width, lanes), (0, 1, 2, 3, 5, 4)),
    ]


def shuffle(plan: Plan, argument: str, array: NDArray[Any]) -> Bytes:
    """The bytes that the kernel takes as an argument, from the plain row-major tensor."""
    sizes, buffers = argument_bytes(plan), _shuffled(plan)
    if argument not in sizes:
        raise InputError(f"the kernel has no argument '{argument}'. {suggestion(argument, sizes)}")
    plain, buffer = np.ascontiguousarray(array).reshape(-1).view(np.uint8), buffers.get(argument)
    size, wanted = plan.size, sizes[argument]
    if buffer and isinstance(size, Shape):
        side = "AB".index(buffer.name[-1])
        wanted = size[side] * (
            size.k // SCALE_BLOCK if buffer.route is TileRoute.SCALES else FORMATS[plan.dtype].bytes(size.k)
        )
    if plain.size != wanted:
        plainly = layouts(plan).get(argument, "any bytes").partition(", shuffled")[0]
        raise InputError(f"`{argument}` has {plain.size:,} bytes, and must have {wanted:,}: {plainly}.")
    if buffer is None:
        return plain
    assert isinstance(size, Shape)
    assert plan.tile
    count, high = size[side], plan.tile[side]
    starts = np.minimum(np.arange(0, count, high), max(count - high, 0))
    moved = plain.reshape(count, -1)[np.minimum(starts[:, None] + np.arange(high), count - 1)]
    for shape, axes in _moves(plan, buffer):
        moved = moved.reshape(shape).transpose(axes)
    if buffer.route is TileRoute.SCALES:
        moved = moved.reshape(*moved.shape[:3], -1)
        moved = np.pad(moved, [(0, 0)] * 3 + [(0, buffer.part_bytes - moved.shape[3])])
    return np.ascontiguousarray(moved).reshape(-1)
