"""What the waves of a compute unit execute. A workload holds no time."""

import operator
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from cusim.isa.instruction import Instruction
from cusim.workload.coverage import Coverage

NO_ACCESS = -1
FLAG_BYTES = 4

Until = Literal[">=", "==", "!=", "<="]
POLL_TESTS = {">=": operator.ge, "==": operator.eq, "!=": operator.ne, "<=": operator.le}  # of a flag and a value


@dataclass(frozen=True, slots=True)
class Signal:
    """A write to an LDS flag. Flags start at 0. In repeat r of its segment the value is `value + r * stride`."""

    address: int
    operation: Literal["add", "set"]
    value: int
    stride: int = 0


@dataclass(frozen=True, slots=True)
class Poll:
    """A spin on an LDS flag until it compares so with `value + r * stride`, in repeat r of its segment.

    The path holds only the trip that succeeds. `retry` is the code of a trip that fails, from the instruction after
    the read up to the one before the next read, and the engine repeats it as often as timing demands.
    """

    address: int
    until: Until
    value: int
    retry: tuple[int, ...]
    stride: int = 0


@dataclass(frozen=True, slots=True)
class Mix:
    """Which levels serve a global access, over all its executions in a launch. All are shares, from 0 to 1."""

    l1_miss: float = 1.0  # of its lines
    l2_miss: float = 0.0  # of what misses L1
    hbm: float = 0.0  # of what misses L1 too: what no cache serves
    # A hit on a line that another workgroup is still fetching moves nothing, but waits as long as the miss.
    waits_past_l2: float = 0.0
    waits_for_hbm: float = 0.0
    others: float = 1.0  # the bytes of the mean workgroup over this one's, as edges have fewer; it may exceed 1


@dataclass(frozen=True, slots=True)
class ChipLoad:
    """What the rest of the chip does while one unit is simulated."""

    units: float  # that run the same, this one included
    mhz: float
    first_round: bool = False  # the launch has just begun, so the unit has neither its code nor its arguments
    rounds: float = 1.0  # of workgroups that the unit runs in the launch


@dataclass(frozen=True, slots=True, eq=False)
class Access:
    """What one executed LDS or memory instruction touches, as far as that is known."""

    # LDS byte addresses with shape (addresses per lane, lanes); -1 for an inactive lane. None if they are unknown.
    lds: NDArray[np.int32] | None = None
    size: int = 0  # LDS bytes at each address
    lines: int | None = None  # distinct cache lines of global memory; None is taken as contiguous
    signal: Signal | None = None
    poll: Poll | None = None
    exact: bool = True  # False if `lds` rests on a value that nobody gave: fit for bank conflicts, not for races
    mix: Mix | None = None  # None stands for the GPU's typical one


@dataclass(frozen=True, slots=True, eq=False)
class Segment:
    """A stretch of a wave's path, executed `repeats` times over.

    A branch is taken when the next step is not the next instruction of the code.
    """

    steps: NDArray[np.int32]  # indexes into Workload.code
    accesses: NDArray[np.int32]  # for each step, an index into Workload.accesses or NO_ACCESS
    repeats: int = 1


@dataclass(frozen=True, slots=True, eq=False)
class Wave:
    """One wave's path: typically a prologue, a period that repeats, and an epilogue."""

    segments: tuple[Segment, ...]
    head: int = -1  # the instruction that this wave executes once in each trip of its hot loop; -1 if it has none
    role: str = ""
    place: tuple[int, int] | None = None  # (SIMD, slot) where a trace recorded it
    name: str = ""  # its file in a trace

    @property
    def length(self) -> int:
        return sum(len(segment.steps) * segment.repeats for segment in self.segments)

    def expand(self) -> Segment:
        """The whole path, with every loop written out."""
        steps = [np.tile(segment.steps, segment.repeats) for segment in self.segments]
        accesses = [np.tile(segment.accesses, segment.repeats) for segment in self.segments]
        return Segment(np.concatenate(steps), np.concatenate(accesses))


@dataclass(frozen=True, slots=True)
class Resources:
    """What one workgroup holds while it is resident."""

    waves: int
    vgprs: int
    agprs: int = 0
    sgprs: int = 0
    lds_bytes: int = 0
    scratch_bytes: int = 0  # for each lane


@dataclass(frozen=True, slots=True)
class Problem:
    """The whole launch, where its size is known."""

    flops: int
    workgroups: int
    dtype: str


@dataclass(frozen=True, slots=True, eq=False)
class Workload:
    """Workgroups for one compute unit, in the order in which they start."""

    name: str
    target: str  # gfx942, gfx950, sm_90
    code: tuple[Instruction, ...]
    groups: tuple[tuple[Wave, ...], ...]
    accesses: tuple[Access, ...] = ()
    resources: Resources | None = None  # None for a trace, whose waves have a `place` instead
    iterations_per_trip: int = 1  # a scenario's loop is unrolled over its LDS stages
    problem: Problem | None = None
    file: str = ""  # the file that Instruction.line refers to
    assumptions: tuple[str, ...] = ()  # sentences for the user, on what was taken for granted
    resident: int | None = None  # the most workgroups on the unit, where the input limits them
    chip: ChipLoad | None = None  # None stands for a whole chip at its sustained clock
    compiled: bool = False  # the code is a compiler's or assembler's, and not lowered from a scenario
    coverage: Coverage | None = None  # for the checker, where each group is another path of one workgroup

    def waves(self) -> Iterator[Wave]:
        return (wave for group in self.groups for wave in group)

    def executions(self) -> NDArray[np.float64]:
        """How often the waves of the first workgroup execute each instruction."""
        segments = [segment for wave in self.groups[0] for segment in wave.segments]
        counts = np.zeros(len(self.code))
        for segment in segments:
            counts += np.bincount(segment.steps, minlength=len(self.code)) * float(segment.repeats)
        return counts
