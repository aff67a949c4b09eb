"""Decoding a kernel's statements, giving them addresses, and resolving its branches and labels."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from cusim import limits
from cusim.errors import InputError, MissingToolError
from cusim.isa.decode import UnknownOpcodeError, decode
from cusim.isa.expression import evaluate
from cusim.isa.functions import branch_destination, is_padding
from cusim.isa.instruction import Instruction, Kind, Operand
from cusim.isa.listing import ALIGNMENTS, Listing, Statement
from cusim.isa.long_branches import long_branches
from cusim.isa.raw_words import NOP_WORD, decode_words

_DEBUG_LABEL = re.compile(r"\.L(tmp|func_begin|func_end)\d+")  # a compiler makes them for debug information
_RELATIVE = re.compile(r"([\w.$]+)@rel32@(lo|hi)([-+]\d+)?")


@dataclass
class Layout:
    """The code of one kernel and of the functions that it may call."""

    listing: Listing
    target: str
    unknown_cost: int | None
    code: list[Instruction] = field(default_factory=list)
    indexes: dict[int, int] = field(default_factory=dict)  # from a statement to its first instruction
    assumptions: list[str] = field(default_factory=list)
    encoded_branches: dict[int, int] = field(default_factory=dict)  # their operands, where a disassembly shows them
    address: int = 0

    def add(self, span: range) -> None:
        """Append one function, without the filler after it."""
        statements, words = self.listing.statements, self._decoded_words(span)
        contents = [words[index] if index in words else [statements[index]] for index in span]
        last = next((each for some in reversed(contents) for each in reversed(some) if not is_padding(each)), None)
        ends = last is not None and last.text.startswith(("s_endpgm", "s_setpc", "s_branch"))
        # Code that runs off its end keeps the nops that were written as instructions, since they may be wait states.
        while contents and all(is_padding(each) and (ends or not last or each.text[0] == ".") for each in contents[-1]):
            contents.pop()
        while contents and ends and is_padding(contents[-1][-1]):
            contents[-1] = contents[-1][:-1]
        end = span.start + len(contents)
        for index, some in enumerate(contents, span.start):
            self.indexes[index] = len(self.code)
            for statement in some:
                for each in (statement,) if statement.text[0] != "." else self._filler(statement):
                    self._append(each)
        self._attach_labels(range(span.start, end))
        for index in range(end, span.stop + 1):
            self.indexes.setdefault(index, len(self.code))

    def branches(self, fragment: bool) -> dict[int, int]:
        """Where each direct branch goes. A fragment may leave out the place."""
        by_address = {instruction.address: index for index, instruction in enumerate(self.code)}
        branches: dict[int, int] = {}
        for index, instruction in enumerate(self.code):
            if instruction.kind != Kind.BRANCH or not instruction.operands or instruction.operands[-1].count:
                continue
            place = instruction.operands[-1]
            found = self._destination(place, index, by_address)
            if found is None and not fragment:
                message = f"'{instruction.text}' jumps to a place that is not in the kernel. Is the file cut short?"
                raise InputError(message, self.listing.file, instruction.line)
            if found is None:
                closes = index == len(self.code) - 1 and all(to > at for at, to in branches.items())
                found = 0 if closes else len(self.code)
                self.assumptions.append(
                    f"The branch on line {instruction.line} goes outside the file: "
                    f"it is taken to {'go back to the first line' if closes else 'leave the code'}."
                )
            branches[index] = found
        return dict(sorted((branches | long_branches(self.code, branches)).items()))

    def resolve_labels(self) -> None:
        """Give a value to each operand that names labels, as calls and long branches have."""
        addresses = {
            name: self.code[self.indexes[at]].address
            for name, at in self.listing.labels.items()
            if self.indexes.get(at, len(self.code)) < len(self.code)
        }
        for index, instruction in enumerate(self.code):
            if instruction.kind == Kind.SALU and any(_is_word(operand) for operand in instruction.operands):
                operands = (_resolved(operand, instruction.address, addresses) for operand in instruction.operands)
                self.code[index] = replace(instruction, operands=tuple(operands))

    def _attach_labels(self, span: range) -> None:
        for name, at in (*self.listing.labels.items(), *self.listing.local_labels):
            if at in span and (index := self.indexes[at]) < len(self.code) and not _DEBUG_LABEL.fullmatch(name):
                self.code[index] = replace(self.code[index], labels=(*self.code[index].labels, name))

    def _decoded_words(self, span: range) -> dict[int, list[Statement]]:
        try:
            return decode_words(self.listing, span, self.target)
        except MissingToolError:
            if self.unknown_cost is None:
                raise
            return {}

    def _append(self, statement: Statement) -> None:
        file = self.listing.file
        limits.require_within(len(self.code) + 1, limits.STATIC_INSTRUCTIONS, "instructions", file, statement.line)
        address = statement.address if statement.address >= 0 else self.address
        instruction = decode(
            statement.text,
            self.target,
            line=statement.line,
            address=address,
            source=statement.source,
            inlined_at=statement.inlined_at,
            file=file,
            unknown_cost=self.unknown_cost,
        )
        if statement.size and statement.size != instruction.size:
            instruction = replace(instruction, size=statement.size)
        if statement.word and instruction.kind is Kind.BRANCH:
            self.encoded_branches[len(self.code)] = int(statement.word, 16) & 0xFFFF
        self.code.append(instruction)
        self.address = address + instruction.size

    def _filler(self, statement: Statement) -> Iterable[Statement]:
        """The assembler fills gaps with s_nop, and a wave executes those that lie in its path."""
        name, *rest = statement.text.split(None, 1)
        numbers = [evaluate(part) for part in "".join(rest).split(",")] + [None, None]
        if name in ALIGNMENTS and numbers[0] is not None and numbers[0] >= 0:
            boundary = 1 << min(numbers[0], 32) if name.startswith(".p2") else max(numbers[0], 1)
            gap = -self.address % boundary
            return self._nops(0 if numbers[2] is not None and gap > numbers[2] else gap // 4, statement)
        if name == ".fill" and numbers[1:3] == [4, NOP_WORD]:
            return self._nops(numbers[0] or 0, statement)
        if self.unknown_cost is None:
            raise UnknownOpcodeError(
                f"'{statement.text[:60]}' is raw data that is no instruction of {self.target}. Use a newer "
                "disassembler, or accept it at a cost in cycles with --unknown-cost.",
                self.listing.file,
                statement.line,
            )
        return (statement,)

    def _nops(self, count: int, statement: Statement) -> list[Statement]:
        limits.require_within(count, limits.STATIC_INSTRUCTIONS, "instructions", self.listing.file, statement.line)
        return [Statement("s_nop 0", *statement[1:4])] * count

    def _destination(self, place: Operand, index: int, by_address: dict[int, int]) -> int | None:
        # A disassembler may name a place by one symbol and label it with another. 0xFFFF is left for the linker.
        if (distance := self.encoded_branches.get(index, 0xFFFF)) != 0xFFFF:
            return by_address.get(branch_destination(self.code[index].address, distance))
        if local := re.fullmatch(r"(\d+)([bf])", place.text):
            places = [
                self.indexes[at] for name, at in self.listing.local_labels if name == local[1] and at in self.indexes
            ]
            if local[2] == "b":
                return max((at for at in places if at <= index), default=None)
            return min((at for at in places if at > index), default=None)
        if isinstance(place.value, int):
            return by_address.get(branch_destination(self.code[index].address, place.value))
        return self.indexes.get(self.listing.labels.get(place.text.strip('"'), -1))


def _is_word(operand: Operand) -> bool:
    return operand.value is None and not operand.count


def _resolved(operand: Operand, address: int, labels: dict[str, int]) -> Operand:
    if not _is_word(operand):
        return operand
    if (relative := _RELATIVE.fullmatch(operand.text)) and relative[1] in labels:
        distance = labels[relative[1]] + int(relative[3] or 0) - (address + 4)  # from the literal itself
        value: int | None = distance >> 32 if relative[2] == "hi" else distance
    elif (value := evaluate(operand.text, labels)) is not None and "-" not in operand.text:
        value -= address + 4  # the assembler makes a label, unless another is taken from it, relative to the literal
    return operand if value is None else Operand(operand.text, value=value & 0xFFFFFFFF)
