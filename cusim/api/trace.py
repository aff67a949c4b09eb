"""Reporting on a thread trace."""

from dataclasses import replace

from cusim.analysis.summary import summarize
from cusim.analysis.totals import summarize_totals
from cusim.api.result import Result
from cusim.machine.description import Machine
from cusim.predict.inputs import InputPath, Settings, machine_with
from cusim.traces.measured import measured_timeline
from cusim.traces.paths import trace_workload
from cusim.traces.read import read_trace
from cusim.traces.target import trace_gpu
from cusim.traces.trace import Trace
from cusim.workload import Workload


def trace(
    path: InputPath,
    *,
    gpu: InputPath | None = None,
    waves: int | None = None,
    settings: Settings | None = None,
    engine: int | None = None,
    kernel: str | None = None,
    unknown_cost: int | None = None,
) -> Result:
    """Analyse what `rocprofv3 --att` recorded: a ui_output folder, its parent, an archive, or a stats CSV.

    The GPU, the `waves` of a workgroup and the shader `engine` are inferred unless given. `kernel` chooses among
    several dispatches.
    """
    recorded, machine = open_trace(path, gpu=gpu, settings=settings, engine=engine, kernel=kernel)
    if not recorded.waves:
        return Result(summarize_totals(recorded, machine, waves=waves, unknown_cost=unknown_cost), None)
    timeline = measured_timeline(recorded, traced_workload(recorded, machine, waves, unknown_cost), machine)
    return Result(summarize(timeline), timeline)


def open_trace(
    path: InputPath, *, gpu: InputPath | None, settings: Settings | None, engine: int | None, kernel: str | None
) -> tuple[Trace, Machine]:
    """A trace and the GPU that recorded it."""
    machine = None if gpu is None else machine_with(gpu, settings)
    recorded = read_trace(path, engine=engine, kernel=kernel)
    if machine:
        return recorded, machine
    name, reason = trace_gpu(recorded)
    return replace(recorded, assumptions=(reason, *recorded.assumptions)), machine_with(name, settings)


def traced_workload(recorded: Trace, machine: Machine, waves: int | None, unknown_cost: int | None) -> Workload:
    """The waves' paths, with the addresses that the emulator can work out along them."""
    from cusim.emulator.paths.traced import with_addresses

    workload = with_addresses(trace_workload(recorded, machine, waves=waves, unknown_cost=unknown_cost), machine)
    if not any(access.lds is not None for access in workload.accesses):
        return workload
    note = "A trace holds no addresses. Those of LDS are emulated, with stand-ins for the kernel's arguments."
    return replace(workload, assumptions=(*workload.assumptions, note))
