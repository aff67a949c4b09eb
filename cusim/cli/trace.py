"""`cusim trace`."""

from typing import Annotated

import typer

from cusim.cli import options, output
from cusim.cli.exports import Exports


def command(
    path: Annotated[
        str, typer.Argument(metavar="DIR", help="A ui_output folder, its parent, an archive of it, or a stats CSV.")
    ],
    gpu: options.Gpu = None,
    waves: options.Waves = None,
    values: options.Set = None,
    engine: options.Engine = None,
    kernel: options.Kernel = None,
    unknown_cost: options.UnknownCost = None,
    lines: options.Lines = False,
    memory: options.UnusedMemory = None,
    json: options.Json = False,
    plot: options.Plot = None,
    zoom: options.Zoom = None,
    perfetto: options.Perfetto = None,
) -> None:
    """Report on a thread trace from `rocprofv3 --att`: its loop, matrix utilization, and the causes of idle cycles.

    Examples:
      cusim trace ui_output_agent_1234_dispatch_7 --plot measured.html
      cusim trace traces.tar.xz --gpu mi325x --kernel gemm --lines
    """
    from cusim.api.trace import trace

    exports = Exports(plot, zoom, perfetto)
    settings = options.settings(values)
    result = trace(
        path, gpu=gpu, waves=waves, settings=settings, engine=engine, kernel=kernel, unknown_cost=unknown_cost
    )
    exports.draw(result)
    output.show(result, json, result.blocks(lines=True) if lines else None)
