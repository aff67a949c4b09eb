"""The table of a sweep, as text, CSV and JSON, and the choice of its plot."""

import csv
import io
import json
import math
from collections.abc import Sequence
from pathlib import Path

from cusim.errors import InputError, suggestion
from cusim.files import write_text
from cusim.optimize.sweep.grid import Axes, Value
from cusim.optimize.sweep.rows import METRICS, Row
from cusim.report.chip import NO_GRID, microseconds
from cusim.report.tables import Block, Table, bullets, number, percent, printable
from cusim.words import counted

LINES, HEATMAP = "lines", "heatmap"
_FEW_LINES, _MOST_LINES, _MOST_PANELS = 4, 28, 16
_TABLES = (".csv", ".json")
_FORMULA_STARTS = ("=", "+", "-", "@")


def value_text(value: Value) -> str:
    """A value as --vary spells it."""
    return str(value).lower() if isinstance(value, bool) else str(value)


def sweep_blocks(title: str, axes: Axes, rows: Sequence[Row]) -> list[Block]:
    """The table, with each distinct reason once below it."""
    reasons = {reason: n for n, reason in enumerate(dict.fromkeys(r["reason"] for r in rows if r["reason"]), 1)}
    headers, chip = ["Cycles/iteration", "Matrix", "Overlap"], any(row["seconds"] for row in rows)
    headers += ["Time, us", "TFLOPS", "MHz", "L2 hits", "LLC hits"] * chip
    cells = []
    for row in rows:
        first = number(row["cycles_per_iteration"]) if row["feasible"] else f"infeasible ({reasons[row['reason']]})"
        figures = [first, percent(row["mfma_utilization"]), percent(row["overlap"])]
        figures += [microseconds(row["seconds"]) if row["seconds"] else "-", number(row["tflops"], 1)]
        figures += [number(row["clock_mhz"]), percent(row["l2_hit"]), percent(row["llc_hit"])]
        cells.append([*(value_text(row[key]) for key in axes), *figures[: len(headers)]])
    count = counted(sum(not row["feasible"] for row in rows), "infeasible point")
    table = Table([*axes, *headers], cells, "l" * len(axes), title)
    lacks_grid = any(row["feasible"] and not row["seconds"] for row in rows)
    guesses = dict.fromkeys(f"The times hold only if {row['guesses']}." for row in rows if row["guesses"])
    return [
        table,
        *[NO_GRID] * lacks_grid,
        *guesses,
        *bullets(f"{count}:", (f"({n}) {reason}" for reason, n in reasons.items())),
    ]


def check_table_path(path: Path) -> None:
    if path.suffix.lower() not in _TABLES:
        raise InputError(f"cannot tell the format of the table. End its name in {' or '.join(_TABLES)}.", path)


def write_table(rows: Sequence[Row], path: Path) -> None:
    """CSV or JSON, as the suffix says."""
    check_table_path(path)
    if path.suffix.lower() == ".json":
        write_text(path, json.dumps(rows, indent=2) + "\n")
        return
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerows([map(_csv_cell, rows[0]), *(map(_csv_cell, row.values()) for row in rows)])
    write_text(path, text.getvalue())


def _csv_cell(value: Value | None) -> str:
    """A spreadsheet runs text that starts like a formula, unless an apostrophe comes first."""
    if not isinstance(value, str):
        return "" if value is None else value_text(value)
    return "'" * value.lstrip().startswith(_FORMULA_STARTS) + printable(value)


def check_metric(metric: str | None) -> None:
    if metric is not None and metric not in METRICS:
        raise InputError(f"cannot plot '{metric}'. {suggestion(metric, METRICS)}")


def plot_keys(axes: Axes) -> list[str]:
    """The keys that a plot tells apart, with the one that runs along its x axis first."""
    varying = [key for key, values in axes.items() if len(values) > 1] or list(axes)[-1:]
    return sorted(varying, key=lambda key: key == "input")


def plot_kind(axes: Axes, kind: str | None) -> str:
    """The kind asked for, or else lines while they are few. An InputError if the grid is too much for one picture."""
    _, *others = sizes = [len(axes[key]) for key in plot_keys(axes)]
    lines, panels = math.prod(others), math.prod(sizes[2:])
    if kind is None:
        kind = (
            LINES
            if lines <= _FEW_LINES or (others == [len(axes.get("input", ()))] and lines <= _MOST_LINES)
            else HEATMAP
        )
    if kind not in (LINES, HEATMAP):
        raise InputError(f"no kind of plot is named '{kind}'. {suggestion(kind, (LINES, HEATMAP))}")
    if kind == HEATMAP and not others:
        raise InputError("a heat map needs two keys that vary. Vary another, or plot lines.")
    if kind == LINES and lines > _MOST_LINES:
        raise InputError(f"{lines} lines are more than the {_MOST_LINES} that one plot can show. Plot a heat map.")
    if kind == HEATMAP and panels > _MOST_PANELS:
        raise InputError(f"{panels} heat maps are more than the {_MOST_PANELS} that one plot can show. Vary less.")
    return kind
