"""Making edits in the text of an assembly file. Every line that no edit is about stays as it is."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import count, takewhile

from cusim.errors import InputError
from cusim.isa.decode import decode
from cusim.isa.instruction import Instruction, Kind
from cusim.isa.kernel import Kernel
from cusim.isa.read import parse_kernel
from cusim.optimize.advice.edits import NOP, Edits, texts_by_index

_LABEL = r'(?:[\w.$@]+|"[^"]+")\s*:'
# A line is what comes before its statement (labels and comments), the statement, and the comment after it.
_LINE = re.compile(rf"((?:\s|{_LABEL}|/\*.*?\*/)*)(.*?)(\s*(?:;|//|/\*).*|\s*)")
_DISASSEMBLED = re.compile(r"//\s*[0-9a-fA-F]{8,16}:")
_WAIVER = re.compile(r"\s*(;|//|#).*\bcusim:")
_ALIGNMENT = re.compile(r"(?m)^[^;\n]*\.(p2|b)?align")
_SETTING_MACRO = re.compile(r"(?s)\.macro\b(?:(?!\.endm).)*?\n\s*(\.set\b|\.equ\b|[\w.$\\]+\s*=)")


class AssemblyText:
    """The text of a file, and the kernel that was read from it."""

    def __init__(self, text: str, kernel: Kernel, wanted: str | None, unknown_cost: int | None) -> None:
        """`wanted` and `unknown_cost` are those that the kernel was read with."""
        self.kernel, self._text, self._lines = kernel, text, text.split("\n")
        self._wanted, self._unknown_cost = wanted, unknown_cost

    @property
    def disassembled(self) -> bool:
        """Whether it is a disassembler's listing, which no assembler takes."""
        return bool(_DISASSEMBLED.search(self._lines[self.kernel.code[0].line - 1]))

    def spells(self, instruction: Instruction) -> bool:
        """Whether the instruction is written on its line, and does not come from a macro or a directive there."""
        return self._parts(instruction.line)[1].lower().split()[:1] == instruction.text.lower().split()[:1]

    def aligns_between(self, first: int, last: int) -> bool:
        """Whether an alignment directive lies on these lines."""
        return bool(_ALIGNMENT.search("\n".join(self._lines[first - 1 : last])))

    def label_line(self, index: int) -> tuple[str, int] | None:
        """The first label by which a branch names an instruction, and its line."""
        code = self.kernel.code
        named = {code[at].operands[-1].text for at, to in self.kernel.branches.items() if to == index}
        labels = [each for each in code[index].labels if named & {each, f"{each}b", f"{each}f"}]
        for line in range(code[index - 1].line + 1 if index else 1, code[index].line + 1):
            for label in labels:
                if re.match(rf"\s*{re.escape(label)}\s*:", self._lines[line - 1]):
                    return f"{label}:", line
        return None

    def edited(self, edits: Edits) -> tuple[str, Kernel]:
        """The file with these edits, and its kernel. An InputError if that kernel is not the one that they describe."""
        old, text, runs = self.kernel, self._edited_text(edits), texts_by_index(edits)
        new = parse_kernel(text, file=old.file, kernel=self._wanted, target=old.target, unknown_cost=self._unknown_cost)
        expected = [
            each if text is None else decode(text, old.target)
            for index, each in enumerate(old.code)
            for text in runs.get(index, [None])
        ]
        if _essence(new.code) != _essence(expected):
            raise InputError("a macro or a repeat would carry the edit to other instructions")
        return text, replace(old, code=new.code, branches=new.branches, entry=new.entry)

    def _edited_text(self, edits: Edits) -> str:
        """A macro's use that the edits reach into is written out."""
        code, runs = self.kernel.code, texts_by_index(edits)
        above: dict[int, list[str]] = defaultdict(list)  # by line: what goes before it and its labels
        for edit in edits:
            if edit.spot.label_of >= 0:
                above[edit.spot.line] += edit.texts
        if edits:
            self._refuse_fixed_distances()
            self._name_targets(runs, above)
        changed = {code[index].line: index for index in sorted(runs, reverse=True)}
        lines: list[str] = []
        for number, line in enumerate(self._lines, 1):
            if number in above:
                lines += (text if text.endswith(":") else self._indent(number) + text for text in above[number])
            if number in changed:
                self._rewrite(number, self._statements(changed[number], runs), lines)
            else:
                lines.append(line)
        return "\n".join(lines)

    def _parts(self, number: int) -> tuple[str, ...]:
        parts = _LINE.fullmatch(self._lines[number - 1])
        assert parts
        return parts.groups()

    def _indent(self, number: int) -> str:
        """That of the first instruction from a line on."""
        line = self._lines[next(each.line for each in self.kernel.code if each.line >= number) - 1]
        return "\t" if re.match(rf"\s*{_LABEL}", line) else line[: len(line) - len(line.lstrip())]

    def _statements(self, index: int, runs: Mapping[int, Sequence[str | None]]) -> list[str | None]:
        """What is to stand on the line of an instruction. None is the statement that stands there now."""
        code = self.kernel.code
        if self.spells(code[index]):
            return list(runs[index])
        if _SETTING_MACRO.search(self._text) and self._text.count(".amdhsa_kernel") > 1:
            raise InputError("its macros set symbols that its other kernels may use, so none is written out")
        first = next(at for at in range(index, -1, -1) if not at or code[at - 1].line != code[index].line)
        statements: list[str | None] = [f"; {self._parts(code[index].line)[1]}, written out"]
        for at in takewhile(lambda at: code[at].line == code[index].line, range(first, len(code))):
            statements += (f"{label}:" for label in code[at].labels if at > first or not self._defines(label))
            statements += (text or code[at].text for text in runs.get(at, [None]))
        return statements

    def _defines(self, label: str) -> bool:
        outside_macros = re.sub(r"(?s)\.macro\b.*?\.endm", "", self._text)
        return bool(re.search(rf"(?m)^\s*{re.escape(label)}\s*:", outside_macros))

    def _rewrite(self, number: int, statements: list[str | None], lines: list[str]) -> None:
        """Append a line with other statements. Its labels stay before the first, and its comment after the last."""
        before, old, comment = self._parts(number)
        indent = self._indent(number)
        new = [indent + (text or old) for text in statements] or [indent]
        if before.strip():
            new[0] = before + new[0].lstrip()
        new[-1] = (new[-1] + comment).rstrip() if not statements else new[-1] + comment
        # A waiver on a line of its own is for the next instruction, so it stays next to the one that it was for.
        waivers = [lines.pop() for _ in list(takewhile(_WAIVER.match, reversed(lines)))][::-1]
        lines += [*new[:-1], *waivers, *filter(None, new[-1:])]

    def _name_targets(self, runs: dict[int, list[str | None]], above: dict[int, list[str]]) -> None:
        """Give a label to each branch that counts dwords, since the edits change the distances."""
        code, names, labels = self.kernel.code, self._new_labels(), dict[int, str]()
        for at, to in self.kernel.branches.items():
            if isinstance(code[at].operands[-1].value, int) and to < len(code):
                if to not in labels:
                    labels[to] = next(names)
                    above[code[to].line].append(f"{labels[to]}:")
                branch = code[at].text.removesuffix(code[at].operands[-1].text) + labels[to]
                runs[at] = [text or branch for text in runs.get(at, [None])]

    def _new_labels(self) -> Iterator[str]:
        return (name for number in count() if (name := f".Ltarget{number}") not in self._text)

    def _refuse_fixed_distances(self) -> None:
        code = self.kernel.code
        for index, instruction in enumerate(code):
            following = code[index + 1 : index + 4] if instruction.opcode == "s_getpc_b64" else ()
            words = (each.text for step in following for each in step.operands if not each.count)
            if following and not any(re.search(r"(?<!\w)[A-Za-z_.]", word) for word in words):
                raise InputError(f"line {instruction.line} finds an address by a distance that an edit would change")


def _essence(code: Sequence[Instruction]) -> list[str]:
    """The instructions without padding, and without the places of branches, which may be named in other ways."""
    return [each.opcode if each.kind == Kind.BRANCH else each.text for each in code if each.text != NOP]
