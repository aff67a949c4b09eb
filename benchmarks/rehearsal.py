"""Rehearse the first run on an AMD GPU, and rewrite its table in docs/validation.md.

python -m benchmarks.rehearsal [CARD]...

`cusim calibrate` and `cusim validate` run through hip-python on a simulated GPU whose parameters they are not told.
"""

import sys
import tempfile
from pathlib import Path
from statistics import fmean

from benchmarks.pages import DOCS, markdown_table, replace_section
from cusim.gpu.compile import find_clang
from cusim.machine.load import load_machine, parameters
from tests.gpu import hip_stand_in
from tests.gpu.hidden import CARDS, misses

SCHEDULES = ("pingpong", "interleave")
SIZES = ("2048x4096x1536", "32x8192x2048")


def compared(name: str, report: dict, file: Path) -> dict:
    """Print each hidden value beside the one found. Returns all that are off."""
    card = CARDS[name]
    truth, found = parameters(card.machine()), parameters(load_machine(file))
    print(name, *report["notes"], *(f"{key}: {found[key]:g} for {truth[key]:g}" for key in card.hidden), sep="\n  ")
    print("  unsettled:", ", ".join(each["name"] for each in report["unsettled"]))
    print("  off:", missed := misses(card, file))
    return missed


def rehearse(name: str, folder: Path) -> list[object]:
    card, out = CARDS[name], folder / "mine.toml"
    with hip_stand_in.started(folder, find_clang("gfx950")[0]) as process:

        def run(*arguments: object):
            return process.submit(hip_stand_in.run_timed, [*arguments, "--json"], card).result().json

        report = run("calibrate", "--out", out)
        missed = compared(name, report, out)
        runs = [each for size in SIZES for each in run("validate", *SCHEDULES, "--gpu", out, "--set", f"size={size}")]
    errors = [f"{fmean(abs(each[key]) for each in runs):.1%}" for key in ("error", "time_error")]
    hidden = len(card.hidden.keys() - missed)
    return [name, f"{hidden} of {len(card.hidden)}", ", ".join(f"`{key}`" for key in missed) or "none", *errors]


def main(names: list[str]) -> None:
    rows = []
    for name in names or CARDS:
        with tempfile.TemporaryDirectory() as folder:
            rows.append(rehearse(name, Path(folder)))
    headers = ["Simulated GPU", "Hidden values found", "Values off", "Then, error in cycles", "In time"]
    print(table := markdown_table(headers, rows, text_columns=3))
    if not names:
        replace_section(DOCS / "validation.md", "rehearsal", table)


if __name__ == "__main__":
    main(sys.argv[1:])
