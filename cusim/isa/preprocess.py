"""The assembler's first pass: comments, symbols, macros, repeats and conditions."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from cusim import limits
from cusim.errors import InputError
from cusim.isa.expression import evaluate

_BLOCK_COMMENT = re.compile(r'"(?:[^"\\\n]|\\.)*"|(?:;|//|^[ \t]*#).*|(/\*(?s:.*?)(?:\*/|\Z))', re.MULTILINE)
_CODE = re.compile(r'(?:[^";/]+|"(?:[^"\\]|\\.)*"?|/(?!/))*')
_LABEL = re.compile(r'([\w.$@]+|"[^"]+"|<[^<>]+>)\s*:(?!:)\s*')
_ASSIGNMENT = re.compile(r"\.(?:set|equ|equiv)\s+([\w.$]+)\s*,(.*)|([\w.$]+)\s*=(?!=)(.*)")
_NAME = re.compile(r"(?<![\w.$@])(?!offset\d?:)[A-Za-z_.$][\w.$]*")
_PARAMETER = re.compile(r"\\(\w+|@|\(\))")
_OPENERS = {".macro": ".endm", ".rept": ".endr", ".rep": ".endr", ".irp": ".endr"}
_COMPARISONS = {".ifeq": "==", ".ifne": "!=", ".ifgt": ">", ".ifge": ">=", ".iflt": "<", ".ifle": "<="}


class Line(NamedTuple):
    """A label with its colon, a directive or an instruction; or nothing, for a line that is only a comment."""

    number: int
    text: str
    comment: str = ""


def preprocess(text: str, file: object) -> Iterator[Line]:
    """The statements of a file with everything expanded. What a macro makes has the line of its use."""
    return _Expansion(file).expand(iter(_split(text, file)), 0)


def _split(text: str, file: object) -> Iterator[Line]:
    def blank(match: re.Match[str]) -> str:
        if match[1] and not match[1].endswith("*/"):
            raise InputError("this /* comment never ends", file, text.count("\n", 0, match.start()) + 1)
        return " " + "\n" * match[1].count("\n") if match[1] else match[0]

    for number, line in enumerate((_BLOCK_COMMENT.sub(blank, text) if "/*" in text else text).split("\n"), 1):
        line = line.strip()
        if not line or line[0] == "#":
            continue
        code = _CODE.match(line)
        end = code.end() if code else 0
        statement, comment = line[:end].rstrip(), line[end:]
        while ":" in statement and (label := _LABEL.match(statement)):
            yield Line(number, label[1] + ":")
            statement = statement[label.end() :]
        if statement or comment:
            yield Line(number, statement, comment)


@dataclass
class _Expansion:
    file: object
    symbols: dict[str, int] = field(default_factory=dict)
    macros: dict[str, tuple[dict[str, str], list[Line]]] = field(default_factory=dict)  # parameters' defaults, body
    expanded_lines: int = 0  # that macros and repeats have produced
    macro_uses: int = 0  # the value of \@

    def expand(self, lines: Iterator[Line], depth: int) -> Iterator[Line]:
        for line in lines:
            word = _first_word(line)
            limits.require_within(depth, limits.NESTING, "levels of macros and repeats", self.file, line.number)
            if word in self.macros:
                yield from self._use(word, line, depth)
            elif word[:1] != "." and "=" not in line.text:
                yield self._substituted(line) if self.symbols and word[-1:] != ":" else line
            elif assignment := _ASSIGNMENT.fullmatch(line.text):
                self._assign(assignment[1] or assignment[3], assignment[2] or assignment[4] or "")
            elif word == ".macro":
                self._define(line, self._block(line, lines))
            elif word in _OPENERS:
                yield from self._repeat(line, self._block(line, lines), depth)
            elif word.startswith(".if") and word[-1] != ":":
                yield from self.expand(iter(self._chosen(line, lines)), depth + 1)
            elif word == ".include":
                raise InputError(
                    "cannot follow .include. Assemble it and give the code object.", self.file, line.number
                )
            else:
                yield self._substituted(line, after=len(word)) if word.startswith(".amdhsa_") else line

    def _assign(self, name: str, expression: str) -> None:
        if (value := evaluate(expression, self.symbols)) is None:
            self.symbols.pop(name, None)
        else:
            self.symbols[name] = value

    def _substituted(self, line: Line, after: int | None = None) -> Line:
        after = len(_first_word(line)) if after is None else after
        rest = _NAME.sub(lambda name: str(self.symbols.get(name[0], name[0])), line.text[after:])
        return Line(line.number, line.text[:after] + rest, line.comment)

    def _number(self, expression: str, line: Line) -> int:
        if (value := evaluate(expression, self.symbols)) is None:
            raise InputError(f"cannot work out '{line.text[:80]}'. Is a symbol undefined?", self.file, line.number)
        return value

    def _block(self, opener: Line, lines: Iterator[Line]) -> list[Line]:
        """The lines up to the directive that closes `opener`."""
        closer, level = _closer(_first_word(opener)), 1
        body: list[Line] = []
        for line in lines:
            word = _first_word(line).replace(".endmacro", ".endm")
            level += (_closer(word) == closer) - (word == closer)
            if not level:
                return body
            body.append(line)
        raise InputError(
            f"this {_first_word(opener)} has no {closer}. Is the file cut short?", self.file, opener.number
        )

    def _chosen(self, opener: Line, lines: Iterator[Line]) -> list[Line]:
        """The arm of an .if that holds."""
        arms: list[tuple[Line, list[Line]]] = [(opener, [])]
        level = 0
        for line in self._block(opener, lines):
            word = _first_word(line)
            level += (_closer(word) == ".endif") - (word == ".endif")
            if not level and word in (".else", ".elseif"):
                arms.append((line, []))
            else:
                arms[-1][1].append(line)
        return next((body for test, body in arms if self._holds(test)), [])

    def _holds(self, test: Line) -> bool:
        word = _first_word(test)
        rest = test.text[len(word) :].strip()
        if word in (".ifdef", ".ifndef"):
            return (rest in self.symbols) == (word == ".ifdef")
        if word in (".ifb", ".ifnb"):
            return (not rest) == (word == ".ifb")
        if word in (".ifc", ".ifnc"):
            return (len({part.strip() for part in rest.split(",")}) == 1) == (word == ".ifc")
        return word == ".else" or bool(self._number(f"({rest}) {_COMPARISONS.get(word, '!=')} 0", test))

    def _define(self, line: Line, body: list[Line]) -> None:
        words = re.sub(r"\s*=\s*", "=", line.text).replace(",", " ").split()[1:]
        if not words:
            raise InputError("this .macro has no name", self.file, line.number)
        parameters = (word.partition("=") for word in words[1:])
        self.macros[words[0]] = {name.partition(":")[0]: default for name, _, default in parameters}, body

    def _use(self, name: str, line: Line, depth: int) -> Iterator[Line]:
        defaults, body = self.macros[name]
        rest = re.sub(r"\s*([-+*/=])\s+|\s+([+*/=])", r"\1\2", line.text[len(name) :])
        values = {**defaults, "@": str(self.macro_uses)}
        self.macro_uses += 1
        for parameter, argument in zip(defaults, re.findall(r'"[^"]*"|(?:[^\s,\[]|\[[^\]]*\])+', rest), strict=False):
            key, equals, value = argument.partition("=")
            values.update({key: value} if equals and key in defaults else {parameter: argument.strip('"')})
        yield from self._instantiate([inner._replace(number=line.number) for inner in body], values, line, depth)

    def _repeat(self, line: Line, body: list[Line], depth: int) -> Iterator[Line]:
        word = _first_word(line)
        rest = line.text[len(word) :]
        if word == ".irp":
            name, *values = rest.replace(",", " ").split() or [""]
            for value in values:
                yield from self._instantiate(body, {name: value}, line, depth)
        else:
            count = self._number(rest, line)
            self._require_room(count * max(len(body), 1), line)
            for _ in range(count):
                yield from self._instantiate(body, {}, line, depth)

    def _require_room(self, lines: int, line: Line) -> None:
        what = "lines from macros and repeats"
        limits.require_within(self.expanded_lines + lines, limits.EXPANDED_LINES, what, self.file, line.number)

    def _instantiate(self, body: list[Line], values: dict[str, str], use: Line, depth: int) -> Iterator[Line]:
        def fill(parameter: re.Match[str]) -> str:
            return "" if parameter[1] == "()" else values.get(parameter[1], parameter[0])

        if values:
            texts = ((line.number, _PARAMETER.sub(fill, line.text)) for line in body)
            body = [part._replace(number=number) for number, text in texts for part in _split(text, self.file)]
        cost = 1 + sum(1 + len(line.text) // 100 for line in body)  # an argument can double at each level
        self._require_room(cost, use)
        self.expanded_lines += cost
        yield from self.expand(iter(body), depth + 1)


def _first_word(line: Line) -> str:
    return line.text.split(None, 1)[0] if line.text else ""


def _closer(word: str) -> str | None:
    return ".endif" if word.startswith(".if") and word[-1] != ":" else _OPENERS.get(word)
