"""TOML text for people to read: scenarios, machines, measurements and readings."""

from collections.abc import Mapping, Sequence
from typing import Any

from cusim.errors import InputError

_WIDTH = 116


class InlineTable(dict[str, Any]):
    """A table that is written on one line."""


def toml_text(table: Mapping[str, Any], comment: str = "") -> str:
    """A file with these keys, under a comment. A key whose value is None is left out."""
    import tomlkit  # slow to import, and most commands write no TOML

    lines = ("".join(filter(str.isprintable, line)) for line in comment.splitlines())
    return "".join(f"# {line}".rstrip() + "\n" for line in lines) + tomlkit.dumps(styled(table))


def styled(value: Any) -> Any:
    """`value` as tomlkit should lay it out."""
    import tomlkit

    if isinstance(value, InlineTable):
        return tomlkit.value(f"{{ {', '.join(tomlkit.dumps(value).splitlines())} }}")
    if isinstance(value, Mapping):
        return {str(key): styled(inner) for key, inner in value.items() if inner is not None}
    if isinstance(value, list | tuple):
        items = [styled(item) for item in value]
        if len(repr(value)) < _WIDTH // 2 or isinstance(value[0], Mapping):
            return items
        array = tomlkit.array()
        for row in _rows(items):
            array.add_line(*row)
        array.add_line(indent="")
        return array
    if not isinstance(value, str | int | float):
        raise InputError(f"a TOML file cannot hold {value!r}. Use text, numbers, lists and dicts.")
    has_lines = isinstance(value, str) and "\n" in value and "\r" not in value
    return tomlkit.string(str(value), multiline=True) if has_lines else value


def _rows(items: Sequence[Any]) -> list[list[Any]]:
    """The lines of a long list. A barrier ends its line, so that each line of a schedule is one cluster."""
    rows: list[list[Any]] = []
    for item in items:
        if not rows or rows[-1][-1] == "barrier" or len(repr([*rows[-1], item])) > _WIDTH:
            rows.append([])
        rows[-1].append(item)
    return rows
