"""Ranked Triton configs as text and as plain data."""

from collections.abc import Sequence
from typing import Any

from cusim.optimize.configs.ranking import Predicted, RankedConfig, Refused
from cusim.report.chip import LEVELS, microseconds
from cusim.report.run import assumptions_block
from cusim.report.tables import Block, Table, bullets, number
from cusim.words import counted

_OUTSIDE_LOOP = {
    "launch": "the cost of a launch",
    "start": "the work before the main loop",
    "end": "the work after the main loop",
    "idle": "idle units",
}
_MUCH_IDLE = 0.3  # of the launch
_FIGURES = ("seconds", "limit", "loop_limit", "workgroups", "resident", "registers", "lds", "scratch")


def limit_of(predicted: Predicted) -> str:
    """What limits a launch, in a few words."""
    chip = predicted.chip
    longest = max(chip.phases, key=chip.phases.__getitem__)
    if chip.limit in LEVELS:
        return f"{LEVELS[chip.limit]} bandwidth"
    if chip.phases["idle"] > _MUCH_IDLE * chip.seconds:
        return _OUTSIDE_LOOP["idle"]
    if (longest in _OUTSIDE_LOOP and chip.phases["loop"]) or longest == "launch":
        return _OUTSIDE_LOOP[longest]
    return predicted.loop_limit.removeprefix("Limited by ").partition(",")[0].removesuffix(" itself")


def config_dict(ranked: RankedConfig) -> dict[str, Any]:
    """A row. The figures of a config that has a `reason` are None."""
    outcome, compiled = ranked.outcome, ranked.compiled
    row = {
        "config": ranked.config.all_kwargs(),
        **dict.fromkeys((*_FIGURES, "reason")),
        "assumptions": [],
        "file": compiled and str(compiled.file.path),
        "args": compiled and dict(compiled.args),
    }
    if isinstance(outcome, Refused):
        return row | {"reason": outcome.reason}
    resources = outcome.occupancy.resources
    assert resources
    return row | {
        "seconds": float(outcome.chip.seconds),
        "limit": limit_of(outcome),
        "loop_limit": outcome.loop_limit,
        "workgroups": outcome.chip.workgroups,
        "resident": outcome.occupancy.workgroups,
        "registers": resources.vgprs + resources.agprs,
        "lds": resources.lds_bytes,
        "scratch": resources.scratch_bytes,
        "assumptions": list(outcome.assumptions),
    }


def config_blocks(name: str, gpu: str, ranked: Sequence[RankedConfig]) -> list[Block]:
    """The table has a column for each key in which the configs differ."""
    rows = list(map(config_dict, ranked))
    keys = dict.fromkeys(key for row in rows for key in row["config"])
    varying = [key for key in keys if len({str(row["config"].get(key)) for row in rows}) > 1]
    cells = [
        [str(at), *(str(row["config"].get(key, "-")) for key in varying), *_figures(row)]
        for at, row in enumerate(rows, 1)
    ]
    headers = [
        "#",
        *(key.removeprefix("num_") for key in varying),
        "us",
        "registers",
        "LDS KB",
        "per unit",
        "limited by",
    ]
    refused = (f"{at} {row['reason']}" for at, row in enumerate(rows, 1) if row["reason"])
    return [
        f"{name} on {gpu}: {counted(len(rows), 'config')}, the fastest first (simulated)",
        Table(headers, cells, "r" * (len(headers) - 1) + "l"),
        *bullets("Configs with no time", (f"Config {each}" for each in refused)),
        *assumptions_block(rows[0]["assumptions"]),
    ]


def _figures(row: dict[str, Any]) -> list[str]:
    if row["reason"]:
        return [*"----", row["reason"].partition(":")[0]]
    limit = row["limit"] + "; spills registers" * bool(row["scratch"])
    return [microseconds(row["seconds"]), str(row["registers"]), number(row["lds"] / 1024), str(row["resident"]), limit]
