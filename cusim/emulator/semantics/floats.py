"""Float operations in which the ISA differs from NumPy: at NaN, at signed zeros and denormals, or in rounding."""

from collections.abc import Callable
from typing import Any

import numpy as np

from cusim.emulator.semantics.registers import Lanes


def _bits(a: Lanes) -> Lanes:
    return a.view(f"u{a.dtype.itemsize}")


def _is_signalling(a: Lanes) -> Any:
    return np.isnan(a) & (_bits(a) >> np.finfo(a.dtype).nmant - 1 & 1 == 0)


def flushed(a: Lanes) -> Lanes:
    """With denormals as zeros of the same sign."""
    return np.where(np.abs(a) < np.finfo(a.dtype).tiny, a * 0, a)


def without_denormals(compute: Callable[[Lanes], Lanes]) -> Callable[[Lanes], Lanes]:
    """As the f32 transcendental unit computes it, whatever the mode."""
    return lambda a: flushed(compute(flushed(a)).astype(np.float32))


def fma(a: Lanes, b: Lanes, c: Lanes) -> Lanes:
    """a * b + c in double precision, which holds the product of two narrower floats exactly."""
    return a.astype(np.float64) * b + c


def fma_f64(a: Lanes, b: Lanes, c: Lanes) -> Any:
    """a * b + c, with the rounding errors of the product (Dekker) and of the sum (Knuth) added back."""

    def halves(x: Lanes) -> tuple[Lanes, Lanes]:
        spread = x * (2.0**27 + 1)
        high = spread - (spread - x)
        return high, x - high

    (a_high, a_low), (b_high, b_low), product = halves(a), halves(b), a * b
    product_error = a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low
    total = product + c
    added = total - product
    error = (product - (total - added)) + (c - added) + product_error
    return np.where(np.isfinite(error) & (error != 0), total + error, total)


def _extreme(pick: np.ufunc, of_zeros: np.ufunc, skips_nan: bool) -> Callable[[Lanes, Lanes], Lanes]:
    """A minimum or maximum in which -0 is less than +0. One that skips a quiet NaN still gives NaN for a signalling."""

    def extreme(a: Lanes, b: Lanes) -> Lanes:
        result: Lanes = pick(a, b)
        if result.dtype.kind != "f" or (np.abs(result) > 0).all():
            return result
        result = np.where(a == b, of_zeros(_bits(a), _bits(b)).view(a.dtype), result)
        if skips_nan:
            result = np.where(np.isnan(a), b, np.where(np.isnan(b), a, result))
            result = np.where(_is_signalling(a) | _is_signalling(b), a + b, result)
        return result

    return extreme


smaller = _extreme(np.minimum, np.bitwise_or, skips_nan=True)
larger = _extreme(np.maximum, np.bitwise_and, skips_nan=True)
minimum = _extreme(np.minimum, np.bitwise_or, skips_nan=False)
maximum = _extreme(np.maximum, np.bitwise_and, skips_nan=False)


def median(a: Lanes, b: Lanes, c: Lanes) -> Lanes:
    """With a NaN among them, it is the least of the three."""
    low = smaller(a, b)
    return np.where((a != a) | (b != b) | (c != c), smaller(low, c), larger(low, smaller(larger(a, b), c)))


def fraction(a: Lanes) -> Any:
    """Below 1, even where a tiny negative number would round up to it."""
    return np.minimum(a - np.floor(a), 1 - np.finfo(a.dtype).epsneg)


def sine(turns: Lanes, phase: float = 0) -> Any:
    """Of an angle in whole turns, plus `phase`. It is exact at each quarter turn."""
    reduced = np.fmod(turns.astype(np.float64), 1) + phase
    half_turns = np.rint(2 * reduced)
    value = np.sin(2 * np.pi * (reduced - half_turns / 2))
    return np.where(half_turns % 2, 0 - value, value)


def is_class(a: Lanes, classes: Lanes) -> Any:
    """Bit 0 is a signalling NaN and 1 a quiet one, 2-5 run from -infinity to -0, and 6-9 from +0 to +infinity."""
    size = np.abs(a)
    rank = (size > 0).astype(np.uint32) + (size >= np.finfo(a.dtype).tiny) + np.isinf(a)
    return classes >> np.where(np.isnan(a), ~_is_signalling(a), np.where(np.signbit(a), 5 - rank, 6 + rank)) & 1 != 0
