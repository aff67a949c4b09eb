"""What a trace's totals for each instruction can tell when its wave files are missing."""

import numpy as np
from numpy.typing import NDArray

from cusim.analysis.iterations import Loop
from cusim.analysis.limit import limit_sentence, place, wave_time
from cusim.analysis.profile import Profile
from cusim.analysis.residency import Residency, most_at_once
from cusim.analysis.summary import Summary
from cusim.analysis.waits import wait_costs
from cusim.isa.instruction import Instruction, Kind
from cusim.isa.loops import hot_body, work_weights
from cusim.machine.description import Machine
from cusim.machine.matrix import mfma_cycles
from cusim.timeline import State
from cusim.traces.code import Code, decode_rows
from cusim.traces.groups import check_waves
from cusim.traces.measured import gap_state, stall_state
from cusim.traces.read import listed_waves
from cusim.traces.trace import RECORDED_AT_RETIREMENT, TICK, Row, Trace
from cusim.words import counted


def summarize_totals(
    trace: Trace, machine: Machine, *, waves: int | None = None, unknown_cost: int | None = None
) -> Summary:
    """Means over all traced waves. There is no spread, no overlap and no cause for an idle pipe."""
    decoded = decode_rows(trace, machine, unknown_cost)
    code = decoded.instructions
    rows = _rows_of(decoded, trace)
    hits = np.array([row.hits for row in rows])
    traced = int(hits[0])  # every wave runs the first instruction once
    states, holds = _states(code, rows), mfma_cycles(code, machine)
    residency, note = _residency(trace, machine, traced, waves)

    body = _loop_body(code, hits)
    inside, count = (body, int(hits[body.argmax()])) if body.any() else (hits > 0, traced)
    profile = Profile(hits * inside / count, states * inside[:, None] / count)
    cycles, pipe = float(profile.cycles.sum()), float(profile.hits @ holds) * residency.waves_per_simd
    mfmas = float(profile.hits @ (holds > 0))
    matrix = min(pipe / max(cycles, 1), 1.0)
    return Summary(
        name=trace.name,
        gpu=machine.name,
        measured=True,
        memory="",
        code=code,
        cycles=round(states.sum() / traced),
        instructions=int(hits.sum()),
        instructions_simulated=int(hits.sum()),
        loop=Loop(cycles, None, None, None, None, 0.0, count / traced, mfmas, pipe) if body.any() else None,
        mfma_utilization=matrix,
        overall_mfma_utilization=min(float(hits @ holds) * residency.waves_per_simd / max(states.sum(), 1), 1.0),
        overlap=None,
        units={},
        occupancy=residency,
        idle=None,
        profile=profile,
        waits=wait_costs(code, profile, None),
        conflicts=(),
        limit=_limit(code, profile, matrix),
        assumptions=(
            *trace.assumptions,
            "There are no wave files, so these are means from the totals of each instruction, and cycles are a wave's.",
            note,
            *decoded.assumptions,
        ),
    )


def _rows_of(decoded: Code, trace: Trace) -> list[Row]:
    """The totals of each instruction. They are 0 for code that the trace leaves out."""
    rows = [Row("", "", 0, 0, 0, 0, 0, 0)] * len(decoded.instructions)
    for row, index in zip(trace.rows, decoded.index_of_row.tolist(), strict=True):
        if index >= 0:
            rows[index] = row
    return rows


def _loop_body(code: tuple[Instruction, ...], hits: NDArray[np.int64]) -> NDArray[np.bool_]:
    """The instructions of the hot loop, with those that only some of its trips run."""
    body = hot_body(hits, work_weights(code), once=int(hits[0]))
    if body.any():
        first, last = np.flatnonzero(body)[[0, -1]]
        body[first:last] |= hits[first:last] > hits[0]
    return body


def _states(code: tuple[Instruction, ...], rows: list[Row]) -> NDArray[np.float64]:
    states = np.zeros((len(code), len(State)))
    for number, (instruction, row) in enumerate(zip(code, rows, strict=True)):
        stall = max(row.latency - TICK * row.hits, 0) if instruction.kind in RECORDED_AT_RETIREMENT else row.stall
        states[number, State.ISSUE] = row.latency - stall
        states[number, _stall(instruction)] += stall
        states[number, gap_state(code[number - 1], instruction) if number else State.FETCH] += row.idle
    return states


def _stall(instruction: Instruction) -> State:
    if instruction.kind == Kind.WAIT:
        return State.WAIT_LDS if instruction.vmcnt is None else State.WAIT_MEMORY
    return State.MATRIX_BUSY if instruction.kind == Kind.MFMA else stall_state(instruction)


def _residency(trace: Trace, machine: Machine, traced: int, waves: int | None) -> tuple[Residency, str]:
    simds = machine.unit.simds
    check_waves(waves, machine)
    if listed := max(listed_waves(trace.header).values(), key=len, default=[]):
        used = {simd for simd, _, _ in listed}
        sharing = max(most_at_once(life[1:] for life in listed if life[0] == simd) for simd in used)
        resident = max(most_at_once(life[1:] for life in listed), 1)
        size = waves or resident
        note = f"Each SIMD held {counted(sharing, 'wave')}, going by the list in filenames.json."
        return Residency(max(resident // size, 1), size, sharing, len(used)), note
    size = waves or min(traced, simds)
    note = f"Matrix utilization assumes one workgroup of {size} waves on the compute unit. Set it with --waves."
    return Residency(1, size, -(-size // simds), min(size, simds)), note


def _limit(code: tuple[Instruction, ...], profile: Profile, matrix: float) -> str:
    if not profile.cycles.any():
        return "The totals hold no cycles, so they do not show what limits the kernel."
    if not matrix:
        return limit_sentence(code, matrix, {}, wave_time(profile, code), ())
    lost = profile.stalled - profile.states[:, State.MATRIX_BUSY]
    worst = int(lost.argmax())
    return (
        f"The matrix pipe is busy {matrix:.0%} of the time; apart from it, waves stand longest at "
        f"{place(code[worst])}, for {lost[worst]:,.0f} cycles."
    )
