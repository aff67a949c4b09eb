"""The narrow float formats: bf16, and the 8-, 6- and 4-bit inputs of the matrix pipe."""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cusim.emulator.semantics.registers import Lanes
from cusim.isa.matrix import FORMAT_BITS

_OCP = {
    "bf16": "bfloat16",
    "fp8": "float8_e4m3fn",
    "bf8": "float8_e5m2",
    "fp6": "float6_e2m3fn",
    "bf6": "float6_e3m2fn",
    "fp4": "float4_e2m1fn",
    "e8m0": "float8_e8m0fnu",
}
_FNUZ = {"fp8": "float8_e4m3fnuz", "bf8": "float8_e5m2fnuz"}
_NAMES = {"gfx942": _OCP | _FNUZ, "gfx950": _OCP}


@cache
def _dtype(name: str, target: str) -> np.dtype[Any]:
    import ml_dtypes  # only results need it, and most runs want only addresses

    plain: dict[str, Any] = {"f16": np.float16, "i8": np.int8}
    dtype: np.dtype[Any] = np.dtype(plain.get(name) or getattr(ml_dtypes, _NAMES[target][name]))
    return dtype


@cache
def values_of(name: str, target: str) -> NDArray[np.float32]:
    """The value of every bit pattern of a format."""
    dtype = _dtype(name, target)
    with np.errstate(invalid="ignore"):
        return np.arange(1 << FORMAT_BITS.get(name, 8)).astype(f"u{dtype.itemsize}").view(dtype).astype(np.float32)


def encode(values: Lanes, name: str, target: str, saturate: bool = False) -> NDArray[np.uint32]:
    """The bit patterns of the nearest numbers of a format, ties going to even."""
    dtype = _dtype(name, target)
    if saturate:
        known = values_of(name, target)
        largest = known[np.isfinite(known)].max()
        values = np.where(np.isfinite(values), np.clip(values, -largest, largest), values)
    return values.astype(dtype).view(f"u{dtype.itemsize}").astype(np.uint32)


def from_bf16(bits: Lanes) -> Lanes:
    """The value of the low half of each dword."""
    return (bits << 16).view(np.float32)
