"""Running scenarios as real kernels, beside their predictions."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from cusim.api.display import Displayed
from cusim.gpu.comparison import Validated, errors, pairs
from cusim.gpu.validation import predict_saved, run_scenarios
from cusim.predict.options import InputPath, Options, Settings
from cusim.report.tables import Block
from cusim.report.validation import validation_blocks, write_validation_plot


@dataclass(frozen=True)
class Validation(Displayed):
    """Scenarios that ran on a device, in the order given."""

    runs: tuple[Validated, ...]

    @property
    def correct(self) -> bool:
        """Whether no product was wrong."""
        return all(run.correct is not False for run in self.runs)

    @property
    def mean_error(self) -> float | None:
        """The mean size of the errors in cycles, as a share; None if nothing was timed."""
        return (errors(run.error for run in self.runs) or (None, None))[0]

    @property
    def worst_error(self) -> float | None:
        return (errors(run.error for run in self.runs) or (None, None))[1]

    @property
    def mean_time_error(self) -> float | None:
        """As `mean_error`, for the time of the whole launch."""
        return (errors(run.time_error for run in self.runs) or (None, None))[0]

    @property
    def worst_time_error(self) -> float | None:
        return (errors(run.time_error for run in self.runs) or (None, None))[1]

    @property
    def misordered(self) -> list[tuple[Validated, Validated]]:
        """Pairs of which the first measures over 5% faster, and is not predicted to be faster."""
        return [(pair.faster, pair.slower) for pair in pairs(self.runs) if not pair.predicted_rightly]

    def plot(self, path: str | Path) -> None:
        """Write predicted against measured cycles and time as PNG, SVG or PDF."""
        write_validation_plot(self.runs, Path(path))

    def blocks(self) -> Sequence[Block]:
        return validation_blocks(self.runs)

    def to_dict(self) -> list[dict[str, Any]]:
        return [asdict(run) for run in self.runs]


def validate(
    *scenarios: InputPath,
    device: str = "auto",
    gpu: InputPath | None = None,
    waves: int | None = None,
    memory: str | int = "loaded",
    settings: Settings | None = None,
    seed: int = 0,
    save: str | Path | None = None,
    progress: Callable[[str], None] = lambda _: None,
) -> Validation:
    """Build each scenario, check its product against NumPy, time it, and predict it.

    `device` is "amd", "nvidia", "auto" for either, or "emulator", which checks a small size and measures no time.
    `gpu` is the machine to predict for, by default the device's. `save` names a file for `validate_saved`.
    """
    options = Options(gpu=gpu, waves=waves, settings=settings, memory=memory, seed=seed)
    return Validation(run_scenarios(scenarios, device, options, save, progress))


def validate_saved(
    *files: str | Path, gpu: InputPath | None = None, memory: str | int | None = None, settings: Settings | None = None
) -> Validation:
    """Predict again what `validate` saved in these files or folders. It needs no GPU and no compiler.

    `gpu` and `memory` default to the measured device's and the saved one. `settings` may change the machine only.
    """
    return Validation(predict_saved(files, Options(gpu=gpu, settings=settings), memory))
