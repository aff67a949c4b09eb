"""One cause for every cycle in which a matrix pipe is idle.

A gap in the pipe is charged to the wave that ends it: whatever that wave was doing is what kept its MFMA back. If
it was at a barrier, the charge passes to the last wave to arrive there. After a pipe's last MFMA, or before the next
one's wave has started, it goes to the resident wave that ends last.
"""

from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from cusim.analysis.barriers import Rounds, barrier_rounds
from cusim.analysis.iterations import Steady, kinds_of
from cusim.analysis.spans import Spans, between, complement, cut, intersection, joined, lengths, total
from cusim.isa.instruction import LDS_KINDS, MEMORY_KINDS, VECTOR_KINDS, Kind
from cusim.timeline import State, Timeline, Times, WaveTimeline


class Cause(IntEnum):
    """Why a matrix pipe has no MFMA to run. In lower case, the names are keys of the JSON output."""

    MEMORY_WAIT = 0
    LDS_WAIT = 1
    SCALAR_WAIT = 2
    MEMORY_QUEUE = 3
    LDS_QUEUE = 4
    MEMORY_ISSUE = 5
    LDS_ISSUE = 6
    VALU = 7
    SCALAR = 8
    INTERLOCK = 9
    FETCH = 10
    ARBITRATION = 11
    NOP = 12
    BARRIER = 13  # from the last arrival until the waves go on
    FLAG = 14
    OTHER_MFMA = 15  # the wave that holds up a barrier is itself still multiplying
    NO_WAVE = 16
    UNKNOWN = 17
    MFMA_SHADOW = 18  # an MFMA has left this pipe, and still keeps the next instruction out


_OF_STATE = {
    State.FETCH: Cause.FETCH,
    State.INTERLOCK: Cause.INTERLOCK,
    State.ARBITRATION: Cause.ARBITRATION,
    State.MATRIX_BUSY: Cause.OTHER_MFMA,
    State.VALU_BUSY: Cause.VALU,
    State.LDS_QUEUE: Cause.LDS_QUEUE,
    State.MEMORY_QUEUE: Cause.MEMORY_QUEUE,
    State.WAIT_LDS: Cause.LDS_WAIT,
    State.WAIT_MEMORY: Cause.MEMORY_WAIT,
    State.WAIT_SCALAR: Cause.SCALAR_WAIT,
    State.BARRIER: Cause.BARRIER,
    State.POLL: Cause.FLAG,
    State.SLEEP: Cause.NOP,
}
_OF_ISSUE = {
    **dict.fromkeys(VECTOR_KINDS, Cause.VALU),
    **dict.fromkeys(LDS_KINDS, Cause.LDS_ISSUE),
    **dict.fromkeys(MEMORY_KINDS, Cause.MEMORY_ISSUE),
    Kind.MFMA: Cause.OTHER_MFMA,
    Kind.BARRIER: Cause.BARRIER,
    Kind.NOP: Cause.NOP,
    Kind.SLEEP: Cause.NOP,
    Kind.OPAQUE: Cause.UNKNOWN,
}


def cause_of(state: State, kind: Kind) -> Cause:
    """The cause that a wave in `state`, at an instruction of `kind`, gives an idle pipe."""
    return _OF_ISSUE.get(kind, Cause.SCALAR) if state == State.ISSUE else _OF_STATE.get(state, Cause.UNKNOWN)


_CAUSES = np.array([[cause_of(state, kind) for kind in Kind] for state in State])


class Idle(Struct, frozen=True, eq=False):
    """Idle time as shares of the pipes' time, by [Cause, instruction]. With the utilization each table adds up to 1.

    The last column is for no instruction, and holds only Cause.NO_WAVE.
    """

    loop: NDArray[np.float64]
    overall: NDArray[np.float64]


class Blame(NamedTuple):
    """Pieces of idle time, each with its cause and the executed instruction that it is charged to."""

    start: Times
    end: Times
    cause: NDArray[np.int64]
    wave: NDArray[np.int64]  # indexes into Timeline.waves. This and the next two are -1 for Cause.NO_WAVE
    record: NDArray[np.int64]
    code: NDArray[np.int64]

    def where(self, chosen: NDArray[np.bool_ | np.intp]) -> "Blame":
        return Blame(*(column[chosen] for column in self))


def idle_causes(timeline: Timeline, steady: Steady) -> Idle:
    """Why the pipes of the SIMDs in `steady` are idle, in the loop and over the whole run."""
    rounds = _rounds_by_group(timeline)
    end = timeline.stored_cycles
    inside, outside = _Ledger(timeline, rounds), _Ledger(timeline, rounds)
    for simd, window in steady.windows.items():
        rest = complement(window, end)
        for number, spans in _blamed(timeline, simd):
            inside.charge(number, intersection(spans, window))
            outside.charge(number, intersection(spans, rest))
    loop, rest_of_run = _tally(inside.settle(), timeline), _tally(outside.settle(), timeline)
    in_loop = max(sum(total(window, timeline) for window in steady.windows.values()), 1.0)
    in_all = max(len(steady.windows) * total(between(0, end), timeline), 1.0)
    return Idle(loop / in_loop, (loop + rest_of_run) / in_all)


def idle_pieces(timeline: Timeline) -> dict[int, Blame]:
    """For each SIMD that runs an MFMA, all the idle time of its pipe, in order."""
    rounds, pieces = _rounds_by_group(timeline), {}
    for simd in sorted({wave.simd for wave in timeline.waves}):
        if len(timeline.units[f"matrix{simd}"].start):
            ledger = _Ledger(timeline, rounds)
            for number, spans in _blamed(timeline, simd):
                ledger.charge(number, spans)
            blame = Blame(*map(np.concatenate, zip(*ledger.settle(), strict=True)))
            pieces[simd] = blame.where(np.argsort(blame.start))
    return pieces


def _rounds_by_group(timeline: Timeline) -> dict[int, Rounds]:
    return {timeline.waves[each.waves[0]].group: each for each in barrier_rounds(timeline)}


def _tally(parts: Iterator[Blame], timeline: Timeline) -> NDArray[np.float64]:
    """Cycles of the whole run by [Cause, instruction], with a last column for no instruction."""
    columns = len(timeline.workload.code) + 1
    cells = np.zeros(len(Cause) * columns)
    for blame in parts:
        cycles = lengths(Spans(blame.start, blame.end), timeline)
        np.add.at(cells, blame.cause * columns + blame.code % columns, cycles.astype(np.float64))
    return cells.reshape(len(Cause), columns)


def _blamed(timeline: Timeline, simd: int) -> Iterator[tuple[int | None, Spans]]:
    """The idle cycles of one pipe, each under one wave, or under None while the SIMD is empty."""
    pipe, end = timeline.units[f"matrix{simd}"], timeline.stored_cycles
    gaps = Spans(np.append(0, pipe.end), np.minimum(np.append(pipe.start, end), end))
    idle = gaps.end > gaps.start
    gaps, owners = gaps.where(idle), np.append(pipe.wave, -1)[idle]
    residents = [number for number, wave in enumerate(timeline.waves) if wave.simd == simd]
    unowned = [gaps.where(owners < 0)]
    for number in np.flatnonzero(np.bincount(owners[owners >= 0])).tolist():
        own, life = gaps.where(owners == number), _life(timeline.waves[number])
        yield number, intersection(own, life)
        unowned.append(intersection(own, complement(life, end)))
    left = joined(unowned)
    for number in sorted(residents, key=lambda number: -timeline.waves[number].end):
        life = _life(timeline.waves[number])
        yield number, intersection(left, life)
        left = intersection(left, complement(life, end))
    yield None, left


def _life(wave: WaveTimeline) -> Spans:
    return between(wave.begin, wave.end)


class _Ledger:
    """Collects idle time by wave, then looks up what each wave was doing."""

    def __init__(self, timeline: Timeline, rounds: dict[int, Rounds]) -> None:
        self._timeline = timeline
        self._rounds = rounds
        self._kinds = kinds_of(timeline)
        self._pieces = [Blame(*np.zeros((len(Blame._fields), 0), np.int64))]
        self._charged: dict[tuple[int, bool], list[Spans]] = {}  # by wave, and whether it is on another SIMD

    def charge(self, number: int | None, spans: Spans, elsewhere: bool = False) -> None:
        if number is None:
            none = np.full(len(spans.start), -1)
            self._pieces.append(Blame(*spans, np.full_like(none, Cause.NO_WAVE), none, none, none))
        elif len(spans.start):
            self._charged.setdefault((number, elsewhere), []).append(spans)

    def settle(self) -> Iterator[Blame]:
        """In parts, as a long run has no room for all at once."""
        direct, self._charged = self._charged, {}
        for (number, _), parts in direct.items():
            self._look_through(number, joined(parts))
        yield from self._pieces
        for (number, elsewhere), parts in self._charged.items():
            yield from self._enter(number, joined(parts), elsewhere)

    def _look_through(self, number: int, spans: Spans) -> None:
        """Pass on the time in which wave `number` stands at a barrier that another has yet to reach."""
        wave = self._timeline.waves[number]
        rounds = self._rounds[wave.group]
        records = rounds.records[rounds.waves.index(number)]
        arrived = wave.ready[records]
        held = Spans(arrived, np.clip(rounds.arrival[: len(records)], arrived, wave.issue[records]))
        self.charge(number, intersection(spans, complement(held, wave.end)))
        passed, round_ = cut(spans, held)
        last = rounds.last[round_]
        for other in np.flatnonzero(np.bincount(last)).tolist():
            theirs, begin = passed.where(last == other), self._timeline.waves[other].begin
            late = self._timeline.waves[other]
            self.charge(other, intersection(theirs, _life(late)), late.simd != wave.simd)
            self.charge(None, intersection(theirs, between(0, begin)))

    def _enter(self, number: int, spans: Spans, elsewhere: bool) -> Iterator[Blame]:
        wave = self._timeline.waves[number]
        pieces, records = cut(spans, Spans(wave.since, wave.done))
        code = wave.code[records].astype(np.int64)
        ready, issue = (np.clip(times[records], pieces.start, pieces.end) for times in (wave.ready, wave.issue))
        phases = (
            (wave.gap[records], Spans(pieces.start, ready)),
            (wave.stall[records], Spans(ready, issue)),
            (State.ISSUE, Spans(issue, pieces.end)),
        )
        for state, phase in phases:
            cause = _CAUSES[state, self._kinds[code]]
            if not elsewhere:
                cause = np.where(cause == Cause.OTHER_MFMA, Cause.MFMA_SHADOW, cause)
            blame = Blame(*phase, cause, np.full_like(records, number), records, code)
            yield blame.where(phase.end > phase.start)
