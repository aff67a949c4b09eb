"""The report on one run, simulated or measured."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from cusim.analysis.idle import Cause, cause_of
from cusim.analysis.limit import CAUSE_NAMES, WAVE_TIME_NAMES, costliest, place, unit_loads, wave_time
from cusim.analysis.profile import by_source
from cusim.analysis.summary import Summary
from cusim.isa.instruction import Instruction
from cusim.report.tables import Block, Facts, Table, bullets, number, percent
from cusim.words import counted

TOP = 8  # rows of a table, unless all are asked for
_SMALLEST_SHARE = 0.0005
_LONGEST_TEXT = 52
_MEMORIES = {
    "l2": "every load hits a quiet L2",
    "loaded": "the whole chip is loading memory",
    "cold": "the whole chip is loading memory, and the buffers start in HBM",
    "hbm": "every load goes to HBM",
}


def evidence(summary: Summary) -> str:
    """What the figures rest on."""
    if summary.measured:
        return "measured, from a thread trace"
    return "simulated; " + _MEMORIES.get(summary.memory, f"loads take {summary.memory} cycles")


def period(summary: Summary) -> str:
    """What the cycles in the tables are counted over."""
    return "per iteration" if summary.loop else "in the whole run"


def shared_pace(summary: Summary) -> float | None:
    """The cycles from one iteration to the next of any workgroup on a SIMD, where several are resident.

    It is not a wave's mean over their number, because the oldest runs ahead and leaves the others alone.
    """
    if summary.occupancy.workgroups > 1 and summary.loop and summary.mfma_utilization:
        return summary.loop.mfma_cycles / summary.mfma_utilization
    return None


def brief(text: str) -> str:
    return text if len(text) <= _LONGEST_TEXT else text[: _LONGEST_TEXT - 3] + "..."


def assumptions_block(assumptions: Sequence[str]) -> list[Block]:
    return bullets("Assumptions", dict.fromkeys(assumptions))


def run_blocks(
    summary: Summary,
    *,
    memory_range: Mapping[str, float] | None = None,
    more: Sequence[Block] = (),
    lines: bool = False,
) -> list[Block]:
    """The first of `more` leads, and the rest follow the figures. With `lines`, every table is whole."""
    top = None if lines else TOP
    tables = [_causes(summary), _idle_lines(summary, top), _waits(summary, top), _conflicts(summary, top)]
    tables += [_sources(summary, top), _listing(summary, top)]
    return [
        f"{summary.name} on {summary.gpu} ({evidence(summary)})",
        *more[:1],
        summary.limit,
        Facts(_facts(summary, memory_range)),
        *more[1:],
        *(table for table in tables if table.rows),
        *assumptions_block(summary.assumptions),
    ]


def _facts(summary: Summary, memory_range: Mapping[str, float] | None) -> list[tuple[str, str]]:
    facts = [("Cycles per iteration", _iteration(summary))]
    if pace := shared_pace(summary):
        facts.append(("All workgroups", f"one iteration ends every {counted(round(pace), 'cycle')} on each SIMD"))
    if memory_range:
        low, high = number(memory_range["l2"]), number(memory_range["hbm"])
        above = summary.loop and summary.loop.cycles_per_iteration > memory_range["hbm"]
        note = "; queues on a busy chip add to that" if above else ""
        facts.append(("Range over memory", f"{low} with --memory l2 to {high} with hbm, {period(summary)}{note}"))
    if (loop := summary.loop) and loop.mfma_per_iteration:
        pipe = f"a workgroup needs each matrix pipe for {counted(round(loop.mfma_cycles), 'cycle')}"
        facts.append(("MFMAs per iteration", f"{loop.mfma_per_iteration:,.6g} for each wave; {pipe}"))
    if summary.overall_mfma_utilization:
        in_loop = f"{percent(summary.mfma_utilization)} in the loop, " if loop else ""
        facts.append(("Matrix utilization", f"{in_loop}{percent(summary.overall_mfma_utilization)} overall"))
        if summary.overlap is not None:
            hidden = "of the time with LDS or memory work pending is hidden under MFMAs"
            facts.append(("Overlap", f"{percent(summary.overlap)} {hidden}"))
    else:
        facts.append(("Matrix utilization", "0%: no MFMA runs"))
    if loads := unit_loads(summary.units):
        facts.append(("Other units", ", ".join(f"{name} {percent(load, 0)}" for name, load in loads.items())))
    facts.append(("Occupancy", occupancy_text(summary)))
    whole = f"{counted(summary.cycles, 'cycle')}, {counted(summary.instructions, 'instruction')}"
    if summary.instructions_simulated < summary.instructions:
        whole += f" ({summary.instructions_simulated:,} simulated; the rest repeat them)"
    return [*facts, ("Whole run", whole)]


def _iteration(summary: Summary) -> str:
    if not (loop := summary.loop):
        return "none: no wave goes round a loop twice, so the figures are for the whole run"
    text = number(loop.cycles_per_iteration)
    if loop.error:
        text += f" +/- {number(loop.error, 1)} (95% confidence)"
    text += f", the mean of {counted(round(loop.iterations), 'iteration')}"
    if loop.p5 != loop.p95:
        text += f"; 5th to 95th percentile {number(loop.p5)} to {number(loop.p95)}"
    return text


def occupancy_text(summary: Summary) -> str:
    held = summary.occupancy
    text = f"{counted(held.workgroups, 'workgroup')} of {counted(held.waves_per_workgroup, 'wave')}, "
    text += f"{counted(held.waves_per_simd, 'wave')} per SIMD"
    if held.simds < sum(name.startswith("matrix") for name in summary.units):
        text += f" on {counted(held.simds, 'SIMD')}"
    if held.resources:
        agprs = f", {held.resources.agprs} AGPRs" if held.resources.agprs else ""
        sizes = f"{held.resources.vgprs} VGPRs{agprs}, {held.resources.lds_bytes / 1024:.4g} KiB of LDS"
        text += f"; limited by {' and '.join(held.limiters)} ({sizes})"
    return text


def _span(summary: Summary) -> float:
    return summary.loop.cycles_per_iteration if summary.loop else summary.cycles


def _causes(summary: Summary) -> Table:
    if summary.idle and summary.mfma_utilization:
        shares, span = summary.idle.loop, _span(summary)
        names, title = CAUSE_NAMES, f"Why the matrix pipe is idle, {period(summary)}"
    else:
        shares, span = wave_time(summary.profile, summary.code), float(summary.profile.cycles.sum())
        names, title = WAVE_TIME_NAMES, f"What a wave spends its time on, {period(summary)}"
    rows = []
    for cause in _largest(shares.sum(axis=1), _SMALLEST_SHARE, None):
        share, worst = float(shares[cause].sum()), costliest(shares[cause], summary.code)
        where = place(summary.code[worst]) if worst < len(summary.code) else ""
        rows.append([names[Cause(cause)], number(share * span), percent(share), where])
    return Table(["cause", "cycles", "share", "most at"], rows, "lrrl", title)


def _alike(summary: Summary, indexes: Iterable[int]) -> list[list[int]]:
    """Instructions from the same line and source share a row: those of a scenario's step, in every unrolled copy."""
    groups: dict[tuple[int, str], list[int]] = {}
    for index in indexes:
        groups.setdefault((summary.code[index].line, summary.code[index].source), []).append(index)
    return list(groups.values())


def _named(summary: Summary, group: Sequence[int]) -> list[str]:
    first = summary.code[group[0]]
    if first.source and any(summary.code[index].text != first.text for index in group):
        return [str(first.line), brief(first.source)]
    return located(first)


def _idle_lines(summary: Summary, top: int | None) -> Table:
    rows = []
    if summary.idle and summary.mfma_utilization:
        idle = summary.idle.loop[:, :-1]
        groups = _alike(summary, np.flatnonzero(idle.any(axis=0)).tolist())
        shares = np.array([idle[:, group].sum(axis=1) for group in groups]).reshape(-1, len(Cause))
        for row in _largest(shares.sum(axis=1), _SMALLEST_SHARE, top):
            share, cause = float(shares[row].sum()), CAUSE_NAMES[Cause(int(shares[row].argmax()))]
            rows.append([*_named(summary, groups[row]), number(share * _span(summary)), percent(share), cause])
    title = f"Idle matrix cycles by line, {period(summary)}"
    return Table(["line", "code", "cycles", "share", "main cause"], rows, "rlrrl", title)


def _waits(summary: Summary, top: int | None) -> Table:
    waits = {wait.instruction: wait for wait in summary.waits}
    groups = _alike(summary, waits)
    cycles = [sum(waits[index].cycles for index in group) for group in groups]
    idle = [sum(waits[index].idle or 0.0 for index in group) * _span(summary) for group in groups]
    costly = [row for row in range(len(groups)) if top is None or cycles[row] >= 0.5]
    rows = [
        [
            *_named(summary, groups[row]),
            number(cycles[row]),
            number(idle[row]),
            _reason(summary, max(groups[row], key=lambda index: waits[index].cycles)),
        ]
        for row in sorted(sorted(costly, key=lambda row: (-idle[row], -cycles[row]))[:top])
    ]
    some = f"; the {len(rows)} costliest of {len(groups)}" if len(rows) < len(groups) else ""
    title = f"Cycles at waits and barriers, {period(summary)}{some}"
    headers = ["line", "code", "wave waits", "pipe idles", "why"]
    if not summary.idle:
        return Table([*headers[:3], headers[4]], [[*row[:3], row[4]] for row in rows], "rlrl", title)
    return Table(headers, rows, "rlrrl", title)


def _conflicts(summary: Summary, top: int | None) -> Table:
    """All those of the loop, and the costliest of the rest."""
    conflicts = {conflict.instruction: conflict for conflict in summary.conflicts}
    rows: dict[bool, list[list[str]]] = {True: [], False: []}
    for in_loop, kept in rows.items():
        for group in _alike(summary, (index for index, conflict in conflicts.items() if conflict.in_loop == in_loop)):
            degree = max(conflicts[index].degree for index in group)
            cycles = sum(conflicts[index].cycles for index in group)
            counted_over = "per iteration" if in_loop else "in the whole run"
            kept.append([*_named(summary, group), f"{degree:.3g}-way", number(cycles), counted_over])
    title = "LDS bank conflicts" + (", from emulated addresses" if summary.measured else "")
    if top and len(rows[False]) > top:
        title += f"; --lines shows {len(rows[False]) - top} more"
    return Table(["line", "code", "degree", "extra LDS cycles", ""], rows[True] + rows[False][:top], "rlrrl", title)


def _sources(summary: Summary, top: int | None) -> Table:
    cycles = by_source(summary.profile, summary.code)
    whole = sum(cycles.values())
    rows = [[name or "(none)", number(spent), percent(spent / whole)] for name, spent in list(cycles.items())[:top]]
    return Table(["source", "cycles", "share"], rows, "lrr", f"A wave's cycles by source, {period(summary)}")


def _listing(summary: Summary, top: int | None) -> Table:
    """The whole loop; or, where no table of idle cycles points at lines, the instructions that stall the most."""
    profile = summary.profile
    if top is None:
        chosen, title = np.flatnonzero(profile.hits).tolist(), "Every instruction"
    else:
        chosen = [] if summary.idle and summary.mfma_utilization else sorted(_largest(profile.stalled, 0.5, top))
        title = "The instructions that stall longest"
    cycles, stalled = profile.cycles, profile.stalled
    rows = [
        [
            str(summary.code[index].line),
            brief(summary.code[index].text),
            f"{profile.hits[index]:.3g}",
            number(cycles[index], 1),
            number(stalled[index], 1),
            _reason(summary, index),
        ]
        for index in chosen
    ]
    headers = ["line", "instruction", "runs", "cycles", "stalled", "why"]
    return Table(headers, rows, "rlrrrl", f"{title}, for one wave {period(summary)}")


def located(instruction: Instruction) -> list[str]:
    """The cells that identify an instruction: its line, and its text with its source."""
    source = instruction.source.rpartition("/")[2]
    told = f"  [{brief(source)}]" if source not in instruction.text else ""
    return [str(instruction.line), brief(instruction.text) + told]


def _reason(summary: Summary, index: int) -> str:
    state = summary.profile.reason(index)
    return "" if state is None else WAVE_TIME_NAMES[cause_of(state, summary.code[index].kind)]


def _largest(values: NDArray[np.float64], least: float, top: int | None) -> list[int]:
    return [index for index in np.argsort(-values, kind="stable")[:top].tolist() if values[index] >= least]
