"""The figures of one point of a sweep."""

from typing import Any

from cusim.analysis.summary import Summary
from cusim.predict.chip import ChipEstimate
from cusim.workload import Resources

Row = dict[str, Any]

# The columns that can be plotted, with what an axis calls them.
METRICS = {
    "cycles_per_iteration": "cycles per iteration",
    "mfma_per_iteration": "MFMAs per iteration",
    "mfma_utilization": "matrix utilization in the loop",
    "overlap": "overlap",
    "tflops": "TFLOPS",
    "seconds": "kernel time, seconds",
    "clock_mhz": "clock, MHz",
    "l2_hit": "L2 hit rate",
    "llc_hit": "last-level cache hit rate",
    "cycles": "cycles of one unit's run",
    "registers": "registers of a wave",
    "lds_used": "bytes of LDS for a workgroup",
    "instructions_simulated": "instructions simulated",
}
COLUMNS = ("feasible", *METRICS, "limit", "reason", "guesses")


def result_row(summary: Summary, chip: ChipEstimate | None, resources: Resources | None) -> Row:
    """The figures of a point that ran."""
    row: Row = dict.fromkeys(COLUMNS) | {"feasible": True}
    row |= {key: getattr(summary, key) for key in ("mfma_utilization", "overlap", "cycles", "instructions_simulated")}
    if loop := summary.loop:
        row |= {"cycles_per_iteration": loop.cycles_per_iteration, "mfma_per_iteration": loop.mfma_per_iteration}
    if chip:
        row |= {key: getattr(chip, key) for key in ("tflops", "seconds", "clock_mhz", "l2_hit", "llc_hit")}
        row["guesses"] = "; ".join(chip.guesses) or None
    if resources:
        row |= {"registers": resources.vgprs + resources.agprs, "lds_used": resources.lds_bytes}
    return row | {"limit": summary.limit}


def infeasible_row(reason: str) -> Row:
    return dict.fromkeys(COLUMNS) | {"feasible": False, "reason": reason}
