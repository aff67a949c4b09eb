"""Predict launches that were timed on AMD GPUs, and rewrite their tables and plot in the docs.

python -m benchmarks.launches.score TABLE CLONE
"""

import csv
import json
import tempfile
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean, median, quantiles
from typing import NamedTuple

from benchmarks.launches.timed import TimedLaunch, argument_parser, timed_launches
from benchmarks.pages import DOCS, markdown_table, replace_section
from benchmarks.processes import CUSIM, Cost, measure

EACH, SEED = 6, 2  # launches of each kernel; the fit draws with another seed
BAND = 0.1
SHORT_US, LONG_US = 15, 100


class Scored(NamedTuple):
    launch: TimedLaunch
    us: float
    cost: Cost

    @property
    def error(self) -> float:
        return self.us / self.launch.us - 1


def scored(launch: TimedLaunch, clone: Path) -> Scored:
    with tempfile.TemporaryDirectory() as scratch:
        options = [f"--arg={name}={value}" for name, value in launch.args.items()]
        options += [f"--{name}={getattr(launch.options, name)}" for name in ("gpu", "waves", "memory")]
        cost = measure([CUSIM, "run", launch.extract(clone, Path(scratch)), *options, "--json"])
    return Scored(launch, json.loads(cost.output)["chip"]["seconds"] * 1e6, cost._replace(output=""))


def error_table(rows: Sequence[Scored]) -> str:
    groups = {
        "All": rows,
        "Kernels that no fit saw": [row for row in rows if row.launch.held_out],
        **{dtype: [row for row in rows if row.launch.dtype == dtype] for dtype in _dtypes(rows)},
        f"Under {SHORT_US} us": [row for row in rows if row.launch.us < SHORT_US],
        f"Over {LONG_US} us": [row for row in rows if row.launch.us > LONG_US],
    }

    def cells(group: Sequence[Scored]) -> list[str]:
        sizes = [abs(row.error) for row in group]
        figures = median(sizes), fmean(sizes), quantiles(sizes, n=10, method="inclusive")[-1]
        return [str(len(group)), *(f"{each:.1%}" for each in figures), f"{median(row.error for row in group):+.1%}"]

    headers = ("Launches", "Count", "Median", "Mean", "Nine in ten within", "Bias")
    return markdown_table(headers, [[name, *cells(group)] for name, group in groups.items()])


def cost_table(rows: Sequence[Scored]) -> str:
    seconds, megabytes = [row.cost.cpu for row in rows], [row.cost.megabytes for row in rows]
    figures = [
        ("CPU seconds, median", f"{median(seconds):.1f}", "3"),
        ("CPU seconds, most", f"{max(seconds):.1f}", "15"),
        ("Peak MB", f"{max(megabytes):.0f}", "1,000"),
    ]
    return markdown_table((f"`run` on {len(rows)} production launches", "Measured", "Target"), figures)


def plot(rows: Sequence[Scored], path: Path) -> None:
    from cusim.report import drawing  # only now, as this process's size counts toward that of each prediction

    with drawing.house_style():
        figure = drawing.new_figure(11, 4.8)
        times, errors = figure.subplots(1, 2, width_ratios=(1, 1.25))
        for dtype, colour in zip(_dtypes(rows), drawing.SERIES, strict=False):
            for held_out, style in ((False, {"markerfacecolor": "none"}), (True, {})):
                own = [row for row in rows if (row.launch.dtype, row.launch.held_out) == (dtype, held_out)]
                measured, label = [row.launch.us for row in own], dtype + ", kernel not seen" * held_out
                style |= {"color": colour, "markersize": "4.5"}
                times.plot(measured, [row.us for row in own], "o", label=label if own else None, **style)
                errors.plot(measured, [100 * row.error for row in own], "o", **style)
        ends = [min(row.launch.us for row in rows) / 1.5, max(row.launch.us for row in rows) * 1.5]
        times.plot(ends, ends, color=drawing.FAINT, linewidth=0.8, zorder=0)
        times.set(yscale="log", ylim=ends, ylabel="predicted, us (simulated)")
        times.legend(frameon=False)
        errors.axhspan(-100 * BAND, 100 * BAND, color="0.92", zorder=0)
        errors.axhline(0, color=drawing.FAINT, linewidth=0.8)
        errors.set_ylabel("error of the prediction, %")
        for axes in (times, errors):
            axes.set(xscale="log", xlim=ends, xlabel="measured by AMD, us")
            axes.spines[["top", "right"]].set_visible(False)
    drawing.save_figure(figure, path)


def _dtypes(rows: Sequence[Scored]) -> list[str]:
    return sorted({row.launch.dtype for row in rows})


def main() -> None:
    args = argument_parser(__doc__).parse_args()
    rows = [scored(launch, args.clone) for launch in timed_launches(args.table, EACH, SEED)]
    with Path(__file__).with_name("predicted.csv").open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(("kernel", "gpu", "size", "held_out", "measured_us", "predicted_us"))
        writer.writerows(
            (Path(each.path).stem, each.gpu, each.size, each.held_out, each.us, f"{us:.1f}") for each, us, _ in rows
        )
    replace_section(DOCS / "accuracy.md", "launches", error_table(rows))
    replace_section(DOCS / "performance.md", "launches", cost_table(rows))
    plot(rows, DOCS / "images" / "launches.png")
    print(error_table(rows), cost_table(rows), sep="\n")


if __name__ == "__main__":
    main()
