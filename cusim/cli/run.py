"""`cusim run`."""

from cusim.cli import options, output
from cusim.cli.exports import Exports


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
    no_skip: options.NoSkip = False,
    clock: options.Clock = None,
    l2_hit: options.L2Hit = None,
    llc_hit: options.LlcHit = None,
    lines: options.Lines = False,
    json: options.Json = False,
    plot: options.Plot = None,
    zoom: options.Zoom = None,
    perfetto: options.Perfetto = None,
    write_trace: options.WriteTrace = None,
) -> None:
    """Predict a schedule or kernel on one compute unit: cycles per iteration, matrix utilization, and what limits it.

    With --memory loaded, the default, it also gives the range from l2 to hbm.

    Examples:
      cusim run pingpong --plot pingpong.png
      cusim run pingpong --memory l2 --set k=4096 --json
      cusim run matmul.amdgcn --arg 5=8192 --lines
    """
    from cusim.api.run import run

    exports = Exports(plot, zoom, perfetto, write_trace)
    result = run(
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
        clock_mhz=clock,
        l2_hit=options.share(l2_hit),
        llc_hit=options.share(llc_hit),
        skip=not (no_skip or write_trace),
    )
    exports.write(result)
    output.show(result, json, result.blocks(lines=True) if lines else None)
