"""Calibrating and validating a GPU in one run."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from msgspec import structs

from cusim.api.calibrate import Calibration
from cusim.api.display import Displayed
from cusim.api.validate import Validation
from cusim.files import require_writable
from cusim.gpu.survey.file import FailedStep
from cusim.gpu.survey.results import survey_results
from cusim.gpu.survey.take import take_survey
from cusim.report.tables import Block, Facts, bullets


@dataclass(frozen=True)
class Survey(Displayed):
    """The same runs, predicted for the built-in GPU and for the machine that the readings give."""

    versions: dict[str, str]
    failures: tuple[FailedStep, ...]
    calibration: Calibration | None  # None if no probe ran, or the readings cannot be right
    built_in: Validation
    calibrated: Validation

    @property
    def complete(self) -> bool:
        """Whether no step failed and no product was wrong."""
        return not self.failures and self.built_in.correct

    def blocks(self) -> Sequence[Block]:
        blocks: list[Block] = [Facts(list(self.versions.items()))]
        blocks += self.calibration.blocks() if self.calibration else []
        for title, runs in (("With the built-in GPU:", self.built_in), ("After calibration:", self.calibrated)):
            blocks += [title, *runs.blocks()] if runs.runs else []
        return [*blocks, *bullets("Failed", (f"{each.step}: {each.error}" for each in self.failures))]

    def to_dict(self) -> dict[str, Any]:
        return {
            "versions": self.versions,
            "failures": [structs.asdict(each) for each in self.failures],
            "calibration": self.calibration and self.calibration.to_dict(),
            "built_in": self.built_in.to_dict(),
            "calibrated": self.calibrated.to_dict(),
        }


def survey(save: str | Path, *, device: str = "auto", progress: Callable[[str], None] = lambda _: None) -> Survey:
    """Run the microbenchmarks, and the main schedules at a few sizes, on a GPU ("amd", "nvidia" or "auto").

    A step that fails is recorded, and the rest go on. `save` names the file that receives it all.
    """
    require_writable(Path(save))
    take_survey(device.strip().lower(), Path(save), progress)
    progress(f"Wrote {save}")
    return survey_saved(save, progress=progress)


def survey_saved(file: str | Path, *, progress: Callable[[str], None] = lambda _: None) -> Survey:
    """Calibrate and validate from the file of a `survey`. It needs no GPU and no compiler."""
    versions, failures, calibrated, before, after = survey_results(Path(file), progress)
    calibration = Calibration(*calibrated[1:]) if calibrated else None
    return Survey(versions, failures, calibration, Validation(before), Validation(after))
