"""Predicting one schedule or kernel."""

from cusim.analysis.iterations import loop_of
from cusim.analysis.summary import summarize
from cusim.api.inputs import Arguments, Input, Settings, Source, load_input
from cusim.api.result import Result
from cusim.engine.memory import memory_setting
from cusim.engine.simulate import fill_unit, simulate
from cusim.timeline import Timeline


def run(
    source: Source,
    *,
    gpu: Source | None = None,
    waves: int | None = None,
    memory: str | int = "loaded",
    settings: Settings | None = None,
    kernel: str | None = None,
    args: Arguments | None = None,
    lds: int | None = None,
    unknown_cost: int | None = None,
    seed: int = 0,
    skip: bool = True,
) -> Result:
    """Simulate a built-in scenario, a scenario file, an assembly file or a code object on one compute unit.

    `memory` is "l2", "loaded", "hbm" or a latency in cycles; with "loaded" the result also has the range between the
    other two. `settings` changes keys of the scenario and the machine, as in {"k": 4096, "lds.latency": 80}.
    `kernel`, `args`, `lds` and `unknown_cost` are for compiled code. Without `skip`, every iteration is simulated.
    """
    ranged = memory_setting(memory) == "loaded"
    loaded = load_input(
        source, gpu=gpu, waves=waves, settings=settings, kernel=kernel, args=args, lds=lds, unknown_cost=unknown_cost
    )
    return predict(loaded, memory, seed=seed, skip=skip, ranged=ranged)


def predict(loaded: Input, memory: str | int, *, seed: int = 0, skip: bool = True, ranged: bool = False) -> Result:
    """Fill a compute unit with copies of a workgroup, and run it."""
    workload, machine = fill_unit(*loaded), loaded.machine
    ends = {end: _cycles(simulate(workload, machine, end, seed=seed)) for end in ("l2", "hbm")} if ranged else None
    timeline = simulate(workload, machine, memory, seed=seed, skip=skip)
    return Result(summarize(timeline), timeline, memory_range=ends)


def _cycles(timeline: Timeline) -> float:
    loop = loop_of(timeline)
    return loop.cycles_per_iteration if loop else timeline.cycles
