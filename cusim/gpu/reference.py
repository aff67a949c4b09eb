"""Random inputs for a plan's kernel, and NumPy's verdict on its output."""

import math
from collections.abc import Iterator
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from cusim.schedule.parse.formats import FORMATS, SCALE_BLOCK
from cusim.schedule.plan.operations import Plan
from cusim.schedule.plan.tensors import Attention, Shape
from cusim.schedule.problems.arguments import argument_bytes

Inputs = dict[str, NDArray[Any]]  # plain row-major tensors by argument, with one element in each place
Block = tuple[tuple[int, ...], NDArray[Any], Any]  # the index of its first row, its right values, and their tolerance

_TYPES = {
    "bf16": ml_dtypes.bfloat16,
    "f16": np.float16,
    "f32": np.float32,
    "fp8": ml_dtypes.float8_e4m3fn,
    "bf8": ml_dtypes.float8_e5m2,
    "int8": np.int8,
    "int32": np.int32,
    "mxfp8": ml_dtypes.float8_e4m3fn,
    "mxfp4": ml_dtypes.float4_e2m1fn,
}
# gfx942 has its own 8-bit types, with no negative zero and a bias that is larger by one.
_GFX942_TYPES = {"fp8": ml_dtypes.float8_e4m3fnuz, "bf8": ml_dtypes.float8_e5m2fnuz}
_SCALE_BIAS = 127
_ROWS_AT_ONCE = 1024
_DRAWN_AT_ONCE = 1 << 24
_MOST_SCORES = 1 << 28  # of attention, beyond which only some heads are worked out again


def element_type(name: str, target: str) -> np.dtype[Any]:
    kind: np.dtype[Any] = np.dtype((_TYPES | _GFX942_TYPES if target == "gfx942" else _TYPES)[name])
    return kind


def random_inputs(plan: Plan, generator: np.random.Generator) -> Iterator[Inputs]:
    """One or more sets, the most ordinary last."""
    size, kind = plan.size, element_type(plan.dtype, plan.machine.target)

    def drawn(*shape: int) -> NDArray[Any]:
        values = np.empty(math.prod(shape), kind)
        for start in range(0, len(values), _DRAWN_AT_ONCE):
            some = values[start : start + _DRAWN_AT_ONCE]
            some[:] = (
                generator.integers(-128, 128, len(some))
                if kind == np.int8
                else generator.standard_normal(len(some), np.float32)
            )
        return values.reshape(shape)

    if isinstance(size, Attention):
        q, k, v = (
            drawn(size.batch, heads, size.sequence, size.head_size) for heads in (size.heads, *[size.kv_heads] * 2)
        )
        # Ordinary scores never raise a maximum enough to rescale anything. These grow along the sequence.
        yield {"q": q, "k": k * np.linspace(0.5, 12, size.sequence).astype(kind)[:, None], "v": v}
        yield {"q": q, "k": k, "v": v}
    elif isinstance(size, Shape):
        inputs = {"a": drawn(size.m, size.k), "b": drawn(size.n, size.k)}
        for name in "ab" if FORMATS[plan.dtype].scaled else "":
            blocks = len(inputs[name]), size.k // SCALE_BLOCK
            inputs[f"{name}_scales"] = generator.integers(_SCALE_BIAS - 1, _SCALE_BIAS + 2, blocks, np.uint8)
        yield inputs
    else:
        yield {name: drawn(count // kind.itemsize) for name, count in argument_bytes(plan).items() if name != "c"}


def packed(array: NDArray[Any]) -> NDArray[Any]:
    """4-bit elements two to a byte, as a kernel takes them."""
    if array.dtype != ml_dtypes.float4_e2m1fn:
        return array
    codes = array.view(np.uint8) & 15
    return codes[..., 0::2] | codes[..., 1::2] << 4


def result_fault(plan: Plan, inputs: Inputs, output: NDArray[np.uint8]) -> str:
    """What is wrong with the bytes of a kernel's output; empty if nothing is."""
    size, kind = plan.size, element_type(plan.output, plan.machine.target)
    assert size
    result: Any
    if isinstance(size, Attention):
        name, result, blocks = "O", output.view(kind).reshape(inputs["q"].shape), _attention(size, inputs)
    else:
        name, result, blocks = "C", output.view(kind).reshape(size.m, size.n), _product(size, inputs)
    rounding = 0 if kind == np.int32 else float(np.spacing(np.ones((), kind)))
    wrong, checked, example = 0, 0, ""
    for (*outer, top), wanted, tolerance in blocks:
        found = result[(*outer, slice(top, top + len(wanted)))].astype(wanted.dtype)
        with np.errstate(over="ignore", invalid="ignore"):  # a sum may be too large for f16
            right = np.abs(found - wanted) <= tolerance + rounding * np.abs(wanted)
            misses = ~(right | (found == wanted.astype(kind)))
        wrong, checked = wrong + int(misses.sum()), checked + misses.size
        if wrong and not example:
            row, column = np.unravel_index(misses.argmax(), misses.shape)
            place = ", ".join(map(str, (*outer, top + row, column)))
            example = f"{name}[{place}] is {found[row, column]:.4g}, not {wanted[row, column]:.4g}"
    if wrong:
        return f"{wrong:,} of {checked:,} elements are wrong: {example}"
    return "" if checked == result.size or all(np.isfinite(each).all() for each in result) else f"{name} holds a NaN"


def _product(size: Shape, inputs: Inputs) -> Iterator[Block]:
    exact = inputs["a"].dtype == np.int8

    def values(name: str, rows: slice) -> NDArray[Any]:
        plain = inputs[name][rows].astype(np.float64 if exact else np.float32)
        if f"{name}_scales" not in inputs:
            return plain
        return np.ldexp(plain, inputs[f"{name}_scales"][rows].astype(np.int32).repeat(SCALE_BLOCK, 1) - _SCALE_BIAS)  # type: ignore[no-any-return]

    right = values("b", slice(None)).T
    for top in range(0, size.m, _ROWS_AT_ONCE):
        # Summing in another order changes this much. A single wrong term, of size about 1, is more.
        yield (top,), values("a", slice(top, top + _ROWS_AT_ONCE)) @ right, 0 if exact else math.sqrt(size.k) / 2048


def _attention(size: Attention, inputs: Inputs) -> Iterator[Block]:
    heads, rounding = size.batch * size.heads, float(np.spacing(np.ones((), inputs["q"].dtype)))
    count = min(heads, max(_MOST_SCORES // size.sequence**2, 2))
    for number in np.linspace(0, heads - 1, count).round().astype(int).tolist():
        batch, head = divmod(number, size.heads)
        keys, values = (inputs[name][batch, head * size.kv_heads // size.heads].astype(np.float32) for name in "kv")
        for top in range(0, size.sequence, _ROWS_AT_ONCE):
            scores = inputs["q"][batch, head, top : top + _ROWS_AT_ONCE].astype(np.float32) @ keys.T
            if size.causal:
                scores[np.arange(size.sequence) > top + np.arange(len(scores))[:, None]] = -np.inf
            weights = np.exp((scores - scores.max(axis=1, keepdims=True)) / math.sqrt(size.head_size))
            weights /= weights.sum(axis=1, keepdims=True)
            # The kernel rounds each weight to the input type, and those errors add as independent ones do.
            yield (batch, head, top), weights @ values, 2 * rounding * np.sqrt(weights**2 @ values**2) + 1e-4
