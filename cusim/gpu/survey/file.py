"""Survey files: every reading and measurement of one device, what failed, and the versions of all that took part."""

from pathlib import Path

import msgspec
from msgspec import Struct

from cusim.errors import InputError
from cusim.files import write_text
from cusim.gpu.calibration.measure import Reading
from cusim.gpu.calibration.readings import FORMAT
from cusim.gpu.device import Identity
from cusim.gpu.measurements import Run
from cusim.tomlfile import read_toml
from cusim.tomlwrite import toml_text


class FailedStep(Struct, frozen=True, forbid_unknown_fields=True):
    step: str
    error: str


class SurveyFile(Struct, forbid_unknown_fields=True, kw_only=True):
    """It grows while the survey runs."""

    cusim: str  # its version
    date: str
    compiler: str
    memory: str = "loaded"
    device: Identity
    versions: dict[str, str]
    failures: list[FailedStep] = []
    runs: list[Run] = []
    readings: list[Reading] = []


def write_survey(survey: SurveyFile, path: Path) -> None:
    heading = "Measured by `cusim survey`. To read it on any computer: cusim survey --from THIS_FILE"
    write_text(path, toml_text({"format": FORMAT, **msgspec.to_builtins(survey)}, heading))


def read_survey(path: Path) -> SurveyFile:
    document = read_toml(path, "survey", FORMAT)
    if "versions" not in document.data:
        others = "Readings go to `cusim calibrate --from`, and measurements to `cusim validate --from`."
        raise InputError(f"is not a file that `cusim survey` wrote. {others}", path)
    return document.convert(document.data, SurveyFile)
