"""The choices that make up a GEMM schedule."""

import math
from enum import StrEnum
from typing import Literal, NamedTuple

from cusim.machine.description import Machine
from cusim.predict.options import Options
from cusim.schedule.parse.formats import FORMATS
from cusim.schedule.plan.grid import GridOrder
from cusim.schedule.plan.tensors import Shape


class Family(StrEnum):
    PINGPONG = "pingpong"  # memory and compute clusters take turns, and half the waves run one cluster behind
    INTERLEAVE = "interleave"  # memory work is woven between the MFMAs
    LOCKSTEP = "lockstep"  # memory and compute clusters take turns, in all waves at once
    PRODUCERS = "producer-consumer"  # waves of their own fetch, and meet the others at barriers
    FLAGS = "producer-consumer-flags"  # the same, with flags in LDS

    @property
    def has_producers(self) -> bool:
        return self in (Family.PRODUCERS, Family.FLAGS)

    @property
    def woven(self) -> bool:
        return self in (Family.INTERLEAVE, Family.PRODUCERS)


class Fixed(NamedTuple):
    """The choices that the user has made. None leaves one to the search."""

    split_k: int | None = None
    preshuffled: bool | None = None
    band: int | None = None
    chunk: int | None = None  # 0 for "even"


class Gemm(NamedTuple):
    """What to search for. `gpu` is the machine as a scenario file names it."""

    size: Shape
    dtype: str
    output: str
    machine: Machine
    gpu: str
    options: Options
    fixed: Fixed = Fixed()

    def bytes(self, elements: float) -> int:
        return FORMATS[self.dtype].bytes(int(elements))

    def elements(self, size: int) -> int:
        """In so many bytes."""
        return size * 8 // FORMATS[self.dtype].bits


class Frame(NamedTuple):
    """The choices that fix how much of each resource a schedule needs, in whatever order it works."""

    tile: Shape
    grid: tuple[int, int]
    mfma: Shape
    stages: int
    staged: bool  # tiles reach LDS through registers
    producers: int
    split_k: int = 1
    preshuffled: bool = False  # B goes straight to registers

    @property
    def consumers(self) -> int:
        return math.prod(self.grid)

    @property
    def lds_rows(self) -> int:
        """Of A and B together, in one stage."""
        return self.tile.m + self.tile.n * (not self.preshuffled)

    @property
    def traffic_key(self) -> tuple[object, ...]:
        """Equal for frames that ask the same of memory, by the same route."""
        return self.tile, self.split_k, self.preshuffled


Parts = tuple[int, int, int]  # of A, of B and of K
Fetches = Literal["spread", "early", "level", "woven"]
Priority = Literal["none", "multiply", "memory"]


class Design(NamedTuple):
    """A frame and the order of its work. A cluster multiplies one part of A by one of B, in one slice of K."""

    frame: Frame
    family: Family
    parts: Parts
    whole_b: bool = False  # a cluster takes all parts of B, which then differ only in when they are fetched
    barriers: int = 1  # in a K step; a ping-pong has one after every cluster instead
    level_reads: bool = True  # a read moves up to a lighter cluster, once its registers are free
    # A refill goes as early as it may, to the cluster with the fewest refills, to that with the least memory work of
    # any kind, or between the MFMAs of a schedule that otherwise keeps the two apart.
    fetches: Fetches = "spread"
    short_loads: bool = False  # a load to registers comes half a K step before its write, not a whole one
    priority: Priority = "none"  # which work runs at the higher priority
    read_window: int = 75  # the percentage of a cluster's MFMAs among which its reads are woven
    auto_wait: bool = False  # a wait before each MFMA that needs one, in place of one for the cluster
    b_sets: int = 2  # of registers for a preshuffled B. Each is loaded again as soon as it has been used
    order: GridOrder | None = None  # None until the design is timed in full

    @property
    def clusters(self) -> int:
        return math.prod(self.parts) // (self.parts[1] if self.whole_b else 1)

    @property
    def kind(self) -> tuple[object, ...]:
        """Designs of one kind are variations of each other, not alternatives."""
        frame = self.frame
        return self.family, *sorted(frame.tile[:2]), frame.consumers, frame.split_k > 1, frame.preshuffled

    @property
    def tiling_key(self) -> tuple[object, ...]:
        """Equal for designs that differ only in the order of their work, or in the grid of as many waves."""
        return self.kind, self.frame.tile, self.frame.stages, self.frame.mfma, self.parts, self.whole_b, self.b_sets
