"""A thread trace in memory: the code, and what the waves of one compute unit did with it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cusim.isa.instruction import Kind

TICK = 4  # the hardware stream advances time in steps of this many cycles
RECORDED_AT_RETIREMENT = (Kind.WAIT, Kind.BARRIER, Kind.NOP, Kind.SLEEP, Kind.PRIORITY)


class Category(IntEnum):
    """The `type` of a record in a wave file."""

    SMEM = 1
    SALU = 2
    VMEM = 3
    FLAT = 4
    LDS = 5
    VALU = 6
    TAKEN = 7
    NOT_TAKEN = 8
    IMMEDIATE = 9  # those that are RECORDED_AT_RETIREMENT
    MESSAGE = 11


class Row(NamedTuple):
    """A row of code.json. The totals are over the waves of all shader engines."""

    text: str
    source: str
    code_object: int
    address: int
    hits: int
    latency: int  # stall included
    stall: int
    idle: int

    @property
    def is_symbol(self) -> bool:
        return self.text.startswith(";")


@dataclass(frozen=True, slots=True, eq=False)
class TracedWave:
    """One wave file."""

    name: str
    unit: int
    simd: int
    slot: int
    begin: int
    rows: NDArray[np.int32]  # indexes into Trace.rows, in the order of execution
    tried: NDArray[np.int64]  # when the wave first tried to issue each
    issued: NDArray[np.int64]


@dataclass(frozen=True, slots=True)
class SimulationNote:
    """What cusim notes in a trace that it writes, so that a simulation is never read back as a measurement."""

    gpu: str
    memory: str
    iterations_per_trip: int
    groups: tuple[tuple[str, ...], ...]  # the wave files of each workgroup
    heads: dict[str, int]  # for each wave file that has a hot loop, the row at which a trip starts
    of_scenario: bool = False  # its address arithmetic takes the right time, but does not compute the addresses


@dataclass(frozen=True, slots=True, eq=False)
class Trace:
    """One dispatch as one shader engine saw it. A trace of totals alone has no waves."""

    name: str
    file: str  # as the user gave it
    rows: tuple[Row, ...]
    waves: tuple[TracedWave, ...] = ()  # in start order
    engine: int | None = None
    header: Mapping[str, Any] = field(default_factory=dict)  # filenames.json
    origin: SimulationNote | None = None
    assumptions: tuple[str, ...] = ()

    @property
    def timed(self) -> bool:
        """False if no instruction ever stalls, as in a copy whose times were blanked."""
        return any(bool((wave.issued != wave.tried).any()) for wave in self.waves)
