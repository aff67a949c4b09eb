"""Predicting one schedule or kernel."""

from cusim.analysis.iterations import loop_of
from cusim.analysis.summary import summarize
from cusim.api.result import Result
from cusim.engine.memory import memory_setting
from cusim.engine.simulate import fill_unit, simulate
from cusim.predict.chip import check_assumptions, estimate_chip
from cusim.predict.inputs import Arguments, Input, InputPath, Settings, load_input
from cusim.timeline import Timeline


def run(
    source: InputPath,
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
    ranged = memory_setting(memory) == "loaded"
    check_assumptions(clock_mhz, l2_hit, llc_hit)
    loaded = load_input(
        source, gpu=gpu, waves=waves, settings=settings, kernel=kernel, args=args, lds=lds, unknown_cost=unknown_cost
    )
    return predict(
        loaded, memory, seed=seed, skip=skip, ranged=ranged, clock_mhz=clock_mhz, l2_hit=l2_hit, llc_hit=llc_hit
    )


def predict(
    loaded: Input, memory: str | int, *, seed: int = 0, skip: bool = True, ranged: bool = False, **chip: float | None
) -> Result:
    """Fill a compute unit with copies of a workgroup, and run it. `chip` is what the whole-chip estimate assumes."""
    workload, machine = fill_unit(*loaded), loaded.machine
    ends = {end: _cycles(simulate(workload, machine, end, seed=seed)) for end in ("l2", "hbm")} if ranged else None
    timeline = simulate(workload, machine, memory, seed=seed, skip=skip)
    return Result(summarize(timeline), timeline, estimate_chip(timeline, **chip), ends)


def _cycles(timeline: Timeline) -> float:
    loop = loop_of(timeline)
    return loop.cycles_per_iteration if loop else timeline.cycles
