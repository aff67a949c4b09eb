"""Measure the model's errors against thread traces, and rewrite them in docs/accuracy.md and traces.md.

python -m benchmarks.accuracy TRACES
"""

import argparse
import json
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from statistics import fmean, median
from typing import Any

import cusim
from benchmarks.pages import DOCS, markdown_table, replace_section
from benchmarks.traced import HELD_OUT, loop, open_traced, scored_names
from cusim.files import write_text
from cusim.report.agreement import AgreementPoint, write_agreement
from cusim.schedule.parse.load import load_scenario

EACH_TRACE = Path(__file__).with_name("traces.md")
Row = dict[str, Any]


def measure(folder: Path, name: str) -> Row:
    traced = open_traced(folder, name)
    real, model, profile = traced.floor() if traced.has_floor else (None, None, None)
    return {
        "name": name,
        "gpu": traced.machine.name,
        "held_out": name in HELD_OUT,
        "floor_measured": real,
        "floor_predicted": model,
        "profile": profile and round(profile, 4),
        "mean_measured": round(loop(traced.measured).cycles_per_iteration),
        "mean_predicted": round(traced.loaded().cycles_per_iteration),
    }


def error(row: Row, figure: str) -> float:
    return float(row[f"{figure}_predicted"] / row[f"{figure}_measured"] - 1)


def summary(rows: list[Row]) -> str:
    def figures(chosen: list[Row]) -> list[str]:
        floors = [row for row in chosen if row["floor_measured"]]
        floor, loaded = [abs(error(row, "floor")) for row in floors], [abs(error(row, "mean")) for row in chosen]
        values = (fmean(floor), max(floor), fmean(row["profile"] for row in floors), median(loaded), fmean(loaded))
        return [f"{value:.1%}" for value in values]

    held_out = [row for row in rows if row["held_out"]]
    return markdown_table(
        ["Traces", "Floor, mean", "Floor, worst", "Profile, mean", "Loaded, median", "Loaded, mean"],
        [[f"All {len(rows)}", *figures(rows)], [f"The {len(held_out)} held out", *figures(held_out)]],
    )


def table(rows: list[Row]) -> str:
    def cells(row: Row, figure: str) -> list[str]:
        if not row[f"{figure}_measured"]:
            return ["", "", ""]
        return [f"{row[f'{figure}_{side}']:,.0f}" for side in ("measured", "predicted")] + [
            f"{error(row, figure):+.1%}"
        ]

    def line(row: Row) -> list[str]:
        name = f"`{row['name']}`" + " (held out)" * row["held_out"]
        profile = f"{row['profile']:.1%}" if row["profile"] else ""
        return [name, row["gpu"], *cells(row, "floor"), profile, *cells(row, "mean")]

    headers = ["Trace", "GPU", "Floor", "predicted", "error", "Profile", "Mean", "predicted", "error"]
    return markdown_table(headers, [line(row) for row in rows], text_columns=2)


def published() -> str:
    """The two MI300X GEMMs of ROCm/gfx950-gluon-tutorials, kernels/gemm/gfx942."""

    def cycles(scenario: str, settings: dict[str, Any] | None = None) -> float:
        return float(cusim.run(scenario, memory="l2", settings=settings).cycles_per_iteration or 0)

    steps = load_scenario("interleave-gfx942").table()["roles"]["all"]["loop"]
    kept = [" | ".join(part for part in step.split(" | ") if not part.startswith("write")) for step in steps]
    whole = cycles("interleave-gfx942")
    without = cycles("interleave-gfx942", {"timing_only": True, "roles.all.loop": kept})
    figures = [
        ("`pingpong-gfx942`", 4108, cycles("pingpong-gfx942")),
        ("`interleave-gfx942`", 4507, whole),
        ("The same without its LDS writes", 4174, without),
        ("Cycles that this saves", 333, whole - without),
    ]
    rows = [[name, f"{real:,}", f"{model:,.0f}", f"{model / real - 1:+.1%}"] for name, real, model in figures]
    return markdown_table(["Scenario", "Published", "Simulated", "Error"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("traces", type=Path, help="a folder of trace archives with an index.json")
    folder = parser.parse_args().traces
    with ProcessPoolExecutor() as pool:
        rows = list(pool.map(partial(measure, folder), scored_names(folder)))
    write_text(DOCS / "accuracy.json", "[\n" + ",\n".join(json.dumps(row) for row in rows) + "\n]\n")
    replace_section(DOCS / "accuracy.md", "summary", summary(rows))
    replace_section(EACH_TRACE, "traces", table(rows))
    replace_section(EACH_TRACE, "published", published())
    points = [
        AgreementPoint(row["name"], row[f"{figure}_measured"], row[f"{figure}_predicted"], group)
        for figure, group in (("mean", "mean, --memory loaded"), ("floor", "floor, --memory l2"))
        for row in rows
        if row[f"{figure}_measured"]
    ]
    write_agreement(points, DOCS / "images" / "accuracy.png", measured_on="AMD thread traces")
    print(summary(rows))


if __name__ == "__main__":
    main()
