"""Writing a workgroup's loops out just far enough to show every fault that the whole run has.

Trips are dropped from loops that all waves are in together, and only so many from each that every wave loses the same
number of barriers and every flag as much as its waiters expect. What is left is the same program with a smaller
count. Enough trips stay for the oldest pending access to be covered and for the most distant waves to meet.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cusim.checker.counters import CounterTable
from cusim.isa.instruction import Kind
from cusim.isa.waitcnt import outstanding_after
from cusim.workload import Access, Segment, Wave

_SPARE_TRIPS = 3  # one to enter the steady state, one in it, and one to leave it


class FlagStep(NamedTuple):
    """A write to a flag or a spin on one."""

    position: int
    address: int
    operation: str  # add, set, or a comparison
    value: int
    stride: int = 0


@dataclass(frozen=True, slots=True, eq=False)
class Unrolled:
    """One wave's shortened path."""

    steps: NDArray[np.int32]
    accesses: NDArray[np.int32]
    flags: list[FlagStep]
    barriers: int  # in the whole run


@dataclass(eq=False)
class KeptSegment:
    """A segment, and how much of it is kept."""

    segment: Segment
    repeats: int
    barriers: int  # in one trip
    flags: list[FlagStep]
    drain_trips: int  # trips until its waits have covered what was pending before them
    dropped_gain: dict[int, int] = field(default_factory=dict)  # by flag: what earlier dropped trips would have added


def shorten(group: Sequence[Wave], accesses: Sequence[Access], counters: CounterTable) -> list[list[KeptSegment]]:
    """Each wave's segments with as few trips as are needed."""
    is_flag = np.array([bool(access.signal or access.poll) for access in accesses] + [False])
    waves = [
        [_kept_segment(each, accesses, is_flag, counters) for each in wave.segments if each.repeats] for wave in group
    ]
    loops = [(wave, each) for wave in waves for each in wave if each.repeats > each.drain_trips + _SPARE_TRIPS]
    for wave, loop in loops:
        if not loop.barriers and not loop.flags:
            loop.repeats = loop.drain_trips + _SPARE_TRIPS
        elif loop.repeats == loop.segment.repeats:
            _drop_together(waves, _rounds(wave, loop), loop)
    return waves


def kept_length(waves: Sequence[Sequence[KeptSegment]]) -> int:
    """The instructions that `write_out` would give."""
    return sum(len(each.segment.steps) * each.repeats for wave in waves for each in wave)


def write_out(wave: Sequence[KeptSegment]) -> Unrolled:
    """The kept trips of one wave, one after another."""
    flags, start = [], 0
    for each in wave:
        for trip in range(each.repeats if each.flags else 0):
            for position, address, operation, value, stride in each.flags:
                value += trip * stride - (0 if operation == "add" else each.dropped_gain.get(address, 0))
                flags.append(FlagStep(start + trip * len(each.segment.steps) + position, address, operation, value))
        start += each.repeats * len(each.segment.steps)
    nothing = np.empty(0, np.int32)
    return Unrolled(
        np.concatenate([nothing, *(np.tile(each.segment.steps, each.repeats) for each in wave)]),
        np.concatenate([nothing, *(np.tile(each.segment.accesses, each.repeats) for each in wave)]),
        flags,
        sum(each.barriers * each.segment.repeats for each in wave),
    )


def _kept_segment(
    segment: Segment, accesses: Sequence[Access], is_flag: NDArray[np.bool_], counters: CounterTable
) -> KeptSegment:
    flags = []
    for position in np.flatnonzero(is_flag[segment.accesses]).tolist():
        access = accesses[segment.accesses[position]]
        if signal := access.signal:
            flags.append(FlagStep(position, signal.address, signal.operation, signal.value, signal.stride))
        if poll := access.poll:
            flags.append(FlagStep(position, poll.address, poll.until, poll.value, poll.stride))
    kinds, drain_trips = counters.kinds[segment.steps], 1
    if segment.repeats > 1:
        queues = counters.queues[segment.steps]
        counts = [outstanding_after(counters.code[index]) for index in segment.steps[kinds == Kind.WAIT].tolist()]
        for counter, loosest in enumerate(counters.loosest):
            # With no wait in the loop, its instructions still push older ones out of reach of a wait after it.
            depth = min((count for each in counts if (count := each[counter]) is not None), default=loosest)
            if issued := np.count_nonzero(queues == counter):
                drain_trips = max(drain_trips, math.ceil(depth / issued))
    return KeptSegment(segment, segment.repeats, int(np.count_nonzero(kinds == Kind.BARRIER)), flags, drain_trips)


def _rounds(wave: list[KeptSegment], loop: KeptSegment) -> range:
    """The barrier rounds that `loop` takes part in."""
    start = sum(each.barriers * each.repeats for each in wave[: wave.index(loop)])
    return range(start, start + loop.barriers * loop.repeats)


def _drop_together(waves: list[list[KeptSegment]], rounds: range, loop: KeptSegment) -> None:
    """Shorten `loop` and the loops that run beside it, if that leaves all waves in the same step with each other."""
    partners = [(wave, partner) for wave in waves if (partner := _partner(wave, rounds, loop))]
    if loop.barriers:
        spans = [_rounds(wave, partner) for wave, partner in partners]
        shared = range(max(span.start for span in spans), min(span.stop for span in spans))
        alone = [wave for wave in waves if all(wave is not other for other, _ in partners)]
        if any(sum(each.barriers * each.repeats for each in wave) > shared.start for wave in alone):
            return
        period = math.lcm(*(partner.barriers for _, partner in partners))
        trips = [period // partner.barriers for _, partner in partners]
        periods = len(shared) // period
    else:
        # Compilers unroll the loops of different roles differently. This is a guess, which the flags then confirm.
        most = max(partner.repeats for _, partner in partners)
        unrolling = [round(most / partner.repeats) for _, partner in partners]
        trips = [math.lcm(*unrolling) // each for each in unrolling]
        periods = min(partner.repeats // count for (_, partner), count in zip(partners, trips, strict=True))
    loops = [partner for _, partner in partners]
    if (gains := _flag_gains(loops, trips)) is None:
        return
    drain_trips = max(math.ceil(each.drain_trips / count) for each, count in zip(loops, trips, strict=True))
    dropped = periods - drain_trips - _flag_lag(partners, gains) - _SPARE_TRIPS
    if dropped <= 0 or not _others_unaffected(waves, partners, gains):
        return
    for (wave, partner), count in zip(partners, trips, strict=True):
        partner.repeats -= dropped * count
        for later in wave[wave.index(partner) + 1 :]:
            for address, gain in gains.items():
                later.dropped_gain[address] = later.dropped_gain.get(address, 0) + dropped * gain


def _partner(wave: list[KeptSegment], rounds: range, loop: KeptSegment) -> KeptSegment | None:
    """The loop of `wave` that runs longest beside `loop`."""
    best, longest, start = None, 0, 0
    for each in wave:
        stop = start + each.barriers * each.repeats
        if loop.barriers:
            length = min(stop, rounds.stop) - max(start, rounds.start)
        else:
            length = each.repeats if each.flags and start == stop == rounds.start else 0
        if length > longest and 1 < each.repeats == each.segment.repeats:
            best, longest = each, length
        start = stop
    return best


def _flag_gains(loops: Sequence[KeptSegment], trips: Sequence[int]) -> dict[int, int] | None:
    """What each flag gains when each loop makes its `trips`; None unless all who set or await it keep pace."""
    added: dict[int, int] = defaultdict(int)
    paces: dict[int, set[int]] = defaultdict(set)
    for loop, count in zip(loops, trips, strict=True):
        for step in loop.flags:
            if step.operation != "add":
                paces[step.address].add(step.stride * count)
            elif step.stride:
                return None
            else:
                added[step.address] += step.value * count
    written = {step.address for loop in loops for step in loop.flags if step.operation == "set"}
    for address in (paces.keys() | added.keys()) - (written - added.keys()):
        paces[address].add(added.get(address, 0))
    return (
        {address: min(pace) for address, pace in paces.items()}
        if all(len(pace) == 1 for pace in paces.values())
        else None
    )


def _flag_lag(partners: list[tuple[list[KeptSegment], KeptSegment]], gains: dict[int, int]) -> int:
    """The most periods by which flags can put one wave ahead of another."""
    levels: dict[int, list[int]] = defaultdict(list)  # the flag's value as the loops start, and what they first name
    added: dict[int, int] = defaultdict(int)
    for wave, loop in partners:
        for each in wave[: wave.index(loop) + 1]:
            for step in each.flags:
                if step.operation == "add":
                    added[step.address] += 0 if each is loop else step.value * each.repeats
                elif each is loop or step.operation == "set":
                    levels[step.address].append(step.value - each.dropped_gain.get(step.address, 0))
    lag = 0
    for address, gain in gains.items():
        values = [*levels[address], added[address]]
        lag += math.ceil((max(values) - min(values)) / abs(gain)) if gain else 1
    return lag


def _others_unaffected(
    waves: list[list[KeptSegment]], partners: list[tuple[list[KeptSegment], KeptSegment]], gains: dict[int, int]
) -> bool:
    """Whether the flags that move are left alone by waves outside the loops, and are not started afresh after them."""
    loops = {id(wave): wave.index(loop) for wave, loop in partners}
    counters = {step.address for _, loop in partners for step in loop.flags if step.operation == "add"}
    for wave in waves:
        for index, each in enumerate(wave):
            for step in each.flags:
                if not gains.get(step.address) or index <= loops.get(id(wave), -1):
                    continue
                if step.operation == "set" and step.address in counters:
                    return False
                if id(wave) not in loops and (step.operation != "set" or step.value):
                    return False
    return True
