"""A microbenchmark as data, from which its kernel is written."""

import re
from collections import Counter
from typing import Annotated, Literal, NamedTuple

from msgspec import Meta, Struct

LINE = 128  # bytes
Footprint = Literal["l1", "l2", "llc", "hbm"]
Count = Annotated[int, Meta(ge=1, le=1 << 20)]
Wave = Annotated[int, Meta(ge=0, le=31)]
_OPERATIONS = (
    "mfma|mfma_chain|valu|valu_chain|exp|read|use|write|fetch|commit|wait|load_chain|store|scatter|signal|poll"
    "|barrier|fence|lap"
)
_STEP = rf"(?:(\d{{1,3}}) )?({_OPERATIONS})\b(?:\((\d)\))?"


class Step(NamedTuple):
    """One operation of kernels/probes. `number` counts the earlier uses of it in the trip."""

    name: str
    number: int
    argument: int


class ProbeRole(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """Waves that repeat one body, such as "4 fetch, commit, wait(1)". `wait(n)` leaves n trips' fetches in flight."""

    waves: Annotated[tuple[Wave, ...], Meta(min_length=1)]
    body: Annotated[str, Meta(pattern=rf"^{_STEP}(?:, {_STEP}){{0,99}}$")]
    staggered: bool = False  # it runs one barrier behind the other roles

    def steps(self) -> list[Step]:
        """The body, one operation at a time."""
        steps = []
        uses: Counter[str] = Counter()
        for count, name, argument in re.findall(_STEP, self.body):
            for _ in range(int(count or 1)):
                steps.append(Step(name, uses[name], int(argument or 0)))
                uses[name] += 1
        return steps

    def count(self, name: str) -> int:
        """How often a trip holds an operation."""
        return sum(step.name == name for step in self.steps())


class Probe(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """One workgroup's roles. The result is the cycles for a trip of the first, as the mean over workgroups."""

    name: str
    roles: Annotated[tuple[ProbeRole, ...], Meta(min_length=1, max_length=4)]
    footprint: Footprint = "l2"  # the nearest level that holds what it reads
    megabytes: Annotated[int, Meta(ge=0, le=1024)] = 0  # MiB that it reads again and again, in place of `footprint`
    whole_chip: bool = False  # a workgroup on every unit
    resident: Annotated[int, Meta(ge=1, le=4)] = 1  # workgroups on each unit, with `whole_chip`
    rounds: Annotated[int, Meta(ge=1, le=64)] = 1  # workgroups that follow one another in each place
    launches: Annotated[int, Meta(ge=1, le=1000)] = 1  # in a row, for each sample
    share: Count = 1  # neighbouring workgroups of one die that read the same bytes
    row: Literal[64, 128] = 128  # bytes that a fetch takes from each line
    streams: bool = False  # its rows lie far apart, and the one fetch of a trip takes the next `row` bytes of each
    rows: Annotated[int, Meta(ge=0, le=1024)] = 0  # with `streams`: if there are only so many, the last is repeated
    trips: Count = 1000

    def __post_init__(self) -> None:
        if self.resident > 1 and not self.whole_chip:
            raise ValueError("resident needs whole_chip = true")
        if self.streams and self.fetches != 1:
            raise ValueError("streams needs just one fetch in a trip")

    @property
    def waves(self) -> int:
        return max(max(role.waves) for role in self.roles) + 1

    @property
    def fetches(self) -> int:
        """Accesses of 16 bytes a lane in one trip of the role that has most. Four scatters count as one."""
        return max(role.count("fetch") + role.count("store") + role.count("scatter") // 4 for role in self.roles)

    def workgroups(self, units: int) -> int:
        return (units * self.resident if self.whole_chip else 1) * self.rounds

    def trip_bytes(self, lanes: int) -> int:
        """How far all waves together move through memory in one trip."""
        return self.waves * lanes * 16 * self.fetches * (1 if self.streams else LINE // self.row)
