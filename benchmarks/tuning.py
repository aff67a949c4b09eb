"""Set `cusim tune` against the built-in schedules, for benchmarks/tuning.md: python -m benchmarks.tuning"""

import json
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import cusim
from benchmarks.pages import markdown_table, replace_section
from benchmarks.processes import CUSIM, measure

PROBLEMS = (
    ("mi355x", "bf16", "8192"),
    ("mi355x", "mxfp4", "8192"),
    ("mi355x", "bf16", "2048"),
    ("mi355x", "bf16", "256x8192x8192"),
    ("mi355x", "bf16", "64x2112x7168"),
    ("mi300x", "bf16", "8192"),
    ("h100", "bf16", "8192"),
)
HEADERS = ("GPU", "Type", "Size", "Best built-in", "Tuned", "Built-in TFLOPS", "Tuned TFLOPS", "Gain", "CPU seconds")


def built_in(gpu: str, dtype: str, size: str) -> Iterator[tuple[float, str]]:
    """The TFLOPS of each built-in schedule that can run this problem."""
    settings = {"size": size, "dtype": dtype, "output": "f16" if dtype == "f16" else "bf16"}
    for name in (name for name in cusim.catalogue().scenarios if "/" not in name):
        with suppress(cusim.InputError):
            yield cusim.run(name, gpu=gpu, settings=settings).tflops or 0, name


def row(gpu: str, dtype: str, size: str) -> list[str]:
    with tempfile.TemporaryDirectory() as out:
        cost = measure([CUSIM, "tune", "--gpu", gpu, "--dtype", dtype, "--size", size, "--out", out, "--json"])
        best, *_ = candidates = json.loads(cost.output)["candidates"]
        files = [each["file"] for each in candidates]
        if any(cusim.check(file).to_dict()["findings"] for file in files):
            sys.exit(f"a tuned schedule for {size} {dtype} on {gpu} races")
        if gpu != "h100" and not cusim.validate(*files, device="emulator").correct:
            sys.exit(f"a tuned schedule for {size} {dtype} on {gpu} has a wrong product")
    tflops, name = max(built_in(gpu, dtype, size))
    tuned = f"{best['family']}, {best['tile']}, {best['waves']} waves" + ", preshuffled" * best["preshuffled"]
    tuned += f", K in {best['split_k']}" * (best["split_k"] > 1)
    figures = f"{tflops:,.0f}", f"{best['tflops']:,.0f}", f"{best['tflops'] / tflops - 1:+.1%}", f"{cost.cpu:.0f}"
    cells = [gpu, dtype, size, f"`{name}`", tuned, *figures]
    print(*cells, f"({cost.wall:.0f} s on {os.cpu_count()} cores)", sep="  ", flush=True)
    return cells


def main() -> None:
    table = markdown_table(HEADERS, [row(*problem) for problem in PROBLEMS], 5)
    replace_section(Path(__file__).with_suffix(".md"), "tuning", f"\n{table}\n")


if __name__ == "__main__":
    main()
