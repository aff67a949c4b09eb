"""The result of one run, simulated or measured."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cusim.analysis.summary import Summary
from cusim.api.display import Drawn
from cusim.errors import InputError
from cusim.files import require_writable
from cusim.predict.chip import ChipEstimate
from cusim.report.chip import NO_GRID, chip_blocks, chip_dict
from cusim.report.keys import line_keys, run_keys
from cusim.report.plot import Runs
from cusim.report.run import run_blocks
from cusim.report.tables import Block
from cusim.timeline import Timeline

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Result(Drawn):
    """One run of one compute unit. `to_dict` has every figure; the main ones are also attributes."""

    _summary: Summary
    _timeline: Timeline | None
    _chip: ChipEstimate | None = None
    memory_range: Mapping[str, float] | None = None  # cycles per iteration with "l2" and with "hbm"

    @property
    def name(self) -> str:
        return self._summary.name

    @property
    def measured(self) -> bool:
        """True for a trace recorded on hardware, False for a simulation."""
        return self._summary.measured

    @property
    def cycles_per_iteration(self) -> float | None:
        """The mean in the steady state, or None if there is no loop."""
        return self._summary.loop.cycles_per_iteration if self._summary.loop else None

    @property
    def mfma_per_iteration(self) -> float | None:
        """Of one wave that multiplies."""
        return self._summary.loop.mfma_per_iteration if self._summary.loop else None

    @property
    def mfma_utilization(self) -> float:
        """The share of the loop in which a matrix pipe is busy."""
        return self._summary.mfma_utilization

    @property
    def overlap(self) -> float | None:
        """The share of a SIMD's time with LDS or memory work pending in which its matrix pipe is busy."""
        return self._summary.overlap

    @property
    def cycles(self) -> int:
        """Of the whole run."""
        return self._summary.cycles

    @property
    def instructions_simulated(self) -> int:
        return self._summary.instructions_simulated

    @property
    def seconds(self) -> float | None:
        """The device time of the whole launch, where its grid is known."""
        return self._chip.seconds if self._chip else None

    @property
    def _lacks_grid(self) -> bool:
        return self._chip is None and self._timeline is not None and self._timeline.workload.resources is not None

    @property
    def tflops(self) -> float | None:
        """Of the whole launch. For compiled code, all that its MFMAs compute counts, padding too."""
        return self._chip.tflops if self._chip else None

    @property
    def limit(self) -> str:
        """One sentence on what limits the schedule."""
        return self._summary.limit

    @property
    def assumptions(self) -> tuple[str, ...]:
        return self._summary.assumptions

    def blocks(self, *, lines: bool = False) -> Sequence[Block]:
        chip = chip_blocks(self._chip) if self._chip else [NO_GRID] * self._lacks_grid
        return run_blocks(self._summary, memory_range=self.memory_range, more=chip, lines=lines)

    def to_dict(self) -> dict[str, Any]:
        more = {
            "memory_range": self.memory_range and dict(self.memory_range),
            "tflops": self.tflops,
            "chip": self._chip and chip_dict(self._chip),
        }
        return run_keys(self._summary) | more | line_keys(self._summary)

    def write_trace(self, folder: str | Path) -> None:
        """Write the timeline as `rocprofv3 --att` would. A sampled loop is whole only if it ran with skip=False."""
        from cusim.traces.write import write_trace

        require_writable(Path(folder), folder=True)
        write_trace(self._runs()[0][1], folder)

    def _runs(self) -> Runs:
        if self._timeline is None:
            raise InputError("has no wave files, only totals, so there is no timeline to draw", self.name)
        return [(self.name, self._timeline)]

    def _picture(self) -> "Figure | None":
        return self.figure() if self._timeline else None

    def __repr__(self) -> str:
        pace = f"{self.cycles_per_iteration:.0f} cycles per iteration" if self.cycles_per_iteration else "no loop"
        return f"<Result {self.name!r}: {pace}, matrix utilization {self.mfma_utilization:.1%}>"
