"""Scenarios as TOML text."""

import re
from collections.abc import Mapping
from typing import Any

import msgspec

from cusim.errors import InputError
from cusim.schedule.parse.scenario import Scenario

FORMAT = 1
_WIDTH = 116


def scenario_text(scenario: Scenario, comment: str = "") -> str:
    """A file that loads as this scenario, under a comment. The comments of its own file are not kept."""
    heading = "".join(f"# {line}".rstrip() + "\n" for line in comment.splitlines())
    return heading + table_text(scenario.document.data)


def table_text(table: Mapping[str, Any]) -> str:
    """A scenario file with these keys."""
    return "\n".join(_lines({"format": FORMAT, **table}, ())) + "\n"


def _lines(table: Mapping[str, Any], path: tuple[str, ...]) -> list[str]:
    plain = {key: value for key, value in table.items() if not isinstance(value, Mapping) and value is not None}
    lines = ["", f"[{'.'.join(map(_key, path))}]"] if path and (plain or not table) else []
    lines += [f"{_key(key)} = {_value(value)}" for key, value in plain.items()]
    for key, value in table.items():
        if isinstance(value, Mapping):
            lines += _lines(value, (*path, key))
    return lines


def _key(key: str) -> str:
    return key if re.fullmatch(r"[A-Za-z0-9_-]+", str(key)) else _value(key)


def _value(value: object) -> str:
    if isinstance(value, str | int | float):
        return msgspec.json.encode(value).decode().replace("\x7f", "\\u007f")
    if not isinstance(value, list | tuple):
        raise InputError(f"a scenario cannot hold {value!r}. Use text, numbers, lists and dicts.")
    items = [_value(item) for item in value]
    if len(one_line := f"[{', '.join(items)}]") < _WIDTH // 2:
        return one_line
    rows = [""]
    for item in items:  # a barrier ends its row, so that each row is one cluster
        if rows[-1].endswith('"barrier",') or (rows[-1] and len(rows[-1]) + len(item) > _WIDTH - 2):
            rows.append("")
        rows[-1] += f" {item},"
    return "[\n" + "".join(f"   {row}\n" for row in rows) + "]"
