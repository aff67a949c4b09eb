"""`cusim compare`."""

from cusim.cli import options, output
from cusim.cli.exports import Exports


def command(
    sources: options.Inputs,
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
    json: options.Json = False,
    plot: options.Plot = None,
    zoom: options.Zoom = None,
    perfetto: options.Perfetto = None,
) -> None:
    """Predict several schedules or kernels, side by side. --plot stacks their timelines on one time axis.

    Examples:
      cusim compare pingpong lockstep interleave --plot timelines.png
      cusim compare before.s after.s --memory l2
    """
    from cusim.api.compare import compare

    exports = Exports(plot, zoom, perfetto)
    result = compare(
        *sources,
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
        skip=not no_skip,
    )
    exports.draw(result)
    output.show(result, json)
