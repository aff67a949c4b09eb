"""Compare the model with the saved H100 measurements, and rewrite the tables and plot of docs/validation.md.

python -m benchmarks.validation
"""

from dataclasses import replace
from itertools import groupby
from statistics import median

import cusim
from benchmarks.pages import DOCS, markdown_table, replace_section
from cusim.gpu.comparison import pairs

MEASURED = DOCS.parent / "validation" / "h100"
PAGE = DOCS / "validation.md"


def compared() -> tuple[cusim.Validation, cusim.Validation]:
    """The cases that were in view while the model was made, and those that were not."""
    return cusim.validate_saved(MEASURED / "cases"), cusim.validate_saved(MEASURED / "held-out")


def summary(seen: cusim.Validation, held_out: cusim.Validation) -> str:
    return _agreement({"All": cusim.Validation(seen.runs + held_out.runs), "Held out": held_out})


def _agreement(results: dict[str, cusim.Validation]) -> str:
    rows = []
    for name, result in results.items():
        apart = len(pairs(result.runs))
        errors = (f"{result.mean_error:.1%}", f"{result.worst_error:.1%}")
        rows.append([name, len(result.runs), *errors, f"{apart - len(result.misordered)} of {apart}"])
    return markdown_table(
        ["Cases", "Kernels", "Mean error", "Worst error", "Pairs over 5% apart in the right order"], rows
    )


def cases(seen: cusim.Validation, held_out: cusim.Validation) -> str:
    rows = []
    for result, note in ((seen, ""), (held_out, " (held out)")):
        for case, group in groupby(result.runs, lambda run: run.case):
            runs = list(group)
            cells = [f"{run.measured_cycles:,.0f} ({run.error:+.1%})" for run in runs]
            rows.append([f"`{case}`{note}", runs[0].size, runs[0].memory, *cells])
    return markdown_table(["Case", "Size", "Memory", *(f"`{run.name}`" for run in runs)], rows, text_columns=3)


def tuned(result: cusim.Validation) -> str:
    runs = result.runs
    best = max(run.tflops or 0 for run in runs)
    rows = [[f"`{run.name}`", run.tile, f"{run.tflops:.0f}", f"{(run.tflops or 0) / best - 1:+.1%}"] for run in runs]
    return markdown_table(["Scenario", "Tile", "Measured TFLOPS", "Against the fastest"], rows, text_columns=2)


def main() -> None:
    seen, held_out = compared()
    both = cusim.Validation(seen.runs + held_out.runs)
    replace_section(PAGE, "summary", summary(seen, held_out))
    replace_section(PAGE, "cases", cases(seen, held_out))
    searched = {f"`{name}`": cusim.validate_saved(MEASURED / name) for name in ("tuned.toml", "other-schedules.toml")}
    replace_section(PAGE, "tuned", tuned(searched["`tuned.toml`"]))
    replace_section(PAGE, "searched", _agreement(searched))
    marked = tuple(replace(run, case=f"{run.case} (held out)") for run in held_out.runs)
    cusim.Validation(seen.runs + marked).plot(DOCS / "images" / "validation.png")
    print(summary(seen, held_out), f"The median spread is {median(run.spread or 0 for run in both.runs):.2%}.")


if __name__ == "__main__":
    main()
