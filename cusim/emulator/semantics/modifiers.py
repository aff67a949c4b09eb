"""Which modifiers are modelled, and what the output modifiers and the wave's MODE register do to a result."""

import re
from collections.abc import Callable, Collection
from functools import cache, reduce
from typing import Any

import numpy as np

from cusim.emulator.semantics.floats import flushed
from cusim.emulator.semantics.operands import modifier_value
from cusim.emulator.semantics.registers import TYPES, Lanes, UnsupportedError
from cusim.emulator.semantics.vector_table import VectorOp
from cusim.isa import mode as modes
from cusim.isa.instruction import Instruction

Compute = Callable[..., Any]

_SATURATING = re.compile(r"v_(pk_)?(add|sub|subrev|mul|mad|sad|dot\dc?)_(hi_|legacy_)?[iu]\d+(_[iu]\d+)?")


def require_modelled(instruction: Instruction, modifiers: Collection[str], operand_modifiers: bool = False) -> None:
    """Refuse any other modifier, and neg, abs or sext on an operand unless `operand_modifiers`."""
    for name, value in instruction.modifiers.items():
        if name not in modifiers:
            raise UnsupportedError(f"{name}:{value}" if value else name)
    for operand in () if operand_modifiers else instruction.operands:
        if operand.negate or operand.absolute or operand.sign_extend:
            raise UnsupportedError(operand.text)


def in_each_mode(instruction: Instruction, op: VectorOp) -> Callable[[int], Compute]:
    """From a value of the MODE register, the operation with its output modifiers."""
    results = op.signature.split(":")[0]
    factor = modifier_value(instruction, "mul", 1) / modifier_value(instruction, "div", 1)
    clamps, is_float = "clamp" in instruction.modifiers, results in ("h", "f", "F")
    if not is_float and (
        factor != 1 or (clamps and not (len(results) == 1 and _SATURATING.fullmatch(instruction.opcode)))
    ):
        raise UnsupportedError("its output modifier")

    @cache
    def in_mode(mode: int) -> Compute:
        compute = op.compute if "class" in instruction.opcode else _with_denormals(op, mode)
        if not is_float:
            return _saturating(compute, TYPES[results]) if clamps else compute
        if factor != 1 and modes.applies_output_factor(mode, 8 * TYPES[results].itemsize):
            compute = _then(compute, lambda result: result * factor + 0.0)  # the sum turns -0 into +0
        if clamps and mode & modes.CLAMP_NAN_TO_ZERO:
            return _then(compute, lambda result: np.fmin(np.fmax(result, 0), 1) + 0.0)
        if clamps:
            return _then(compute, lambda result: np.clip(result, 0, 1))
        return _without_overflow(compute) if results == "h" and mode & modes.SATURATE else compute

    return in_mode


def _then(compute: Compute, change: Callable[[Lanes], Lanes]) -> Compute:
    return lambda *values: change(compute(*values))


def _saturating(compute: Compute, dtype: np.dtype[Any]) -> Compute:
    limits = np.iinfo(dtype)
    return lambda *values: np.clip(compute(*(a.astype(np.int64) for a in values)), limits.min, limits.max)


def _with_denormals(op: VectorOp, mode: int) -> Compute:
    """The operation, flushing the denormal inputs and results that the mode does not keep."""
    results, sources = op.signature.replace("=", "").split(":")

    def is_flushed(letter: str, kept: int) -> bool:
        return letter in "hfF" and not modes.denormals(mode, 8 * TYPES[letter].itemsize) & kept

    inputs = [is_flushed(letter, modes.KEEP_INPUT_DENORMALS) for letter in sources]

    def on_flushed(*values: Lanes) -> Any:
        return op.compute(*(flushed(a) if flush else a for a, flush in zip(values, inputs, strict=True)))

    compute = on_flushed if any(inputs) else op.compute
    if len(results) == 1 and is_flushed(results, modes.KEEP_OUTPUT_DENORMALS):
        return _then(compute, lambda result: flushed(result.astype(TYPES[results], copy=False)))
    return compute


def _without_overflow(compute: Compute) -> Compute:
    """An f16 result that overflows becomes the largest number. Infinite inputs and poles at 0 still give infinity."""
    largest = np.finfo(np.float16).max

    def saturated(*values: Lanes) -> Any:
        result = compute(*values).astype(np.float16)
        is_finite = reduce(np.logical_and, map(np.isfinite, values), values[0] != 0)
        return np.where(is_finite, np.clip(result, -largest, largest), result)

    return saturated
