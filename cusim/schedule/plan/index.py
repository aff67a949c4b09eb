"""Integer formulas in `lane` and `wave`, with one definition for NumPy and for C++."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

_OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.floordiv,
    "%": operator.mod,
    "^": operator.xor,
    "&": operator.and_,
}
_NEUTRAL = {"+": 0, "-": 0, "^": 0, "*": 1, "/": 1}


class Index(Struct, frozen=True):
    """A formula whose terms are never negative, so that C++ and Python divide alike. `str` gives the C++."""

    symbol: str  # an operator, "lane", "wave", or a number
    terms: tuple["Index", ...] = ()

    def at(self, wave: int, lanes: int) -> NDArray[np.int32]:
        """Its value in each lane of one wave."""
        lane = np.arange(lanes, dtype=np.int32)
        return np.zeros(lanes, np.int32) + np.asarray(self._value(lane, wave), np.int32)

    def _value(self, lane: NDArray[np.int32], wave: int) -> Any:
        if self.terms:
            return _OPERATORS[self.symbol](self.terms[0]._value(lane, wave), self.terms[1]._value(lane, wave))
        return lane if self.symbol == "lane" else wave if self.symbol == "wave" else int(self.symbol)

    @property
    def operations(self) -> int:
        """How many operators it holds."""
        return 1 + sum(term.operations for term in self.terms) if self.terms else 0

    def __str__(self) -> str:
        if not self.terms:
            return self.symbol
        left, right = self.terms
        return f"{self._bracket(left, first=True)} {self.symbol} {self._bracket(right, first=False)}"

    def _bracket(self, term: "Index", first: bool) -> str:
        product = term.symbol in "*/%" and (self.symbol in "+-" or (first and self.symbol in "*/%"))
        bare = not term.terms or product or (self.symbol == "+" and term.symbol == "+")
        return str(term) if bare else f"({term})"

    def _apply(self, symbol: str, other: "Index | int") -> "Index":
        right = constant(other) if isinstance(other, int) else other
        if right.symbol == str(_NEUTRAL.get(symbol)):
            return self
        if (symbol, right.symbol) in (("%", "1"), ("&", "0"), ("*", "0")):
            return ZERO
        if self == ZERO:
            return right if symbol in "+^" else ZERO
        return Index(symbol, (self, right))

    def __add__(self, other: "Index | int") -> "Index":
        return self._apply("+", other)

    def __sub__(self, other: int) -> "Index":
        return self._apply("-", other)

    def __mul__(self, other: int) -> "Index":
        return self._apply("*", other)

    def __floordiv__(self, other: int) -> "Index":
        return self._apply("/", other)

    def __mod__(self, other: int) -> "Index":
        return self._apply("%", other)

    def __xor__(self, other: "Index | int") -> "Index":
        return self._apply("^", other)

    def __and__(self, other: int) -> "Index":
        return self._apply("&", other)


def constant(value: int) -> Index:
    """The formula that is `value` in every lane."""
    return Index(str(value))


ZERO = constant(0)
LANE = Index("lane")
WAVE = Index("wave")  # counted through the whole workgroup
