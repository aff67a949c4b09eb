"""The arguments and options that commands share."""

import os
import re
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from cusim.cli.output import note
from cusim.errors import InputError


def _warn_of_copies(given: str | list[str] | None) -> str | list[str] | None:
    """After `cusim copy pingpong`, the bare name still means the built-in, and the user's edits would go unseen."""
    for name in [given] if isinstance(given, str) else given or ():
        if os.path.isfile(f"{name}.toml") and not os.path.isfile(name):
            note(f"warning: '{name}' is taken as a built-in name. For the file here, write {name}.toml")
    return given


def _check_memory(given: str | None) -> None:
    if given is not None:
        from cusim.memory.setting import memory_setting

        memory_setting(given)


_INPUT = "A built-in scenario's name, a scenario file, an assembly file, a code object or a folder of Triton's cache."
_SCENARIO = "A built-in scenario's name, or a scenario file."

Input = Annotated[str, Argument(metavar="INPUT", help=_INPUT, callback=_warn_of_copies)]
Inputs = Annotated[list[str], Argument(metavar="INPUT...", help=_INPUT, callback=_warn_of_copies)]
Scenario = Annotated[str, Argument(metavar="SCENARIO", help=_SCENARIO, callback=_warn_of_copies)]
Scenarios = Annotated[list[str] | None, Argument(metavar="SCENARIO...", help=_SCENARIO, callback=_warn_of_copies)]
Gpu = Annotated[
    str | None,
    Option(
        "--gpu",
        metavar="GPU",
        help="mi300x, mi325x, mi350x, mi355x, h100 or a machine file. Default: the input's.",
        callback=_warn_of_copies,
    ),
]
Waves = Annotated[
    int | None, Option("--waves", metavar="N", help="Waves in a workgroup, where the input does not say.")
]
Memory = Annotated[
    str,
    Option(
        "--memory",
        metavar="loaded|cold|l2|hbm|CYCLES",
        help="The launch repeats on its buffers, or they start in HBM. Or else all loads hit a quiet L2, go to HBM, "
        "or take so many cycles.",
    ),
]
# Every command with an input takes --memory, so that a script can give them all one set of options.
UnusedMemory = Annotated[str | None, Option("--memory", hidden=True, callback=_check_memory)]
Set = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Change the scenario (k=4096) or machine (lds.latency=80). Repeatable."),
]
Force = Annotated[bool, Option("--force", help="Replace even files that cusim did not write, or that were edited.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Kernel = Annotated[str | None, Option("--kernel", metavar="NAME", help="Which kernel, where there are several.")]
Arg = Annotated[
    list[str] | None,
    Option("--arg", metavar="KEY=VALUE", help="A kernel argument, by position from 0 (5=4096) or by name. Repeatable."),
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
    float | None, Option("--clock", metavar="MHZ", help="The clock. Default: what the power limit allows.")
]
L2Hit = Annotated[
    float | None,
    Option("--l2-hit", metavar="PERCENT", min=0, max=100, help="Use this L2 hit rate in place of the simulated one."),
]
LlcHit = Annotated[
    float | None,
    Option("--llc-hit", metavar="PERCENT", min=0, max=100, help="The same for the last-level cache."),
]
Lines = Annotated[bool, Option("--lines", help="List every instruction of the loop, and every row of each table.")]
Engine = Annotated[
    int | None, Option("--engine", metavar="N", help="The shader engine. Default: the one that ran the most.")
]
Plot = Annotated[
    list[Path] | None,
    Option("--plot", metavar="FILE", help="Draw it: .png, .svg, .pdf, or .html for an interactive page. Repeatable."),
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
    pairs = (_pair(text, "--arg", "5=4096") for text in values or ())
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
