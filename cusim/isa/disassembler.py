"""Running llvm-objdump, and reading what it prints."""

import re
import tempfile
from collections.abc import Sequence
from pathlib import Path

from cusim import limits
from cusim.errors import InputError, MissingToolError
from cusim.isa.listing import Listing, Statement, source_line
from cusim.isa.llvm import find_tool, installed_tools, run_tool

_SYMBOL = re.compile(r"[0-9a-f]{8,16} <(.+)>:")


def run_disassembler(image: bytes, target: str, ranges: Sequence[tuple[int, int | None]], file: str, why: str) -> str:
    """The listing of these ranges of addresses in an ELF file, or of all, from the first tool that knows the target.

    `why` completes the error "llvm-objdump is needed ...".
    """
    find_tool("llvm-objdump", why)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "code.hsaco")
        path.write_bytes(image)
        return "".join(_objdump(path, target, start, stop, file) for start, stop in ranges or [(0, None)])


def _objdump(path: Path, target: str, start: int, stop: int | None, file: str) -> str:
    options = [f"--mcpu={target}", f"--start-address={start}", *([] if stop is None else [f"--stop-address={stop}"])]
    for tool in installed_tools("llvm-objdump"):
        done = run_tool([tool, "-d", "-l", "-z", *options, str(path)], limits.DISASSEMBLY_SECONDS)
        too_old = "not a recognized processor" in done.stderr or "target" in done.stderr.partition("error:")[2]
        if too_old or done.returncode < 0:
            continue
        if done.returncode:
            raise InputError(f"llvm-objdump cannot read it: {done.stderr.strip().rpartition(': ')[2][:200]}", file)
        return done.stdout
    raise MissingToolError(
        f"no llvm-objdump here can disassemble {target}. Install ROCm or LLVM 20 or later, or give the assembly."
    )


def disassembled(text: str, file: str, first_address: int = 0) -> Listing:
    """The disassembler's own output, which needs no preprocessing. Lines count from 1 at `first_address`."""
    listing, source = Listing(file), ""
    rows = []
    for line in text.split("\n"):
        if line[:1] == "\t":
            code, _, comment = line.partition("//")
            address, _, encoding = comment.partition(":")
            if words := encoding.partition("<")[0].partition(";")[0].split():
                rows.append((code.strip(), source, "", int(address, 16), sum(map(len, words)) // 2, words[0]))
        elif symbol := _SYMBOL.fullmatch(line):
            listing.labels[symbol[1]] = len(rows)
        else:
            source = source_line(line) or source
    limits.require_within(len(rows), limits.EXPANDED_LINES, "instructions", file)
    first = next((at for at, row in enumerate(rows) if row[3] == first_address), 0)
    listing.statements = [Statement(row[0], (at - first) % len(rows) + 1, *row[1:]) for at, row in enumerate(rows)]
    return listing


def with_callers(statements: Sequence[Statement], image: bytes) -> list[Statement]:
    """Add the kernel's own line to those that come from an inlined function. The disassembler does not print it."""
    tool = find_tool("llvm-symbolizer", "to read a code object that has source lines")
    with tempfile.TemporaryDirectory() as folder:
        path, addresses = Path(folder, "code.hsaco"), Path(folder, "addresses")
        path.write_bytes(image)
        addresses.write_text("\n".join(hex(each.address) for each in statements))
        command = [tool, f"--obj={path}", "--basenames", "--functions=none", f"@{addresses}"]
        frames = [each.split("\n") for each in run_tool(command, limits.DISASSEMBLY_SECONDS).stdout.split("\n\n")]
    callers = dict(enumerate(each[-1].rpartition(":")[0] * (len(each) > 1) for each in frames))
    return [each._replace(inlined_at=callers.get(at, "")) for at, each in enumerate(statements)]
