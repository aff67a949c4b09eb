"""Finding the value of one parameter at which the engine reproduces its probes."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import NamedTuple

_AS_WELL = 0.002  # two values whose probes differ by less than this share fit alike
_SETTLED = 0.05  # readings settle a parameter if no value further off than this, and than one step, fits as well
_NEAR = 0.05  # a value at the end of its range is still taken if its probes are this near


class Rule(NamedTuple):
    """A parameter, the probes that set it, and in order the values that the hardware can have."""

    name: str
    unit: str
    probes: tuple[str, ...]
    values: Sequence[float]
    followers: Mapping[str, float] = {}  # other parameters, which take its value times a factor
    by_deviation: bool = False  # it sets how much trips differ, and not their mean
    # Probes that are further than this share from every value cannot be right. Most rest on more of the model than
    # their one parameter, but none can beat a peak rate.
    slack: float = 0.5
    noise: float = 0.0  # probes that are this near at the usual value are no reason to leave it

    def setting(self, value: float) -> dict[str, float]:
        others = {name: value if factor == 1 else round(value * factor, 2) for name, factor in self.followers.items()}
        return {self.name: value, **others}


class Solution(NamedTuple):
    value: float
    misfit: float  # the mean logarithm of simulated over measured
    beyond: bool = False  # the probes ask for a value past the end of the range


class Search:
    """`misfit` is the mean logarithm of simulated over measured at a value, and must rise or fall with it."""

    def __init__(self, rule: Rule, misfit: Callable[[float], float], usual: float) -> None:
        self._values = sorted({*rule.values, usual})
        self._usual, self._noise = self._values.index(usual), rule.noise
        self._misfit = cache(lambda index: misfit(self._values[index]))

    def best(self, present: float) -> Solution:
        """Of the values that fit best, the usual one, or else `present`, or else the nearest to the usual one."""
        misfit, start, last = self._misfit, self._values.index(present), len(self._values) - 1
        if self._noise and abs(misfit(self._usual)) <= self._noise:
            return Solution(self._values[self._usual], misfit(self._usual))
        neighbours = [at for at in (start - 1, start + 1) if 0 <= at <= last]
        if abs(misfit(start)) <= _AS_WELL:
            best = start
        elif (across := next((at for at in neighbours if misfit(at) * misfit(start) <= 0), None)) is not None:
            best = min((start, across), key=lambda index: abs(misfit(index)))
        elif misfit(0) * misfit(last) > 0 and misfit(0) * misfit(start) > 0:
            best = min((start, 0, last), key=lambda index: abs(misfit(index)))
            if abs(misfit(best)) > _NEAR and last > 1:  # a switch takes its better setting
                return Solution(self._values[self._usual], misfit(best), beyond=True)
        else:
            end = 0 if misfit(0) * misfit(start) <= 0 else last
            pair = _boundary(start, end, lambda index: misfit(index) * misfit(start) > 0)
            best = min(pair, key=lambda index: abs(misfit(index)))
        fits = self._fits_as(best)
        if fits(self._usual) or not fits(start):
            best = self._usual if fits(self._usual) else _boundary(best, self._usual, fits)[0]
        else:
            best = start
        return Solution(self._values[best], misfit(best))

    def settles(self, value: float) -> bool:
        """Whether the values on both sides fit worse."""
        at, values = self._values.index(value), self._values
        far = [index for index, each in enumerate(values) if abs(each - value) > _SETTLED * value]
        far = [index for index in far if abs(index - at) > 1 or len(values) == 2]
        nearest = [index for index in far if index < at][-1:] + [index for index in far if index > at][:1]
        return not any(self._fits_as(at)(index) or abs(self._misfit(index)) <= self._noise for index in nearest)

    def _fits_as(self, best: int) -> Callable[[int], bool]:
        return lambda index: abs(self._misfit(index)) <= abs(self._misfit(best)) + _AS_WELL


def _boundary(inside: int, outside: int, holds: Callable[[int], bool]) -> tuple[int, int]:
    """The last index from `inside` at which `holds`, and the next. It is usually near, so steps double at first."""
    step = 1
    while (distance := abs(outside - inside)) > 1:
        middle = inside + int(math.copysign(min(step, distance // 2), outside - inside))
        inside, outside = (middle, outside) if holds(middle) else (inside, middle)
        step *= 4
    return inside, outside
