"""Write timelines as a picture or a page. Importing this module is cheap, so that options can be checked first."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, TypedDict

from cusim.errors import InputError
from cusim.timeline import Timeline

Runs = Sequence[tuple[str, Timeline]]  # labelled timelines, from top to bottom
Window = tuple[int, int] | Literal["all"]

PICTURES = (".png", ".svg", ".pdf")
PAGES = (".html", ".htm")


class Zoom(TypedDict, total=False):
    """The keywords that choose what a plot shows."""

    iterations: int
    window: Window


def check_plot_path(path: Path, suffixes: Sequence[str] = PICTURES + PAGES) -> None:
    """Refuse a file name whose suffix names none of the formats."""
    if path.suffix.lower() not in suffixes:
        raise InputError(f"cannot tell the format of the plot. End its name in one of: {', '.join(suffixes)}.", path)


def check_zoom(iterations: int | None, window: Window | None) -> None:
    """Refuse a zoom that shows nothing, or that is given in two ways."""
    if iterations is not None and window is not None:
        raise InputError("zoom to a number of iterations or to a window of cycles, not both")
    if iterations is not None and iterations < 1:
        raise InputError(f"cannot zoom to {iterations} iterations. Give 1 or more.")
    if isinstance(window, str):
        if window != "all":
            raise InputError(f"cannot zoom to '{window}'. Give 'all', or a start and an end in cycles.")
    elif window is not None and not 0 <= window[0] < window[1]:
        raise InputError(f"cannot zoom to cycles {window[0]} to {window[1]}. Give a start of 0 or more, then an end.")


def parse_zoom(text: str) -> Zoom:
    """The keywords for `all`, for `START:END` in cycles, or for a number of iterations."""
    if text.strip().lower() == "all":
        return {"window": "all"}
    match = re.fullmatch(r"(\d{1,15})(?::(\d{1,15}))?", re.sub(r"[,_\s]", "", text))
    if not match:
        raise InputError(f"cannot zoom to '{text}'. Give a number of iterations, START:END in cycles, or all.")
    zoom: Zoom = {"window": (int(match[1]), int(match[2]))} if match[2] else {"iterations": int(match[1])}
    check_zoom(zoom.get("iterations"), zoom.get("window"))
    return zoom


def write_plot(runs: Runs, path: Path, *, iterations: int | None = None, window: Window | None = None) -> None:
    """Draw `runs` one above the other, as PNG, SVG, PDF or an interactive page, as the suffix says.

    The plot shows a few steady `iterations`, or a `window` of cycles. A page holds the whole run and opens there.
    """
    check_plot_path(path)
    if path.suffix.lower() in PAGES:
        from cusim.files import write_text
        from cusim.report.page import timeline_page

        write_text(path, timeline_page(runs, iterations=iterations, window=window))
    else:
        from cusim.report.drawing import save_figure
        from cusim.report.figure import timeline_figure

        save_figure(timeline_figure(runs, iterations=iterations, window=window), path)
