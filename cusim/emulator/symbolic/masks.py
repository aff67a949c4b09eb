"""Lane masks as decision diagrams over the comparisons that they are made of.

Each function of those comparisons has one form. So EXEC is a constant again once the arms of an `if` have rejoined, and
a register that was written under one mask reads back plain under a narrower one.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from cusim.emulator.semantics.registers import ALL_LANES, DWORD, lanes_of
from cusim.emulator.symbolic.terms import Constant, Term, Terms, Valuation, Value, as_constant, lanes_in

Mask = int | Term  # a Term here is always `_choose` of a test and two masks, whose own tests are older
Bitwise = Callable[[int, int], int]

_DEEPEST_VIEW = 12  # nested writes under masks that are simplified


def without(lanes: int, others: int) -> int:
    return lanes & ~others


def low_half(pair: int) -> int:
    return pair & DWORD


def high_half(pair: int) -> int:
    return pair >> 32 & DWORD


def _joined(low: int, high: int) -> int:
    return low | high << 32


def _choose(test: int, where_set: int, where_clear: int) -> int:
    return test & where_set | ~test & where_clear


def _any(mask: int) -> int:
    return int(mask != 0)


def by_lane(mask: int, chosen: Constant, other: Constant) -> Constant:
    """`chosen` in the lanes of `mask`, and `other` in the rest."""
    if mask in (0, ALL_LANES) or chosen == other:
        return chosen if mask else other
    return as_constant(np.where(lanes_of(mask), lanes_in(chosen), lanes_in(other)))


class Masks:
    def __init__(self, terms: Terms) -> None:
        self._terms = terms
        self._combined: dict[tuple[Bitwise, Mask, Mask], Mask] = {}
        self._views: dict[tuple[Term, Mask], Value] = {}
        self._bounds: dict[Term, tuple[int, int]] = {}

    def of_test(self, test: Any) -> Mask:
        """From any 64-bit value."""
        is_mask = isinstance(test, int) or test.compute is _choose
        return test if is_mask else self._node(test, ALL_LANES, 0)

    def of_pair(self, low: Any, high: Any) -> Mask:
        """From two scalar registers."""
        halves = getattr(low, "compute", None) is low_half and getattr(high, "compute", None) is high_half
        return self.of_test(
            low.inputs[0] if halves and low.inputs == high.inputs else self._terms.call(_joined, low, high)
        )

    def combine(self, function: Bitwise, first: Mask, second: Mask) -> Mask:
        if isinstance(first, int) and isinstance(second, int):
            return function(first, second) & ALL_LANES
        if (result := self._combined.get((function, first, second))) is None:
            self._terms.evaluations += 1
            test = max((each.inputs[0] for each in (first, second) if isinstance(each, Term)), key=lambda t: t.number)
            sides = [
                each.inputs[1:] if isinstance(each, Term) and each.inputs[0] is test else (each, each)
                for each in (first, second)
            ]
            where_set, where_clear = (self.combine(function, *pair) for pair in zip(*sides, strict=True))
            result = self._combined[function, first, second] = self._node(test, where_set, where_clear)
        return result

    def _node(self, test: Term, where_set: Mask, where_clear: Mask) -> Mask:
        if where_set == where_clear:
            return where_set
        node = self._terms.call(_choose, test, where_set, where_clear)
        assert isinstance(node, Term)
        (may, must), (may_too, must_too) = self.bounds(where_set), self.bounds(where_clear)
        self._bounds[node] = may | may_too, must & must_too
        return node

    def bounds(self, mask: Mask) -> tuple[int, int]:
        """The lanes that may be in a mask, and those that must be."""
        return (mask, mask) if isinstance(mask, int) else self._bounds[mask]

    def any(self, mask: Mask) -> Value:
        """1 if it holds any lane."""
        return 1 if self.bounds(mask)[1] else self._terms.call(_any, mask)

    def possible(self, mask: Mask, valuation: Valuation) -> int:
        """The lanes of a mask for these values, and for any outcome of the tests of lane data."""
        found, seen, stack = 0, {}, [(mask, ALL_LANES)]  # type: int, dict[Mask, int], list[tuple[Mask, int]]
        while stack:
            node, lanes = stack.pop()
            if lanes := lanes & ~seen.get(node, 0):
                seen[node] = seen.get(node, 0) | lanes
                if isinstance(node, int):
                    found |= node & lanes
                    continue
                test, where_set, where_clear = node.inputs
                is_free = test.support & self._terms.lane_tests
                stack.append((where_set, lanes if is_free else lanes & valuation(test)))
                stack.append((where_clear, lanes if is_free else lanes & ~valuation(test)))
        return found

    def merge(self, mask: Mask, new: Value, old: Value) -> Value:
        """A vector that has `new` in the lanes of `mask`."""
        if mask == ALL_LANES or new == old:
            return new
        return self._terms.call(by_lane, mask, new, old) if mask else old

    def view(self, value: Value, lanes: Mask, depth: int = _DEEPEST_VIEW) -> Value:
        """A vector that is equal to `value` in `lanes`, without the parts that lie outside them."""
        if not isinstance(value, Term) or value.compute is not by_lane or not depth:
            return value
        key = value, lanes
        if key not in self._views:
            while isinstance(value, Term) and value.compute is by_lane:
                mask, new, old = value.inputs
                inside, outside = self.combine(operator.and_, lanes, mask), self.combine(without, lanes, mask)
                if inside and outside:
                    value = self.merge(mask, self.view(new, inside, depth - 1), self.view(old, outside, depth - 1))
                    break
                value = old if outside else new
            self._views[key] = value
        return self._views[key]
