"""Finding the one dispatch that a path stands for."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from cusim.errors import InputError
from cusim.traces.listing import OLD_LAYOUT

WAVE_FILE = re.compile(r"se(\d+)_sm(\d+)_sl(\d+)_wv(\d+)\.json")
ARCHIVE_SUFFIX = re.compile(r"\.(tar(\.\w+)?|t[gx]z|tbz2?|zip)$", re.IGNORECASE)
_DEPTH = 4
_SYMBOL = 60  # characters of a kernel's name that are shown
_RECORD = "Record one with `rocprofv3 --att --kernel-iteration-range 3 -d OUT -- ./program`"


def find_dispatch(root: Path, kernel: str | None, shown: object) -> tuple[Path, str | None]:
    """A trace folder, or else a stats CSV, at or below `root`; and a sentence if it is one of several."""
    files = [root / "code.json"] if (root / "code.json").is_file() else sorted(_files_below(root))
    found = [file.parent for file in files if file.name == "code.json"]
    found = found or [file for file in files if file.name.startswith("stats_") and file.suffix == ".csv"]
    if not found:
        raise InputError(_why_none(files), shown)
    if kernel:
        exact = [path for path in found if path.name.endswith(kernel)]
        named = exact or [path for path in found if kernel in _folder(path, root) or kernel in _symbol(path)]
        if not named:
            names = ", ".join(_described(path, root) for path in found[:8]) + (", ..." if len(found) > 8 else "")
            raise InputError(f"no dispatch's folder or kernel has '{kernel}' in its name. It holds: {names}", shown)
        found = named
    if len(found) == 1:
        return found[0], None
    largest = max(found, key=_size)
    return largest, (
        f"Of {len(found)} dispatches this is the largest, {_described(largest, root)}. "
        "Choose another by its folder's or kernel's name with --kernel."
    )


def _folder(path: Path, root: Path) -> str:
    return path.name if path == root else str(path.relative_to(root))


def _described(path: Path, root: Path) -> str:
    symbol = _symbol(path)
    return _folder(path, root) + (f" ({symbol[:_SYMBOL]}{'...' * (len(symbol) > _SYMBOL)})" if symbol else "")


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
    if archives := [file.name for file in files if ARCHIVE_SUFFIX.search(file.name)]:
        return f"holds no unpacked thread trace, but archives such as {archives[0]}. Name the archives themselves"
    return f"holds no thread trace: there is no code.json or stats_*.csv in or below it. {_RECORD}"
