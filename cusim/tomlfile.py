"""Versioned TOML files whose mistakes are reported with a line and a remedy."""

import re
import reprlib
import tomllib
import typing
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, reduce
from operator import getitem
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
_PASTED_SPACES = str.maketrans({"\u00a0": " ", "\u202f": " ", "\u200b": None, "\ufeff": None})
# The parser's complaint, what the line looks like, and the remedy. The first that fits is given.
_SYNTAX_REMEDIES = (
    ("", r"^\s*```", "Delete the ``` lines, which belong to Markdown."),
    ("", "^[^#]*[\u201c\u201d\u2018\u2019]", 'Replace the curly quotes with straight ones (").'),
    ("Cannot (overwrite|declare)", "", "This key or table is given twice. Keep one."),
    ("Unescaped|Invalid hex", r"\\", "Write a path with / in place of each backslash."),
    ("Unclosed array", "", "A comma is missing on this line or the one before, or a closing ] is."),
    ("", r"=\s*(True|False|TRUE|FALSE)\b", "Write true and false in small letters."),
    ("", r"=\s*\d{1,3}([, ]\d{3})+\s*(#|$)", "Write the number without separators."),
    ("", r"^[^#\"']*=\s*\d*[A-Za-z]", 'Text needs quotes, as in tile = "256x256x64".'),
    ("Expected '='", r"^\s*\w+\s*:", "Write key = value, with = and not a colon."),
    ("", "", "Check the quotes, commas and brackets here."),
)
# Keys at the top of a file that show what it is, and where such a file goes.
_KINDS = {
    "scenario": ({"roles"}, "Give it as the input, as in `cusim run FILE`."),
    "machine": ({"base", "issue"}, "Give it to --gpu."),
    "measurement": ({"runs"}, "Give it to `cusim validate --from`."),
    "readings": ({"readings"}, "Give it to `cusim calibrate --from`."),
}


@dataclass(frozen=True)
class TomlFile:
    """A parsed file. `data` is without the `format` key."""

    file: str
    text: str
    data: dict[str, Any]
    version: int = field(default=1, kw_only=True)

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
    text = text.translate(_PASTED_SPACES)
    try:
        data = tomllib.loads(text)
    except ValueError as error:  # TOMLDecodeError, or a number of more digits than Python converts
        raise _syntax_error(str(error), text, file) from None
    except RecursionError:
        raise InputError("not valid TOML: it is nested too deeply", file) from None
    document = TomlFile(file, text, data)
    if not data:
        raise InputError(f"is empty. A {what} file starts with `format = {newest}`.", file)
    if "format" not in data:
        raise InputError(f"has no format version. Add `format = {newest}` as its first line.", file, 1)
    version = data.pop("format")
    if type(version) is not int or version < 1:
        meant = version if version in map(str, range(1, newest)) else newest
        raise document.error(f"`format` must be a whole number, not {version!r}. Write `format = {meant}`.", "format")
    if version > newest:
        raise document.error(f"has {what} format {version}; this cusim reads up to {newest}. Upgrade cusim.", "format")
    kinds = [kind for kind, (keys, _) in _KINDS.items() if keys & data.keys()]
    if kinds and what in _KINDS and what not in kinds:
        raise InputError(f"is a {kinds[0]} file, not a {what} file. {_KINDS[kinds[0]][1]}", file)
    return TomlFile(file, text, data, version=version)


def _syntax_error(complaint: str, text: str, file: str) -> InputError:
    place = re.search(r" \(at (?:line (\d+), column \d+|end of document)\)", complaint)
    if not place:
        return InputError(f"not valid TOML: {complaint}", file)
    line = int(place[1]) if place[1] else text.rstrip().count("\n") + 1
    cause, shown = complaint[: place.start()], text.split("\n")[line - 1]
    remedy = next(each for said, seen, each in _SYNTAX_REMEDIES if re.match(said, cause) and re.search(seen, shown))
    return InputError(f"not valid TOML: {cause}. {remedy}", file, line)


def explain(data: Any, kind: type, error: msgspec.ValidationError) -> tuple[Keys, str]:
    """Where `data` fails to be a `kind`, and a sentence about it."""
    keys, cause, fields = _narrow(data, kind, str(error))
    name = ".".join(str(key) for key in keys)
    inside = f" in `{name}`" if name else ""
    if match := re.match(r"Object contains unknown field `(.*)`", cause, re.DOTALL):
        misplaced = keys and match[1] in getattr(kind, "__struct_fields__", ())
        hint = "Move it above the first [table]." if misplaced else suggestion(match[1], fields)
        return (*keys, match[1]), f"unknown key '{match[1]}'{inside}. {hint}"
    if match := re.match(r"Object missing required field `(.*)`", cause):
        return keys, f"the key '{match[1]}' is missing{inside}. Add it."
    cause = re.sub(r"`([a-z| ]+)`", _plain_types, cause)
    value = reduce(getitem, keys, data)
    if isinstance(value, str) and cause.endswith("got text"):
        cause += f" ({reprlib.repr(value)})"
    elif isinstance(value, int | float) and cause.startswith("Expected"):
        cause = f"{cause.partition(', got ')[0]}, got {reprlib.repr(value).lower()}"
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
        declared = {each.encode_name: each.type for each in msgspec.structs.fields(kind)}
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
