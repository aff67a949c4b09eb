"""Numbers in sentences."""

from collections.abc import Iterable

_RUNS_SHOWN = 4  # of line numbers


def counted(count: int, noun: str) -> str:
    """A number with its noun, as in "1 wave" and "2,048 cycles"."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def consecutive(numbers: Iterable[int]) -> list[range]:
    """The runs without a gap among some numbers."""
    runs: list[range] = []
    for number in sorted(set(numbers)):
        start = runs.pop().start if runs and runs[-1].stop == number else number
        runs.append(range(start, number + 1))
    return runs


def name_waves(waves: Iterable[int]) -> str:
    """Such as "wave 2" or "waves 0-3, 6"."""
    return _named("wave", consecutive(waves))


def name_lines(lines: Iterable[int], most: int = _RUNS_SHOWN) -> str:
    """Such as "line 4" or "lines 4-6, 9". Past `most` runs, the rest are counted, if they are two or more."""
    runs = consecutive(lines)
    if len(runs) > most + 1:
        return f"{_named('line', runs[:most])} and {len(runs) - most} more places"
    return _named("line", runs)


def _named(noun: str, runs: list[range]) -> str:
    listed = ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)
    return f"{noun}{'s' * (sum(map(len, runs)) > 1)} {listed}"
