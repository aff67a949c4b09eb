"""A whole grid: what each of its workgroups runs, and what each touches in global memory."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cusim.isa.instruction import MEMORY_KINDS, Instruction
from cusim.workload import Workload

ABSENT = np.iinfo(np.int64).min
SCRATCH_BUFFER = "scratch"  # each place on a unit has its own, so `Stream.workgroups` adds nothing


@dataclass(frozen=True, slots=True, eq=False)
class Stream:
    """What one global memory instruction touches over a launch.

    That is `width` bytes at every sum of one of `lanes`, one of `trips` and one of `workgroups`.
    Of a large grid, the arrays by workgroup may hold only the first.
    """

    instruction: int  # index into Workload.code (the same code for every workgroup)
    buffer: str  # "A", "B", "C", ...: addresses count from its start
    width: int  # bytes for each lane
    lanes: NDArray[np.int64]  # shape (waves that run it, lanes); ABSENT for an inactive lane
    trips: NDArray[np.int64]  # one for each execution by a wave
    progress: NDArray[np.int64]  # for each execution, how many instructions the wave has run before it
    workgroups: NDArray[np.int64]  # by workgroup id, in the hardware's dispatch order; ABSENT if it does not run this
    executions: NDArray[np.int64] | None = None  # by workgroup: how many of `trips` it makes, if not all (causal masks)
    ends: NDArray[np.int64] | None = None  # by workgroup: addresses from here on are out of range and move nothing


@dataclass(frozen=True, slots=True, eq=False)
class Launch:
    """One kernel on its grid."""

    streams: tuple[Stream, ...]
    work: NDArray[np.int64]  # by workgroup: instructions on the path of its first wave
    workload_of: Callable[[int], Workload]  # the Workload of that workgroup
    then: "Launch | None" = None  # a second kernel whose time belongs to this one: the sum over a split K
    has_grid: bool = True  # if not, this is one workgroup, or one unit of a trace, of a launch that is not known
    accesses: NDArray[np.int64] | None = None  # by workgroup, if `work` does not show how much memory each moves
    shown: int | None = None  # the workgroup that the user asked to see
    guesses: tuple[str, ...] = ()  # for missing arguments and unknown trip counts, where they matter

    @staticmethod
    def without_grid(workload: Workload, streams: Iterable[Stream]) -> "Launch":
        return Launch(tuple(streams), np.ones(1, np.int64), lambda _: workload, has_grid=False)


def same_accesses(code: Sequence[Instruction], edited: Sequence[Instruction]) -> dict[int, int]:
    """The index of each global memory instruction in an edited copy of the code, which has them all in their order."""
    old, new = ([at for at, each in enumerate(one) if each.kind in MEMORY_KINDS] for one in (code, edited))
    return dict(zip(old, new, strict=True))
