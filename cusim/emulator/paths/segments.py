"""Turns finished walks into the Segments and Accesses of a Workload."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from cusim.emulator.paths.walk import NO_LDS, Flag, Walk, WalkTables
from cusim.isa.instruction import Instruction, Kind
from cusim.workload import NO_ACCESS, Access, Poll, Segment, Signal

_LONGEST_PERIOD = 96  # legs


def _repeats(shapes: Sequence[object], values: Sequence[tuple[int, ...]], start: int, period: int) -> int:
    """How often the legs from `start` repeat, with every flag value moving by a constant stride."""
    end = start + period
    while end < len(shapes) and shapes[end] == shapes[end - period]:
        if values[end] and end >= start + 2 * period:
            thrice = zip(values[end], values[end - period], values[end - 2 * period], strict=True)
            if any(c - b != b - a for c, b, a in thrice):
                break
        end += 1
    return (end - start) // period


def repeating_runs(shapes: Sequence[object], values: Sequence[tuple[int, ...]]) -> Iterator[tuple[int, int, int]]:
    """Covers the legs with (first, period, repeats)."""
    start = plain = 0
    while start < len(shapes):
        best, repeats = 1, 1
        for period in range(1, min(_LONGEST_PERIOD, (len(shapes) - start) // 2) + 1):
            if shapes[start + period] == shapes[start] and (repeats == 1 or period % best or period >= best * repeats):
                count = _repeats(shapes, values, start, period)
                if count > 1 and count * period > best * repeats:
                    best, repeats = period, count
        if repeats > 1:
            if plain < start:
                yield plain, start - plain, 1
            yield start, best, repeats
            plain = start + best * repeats
        start += best * repeats
    if plain < start:
        yield plain, start - plain, 1


def _without_value(flag: Flag) -> object:
    return flag.operation if isinstance(flag, Signal) else (flag.until, flag.retry)


def as_lds(flat: Instruction) -> Instruction:
    """A flat instruction that reaches LDS, as the LDS instruction that it acts like."""
    if "atomic" in flat.opcode:
        return replace(flat, kind=Kind.LDS_ATOMIC, form="ds_atomic")
    kind, verb = (Kind.LDS_READ, "read") if flat.kind is Kind.LOAD else (Kind.LDS_WRITE, "write")
    return replace(flat, kind=kind, form=f"ds_{verb}_b{8 * max(flat.width, 4)}")


class SegmentBuilder:
    """Collects the accesses of many walks, each distinct one once."""

    def __init__(self, tables: WalkTables, assumed: int = 0) -> None:
        """LDS addresses count as exact if the placeholders that they rest on are all among `assumed`."""
        self._program, self._assumed = tables, assumed
        self._numbers: dict[tuple[int, Flag | None], int] = {}
        self.accesses: list[Access] = []

    def code(self) -> tuple[Instruction, ...]:
        """The code, in which flat instructions that reach LDS count as LDS instructions."""
        flat = self._program.flat_in_lds
        return tuple(as_lds(step) if index in flat else step for index, step in enumerate(self._program.code))

    def segments(self, walk: Walk) -> tuple[Segment, ...]:
        """A wave's path, with its loops folded."""
        shapes: list[object] = list(walk.legs)
        values: list[tuple[int, ...]] = [()] * len(shapes)
        for at, flags in walk.flags.items():
            shapes[at] = (shapes[at], [(offset, _without_value(flag)) for offset, flag in flags])
            values[at] = tuple(flag.value for _, flag in flags)
        return tuple(self._segment(walk, *run) for run in repeating_runs(shapes, values))

    def _segment(self, walk: Walk, first: int, period: int, repeats: int) -> Segment:
        steps: list[int] = []
        accesses: list[int] = []
        for at in range(first, first + period):
            leg, flags = self._program.legs[walk.legs[at]], dict(walk.flags.get(at, ()))
            if flags and repeats > 1:
                for offset, later in walk.flags[at + period]:
                    flags[offset] = replace(flags[offset], stride=later.value - flags[offset].value)
            numbers = [NO_ACCESS] * len(leg.steps)
            for offset, use in leg.uses:
                numbers[offset] = self._access(use, flags.get(offset))
            steps += leg.steps
            accesses += numbers
        return Segment(np.array(steps, np.int32), np.array(accesses, np.int32), repeats)

    def _access(self, use: int, flag: Flag | None) -> int:
        if use == NO_LDS and flag is None:
            return NO_ACCESS
        number = self._numbers.setdefault((use, flag), len(self.accesses))
        if number == len(self.accesses):
            addresses, size, placeholders = self._program.lds_uses[use]
            signal, poll = flag if isinstance(flag, Signal) else None, flag if isinstance(flag, Poll) else None
            exact = not placeholders & ~self._assumed
            self.accesses.append(Access(addresses, size, signal=signal, poll=poll, exact=exact))
        return number
