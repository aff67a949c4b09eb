"""Which registers hold a value that some instruction may yet use. Registers are masks."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING

from cusim.checker.counters import CounterTable
from cusim.isa.instruction import VGPR, Kind

if TYPE_CHECKING:
    from cusim.emulator.symbolic.blocks import Blocks

_SCALARS = (1 << VGPR) - 1
_ALL = -1  # a function returns values, and the code around a pasted piece may use any register


def _live_before(index: int, live: int, counters: CounterTable, masked_lines: Collection[int]) -> int:
    """A write under a mask keeps some lanes."""
    step, writes = counters.code[index], counters.writes[index]
    return live & ~(writes & _SCALARS if step.line in masked_lines else writes) | counters.reads[index]


def live_along(
    steps: list[int], counters: CounterTable, masked_lines: Collection[int], elsewhere: Mapping[int, int]
) -> list[int]:
    """Before each position of a path, and at its end. `elsewhere` adds, by position, what other ways on would use."""
    lives = [live := 0 if counters.kinds[steps[-1]] == Kind.END else _ALL]
    for position in reversed(range(len(steps))):
        lives.append(live := _live_before(steps[position], live | elsewhere.get(position, 0), counters, masked_lines))
    return lives[::-1]


def live_after_branches(blocks: "Blocks", counters: CounterTable, masked_lines: Collection[int]) -> dict[int, int]:
    """By the line of each conditional branch, on any way on from it."""
    before, after = dict.fromkeys(blocks.successors, 0), defaultdict[int, int](int)
    pending = dict.fromkeys(range(blocks.end))
    while pending:
        block, live = pending.popitem()[0], 0
        last = counters.code[blocks.steps[block][-1]]
        for successor in blocks.successors[block]:
            live |= _ALL if successor == blocks.end and last.kind is not Kind.END else before[successor]
        if block in blocks.forks:
            after[last.line] |= live
        for index in reversed(blocks.steps[block]):
            live = _live_before(index, live, counters, masked_lines)
        if live != before[block]:
            before[block] = live
            pending.update(dict.fromkeys(blocks.predecessors[block]))
    return after
