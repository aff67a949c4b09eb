"""From a loaded input to all that is said of it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from typing import NamedTuple

from msgspec import structs

from cusim.analysis.iterations import loop_of
from cusim.analysis.summary import Summary, summarize
from cusim.engine.simulate import simulate
from cusim.memory.setting import BUSY_SETTINGS
from cusim.predict.chip import ChipEstimate, followed_by, time_launch
from cusim.predict.grid import Grid
from cusim.predict.inputs import LoadedLaunch, load_launch, names_scenario
from cusim.predict.options import InputPath, Options
from cusim.timeline import Timeline


class Prediction(NamedTuple):
    summary: Summary
    timeline: Timeline
    chip: ChipEstimate | None  # None if the launch's size is unknown
    memory_range: Mapping[str, float] | None  # cycles per iteration with "l2" and with "hbm"


def predict(loaded: LoadedLaunch, options: Options, *, ranged: bool = False) -> Prediction:
    """The launch's time, and the run of a typical unit. With `ranged`, that is also run at both ends of memory."""
    timeline, chip = simulate_launch(loaded, options)
    workload, machine = timeline.workload, timeline.machine
    ranged &= options.memory in BUSY_SETTINGS
    ends = (
        {end: _cycles(simulate(replace(workload, chip=None), machine, end)) for end in ("l2", "hbm")}
        if ranged
        else None
    )
    return Prediction(summarize(timeline), timeline, chip, ends)


def simulate_launch(loaded: LoadedLaunch, options: Options) -> tuple[Timeline, ChipEstimate | None]:
    return simulate_grid(Grid(*loaded, options), options)


def simulate_grid(grid: Grid, options: Options) -> tuple[Timeline, ChipEstimate | None]:
    """With no grid there is no time, and the unit runs among others like it. `options` may have another seed."""
    grid = copy(grid)
    launch, machine, grid.options = grid.launch, grid.machine, options
    if not launch.has_grid:
        workload = grid.on_unit(0, grid.places, options.clock_mhz or machine.chip.typical_mhz)
        return grid.simulate(workload, skip=options.skip), None
    timeline, chip = time_launch(grid)
    if launch.shown is not None:
        workload = grid.on_unit(launch.shown, min(grid.count, grid.places), chip.clock_mhz)
        timeline = grid.simulate(workload, skip=options.skip)
    if launch.then:  # it reads what the first has just written
        warm = replace(options, memory="loaded" if options.memory == "cold" else options.memory, skip=True)
        chip = followed_by(chip, time_launch(Grid(launch.then, machine, warm))[1])
    return timeline, chip


def predict_each(sources: Sequence[InputPath], options: Options) -> list[Prediction]:
    """Where scenarios and compiled kernels are mixed, each takes the options that apply to it."""
    for_scenarios = for_kernels = options
    if len(set(map(names_scenario, sources))) > 1:
        for_scenarios = Options(gpu=options.gpu, settings=options.settings)
        for_kernels = replace(options, settings=options.machine_settings)
    # All are loaded first, so that a mistake in the last shows at once.
    inputs = [load_launch(source, for_scenarios if names_scenario(source) else for_kernels) for source in sources]
    predictions = [predict(each, options) for each in inputs]
    uses = Counter(each.summary.name for each in predictions)
    return [
        each._replace(summary=structs.replace(each.summary, name=str(source))) if uses[each.summary.name] > 1 else each
        for source, each in zip(sources, predictions, strict=True)
    ]


def _cycles(timeline: Timeline) -> float:
    loop = loop_of(timeline)
    return loop.cycles_per_iteration if loop else timeline.cycles
