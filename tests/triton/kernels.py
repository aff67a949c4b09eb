"""Triton kernels in the styles that people write, each with a call of it."""

import triton
import triton.language as tl
from triton.experimental import gluon
from triton.experimental.gluon import language as gl

from cusim import tensor


def tile(m, n, k, warps=4, stages=2, **more):
    return triton.Config({"BM": m, "BN": n, "BK": k, **more}, num_warps=warps, num_stages=stages)


@triton.heuristics({"EVEN_K": lambda args: args["K"] % (args["BK"] * args["SPLIT"]) == 0})
@triton.jit
def matmul(
    a, b, c, M, N, K, a_row, a_depth, b_depth, b_column, c_row, scale,
    BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, EVEN_K: tl.constexpr,
    GROUP_M: tl.constexpr = 4, SPLIT: tl.constexpr = 1,
):  # fmt: skip
    """Any sizes and strides, tiles in bands, and parts of K that are summed with atomics."""
    tl.static_assert(BK >= 16, "BK is too small")
    across = GROUP_M * tl.cdiv(N, BN)
    top = tl.program_id(0) // across * GROUP_M
    height, within = min(tl.cdiv(M, BM) - top, GROUP_M), tl.program_id(0) % across
    rows = (top + within % height) * BM + tl.arange(0, BM)
    columns = within // height * BN + tl.arange(0, BN)
    depth = tl.program_id(1) * BK + tl.arange(0, BK)
    left = a + (rows % M)[:, None] * a_row + depth[None, :] * a_depth
    right = b + depth[:, None] * b_depth + (columns % N)[None, :] * b_column
    total = tl.zeros((BM, BN), tl.float32)
    for first in range(0, K, BK * SPLIT):
        if EVEN_K:
            total = tl.dot(tl.load(left), tl.load(right), total)
        else:
            inside = depth < K - first
            total = tl.dot(tl.load(left, inside[None, :], 0.0), tl.load(right, inside[:, None], 0.0), total)
        left += BK * SPLIT * a_depth
        right += BK * SPLIT * b_depth
    out, inside = c + rows[:, None] * c_row + columns[None, :], (rows < M)[:, None] & (columns < N)[None, :]
    if SPLIT == 1:
        tl.store(out, (total * scale).to(c.dtype.element_ty), inside)
    else:
        tl.atomic_add(out, (total * scale).to(c.dtype.element_ty), inside, sem="relaxed")


def matmul_call(m, n, k, dtype="fp16", out="fp16", transposed=True):
    a, b = tensor((m, k), dtype), tensor((n, k), dtype).T if transposed else tensor((k, n), dtype)

    def grid(meta):
        return triton.cdiv(m, meta["BM"]) * triton.cdiv(n, meta["BN"]), meta["SPLIT"]

    return grid, [a, b, tensor((m, n), out), m, n, k, *a.stride(), *b.stride(), n, 1.0]


@triton.jit
def attention(q, k, v, out, length, scale, BM: tl.constexpr, BN: tl.constexpr, D: tl.constexpr, CAUSAL: tl.constexpr):
    """One head for each program_id(1). A causal one stops at the diagonal."""
    head, features = tl.program_id(1).to(tl.int64) * length * D, tl.arange(0, D)
    rows = tl.program_id(0) * BM + tl.arange(0, BM)
    queries = tl.load(q + head + rows[:, None] * D + features[None, :], (rows < length)[:, None])
    peak, weight = tl.full((BM,), float("-inf"), tl.float32), tl.zeros((BM,), tl.float32)
    total = tl.zeros((BM, D), tl.float32)
    for first in range(0, (tl.program_id(0) + 1) * BM if CAUSAL else length, BN):
        keys = first + tl.arange(0, BN)
        scores = tl.dot(queries, tl.load(k + head + keys[None, :] * D + features[:, None])) * scale
        if CAUSAL:
            scores = tl.where(keys[None, :] <= rows[:, None], scores, float("-inf"))
        new_peak = tl.maximum(peak, tl.max(scores, 1))
        shares, decay = tl.exp2(scores - new_peak[:, None]), tl.exp2(peak - new_peak)
        weight, peak = weight * decay + tl.sum(shares, 1), new_peak
        values = tl.load(v + head + keys[:, None] * D + features[None, :])
        total = tl.dot(shares.to(values.dtype), values, total * decay[:, None])
    result = (total / weight[:, None]).to(out.dtype.element_ty)
    tl.store(out + head + rows[:, None] * D + features[None, :], result, (rows < length)[:, None])


def attention_call(heads, length, size, causal):
    tensors = dict.fromkeys(("q", "k", "v", "out"), tensor((heads, length, size), "bf16"))
    args = tensors | {"length": length, "scale": 0.1, "D": size, "CAUSAL": causal}
    return lambda meta: (triton.cdiv(length, meta["BM"]), heads), args


@triton.jit
def softmax(x, y, rows, columns, BLOCK: tl.constexpr):
    """Persistent: each workgroup takes every num_programs-th row."""
    for row in tl.range(tl.program_id(0), rows, tl.num_programs(0)):
        at = tl.arange(0, BLOCK)
        values = tl.load(x + row * columns + at, at < columns, float("-inf")).to(tl.float32)
        powers = tl.exp(values - tl.max(values))
        tl.store(y + row * columns + at, powers / tl.sum(powers), at < columns)


@triton.jit
def layer_norm(x, y, weights, bias, columns, epsilon, BLOCK: tl.constexpr):
    """One row for each workgroup, in two passes."""
    start = tl.program_id(0) * columns
    sums, squares = tl.zeros((BLOCK,), tl.float32), tl.zeros((BLOCK,), tl.float32)
    for first in range(0, columns, BLOCK):
        at = first + tl.arange(0, BLOCK)
        values = tl.load(x + start + at, at < columns, 0.0).to(tl.float32)
        sums, squares = sums + values, squares + values * values
    mean = tl.sum(sums) / columns
    scale = 1 / tl.sqrt(tl.sum(squares) / columns - mean * mean + epsilon)
    for first in range(0, columns, BLOCK):
        at = first + tl.arange(0, BLOCK)
        values = (tl.load(x + start + at, at < columns) - mean) * scale * tl.load(weights + at, at < columns)
        if bias is not None:
            values += tl.load(bias + at, at < columns)
        tl.store(y + start + at, values, at < columns)


@triton.jit
def copy_tiles(source, target, sizes, BLOCK: tl.constexpr):
    """Takes descriptors and a tuple, each of which becomes several arguments."""
    tl.static_assert(source.block_shape[0] == BLOCK)
    tl.static_assert(tl.target_info.is_hip())
    for column in range(0, sizes[1], BLOCK):
        place = [tl.program_id(0) * BLOCK, column]
        target.store(place, source.load(place))


@gluon.jit
def reverse(x, y, count, BLOCK: gl.constexpr):
    """Turns blocks round by way of LDS."""
    layout: gl.constexpr = gl.BlockedLayout([4], [64], [gl.num_warps()], [0])
    other: gl.constexpr = gl.BlockedLayout([1], [64], [gl.num_warps()], [0])
    shared = gl.allocate_shared_memory(gl.float32, [BLOCK], gl.SwizzledSharedLayout(1, 1, 1, [0]))
    for first in range(gl.program_id(0) * BLOCK, count, gl.num_programs(0) * BLOCK):
        shared.store(gl.load(x + first + gl.arange(0, BLOCK, layout)))
        gl.store(y + first + BLOCK - 1 - gl.arange(0, BLOCK, other), shared.load(other))
