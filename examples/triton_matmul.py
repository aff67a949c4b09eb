"""A plain Triton matrix product, for the manual's examples."""

import triton
import triton.language as tl


@triton.jit
def matmul(a, b, c, M, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    """C = A x B^T for row-major matrices, whose sizes are multiples of the tile's. The grid is (M / BM, N / BN)."""
    rows = tl.program_id(0) * BM + tl.arange(0, BM)
    columns = tl.program_id(1) * BN + tl.arange(0, BN)
    depth = tl.arange(0, BK)
    left, right = a + rows[:, None] * K + depth[None, :], b + columns[None, :] * K + depth[:, None]
    total = tl.zeros((BM, BN), tl.float32)
    for _ in range(0, K, BK):
        total = tl.dot(tl.load(left), tl.load(right), total)
        left, right = left + BK, right + BK
    tl.store(c + rows[:, None] * N + columns[None, :], total.to(c.dtype.element_ty))
