"""Finding and running the programs of an LLVM with the AMDGPU back end: ROCm's, or the system's."""

import os
import re
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path

from cusim.errors import MissingToolError


def installed_tools(name: str) -> list[str]:
    """Every copy of a program such as `llvm-objdump` or `clang`, the preferred one first.

    `$CUSIM_LLVM`, a folder of LLVM programs, is the only place searched if it is set. Otherwise ROCm's copy comes
    first, then those on the PATH from the newest version to the oldest, then the one there without a version.
    """
    found = {path.resolve(): str(path) for path in reversed(list(_candidates(name))) if _is_program(path)}
    order = [str(path) for path in _candidates(name)]
    return sorted(found.values(), key=order.index)


def find_tool(name: str, purpose: str = "") -> str:
    """The preferred copy of an LLVM program. `purpose` completes "NAME is needed ..." in the error."""
    if tools := installed_tools(name):
        return tools[0]
    raise MissingToolError(
        f"{name} is needed{' ' + purpose if purpose else ''}, but was not found. Install ROCm or LLVM 20 or later "
        "(apt install clang-22 lld-22 llvm-22), or set CUSIM_LLVM to the folder that holds it."
    )


def run_tool(command: Sequence[str], seconds: float) -> subprocess.CompletedProcess[str]:
    """Run a program to its end and keep its output. The caller judges its exit status."""
    try:
        return subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace", timeout=seconds
        )
    except subprocess.TimeoutExpired:
        raise MissingToolError(f"{command[0]} did not finish in {seconds:g} s") from None
    except OSError as error:
        raise MissingToolError(f"cannot run {command[0]}: {error.strerror}") from None


def _candidates(name: str) -> Iterator[Path]:
    if chosen := os.environ.get("CUSIM_LLVM"):
        folders = [Path(chosen), Path(chosen, "bin")]
    else:
        rocm = Path(os.environ.get("ROCM_PATH") or "/opt/rocm")
        yield from (rocm / "llvm" / "bin" / name, rocm / "lib" / "llvm" / "bin" / name)
        folders = [Path(folder) for folder in os.get_exec_path() if folder]
    versioned = [path for folder in folders for path in folder.glob(f"{name}-[0-9]*")]
    versions = {
        path: int(match[1]) for path in versioned if (match := re.fullmatch(rf".{{{len(name)}}}-(\d+)", path.name))
    }
    yield from sorted(versions, key=lambda path: -versions[path])
    yield from (folder / name for folder in folders)


def _is_program(path: Path) -> bool:
    return os.path.isfile(path) and os.access(path, os.X_OK)
