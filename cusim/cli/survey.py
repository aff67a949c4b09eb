"""`cusim survey`."""

from pathlib import Path
from typing import Annotated

import typer

from cusim.cli import options, output
from cusim.errors import InputError

Save = Annotated[Path | None, typer.Option("--save", metavar="FILE", help="The file to write. Default: survey.toml.")]
Device = Annotated[str | None, typer.Option("--device", metavar="auto|amd|nvidia", help="Which GPU to measure.")]
Saved = Annotated[Path | None, typer.Option("--from", metavar="FILE", help="Report on a saved survey, with no GPU.")]

_DEFAULT = Path("survey.toml")


def command(save: Save = None, device: Device = None, saved: Saved = None, json: options.Json = False) -> None:
    """Calibrate the GPU at hand and validate the main schedules on it, in under ten minutes.

    A step that fails is recorded, the rest go on, and the exit code is 1. One file receives all readings, measurements
    and versions. `calibrate --from` and `validate --from` read it too.

    Examples:
      cusim survey
      cusim calibrate --from survey.toml --out mine.toml
    """
    from cusim.api.survey import survey, survey_saved

    if saved is not None:
        if save is not None or device is not None:
            raise InputError("--from runs nothing, so it takes no --device or --save")
        result = survey_saved(saved, progress=output.note)
    elif save is None and _DEFAULT.exists():
        raise InputError(f"exists already. To replace it, give --save {_DEFAULT}.", _DEFAULT)
    else:
        result = survey(save or _DEFAULT, device=device or "auto", progress=output.note)
    output.show(result, json)
    if not result.complete:
        raise typer.Exit(1)
