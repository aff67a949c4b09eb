"""Assembly text or a disassembly, sorted into code, labels and what it says about its kernels."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from cusim import limits
from cusim.errors import InputError
from cusim.isa.expression import evaluate
from cusim.isa.metadata import Metadata, parse_metadata
from cusim.isa.preprocess import Line, preprocess

ALIGNMENTS = (".p2align", ".p2alignl", ".p2alignw", ".align", ".balign")
DATA = (".fill", ".long", ".int", ".byte", ".short", ".quad", ".zero", ".space", ".skip")

_METADATA = re.compile(r"^[ \t]*\.amdgpu_metadata\b(.*?)(^[ \t]*\.end_amdgpu_metadata\b|\Z)", re.MULTILINE | re.DOTALL)
_SYMBOL = re.compile(r"([0-9a-fA-F]{8,16}) <(.+)>:")
_ENCODED = re.compile(r"//\s*([0-9a-fA-F]{8,16}):((?: [0-9a-fA-F]{8}\b)*)")
_SOURCE = re.compile(r"; (\S.*):(\d+)")
_CALLER = re.compile(r"@\[ (.+?:\d+)(?::\d+)? (?=@\[|])")  # in the comment of a .loc, from the innermost
_HEADER = re.compile(r"(?m)^.*[ \t]file format elf64-amdgpu[ \t]*$")
_TARGET = re.compile(r"\bgfx[\w-]*")


class Statement(NamedTuple):
    """An instruction, or a directive that puts bytes among them."""

    text: str
    line: int
    source: str
    inlined_at: str = ""  # as in Instruction
    address: int = -1  # where a disassembly gives it
    size: int = 0
    word: str = ""  # the first of its encoding, in hexadecimal


@dataclass
class Listing:
    """The content of one file. Nothing is decoded yet."""

    file: str
    statements: list[Statement] = field(default_factory=list)
    labels: dict[str, int] = field(default_factory=dict)  # the index of the statement that follows
    local_labels: list[tuple[str, int]] = field(default_factory=list)  # `1:` may be defined many times
    functions: list[str] = field(default_factory=list)  # declared as such
    descriptors: dict[str, dict[str, int]] = field(default_factory=dict)  # by kernel, without the prefix .amdhsa_
    metadata: Metadata | None = None
    target: str = ""
    whole: bool = False  # it is a compiler's or disassembler's whole output, so an early end means truncation


def parse_listing(text: str, file: str) -> Listing:
    """Classify the lines of a file as code, labels and directives."""
    listing = Listing(file)
    if block := _METADATA.search(text):
        first_line = text.count("\n", 0, block.start()) + 1
        if not block[2]:
            raise InputError("the metadata has no .end_amdgpu_metadata. Is the file cut short?", file, first_line)
        listing.metadata = parse_metadata(block[1], file, first_line)
        text = text[: block.start()] + "\n" * block[0].count("\n") + text[block.end() :]
    # A disassembly's first line holds a file name, which may have anything in it.
    text, headers = _HEADER.subn("", text) if "elf64-amdgpu" in text else (text, 0)
    classifier = _LineClassifier(listing)
    for line in preprocess(text, file):
        classifier.take(line)
    if classifier.descriptor is not None:
        raise InputError("an .amdhsa_kernel block has no end. Is the file cut short?", file)
    if listing.target and listing.metadata is None and "; -- Begin function" in text:
        raise InputError(
            "is a compiler's output but ends before its metadata, so it is cut short. Compile it again, "
            "or remove the .amdgcn_target line to read what is there.",
            file,
        )
    if listing.metadata and not listing.target:
        listing.target = target_name(listing.metadata.target)
    listing.whole = bool(headers or listing.descriptors or listing.metadata or (listing.target and listing.functions))
    return listing


def target_name(triple: str) -> str:
    """gfx942 from amdgcn-amd-amdhsa--gfx942:sramecc+:xnack-."""
    match = _TARGET.search(triple)
    return match[0] if match else ""


@dataclass
class _LineClassifier:
    listing: Listing
    in_code: bool = True
    earlier_sections: list[bool] = field(default_factory=list)
    descriptor: dict[str, int] | None = None  # the open .amdhsa_kernel block
    source_files: dict[str, str] = field(default_factory=dict)
    source: str = ""
    inlined_at: str = ""
    disassembled: bool = False

    def take(self, line: Line) -> None:
        text = line.text
        if not text:
            if self.disassembled:
                self.source = source_line(line.comment) or self.source
        elif text[-1] == ":":
            self._label(line)
        elif text[0] == ".":
            self._directive(line)
        elif self.in_code:
            self._code(line)

    def _label(self, line: Line) -> None:
        name, listing = line.text[:-1].strip('"<>'), self.listing
        if line.text.startswith("Disassembly of section "):
            self.in_code = ".text" in line.text
            return
        if symbol := _SYMBOL.fullmatch(line.text):
            name, self.disassembled = symbol[2], True
        elif " " in name and line.text[0] not in '"<':
            self._code(line)
            return
        if not self.in_code:
            return
        if name.isdigit():
            listing.local_labels.append((name, len(listing.statements)))
        elif name in listing.labels and not symbol:
            raise InputError(f"the label '{name}' is defined twice", listing.file, line.number)
        else:
            listing.labels[name] = len(listing.statements)

    def _code(self, line: Line) -> None:
        statements = self.listing.statements
        limits.require_within(len(statements), limits.EXPANDED_LINES, "instructions", self.listing.file, line.number)
        encoded = _ENCODED.match(line.comment)
        place = (int(encoded[1], 16), 4 * len(encoded[2].split()), encoded[2][1:9]) if encoded else ()
        statements.append(Statement(line.text, line.number, self.source, self.inlined_at, *place))

    def _directive(self, line: Line) -> None:
        name, *rest = line.text.split(None, 1)
        value = rest[0] if rest else ""
        if name == ".loc":
            number, row, *_ = [*value.split(), "", ""]
            known = number in self.source_files and row != "0"
            self.source = f"{self.source_files[number]}:{row}" if known else ""
            callers = _CALLER.findall(line.comment)
            self.inlined_at = _base_name(callers[-1]) if callers and known else ""
        elif name == ".file" and (names := re.findall(r'"([^"]*)"', value.partition(" source ")[0])):
            self.source_files[value.split()[0]] = _base_name(names[-1])
        elif name in ALIGNMENTS or name in DATA:
            if self.in_code:
                self._code(line)
        elif name.startswith(".amdhsa_") or name == ".end_amdhsa_kernel":
            self._descriptor(name.removeprefix(".amdhsa_"), value)
        elif name == ".amdgcn_target":
            self.listing.target = target_name(value)
        elif name == ".type" and value.endswith("function") and self.in_code:
            self.listing.functions.append(value.rpartition(",")[0].strip(' \t"'))
        elif name in (".previous", ".popsection"):
            self.in_code = self.earlier_sections.pop() if self.earlier_sections else True
        elif name in (".text", ".data", ".rodata", ".bss", ".section", ".pushsection"):
            self.earlier_sections.append(self.in_code)
            self.in_code = name == ".text" or value.lstrip('"').startswith(".text")

    def _descriptor(self, key: str, value: str) -> None:
        if key == "kernel":
            self.descriptor = self.listing.descriptors[value.strip('"')] = {}
        elif key == ".end_amdhsa_kernel":
            self.descriptor = None
        elif self.descriptor is not None and (number := evaluate(value)) is not None and number >= 0:
            self.descriptor[key] = number


def source_line(comment: str) -> str:
    """Such as "gemm.hip:41", from a comment of `llvm-objdump -l`; empty for any other."""
    place = _SOURCE.fullmatch(comment)
    return f"{_base_name(place[1])}:{place[2]}" if place else ""


def _base_name(path: str) -> str:
    return re.split(r"[/\\]", path)[-1]
