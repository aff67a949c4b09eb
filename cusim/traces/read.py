"""Reading the output of `rocprofv3 --att`."""

import re
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from cusim import limits
from cusim.errors import InputError
from cusim.traces.listing import NOTHING_TRACED, parse_object, read_code, read_json_bytes, read_stats
from cusim.traces.locate import ARCHIVE_SUFFIX, WAVE_FILE, find_dispatch
from cusim.traces.trace import TICK, Category, Row, SimulationNote, Trace, TracedWave

_LATEST = 1 << 52
_COUNT = re.compile(rb'"num_insts"\s*:\s*(\d{1,18})')


class _Wave(msgspec.Struct):
    cu: int
    simd: Annotated[int, msgspec.Meta(ge=0)]
    slot: Annotated[int, msgspec.Meta(ge=0)]
    begin: Annotated[int, msgspec.Meta(ge=-_LATEST, le=_LATEST)]
    instructions: msgspec.Raw


class _WaveFile(msgspec.Struct):
    wave: _Wave


_WAVE_DECODER = msgspec.json.Decoder(_WaveFile)


def read_trace(path: Path | str, *, engine: int | None = None, kernel: str | None = None) -> Trace:
    """The trace in a ui_output folder, a folder above it, an archive of either, or a stats CSV.

    Times compare only within one shader engine, so one is read: `engine`, or else the one that executed the most.
    `kernel` chooses among several dispatches by part of a folder's or kernel's name.
    """
    path = Path(path)
    try:
        if path.is_dir():
            trace = _read_below(path, path, engine, kernel)
        elif not path.exists():
            raise InputError("no such folder or file", path)
        elif path.suffix.lower() == ".csv":
            trace = Trace("", "", read_stats(path))
        elif path.suffix == ".json" and (path.parent / "code.json").is_file():
            return read_trace(path.parent, engine=engine, kernel=kernel)
        else:
            trace = _read_archive(path, engine, kernel)
    except OSError as error:
        raise InputError(f"cannot read it: {error.strerror}", error.filename or path) from None
    if not trace.waves and not any(row.hits > 0 and not row.is_symbol for row in trace.rows):
        raise InputError(NOTHING_TRACED, path)
    return replace(trace, name=ARCHIVE_SUFFIX.sub("", path.resolve().name).removesuffix(".csv"), file=str(path))


def _read_archive(path: Path, engine: int | None, kernel: str | None) -> Trace:
    from cusim.traces.archive import unpack

    with tempfile.TemporaryDirectory(prefix="cusim-") as scratch:
        unpack(path, Path(scratch))
        try:
            return _read_below(Path(scratch), path, engine, kernel)
        except InputError as error:
            raise InputError(str(error).replace(scratch, str(path))) from None


def _read_below(root: Path, shown: Path, engine: int | None, kernel: str | None) -> Trace:
    found, choice = find_dispatch(root, kernel, shown)
    trace = _read_folder(found, engine) if found.is_dir() else Trace("", "", read_stats(found))
    return replace(trace, assumptions=(choice, *trace.assumptions)) if choice else trace


def _read_folder(folder: Path, engine: int | None) -> Trace:
    rows = read_code(folder / "code.json")
    header = _read_header(folder / "filenames.json")
    engines: dict[int, list[Path]] = {}
    for file in sorted(folder.iterdir()):
        if match := WAVE_FILE.fullmatch(file.name):
            engines.setdefault(int(match[1]), []).append(file)
    if not engines:
        return Trace("", "", rows, header=header)

    notes = []
    listed = ", ".join(map(str, sorted(engines)))
    if engine is None:
        engine = max(sorted(engines), key=lambda number: sum(map(_length, engines[number])))
        if len(engines) > 1:
            notes.append(f"Of shader engines {listed} this is {engine}, which ran the most. Choose with --engine.")
    elif engine not in engines:
        raise InputError(f"shader engine {engine} has no waves. Choose from: {listed}", folder)

    waves, total = [], 0
    for file in engines[engine]:
        waves.append(_read_wave(file, rows))
        total += len(waves[-1].rows)
        limits.require_within(total, limits.SIMULATED_INSTRUCTIONS, "traced instructions", folder)
    if empty := sum(not len(wave.rows) for wave in waves):
        notes.append(f"{empty} of {len(waves)} wave files hold no instructions and are left out.")
    if (absent := len(listed_waves(header).get(engine, ())) - len(waves)) > 0:
        notes.append(f"{absent} of the wave files that filenames.json lists are missing.")
    ordered = sorted((wave for wave in waves if len(wave.rows)), key=lambda wave: (wave.begin, wave.name))
    return Trace("", "", rows, tuple(ordered), engine, header, _origin(header, folder), tuple(notes))


def listed_waves(header: Any) -> dict[int, list[tuple[int, int, int]]]:
    """(SIMD, begin, end) of each wave that filenames.json lists, by shader engine. Empty if the list is damaged."""
    try:
        return {
            int(engine): [
                (int(simd), int(entry[1]), int(entry[2]))
                for simd, slots in simds.items()
                for entries in slots.values()
                for entry in entries.values()
            ]
            for engine, simds in header["wave_filenames"].items()
        }
    except (LookupError, TypeError, ValueError, AttributeError):
        return {}


def _read_header(path: Path) -> dict[str, Any]:
    header = parse_object(read_json_bytes(path), path) if path.is_file() else {}
    if header.get("gfxip", 9) != 9 or header.get("gfxv", "vega") != "vega":
        family = f"gfx{header.get('gfxip', '')} ({header.get('gfxv')})"
        raise InputError(f"was recorded on {family}. cusim models CDNA: gfx942 and gfx950", path)
    return header


def _origin(header: dict[str, Any], folder: Path) -> SimulationNote | None:
    try:
        origin = msgspec.convert(header["cusim"], SimulationNote) if "cusim" in header else None
    except msgspec.ValidationError as error:
        raise InputError(f"its 'cusim' entry is damaged: {error}", folder / "filenames.json") from None
    if origin and origin.iterations_per_trip < 1:
        raise InputError("its 'cusim' entry is damaged: iterations_per_trip is below 1", folder / "filenames.json")
    return origin


def _length(file: Path) -> int:
    """How many instructions a wave file holds, from its first bytes; or else an estimate from its size."""
    with file.open("rb") as stream:
        match = _COUNT.search(stream.read(256))
    return int(match[1]) if match else file.stat().st_size // len("[1234567,6,12,16,123],")


def _read_wave(path: Path, rows: tuple[Row, ...]) -> TracedWave:
    try:
        rest, records = _cut_out(read_json_bytes(path), b"instructions")
        wave = _WAVE_DECODER.decode(_cut_out(rest, b"timeline")[0]).wave
        time, category, stall, duration, row = _records(records or bytes(wave.instructions)).T
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        raise InputError(
            f"is cut short, or is not a wave file of `rocprofv3 --att` ({error}). Expected a 'wave' with cu, simd, "
            "slot, begin, and instructions as [time, type, stall, duration, line]",
            path,
        ) from None
    for number in (int(row.min()), int(row.max())) if len(row) else ():
        if not 0 <= number < len(rows):
            raise InputError(f"executes row {number}, but code.json has {len(rows)}. Is it of another dispatch?", path)
    issued = time + np.where(category == Category.IMMEDIATE, duration - TICK, stall)
    return TracedWave(path.name, wave.cu, wave.simd, wave.slot, wave.begin, row.astype(np.int32), time.copy(), issued)


def _cut_out(data: bytes, key: bytes) -> tuple[bytes, bytes]:
    """JSON with one long list of lists emptied, and that list, if it is written as tightly as rocprofv3 writes it."""
    before, found, after = data.partition(b'"' + key + b'":[[')
    end = after.find(b"]]") + 2
    return (before + found[:-1] + b"]" + after[end:], b"[[" + after[:end]) if end > 1 else (data, b"")


def _records(text: bytes) -> NDArray[np.int64]:
    """A JSON list of records as an array. Parsed as one run of numbers, it needs no Python object for any of them."""
    numbers = text.translate(None, b"[] \t\r\n")
    if numbers in (b"", b"null"):
        return np.empty((0, 5), np.int64)
    if numbers.translate(None, b"0123456789,-") or b",," in numbers:
        raise ValueError("a record holds something other than whole numbers")
    records = np.fromstring(numbers, np.int64, sep=",")
    if len(records) != 5 * (text.count(b"[") - 1) or max(records.max(), -records.min()) > _LATEST:
        raise ValueError("a record does not have five numbers in range")
    return records.reshape(-1, 5)
