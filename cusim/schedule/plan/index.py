"""Integer formulas, such as a lane's address or a workgroup's tile, with one definition for NumPy and for C++."""

import operator
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

_OPERATORS: dict[str, Callable[..., Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.floordiv,
    "%": operator.mod,
    "^": operator.xor,
    "&": operator.and_,
    "least": np.minimum,
    "?": lambda left, right, then, otherwise: np.where(left < right, then, otherwise),
}
_NEUTRAL = {"+": 0, "-": 0, "^": 0, "*": 1, "/": 1}


class Index(Struct, frozen=True, cache_hash=True):
    """A formula that never divides a negative number, so that C++ and Python agree. `str` gives the C++."""

    symbol: str  # an operator, a name, or a number
    terms: tuple["Index", ...] = ()

    def at(self, wave: int, lanes: int) -> NDArray[np.int32]:
        """Its value in each lane of one wave."""
        lane = np.arange(lanes, dtype=np.int32)
        return np.zeros(lanes, np.int32) + np.asarray(self.value({"lane": lane, "wave": wave}), np.int32)

    def value(self, names: Mapping[str, Any]) -> Any:
        """Its value, given a number or an array for each name."""
        if self.terms:
            return _OPERATORS[self.symbol](*[term.value(names) for term in self.terms])
        return int(self.symbol) if self.symbol.isdigit() else names[self.symbol]

    @property
    def operations(self) -> int:
        """How many operators it holds."""
        return 1 + sum(term.operations for term in self.terms) if self.terms else 0

    def __str__(self) -> str:
        if not self.terms:
            return self.symbol
        if self.symbol in ("least", "?"):
            return ("least({}, {})" if self.symbol == "least" else "{} < {} ? {} : {}").format(*self.terms)
        left, right = self.terms
        return f"{self._bracket(left, first=True)} {self.symbol} {self._bracket(right, first=False)}"

    def _bracket(self, term: "Index", first: bool) -> str:
        product = term.symbol in ("*", "/", "%") and (self.symbol in "+-" or (first and self.symbol in "*/%"))
        bare = not term.terms or term.symbol == "least" or product or (self.symbol == "+" and term.symbol == "+")
        return str(term) if bare or (first and {self.symbol, term.symbol} <= {"+", "-"}) else f"({term})"

    def _apply(self, symbol: str, other: "Index | int") -> "Index":
        right = formula(other)
        if right.symbol == str(_NEUTRAL.get(symbol)):
            return self
        if (symbol, right.symbol) in (("%", "1"), ("&", "0"), ("*", "0")):
            return ZERO
        if self == ZERO:
            return right if symbol in "+^" else ZERO
        return Index(symbol, (self, right))

    def __add__(self, other: "Index | int") -> "Index":
        return self._apply("+", other)

    def __sub__(self, other: "Index | int") -> "Index":
        return self._apply("-", other)

    def __mul__(self, other: "Index | int") -> "Index":
        return self._apply("*", other)

    def __floordiv__(self, other: "Index | int") -> "Index":
        return self._apply("/", other)

    def __mod__(self, other: "Index | int") -> "Index":
        return self._apply("%", other)

    def __xor__(self, other: "Index | int") -> "Index":
        return self._apply("^", other)

    def __and__(self, other: int) -> "Index":
        return self._apply("&", other)


def formula(value: Index | int) -> Index:
    """A number as a formula."""
    return value if isinstance(value, Index) else Index(str(value))


def least(one: Index | int, other: Index | int) -> Index:
    return Index("least", (formula(one), formula(other)))


def if_below(left: Index, right: Index | int, then: Index | int, otherwise: Index | int) -> Index:
    """`then` where `left < right`, and `otherwise` elsewhere."""
    return Index("?", (left, formula(right), formula(then), formula(otherwise)))


ZERO = formula(0)
LANE = Index("lane")
WAVE = Index("wave")  # counted through the whole workgroup
WORKGROUP = Index("workgroup")
