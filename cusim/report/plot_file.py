"""Writing timelines as a picture or a page."""

from pathlib import Path
from typing import TYPE_CHECKING

from cusim.files import write_text
from cusim.report.plot import PAGES, Runs, Window, check_plot_path

if TYPE_CHECKING:
    from cusim.analysis.difference import Difference


def write_plot(
    runs: Runs,
    path: Path,
    *,
    iterations: int | None = None,
    window: Window | None = None,
    difference: "Difference | None" = None,
) -> None:
    """Draw `runs` one above the other, as PNG, SVG, PDF or an interactive page, as the suffix says.

    The plot shows a few steady `iterations`, or a `window` of cycles. A page holds the whole run and opens there,
    and lists the `difference` of a replay.
    """
    check_plot_path(path)
    if path.suffix.lower() in PAGES:
        from cusim.report.page import timeline_page

        write_text(path, timeline_page(runs, iterations=iterations, window=window, difference=difference))
    else:
        from cusim.report.drawing import save_figure
        from cusim.report.figure import timeline_figure

        save_figure(timeline_figure(runs, iterations=iterations, window=window), path)
