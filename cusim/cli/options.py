"""The arguments and options that commands share."""

import re
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from cusim.errors import InputError

_INPUT = "A built-in scenario's name, a scenario file, an assembly file or a code object."

Input = Annotated[str, Argument(metavar="INPUT", help=_INPUT)]
Inputs = Annotated[list[str], Argument(metavar="INPUT...", help=_INPUT)]
Gpu = Annotated[
    str | None,
    Option(
        "--gpu", metavar="GPU", help="mi300x, mi325x, mi350x, mi355x, h100 or a machine file. Default: the input's."
    ),
]
Waves = Annotated[
    int | None, Option("--waves", metavar="N", help="Waves in a workgroup, where the input does not say.")
]
Memory = Annotated[
    str,
    Option(
        "--memory",
        metavar="l2|loaded|hbm|CYCLES",
        help="Loads hit a quiet L2, share a busy chip, all miss, or take so many cycles.",
    ),
]
Set = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Change the scenario (k=4096) or machine (lds.latency=80). Repeatable."),
]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Kernel = Annotated[str | None, Option("--kernel", metavar="NAME", help="Which kernel, where there are several.")]
Arg = Annotated[
    list[str] | None,
    Option("--arg", metavar="NAME=VALUE", help="A kernel argument, by name or by position from 0. Repeatable."),
]
Lds = Annotated[
    int | None, Option("--lds", metavar="BYTES", min=0, help="A kernel's dynamic LDS. Default: from its addresses.")
]
UnknownCost = Annotated[
    int | None,
    Option("--unknown-cost", metavar="CYCLES", min=0, max=1_000_000, help="Accept unknown opcodes at this cost each."),
]
Waive = Annotated[
    list[str] | None,
    Option(
        "--waive",
        metavar="TYPE|LINE|TYPE:LINE",
        help="Accept findings of a type, on a line, or both. Repeatable. A comment `cusim: waive TYPE` does the same.",
    ),
]
Seed = Annotated[int, Option("--seed", metavar="N", min=0, help="Seeds the latencies of --memory loaded.")]
Jobs = Annotated[int | None, Option("--jobs", metavar="N", help="Worker processes. Default: one for each core.")]
NoSkip = Annotated[bool, Option("--no-skip", help="Simulate every iteration, also once the loop's pace is known.")]
Clock = Annotated[
    float | None, Option("--clock", metavar="MHZ", help="The clock for TFLOPS. Default: what the power limit sustains.")
]
L2Hit = Annotated[
    float | None, Option("--l2-hit", metavar="PERCENT", min=0, max=100, help="The L2 hit rate for TFLOPS.")
]
LlcHit = Annotated[
    float | None,
    Option("--llc-hit", metavar="PERCENT", min=0, max=100, help="The last-level cache's hit rate for TFLOPS."),
]
Lines = Annotated[bool, Option("--lines", help="List every instruction of the loop, and every row of each table.")]
Engine = Annotated[
    int | None, Option("--engine", metavar="N", help="The shader engine. Default: the one that ran the most.")
]
Plot = Annotated[
    Path | None, Option("--plot", metavar="FILE", help="Draw it: .png, .svg, .pdf, or .html for an interactive page.")
]
Zoom = Annotated[
    str | None,
    Option(
        "--zoom", metavar="N|START:END|all", help="What --plot shows: N iterations, these cycles, or the whole run."
    ),
]
Perfetto = Annotated[Path | None, Option("--perfetto", metavar="FILE", help="Export the timeline for Perfetto.")]
WriteTrace = Annotated[
    Path | None, Option("--write-trace", metavar="DIR", help="Write the simulated timeline in rocprofv3's layout.")
]


def settings(values: list[str] | None) -> dict[str, str]:
    """The pairs of --set. Of two for one key, the later holds."""
    return dict(_pair(text, "--set", "k=4096") for text in values or ())


def varied(values: list[str] | None) -> dict[str, str]:
    """The pairs of --vary. A key that comes twice has the values of both."""
    pairs = [_pair(text, "--vary", "stages=1,2,3") for text in values or ()]
    return {key: ",".join(value for other, value in pairs if other == key) for key, _ in pairs}


def arguments(values: list[str] | None) -> dict[str | int, int | float]:
    """The pairs of --arg."""
    pairs = (_pair(text, "--arg", "K=4096 or 3=4096") for text in values or ())
    return {int(name) if re.fullmatch("[0-9]{1,9}", name) else name: _number(name, value) for name, value in pairs}


def share(percent: float | None) -> float | None:
    return None if percent is None else percent / 100


def _pair(text: str, flag: str, example: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals or not key.strip():
        raise InputError(f"{flag} {text}: expected a name, = and a value, as in {flag} {example}")
    return key.strip(), value.strip()


def _number(name: str, text: str) -> int | float:
    try:
        if re.fullmatch(r"[+-]?[\d_]+", text):
            return int(text)
        return int(text, 16) if text.lower().lstrip("+-").startswith("0x") else float(text)
    except ValueError:
        raise InputError(f"--arg {name}: '{text}' is not a number") from None
