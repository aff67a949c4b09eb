"""Reading text as people save it, and writing files whole or not at all."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from charset_normalizer import from_bytes

from cusim.errors import InputError
from cusim.limits import require_within

_ENCODINGS = ["ascii", "utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "utf_32_le", "utf_32_be", "cp1252"]
_SCRATCH_STEM = 40  # characters, so that a scratch name fits wherever the file's own does


def shipped(folder: str) -> Path:
    """`kernels` or `scenarios`: inside the package in a wheel, beside it in a checkout."""
    package = Path(__file__).parent
    return package.parent / folder if (package.parent / "pyproject.toml").is_file() else package / "data" / folder


def read_bytes(path: Path, limit: int) -> bytes:
    """The content of a file of at most `limit` bytes."""
    try:
        require_within(path.stat().st_size, limit, "bytes", path)
        with path.open("rb") as file:
            data = file.read(limit + 1) if not path.is_file() else file.read()
    except OSError as error:
        raise InputError(f"cannot read it: {error.strerror}", path) from None
    require_within(len(data), limit, "bytes", path)
    return data


def decode_text(data: bytes, file: object) -> str:
    """Text with plain newlines from UTF-8, UTF-16, UTF-32 or Windows-1252, with or without a byte-order mark."""
    # Code is no prose: the two thresholds keep the library from judging it by its punctuation or its language.
    match = from_bytes(
        data, cp_isolation=_ENCODINGS, preemptive_behaviour=False, threshold=10, language_threshold=2
    ).best()
    if match is None or "\0" in (text := str(match)):
        raise InputError(
            "is a binary file, or text that is cut short or in an unknown encoding. Save it as UTF-8.", file
        )
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_text(path: Path, limit: int) -> str:
    """The text of a file of at most `limit` bytes."""
    return decode_text(read_bytes(path, limit), path)


def require_writable(path: Path, *, folder: bool = False) -> None:
    """Refuse a file that `replacing` could not write, or a `folder` that could take none. Call it before long work."""
    if path.parts[:1] == ("~",):  # as after --out=~/x. A folder of that name is dangerous to delete
        raise InputError("cannot write it: the shell did not expand the ~. Give the whole path", path)
    with _writing(path):
        target = Path(os.path.realpath(path))
        if not folder and path.exists():
            if not path.is_file():
                raise InputError("cannot write it: it is not a plain file. Give a file's name", path)
            if not os.access(path, os.W_OK):
                raise InputError("cannot write it: it is read-only. Give another name", path)
        nearest = next(each for each in (*[target] * folder, *target.parents) if each.exists())
        if not nearest.is_dir():
            raise InputError(f"cannot write it: {nearest} is not a folder. Give another name", path)
        tempfile.TemporaryFile(dir=nearest).close()


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A scratch path with the same suffix, which becomes `path` only if the block ends without an error.

    A link is followed, and a file keeps its permissions.
    """
    require_writable(path)
    target = Path(os.path.realpath(path))
    scratch = target.with_name(f".{path.stem[:_SCRATCH_STEM]}.{os.getpid()}.part{path.suffix}")
    with _writing(path):
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield scratch
            if target.exists():
                shutil.copymode(target, scratch)
            scratch.replace(target)
        finally:
            scratch.unlink(missing_ok=True)


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot write it: {error.strerror}", path) from None


def write_text(path: Path, text: str) -> None:
    """Replace `path` with `text` as UTF-8."""
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="\n")
