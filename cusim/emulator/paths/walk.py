"""A wave's walk through the code, computing only what its path and addresses depend on.

The walk is cut into legs at every backward jump. A leg that has come up twice is replayed from then on: only the few
instructions that computed something are run again, along with checks that they still lead to the same branches and LDS
addresses. So a long loop costs little, and nothing is extrapolated.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cusim.emulator.paths.unknowns import (
    DivergedError,
    Replayable,
    TrackedState,
)
from cusim.emulator.semantics.indexing import Indexed, indexed_instructions
from cusim.emulator.semantics.registers import Lanes
from cusim.isa.instruction import VGPR, Instruction, Kind
from cusim.workload import Poll, Signal

# Reads a dword of constant memory: (address, its unknown mask) -> (value, its unknown mask).
Constants = Callable[[int, int], tuple[int, int]]
Flag = Signal | Poll

SCRATCH = -1
NO_LDS = 0  # the LdsUse of an access that touches no LDS, or whose addresses are unknown
_KEPT_RECORDINGS = 12  # legs that are kept for one starting point


class LdsUse(NamedTuple):
    addresses: NDArray[np.int32] | None
    size: int
    placeholders: int  # that the addresses were computed from


class MemoryUse(NamedTuple):
    """One global or scratch access of a wave."""

    addresses: NDArray[np.int64]  # of each lane; ABSENT for an inactive one
    end: int | None  # of a buffer's range
    placeholders: int  # that the addresses were computed from; SCRATCH for scratch


class Leg(NamedTuple):
    """A stretch of a path, with an (offset, index into WalkTables.lds_uses) for each access on it."""

    steps: tuple[int, ...]
    uses: tuple[tuple[int, int], ...]


@dataclass(slots=True)
class Recording:
    """A leg as it ran from one set of unknown masks."""

    leg: int
    effects: list[Replayable]
    rows: Lanes  # the vector registers that `effects` may change
    barriers: int
    masks: int  # the number of the unknown masks at its end
    goes_to: int
    successor: "Recording | None" = None  # what came next, last time


@dataclass(slots=True)
class WalkTables:
    """What the walks of one kernel's waves share."""

    code: Sequence[Instruction]
    target: str
    constants: Constants
    lds_uses: list[LdsUse] = field(default_factory=lambda: [LdsUse(None, 0, 0)])
    flat_in_lds: set[int] = field(default_factory=set)  # the flat instructions that turned out to reach LDS
    legs: list[Leg] = field(default_factory=list)
    handlers: "dict[int, Callable[[Walk], None] | None]" = field(default_factory=dict)
    indexed: dict[int, Indexed] = field(default_factory=dict)
    _numbers: dict[Hashable, int] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.indexed.update(indexed_instructions(self.code))

    def number(self, table: list[Any], key: Hashable, make: Callable[[], object]) -> int:
        """The index in `table` of the entry for `key`, which is made and appended the first time."""
        index = self._numbers.setdefault(key, len(table))
        if index == len(table):
            table.append(make())
        return index


class Walk(TrackedState):
    """One wave, executed without data. A caller takes its steps with `take_step`, and says where each leg ends."""

    def __init__(self, tables: WalkTables, wave: int) -> None:
        super().__init__()
        self.tables, self.wave = tables, wave
        self.legs: list[int] = []
        self.flags: dict[int, list[tuple[int, Flag]]] = {}  # by index into `legs`: (offset, flag)
        self.memory_uses: dict[int, list[MemoryUse]] = {}  # by instruction: the first executions
        self.length = self.barriers = 0
        self.steps: list[int] = []  # of the present leg
        self.uses: list[tuple[int, int]] = []
        self.leg_flags: list[tuple[int, Flag]] = []
        self._masks: list[tuple[Any, ...]] = []
        self._mask_numbers: dict[Hashable, int] = {}
        self._masks_now = -1  # index into `_masks` at the start of the present leg
        self._seen: set[Hashable] = set()
        self._recordings: dict[Hashable, list[Recording]] = {}
        self._last: Recording | None = None

    def end_leg(self, start: Hashable, goes_to: int) -> None:
        """Close the leg of the steps taken since the last one. `start` is what `replay` will be asked for."""
        tables, leg = self.tables, Leg(tuple(self.steps), tuple(self.uses))
        number, began = tables.number(tables.legs, leg, lambda: leg), self._masks_now
        masks = (tuple(self.unknown), tuple(self.spills.items()))
        self._masks_now = self._mask_numbers.setdefault(masks, len(self._masks))
        if self._masks_now == len(self._masks):
            self._masks.append(masks)
        recording = None
        if (began, number) in self._seen:
            code = [tables.code[index] for index in leg.steps]
            changed = {row - VGPR for step in code if step.kind is not Kind.MFMA for row in step.writes if row >= VGPR}
            barriers = sum(step.kind is Kind.BARRIER for step in code)
            recording = Recording(
                number, self.effects, np.array(list(changed), int), barriers, self._masks_now, goes_to
            )
            candidates = self._recordings.setdefault((start, began), [])
            candidates[:] = [recording, *candidates[: _KEPT_RECORDINGS - 1]]
        self._seen.add((began, number))
        self.steps, self.uses, self.effects, self.pinned = [], [], [], {}
        self._add(number, recording)

    def replay(self, start: Hashable) -> int | None:
        """Go through a whole leg that was recorded from here, if one still holds, and say where it leads."""
        candidates = self._recordings.get((start, self._masks_now), ())
        if len(candidates) > 1 and self._last and (likely := self._last.successor):
            candidates = sorted(candidates, key=lambda candidate: candidate is not likely)
        for recording in candidates:
            if self._try(recording):
                if recording.masks != self._masks_now:
                    self._masks_now = recording.masks
                    unknown, spills = self._masks[self._masks_now]
                    self.unknown, self.spills = list(unknown), dict(spills)
                self.barriers += recording.barriers
                self._add(recording.leg, recording)
                return recording.goes_to
        return None

    def _try(self, recording: Recording) -> bool:
        before = self.s.copy(), self.active, self.scratch.copy(), self.tests.copy()
        vectors = self.v.take(recording.rows, 0)
        try:
            for effect in recording.effects:
                effect(self)
        except DivergedError:
            self.s, self.active, self.scratch, self.tests = before
            self.v[recording.rows], self.leg_flags = vectors, []
            return False
        return True

    def _add(self, leg: int, recording: Recording | None) -> None:
        if self.leg_flags:
            self.flags[len(self.legs)], self.leg_flags = self.leg_flags, []
        self.legs.append(leg)
        self.length += len(self.tables.legs[leg].steps)
        if self._last:
            self._last.successor = recording
        self._last = recording
