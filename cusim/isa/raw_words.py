"""Instructions that a file gives as raw words, as in `.long 0xBF8A0000`. LLVM's disassembler says what they are."""

import struct
from bisect import bisect_right
from itertools import accumulate

from cusim.isa.disassembler import disassembled, run_disassembler
from cusim.isa.expression import evaluate
from cusim.isa.listing import Listing, Statement
from cusim.words import consecutive

NOP_WORD = 0xBF800000
_NOP = NOP_WORD.to_bytes(4, "little")
_GUARD = 4 * _NOP  # as long as any instruction, so that one which is cut short takes nothing from the next run
_VALUE_BYTES = {".byte": 1, ".short": 2, ".long": 4, ".int": 4, ".quad": 8}
_AMDGPU, _HSA = 224, 64  # ELF's numbers for the machine and the operating system
_ELF_FLAGS = {"gfx942": 0x4C, "gfx950": 0x4F}


def decode_words(listing: Listing, span: range, target: str) -> dict[int, list[Statement]]:
    """For each data directive in the span, the instructions that start in it. One that holds other data is left out."""
    statements = listing.statements
    data = {at: raw for at in span if statements[at].text[0] == "." and (raw := _emitted(statements[at].text))}
    if all(raw == _NOP * (len(raw) // 4) for raw in data.values()):  # filler needs no disassembler
        return {at: [Statement("s_nop 0", *statements[at][1:4])] * (len(raw) // 4) for at, raw in data.items()}
    # Neighbouring directives are one stream, since an instruction may go on in the next. None marks a gap.
    parts: list[tuple[int | None, bytes]] = []
    for run in consecutive(data):
        parts += [*((at, data[at]) for at in run), (None, bytes(-sum(len(data[at]) for at in run) % 4) + _GUARD)]
    starts = [0, *accumulate(len(raw) for _, raw in parts)]
    image = _object_file(b"".join(raw for _, raw in parts), target)
    text = run_disassembler(image, target, [], listing.file, "to read instructions that are given as numbers")
    found: dict[int, list[Statement]] = {at: [] for at in data}
    for each in disassembled(text, listing.file).statements:
        first, last = (bisect_right(starts, byte) - 1 for byte in (each.address, each.address + each.size - 1))
        if (at := parts[first][0]) not in found:
            continue
        if each.text[0] == "." or parts[last][0] is None:
            del found[at]
        else:
            found[at].append(Statement(each.text, *statements[at][1:4], size=each.size))
    return found


def _emitted(directive: str) -> bytes | None:
    """The bytes of a data directive; None for another directive, or if a value is no number."""
    name, *rest = directive.split(None, 1)
    if name not in _VALUE_BYTES or not rest:
        return None
    size, values = _VALUE_BYTES[name], [evaluate(part) for part in rest[0].split(",")]
    numbers = [value for value in values if value is not None]
    return b"".join((each % 256**size).to_bytes(size, "little") for each in numbers) if numbers == values else None


def _object_file(code: bytes, target: str) -> bytes:
    """The least ELF file that a disassembler takes: a header, the code, the sections' names and their table."""
    names = b"\0.text\0.strtab\0\0"
    table = 64 + len(code) + len(names) + -len(code) % 8
    identity = b"\x7fELF\2\1\1" + bytes([_HSA, 3])
    header = struct.pack("<16sHHIQQQI6H", identity, 1, _AMDGPU, 1, 0, 0, table, _ELF_FLAGS[target], 64, 0, 0, 64, 3, 2)
    sections = [(0, 0, 0, 0, 0, 0), (1, 1, 6, 0, 64, len(code)), (7, 3, 0, 0, 64 + len(code), len(names))]
    rows = b"".join(struct.pack("<IIQQQQ24x", *section) for section in sections)
    return (header + code + names).ljust(table, b"\0") + rows
