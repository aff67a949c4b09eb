"""The files that a command writes beside its report."""

from pathlib import Path
from typing import TYPE_CHECKING

from cusim.cli.output import note
from cusim.errors import InputError
from cusim.files import require_writable

if TYPE_CHECKING:
    from cusim.api.display import Drawn
    from cusim.api.replay import Replay
    from cusim.api.result import Result

_INPUT_SUFFIXES = ".toml .s .asm .amdgcn .hsaco .co .o .hip .csv .tar .xz .gz .tgz .bz2 .zip"


class Exports:
    """Made before the work starts, so that a mistake in these options costs no time."""

    def __init__(
        self, plots: list[Path] | None, zoom: str | None, perfetto: Path | None, trace: Path | None = None
    ) -> None:
        from cusim.report.plot import check_plot_path, parse_zoom

        self._plots, self._perfetto, self._trace = plots or [], perfetto, trace
        if zoom is not None and not plots:
            raise InputError("--zoom says what a plot shows. Add --plot FILE")
        self._zoom = {} if zoom is None else parse_zoom(zoom)
        for plot in self._plots:
            check_plot_path(plot)
        _check_targets(self._plots, perfetto, trace)
        if trace:
            from cusim.traces.write import check_trace_folder

            require_writable(trace, folder=True)
            check_trace_folder(trace)

    def draw(self, result: "Drawn") -> None:
        for plot in self._plots:
            result.plot(plot, iterations=self._zoom.get("iterations"), window=self._zoom.get("window"))
            note(f"Wrote {plot}")
        if self._perfetto:
            result.perfetto(self._perfetto)
            note(f"Wrote {self._perfetto}")

    def write(self, result: "Result | Replay") -> None:
        if self._trace:
            result.write_trace(self._trace)
            note(f"Wrote {self._trace}")
        self.draw(result)


def _check_targets(plots: list[Path], perfetto: Path | None, trace: Path | None) -> None:
    """Refuse outputs that would cost the user something that they did not mean to replace."""
    targets = [path.resolve() for path in (*plots, perfetto, trace) if path]
    if len(set(targets)) < len(targets):
        raise InputError("two outputs would go to one place. Give each a name of its own")
    for path in filter(None, (*plots, perfetto)):
        require_writable(path)
    if perfetto and perfetto.exists() and perfetto.suffix.lower() in _INPUT_SUFFIXES.split():
        raise InputError(
            "would be replaced by the export. --perfetto takes a file to write, as in out.pftrace", perfetto
        )
