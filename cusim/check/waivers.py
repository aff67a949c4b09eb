"""Findings that the user has accepted."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from cusim.check.findings import Fault
from cusim.errors import InputError, suggestion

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
