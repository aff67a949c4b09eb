"""Finding an XOR swizzle under which LDS accesses have no bank conflicts.

A swizzle XORs the bits that choose a bank with higher bits of the address. That is linear over GF(2), so whether two
lanes collide depends only on the XOR of their addresses. The search is for a swizzle that sends none of those to 0.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cusim.machine.banks import lds_form
from cusim.machine.description import Lds

Addresses = NDArray[np.int32]
Swizzle = Mapping[int, int]  # masks by shift: an address a becomes a ^ ((a >> shift) & mask) ^ ...
_MOST_STEPS = 50_000  # of the search. Tiles with rows of a power of two bytes take a few dozen


class SearchTooLongError(Exception):
    """The search for a swizzle stopped before it had found one or ruled all out."""


class LanePairs(NamedTuple):
    """Pairs of lanes that must go to different banks."""

    apart: NDArray[np.int64]  # the XOR of their addresses
    bank_bits: NDArray[np.int64]  # a mask of the address bits that choose the bank for their instruction


def swizzled(addresses: NDArray[np.integer], swizzle: Swizzle) -> NDArray[np.int64]:
    moved = addresses.astype(np.int64)
    for shift, mask in swizzle.items():
        moved ^= addresses >> shift & mask
    return moved


def swizzle_text(swizzle: Swizzle) -> str:
    return " ^ ".join(["a", *(f"((a >> {shift}) & {mask:#x})" for shift, mask in sorted(swizzle.items()))])


def lane_pairs(lds: Lds, accesses: Iterable[tuple[str, Addresses]], piece: int) -> LanePairs:
    """The pairs in these accesses, each a form with its addresses.

    A swizzle moves whole pieces of `piece` bytes, so two lanes at different places in their pieces never collide.
    """
    found: set[tuple[int, int]] = set()
    for form, addresses in accesses:
        timing = lds_form(lds, form)
        lanes = addresses[:, np.array(lds.phases[timing.phases])] // lds.bank_bytes * lds.bank_bytes
        one, other = lanes[..., :, None], lanes[..., None, :]
        apart = np.unique((one ^ other)[(one > other) & (other >= 0)])
        found.update((each, timing.banks * lds.bank_bytes - 1) for each in apart[apart % piece == 0].tolist())
    return LanePairs(*np.array(sorted(found), np.int64).reshape(-1, 2).T)


def find_swizzle(pairs: LanePairs, piece: int) -> Swizzle | None:
    """One that parts all the pairs, of a single term if there is such. None if there is none."""
    if not len(pairs.apart):
        return None
    row, bits = int(pairs.bank_bits.max()) + 1, int(pairs.apart.max()).bit_length()
    for mask in sorted(range(piece, row, piece), key=int.bit_count):
        for shift in range(1, bits):
            if (swizzled(pairs.apart, {shift: mask}) & pairs.bank_bits).all():
                return {shift: mask}
    first = int(pairs.bank_bits.min()).bit_length()  # to XOR one bank bit into another only renames the banks
    steps = _extend({}, pairs, _independent_bits(pairs.apart, first), piece)
    for columns in islice(steps, _MOST_STEPS):
        if columns is not None:
            return _by_shift(columns)
    if any(True for _ in steps):
        raise SearchTooLongError
    return None


def _independent_bits(apart: NDArray[np.int64], first: int) -> list[int]:
    """The address bits from `first` up that a swizzle needs to look at: in these pairs, the others follow from them."""
    basis: list[int] = []
    for high in np.unique(apart >> first).tolist():
        for other in basis:
            high = min(high, high ^ other)
        if high:
            basis.append(high)
    return sorted(first + high.bit_length() - 1 for high in basis)


def _extend(columns: dict[int, int], pairs: LanePairs, bits: list[int], piece: int) -> Iterator[dict[int, int] | None]:
    """Choose, for each of `bits` in turn, the bank bits that it flips. Yields None for each step that is no answer.

    In `pairs`, the bits that `columns` has chosen for have already flipped theirs.
    """
    if not bits:
        yield columns
        return
    yield None
    bit, *later = bits
    has_bit = pairs.apart >> bit & 1
    decided = (has_bit == 1) & (pairs.apart & sum(1 << each for each in later) == 0)
    flips = np.arange(0, min(int(pairs.bank_bits.max()) + 1, 1 << bit), piece)
    allowed = flips[((pairs.apart[decided] ^ flips[:, None]) & pairs.bank_bits[decided]).all(axis=1)]
    for flip in sorted(allowed.tolist(), key=int.bit_count):
        yield from _extend(columns | {bit: flip}, pairs._replace(apart=pairs.apart ^ has_bit * flip), later, piece)


def _by_shift(columns: Mapping[int, int]) -> Swizzle:
    masks: dict[int, int] = defaultdict(int)
    for bit, flip in columns.items():
        for target in range(bit):
            masks[bit - target] |= flip & 1 << target
    return {shift: mask for shift, mask in masks.items() if mask}
