"""`cusim advise`."""

from pathlib import Path
from typing import Annotated

import typer

from cusim.cli import options, output
from cusim.report.progress import showing


def command(
    source: options.Input,
    gpu: options.Gpu = None,
    waves: options.Waves = None,
    memory: options.Memory = "loaded",
    values: options.Set = None,
    kernel: options.Kernel = None,
    arg: options.Arg = None,
    lds: options.Lds = None,
    unknown_cost: options.UnknownCost = None,
    seed: options.Seed = 0,
    waive: options.Waive = None,
    write: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the input with the recommended changes made.")
    ] = None,
    json: options.Json = False,
) -> None:
    """Try small changes, such as looser waits or fewer barriers, and rank them by the cycles that they save.

    Each is checked for races and simulated, and comes with the edits that make it. Your file is never changed. It also
    shows what the loop would take with each resource made free. Exits 1 if `cusim check` finds a fault in the input.

    Examples:
      cusim advise single-buffered --memory l2
      cusim advise matmul.amdgcn --arg 5=4096 --write faster.s
    """
    from cusim.api.advise import advise

    with showing() as show:
        result = advise(
            source,
            gpu=gpu,
            waves=waves,
            memory=memory,
            settings=options.settings(values),
            kernel=kernel,
            args=options.arguments(arg),
            lds=lds,
            unknown_cost=unknown_cost,
            seed=seed,
            waive=waive or (),
            write=write,
            progress=lambda share: show(share, f"trying changes: {share:.0%}"),
        )
    output.show(result, json)
    if result.findings:
        raise typer.Exit(1)
