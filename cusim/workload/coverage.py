"""What is known of a workload whose groups are not workgroups of one launch, but the paths of many launches."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from numpy.typing import NDArray

from cusim.isa.instruction import Instruction

Runs = Mapping[int, Sequence[Instruction]]  # by index: what an edit puts in the place of that instruction

BELOW_LDS = 1 << 30  # is added to a negative LDS address, since -1 marks an inactive lane


class Witness(NamedTuple):
    """A launch that takes one group's path."""

    arguments: Mapping[str, int]  # by their keys for --arg: those that the path or its LDS accesses depend on
    needs_data: bool = False  # it also takes certain values in memory
    forced: bool = False  # no launch was found, and the path may be impossible
    free_lines: frozenset[int] = frozenset()  # of branches that nothing earlier on the path has a bearing on


class Reach(NamedTuple):
    """Where an access may lie that has too many possible addresses to list."""

    start: int
    stop: int
    touched: int = -1  # a bit for each byte from `start` on


@dataclass(frozen=True, slots=True, eq=False)
class Coverage:
    """Instructions are named by their lines, which stay the same when others are put between them."""

    witnesses: tuple[Witness, ...]  # for each group
    ranges: Mapping[int, Reach]  # by access, whose own addresses are then those of one launch
    # By access: gives for each address a number that is equal where the values are. Few are ever asked for.
    contents: Mapping[int, Callable[[], NDArray[Any]]]
    lds_bytes: int | None  # that the workgroup has; None if that is left to the launch
    masked_lines: frozenset[int]  # that have run with some lanes off
    live_after: Callable[[], Mapping[int, int]]  # gives, by the line of a branch, the registers that may yet be used
    unsettled_lines: frozenset[int]  # where paths start that the search could not finish
    open_arguments: tuple[str, ...]  # the keys for --arg that the accesses with ranges depend on
    # The paths are chosen for the waits and barriers as they are. For others, this gives a Workload of the same code
    # with the paths that they need and that no call has yet given, or None if the search for those runs out.
    further: Callable[[Runs], Any] | None = None
