"""Running generated kernels in the emulator, on integers small enough for the product to be exact in every type."""

import ml_dtypes
import numpy as np

from cusim.emulator.execute.launch import launch
from cusim.isa.kernel import Kernel

_TYPES = {"bf16": ml_dtypes.bfloat16, "f16": np.float16, "f32": np.float32}
_EIGHT_BIT = {
    "gfx942": {"fp8": ml_dtypes.float8_e4m3fnuz, "bf8": ml_dtypes.float8_e5m2fnuz},
    "gfx950": {"fp8": ml_dtypes.float8_e4m3fn, "bf8": ml_dtypes.float8_e5m2},
}


def wrong_elements(kernel: Kernel, report: dict, cycles: np.ndarray | None = None, **how) -> int:
    """How many elements of C differ from NumPy's. `report` is what `cusim build --json` prints.

    The emulator refuses any access outside the three matrices, and C starts as NaN.
    """
    types, (m, n, k) = _TYPES | _EIGHT_BIT[report["target"]], (report["size"][side] for side in "mnk")
    random = np.random.default_rng(m + n + k)
    a, b = (random.integers(-2, 3, (rows, k)).astype(np.float32) for rows in (m, n))
    c = np.full((m, n), np.nan, types[report["output"]])
    inputs = [matrix.astype(types[report["dtype"]]) for matrix in (a, b)]
    launch(kernel, report["grid"], report["block"], [*inputs, c, cycles], **{"completion": "late", **how})
    return int((c != (a @ b.T).astype(c.dtype)).sum())
