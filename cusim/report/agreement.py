"""Predicted against measured, as a picture."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter, StrMethodFormatter

from cusim.errors import InputError
from cusim.report.drawing import FAINT, INK, SERIES, house_style, new_figure, plain, save_figure

_MARKERS = "osD^vPX"
_BAND = "#E8E8E8"
_ROW_SHARE = 0.7  # of a row's height, over which its points are spread


@dataclass(frozen=True, slots=True)
class AgreementPoint:
    """One case. `low` to `high` is its 5th to 95th percentile.

    Points of one `group` share a colour and a marker. Those of different groups share a row if their labels are equal.
    """

    label: str
    measured: float
    predicted: float
    group: str = ""
    low: float | None = None
    high: float | None = None
    time_error: float | None = None  # of the whole launch, which gets a panel of its own

    @property
    def error(self) -> float:
        return self.predicted / self.measured - 1


def agreement_figure(
    points: Sequence[AgreementPoint],
    *,
    measured_on: str,
    quantity: str = "cycles per iteration",
    tolerance: float = 0.05,
) -> Figure:
    """Each prediction against its measurement, and beside that each error by name, with a band of `tolerance`."""
    points = [point for point in points if point.measured > 0 and point.predicted > 0]
    if not points:
        raise InputError("there is nothing to plot: no case has both a prediction and a measurement")
    groups = list(dict.fromkeys(point.group for point in points))
    errors = [abs(point.error) for point in points]
    times = [abs(point.time_error) for point in points if point.time_error is not None]
    labels, rows = _rows(points)
    with house_style():
        figure = new_figure(14 if times else 12, max(5.2, 1.4 + 0.15 * len(labels) + 0.04 * len(points)))
        ratios = (1.4, 1, 1) if times else (1.15, 1)
        scatter, *bars = figure.subplots(1, len(ratios), width_ratios=ratios)
        for number, group in enumerate(groups):
            _draw_group(
                scatter, bars, {row: p for row, p in zip(rows, points, strict=True) if p.group == group}, number
            )
        _frame_scatter(scatter, points, tolerance)
        for axes in bars:
            _frame_bars(axes, labels, max(errors + times), tolerance)
        if times:
            bars[0].set_xlabel(f"error in {plain(quantity)}, %")
            bars[1].set(xlabel="error in the time of the launch, %", yticks=[])
        scatter.set_xlabel(f"measured {plain(quantity)} ({plain(measured_on)})")
        scatter.set_ylabel(f"predicted {plain(quantity)} (simulated)")
        scatter.legend(loc="upper left", frameon=False)
        figure.suptitle(
            f"Predicted against measured: mean error {sum(errors) / len(errors):.1%}, worst {max(errors):.1%}"
            + (f"; in time {sum(times) / len(times):.1%} and {max(times):.1%}" if times else ""),
            fontweight="bold",
        )
    return figure


def write_agreement(
    points: Sequence[AgreementPoint],
    path: Path,
    *,
    measured_on: str,
    quantity: str = "cycles per iteration",
    tolerance: float = 0.05,
) -> None:
    """Save `agreement_figure` as PNG, SVG or PDF."""
    save_figure(agreement_figure(points, measured_on=measured_on, quantity=quantity, tolerance=tolerance), path)


def _rows(points: Sequence[AgreementPoint]) -> tuple[list[str], list[float]]:
    """The label of each row, and the height of each point. Points that share a row stand a little apart."""
    rows: dict[tuple[str, int], list[int]] = {}
    repeats: Counter[tuple[str, str]] = Counter()
    for number, point in enumerate(points):
        rows.setdefault((point.label, repeats[point.label, point.group]), []).append(number)
        repeats[point.label, point.group] += 1
    heights = {
        number: row + _ROW_SHARE * ((place + 0.5) / len(members) - 0.5)
        for row, members in enumerate(rows.values())
        for place, number in enumerate(members)
    }
    return [label for label, _ in rows], [heights[number] for number in range(len(points))]


def _draw_group(scatter: Axes, bars: Sequence[Axes], rows: dict[float, AgreementPoint], number: int) -> None:
    colour, marker = SERIES[number % len(SERIES)], _MARKERS[(number + number // len(SERIES)) % len(_MARKERS)]
    points = list(rows.values())
    measured, predicted = [point.measured for point in points], [point.predicted for point in points]
    scatter.plot(measured, predicted, marker, color=colour, markeredgecolor="white", label=plain(points[0].group))
    for point in points:
        if point.low is not None and point.high is not None:
            scatter.plot([point.low, point.high], [point.predicted] * 2, color=colour, linewidth=1)
    cycles = {row: 100 * point.error for row, point in rows.items()}
    times = {row: 100 * point.time_error for row, point in rows.items() if point.time_error is not None}
    for axes, errors in zip(bars, (cycles, times), strict=False):
        axes.hlines(list(errors), 0, list(errors.values()), color=colour, linewidth=1.5)
        axes.plot(list(errors.values()), list(errors), marker, color=colour, markeredgecolor="white")


def _frame_scatter(axes: Axes, points: Sequence[AgreementPoint], tolerance: float) -> None:
    values = [value for point in points for value in (point.measured, point.predicted)]
    if spread := [value for point in points if point.low and point.high for value in (point.low, point.high)]:
        axes.plot([], [], color=SERIES[0], linewidth=1, label="measured 5th to 95th percentile")
    values += spread
    low, high = min(values) / 1.25, max(values) * 1.25
    below, above = ([end * (1 + sign * tolerance) for end in (low, high)] for sign in (-1, 1))
    axes.fill_between([low, high], below, above, color=_BAND, zorder=0, label=f"within {100 * tolerance:g}%")
    axes.plot([low, high], [low, high], color=FAINT, linewidth=0.8, zorder=1)
    axes.set(xscale="log", yscale="log", xlim=(low, high), ylim=(low, high), aspect="equal", anchor="N")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(LogLocator(subs=(1, 2, 5)) if high > 6 * low else MaxNLocator(6))
        axis.set_major_formatter(StrMethodFormatter("{x:,g}"))
        axis.set_minor_formatter(NullFormatter())
    axes.spines[["top", "right"]].set_visible(False)


def _frame_bars(axes: Axes, labels: Sequence[str], worst: float, tolerance: float) -> None:
    reach = 115 * max(tolerance, worst)
    axes.axvspan(-100 * tolerance, 100 * tolerance, color=_BAND, zorder=0)
    axes.axvline(0, color=INK, linewidth=0.8)
    axes.set_yticks(range(len(labels)), [plain(label, 48) for label in labels], fontsize=8)
    axes.set(xlim=(-reach, reach), ylim=(len(labels) - 0.4, -0.6), xlabel="error of the prediction, %")
    axes.tick_params(axis="y", length=0)
    axes.spines[["top", "right", "left"]].set_visible(False)
