"""Code objects: their symbols, descriptors and metadata from the ELF file, and their code from LLVM's disassembler."""

import io
import struct
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import msgspec
from elftools.common.exceptions import ELFError
from elftools.construct import ConstructError
from elftools.elf.elffile import ELFFile
from elftools.elf.sections import NoteSection, SymbolTableSection

from cusim import limits
from cusim.errors import InputError, MissingToolError
from cusim.isa.bundle import unbundle
from cusim.isa.functions import choose_kernel
from cusim.isa.listing import Listing, parse_listing
from cusim.isa.llvm import find_tool, installed_tools, run_tool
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


@dataclass(frozen=True)
class _CodeObject:
    data: bytes
    target: str
    functions: dict[str, int]  # addresses
    descriptors: dict[str, dict[str, int]]
    metadata: Metadata


def disassemble(data: bytes, file: str, kernel: str | None, target: str | None) -> tuple[Listing, str]:
    """The listing and name of one kernel of a code object, a bundle, or a host program with bundles in it.

    Its lines count the kernel's instructions from 1.
    """
    parts = _parts(data, file)
    target = require_target([name for name, _ in parts], target, file)
    objects = [_open(content, file) for name, content in parts if name == target]
    owners = {name: each for each in objects for name in each.descriptors if name in each.functions}
    name = choose_kernel(list(owners), kernel, file)
    owner = owners[name]

    listing = parse_listing(_listing_text(owner, name, file), file)
    if name not in listing.labels:
        raise InputError(f"the disassembler found no code for '{name}'. Is the file damaged?", file)
    first = listing.labels[name]
    count = len(listing.statements)
    listing.statements = [each._replace(line=(at - first) % count + 1) for at, each in enumerate(listing.statements)]
    listing.functions = [each for each in owner.functions if each in listing.labels]
    listing.descriptors = {each: owner.descriptors[each] for each in listing.functions if each in owner.descriptors}
    listing.metadata = Metadata(tuple(each for each in owner.metadata.kernels if each.label == name))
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
    functions, descriptors, document = {}, {}, {}
    with _reading(file):
        elf = ELFFile(io.BytesIO(data))
        for section in elf.iter_sections():
            if isinstance(section, NoteSection):
                for note in section.iter_notes():
                    if note["n_name"] == "AMDGPU" and str(note["n_type"]) in _METADATA_NOTE:
                        document = msgspec.msgpack.decode(note["n_descdata"])
            elif isinstance(section, SymbolTableSection):
                for symbol in section.iter_symbols():
                    if symbol["st_info"]["type"] == "STT_FUNC" and isinstance(symbol["st_shndx"], int):
                        functions[symbol.name] = symbol["st_value"]
                    elif symbol.name.endswith(".kd") and isinstance(symbol["st_shndx"], int):
                        home = elf.get_section(symbol["st_shndx"])
                        at = home["sh_offset"] + symbol["st_value"] - home["sh_addr"]
                        descriptors[symbol.name[:-3]] = unpack_descriptor(data[at : at + DESCRIPTOR_BYTES])
        return _CodeObject(data, _target(elf), functions, descriptors, typed_metadata(document, file))


def _listing_text(code: _CodeObject, name: str, file: str) -> str:
    """The disassembly of one kernel, or of everything if that kernel calls functions."""
    start = code.functions[name]
    bounds = [f"--start-address={start}"]
    if later := [address for address in code.functions.values() if address > start]:
        bounds.append(f"--stop-address={min(later)}")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "code.hsaco")
        path.write_bytes(code.data)
        text = _objdump(path, code.target, bounds, file)
        return _objdump(path, code.target, [], file) if "s_swappc_b64" in text else text


def _objdump(path: Path, target: str, options: list[str], file: str) -> str:
    """The output of the first disassembler that knows the target."""
    find_tool("llvm-objdump", "to read a code object")
    for tool in installed_tools("llvm-objdump"):
        done = run_tool([tool, "-d", "-l", "-z", f"--mcpu={target}", *options, str(path)], limits.DISASSEMBLY_SECONDS)
        too_old = "not a recognized processor" in done.stderr or "target" in done.stderr.partition("error:")[2]
        if too_old or done.returncode < 0:
            continue
        if done.returncode:
            raise InputError(f"llvm-objdump cannot read it: {done.stderr.strip().rpartition(': ')[2][:200]}", file)
        return done.stdout
    raise MissingToolError(
        f"no llvm-objdump here can disassemble {target}. Install ROCm or LLVM 20 or later, or give the assembly."
    )
