"""Versioned TOML files whose mistakes are reported with a line and a remedy."""

import re
import tomllib
import typing
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from cusim import limits
from cusim.errors import InputError, suggestion
from cusim.files import read_text

T = TypeVar("T")
Keys = tuple[str | int, ...]

_TOKEN = re.compile(
    r'#[^\n]*|"""(?:\\.|[^\\])*?"{3,5}|\'\'\'.*?\'{3,5}|"(?:\\.|[^"\\])*"|\'[^\']*\'|[\[\]{}=,.\n]|[^\s\[\]{}=,.#]+',
    re.DOTALL,
)
_TYPE_NAMES = {
    "int": "a whole number",
    "float": "a number",
    "str": "text",
    "bool": "true or false",
    "array": "a list",
    "object": "a table",
}


@dataclass(frozen=True)
class TomlFile:
    """A parsed file. `data` is without the `format` key."""

    file: str
    text: str
    data: dict[str, Any]

    @cached_property
    def _lines(self) -> dict[Keys, int]:
        return _Locator(self.text).locate()

    def line(self, *keys: str | int) -> int | None:
        """The line of a key or list item, or else of the nearest table around it."""
        return next((self._lines[keys[:n]] for n in range(len(keys), 0, -1) if keys[:n] in self._lines), None)

    def error(self, message: str, *keys: str | int) -> InputError:
        """An error placed at a key."""
        return InputError(message, self.file, self.line(*keys))

    def convert(self, data: object, kind: type[T], *keys: str | int) -> T:
        """`data`, which stands at `keys` in this file, as a msgspec type."""
        try:
            return msgspec.convert(data, kind)
        except msgspec.ValidationError as error:
            where, message = explain(data, kind, error)
            raise self.error(message, *keys, *where) from None


def read_toml(path: Path, what: str, newest: int = 1) -> TomlFile:
    """A `what` ("scenario", "machine") file of format `newest` or older."""
    return parse_toml(read_text(path, limits.TOML_BYTES), str(path), what, newest)


def parse_toml(text: str, file: str, what: str, newest: int = 1) -> TomlFile:
    """As read_toml, for text that is already in memory."""
    try:
        data = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        place = re.search(r" \(at (?:line (\d+), column \d+|end of document)\)", str(error))
        line = int(place[1]) if place and place[1] else text.rstrip().count("\n") + 1
        cause = str(error)[: place.start()] if place else str(error)
        raise InputError(f"not valid TOML: {cause}. Check the quotes, commas and brackets here.", file, line) from None
    except RecursionError:
        raise InputError("not valid TOML: it is nested too deeply", file) from None
    document = TomlFile(file, text, data)
    if not data:
        raise InputError(f"is empty. A {what} file starts with `format = {newest}`.", file)
    if "format" not in data:
        raise InputError(f"has no format version. Add `format = {newest}` as its first line.", file, 1)
    version = data.pop("format")
    if type(version) is not int or version < 1:
        raise document.error(f"`format` must be a whole number, not {version!r}. Write `format = {newest}`.", "format")
    if version > newest:
        raise document.error(f"has {what} format {version}; this cusim reads up to {newest}. Upgrade cusim.", "format")
    return document


def explain(data: object, kind: type, error: msgspec.ValidationError) -> tuple[Keys, str]:
    """Where `data` fails to be a `kind`, and a sentence about it."""
    keys, cause, fields = _narrow(data, kind, str(error))
    name = ".".join(str(key) for key in keys)
    inside = f" in `{name}`" if name else ""
    if match := re.match(r"Object contains unknown field `(.*)`", cause, re.DOTALL):
        return (*keys, match[1]), f"unknown key '{match[1]}'{inside}. {suggestion(match[1], fields)}"
    if match := re.match(r"Object missing required field `(.*)`", cause):
        return keys, f"the key '{match[1]}' is missing{inside}. Add it."
    cause = re.sub(r"`([a-z| ]+)`", _plain_types, cause)
    return keys, f"`{name}`: {cause[0].lower()}{cause[1:]}."


def _plain_types(match: re.Match[str]) -> str:
    return " or ".join(_TYPE_NAMES.get(name, name) for name in match[1].split(" | ") if name != "null")


def _narrow(data: Any, kind: Any, cause: str) -> tuple[Keys, str, Sequence[str]]:
    """Descend to the innermost part that fails. msgspec's own path leaves out the keys of a dict."""
    parts: list[tuple[str | int, Any, Any]] = []
    fields: list[str] = []
    arguments = typing.get_args(kind)
    if typing.get_origin(kind) is typing.Annotated:
        return _narrow(data, arguments[0], cause)
    if isinstance(kind, type) and issubclass(kind, msgspec.Struct) and isinstance(data, Mapping):
        declared = {field.encode_name: field.type for field in msgspec.structs.fields(kind)}
        fields = list(declared)
        if unknown := [key for key in data if key not in declared]:
            return (), f"Object contains unknown field `{unknown[0]}`", fields
        parts = [(key, value, declared[key]) for key, value in data.items()]
    elif typing.get_origin(kind) in (dict, Mapping) and isinstance(data, Mapping):
        parts = [(key, value, arguments[1]) for key, value in data.items()]
    elif typing.get_origin(kind) in (list, tuple) and isinstance(data, list):
        if len(arguments) == 1 or arguments[1] is ...:
            parts = [(index, value, arguments[0]) for index, value in enumerate(data)]
    elif len(arguments) == 2 and type(None) in arguments:
        return _narrow(data, next(each for each in arguments if each is not type(None)), cause)
    for key, value, part in parts:
        try:
            msgspec.convert(value, part)
        except msgspec.ValidationError as error:
            keys, cause, fields_inside = _narrow(value, part, str(error))
            return (key, *keys), cause, fields_inside
    return (), cause.split(" - at `$")[0], fields


class _Locator:
    """Finds the line of every key and list item in text that is known to be valid TOML."""

    def __init__(self, text: str) -> None:
        self.tokens: list[tuple[str, int]] = []
        line = 1
        for token in _TOKEN.findall(text + "\n"):
            if not token.startswith("#"):
                self.tokens.append((token, line))
            line += token.count("\n")
        self.tokens.reverse()
        self.lines: dict[Keys, int] = {}

    def locate(self) -> dict[Keys, int]:
        table: Keys = ()
        lengths: dict[Keys, int] = {}
        while self.tokens:
            token, line = self.tokens[-1]
            if token in ("\n", "]"):
                self.tokens.pop()
            elif token != "[":
                self._pair(table)
            else:
                self.tokens.pop()
                is_list = self.tokens[-1][0] == "[" and bool(self.tokens.pop())
                names, table = self._names("]"), ()
                for count, name in enumerate(names, 1):
                    table = (*table, name)
                    self.lines.setdefault(table, line)
                    if is_list and count == len(names):
                        lengths[table] = lengths.get(table, 0) + 1
                    if table in lengths:
                        table = (*table, lengths[table] - 1)
                self.lines[table] = line
        return self.lines

    def _names(self, end: str) -> list[str]:
        names = []
        while (token := self.tokens.pop()[0]) != end:
            if token != ".":
                names.append(token.strip("\"'"))
        return names

    def _pair(self, table: Keys) -> None:
        line = self.tokens[-1][1]
        for name in self._names("="):
            table = (*table, name)
            self.lines.setdefault(table, line)
        self._value(table)

    def _value(self, keys: Keys) -> None:
        opener = self.tokens.pop()[0]
        if opener not in ("[", "{"):
            while self.tokens[-1][0] not in (",", "]", "}", "\n"):
                self.tokens.pop()
            return
        index = 0
        while self.tokens[-1][0] not in ("]", "}"):
            if self.tokens[-1][0] in (",", "\n"):
                self.tokens.pop()
            elif opener == "{":
                self._pair(keys)
            else:
                self.lines[(*keys, index)] = self.tokens[-1][1]
                self._value((*keys, index))
                index += 1
        self.tokens.pop()
