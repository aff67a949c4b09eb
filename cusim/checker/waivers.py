"""Findings that the user has accepted."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from cusim import limits
from cusim.checker.findings import Fault
from cusim.errors import InputError, suggestion
from cusim.files import decode_text, read_bytes
from cusim.workload import Workload

_COMMENT = re.compile(r"(?:;|//|#|/\*).*?\bcusim:\s*waive\b((?:[ \t,]+[a-z][a-z-]*)*)")
_NOT_CODE = re.compile(r"\s*($|[;#.]|//|/\*|[\w.$]+:\s*($|;))")


class Waiver(NamedTuple):
    """Accepts faults of one type, or those that involve one line, or those that are both."""

    fault: Fault | None = None
    line: int | None = None

    def __str__(self) -> str:
        return ":".join(str(part) for part in self if part is not None)

    def covers(self, fault: Fault, lines: Iterable[int]) -> bool:
        return self.fault in (None, fault) and (self.line is None or self.line in lines)


def waivers_for(workload: Workload, given: Iterable[str | int] | str) -> list[Waiver]:
    """Those that are given, and those that the comments of the workload's file have for its lines."""
    waivers = [parse_waiver(str(text)) for text in ([given] if isinstance(given, str) else given)]
    path = Path(workload.file)
    data = read_bytes(path, limits.ASSEMBLY_BYTES) if path.is_file() else b""
    if workload.compiled:
        from cusim.isa.read import is_binary

        if is_binary(data):
            return waivers
    return waivers + waivers_in(decode_text(data, path), workload)


def waivers_in(text: str, workload: Workload) -> list[Waiver]:
    """Those in the comments of the workload's file that are about its lines, and not another kernel's or GPU's."""
    lines = {instruction.line for instruction in workload.code}
    return [waiver for waiver in commented_waivers(text, workload.file) if waiver.line in lines]


def parse_waiver(text: str) -> Waiver:
    """From TYPE, LINE or TYPE:LINE."""
    name, colon, line = text.strip().partition(":")
    if not colon and name.isdecimal():
        name, colon, line = "", ":", name
    if colon and not (line.isdecimal() and len(line) < 10 and int(line) > 0):
        raise InputError(
            f"cannot read the waiver '{text}'. Write TYPE, LINE or TYPE:LINE, such as write-after-read:41."
        )
    return Waiver(_fault(name) if name or not colon else None, int(line) if colon else None)


def commented_waivers(text: str, file: object) -> Iterator[Waiver]:
    """From each comment `cusim: waive TYPE...`, for its own line or, if it stands alone, the next line of code.

    A reason may follow, after a colon or in brackets.
    """
    if "cusim:" not in text:
        return
    lines = text.split("\n")
    for number, line in enumerate(lines, 1):
        if comment := _COMMENT.search(line):
            code = next((at for at in range(number, len(lines) + 1) if not _NOT_CODE.match(lines[at - 1])), number)
            faults = [_fault(name, file, number) for name in comment[1].replace(",", " ").split()]
            yield from (Waiver(fault, code) for fault in faults)
            if not faults:
                yield Waiver(None, code)


def _fault(name: str, file: object = None, line: int | None = None) -> Fault:
    try:
        return Fault(name.lower())
    except ValueError:
        hint = suggestion(name, [fault.value for fault in Fault])
        raise InputError(f"cannot waive '{name}', which is not a type of finding. {hint}", file, line) from None
