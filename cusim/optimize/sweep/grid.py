"""The axes of a sweep: their values from text, and the points that they span."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal
from itertools import count, islice, product, takewhile
from numbers import Integral, Real
from pathlib import Path

from cusim import limits
from cusim.errors import InputError

Value = int | float | bool | str
Axes = dict[str, list[Value]]

_NUMBER = r"[+-]?(?:[0-9]{1,18}(?:\.[0-9]{0,18})?|\.[0-9]{1,18})(?:[eE][+-]?[0-9]{1,2})?"
_RANGE = re.compile(rf"({_NUMBER}) *: *({_NUMBER})(?: *: *([x*])? *({_NUMBER}))?")
_ITEM = re.compile(r"(?:\[[^\]]*\]|[^,])+")  # a comma within brackets belongs to a list


def axes_of(vary: Mapping[str, object]) -> Axes:
    """Each key's values, given as a list or as the text of --vary. A repeated value counts once."""
    axes = {}
    for key, given in vary.items():
        if isinstance(given, str) or not isinstance(given, Iterable):
            values = (value for item in _ITEM.findall(str(given)) for value in _expand(key, item.strip()))
        else:
            values = (_plain(value) for value in given)
        listed = list(islice(values, limits.SWEEP_POINTS + 1))
        if not 0 < len(listed) <= limits.SWEEP_POINTS:
            amount = f"over {limits.SWEEP_POINTS:,}" if listed else "no"
            raise InputError(
                f"--vary {key}: it has {amount} values. Write a list or a range, as in 1,2,3 or 64:256:64."
            )
        axes[key.strip()] = list(dict.fromkeys(listed))
    return axes


def points_of(axes: Axes) -> list[dict[str, Value]]:
    """Every combination, with the last axis changing fastest."""
    limits.require_within(math.prod(map(len, axes.values())), limits.SWEEP_POINTS, "points")
    return [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]


def _expand(key: str, item: str) -> Iterator[Value]:
    """START:STOP, START:STOP:STEP and START:STOP:xFACTOR include STOP if they come to it."""
    if not (match := _RANGE.fullmatch(item)):
        if ":" in item and item[0].isdigit():
            raise InputError(f"--vary {key}: '{item}' is no range. Write START:STOP:STEP or START:STOP:xFACTOR.")
        yield from (_typed(item),) if item else ()
        return
    start, stop, step = Decimal(match[1]), Decimal(match[2]), Decimal(match[4] or 1)
    if not (start > 0 and step > 1 if match[3] else step > 0) or stop < start:
        raise InputError(
            f"--vary {key}: '{item}' never comes to its end. Go upwards, as in 1:4, 0:1:0.25 or 64:512:x2."
        )
    whole = start % 1 == 0 and step % 1 == 0 if max(abs(start), step) < 1e18 else False
    numbers = (start * step**n if match[3] else start + step * n for n in count())
    yield from (int(each) if whole else float(each) for each in takewhile(lambda each: each <= stop, numbers))


def _typed(text: str) -> Value:
    if re.fullmatch(_NUMBER, text):
        return int(text) if text.lstrip("+-").isdigit() else float(text)
    return {"true": True, "false": False}.get(text.lower(), text)


def _plain(value: object) -> Value:
    """NumPy's numbers, paths and shapes as what a table can hold."""
    if isinstance(value, bool | str):
        return value
    if isinstance(value, Real):
        return int(value) if isinstance(value, Integral) else float(value)
    if isinstance(value, list | tuple) and all(isinstance(each, Integral) for each in value):
        return "x".join(map(str, value))
    if isinstance(value, Path):
        return str(value)
    raise InputError(f"a sweep cannot take the value {value!r}. Use numbers, text, True and False.")
