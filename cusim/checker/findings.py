"""What the checker reports."""

from dataclasses import dataclass
from enum import StrEnum

from cusim.workload.coverage import Witness


class Fault(StrEnum):
    """The types of finding, in the order in which they are listed."""

    DEADLOCK = "deadlock"
    BARRIER_COUNT = "barrier-count"
    READ_AFTER_WRITE = "read-after-write"
    WRITE_AFTER_READ = "write-after-read"
    WRITE_AFTER_WRITE = "write-after-write"
    OUT_OF_BOUNDS = "out-of-bounds"
    REGISTER = "register"
    WAIT_STATES = "wait-states"
    WRITE_BACK = "write-back"
    UNCHECKED = "unchecked"


@dataclass(frozen=True, slots=True)
class Site:
    """An instruction, and the waves of the workgroup that are at fault in it."""

    index: int  # into Workload.code
    waves: tuple[int, ...]


@dataclass(frozen=True, slots=True)
class Insertion:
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
    edits: tuple[Insertion, ...] = ()  # together they cure it
    advice: str = ""  # a sentence, where no edit is known to
    lds: Span | None = None
    registers: tuple[int, ...] = ()
    others: tuple[int, ...] = ()  # the further instructions that are merged into it
    harmless: str = ""  # a sentence on why it cannot change a result, if it cannot
    witness: Witness | None = None  # a launch that shows it

    @property
    def sites(self) -> list[Site]:
        return [self.first, self.second] if self.second else [self.first]

    @property
    def involved(self) -> list[int]:
        """All its instructions."""
        return [*(site.index for site in self.sites), *self.others]


@dataclass(frozen=True, slots=True)
class Verdict:
    """The outcome of a check."""

    findings: tuple[Finding, ...]
    waived: tuple[Finding, ...] = ()
    notes: tuple[str, ...] = ()
    harmless: tuple[Finding, ...] = ()  # these break a rule and cannot change a result

    @property
    def clean(self) -> bool:
        """Whether everything was checked and no fault was found, waived or not."""
        return not self.findings and not self.waived
