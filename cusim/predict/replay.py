"""A thread trace as it was measured, and as the engine predicts it without its times."""

from dataclasses import replace
from typing import NamedTuple

from cusim.analysis.difference import Difference, difference
from cusim.analysis.summary import Summary, summarize
from cusim.analysis.totals import summarize_totals
from cusim.engine.simulate import simulate
from cusim.machine.description import Machine
from cusim.predict.grid import Grid
from cusim.predict.inputs import machine_with
from cusim.predict.options import InputPath, Options
from cusim.timeline import Timeline
from cusim.traces.measured import measured_timeline
from cusim.traces.paths import trace_workload
from cusim.traces.read import read_trace
from cusim.traces.target import trace_gpu
from cusim.traces.trace import Trace
from cusim.workload import Workload
from cusim.workload.launch import Launch

_EMULATED = "A trace holds no addresses. Those of LDS are emulated, with stand-ins for the kernel's arguments."


class ReplayOutcome(NamedTuple):
    """What a replay found, without its timelines."""

    measured: Summary
    predicted: Summary
    difference: Difference

    @property
    def cycles(self) -> tuple[float, float]:
        """Measured and predicted: of an iteration, or of the whole run if there is no loop."""
        if self.measured.loop and self.predicted.loop:
            return self.measured.loop.cycles_per_iteration, self.predicted.loop.cycles_per_iteration
        return self.measured.cycles, self.predicted.cycles

    @property
    def floors(self) -> tuple[float | None, float | None]:
        real, model = self.measured.loop, self.predicted.loop
        return (real.p5, model.p5) if real and model else (None, None)


def relative_error(measured: float | None, predicted: float | None) -> float | None:
    return predicted / measured - 1 if measured and predicted is not None else None


def measure(recorded: Trace, machine: Machine, options: Options) -> tuple[Summary, Timeline | None]:
    """A trace with totals only has no timeline."""
    if not recorded.waves:
        return summarize_totals(recorded, machine, waves=options.waves, unknown_cost=options.unknown_cost), None
    timeline = measured_timeline(recorded, traced_workload(recorded, machine, options), machine)
    return summarize(timeline), timeline


def replay_trace(recorded: Trace, machine: Machine, options: Options) -> tuple[ReplayOutcome, Timeline, Timeline]:
    """With the measured timeline and the predicted one."""
    workload = traced_workload(recorded, machine, options)
    real = measured_timeline(recorded, workload, machine)
    model = simulate(workload, machine, options.memory, seed=options.seed, skip=False)
    measured = summarize(real)
    predicted = summarize(model, conflicts=measured.conflicts)
    return ReplayOutcome(measured, predicted, difference(real, model, fastest=options.memory == "l2")), real, model


def open_trace(path: InputPath, engine: int | None, options: Options) -> tuple[Trace, Machine]:
    """A trace and the GPU that recorded it."""
    machine = None if options.gpu is None else machine_with(options.gpu, options)
    recorded = read_trace(path, engine=engine, kernel=options.kernel)
    if machine:
        return recorded, machine
    name, reason = trace_gpu(recorded)
    return replace(recorded, assumptions=(reason, *recorded.assumptions)), machine_with(name, options)


def traced_workload(recorded: Trace, machine: Machine, options: Options) -> Workload:
    """The waves' paths, with the addresses that the emulator can work out along them."""
    from cusim.emulator.paths.traced import with_addresses

    paths = trace_workload(recorded, machine, waves=options.waves, unknown_cost=options.unknown_cost)
    of_scenario = recorded.origin and recorded.origin.of_scenario
    grid = Grid(Launch.without_grid(paths, ()) if of_scenario else with_addresses(paths), machine, options)
    workload, notes = grid.on_unit(0, grid.places, machine.chip.typical_mhz), []
    if of_scenario:
        notes.append("The trace of a scenario holds no addresses, so no access is charged a bank conflict.")
    elif any(access.lds is not None for access in workload.accesses):
        notes.append(_EMULATED)
    return replace(workload, assumptions=(*workload.assumptions, *notes))
