"""Predicting one schedule or kernel."""

from cusim.api.result import Result
from cusim.predict.inputs import load_launch
from cusim.predict.options import Arguments, InputPath, Options, Predictable, Settings
from cusim.predict.prediction import predict


def run(
    source: Predictable,
    *,
    gpu: InputPath | None = None,
    waves: int | None = None,
    memory: str | int = "loaded",
    settings: Settings | None = None,
    kernel: str | None = None,
    args: Arguments | None = None,
    lds: int | None = None,
    unknown_cost: int | None = None,
    seed: int = 0,
    skip: bool = True,
    clock_mhz: float | None = None,
    l2_hit: float | None = None,
    llc_hit: float | None = None,
) -> Result:
    """Simulate a built-in scenario, a scenario file, an assembly file or a code object on one compute unit.

    `memory` is "l2", "loaded", "hbm" or a latency in cycles; with "loaded" the result also has the range between the
    other two. `settings` changes keys of the scenario and the machine, as in {"k": 4096, "lds.latency": 80}.
    `kernel`, `args`, `lds` and `unknown_cost` are for compiled code. Without `skip`, every iteration is simulated.
    The estimate of TFLOPS assumes a clock and cache hit rates (0 to 1), which `clock_mhz`, `l2_hit` and `llc_hit` set.
    """
    options = Options(
        gpu=gpu,
        waves=waves,
        settings=settings,
        kernel=kernel,
        args=args,
        lds=lds,
        unknown_cost=unknown_cost,
        memory=memory,
        seed=seed,
        skip=skip,
        clock_mhz=clock_mhz,
        l2_hit=l2_hit,
        llc_hit=llc_hit,
    )
    return Result(*predict(load_launch(source, options), options, ranged=True))
