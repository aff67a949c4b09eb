"""Unpacking the trace files of a tar or zip archive."""

import lzma
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path, PureWindowsPath
from typing import IO, NamedTuple

from cusim import limits
from cusim.errors import InputError

_DAMAGE = (
    tarfile.TarError,
    zipfile.BadZipFile,
    lzma.LZMAError,
    zlib.error,
    EOFError,
    OSError,
    RuntimeError,
    ValueError,
)


class _Member(NamedTuple):
    name: str
    size: int
    open: Callable[[], IO[bytes] | None] | None  # None for folders, links and devices, which are never made


def unpack(archive: Path, folder: Path) -> None:
    """Copy the JSON and CSV files of `archive` into `folder`, and write nothing anywhere else."""
    try:
        for member in _members(archive):
            name = PureWindowsPath(member.name)
            wanted = name.suffix in (".json", ".csv") and not name.name.startswith("._")
            if wanted and member.open and (content := member.open()):
                target = folder.joinpath(*name.parts)
                target.parent.mkdir(parents=True, exist_ok=True)
                with content, target.open("wb") as file:
                    shutil.copyfileobj(content, file)
    except _DAMAGE as error:
        raise InputError(f"cannot unpack it: {error}. Is it cut short?", archive) from None


def _members(archive: Path) -> Iterator[_Member]:
    if tarfile.is_tarfile(archive):
        with tarfile.open(archive) as tar:
            members = (_Member(e.name, e.size, partial(tar.extractfile, e) if e.isfile() else None) for e in tar)
            yield from _checked(members, archive)
    elif zipfile.is_zipfile(archive):
        with zipfile.ZipFile(archive) as bundle:
            infos = bundle.infolist()
            members = (_Member(i.filename, i.file_size, None if i.is_dir() else partial(bundle.open, i)) for i in infos)
            yield from list(_checked(members, archive))  # a zip has an index, so all is checked before any is unpacked
    else:
        raise InputError(
            "is not a trace, or is an archive cut short. Give a ui_output folder of `rocprofv3 --att`, its parent, "
            "a tar or zip archive of it, or a stats CSV",
            archive,
        )


def _checked(members: Iterable[_Member], archive: Path) -> Iterator[_Member]:
    total = 0
    for count, member in enumerate(members, start=1):
        total += member.size
        limits.require_within(count, limits.ARCHIVE_MEMBERS, "archive members", archive)
        limits.require_within(total, limits.ARCHIVE_BYTES, "unpacked bytes", archive)
        limits.require_within(member.size, limits.TRACE_FILE_BYTES, f"bytes in {member.name}", archive)
        name = PureWindowsPath(member.name)  # which takes both kinds of slash, and drives
        if name.anchor or ".." in name.parts:
            raise InputError(f"its member {member.name!r} lies outside the archive's folder", archive)
        yield member
