"""Asks LLVM's disassembler for every opcode. `python -m tests.isa.enumerate_opcodes` prints cusim/isa/opcodes.txt."""

import re
import struct
import subprocess
import textwrap
from collections import defaultdict
from collections.abc import Iterator

from cusim.isa.llvm import find_tool

HEADER = """\
# Every opcode of gfx942 and gfx950, as LLVM 22 disassembles them. Printed by `python -m tests.isa.enumerate_opcodes`.
# A group is: encoding, targets, the registers in each operand (0 for any), and then its opcodes.
"""
V0 = 0x100
SOURCES = (0, V0, V0 | V0 << 9, V0 | V0 << 9 | V0 << 18)


def candidates() -> Iterator[tuple[str, list[int]]]:
    """Every value of every opcode field, with each filling of the other fields that some opcode insists on."""
    yield from (("SOP2", [0x80000000 | code << 23]) for code in range(96))
    yield from (("SOPK", [0xB0000000 | code << 23] + [0] * (code == 20)) for code in range(29))
    yield from (("VOP2", [code << 25 | V0] + [0] * (code in (23, 24, 36, 37))) for code in range(62))
    yield from (("MTBUF", [0xE8000000 | code << 15, 0]) for code in range(16))
    for code in range(256):
        yield "SOP1", [0xBE800000 | code << 8]
        yield "VOPC", [0x7C000000 | code << 17 | V0]
        yield from (("VOP1", [0x7E000000 | code << 9 | source]) for source in (0, V0))
        yield from (("SMEM", [0xC0000000 | code << 18 | flag, 0]) for flag in (0, 1 << 17))
        yield from (("DS", [0xD8000000 | code << 17 | flag, 0]) for flag in (0, 1 << 16))
    for code in range(0x380):
        yield from (("VOP3", [0xD0000000 | code << 16, sources]) for sources in SOURCES)
    for code in range(128):
        yield "SOPC", [0xBF000000 | code << 16]
        yield "SOPP", [0xBF800000 | code << 16]
        yield "MUBUF", [0xE0000000 | code << 18, 0]
        for sources in SOURCES[1:]:
            yield "VOP3P", [0xD3800000 | code << 16, sources]
            yield "VOP3P", [0xD3804000 | code << 16, sources | 3 << 27]
        for segment in range(3):
            yield from (("FLAT", [0xDC000000 | code << 18 | segment << 14, base]) for base in (0, 0x7F << 16))
    for code in (0x2D, 0x2E):
        yield "VOP3PX2", [0xD3AC0000, SOURCES[2], 0xD3800800 | code << 16, SOURCES[3]]


def disassembled(target: str) -> Iterator[tuple[str, str, int]]:
    """The encoding, text and size of each candidate that is an instruction of `target`."""
    words = list(candidates())
    encodings = {code[0]: encoding for encoding, code in words}
    source = "\n".join(f"[{' '.join(map(hex, struct.pack(f'<{len(code)}I', *code)))}]" for _, code in words)
    command = [find_tool("llvm-mc"), "-triple=amdgcn-amd-amdhsa", f"-mcpu={target}", "--disassemble", "--show-encoding"]
    listing = subprocess.run(command, input=source, text=True, capture_output=True, check=False).stdout
    for text, encoded in re.findall(r"^\s*(\S.*?)\s*; encoding: \[(.*)\]", listing, re.MULTILINE):
        data = bytes(int(byte, 16) for byte in encoded.split(","))
        encoding = encodings.get(struct.unpack_from("<I", data)[0])
        if encoding and "/*" not in text:  # the disassembler remarks so on an operand that is not allowed
            yield encoding, text, len(data)


def widths(encoding: str, opcode: str, operands: str) -> str:
    """The registers in each operand of one disassembled instruction."""
    if opcode == "s_waitcnt":
        return "-"
    free = encoding in ("FLAT", "MUBUF", "MTBUF")  # the address takes 0, 1 or 2 registers
    counts = []
    for index, piece in enumerate(re.split(r",\s", re.sub(r"\(.*?\)", "", operands)) if operands else ()):
        word = piece.split()[0]
        if run := re.fullmatch(r"[sva]\[(\d+):(\d+)\]", word):
            count = int(run[2]) - int(run[1]) + 1
        else:
            count = 2 if word == "vcc" else 1 if re.fullmatch(r"[sva]\d+", word) else 0
        if word != "gds":
            counts.append(0 if free or (opcode.endswith("f8f6f4") and index in (1, 2)) else count)
    return ",".join(map(str, counts)) or "-"


def table() -> str:
    """The text of the opcode table."""
    shapes: dict[str, tuple[str, str]] = {}
    targets: dict[str, dict[str, None]] = defaultdict(dict)
    for target in ("gfx942", "gfx950"):
        for encoding, text, _ in disassembled(target):
            mnemonic, _, operands = text.partition(" ")
            opcode = re.sub(r"_e(32|64)$", "", mnemonic)
            targets[opcode][target] = None
            if opcode not in shapes or (shapes[opcode][0] == "VOP3" and encoding != "VOP3"):
                shapes[opcode] = encoding, widths(encoding, opcode, operands)
    groups = defaultdict(list)
    for opcode, (encoding, counts) in sorted(shapes.items()):
        groups[f"{encoding} {','.join(targets[opcode])} {counts}"].append(opcode)
    return HEADER + "".join(
        f"\n{title}\n{textwrap.fill(' '.join(opcodes), 120, initial_indent='  ', subsequent_indent='  ')}\n"
        for title, opcodes in sorted(groups.items())
    )


if __name__ == "__main__":
    print(table(), end="")
