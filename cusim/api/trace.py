"""Reporting on a thread trace."""

from cusim.api.result import Result
from cusim.predict.options import InputPath, Options, Settings
from cusim.predict.replay import measure, open_trace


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
    options = Options(gpu=gpu, waves=waves, settings=settings, kernel=kernel, unknown_cost=unknown_cost)
    return Result(*measure(*open_trace(path, engine, options), options))
