"""What follows from a survey file, with no GPU."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from cusim.gpu.calibration.direct import ImpossibleReadingError
from cusim.gpu.calibration.readings import read_readings
from cusim.gpu.calibration.run import Calibrated, from_readings
from cusim.gpu.comparison import Validated
from cusim.gpu.measurements import read_measurements
from cusim.gpu.survey.file import FailedStep, read_survey
from cusim.gpu.validation import compare_all, predict_saved
from cusim.predict.options import Options


class SurveyResults(NamedTuple):
    versions: dict[str, str]
    failures: tuple[FailedStep, ...]
    calibrated: Calibrated | None  # None if there are no readings, or they cannot be right
    built_in_runs: tuple[Validated, ...]  # predicted for the built-in GPU
    calibrated_runs: tuple[Validated, ...]


def survey_results(path: Path, progress: Callable[[str], None]) -> SurveyResults:
    survey, calibrated = read_survey(path), None
    try:
        calibrated = from_readings(read_readings(path), None, progress) if survey.readings else None
    except ImpossibleReadingError as error:
        survey.failures.append(FailedStep("calibration", str(error)))
    progress(f"predicting {len(survey.runs)} runs")
    before = predict_saved([path], Options(), None) if survey.runs else ()
    after: tuple[Validated, ...] = ()
    if calibrated and survey.runs:
        machine = calibrated.machine
        after = compare_all(*read_measurements(path, lambda _: machine), survey.memory, note="")
    device = {"device": survey.device.name, "runtime": survey.device.runtime, "compiler": survey.compiler}
    versions = {"date": survey.date, "cusim": survey.cusim, **device, **survey.versions}
    return SurveyResults(versions, tuple(survey.failures), calibrated, before, after)
