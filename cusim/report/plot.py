"""The options of a plot: its format and its zoom. They are checked before anything slow is imported or run."""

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
