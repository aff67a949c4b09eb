"""Predict every saved H100 measurement, and rewrite the tables and the plot of docs/validation.md.

python -m benchmarks.validation [--machine]

With --machine, it only derives the h100 machine file again from the saved readings. The exit code is 1 if a mean
error misses its aim.
"""

import csv
import sys
from itertools import groupby
from statistics import fmean

import cusim
from benchmarks.pages import DOCS, markdown_table, replace_section
from cusim.files import write_text
from cusim.gpu.comparison import pairs
from cusim.predict.inputs import load_launch
from cusim.predict.options import Options
from cusim.predict.prediction import simulate_launch

MEASURED = DOCS.parent / "validation" / "h100"
PAGE, ROWS = DOCS / "validation.md", MEASURED / "README.md"
MACHINE = DOCS.parent / "cusim" / "machine" / "gpus" / "h100.toml"
GROUPS = {
    "everyday": "Ten everyday shapes",
    "development": "Development shapes",
    "cases": "Even grids, many tiles",
    "held-out": "More of those",
    "tuned.toml": "Picks of `cusim tune`",
    "other-schedules.toml": "Its runners-up",
}
AIMS = {"everyday": (0.05, 0.07), "cases": (0.05, 1), "held-out": (0.05, 1)}  # in cycles, and in time
SECTOR = 32  # bytes


def summary(results: dict[str, cusim.Validation]) -> str:
    rows = []
    for name, result in results.items():
        apart = len(pairs(result.runs))
        cycles = f"{result.mean_error:.1%}, {result.worst_error:.0%}"
        time = f"{result.mean_time_error:.1%}, {result.worst_time_error:.0%}"
        rows.append([GROUPS[name], len(result.runs), cycles, time, f"{apart - len(result.misordered)} of {apart}"])
    return markdown_table(["Group", "Kernels", "Cycles: mean, worst", "Time: mean, worst", "Pairs in order"], rows)


def by_shape(result: cusim.Validation) -> str:
    rows = []
    for size, group in groupby(result.runs, lambda run: run.size):
        runs = list(group)
        ranges = [[getattr(run, key) for run in runs] for key in ("error", "time_error")]
        rows.append([size, *(f"{min(each):+z.0%} to {max(each):+z.0%}" for each in ranges)])
    return markdown_table(["M x N x K", "Error in cycles", "Error in time"], rows)


def every_row(result: cusim.Validation) -> str:
    rows = [
        [
            f"{run.case} `{run.name}`".strip(),
            run.tile,
            run.size,
            f"{run.measured_cycles:,.0f} ({run.error:+.1%})",
            f"{(run.measured_seconds or 0) * 1e6:,.1f} ({run.time_error:+.1%})",
            f"{run.tflops:.0f}",
        ]
        for run in result.runs
    ]
    return markdown_table(["Run", "Tile", "Size", "Cycles (error)", "Microseconds (error)", "TFLOPS"], rows, 3)


def l2_hits() -> tuple[str, str]:
    """The table by size and band, and the mean difference. A hit is a loaded byte that HBM does not send."""
    with (MEASURED / "l2-counters.csv").open() as file:
        counted = list(csv.DictReader(file))
    cells, differences = {}, []
    for row in counted:
        settings = {"size": row["size"], "grid.band": int(row["band"])}
        options = Options(gpu="h100", settings=settings)
        _, chip = simulate_launch(load_launch(row["scenario"], options), options)
        assert chip
        loaded = [each for each in chip.buffers if not each.written_bytes]
        asked = sum(each.l2_bytes for each in loaded)
        predicted = 1 - sum(each.hbm_bytes for each in loaded) / asked
        measured = 1 - int(row["dram__sectors_read.sum"]) * SECTOR / asked
        cells.setdefault(row["size"], []).append(f"{measured:.0%} ({predicted:.0%})")
        differences.append(abs(predicted - measured))
    bands = dict.fromkeys(f"`grid.band` {row['band']}" for row in counted)
    table = markdown_table(["M x N x K", *bands], [[size, *each] for size, each in cells.items()])
    return (
        table,
        f"They differ by {100 * fmean(differences):.1f} points on average, and {100 * max(differences):.0f} at most.\n",
    )


def main() -> bool:
    if "--machine" in sys.argv:
        cusim.calibrate(saved=MEASURED / "readings.toml").write(MACHINE)
        return True
    results = {name: cusim.validate_saved(MEASURED / name) for name in GROUPS}
    replace_section(PAGE, "summary", summary(results))
    replace_section(PAGE, "everyday", by_shape(results["everyday"]))
    replace_section(PAGE, "l2", "\n".join(l2_hits()))
    results["everyday"].plot(DOCS / "images" / "validation.png")
    sections = [f"## {GROUPS[name]}: `{name}`\n\n{every_row(result)}" for name, result in results.items()]
    heading = (
        "# Measurements on an NVIDIA H100\n\nEvery saved GEMM, with the error of its prediction. "
        "[Validation](../../docs/validation.md) gives the method, and\n"
        "`python -m benchmarks.validation` rewrites this page.\n"
    )
    write_text(ROWS, "\n".join([heading, *sections]))
    print(summary(results))
    return all(
        results[name].mean_error <= cycles and results[name].mean_time_error <= time
        for name, (cycles, time) in AIMS.items()
    )


if __name__ == "__main__":
    sys.exit(not main())
