"""Readings files: the raw results of the microbenchmarks, from which a machine file can be derived again."""

from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from cusim.errors import InputError
from cusim.files import write_text
from cusim.gpu.calibration.measure import Reading
from cusim.gpu.device import Identity
from cusim.tomlfile import read_toml
from cusim.tomlwrite import toml_text

FORMAT = 1


class Readings(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """One call of `cusim calibrate`. Each reading describes its probe, so it outlives changes to the suite."""

    cusim: str  # its version
    date: str
    compiler: str
    device: Identity
    readings: Annotated[tuple[Reading, ...], Meta(min_length=1, max_length=1000)]


def write_readings(readings: Readings, path: Path) -> None:
    """Replace `path` with a readings file."""
    heading = "Measured by `cusim calibrate`. To derive a machine file from it: cusim calibrate --from THIS_FILE"
    write_text(path, toml_text({"format": FORMAT, **msgspec.to_builtins(readings)}, heading))


def read_readings(path: Path) -> Readings:
    """A readings file."""
    document = read_toml(path, "readings", FORMAT)
    if "readings" not in document.data:
        raise InputError("holds no readings. Give a file that `cusim calibrate --save` wrote.", path)
    return document.convert(document.data, Readings)
