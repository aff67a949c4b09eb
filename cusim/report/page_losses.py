"""The tables of the interactive page: what each line loses, and where a replay differs from its trace."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cusim.analysis.difference import Difference
from cusim.analysis.idle import Cause
from cusim.analysis.limit import CAUSE_NAMES, WAVE_TIME_NAMES
from cusim.analysis.losses import Executions, lines_of, loop_losses, run_losses
from cusim.analysis.summary import Summary
from cusim.isa.instruction import Instruction
from cusim.report.run import period
from cusim.report.tables import percent
from cusim.timeline import Timeline

_MOST_LINES = 200
_LEAST_CYCLES = 0.05


def loss_tables(summary: Summary, timeline: Timeline, executions: Executions) -> list[dict[str, Any]]:
    """A table for one iteration, if there is a loop, and a table for the whole run."""
    whole = _table(summary, run_losses(summary, timeline), executions, idle=bool(summary.idle), in_loop=False)
    if not summary.loop:
        return [whole]
    idle = bool(summary.idle and summary.mfma_utilization)
    return [_table(summary, loop_losses(summary), executions, idle=idle, in_loop=True), whole]


def _table(
    summary: Summary, cycles: NDArray[np.float64], executions: Executions, *, idle: bool, in_loop: bool
) -> dict[str, Any]:
    code, lines = summary.code, lines_of(summary.code)
    by_line = np.array([np.bincount(lines, cycles[cause]) for cause in Cause], np.float64)
    totals, worst = by_line.sum(axis=0), executions.worst(lines, steady=in_loop)
    span = summary.loop.cycles_per_iteration if in_loop and summary.loop else summary.cycles
    names = CAUSE_NAMES if idle else WAVE_TIME_NAMES
    rows = [
        {
            **_named([code[index] for index in np.flatnonzero(lines == line)]),
            "causes": _causes(by_line[:, line]),
            "share": percent(totals[line] / (span if idle else totals.sum())),
            "worst": worst[line].tolist(),
        }
        for line in _largest(totals)
    ]
    losing = np.flatnonzero(cycles.max(axis=0) >= _LEAST_CYCLES).tolist()
    what, over = "Idle matrix cycles" if idle else "A wave's cycles", "per iteration" if in_loop else "in the whole run"
    return {
        "title": f"{what} {over}",
        "column": "idle" if idle else "spent",
        "causeNames": [names[cause] for cause in Cause],
        "lines": rows,
        "causes": {index: _causes(cycles[:, index]) for index in losing},
        "worst": executions.worst(np.arange(len(code)), steady=in_loop),
    }


def difference_table(difference: Difference, summary: Summary, executions: Sequence[Executions]) -> dict[str, Any]:
    """The instructions whose cycles differ most. Each leads to its longest execution in the run where it is slower."""
    code, measured, predicted = summary.code, difference.measured.cycles, difference.predicted.cycles
    longest = [each.worst(np.arange(len(code)), steady=True, by_idle=False) for each in executions]
    rows = []
    for index in _largest(np.abs(predicted - measured)):
        slower = int(predicted[index] > measured[index])
        cycles = [round(float(each[index]), 2) for each in (measured, predicted)]
        rows.append(
            {**_named([code[index]]), "cycles": cycles, "run": slower, "worst": longest[slower][index].tolist()}
        )
    over = ", fastest tenth of the iterations" * difference.fastest
    return {"title": f"Differences in cycles {period(summary)}{over}", "lines": rows}


def _named(instructions: Sequence[Instruction]) -> dict[str, Any]:
    """A line of several different instructions goes by its source alone."""
    first = instructions[0]
    alike = all(each.text == first.text for each in instructions)
    text = first.text if alike or not first.source else first.source
    return {"line": first.line, "text": text, "source": "" if first.source in text else first.source}


def _causes(cycles: NDArray[np.float64]) -> list[tuple[int, float]]:
    return [(cause, round(float(cycles[cause]), 2)) for cause in _largest(cycles, least=_LEAST_CYCLES / len(Cause))]


def _largest(values: NDArray[np.float64], least: float = _LEAST_CYCLES) -> list[int]:
    return [index for index in np.argsort(-values, kind="stable")[:_MOST_LINES].tolist() if values[index] >= least]
