"""Finding the one dispatch that a path stands for."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from cusim.errors import InputError
from cusim.traces.listing import OLD_LAYOUT

WAVE_FILE = re.compile(r"se(\d+)_sm(\d+)_sl(\d+)_wv(\d+)\.json")
_DEPTH = 4
_RECORD = "Record one with `rocprofv3 --att -d OUT -- ./program`"


def find_dispatch(root: Path, kernel: str | None, shown: object) -> tuple[Path, str | None]:
    """A trace folder, or else a stats CSV, at or below `root`; and a sentence if it is one of several."""
    if (root / "code.json").is_file():
        return root, None
    files = sorted(_files_below(root))
    found = [file.parent for file in files if file.name == "code.json"]
    found = found or [file for file in files if file.name.startswith("stats_") and file.suffix == ".csv"]
    if not found:
        raise InputError(_why_none(files), shown)
    names = ", ".join(str(path.relative_to(root)) for path in found[:8]) + (", ..." if len(found) > 8 else "")
    if kernel:
        exact = [path for path in found if path.name.endswith(kernel)]
        found = exact or [path for path in found if kernel in str(path.relative_to(root)) or kernel in _symbol(path)]
        if not found:
            raise InputError(f"no dispatch's folder or kernel has '{kernel}' in its name. It holds: {names}", shown)
    if len(found) == 1:
        return found[0], None
    largest = max(found, key=_size)
    return largest, (
        f"Of {len(found)} dispatches this is the largest, {largest.relative_to(root)}. "
        "Choose another by its folder's or kernel's name with --kernel."
    )


def _files_below(root: Path) -> Iterator[Path]:
    for folder, children, names in os.walk(root):
        deep = len(Path(folder).relative_to(root).parts) >= _DEPTH
        children[:] = [] if deep else [child for child in children if not child.startswith(".")]
        yield from (Path(folder, name) for name in names)


def _size(path: Path) -> int:
    files = [path] if path.is_file() else [file for file in path.glob("se*_wv*.json") if file.is_file()]
    return sum(file.stat().st_size for file in files)


def _symbol(path: Path) -> str:
    """The kernel's name, which is the first row of the code."""
    with (path if path.is_file() else path / "code.json").open("rb") as file:
        match = re.search(rb'"; ([^"]*)"', file.read(1 << 16))
    return match[1].decode(errors="replace") if match else ""


def _why_none(files: list[Path]) -> str:
    if any(WAVE_FILE.fullmatch(file.name) for file in files):
        return "has wave files but no code.json, which says what they executed. Copy the whole ui_output folder"
    if any(re.fullmatch(r"se\d+_sm\d+_wv\d+\.json", file.name) for file in files):
        return OLD_LAYOUT
    if any(file.suffix == ".att" for file in files):
        return (
            "holds raw .att data that was never decoded. Install rocprof-trace-decoder and record again: "
            "rocprofv3 then writes a ui_output folder"
        )
    return f"holds no thread trace: there is no code.json or stats_*.csv in or below it. {_RECORD}"
