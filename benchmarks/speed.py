"""Time cusim beside llvm-mca, and rewrite the tables of docs/performance.md: python -m benchmarks.speed TRACES"""

import argparse
import json
import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from benchmarks.pages import DOCS, markdown_table, replace_section
from benchmarks.processes import CUSIM, Cost, measure, median

PAGE = DOCS / "performance.md"
TRACE, TRACED_GPU, TRACED_TARGET = "pingpong-256x256", "mi325x", "gfx942"
MCA, MCA_LIMIT = "llvm-mca-22", 120  # seconds; on some loops it never ends
K, TRACE_K = 8192, 11008  # ten times the latter makes a trace of 2 million instructions
PREDICTIONS = {"l2": "run pingpong --memory l2", "loaded": "run pingpong", "flags": "run producer-consumer-flags"}
TUNE = "tune --size 8192 --dtype bf16 --gpu mi355x --jobs 2"
OTHER_BENCHMARKS = ("benchmarks.kernels", "benchmarks.page")


class Target(NamedTuple):
    what: str
    figure: float
    most: float
    unit: str

    def row(self) -> tuple[str, ...]:
        figure = f"{self.figure:.2f}" if self.figure < 20 else f"{self.figure:.0f}"
        met = "yes" if self.figure <= self.most else "**no**"
        return self.what, figure + self.unit, f"{self.most:g}{self.unit}", met


def commands(traces: Path, scratch: Path) -> dict[str, list[object]]:
    """What is timed, by the name that it has in the table. Their inputs are made in `scratch`."""
    trace = traces / TRACE
    if not trace.is_dir():
        shutil.unpack_archive(traces / f"{TRACE}.tar.xz", trace := scratch / TRACE, filter="data")
    found = {
        "mca": mca_command(trace, scratch / "loop.s"),
        "replay": [CUSIM, "replay", trace, "--gpu", TRACED_GPU],
        "trace": [CUSIM, "trace", trace, "--gpu", TRACED_GPU],
    }
    for name, line in PREDICTIONS.items():
        found[name] = [CUSIM, *line.split()]
        found[f"{name} x10"] = [*found[name], "--set", f"k={10 * K}"]
    found["wide"] = [*found["loaded"], "--set", f"m={10 * K}"]
    for name, k in (("short", TRACE_K), ("long", 10 * TRACE_K)):
        measure([*found["l2"], "--set", f"k={k}", "--write-trace", scratch / name])
        found[name] = [CUSIM, "replay", scratch / name]
    return found


def mca_command(trace: Path, file: Path) -> list[object]:
    """llvm-mca on the trace's hot loop, for as many instructions as the trace holds."""
    report = json.loads(measure([CUSIM, "trace", trace, "--gpu", TRACED_GPU, "--json"]).output)
    loop = [line["instruction"] for line in report["lines"]]
    file.write_text("\n".join(loop) + "\n")
    iterations = round(report["instructions"] / len(loop))
    return [MCA, "-mtriple=amdgcn", f"-mcpu={TRACED_TARGET}", f"-iterations={iterations}", file]


def in_turns(timed: dict[str, list[object]], runs: int) -> dict[str, Cost]:
    """Each command's median. They take turns, so that a change in the machine's load falls on all alike."""
    costs: dict[str, list[Cost]] = {name: [] for name in timed}
    for turn in range(runs):
        print(f"Round {turn + 1} of {runs}", file=sys.stderr)
        for name, command in timed.items():
            costs[name].append(measure(command, limit=MCA_LIMIT) if name == "mca" else measure(command))
    return {name: median(each) for name, each in costs.items()}


def targets(costs: dict[str, Cost], clock: str) -> list[Target]:
    def times(name: str, other: str, field: str = clock) -> float:
        return getattr(costs[name], field) / getattr(costs[other], field)

    found = [
        Target("Replay of every instruction, over llvm-mca", times("replay", "mca"), 1.3, "x"),
        Target("`run pingpong`, over llvm-mca", times("loaded", "mca"), 0.6, "x"),
        Target("Ten times its workgroups: time", times("wide", "loaded"), 3, "x"),
    ]
    for what, field in (("time", clock), ("peak memory", "megabytes")):
        ratio = max(times(f"{name} x10", name, field) for name in PREDICTIONS)
        found.append(Target(f"Ten times the K, the worst of three runs: {what}", ratio, 1.2, "x"))
    found.append(Target("A trace ten times as long: time", times("long", "short"), 12, "x"))
    found.append(Target("A trace of 2 million instructions: peak memory", costs["long"].megabytes, 500, " MB"))
    if "tune" in costs:
        ratio = times("tune", "mca", "wall")
        found.append(Target("`tune` for 8192-cubed bf16 on two cores, over llvm-mca", ratio, 7.5, "x"))
    return found


def cost_table(costs: dict[str, Cost], counts: dict[str, int]) -> str:
    names = {
        "mca": f"`{MCA}` on the loop of {TRACE}, {counts['mca']:,} instructions",
        "replay": f"`cusim replay` of {TRACE}, {counts['replay']:,} instructions",
        "trace": "`cusim trace` of the same",
        **{name: f"`cusim {line}`" for name, line in PREDICTIONS.items()},
        **{f"{name} x10": f"The same with `--set k={10 * K}`" for name in PREDICTIONS},
        "wide": f"`cusim run pingpong --set m={10 * K}`",
        "short": f"`cusim replay` of a simulated trace, {counts['short']:,} instructions",
        "long": f"The same with {counts['long']:,}",
        "tune": f"`cusim {TUNE}`",
    }
    rows = [(names[name], f"{c.wall:.2f}", f"{c.cpu:.2f}", f"{c.megabytes:.0f}") for name, c in costs.items()]
    return markdown_table(("Process", "Wall, s", "CPU, s", "Peak, MB"), rows)


def instruction_counts(timed: dict[str, list[object]], costs: dict[str, Cost]) -> dict[str, int]:
    """What each process says that it simulated."""
    counts = {"mca": int(re.search(r"Instructions:\s+(\d+)", costs["mca"].output)[1])}
    for name in ("replay", "short", "long"):
        counts[name] = json.loads(measure([*timed[name], "--json"]).output)["predicted"]["instructions_simulated"]
    return counts


def conditions(runs: int, clock: str) -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return (
        f"Measured on {len(os.sched_getaffinity(0))} cores ({model[1] if model else platform.machine()}) with "
        f"Python {platform.python_version()}. Each time is the median of {runs} runs, and ratios are of "
        f"{'CPU time, as the machine was busy' if clock == 'cpu' else 'wall time'}."
    )


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("traces", type=Path, help=f"a folder that holds {TRACE}, unpacked or as .tar.xz")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--cpu", action="store_true", help="compare CPU time, for a machine that is busy")
    parser.add_argument("--quick", action="store_true", help="leave out tune, kernels and the page, and only print")
    options = parser.parse_args(arguments)
    if not any((options.traces / name).exists() for name in (TRACE, f"{TRACE}.tar.xz")):
        parser.error(f"{options.traces} holds neither {TRACE} nor {TRACE}.tar.xz")
    if not shutil.which(MCA):
        parser.error(f"{MCA} is not installed. Debian has it in llvm-22")
    clock = "cpu" if options.cpu else "wall"
    with tempfile.TemporaryDirectory() as scratch:
        timed = commands(options.traces, Path(scratch))
        costs = in_turns(timed, options.runs)
        counts = instruction_counts(timed, costs)
        if not options.quick:
            costs["tune"] = measure([CUSIM, *TUNE.split(), "--out", Path(scratch) / "tuned"])
    held = targets(costs, clock)
    verdicts = markdown_table(("Figure", "Measured", "Target", "Met"), [target.row() for target in held])
    text = f"{verdicts}\n{conditions(options.runs, clock)} llvm-mca took {getattr(costs['mca'], clock):.2f} s.\n"
    print(cost_table(costs, counts), text, sep="\n")
    missed = [target.figure > target.most for target in held]
    if not options.quick:
        replace_section(PAGE, "speed", text)
        missed += [subprocess.run([sys.executable, "-m", module]).returncode != 0 for module in OTHER_BENCHMARKS]
    return int(any(missed))


if __name__ == "__main__":
    sys.exit(main())
