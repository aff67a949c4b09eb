"""A prediction beside its measurement."""

import numpy as np

from cusim.analysis.idle import Cause
from cusim.analysis.limit import CAUSE_NAMES
from cusim.predict.replay import ReplayOutcome, relative_error
from cusim.report.run import TOP, assumptions_block, brief, evidence, period
from cusim.report.tables import Block, Facts, Table, number, percent, signed_percent

_SMALLEST_SHARE = 0.005


def replay_blocks(pair: ReplayOutcome, *, lines: bool = False) -> list[Block]:
    measured, predicted, difference = pair
    over = ", in the fastest tenth of the iterations" if difference.fastest else ""
    recorded = "measured" if measured.measured else "traced"
    source = "measured" if measured.measured else "written by cusim"
    tables = [
        Table(["", recorded, "predicted", "error"], _figures(pair)),
        Table(["cause", recorded, "predicted"], _causes(pair), title="Why the matrix pipe is idle"),
        Table(
            ["from line", "to line", recorded, "predicted", "difference"],
            _intervals(pair, None if lines else 2 * TOP),
            "rrrrr",
            f"Cycles from one barrier to the next{over}",
        ),
        Table(
            ["line", "instruction", recorded, "predicted", "difference"],
            _instructions(pair, None if lines else 2 * TOP),
            "rlrrr",
            f"{'Every instruction' if lines else 'Where they differ most'}, in cycles {period(measured)}{over}",
        ),
    ]
    return [
        f"{measured.name} on {measured.gpu}: a thread trace ({source}) beside its replay ({evidence(predicted)})",
        *(table for table in tables if table.rows),
        f"{percent(difference.misplaced)} of the cycles are charged to the wrong instruction{over}.",
        Facts([(recorded.title(), measured.limit), ("Predicted", predicted.limit)]),
        *assumptions_block(predicted.assumptions),
    ]


def compared(measured: float | None, predicted: float | None) -> list[str]:
    """The cells of a figure: measured, predicted, and the error."""
    return [number(measured), number(predicted), signed_percent(relative_error(measured, predicted))]


def _figures(pair: ReplayOutcome) -> list[list[str]]:
    real, model = pair.measured, pair.predicted
    rows = []
    if real.loop and model.loop:
        rows += [
            ["Cycles per iteration, mean", *compared(*pair.cycles)],
            ["  5th percentile", *compared(*pair.floors)],
            ["  median", *compared(real.loop.median, model.loop.median)],
            ["  95th percentile", *compared(real.loop.p95, model.loop.p95)],
            ["  matrix pipe needed", number(real.loop.mfma_cycles), number(model.loop.mfma_cycles), ""],
        ]
    return [
        *rows,
        ["Matrix utilization", percent(real.mfma_utilization), percent(model.mfma_utilization), ""],
        ["Overlap", percent(real.overlap), percent(model.overlap), ""],
        ["Cycles, whole run", *compared(real.cycles, model.cycles)],
    ]


def _causes(pair: ReplayOutcome) -> list[list[str]]:
    if not (pair.measured.idle and pair.predicted.idle):
        return []
    real, model = pair.measured.idle.loop.sum(axis=1), pair.predicted.idle.loop.sum(axis=1)
    causes = sorted((c for c in Cause if max(real[c], model[c]) >= _SMALLEST_SHARE), key=lambda cause: -real[cause])
    return [[CAUSE_NAMES[cause], percent(real[cause]), percent(model[cause])] for cause in causes]


def _apart(measured: float, predicted: float, digits: int) -> list[str]:
    return [
        number(measured, digits),
        number(predicted, digits),
        f"{round(predicted - measured, digits) + 0:+,.{digits}f}",
    ]


def _intervals(pair: ReplayOutcome, top: int | None) -> list[list[str]]:
    code = pair.measured.code
    worst = sorted(pair.difference.intervals, key=lambda each: -abs(each.predicted - each.measured))[:top]
    return [
        [str(code[each.start].line), str(code[each.end].line), *_apart(each.measured, each.predicted, 0)]
        for each in sorted(worst, key=lambda each: (each.start, each.end))
    ]


def _instructions(pair: ReplayOutcome, top: int | None) -> list[list[str]]:
    code, real, model = pair.measured.code, pair.difference.measured.cycles, pair.difference.predicted.cycles
    apart = np.abs(model - real)
    worst = [index for index in np.argsort(-apart, kind="stable")[:top].tolist() if apart[index] >= 0.05]
    chosen = np.flatnonzero(real + model).tolist() if top is None else sorted(worst)
    return [[str(code[k].line), brief(code[k].text), *_apart(real[k], model[k], 1)] for k in chosen]
