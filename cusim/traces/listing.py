"""Reading the code of a trace and its totals, from code.json or a stats CSV."""

import csv
import io
import re
from itertools import zip_longest
from pathlib import Path
from typing import Any

import orjson

from cusim import limits
from cusim.errors import InputError
from cusim.files import decode_text, read_bytes
from cusim.traces.trace import Row

OLD_LAYOUT = "rocprofv2's layout is not supported, as it records no stalls. Record again with `rocprofv3 --att`"
NOTHING_TRACED = (
    "the trace is empty: no wave ran on the traced compute unit. Launch more workgroups, or choose another unit "
    "with rocprofv3's --att-target-cu and --att-shader-engine-mask"
)
_COLUMNS = ("CodeObj", "Vaddr", "Instruction", "Hitcount", "Latency")
_NO_CODE = Row(";", "", 0, 0, 0, 0, 0, 0)


def read_json_bytes(path: Path) -> bytes:
    """The UTF-8 text of a JSON file, however an editor saved it."""
    data = read_bytes(path, limits.TRACE_FILE_BYTES)
    return data if data.startswith(b'{"') else decode_text(data, path).encode()


def parse_object(data: bytes, path: Path) -> dict[str, Any]:
    """The JSON object in `data`."""
    try:
        content = orjson.loads(data)
    except orjson.JSONDecodeError as error:
        raise InputError(f"is not valid JSON ({error.msg}). Is it cut short?", path) from None
    if not isinstance(content, dict):
        raise InputError("is not a file of `rocprofv3 --att`: it holds no JSON object", path)
    return content


def read_code(path: Path) -> tuple[Row, ...]:
    """The rows of code.json. Older traces lack the last two totals, which then read 0."""
    content = parse_object(read_json_bytes(path), path)
    if "code" not in content:
        raise InputError("is not a code.json of `rocprofv3 --att`: it has no 'code'", path)
    if not content["code"]:
        raise InputError(NOTHING_TRACED, path)
    if "top_n" in content and not str(content.get("version")).startswith("3"):
        raise InputError(OLD_LAYOUT, path)
    try:
        limits.require_within(len(content["code"]), limits.STATIC_INSTRUCTIONS, "rows of code", path)
        return tuple(_row(*row) for row in content["code"])
    except (TypeError, ValueError, AttributeError):
        raise InputError(
            "has rows in an unsupported layout. Expected ISA, _, LineNumber, Source, Codeobj, Vaddr, Hit, Latency, "
            "as `rocprofv3 --att` writes them",
            path,
        ) from None


def _row(text: str, _: object, __: object, source: object, *numbers: Any) -> Row:
    if len(numbers) < 4:
        raise ValueError("too few columns")
    return Row(text.strip(), str(source or ""), *map(_integer, (*numbers, 0, 0)[:6]))


def read_stats(path: Path) -> tuple[Row, ...]:
    """The rows of a stats_ui_output_*.csv, numbered as the file's lines are. A spreadsheet may have saved it again."""
    text = re.sub(r"\Asep=.(?=\n)", "", decode_text(read_bytes(path, limits.TRACE_FILE_BYTES), path))
    heading = text.lstrip().partition("\n")[0]
    reader = csv.reader(io.StringIO(text), delimiter=max(",;\t", key=heading.count))
    filled = (cells for cells in reader if "".join(cells).strip())
    rows: list[Row] = []
    try:
        names = next(filled, [])
        if missing := [name for name in _COLUMNS if name not in names]:
            raise InputError(f"is not a stats CSV of `rocprofv3 --att`: it lacks {', '.join(missing)}", path)
        for cells in filled:
            limits.require_within(reader.line_num, limits.STATIC_INSTRUCTIONS, "rows of code", path)
            rows += [_NO_CODE] * (reader.line_num - len(rows))
            rows.append(_stats_row(dict(zip_longest(names, cells))))
    except (csv.Error, TypeError, ValueError, AttributeError):
        message = "this row is incomplete or holds something other than a 64-bit number"
        raise InputError(message, path, reader.line_num) from None
    return tuple(rows)


def _stats_row(cells: dict[str, str]) -> Row:
    numbers = [_integer(cells.get(name, "0")) for name in ("CodeObj", "Vaddr", "Hitcount", "Latency", "Stall", "Idle")]
    return Row(cells["Instruction"].strip(), cells.get("Source") or "", *numbers)


def _integer(value: Any) -> int:
    if abs(number := int(value)) >> 64:
        raise ValueError("out of range")
    return number
