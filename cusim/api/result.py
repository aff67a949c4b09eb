"""The result of one run, simulated or measured."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from cusim.analysis.summary import Summary
from cusim.api.display import Drawn
from cusim.errors import InputError
from cusim.report.keys import line_keys, run_keys
from cusim.report.plot import Runs
from cusim.report.run import run_blocks
from cusim.report.tables import Block
from cusim.timeline import Timeline


@dataclass(frozen=True, eq=False, repr=False)
class Result(Drawn):
    """One run of one compute unit. `to_dict` has every figure; the main ones are also attributes."""

    _summary: Summary
    _timeline: Timeline | None
    memory_range: Mapping[str, float] | None = field(default=None, kw_only=True)  # cycles with "l2" and with "hbm"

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
    def tflops(self) -> float | None:
        """The estimate for the whole chip, where the problem's size is known."""
        return None

    @property
    def limit(self) -> str:
        """One sentence on what limits the schedule."""
        return self._summary.limit

    @property
    def assumptions(self) -> tuple[str, ...]:
        return self._summary.assumptions

    def blocks(self, *, lines: bool = False) -> Sequence[Block]:
        return run_blocks(self._summary, memory_range=self.memory_range, lines=lines)

    def to_dict(self) -> dict[str, Any]:
        more = {"tflops": self.tflops, "memory_range": self.memory_range and dict(self.memory_range)}
        return run_keys(self._summary) | more | line_keys(self._summary)

    def write_trace(self, folder: str | Path) -> None:
        """Write the timeline as `rocprofv3 --att` would. A sampled loop is whole only if it ran with skip=False."""
        from cusim.traces.write import write_trace

        write_trace(self._runs()[0][1], folder)

    def _runs(self) -> Runs:
        if self._timeline is None:
            raise InputError("has no wave files, only totals, so there is no timeline to draw", self.name)
        return [(self.name, self._timeline)]

    def _repr_html_(self) -> str:
        from cusim.report.tables import as_html

        return super()._repr_html_() if self._timeline else as_html(self.blocks())

    def __repr__(self) -> str:
        return f"<Result {self.name!r}: {self.cycles_per_iteration or self.cycles:.0f} cycles, {self.mfma_utilization:.1%} MFMA>"
