"""`cusim build`."""

from pathlib import Path
from typing import Annotated

import typer

from cusim.cli import options, output


def command(
    scenario: options.Scenario,
    out: Annotated[Path, typer.Option("--out", metavar="DIR", help="The folder to write into.")],
    gpu: options.Gpu = None,
    waves: options.Waves = None,
    settings: options.Set = None,
    cycles: Annotated[bool, typer.Option("--cycles", help="Make each wave record the cycles of its loop.")] = False,
    force: options.Force = False,
    memory: options.UnusedMemory = None,
    json: options.Json = False,
) -> None:
    """Turn a scenario into HIP source, assembly and a code object, and check that the schedule survived.

    It needs ROCm or clang 20 or later, and no GPU. Exit 1 means that the compiler failed or changed the schedule.

    Examples:
      cusim build pingpong --out kernel && cusim check kernel/pingpong.hsaco
      cusim build interleave --set k=4096 --set dtype=f16 --out kernel
    """
    from cusim.api.build import build

    changes = options.settings(settings)
    output.show(build(scenario, out, gpu=gpu, waves=waves, settings=changes, cycles=cycles, force=force), json)
