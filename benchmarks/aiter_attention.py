"""AMD's hand-written bf16 attention kernels, run in the emulator and compared with NumPy.

`python -m benchmarks.aiter_attention CLONE` takes a clone of ROCm/aiter, which needs no work tree, and llvm-objdump.
The sequences are no multiple of a tile, so the kernels rely on the range checks of their buffers.
It exits with 1 if any result is further from NumPy's than bf16 explains.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import ml_dtypes
import numpy as np

import cusim
from cusim.isa.read import read_kernel

COMMIT = "e4048607a535ace3a2b51ded31b1c8c2d45c0879"
FILES = {
    "gfx942": "hsa/gfx942/fmha_v3_fwd/MI300/fwd_hd128_bf16{}_rtne.co",
    "gfx950": "hsa/gfx950/fmha_v3_fwd/fwd_hd128_bf16{}.co",
}
CASES = [
    ("gfx942", False, {"completion": "late"}),
    ("gfx942", True, {"completion": "late"}),
    ("gfx950", False, {"completion": "late"}),
    # This kernel has a race: no barrier lies between one tile's last reads of V and the loads of the next tile's Q into
    # the same LDS. In the forward order, waves 0-5 make those loads before waves 6 and 7 have read.
    ("gfx950", True, {"order": "reverse"}),
]
BATCH, HEADS, KV_HEADS, SEQUENCE, HEAD_SIZE = 1, 2, 1, 300, 128
TILE_ROWS, BLOCK = 256, 512
SLOT_BYTES = 16  # each argument has this many to itself
TOLERANCE = 2.0**-6  # the probabilities and the result are each rounded to bf16, and results reach 3


def reference(q, k, v, causal: bool):
    """The result and the logarithm of each row's sum, from tensors laid out as [batch, sequence, head, size]."""
    q, k, v = (each.astype(np.float64).swapaxes(1, 2).repeat(HEADS // each.shape[2], 1) for each in (q, k, v))
    scores = q @ k.swapaxes(2, 3) / np.sqrt(HEAD_SIZE)
    weights = np.exp(scores) * (np.tri(SEQUENCE) if causal else 1)
    sums = weights.sum(-1, keepdims=True)
    return (weights / sums @ v).swapaxes(1, 2), np.log(sums[..., 0])


def slots(out, q, k, v, log_sums, causal: bool) -> list[object]:
    """The arguments, in the order of aiter's `fmha_fwd_v3_args`."""

    def strides(tensor):
        return tensor.strides[1], tensor.strides[2], tensor.strides[0]

    row, head, batch = strides(q)
    order_of_work = 3 if causal and HEADS % 8 else 5
    return [
        *(out, q, k, v, log_sums, np.float32(HEAD_SIZE**-0.5)),
        *(SEQUENCE, row, TILE_ROWS * row, head, batch, HEADS // KV_HEADS, *strides(k), order_of_work, 1),
        *(SEQUENCE, HEAD_SIZE, HEAD_SIZE, HEADS, *strides(v), *strides(out), None, None, log_sums.strides[1]),
    ]


def errors(path: Path, causal: bool, **options) -> tuple[float, float]:
    """The largest difference from NumPy in the result and in the logarithms."""
    random = np.random.default_rng(0)
    q, k, v = (
        random.standard_normal((BATCH, SEQUENCE, heads, HEAD_SIZE)).astype(ml_dtypes.bfloat16)
        for heads in (HEADS, KV_HEADS, KV_HEADS)
    )
    out, log_sums = np.full_like(q, np.nan), np.full((BATCH, HEADS, SEQUENCE), np.nan, np.float32)
    by_offset = {SLOT_BYTES * slot: value for slot, value in enumerate(slots(out, q, k, v, log_sums, causal))}
    arguments = [by_offset.get(each.offset, bytes(each.size)) for each in read_kernel(path).arguments]
    tiles = -(-SEQUENCE // (TILE_ROWS * (1 + causal)))  # a causal workgroup takes one from each end
    cusim.emulate(path, arguments, grid=(tiles, HEADS, BATCH), block=BLOCK, **options)
    expected, expected_logs = reference(q, k, v, causal)
    return np.abs(out.astype(np.float64) - expected).max(), np.abs(log_sums - expected_logs).max()


def main() -> int:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    wrong = False
    for target, causal, options in CASES:
        place = f"{COMMIT}:{FILES[target].format('_causal' * causal)}"
        with tempfile.TemporaryDirectory() as folder:
            path, start = Path(folder, "attention.co"), time.process_time()
            path.write_bytes(subprocess.check_output(["git", "-C", sys.argv[1], "show", place]))
            found = errors(path, causal, **options)
        matches = all(error <= TOLERANCE for error in found)
        wrong |= not matches
        print(
            f"{target} {'causal' if causal else 'full':6} {options}: result within {found[0]:.4f}, logarithms "
            f"within {found[1]:.4f}, {time.process_time() - start:.1f} CPU s{'' if matches else ' (WRONG)'}"
        )
    return int(wrong)


if __name__ == "__main__":
    sys.exit(main())
