"""A machine as the text of a machine file that needs no other."""

import json
from collections.abc import Iterator
from typing import Any

import msgspec

from cusim.machine.description import Machine

_WIDTH = 100


def machine_text(machine: Machine, comment: str) -> str:
    """A file that loads as `machine`, with each number's unit, basis and source."""
    heading = [f"# {''.join(filter(str.isprintable, line))}" for line in comment.split("\n")]
    return "\n".join([*heading, "format = 1", *_table(machine, (), machine), ""])


def _table(table: Any, path: tuple[str, ...], machine: Machine) -> Iterator[str]:
    if isinstance(table, msgspec.Struct):
        # A mechanism that is off, and that nothing vouches for, is left out.
        fields = [field for field in msgspec.structs.fields(table) if field.name != "provenance"]
        table = {
            field.name: value
            for field in fields
            if (value := getattr(table, field.name)) != field.default or _name(path, field.name) in machine.provenance
        }
    inner = {key: value for key, value in table.items() if isinstance(value, dict | msgspec.Struct)}
    if path and len(inner) < len(table):
        yield from ("", f"[{'.'.join(map(_key, path))}]")
    for key, value in table.items():
        if key not in inner:
            text = _value(value)
            if note := machine.provenance.get(_name(path, key)):
                notes = ", ".join(f"{name} = {_value(said)}" for name, said in msgspec.structs.asdict(note).items())
                text = f"{{ value = {text}, {notes} }}"
            elif len(text) > _WIDTH and isinstance(value, tuple):
                text = "[\n" + "".join(f"    {_value(item)},\n" for item in value) + "]"
            yield f"{_key(key)} = {text}"
    for key, value in inner.items():
        yield from _table(value, (*path, key), machine)


def _name(path: tuple[str, ...], key: str) -> str:
    return ".".join((*path, key))


def _key(key: str) -> str:
    return key if key.isascii() and key.isidentifier() else _value(key)


def _value(value: object) -> str:
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
