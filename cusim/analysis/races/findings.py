"""What the checker reports."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum

from cusim.isa.operands import consecutive


class Fault(StrEnum):
    """The types of finding, in the order in which they are listed."""

    DEADLOCK = "deadlock"
    BARRIER_COUNT = "barrier-count"
    READ_AFTER_WRITE = "read-after-write"
    WRITE_AFTER_READ = "write-after-read"
    WRITE_AFTER_WRITE = "write-after-write"
    REGISTER = "register"
    WAIT_STATES = "wait-states"
    UNCHECKED = "unchecked"


@dataclass(frozen=True, slots=True)
class Site:
    """An instruction, and the waves of the workgroup that are at fault in it."""

    index: int  # into Workload.code
    waves: tuple[int, ...]


@dataclass(frozen=True, slots=True)
class Edit:
    """One instruction to add. A scenario's step, or an assembler macro's line, stands at several indexes."""

    text: str
    before: tuple[int, ...]  # indexes into Workload.code
    tightens: bool = False  # the instruction there is a wait on the same counter, and this is to replace it


@dataclass(frozen=True, slots=True)
class Span:
    """`count` bytes of LDS, from `start` and below `stop`."""

    start: int
    stop: int
    count: int


@dataclass(frozen=True, slots=True)
class Finding:
    """All faults of one type that one fix cures, told by the pair of instructions that decides the fix."""

    fault: Fault
    cause: str  # a sentence
    first: Site
    second: Site | None = None
    edits: tuple[Edit, ...] = ()  # together they cure it
    advice: str = ""  # a sentence, where no edit is known to
    lds: Span | None = None
    registers: tuple[int, ...] = ()
    others: tuple[int, ...] = ()  # the further instructions that are merged into it


@dataclass(frozen=True, slots=True)
class Verdict:
    """The outcome of a check."""

    findings: tuple[Finding, ...]
    waived: tuple[Finding, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def clean(self) -> bool:
        """Whether everything was checked and nothing was found, waived or not."""
        return not self.findings and not self.waived


def name_runs(numbers: Iterable[int]) -> list[str]:
    """Such as "0-3" and "6"."""
    return [f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in consecutive(numbers)]


def name_waves(waves: Iterable[int]) -> str:
    """Such as "wave 2" or "waves 0-3, 6"."""
    numbers = set(waves)
    return f"wave{'s' * (len(numbers) > 1)} {', '.join(name_runs(numbers))}"
