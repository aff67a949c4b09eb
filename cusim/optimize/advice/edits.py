"""Changes in the user's terms: edits to the steps of a scenario or the instructions of a kernel."""

from collections.abc import Collection, Mapping, Sequence
from enum import Enum, StrEnum, auto
from pathlib import Path
from typing import Literal, NamedTuple, Protocol

from msgspec import Struct

from cusim.isa.instruction import Kind
from cusim.schedule.plan.grid import GridOrder
from cusim.workload import Workload
from cusim.workload.launch import Launch

NOP, NOP_BYTES = "s_nop 0", 4


class Spot(Struct, frozen=True, eq=False):
    """One thing that the user wrote: an instruction, a label, a step, or a key."""

    text: str
    line: int
    indexes: tuple[int, ...] = ()  # of its instructions in the unchanged code
    kind: Kind | None = None  # of the instruction; a step has one only if it is a wait, a barrier or a priority
    source: str = ""  # the source line that it was compiled from
    address: int = -1
    occurrence: int = 1  # which it is of those with the same text on its line
    alike: int = 1  # how many of those there are
    expanded: bool = False  # its line is a macro or a repeat that stands for other instructions too
    label_of: int = -1  # for a label, the instruction that it names. What goes before it, a branch there passes over
    key: str = ""  # in a scenario, the dotted key that it is or is listed under


class Edit(NamedTuple):
    """`insert` puts the texts before the spot, and `set` gives the key that the spot names a value."""

    action: Literal["replace", "delete", "insert", "set"]
    spot: Spot
    texts: tuple[str, ...] = ()


Edits = tuple[Edit, ...]
Counts = Mapping[int, int]  # of a wait, by counter; without those that it does not wait on


def texts_by_index(edits: Edits) -> dict[int, list[str | None]]:
    """What takes the place of each instruction that the edits are about. None is the instruction itself."""
    runs: dict[int, list[str | None]] = {}
    for action, spot, texts in sorted(edits, key=lambda edit: edit.action == "insert"):
        for index in spot.indexes:
            runs[index] = [*texts, *(runs.get(index, [None]) if action == "insert" else [])]
    return runs


class Edited(NamedTuple):
    """A changed workload as the checker sees it, and the spot that each instruction comes from or was put before."""

    workload: Workload
    origins: Sequence[Spot | None]


class InputForm(Enum):
    """What kind of file the edits are to."""

    SCENARIO = auto()
    BUILT_IN = auto()
    ASSEMBLY = auto()
    LISTING = auto()  # of a disassembler
    CODE_OBJECT = auto()


class Subject(Protocol):
    """A scenario or a kernel that can be edited."""

    original: Edited

    def apply(self, edits: Edits) -> Edited:
        """What the file would come to with these edits. An InputError if that would be refused."""

    def workload(self, edits: Edits, laid_out: Collection[Spot], workgroup: int, *, exact: bool) -> Workload:
        """One workgroup of the edited launch, with no bank conflicts at `laid_out`.

        Unless it is to be `exact`, its code may lie at slightly other addresses than in the edited file.
        """

    def launch(self, edits: Edits, laid_out: Collection[Spot]) -> Launch: ...

    def text(self, edits: Edits, folder: Path) -> str:
        """The edited file, to be kept in `folder`. An InputError if these edits cannot be made in its text."""

    def wait(self, counts: Counts) -> str: ...

    def priority(self, level: int) -> str: ...

    def removals(self, spot: Spot) -> Sequence[Edit]:
        """The ways to be rid of a wait, a barrier or a priority, the plainest first."""


class Topic(StrEnum):
    WAIT = "wait"
    BARRIER = "barrier"
    PRIORITY = "priority"
    BANK_CONFLICT = "bank-conflict"
    PACKED = "packed"
    ALIGNMENT = "alignment"
    GRID_ORDER = "grid-order"


class Proposal(Struct, frozen=True):
    """A change that has yet to be checked and timed."""

    topic: Topic
    verb: str  # what it does to its spots: drop, loosen, move...
    spots: tuple[Spot, ...]  # that it is about
    edits: Edits = ()
    # The LDS addresses of `spots` are to be laid out without conflicts, which no edit of a line does.
    new_layout: bool = False
    order: GridOrder | None = None  # for a kernel, in which no edit of a line makes that either
    hint: str = ""  # sentences on how to make those
    reducible: bool = False  # its edits are independent, and it is to keep only those that add to the gain
