"""When each access of one wave is sure to be complete, and which registers it uses before that."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cusim.checker.counters import NO_COUNTER, CounterTable
from cusim.isa.instruction import Kind
from cusim.isa.waitcnt import LGKM, VM, first_covering, outstanding_after


class EarlyUse(NamedTuple):
    """A register that is read or overwritten while a load may still write it."""

    load: int  # positions in the path
    use: int
    registers: int


@dataclass(frozen=True, slots=True, eq=False)
class CheckedPath:
    """The instructions of the waves that take one path. Positions count them from 0."""

    steps: NDArray[np.int32]
    done: NDArray[np.int64]  # the position by which each is complete; the path's length if only its end does
    issued: NDArray[np.int64]  # [counter, position]: how many in-order instructions come before
    barriers: NDArray[np.intp]
    early_uses: list[EarlyUse]

    def younger(self, counter: int, access: int, position: int) -> int:
        """The loosest count with which a wait just before `position` covers an in-order `access`."""
        return int(self.issued[counter, position] - self.issued[counter, access + 1])


def apply_waits(steps: NDArray[np.int32], counters: CounterTable) -> CheckedPath:
    """Apply the waits along a path."""
    queues = counters.queues[steps]
    issued = np.zeros((2, len(steps) + 1), np.int64)
    done = np.arange(len(steps), dtype=np.int64)
    waits = np.flatnonzero(counters.kinds[steps] == Kind.WAIT)
    counts = [outstanding_after(counters.code[index]) for index in steps[waits].tolist()]
    drains = []
    for counter in (VM, LGKM):
        np.cumsum(queues == counter, out=issued[counter, 1:])
        left = np.array([len(steps) if each[counter] is None else each[counter] for each in counts], np.int64)
        members = np.flatnonzero(queues == counter)
        done[members] = np.append(waits, len(steps))[first_covering(members, waits, left)]
        # A wave stalls while the counter is full, so an access is complete once that many younger ones have issued.
        if not counters.scoreboard and len(members) > (most := counters.loosest[counter] + 1):
            done[members[:-most]] = np.minimum(done[members[:-most]], members[most:])
        drains.append(np.append(waits[left == 0], len(steps)))
    for position in np.flatnonzero(np.array([bool(each) for each in counters.unordered], np.bool_)[steps]).tolist():
        zeros = (drains[counter] for counter in counters.unordered[steps[position]])
        done[position] = max(each[np.searchsorted(each, position)] for each in zeros)
    early_uses = [] if counters.scoreboard else _early_uses(steps.tolist(), done.tolist(), queues.tolist(), counters)
    return CheckedPath(steps, done, issued, np.flatnonzero(counters.kinds[steps] == Kind.BARRIER), early_uses)


def _early_uses(steps: list[int], done: list[int], queues: list[int], counters: CounterTable) -> list[EarlyUse]:
    """The first early use of each load."""
    found = []
    loads: list[tuple[int, int]] = []  # position and registers
    pending, next_done = 0, len(steps)
    for position, index in enumerate(steps):
        reads, writes, queue = counters.reads[index], counters.writes[index], queues[position]
        if position == next_done or (reads | writes) & pending:
            earlier, loads, pending, next_done = loads, [], 0, len(steps)
            for load, registers in earlier:
                in_order = queue == queues[load] != NO_COUNTER  # then the later load lands later
                if done[load] <= position:
                    continue
                if clash := registers & (reads if in_order else reads | writes):
                    found.append(EarlyUse(load, position, clash))
                elif registers := registers & ~writes:
                    loads.append((load, registers))
                    pending, next_done = pending | registers, min(next_done, done[load])
        if writes and done[position] > position:
            loads.append((position, writes))
            pending, next_done = pending | writes, min(next_done, done[position])
    return found
