"""Material that is not ours to commit, in a folder `shared` beside the checkout."""

from pathlib import Path

import pytest

FOLDER = Path(__file__).resolve().parents[2] / "shared"


def shared(name):
    """The path of a shared file or folder. The test skips where it is absent."""
    if not (FOLDER / name).exists():
        pytest.skip(f"../shared/{name} is absent: it holds other people's data, which is not part of cusim")
    return FOLDER / name


SKETCH = Path(__file__).parent / "released" / "sketch-1.toml"
