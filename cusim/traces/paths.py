"""A trace as a workload: each wave's path through the code, without its times."""

import numpy as np
from numpy.typing import NDArray

from cusim.errors import InputError
from cusim.isa.instruction import Kind
from cusim.isa.loops import loop_head, work_weights
from cusim.machine.description import Machine
from cusim.traces.code import Code, decode_rows
from cusim.traces.groups import workgroups
from cusim.traces.trace import Trace, TracedWave
from cusim.workload import NO_ACCESS, Segment, Wave, Workload


def trace_workload(
    trace: Trace, machine: Machine, *, waves: int | None = None, unknown_cost: int | None = None
) -> Workload:
    """What the traced waves executed, in workgroups of `waves`, which is inferred if it is not given."""
    _require_fit(trace, machine)
    code = decode_rows(trace, machine, unknown_cost)
    is_barrier = np.array([instruction.kind == Kind.BARRIER for instruction in code.instructions])
    groups, notes = workgroups(trace, machine, is_barrier[code.index_of_row], waves)
    segments = _segments(trace, code)
    heads = _heads(trace, code, segments)
    if cut := sum(code.instructions[segments[wave].steps[-1]].kind != Kind.END for wave in trace.waves):
        notes.append(f"{cut} of {len(trace.waves)} waves stop before s_endpgm. Did the trace buffer fill up?")
    if not trace.timed and not trace.origin:
        notes.append(
            "No instruction in this trace ever stalls, so its times are not to be trusted. Only its paths are. "
            "Is it from rocprofv2, or were the times blanked?"
        )
    return Workload(
        name=trace.name,
        target=machine.target,
        code=code.instructions,
        groups=tuple(
            tuple(Wave((segments[wave],), heads[wave], place=(wave.simd, wave.slot), name=wave.name) for wave in group)
            for group in groups
        ),
        iterations_per_trip=trace.origin.iterations_per_trip if trace.origin else 1,
        file="code.json",
        assumptions=(*trace.assumptions, *notes, *code.assumptions),
        compiled=True,
    )


def _require_fit(trace: Trace, machine: Machine) -> None:
    if not trace.waves:
        raise InputError(
            "has totals for each instruction but no wave files (se*_wv*.json), so there are no paths to replay. "
            "`cusim trace` reports what the totals say",
            trace.file,
        )
    for wave in trace.waves:
        if wave.simd >= machine.unit.simds or wave.slot >= machine.unit.wave_slots:
            raise InputError(
                f"{wave.name} ran in slot {wave.slot} of SIMD {wave.simd}, but {machine.name} has "
                f"{machine.unit.simds} SIMDs of {machine.unit.wave_slots} slots. Check --gpu",
                trace.file,
            )


def _segments(trace: Trace, code: Code) -> dict[TracedWave, Segment]:
    """Waves with equal paths get the same segment, so that whatever is derived from one is derived once."""
    known: dict[bytes, Segment] = {}
    segments = {}
    for wave in trace.waves:
        path = wave.rows.tobytes()
        if path not in known:
            known[path] = Segment(code.index_of_row[wave.rows], np.full(len(wave.rows), NO_ACCESS, np.int32))
        segments[wave] = known[path]
    return segments


def _heads(trace: Trace, code: Code, segments: dict[TracedWave, Segment]) -> dict[TracedWave, int]:
    if trace.origin:
        index = {row: int(found) for row, found in enumerate(code.index_of_row)}
        return {wave: index.get(trace.origin.heads.get(wave.name, -1), -1) for wave in trace.waves}
    weights = work_weights(code.instructions)
    distinct = sorted(dict.fromkeys(segments.values()), key=lambda segment: -weights[segment.steps].sum())
    common = loop_head(distinct[0].steps, weights)
    heads = {segment: _head(segment.steps, common, weights) for segment in distinct}
    return {wave: heads[segment] for wave, segment in segments.items()}


def _head(steps: NDArray[np.int32], common: int, weights: NDArray[np.float64]) -> int:
    """The head of the busiest wave's loop if this wave also enters that, and otherwise of a loop of its own."""
    return common if (steps == common).any() else loop_head(steps, weights)
