"""Readings files: the raw results of the microbenchmarks, from which a machine file can be derived again."""

from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from cusim.errors import InputError
from cusim.files import write_text
from cusim.gpu.calibration.measure import Reading
from cusim.gpu.calibration.migrate import from_format_1
from cusim.gpu.calibration.simulate_probe import AMD_MFMAS, decoded
from cusim.gpu.device import Identity
from cusim.gpu.survey.keys import survey_part
from cusim.tomlfile import read_toml
from cusim.tomlwrite import toml_text

FORMAT = 2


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
    """A readings file, or those of a survey."""
    document = read_toml(path, "readings", FORMAT)
    if not document.data.get("readings"):
        raise InputError("holds no readings. Give a file that `cusim calibrate --save` or `cusim survey` wrote.", path)
    saved = document.convert(survey_part(document.data, Readings), Readings)
    if (target := saved.device.target) not in AMD_MFMAS:
        return saved
    if document.version == 1:
        return msgspec.structs.replace(saved, readings=tuple(from_format_1(each, target) for each in saved.readings))
    for number, reading in enumerate(saved.readings):
        try:
            if [bool(decoded(loop, target)) for loop in reading.loops] != [True] * len(reading.probe.roles):
                raise InputError("it needs the code of one loop for each role")
        except InputError as error:
            raise document.error(f"in the reading that starts here: {error}", "readings", number) from None
    return saved
