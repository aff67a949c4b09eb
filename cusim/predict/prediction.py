"""From a loaded input to all that is said of it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from cusim.analysis.iterations import loop_of
from cusim.analysis.summary import Summary, summarize
from cusim.engine.simulate import fill_unit, simulate
from cusim.predict.chip import ChipEstimate, estimate_chip
from cusim.predict.inputs import Input, load_input, names_scenario
from cusim.predict.options import InputPath, Options
from cusim.timeline import Timeline


class Prediction(NamedTuple):
    summary: Summary
    timeline: Timeline
    chip: ChipEstimate | None  # None if the launch's size is unknown
    memory_range: Mapping[str, float] | None  # cycles per iteration with "l2" and with "hbm"


def predict(loaded: Input, options: Options, *, ranged: bool = False) -> Prediction:
    """Fill a compute unit with copies of a workgroup, and run it. With `ranged`, also at both ends of memory."""
    workload, machine, seed = fill_unit(*loaded), loaded.machine, options.seed
    ends = {end: _cycles(simulate(workload, machine, end, seed=seed)) for end in ("l2", "hbm")} if ranged else None
    timeline = simulate(workload, machine, options.memory, seed=seed, skip=options.skip)
    return Prediction(summarize(timeline), timeline, estimate_chip(timeline, options), ends)


def predict_each(sources: Sequence[InputPath], options: Options) -> list[Prediction]:
    """Where scenarios and compiled kernels are mixed, each takes the options that apply to it."""
    for_scenarios = for_kernels = options
    if len(set(map(names_scenario, sources))) > 1:
        for_scenarios = Options(gpu=options.gpu, settings=options.settings)
        for_kernels = replace(options, settings=options.machine_settings)
    # All are loaded first, so that a mistake in the last shows at once.
    inputs = [load_input(source, for_scenarios if names_scenario(source) else for_kernels) for source in sources]
    uses = Counter(each.workload.name for each in inputs)
    for index, (source, each) in enumerate(zip(sources, inputs, strict=True)):
        if uses[each.workload.name] > 1:
            inputs[index] = each._replace(workload=replace(each.workload, name=str(source)))
    return [predict(each, options) for each in inputs]


def _cycles(timeline: Timeline) -> float:
    loop = loop_of(timeline)
    return loop.cycles_per_iteration if loop else timeline.cycles
