"""Code objects: their symbols, descriptors and metadata from the ELF file, and their code from LLVM's disassembler."""

import io
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import msgspec
import numpy as np
from elftools.common.exceptions import ELFError
from elftools.construct import ConstructError
from elftools.elf.elffile import ELFFile
from elftools.elf.sections import NoteSection, SymbolTableSection

from cusim.errors import InputError
from cusim.isa.bundle import unbundle
from cusim.isa.disassembler import disassembled, run_disassembler, with_callers
from cusim.isa.functions import CALLS, choose_kernel
from cusim.isa.listing import Listing
from cusim.isa.metadata import DESCRIPTOR_BYTES, Metadata, typed_metadata, unpack_descriptor
from cusim.isa.opcodes import require_target

_METADATA_NOTE = ("32", "NT_AMDGPU_METADATA")  # pyelftools gives the number of a type that it has no name for
# The low byte of the ELF flags, for targets that a user is likely to bring.
_TARGETS = {
    0x2C: "gfx900",
    0x2F: "gfx906",
    0x30: "gfx908",
    0x36: "gfx1030",
    0x3F: "gfx90a",
    0x41: "gfx1100",
    0x48: "gfx1200",
    0x4C: "gfx942",
    0x4E: "gfx1201",
    0x4F: "gfx950",
}
# What the parsers raise on sizes and offsets that make no sense.
_DAMAGE = (
    ELFError,
    ConstructError,
    msgspec.DecodeError,
    struct.error,
    ValueError,
    OverflowError,
    AssertionError,
    MemoryError,
    TypeError,
    RecursionError,
)


_SYMBOL = np.dtype([("name", "<u4"), ("info", "u1"), ("other", "u1"), ("section", "<u2"), ("value", "<u8"), ("", "V8")])
_OBJECT, _FUNCTION = 1, 2  # types of symbol
_MOST_RANGES = 4  # that are disassembled one by one


@dataclass(frozen=True)
class _CodeObject:
    data: bytes
    target: str
    functions: dict[str, int]  # addresses
    descriptors: dict[str, int]  # offsets in the file, by kernel
    metadata: bytes  # as MessagePack

    def span(self, name: str) -> tuple[int, int | None]:
        """The addresses of a function, up to the next one's."""
        start = self.functions[name]
        return start, min((address for address in self.functions.values() if address > start), default=None)


def disassemble(data: bytes, file: str, kernel: str | None, target: str | None) -> tuple[Listing, str]:
    """The listing and name of one kernel of a code object, a bundle, or a host program with bundles in it.

    Its lines count the kernel's instructions from 1.
    """
    parts = _parts(data, file)
    target = require_target([name for name, _ in parts], target, file)
    objects = [_open(content, file) for name, content in parts if name == target]
    owners = {name: each for each in objects for name in each.descriptors if name in each.functions}
    owners = owners or {name: each for each in objects for name in each.functions}
    name = choose_kernel(list(owners), kernel, file)
    owner = owners[name]

    listing = disassembled(_listing_text(owner, name, file), file, owner.functions[name])
    if any(statement.source for statement in listing.statements):
        listing.statements = with_callers(listing.statements, owner.data)
    # The disassembler prints only one of the symbols that share an address.
    indexes = {statement.address: index for index, statement in enumerate(listing.statements)}
    starts = {each: indexes[address] for each, address in owner.functions.items() if address in indexes}
    if name not in starts:
        raise InputError(f"the disassembler found no code for '{name}'. Is the file damaged?", file)
    listing.labels |= starts
    listing.functions = list(starts)
    with _reading(file):
        at = owner.descriptors.get(name)
        listing.descriptors = {} if at is None else {name: unpack_descriptor(owner.data[at : at + DESCRIPTOR_BYTES])}
        metadata = typed_metadata(msgspec.msgpack.decode(owner.metadata) if owner.metadata else {}, file)
    listing.metadata = Metadata(tuple(each for each in metadata.kernels if each.label == name))
    listing.target, listing.whole = target, True
    return listing, name


@contextmanager
def _reading(file: str) -> Iterator[None]:
    try:
        yield
    except _DAMAGE:
        raise InputError("is a damaged ELF file. Is it cut short?", file) from None


def _parts(data: bytes, file: str) -> list[tuple[str, bytes]]:
    """The target and content of each code object in a file."""
    if data.startswith(b"\x7fELF"):
        with _reading(file):
            elf = ELFFile(io.BytesIO(data))
            if elf["e_machine"] == "EM_AMDGPU":
                return [(_target(elf), data)]
            section = elf.get_section_by_name(".hip_fatbin")
            data = section.data() if section else b""
    if parts := list(unbundle(data, file)):
        return parts
    raise InputError("is a binary with no AMD GPU code in it. Give a .hsaco or the compiler's assembly.", file)


def _target(elf: ELFFile) -> str:
    machine = elf["e_flags"] & 0xFF
    return _TARGETS.get(machine, f"another AMD GPU (ELF machine {machine:#x})")


def _open(data: bytes, file: str) -> _CodeObject:
    functions, descriptors, metadata = {}, {}, b""
    with _reading(file):
        elf = ELFFile(io.BytesIO(data))
        sections = list(elf.iter_sections())
        for section in sections:
            if isinstance(section, NoteSection):
                for note in section.iter_notes():
                    if note["n_name"] == "AMDGPU" and str(note["n_type"]) in _METADATA_NOTE:
                        metadata = note["n_descdata"]
            elif isinstance(section, SymbolTableSection):
                for name, kind, home, address in _symbols(section, len(sections)):
                    if kind == _FUNCTION:
                        functions[name] = address
                    elif name.endswith(".kd"):
                        descriptors[name[:-3]] = sections[home]["sh_offset"] + address - sections[home]["sh_addr"]
        return _CodeObject(data, _target(elf), functions, descriptors, metadata)


def _symbols(table: SymbolTableSection, sections: int) -> Iterator[tuple[str, int, int, int]]:
    """The name, type, section and address of each function and object.

    A library has hundreds of labels for each of its kernels, which pyelftools would parse one by one.
    """
    rows, names = np.frombuffer(table.data(), _SYMBOL), table.stringtable.data()
    rows = rows[np.isin(rows["info"] & 15, (_OBJECT, _FUNCTION)) & (rows["section"] > 0) & (rows["section"] < sections)]
    for name, info, _, section, address, _ in rows.tolist():
        yield names[name : names.index(0, name)].decode(errors="replace"), info & 15, section, address


def _listing_text(code: _CodeObject, name: str, file: str) -> str:
    """The disassembly of one kernel and, if it calls any, of the functions that are no kernels."""

    def text_of(ranges: list[tuple[int, int | None]]) -> str:
        return run_disassembler(code.data, code.target, ranges, file, "to read a code object")

    text = text_of([code.span(name)])
    kernels = {code.functions.get(each) for each in (name, *code.descriptors)}
    called = {address: each for each, address in code.functions.items() if address not in kernels}
    if not called or not any(opcode in text for opcode in CALLS):
        return text
    spans = [code.span(called[address]) for address in sorted(called)[: _MOST_RANGES + 1]]
    return text + text_of(spans) if len(spans) <= _MOST_RANGES else text_of([])
