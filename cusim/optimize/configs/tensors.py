"""Tensors with a shape and a type and no data, for the arguments of a Triton kernel."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

from cusim.errors import InputError, suggestion

# PyTorch's and NumPy's names, by Triton's short ones.
_FLOATS = {
    "fp8e4nv": "float8_e4m3fn",
    "fp8e4b8": "float8_e4m3fnuz",
    "fp8e5": "float8_e5m2",
    "fp8e5b16": "float8_e5m2fnuz",
    "fp16": "float16",
    "bf16": "bfloat16",
    "fp32": "float32",
    "fp64": "float64",
}
_INTEGERS = {
    f"{sign}{bits}": f"{word}{bits}" for sign, word in (("i", "int"), ("u", "uint")) for bits in (8, 16, 32, 64)
}
_NAMES = _FLOATS | _INTEGERS | {"int1": "bool"}


class ElementType(str):
    """A type's name, with what Triton asks of PyTorch's types."""

    @property
    def itemsize(self) -> int:
        bits = re.search(r"\d+", self)
        return int(bits[0]) // 8 if bits else 1

    @property
    def is_floating_point(self) -> bool:
        return "float" in self


@dataclass(frozen=True)
class EmptyTensor:
    """Answers as a PyTorch tensor does, to Triton and to the functions that compute a grid. Strides count elements."""

    shape: tuple[int, ...]
    dtype: ElementType
    strides: tuple[int, ...]

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def T(self) -> "EmptyTensor":
        return EmptyTensor(self.shape[::-1], self.dtype, self.strides[::-1])

    def size(self, axis: int | None = None) -> Any:
        return self.shape if axis is None else self.shape[axis]

    def stride(self, axis: int | None = None) -> Any:
        return self.strides if axis is None else self.strides[axis]

    def numel(self) -> int:
        return math.prod(self.shape)

    def element_size(self) -> int:
        return self.dtype.itemsize

    def zero_(self) -> "EmptyTensor":
        return self

    def data_ptr(self) -> int:
        """Aligned, as a fresh allocation is."""
        return 0

    def ptr_range(self) -> int:
        """The bytes that it spans. Triton uses buffer instructions only for a tensor of less than 2 GB."""
        last = sum((size - 1) * abs(stride) for size, stride in zip(self.shape, self.strides, strict=True))
        return (last + 1) * self.dtype.itemsize


def tensor(shape: int | Sequence[int], dtype: object, strides: Sequence[int] | None = None) -> EmptyTensor:
    """A tensor for `rank` that takes no memory. It is row-major unless `strides` are given, and has `.T`.

    `dtype` is a type of Triton, PyTorch or NumPy, or its name: "fp16", "bfloat16", "float8_e4m3fnuz".
    """
    sizes = tuple(shape) if isinstance(shape, Sequence) else (shape,)
    if not all(isinstance(size, Integral) and int(size) >= 0 for size in sizes):
        raise InputError(f"a tensor's shape is a tuple of sizes, as in (4096, 4096), not {shape!r}")
    if strides is None:
        strides = [math.prod(sizes[axis + 1 :]) for axis in range(len(sizes))]
    if len(strides) != len(sizes):
        raise InputError(f"a tensor of shape {sizes} has {len(sizes)} strides, not {len(strides)}")
    name = str(getattr(dtype, "__name__", dtype)).removeprefix("torch.")
    if (name := _NAMES.get(name, name)) not in _NAMES.values():
        raise InputError(f"Triton has no type '{name}'. {suggestion(name, {*_NAMES, *_NAMES.values()})}")
    return EmptyTensor(tuple(map(int, sizes)), ElementType(name), tuple(map(int, strides)))
