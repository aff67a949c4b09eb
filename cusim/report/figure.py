"""Timelines as a Matplotlib figure: a lane for each wave, grouped by SIMD, with LDS and memory below."""

from collections.abc import Sequence
from itertools import groupby

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import PathPatch
from matplotlib.path import Path
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from cusim.report.axis import Axis
from cusim.report.drawing import FAINT, INK, house_style, new_figure, plain
from cusim.report.lanes import ACTIVITIES, Activity, Lane, Layer, timeline_lanes
from cusim.report.panels import Panel, panels_of
from cusim.report.plot import Runs, Window

# Heights are in units of a wave's lane.
_HEIGHTS = {"wave": 1.0, "matrix": 0.3, "unit": 0.62}
_BETWEEN_LANES = 0.12
_BETWEEN_GROUPS = 0.45
_INCHES_PER_LANE = 0.19
_WIDTH_INCHES = 13
_MOST_MARKS = 40
_MOST_VECTOR_SPANS = 40_000  # past this, SVG and PDF hold the lanes as an image


def timeline_figure(runs: Runs, *, iterations: int | None = None, window: Window | None = None) -> Figure:
    """Draw `runs` one above the other on one time axis: a few steady `iterations`, or a `window` of cycles."""
    panels = panels_of(runs, iterations, window)
    lanes = [timeline_lanes(each.timeline, (each.axis.time(each.start), each.axis.time(each.end))) for each in panels]
    layers = [layer for rows in lanes for lane in rows for layer in lane.layers if len(layer.start)]
    dense = sum(len(layer.start) for layer in layers) > _MOST_VECTOR_SPANS
    heights = [_tops(rows)[-1] for rows in lanes]
    relative = window is None and any(panel.start for panel in panels)
    with house_style():
        figure = new_figure(_WIDTH_INCHES, sum(heights) * _INCHES_PER_LANE + 0.42 * len(panels) + 0.9)
        grid = figure.subplots(len(panels), sharex=True, squeeze=False, height_ratios=heights)[:, 0]
        for axes, panel, rows in zip(grid, panels, lanes, strict=True):
            origin = panel.start if relative else 0
            _draw_lanes(axes, rows, panel.axis, origin, dense)
            _label_lanes(axes, rows)
            _frame(axes, panel, origin)
        grid[-1].set_xlabel("cycles from the start of a steady iteration" if relative else "cycles")
        _add_legend(figure, {layer.activity for layer in layers}, any(len(_shown_marks(panel)) for panel in panels))
    return figure


def _tops(lanes: Sequence[Lane]) -> list[float]:
    """Where each lane begins, and last the height of them all."""
    tops = [_BETWEEN_GROUPS / 2]
    for _, group in groupby(lanes, lambda lane: lane.group):
        for lane in group:
            tops.append(tops[-1] + _HEIGHTS[lane.kind] + _BETWEEN_LANES)
        tops[-1] += _BETWEEN_GROUPS
    return tops


def _draw_lanes(axes: Axes, lanes: Sequence[Lane], axis: Axis, origin: int, dense: bool) -> None:
    tops = _tops(lanes)
    for lane, top in zip(lanes, tops, strict=False):
        height = _HEIGHTS[lane.kind]
        if lane.kind != "wave":
            axes.axhspan(top, top + height, color="#F1F1F1", linewidth=0, zorder=0)
        for layer in lane.layers:
            if len(layer.start):
                outline = _outline(layer, axis, origin, top, height)
                # Unsnapped, spans narrower than a pixel blend in proportion to their length.
                patch = PathPatch(outline, color=layer.activity.colour, linewidth=0, snap=False, rasterized=dense)
                axes.add_artist(patch).set_in_layout(False)
    axes.set_ylim(tops[-1] - _BETWEEN_GROUPS / 2, 0)


def _outline(layer: Layer, axis: Axis, origin: int, top: float, height: float) -> Path:
    """All the spans of a layer as one path of rectangles."""
    corners = np.empty((len(layer.start), 4, 2))
    corners[:, :, 0] = axis.cycles(np.stack([layer.start, layer.end, layer.end, layer.start], axis=1)) - origin
    corners[:, :, 1] = top + height * np.array([layer.top, layer.top, layer.bottom, layer.bottom])
    return Path.make_compound_path_from_polys(corners)


def _label_lanes(axes: Axes, lanes: Sequence[Lane]) -> None:
    placed = list(zip(lanes, _tops(lanes), strict=False))
    middles = [top + _HEIGHTS[lane.kind] / 2 for lane, top in placed]
    axes.set_yticks(middles, [plain(lane.label, 36) for lane in lanes])
    for text, lane in zip(axes.get_yticklabels(), lanes, strict=True):
        text.set(fontsize=8 if lane.kind == "wave" else 6.5, color=INK if lane.kind == "wave" else FAINT)
    axes.tick_params(axis="y", length=0)
    groups = {name: [top for _, top in rows] for name, rows in groupby(placed, lambda row: row[0].group)}
    names = axes.secondary_yaxis("right")
    names.set_ticks([(tops[0] + tops[-1]) / 2 + 0.25 for tops in groups.values()], list(groups), fontweight="bold")
    names.tick_params(length=0, labelsize=8)
    names.spines["right"].set_visible(False)


def _shown_marks(panel: Panel) -> list[int]:
    marks = panel.marks.cycle[(panel.marks.cycle >= panel.start) & (panel.marks.cycle <= panel.end)]
    return [int(mark) for mark in marks] if len(marks) <= _MOST_MARKS else []


def _frame(axes: Axes, panel: Panel, origin: int) -> None:
    axes.set_xlim(panel.start - origin, panel.end - origin)
    axes.xaxis.set_major_locator(MaxNLocator(12, steps=(1, 2, 5, 10), integer=True))
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.set_title(plain(panel.label, 48), loc="left", fontweight="bold", fontsize=11)
    axes.set_title(plain(panel.caption, 140), loc="right", fontsize=9)
    for mark in _shown_marks(panel):
        axes.axvline(mark - origin, color=INK, linewidth=0.7, linestyle=(0, (4, 3)))
    for skip in panel.axis.skips:
        start, end = max(skip.start, panel.start), min(skip.start + skip.cycles, panel.end)
        if start < end:
            axes.axvspan(start - origin, end - origin, facecolor="white", edgecolor="#CCCCCC", hatch="///", zorder=3)
            axes.text(
                (start + end) / 2 - origin,
                0.5,
                f"{skip.cycles:,} cycles of the loop are not drawn",
                transform=axes.get_xaxis_transform(),
                bbox={"facecolor": "white", "edgecolor": FAINT},
                rotation=90 if end - start < (panel.end - panel.start) / 4 else 0,
                ha="center",
                va="center",
                fontsize=8,
                zorder=4,
            )


def _add_legend(figure: Figure, shown: set[Activity], marked: bool) -> None:
    keys = [
        Line2D([], [], color=key.colour, linewidth=9 * key.thickness, solid_capstyle="butt", label=key.name)
        for key in ACTIVITIES
        if key in shown
    ]
    if marked:
        keys.append(Line2D([], [], color=INK, linewidth=0.7, linestyle=(0, (4, 3)), label="iteration"))
    figure.legend(
        handles=keys,
        loc="outside lower center",
        ncols=max(1, len(keys)),
        frameon=False,
        fontsize=8,
        handlelength=1.3,
        handletextpad=0.4,
        columnspacing=1.1,
    )
