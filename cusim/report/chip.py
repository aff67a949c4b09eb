"""The whole-chip estimate in words and as JSON. Both always give the clock and the hit rates that it rests on."""

from dataclasses import asdict
from typing import Any

from cusim.predict.chip import ChipEstimate
from cusim.report.tables import Facts, percent

_LEVELS = {"l2": "L2", "llc": "last-level cache", "hbm": "HBM"}
_CLOCKS = {"given": "as given", "peak": "the peak", "sustained": "what the power limit sustains at this density"}


def chip_facts(estimate: ChipEstimate) -> Facts:
    time = f"{1e6 * estimate.seconds:,.1f} us, of which {1e6 * estimate.launch_seconds:g} us to launch"
    grid = f"{estimate.workgroups:,} workgroups on {estimate.units} units, {estimate.rounds:.2f} rounds"
    levels = [level for level, rate in estimate.tb_per_s.items() if rate]
    hits = f"{percent(estimate.l2_hit)} in L2, {percent(estimate.llc_hit)} of the rest in the last-level cache"
    rows = [
        ("TFLOPS", f"{estimate.tflops:,.0f}"),
        ("kernel time", time),
        ("grid", grid),
        ("clock assumed", f"{estimate.clock_mhz:,.0f} MHz, {_CLOCKS[estimate.clock_basis]}"),
        ("hit rates assumed", hits),
        ("traffic", ", ".join(f"{_LEVELS[level]} {estimate.tb_per_s[level]:.2f} TB/s" for level in levels) or "none"),
    ]
    if estimate.round_trip_ns and estimate.unit_gb_per_s:
        memory = f"{estimate.unit_gb_per_s:,.0f} GB/s for each unit, {estimate.round_trip_ns:,.0f} ns a round trip"
        rows.append(("memory at those rates", memory))
    if estimate.limit in _LEVELS:
        rows.append(("limited by", f"the bandwidth of the chip's {_LEVELS[estimate.limit]}"))
    return Facts(rows, title="Whole chip (an estimate)")


def chip_dict(estimate: ChipEstimate) -> dict[str, Any]:
    return asdict(estimate)
