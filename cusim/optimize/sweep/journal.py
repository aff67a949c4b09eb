"""The finished points of a sweep, kept in a file as they end, so that a sweep that is killed can go on."""

import hashlib
import json
import os
from pathlib import Path
from typing import Any

from cusim import limits
from cusim.errors import InputError
from cusim.files import read_bytes

_HEADER = '{"cusim": "sweep progress", "format": 1}\n'


def digest(*parts: object) -> str:
    """A name for these JSON values that nothing else has."""
    return hashlib.sha256(json.dumps(parts, default=str).encode()).hexdigest()[:32]


class Journal:
    """Rows by the digest of all that they depend on. With no path, nothing is kept."""

    def __init__(self, path: Path | None) -> None:
        self.path = path
        self.rows: dict[str, dict[str, Any]] = {}
        if path is None:
            return
        lines = read_bytes(path, limits.JOURNAL_BYTES).splitlines() if path.exists() else []
        if lines and lines[0] != _HEADER.strip().encode():
            raise InputError("is not a sweep's progress file, and is left as it is. Move it, or choose another", path)
        for line in lines[1:]:
            try:
                entry = json.loads(line)
                self.rows[entry["point"]] = dict(entry["row"])
            except (ValueError, KeyError, TypeError):
                continue  # cut short as its writer was killed, so that point runs again

    def add(self, point: str, row: dict[str, Any]) -> None:
        """The row is on the disk when this returns."""
        self.rows[point] = row
        if self.path is None:
            return
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with self.path.open("a", encoding="utf-8") as file:
                # The newline comes first, to end any line that was cut short.
                file.write(("\n" if file.tell() else _HEADER) + json.dumps({"point": point, "row": row}))
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            raise InputError(f"cannot write it: {error.strerror}", self.path) from None
