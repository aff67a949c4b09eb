"""What all results share: they print as a report, show in a notebook, and turn into JSON."""

import io
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cusim.report.plot import Runs, Window
from cusim.report.plot_file import write_plot
from cusim.report.tables import Block, as_html, as_text

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from cusim.analysis.difference import Difference

_NOTEBOOK_DPI = 110


class Displayed(ABC):
    """A result. `print` gives the report of its command, and a notebook shows that as tables."""

    @abstractmethod
    def blocks(self) -> Sequence[Block]:
        """The paragraphs and tables of the report."""

    @abstractmethod
    def to_dict(self) -> Any:
        """What the command prints with --json."""

    def _picture(self) -> "Figure | None":
        """What a notebook shows below the tables."""
        return None

    def __str__(self) -> str:
        return as_text(self.blocks())

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))

    def _repr_html_(self) -> str:
        from base64 import b64encode

        html = as_html(self.blocks())
        if figure := self._picture():
            png = io.BytesIO()
            figure.savefig(png, format="png", dpi=_NOTEBOOK_DPI)
            data = b64encode(png.getvalue()).decode()
            html += f'<img alt="plot" style="max-width:100%" src="data:image/png;base64,{data}">'
        return html


class Drawn(Displayed):
    """A result with timelines."""

    @abstractmethod
    def _runs(self) -> Runs:
        """The labelled timelines, from top to bottom."""

    def _difference(self) -> "Difference | None":
        """Where the runs of a replay differ."""
        return None

    def figure(self, *, iterations: int | None = None, window: Window | None = None) -> "Figure":
        """The timelines as a Matplotlib figure, of a few steady `iterations` or a `window` of cycles (or "all")."""
        from cusim.report.figure import timeline_figure

        return timeline_figure(self._runs(), iterations=iterations, window=window)

    def plot(self, path: str | Path, *, iterations: int | None = None, window: Window | None = None) -> None:
        """Write the timelines as PNG, SVG, PDF or an interactive HTML page, as the suffix says."""
        write_plot(self._runs(), Path(path), iterations=iterations, window=window, difference=self._difference())

    def perfetto(self, path: str | Path) -> None:
        """Write the timelines for ui.perfetto.dev."""
        from cusim.report.perfetto import write_perfetto

        write_perfetto(self._runs(), Path(path))

    def _picture(self) -> "Figure | None":
        return self.figure()
