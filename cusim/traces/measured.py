"""A trace as a timeline. The times are recorded; the reasons are inferred from the instructions."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cusim.isa.instruction import LDS_KINDS, MEMORY_KINDS, VECTOR_KINDS, Instruction, Kind
from cusim.isa.waitcnt import first_covering
from cusim.machine.description import Machine
from cusim.machine.matrix import mfma_cycles
from cusim.timeline import Busy, State, Timeline, Times, WaveTimeline
from cusim.traces.trace import TICK, Trace, TracedWave
from cusim.workload import Segment, Workload

_UNCOUNTED = 1 << 30
_STALLS = {
    **dict.fromkeys(VECTOR_KINDS, State.VALU_BUSY),
    **dict.fromkeys(LDS_KINDS, State.LDS_QUEUE),
    **dict.fromkeys(MEMORY_KINDS, State.MEMORY_QUEUE),
    Kind.BARRIER: State.BARRIER,
    Kind.NOP: State.SLEEP,
    Kind.SLEEP: State.SLEEP,
    Kind.OPAQUE: State.UNKNOWN,
}


@dataclass(frozen=True, slots=True, eq=False)
class _Path:
    """What follows from a path alone, and so holds for all the waves that took it."""

    steps: NDArray[np.int32]
    gap: NDArray[np.uint8]
    stall: NDArray[np.uint8]
    mfmas: NDArray[np.int64]  # record numbers, as are the fields below
    mfma_cycles: NDArray[np.int64]
    vector: NDArray[np.int64]
    accesses: NDArray[np.int64]
    covers: NDArray[np.int64]  # for each access, the first wait that needs it, or the last record
    contested: NDArray[np.int64]  # waits that cover something on both counters, and their last LDS or scalar access


def measured_timeline(trace: Trace, workload: Workload, machine: Machine) -> Timeline:
    """The recorded run of `workload`, which `trace_workload` made from `trace`."""
    traced = {wave.name: wave for wave in trace.waves}
    origin = trace.waves[0].begin
    known: dict[bytes, _Path] = {}
    expanded: dict[tuple[Segment, ...], Segment] = {}
    paths, waves = [], []
    for number, group in enumerate(workload.groups):
        for index, wave in enumerate(group):
            whole = expanded[wave.segments] = expanded.get(wave.segments) or wave.expand()
            key = whole.steps.tobytes()
            path = known[key] = known.get(key) or _follow(whole.steps, workload.code, machine)
            record = traced[wave.name]
            place = (number, index, record.simd, record.slot, record.begin - origin)
            times = _times(record, origin, path)
            stall = _stalls(times[1], path, machine)
            waves.append(WaveTimeline(wave, *place, path.steps, whole.accesses, *times, path.gap, stall))
            paths.append(path)
    end = max(wave.end for wave in waves)
    pipes = [_matrix_pipe(waves, paths, simd, end) for simd in range(machine.unit.simds)]
    for timed, path in zip(waves, paths, strict=True):
        _blame_matrix_pipe(timed, path, pipes[timed.simd])
    units = {f"matrix{simd}": pipe for simd, pipe in enumerate(pipes)}
    memory = trace.origin.memory if trace.origin else ""
    return Timeline(workload, machine, tuple(waves), units, measured=trace.origin is None, memory=memory)


def _follow(steps: NDArray[np.int32], code: Sequence[Instruction], machine: Machine) -> _Path:
    kinds = np.array([instruction.kind for instruction in code], np.uint8)[steps]
    stall = np.array([stall_state(instruction) for instruction in code], np.uint8)[steps]
    pairs, inverse = np.unique(steps[:-1].astype(np.int64) * len(code) + steps[1:], return_inverse=True)
    gaps = [gap_state(code[pair // len(code)], code[pair % len(code)]) for pair in pairs.tolist()]
    gap = np.append(np.uint8(State.FETCH), np.array(gaps, np.uint8)[inverse])

    waits = np.flatnonzero(kinds == Kind.WAIT)
    memory = np.flatnonzero(np.isin(kinds, list(MEMORY_KINDS)))
    others = np.flatnonzero(np.isin(kinds, [*LDS_KINDS, Kind.SMEM]))
    counts = np.array([[_UNCOUNTED if n is None else n for n in (each.vmcnt, each.lgkmcnt)] for each in code])
    memory_covers, last_memory = _cover(memory, waits, counts[steps[waits], 0], len(steps))
    other_covers, last_other = _cover(others, waits, counts[steps[waits], 1], len(steps))
    # A wait that covers nothing new, like any other instruction that is recorded as it retires, absorbs the gap
    # before it.
    absorbing = np.flatnonzero(np.isin(kinds, (Kind.WAIT, Kind.PRIORITY)))
    stall[absorbing] = np.where(gap[absorbing] == State.UNKNOWN, State.ARBITRATION, gap[absorbing])
    stall[waits[last_memory >= 0]] = State.WAIT_MEMORY
    scalar = kinds[last_other[last_other >= 0]] == Kind.SMEM
    stall[waits[last_other >= 0]] = np.where(scalar, State.WAIT_SCALAR, State.WAIT_LDS)

    mfmas = np.flatnonzero(kinds == Kind.MFMA)
    return _Path(
        steps,
        gap,
        stall,
        mfmas,
        mfma_cycles(code, machine)[steps[mfmas]],
        np.flatnonzero(np.isin(kinds, list(VECTOR_KINDS))),
        np.concatenate([memory, others]),
        np.concatenate([memory_covers, other_covers]),
        np.array([waits, last_other])[:, (last_memory >= 0) & (last_other >= 0)],
    )


def stall_state(instruction: Instruction) -> State:
    """The likeliest reason why `instruction`, if it is not a wait, was ready and did not issue."""
    return _STALLS.get(instruction.kind, State.ARBITRATION)


def gap_state(before: Instruction, after: Instruction) -> State:
    """The likeliest reason why a wave did not try to issue `after` straight away."""
    if before.kind == Kind.BRANCH:
        return State.FETCH
    if before.kind in (Kind.TRANSCENDENTAL, Kind.PACKED):
        return State.VALU_BUSY
    if before.kind == Kind.MFMA:
        return State.MATRIX_BUSY
    if before.kind in (Kind.SALU, Kind.VALU) and not set(before.writes).isdisjoint(after.reads):
        return State.INTERLOCK
    return State.UNKNOWN


def _cover(
    accesses: NDArray[np.int64], waits: NDArray[np.int64], counts: NDArray[np.int64], length: int
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """For one counter: the wait that covers each access, and the last access that each wait is the first to cover."""
    covering = first_covering(accesses, waits, counts)
    last = np.full(len(waits) + 1, -1)
    np.maximum.at(last, covering, accesses)
    return np.append(waits, length - 1)[covering], last[:-1]


def _times(traced: TracedWave, origin: int, path: _Path) -> tuple[Times, Times, Times, Times]:
    """Ready, issue, done and complete."""
    begin = traced.begin - origin
    issue = np.maximum.accumulate(np.maximum(traced.issued - origin, begin))  # a few records overlap the next
    done = issue + TICK
    np.minimum(done[:-1], issue[1:], out=done[:-1])
    ready = np.minimum(np.maximum(traced.tried - origin, np.append(begin, done[:-1])), issue)
    complete = done.copy()
    complete[path.mfmas] = issue[path.mfmas] + path.mfma_cycles
    complete[path.accesses] = np.maximum(issue[path.covers], done[path.accesses])
    return ready, issue, done, complete


def _stalls(issue: Times, path: _Path, machine: Machine) -> NDArray[np.uint8]:
    """A wait on both counters is charged to memory, unless an LDS or scalar access came late enough to explain it."""
    waits, others = path.contested
    stall = path.stall.copy()
    stall[waits[issue[waits] - issue[others] > machine.memory.l2_latency]] = State.WAIT_MEMORY
    return stall


def _matrix_pipe(waves: Sequence[WaveTimeline], paths: Sequence[_Path], simd: int, end: int) -> Busy:
    """Each MFMA holds the pipe for its nominal length. Recorded issues jitter by a tick, so a late one starts later."""
    here = [number for number, wave in enumerate(waves) if wave.simd == simd]
    none = np.empty(0, np.int64)
    issue = np.concatenate([none, *(waves[number].issue[paths[number].mfmas] for number in here)])
    order = np.argsort(issue, kind="stable")
    cycles = np.concatenate([none, *(paths[number].mfma_cycles for number in here)])[order]
    owner = np.repeat(np.array(here, np.int32), [len(paths[number].mfmas) for number in here])[order]
    before = np.cumsum(cycles) - cycles
    start: Times = np.maximum.accumulate(issue[order] - before) + before
    kept = start < end
    return Busy(start[kept], np.minimum(start + cycles, end)[kept], owner[kept])


def _blame_matrix_pipe(wave: WaveTimeline, path: _Path, pipe: Busy) -> None:
    """A vector instruction that stalls while the pipe is busy is held up by the pipe."""
    if len(pipe.start):
        last_stalled = wave.issue[path.vector] - 1
        latest = np.searchsorted(pipe.start, last_stalled, side="right") - 1
        wave.stall[path.vector[(latest >= 0) & (pipe.end[latest] > wave.ready[path.vector])]] = State.MATRIX_BUSY
