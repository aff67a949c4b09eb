"""A sweep as a line plot or as heat maps."""

import math
from collections.abc import Sequence
from itertools import pairwise, product

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes as Panel
from matplotlib.axis import Axis
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from numpy.typing import NDArray

from cusim.optimize.sweep.grid import Axes, Value
from cusim.optimize.sweep.rows import METRICS, Row
from cusim.report.drawing import FAINT, INK, SERIES, house_style, new_figure, plain
from cusim.report.sweep import LINES, check_metric, plot_keys, plot_kind, value_text

_DASHES, _MARKERS = ("-", "--", ":", "-."), "osD^vP*"
_MOST_TICKS = 16
_MOST_FIGURES = 12  # along each side of a heat map whose cells show their values
_EMPTY = "#EEEEEE"

Grid = NDArray[np.float64]  # with an axis for each key, and NaN where a point has no value


def sweep_figure(title: str, axes: Axes, rows: Sequence[Row], metric: str | None, kind: str | None) -> Figure:
    """`metric` against the first key. The other keys make lines, or the rows and then the panels of heat maps."""
    check_metric(metric)
    kind, keys = plot_kind(axes, kind), plot_keys(axes)
    feasible = [row for row in rows if row["feasible"]]
    known = (name for name in ("tflops", "cycles_per_iteration") if all(row[name] is not None for row in feasible))
    metric = metric or next(known, "cycles")
    shown = {key: _in_order(axes[key]) for key in keys}
    values = {tuple(row[key] for key in keys): row[metric] for row in rows}
    grid = np.array([values[point] for point in product(*shown.values())], float).reshape(*map(len, shown.values()))
    with house_style():
        figure = (_lines if kind == LINES else _heat_maps)(shown, grid, METRICS[metric])
        figure.suptitle(plain(title, 100), fontweight="bold")
    return figure


def _numbers(values: Sequence[Value]) -> list[float]:
    """The values if all are numbers, or else none."""
    return [float(value) for value in values] if all(type(value) in (int, float) for value in values) else []


def _in_order(values: list[Value]) -> list[Value]:
    return sorted(values) if _numbers(values) else values


def _labels(axes: Axes, keys: Sequence[str]) -> list[str]:
    """A name for each combination of these keys' values."""
    words = [[("" if key == "input" else f"{key} = ") + value_text(value) for value in axes[key]] for key in keys]
    return [plain(", ".join(each), 60) for each in product(*words)]


def _tick(axis: Axis, places: Sequence[float], values: Sequence[Value], slant: bool) -> None:
    stride = math.ceil(len(values) / _MOST_TICKS)
    labels = [plain(value_text(value), 30) for value in values[::stride]]
    slanted = slant and len(labels) * max(map(len, labels)) > 40
    style = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"} if slanted else {}
    axis.set_ticks(places[::stride], labels, minor=False, **style)


def _lines(axes: Axes, grid: Grid, label: str) -> Figure:
    key, *others = axes
    figure = new_figure(9 if others else 7, 4.8)
    panel = figure.subplots()
    numbers = _numbers(axes[key])
    places = np.array(numbers or range(len(grid)), float)
    series = grid.reshape(len(grid), -1).T
    handles = []
    for number, line in enumerate(series):
        lap, turn = divmod(number, len(SERIES))
        marker = _MARKERS[turn] if len(line) <= 2 * _MOST_TICKS else None
        handles += panel.plot(places, line, _DASHES[lap], color=SERIES[turn], marker=marker, markersize=5)
        # A point with no value is a cross along the bottom, in the colour of its line.
        gaps = places[np.isnan(line)]
        heights = np.full(len(gaps), 0.02 + 0.02 * turn)
        panel.plot(gaps, heights, "x", color=SERIES[turn], transform=panel.get_xaxis_transform())
    names = _labels(axes, others)
    if not others:
        handles, names = [], []
    if np.isnan(grid).any():
        handles, names = [*handles, *panel.plot([], [], "x", color=FAINT)], [*names, "infeasible, or no value"]
    if handles:
        panel.legend(handles, names, loc="upper left", bbox_to_anchor=(1.01, 1), frameon=False)
    ratios = [after / before for before, after in pairwise(numbers)] if min(numbers, default=0) > 0 else []
    if geometric := len(ratios) > 1 and min(ratios) >= 1.5 and math.isclose(min(ratios), max(ratios)):
        panel.set_xscale("log")
        panel.minorticks_off()
    if geometric or not numbers or (len(numbers) <= _MOST_TICKS and len(set(np.diff(places).round(9))) <= 1):
        _tick(panel.xaxis, places.tolist(), axes[key], slant=True)
    panel.set(xlabel=plain(key), ylabel=label, ylim=(0, 1.08 * (np.nan_to_num(grid).max() or 1)))
    panel.grid(axis="y", color=_EMPTY)
    panel.spines[["top", "right"]].set_visible(False)
    return figure


def _heat_maps(axes: Axes, grid: Grid, label: str) -> Figure:
    across, down, *others = axes
    maps = grid.reshape(*grid.shape[:2], -1).T
    columns = math.ceil(math.sqrt(len(maps))) if len(maps) > 3 else len(maps)
    rows = math.ceil(len(maps) / columns)
    width, height = (min(max(scale * side + 1.5, 4), 8) for scale, side in zip((0.6, 0.35), grid.shape, strict=False))
    figure = new_figure(width * columns + 1.2, height * rows + 0.5)
    known = grid[~np.isnan(grid)]
    scale = Normalize(*((known.min(), known.max()) if known.size else (0, 1)))
    panels = [figure.add_subplot(rows, columns, number + 1) for number in range(len(maps))]
    colours = colormaps["viridis"].with_extremes(bad=_EMPTY)
    for panel, cells, title in zip(panels, maps, _labels(axes, others), strict=True):
        image = panel.imshow(cells, cmap=colours, norm=scale, origin="lower", aspect="auto", interpolation="nearest")
        _tick(panel.xaxis, range(len(axes[across])), axes[across], slant=True)
        _tick(panel.yaxis, range(len(axes[down])), axes[down], slant=False)
        panel.set(xlabel=plain(across), ylabel=plain(down), title=title)
    figure.colorbar(image, ax=panels, label=label + ("; grey is infeasible" if known.size < grid.size else ""))
    for panel, cells in zip(panels, maps, strict=True):
        if max(cells.shape) <= _MOST_FIGURES:
            _write_values(panel, cells, scale)
    return figure


def _write_values(panel: Panel, cells: Grid, scale: Normalize) -> None:
    for (row, column), value in np.ndenumerate(cells):
        text = "\N{MULTIPLICATION SIGN}" if np.isnan(value) else f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
        panel.text(
            column, row, text, ha="center", va="center", fontsize=8, color="white" if scale(value) < 0.6 else INK
        )
