"""What all Matplotlib pictures share: their look, users' names as plain text, and files that repeat byte for byte."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import matplotlib.style
from matplotlib.figure import Figure

from cusim.files import replacing
from cusim.report.plot import PICTURES, check_plot_path

# Okabe and Ito's colours, which stay apart under the common kinds of colour blindness.
SERIES = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#000000")
INK = "#222222"
FAINT = "#666666"

_DOTS_PER_INCH = 150
_STYLE = {"font.size": 9, "svg.fonttype": "none", "svg.hashsalt": "cusim", "pdf.fonttype": 42}
_UNDATED = {".svg": {"Date": None}, ".pdf": {"CreationDate": None}}


class Picture(Figure):
    """A figure that a notebook displays with no help from pyplot."""

    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        with house_style():
            self.savefig(image, format="png", dpi=100)
        return image.getvalue()


@contextmanager
def house_style() -> Iterator[None]:
    """Draw the same picture whatever the user's matplotlibrc says."""
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")  # the name is drawn with a box in its place
        yield


def new_figure(width: float, height: float) -> Figure:
    """An empty figure of that many inches, which lays itself out."""
    return Picture(figsize=(width, height), layout="constrained", facecolor="white")


def plain(text: str, length: int = 80) -> str:
    """`text` as Matplotlib should show it: one line of at most `length` characters, and never a formula."""
    shown = "".join(character if character.isprintable() else " " for character in text)
    return (shown if len(shown) <= length else shown[: length - 1] + "…").replace("$", r"\$")


def save_figure(figure: Figure, path: Path) -> None:
    """Write PNG, SVG or PDF, as the suffix says."""
    check_plot_path(path, PICTURES)
    suffix = path.suffix.lower()
    with house_style(), replacing(path) as scratch:
        figure.savefig(scratch, format=suffix[1:], dpi=_DOTS_PER_INCH, metadata=_UNDATED.get(suffix))
