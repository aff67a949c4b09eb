"""Writing timelines as a picture or a page."""

from pathlib import Path

from cusim.files import write_text
from cusim.report.plot import PAGES, Runs, Window, check_plot_path


def write_plot(runs: Runs, path: Path, *, iterations: int | None = None, window: Window | None = None) -> None:
    """Draw `runs` one above the other, as PNG, SVG, PDF or an interactive page, as the suffix says.

    The plot shows a few steady `iterations`, or a `window` of cycles. A page holds the whole run and opens there.
    """
    check_plot_path(path)
    if path.suffix.lower() in PAGES:
        from cusim.report.page import timeline_page

        write_text(path, timeline_page(runs, iterations=iterations, window=window))
    else:
        from cusim.report.drawing import save_figure
        from cusim.report.figure import timeline_figure

        save_figure(timeline_figure(runs, iterations=iterations, window=window), path)
