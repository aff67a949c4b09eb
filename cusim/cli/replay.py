"""`cusim replay`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from cusim.cli import options, output
from cusim.cli.exports import Exports
from cusim.errors import InputError
from cusim.files import require_writable


def command(
    paths: Annotated[
        list[str], typer.Argument(metavar="DIR...", help="A ui_output folder, its parent, or an archive of it.")
    ],
    gpu: options.Gpu = None,
    waves: options.Waves = None,
    memory: options.Memory = "loaded",
    values: options.Set = None,
    engine: options.Engine = None,
    kernel: options.Kernel = None,
    unknown_cost: options.UnknownCost = None,
    seed: options.Seed = 0,
    lines: options.Lines = False,
    json: options.Json = False,
    plot: options.Plot = None,
    zoom: options.Zoom = None,
    perfetto: options.Perfetto = None,
    write_trace: options.WriteTrace = None,
) -> None:
    """Predict a traced kernel from its waves' paths alone, and show where prediction and measurement part.

    Every instruction is simulated. With --memory l2, differences are taken over the fastest tenth of the iterations.
    Given several traces, it prints one table of accuracy, and --plot draws predicted against measured.

    Examples:
      cusim replay ui_output_agent_1234_dispatch_7 --gpu mi325x --memory l2 --plot both.png
      cusim replay traces/*.tar.xz --plot accuracy.svg
    """
    from cusim.api.replay import replay

    shared: dict[str, Any] = {"gpu": gpu, "waves": waves, "memory": memory, "settings": options.settings(values)}
    shared |= {"engine": engine, "kernel": kernel, "unknown_cost": unknown_cost, "seed": seed}
    if len(paths) > 1:
        single = {"--lines": lines, "--zoom": zoom, "--perfetto": perfetto, "--write-trace": write_trace}
        if given := [flag for flag, value in single.items() if value]:
            raise InputError(f"{given[0]} takes one trace, and there are {len(paths)}. Replay them one by one")
        _several(paths, shared, plot or [], json)
    else:
        exports = Exports(plot, zoom, perfetto, write_trace)
        result = replay(paths[0], **shared)
        exports.write(result)
        output.show(result, json, result.blocks(lines=True) if lines else None)


def _several(paths: list[str], shared: dict[str, Any], plots: list[Path], json: bool) -> None:
    from cusim.api.replay import accuracy
    from cusim.report.plot import PICTURES, check_plot_path

    for plot in plots:
        check_plot_path(plot, PICTURES)
        require_writable(plot)
    result = accuracy(*paths, **shared, progress=output.note)
    for plot in plots:
        result.plot(plot)
        output.note(f"Wrote {plot}")
    for name, reason in result.skipped.items() if json else ():
        output.note(f"{name} is left out: {reason}.")
    output.show(result, json)
