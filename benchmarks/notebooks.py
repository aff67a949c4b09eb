"""Runs the notebooks again and saves them with their results: python -m benchmarks.notebooks [NOTEBOOK...]"""

import io
import re
import sys
from base64 import b64decode, b64encode
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from PIL import Image

from cusim.files import write_text

NOTEBOOKS = sorted((Path(__file__).resolve().parents[1] / "notebooks").glob("*.ipynb"))
_PNG = re.compile(r"iVBORw0KGgo[\w+/=]+")  # in base 64
_COLOURS = 128


def executed(path: Path) -> nbformat.NotebookNode:
    """A notebook with fresh results. An error in a cell is raised."""
    notebook = nbformat.read(path, as_version=4)
    NotebookClient(notebook, record_timing=False, resources={"metadata": {"path": str(path.parent)}}).execute()
    notebook.metadata["language_info"] = {"name": "python"}
    return notebook


def _smaller(png: re.Match[str]) -> str:
    """The same picture with a palette, in a third of the bytes."""
    picture, out = Image.open(io.BytesIO(b64decode(png[0]))).convert("RGB"), io.BytesIO()
    picture.quantize(_COLOURS, Image.Quantize.FASTOCTREE, dither=Image.Dither.NONE).save(out, "png", optimize=True)
    return b64encode(out.getvalue()).decode()


def main() -> None:
    for path in map(Path, sys.argv[1:]) if sys.argv[1:] else NOTEBOOKS:
        write_text(path, _PNG.sub(_smaller, nbformat.writes(executed(path))) + "\n")
        print(f"{path.name}: {path.stat().st_size // 1000} kB")


if __name__ == "__main__":
    main()
