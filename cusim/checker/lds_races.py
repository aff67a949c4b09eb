"""Pairs of LDS accesses that share bytes, of which one writes, and that nothing orders."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cusim import limits
from cusim.checker.findings import Fault
from cusim.checker.lds_bytes import LdsBytes
from cusim.checker.workgroup import CheckedWorkgroup
from cusim.isa.instruction import BANKED_KINDS, Kind
from cusim.workload import FLAG_BYTES, Access

TOUCHING_LDS = (*BANKED_KINDS, Kind.LOAD_LDS)

# Flags are meant to be polled while they change, and atomics to meet each other.
_READ, _POLL, _WRITE, _ATOMIC, _SET = range(5)
_CLASH = np.array(
    [
        [0, 0, 1, 1, 1],
        [0, 0, 1, 0, 0],
        [1, 1, 1, 1, 1],
        [1, 0, 1, 0, 1],
        [1, 0, 1, 1, 0],
    ],
    np.bool_,
)
_PAIRS_AT_ONCE = 1 << 20


class Execution(NamedTuple):
    """One executed instruction."""

    wave: int
    position: int


class Race(NamedTuple):
    """`first` is meant to be complete before `second` issues, and need not be."""

    fault: Fault
    first: Execution
    second: Execution
    deadline: int  # the last position of the first wave that surely comes before `second`


class Races(NamedTuple):
    """All races, unless there were too many."""

    found: list[Race]
    complete: bool


class _LdsAccesses(NamedTuple):
    """The known LDS accesses of one wave, in order."""

    wave: int
    positions: NDArray[np.intp]
    indexes: NDArray[np.int32]  # into Workload.accesses
    modes: NDArray[np.int64]
    queues: NDArray[np.int8]
    done: NDArray[np.int64]
    reached: NDArray[np.int64]  # [access, wave], as in WaveOrder; for its own wave, its position
    start: NDArray[np.int64]
    stop: NDArray[np.int64]


def find_races(group: CheckedWorkgroup, accesses: Sequence[Access], lds_bytes: LdsBytes, *, most: int) -> Races:
    """Set each write against the accesses of each wave that are in flight with it, until `most` races are found."""
    sets = np.array([bool(each.signal and each.signal.operation == "set") for each in accesses] + [False])
    flags = np.array(sorted({each.poll.address for each in accesses if each.poll}), np.int64)
    on_flag = np.isin(lds_bytes.start, flags) & (lds_bytes.stop - lds_bytes.start <= FLAG_BYTES)
    tables = [_accesses(group, wave, lds_bytes, on_flag, sets) for wave in range(len(group.waves))]
    found: list[Race] = []
    examined = 0
    for writer in tables:
        writes = np.flatnonzero(writer.modes >= _WRITE)
        for other in tables if len(writes) else ():
            for mine, theirs in _in_flight(writer, writes, other):
                examined += len(mine)
                if examined > limits.CHECKED_PAIRS:
                    return Races(found, complete=False)
                for one, two in _clashing(writer, mine, other, theirs, lds_bytes, group.counters.scoreboard):
                    found.append(_race(group, writer, one, other, two))
                    if len(found) == most:
                        return Races(found, complete=False)
    return Races(found, complete=True)


def _accesses(
    group: CheckedWorkgroup, wave: int, lds_bytes: LdsBytes, on_flag: NDArray[np.bool_], sets: NDArray[np.bool_]
) -> _LdsAccesses:
    path, order, unrolled = group.paths[wave], group.orders[wave], group.waves[wave]
    positions = np.flatnonzero(lds_bytes.stop[unrolled.accesses[: order.stuck]] > 0)
    positions = positions[np.isin(group.counters.kinds[path.steps[positions]], TOUCHING_LDS)]
    steps, indexes = path.steps[positions], unrolled.accesses[positions]
    kinds = group.counters.kinds[steps]
    reads = np.where(on_flag[indexes], _POLL, _READ)
    writes = np.where(kinds == Kind.LDS_ATOMIC, _ATOMIC, np.where(sets[indexes], _SET, _WRITE))
    reached = order.at(positions)
    reached[:, wave] = positions
    return _LdsAccesses(
        wave,
        positions,
        indexes,
        np.where(kinds == Kind.LDS_READ, reads, writes),
        group.counters.queues[steps],
        path.done[positions],
        reached,
        lds_bytes.start[indexes],
        lds_bytes.stop[indexes],
    )


def _in_flight(
    writer: _LdsAccesses, writes: NDArray[np.intp], other: _LdsAccesses
) -> Iterator[tuple[NDArray[np.intp], NDArray[np.intp]]]:
    """Pairs of a write and an access of `other`, among which are all that are not ordered."""
    first = np.searchsorted(np.maximum.accumulate(other.done), writer.reached[writes, other.wave])
    counts = np.maximum(np.searchsorted(other.reached[:, writer.wave], writer.done[writes], side="right") - first, 0)
    batch = max(_PAIRS_AT_ONCE // max(int(counts.max()), 1), 1)
    for start in range(0, len(writes), batch):
        part = slice(start, start + batch)
        ends = np.cumsum(counts[part])
        offsets = np.repeat(first[part] - ends + counts[part], counts[part])
        yield np.repeat(writes[part], counts[part]), np.arange(ends[-1]) + offsets


def _clashing(
    writer: _LdsAccesses,
    mine: NDArray[np.intp],
    other: _LdsAccesses,
    theirs: NDArray[np.intp],
    lds_bytes: LdsBytes,
    scoreboard: bool,
) -> Iterator[tuple[int, int]]:
    near = (writer.start[mine] < other.stop[theirs]) & (other.start[theirs] < writer.stop[mine])
    if not near.any():
        return
    mine, theirs = mine[near], theirs[near]
    keep = (other.done[theirs] >= writer.reached[mine, other.wave]) & _CLASH[writer.modes[mine], other.modes[theirs]]
    if writer is other:
        # One queue keeps its order, except that asynchronous copies on a scoreboard machine land in any order.
        same_queue = writer.queues[mine] == other.queues[theirs]
        keep &= ~same_queue | (scoreboard & (writer.queues[mine] >= 0))
        keep &= (other.modes[theirs] < _WRITE) | (mine < theirs)
    elif writer.wave > other.wave:
        keep &= other.modes[theirs] < _WRITE  # two writes are met from the lower wave
    mine, theirs = mine[keep], theirs[keep]
    pairs = zip(
        mine.tolist(), theirs.tolist(), writer.indexes[mine].tolist(), other.indexes[theirs].tolist(), strict=True
    )
    yield from ((one, two) for one, two, first, second in pairs if lds_bytes.overlap(first, second))


def _race(group: CheckedWorkgroup, writer: _LdsAccesses, one: int, other: _LdsAccesses, two: int) -> Race:
    write, access = Execution(writer.wave, int(writer.positions[one])), Execution(other.wave, int(other.positions[two]))
    write_deadline, access_deadline = int(other.reached[two, writer.wave]), int(writer.reached[one, other.wave])
    is_read = other.modes[two] < _WRITE
    if write_deadline > write.position or (access_deadline <= access.position and _meant_first(group, write, access)):
        return Race(Fault.READ_AFTER_WRITE if is_read else Fault.WRITE_AFTER_WRITE, write, access, write_deadline)
    return Race(Fault.WRITE_AFTER_READ if is_read else Fault.WRITE_AFTER_WRITE, access, write, access_deadline)


def _meant_first(group: CheckedWorkgroup, write: Execution, access: Execution) -> bool:
    """Which of two accesses that may issue in either order the author meant to come first."""
    for one, two in ((write, access), (access, write)):
        # Where one wave executes both instructions, its own order says it.
        index = group.steps[two.wave][two.position]
        turn = bisect_left(group.executions(two.wave, index), two.position)
        if turn < len(own := group.executions(one.wave, index)):
            return (one.position <= own[turn]) == (one is write)
    # If the writer hands over to the other wave and is never waited for in return, the return is what is missing.
    return group.signals_to[access.wave][write.wave] or not group.signals_to[write.wave][access.wave]
