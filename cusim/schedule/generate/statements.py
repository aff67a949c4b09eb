"""Lines of C++ with integer holes, rolled back into loops so that a plan of single instructions stays readable."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

_COUNTERS = "ijpqrs"
_LONGEST_PERIOD = 1 << (len(_COUNTERS) - 1)  # each level of loops at least halves the body


@dataclass(frozen=True, slots=True)
class CppLine:
    """`template` with `values` in its `{}` holes. A hole that is a factor of a product is written `{:factor}`."""

    template: str
    values: tuple[int, ...] = ()
    strides: tuple[tuple[int, ...], ...] = ()  # for each loop around it, what a pass adds to the values

    def __str__(self) -> str:
        return self.template.format(*(_Sum(*hole) for hole in zip(self.values, *self.strides, strict=True)))


class _Sum:
    """A hole's value: a constant plus multiples of loop counters."""

    def __init__(self, constant: int, *strides: int) -> None:
        terms = zip(strides, _COUNTERS, strict=False)
        self._parts = [name if stride == 1 else f"{stride} * {name}" for stride, name in terms if stride]
        if constant or not self._parts:
            self._parts.insert(0, str(constant))

    def __format__(self, specification: str) -> str:
        text = " + ".join(self._parts).replace("+ -", "- ")
        return f"({text})" if specification == "factor" and len(self._parts) > 1 else text


def rolled(statements: Sequence[CppLine]) -> list[str]:
    """The same statements in the same order, with each run whose values step evenly written as a `REPEAT` loop."""
    lines, start = [], 0
    while start < len(statements):
        counts = {period: _readable_passes(statements, start, period) for period in range(1, _LONGEST_PERIOD + 1)}
        period = max(counts, key=lambda period: (counts[period] - 1) * period)  # the statements that the loop saves
        if counts[period] == 1:
            lines.append(str(statements[start]))
        else:
            body = rolled(
                [
                    CppLine(first.template, first.values, (*first.strides, _difference(first, second)))
                    for first, second in zip(
                        statements[start : start + period], statements[start + period :], strict=False
                    )
                ]
            )
            opening = f"REPEAT({_COUNTERS[len(statements[start].strides)]}, {counts[period]})"
            lines += [f"{opening} {body[0]}"] if len(body) == 1 else block(opening, body)
        start += counts[period] * period
    return lines


def indented(lines: Sequence[str]) -> list[str]:
    return ["    " + line if line else line for line in lines]


def block(opening: str, lines: Sequence[str]) -> list[str]:
    """`lines` in braces after `opening`."""
    return [f"{opening} {{", *indented(lines), "}"]


def _readable_passes(statements: Sequence[CppLine], start: int, period: int) -> int:
    """Any two runs of like statements differ evenly. Such a loop is kept only where it reads as one."""
    count = _passes(statements, start, period)
    if count != 2:
        return count
    body = range(start, start + period)
    forward = all(min(_difference(statements[at], statements[at + period]), default=0) >= 0 for at in body)
    return 2 if forward and len({statements[at].template for at in body}) == 1 else 1


def _passes(statements: Sequence[CppLine], start: int, period: int) -> int:
    """How many times the `period` statements from `start` come round, each time with the same change of values."""
    for at in range(start + period, len(statements)):
        this, before, first = statements[at], statements[at - period], start + (at - start) % period
        alike = (this.template, this.strides) == (before.template, before.strides)
        if not alike or _difference(before, this) != _difference(statements[first], statements[first + period]):
            return (at - start) // period
    return max((len(statements) - start) // period, 1)


def _difference(first: CppLine, second: CppLine) -> tuple[int, ...]:
    return tuple(after - before for before, after in zip(first.values, second.values, strict=True))


def identifier(text: str) -> str:
    """`text` as part of a C++ name."""
    return re.sub(r"[^A-Za-z0-9]+", "_", text).strip("_")


def comment(text: str) -> str:
    """`text` as a one-line comment that cannot run on into the code."""
    printable = "".join(letter if letter.isprintable() and letter != "\\" else " " for letter in text)
    return "// " + " ".join(printable.split())


def wave_test(waves: range, among: range) -> str:
    """The condition that picks `waves` out of `among`."""
    lower = [f"wave >= {waves.start}"] if waves.start > among.start else []
    upper = [f"wave < {waves.stop}"] if waves.stop < among.stop else []
    return " && ".join(lower + upper) or "true"
