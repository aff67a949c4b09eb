"""Measuring the GPU at hand, and writing its machine file."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cusim.api.display import Displayed
from cusim.files import write_text
from cusim.gpu.calibration.derive import Unsettled
from cusim.gpu.calibration.run import Agreement, Parameter, calibrate_machine
from cusim.predict.options import InputPath
from cusim.report.calibration import calibration_blocks
from cusim.report.tables import Block


@dataclass(frozen=True)
class Calibration(Displayed):
    """A machine as measured, and how well the engine then reproduces the microbenchmarks."""

    device: str
    base: str  # the machine that gave all that was not measured
    text: str  # of the machine file
    parameters: tuple[Parameter, ...]
    probes: tuple[Agreement, ...]
    unsettled: tuple[Unsettled, ...] = ()  # the parameters that their probes leave open
    notes: tuple[str, ...] = ()  # what the device was taken for

    def write(self, path: str | Path) -> None:
        """Write the machine file, for `gpu=` and --gpu."""
        write_text(Path(path), self.text)

    def blocks(self) -> Sequence[Block]:
        return calibration_blocks(self.device, self.base, self.parameters, self.probes, self.unsettled, self.notes)

    def to_dict(self) -> dict[str, Any]:
        return {
            "device": self.device,
            "base": self.base,
            "parameters": [parameter._asdict() for parameter in self.parameters],
            "probes": [probe._asdict() for probe in self.probes],
            "unsettled": [each._asdict() for each in self.unsettled],
            "notes": list(self.notes),
        }


def calibrate(
    *,
    device: str = "auto",
    gpu: InputPath | None = None,
    save: str | Path | None = None,
    saved: str | Path | None = None,
    progress: Callable[[str], None] = lambda _: None,
) -> Calibration:
    """Run microbenchmarks on a GPU ("amd", "nvidia" or "auto"), and derive its machine file.

    Sizes, and whatever no probe measures, come from `gpu`: by default the built-in GPU nearest to the device. `save`
    names a file for the raw readings. With `saved`, such a file is read in place of running anything.
    """
    return Calibration(*calibrate_machine(device, gpu, save, saved, progress)[1:])
