"""The files that a command writes beside its report."""

from pathlib import Path
from typing import TYPE_CHECKING

from cusim.cli.output import note
from cusim.errors import InputError

if TYPE_CHECKING:
    from cusim.api.display import Drawn
    from cusim.api.replay import Replay
    from cusim.api.result import Result


class Exports:
    """Made before the work starts, so that a mistake in these options costs no time."""

    def __init__(self, plot: Path | None, zoom: str | None, perfetto: Path | None, trace: Path | None = None) -> None:
        from cusim.report.plot import check_plot_path, parse_zoom

        self._plot, self._perfetto, self._trace = plot, perfetto, trace
        if zoom is not None and plot is None:
            raise InputError("--zoom says what a plot shows. Add --plot FILE")
        self._zoom = {} if zoom is None else parse_zoom(zoom)
        if plot:
            check_plot_path(plot)
        if trace:
            from cusim.traces.write import check_trace_folder

            check_trace_folder(trace)

    def draw(self, result: "Drawn") -> None:
        if self._plot:
            result.plot(self._plot, iterations=self._zoom.get("iterations"), window=self._zoom.get("window"))
            note(f"Wrote {self._plot}")
        if self._perfetto:
            result.perfetto(self._perfetto)
            note(f"Wrote {self._perfetto}")

    def write(self, result: "Result | Replay") -> None:
        if self._trace:
            result.write_trace(self._trace)
            note(f"Wrote {self._trace}")
        self.draw(result)
