"""The whole launch in words and as JSON."""

from dataclasses import asdict
from typing import Any

from cusim.memory.traffic import BufferTraffic, total_traffic
from cusim.predict.chip import ChipEstimate
from cusim.report.tables import Block, Facts, Table, percent
from cusim.words import counted

NO_GRID = "The time of the launch needs its grid: give --arg grid_x=N, and grid_y and grid_z if it has them."

_NAMED_GUESSES = 4
LEVELS = {"l2": "L2", "llc": "last-level cache", "hbm": "HBM"}
_CLOCKS = {"given": "as given", "peak": "the peak", "sustained": "what the power limit allows"}
_PHASES = {"launch": "launch", "start": "before the loop", "loop": "loop", "end": "after it", "idle": "idle units"}
_WITH_NO_LOOP = {"launch": "launch", "loop": "workgroups", "end": "after them", "idle": "idle units"}


def microseconds(seconds: float) -> str:
    return f"{1e6 * seconds:,.{1 if seconds >= 1e-5 else 2}f}"


def guesses_in_words(estimate: ChipEstimate) -> str:
    named, rest = estimate.guesses[:_NAMED_GUESSES], len(estimate.guesses) - _NAMED_GUESSES
    return f"the time holds only if {'; '.join(named)}" + f"; and {rest} more" * (rest > 0)


def chip_facts(estimate: ChipEstimate) -> Facts:
    tflops = f", {estimate.tflops:,.{0 if estimate.tflops >= 10 else 2}f} TFLOPS" if estimate.tflops else ""
    names = _PHASES if estimate.phases["start"] else _WITH_NO_LOOP
    phases = (f"{words} {percent(estimate.phases[name] / estimate.seconds, 0)}" for name, words in names.items())
    levels = (f"{LEVELS[level]} {rate:.2f} TB/s" for level, rate in estimate.tb_per_s.items() if rate)
    rows = [
        ("Time", f"{microseconds(estimate.seconds)} us{tflops}"),
        *[("Guessed", guesses_in_words(estimate))] * bool(estimate.guesses),
        ("Where it goes", ", ".join(phases)),
        (
            "Grid",
            f"{counted(estimate.workgroups, 'workgroup')} on {estimate.units} units, {estimate.rounds:.2f} rounds",
        ),
        ("Clock", f"{estimate.clock_mhz:,.0f} MHz, {_CLOCKS[estimate.clock_basis]}"),
        ("Traffic", ", ".join(levels) or "none"),
    ]
    if estimate.limit in LEVELS:
        rows.append(("Limited by", f"the bandwidth of the chip's {LEVELS[estimate.limit]}"))
    return Facts(rows, title="The whole launch")


def chip_blocks(estimate: ChipEstimate) -> list[Block]:
    buffers = [*estimate.buffers, *[total_traffic(estimate.buffers)] * (len(estimate.buffers) > 1)]
    has_llc = bool(estimate.tb_per_s["llc"])
    headers = ["buffer", "L1 hits", "to L2, MB", "L2 hits", *["to last level, MB", "its hits"] * has_llc, "HBM, MB"]
    rows = [_row(each, has_llc) for each in buffers]
    return [chip_facts(estimate), *[Table(headers, rows, title="Memory traffic of the launch")] * bool(rows)]


def _row(traffic: BufferTraffic, has_llc: bool) -> list[str]:
    def megabytes(size: float) -> str:
        return f"{size / 1e6:,.{0 if size >= 1e8 or not size else 2}f}"

    llc = [megabytes(traffic.llc_bytes), percent(traffic.llc_hit if traffic.llc_reads else None)]
    l1 = percent(traffic.l1_hit if traffic.l1_lines else None)
    return [
        traffic.buffer,
        l1,
        megabytes(traffic.l2_bytes),
        percent(traffic.l2_hit),
        *llc * has_llc,
        megabytes(traffic.hbm_bytes),
    ]


def chip_dict(estimate: ChipEstimate) -> dict[str, Any]:
    keys = ("buffer", "l1_hit", "l2_hit", "llc_hit", "l1_bytes", "l2_bytes", "llc_bytes", "hbm_bytes", "written_bytes")
    buffers = [{key: getattr(each, key) for key in keys} for each in estimate.buffers]
    return asdict(estimate) | {"buffers": buffers, "guesses": list(estimate.guesses)}
