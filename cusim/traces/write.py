"""Writing a timeline in the layout of `rocprofv3 --att`."""

import os
import shutil
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from cusim.errors import InputError
from cusim.isa.instruction import LDS_KINDS, MEMORY_KINDS, VECTOR_KINDS, Instruction, Kind
from cusim.timeline import Timeline, WaveTimeline
from cusim.traces.locate import WAVE_FILE
from cusim.traces.trace import RECORDED_AT_RETIREMENT, TICK, Category, Row, SimulationNote, Trace
from cusim.workload import Workload

_HEADER = {"counter_names": [], "gfxip": 9, "gfxv": "vega", "global_begin_time": 0, "version": "3.0.0"}
_COLUMNS = "ISA, _, LineNumber, Source, Codeobj, Vaddr, Hit, Latency, Stall, Idle"
_OTHER_FILES = ("code.json", "filenames.json", "occupancy.json")
_IDLE, _EXECUTING, _WAITING, _STALLED = 1, 2, 3, 4
_CATEGORIES = {
    **dict.fromkeys(VECTOR_KINDS, Category.VALU),
    **dict.fromkeys(LDS_KINDS, Category.LDS),
    **dict.fromkeys(MEMORY_KINDS, Category.VMEM),
    **dict.fromkeys(RECORDED_AT_RETIREMENT, Category.IMMEDIATE),
    Kind.SMEM: Category.SMEM,
    Kind.BRANCH: Category.NOT_TAKEN,
    Kind.END: Category.MESSAGE,
}


def check_trace_folder(folder: Path) -> None:
    """Refuse a folder whose replacement would lose anything but a trace that cusim wrote."""
    try:
        if not folder.exists() or not (names := [file.name for file in folder.iterdir()]):
            return
        only_trace = all(name in _OTHER_FILES or WAVE_FILE.fullmatch(name) for name in names)
        if only_trace and "filenames.json" in names and b'"cusim":' in (folder / "filenames.json").read_bytes():
            return
    except OSError as error:
        raise InputError(f"cannot write a trace there: {error.strerror}", folder) from None
    raise InputError("holds files that cusim did not write. Give a new or empty folder for the trace", folder)


def write_trace(timeline: Timeline, folder: Path | str, *, like: Trace | None = None) -> None:
    """Replace `folder` with a trace of `timeline`. `like` is the trace that it replays, whose rows are kept.

    Exact folds are written out. Of a sampled loop, only the sample is there to write.
    """
    folder = Path(folder)
    check_trace_folder(folder)
    timeline = timeline.expand()
    code = timeline.workload.code
    rows = like.rows if like else _rows(timeline.workload)
    row_of = np.array([each.line for each in code]) if like else np.arange(1, len(code) + 1)
    categories = np.array([_category(instruction) for instruction in code])
    unit = like.waves[0].unit if like else 0
    names = _names(timeline.waves)
    of_scenario = bool(like.origin and like.origin.of_scenario) if like else not timeline.workload.compiled
    totals = np.zeros((4, len(rows)), np.int64)
    with _replacing_folder(folder) as scratch:
        for wave, name in zip(timeline.waves, names, strict=True):
            records, idle = _records(wave, categories, row_of)
            for total, values in zip(totals, (None, records[:, 3], records[:, 2], idle), strict=True):
                total += np.bincount(records[:, 4], values, len(rows)).astype(np.int64)
            _dump(scratch / name, _wave_file(wave, name, unit, records, idle))
        listing = [
            [row.text, 0, number, row.source, row.code_object, row.address, *sums]
            for number, (row, sums) in enumerate(zip(rows, totals.T.tolist(), strict=True))
        ]
        _dump(scratch / "code.json", {"code": listing, "header": _COLUMNS, "version": _HEADER["version"]})
        _dump(scratch / "filenames.json", _index(timeline, names, row_of, of_scenario))
        _dump(scratch / "occupancy.json", _occupancy(timeline, names, unit))


@contextmanager
def _replacing_folder(folder: Path) -> Iterator[Path]:
    """A scratch folder, which becomes `folder` only if the block ends without an error."""
    target = folder.resolve()
    scratch, old = (target.with_name(f".{target.name}.{os.getpid()}.{stage}") for stage in ("part", "old"))
    try:
        scratch.mkdir(parents=True)
        yield scratch
        if target.exists():
            target.rename(old)
        scratch.rename(target)
    except OSError as error:
        raise InputError(f"cannot write it: {error.strerror}", folder) from None
    finally:
        if old.exists() and not target.exists():
            old.rename(target)
        for leftover in (scratch, old):
            shutil.rmtree(leftover, ignore_errors=True)


def _dump(path: Path, content: object) -> None:
    path.write_bytes(orjson.dumps(content, option=orjson.OPT_SERIALIZE_NUMPY))


def _rows(workload: Workload) -> list[Row]:
    placed = all(instruction.address >= 0 for instruction in workload.code)
    rows, address = [], 0
    for instruction in workload.code:
        source = instruction.source or (f"{Path(workload.file).name}:{instruction.line}" if instruction.line else "")
        rows.append(Row(instruction.text, source, 1, instruction.address if placed else address, 0, 0, 0, 0))
        address += instruction.size
    return [rows[0]._replace(text=f"; {workload.name}", source=""), *rows]


def _category(instruction: Instruction) -> Category:
    if instruction.opcode.startswith(("global_", "scratch_", "flat_")):
        return Category.FLAT
    return _CATEGORIES.get(instruction.kind, Category.SALU)


def _names(waves: Sequence[WaveTimeline]) -> list[str]:
    """A replay keeps its names. Otherwise the last number counts the waves that used a slot."""
    if all(WAVE_FILE.fullmatch(wave.wave.name) for wave in waves):
        return [wave.wave.name for wave in waves]
    uses: Counter[tuple[int, int]] = Counter()
    names = []
    for wave in waves:
        names.append(f"se0_sm{wave.simd}_sl{wave.slot}_wv{uses[wave.simd, wave.slot]}.json")
        uses[wave.simd, wave.slot] += 1
    return names


def _numbers(name: str) -> list[str]:
    """Shader engine, SIMD, slot and count."""
    return [part[2:] for part in name.removesuffix(".json").split("_")]


def _records(
    wave: WaveTimeline, categories: NDArray[np.int64], row_of: NDArray[np.int64]
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Rows of [time, type, stall, duration, line], and the idle cycles before each."""
    category = categories[wave.code]
    category[:-1][(category[:-1] == Category.NOT_TAKEN) & (np.diff(wave.code) != 1)] = Category.TAKEN
    immediate = category == Category.IMMEDIATE
    time = np.where(immediate, wave.since, wave.ready)
    duration = np.where(immediate, wave.issue + TICK, wave.done) - time
    stall = np.where(immediate, duration, wave.issue - time)
    idle = np.maximum(time - np.append(wave.begin, (time + duration)[:-1]), 0)
    return np.column_stack([time, category, stall, duration, row_of[wave.code]]), idle


def _wave_file(
    wave: WaveTimeline, name: str, unit: int, records: NDArray[np.int64], idle: NDArray[np.int64]
) -> dict[str, Any]:
    engine, _, _, count = _numbers(name)
    _, category, stall, duration, _ = records.T
    states = np.tile((_IDLE, _STALLED, _EXECUTING), (len(records), 1))
    states[category == Category.IMMEDIATE, 1] = _WAITING
    cycles = np.column_stack([idle, stall, duration - stall])
    states, cycles = states[cycles > 0], cycles[cycles > 0]
    changes = np.flatnonzero(np.diff(states, prepend=0))
    return {
        "duration": wave.end - wave.begin,
        "name": f"SE{engine}",
        "num_insts": len(records),
        "num_stitched": len(records),
        "wave": {
            "begin": wave.begin,
            "cu": unit,
            "end": wave.end,
            "id": int(count),
            "instructions": records,
            "simd": wave.simd,
            "slot": wave.slot,
            "timeline": np.column_stack([states[changes], np.add.reduceat(cycles, changes)]),
            "waitcnt": [],
        },
    }


def _index(timeline: Timeline, names: Sequence[str], row_of: NDArray[np.int64], of_scenario: bool) -> dict[str, Any]:
    listing: dict[str, Any] = {}
    groups: dict[int, list[str]] = {}
    heads = {}
    for wave, name in zip(timeline.waves, names, strict=True):
        engine, simd, slot, count = _numbers(name)
        listing.setdefault(engine, {}).setdefault(simd, {}).setdefault(slot, {})[count] = [name, wave.begin, wave.end]
        groups.setdefault(wave.group, []).append(name)
        if wave.wave.head >= 0:
            heads[name] = int(row_of[wave.wave.head])
    if timeline.measured:
        return {**_HEADER, "wave_filenames": listing}
    per_trip = timeline.workload.iterations_per_trip
    origin = SimulationNote(
        timeline.machine.name, timeline.memory, per_trip, tuple(map(tuple, groups.values())), heads, of_scenario
    )
    return {**_HEADER, "cusim": origin, "wave_filenames": listing}


def _occupancy(timeline: Timeline, names: Sequence[str], unit: int) -> dict[str, Any]:
    events = [
        [time, unit, wave.simd, wave.slot, starts, 0]
        for wave in timeline.waves
        for time, starts in ((wave.begin, 1), (wave.end, 0))
    ]
    dispatches = {"0": timeline.workload.name}
    return {_numbers(names[0])[0]: sorted(events), "dispatches": dispatches, "version": _HEADER["version"]}
