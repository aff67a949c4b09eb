"""`cusim check`."""

import typer

from cusim.cli import options, output


def command(
    source: options.Input,
    gpu: options.Gpu = None,
    waves: options.Waves = None,
    values: options.Set = None,
    kernel: options.Kernel = None,
    args: options.Arg = None,
    lds: options.Lds = None,
    unknown_cost: options.UnknownCost = None,
    waive: options.Waive = None,
    memory: options.UnusedMemory = None,
    json: options.Json = False,
) -> None:
    """Find LDS races, missing waits, unmatched barriers and missing wait states, each with its smallest fix.

    The verdict comes from ordering alone, so it holds at any timing. Exits 1 if there are findings, or if something
    could not be checked.

    Examples:
      cusim check pingpong
      cusim check matmul.amdgcn --arg 5=4096 --waive write-after-write:212
    """
    from cusim.api.check import check

    result = check(
        source,
        gpu=gpu,
        waves=waves,
        settings=options.settings(values),
        kernel=kernel,
        args=options.arguments(args),
        lds=lds,
        unknown_cost=unknown_cost,
        waive=waive or (),
    )
    output.show(result, json)
    if result.findings:
        raise typer.Exit(1)
