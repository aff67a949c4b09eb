"""A wave's walk through the code, computing only what its path and addresses depend on.

The walk is cut into legs at every backward jump. A leg that has come up twice is replayed from then on: only the few
instructions that computed something are run again, along with checks that they still lead to the same branches and LDS
addresses. So a long loop costs little, and nothing is extrapolated.
"""

from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cusim.emulator.addresses import DROPPED_LDS, lds_place, memory_place, scalar_place
from cusim.emulator.indexing import Indexed, indexed
from cusim.emulator.operands import SHARED_BASE, lane_writer, row_of
from cusim.emulator.semantics import decoding
from cusim.emulator.state import LANE, Lanes, UnsupportedError
from cusim.emulator.unknowns import (
    NO_VALUE,
    STAND_INS,
    DivergedError,
    Replayable,
    TrackedState,
    alu_rule,
    data_rule,
    in_lanes,
    merged,
)
from cusim.isa.instruction import BANKED_KINDS, M0, MEMORY_KINDS, VGPR, Instruction, Kind
from cusim.workload import Poll, Signal

# Reads a dword of constant memory: from its address and what that lacks, to its value and what that lacks.
Constants = Callable[[int, int], tuple[int, int]]
Flag = Signal | Poll

NO_LDS = 0  # the LdsUse of an access that touches no LDS, or whose addresses are unknown
_RIVALS = 12  # legs that are kept for one starting point


class LdsUse(NamedTuple):
    addresses: NDArray[np.int32] | None
    size: int
    stand_ins: int  # that the addresses were computed from


class MemoryUse(NamedTuple):
    barriers: int  # that the wave had passed
    step: int  # how far it had come
    instruction: int
    lines: frozenset[int]


class Leg(NamedTuple):
    """A stretch of a path, with an (offset, index into Program.lds_uses) for each access on it."""

    steps: tuple[int, ...]
    uses: tuple[tuple[int, int], ...]


@dataclass(slots=True)
class Recording:
    """A leg as it ran from one state of knowledge."""

    leg: int
    effects: list[Replayable]
    rows: Lanes  # the vector registers that `effects` may change
    barriers: int
    knowledge: int  # at its end
    goes_to: int
    sequel: "Recording | None" = None  # what came next, last time


@dataclass(slots=True)
class Program:
    """What the walks of one kernel's waves share."""

    code: Sequence[Instruction]
    target: str
    line_bytes: int
    constants: Constants
    lds_uses: list[LdsUse] = field(default_factory=lambda: [LdsUse(None, 0, 0)])
    flat_in_lds: set[int] = field(default_factory=set)  # the flat instructions that turned out to reach LDS
    legs: list[Leg] = field(default_factory=list)
    rules: "dict[int, Callable[[Walk], None] | None]" = field(default_factory=dict)
    _numbers: dict[Hashable, int] = field(default_factory=dict)

    def number(self, table: list[Any], key: Hashable, make: Callable[[], object]) -> int:
        """The index in `table` of the entry for `key`, which is made and appended the first time."""
        index = self._numbers.setdefault(key, len(table))
        if index == len(table):
            table.append(make())
        return index


class Walk(TrackedState):
    """One wave on its way. A caller chooses the instructions, and says where each leg ends."""

    def __init__(self, program: Program, wave: int) -> None:
        super().__init__()
        self.program, self.wave = program, wave
        self.legs: list[int] = []
        self.flags: dict[int, list[tuple[int, Flag]]] = {}  # by index into `legs`: (offset, flag)
        self.memory_uses: list[MemoryUse] = []
        self.length = self.barriers = 0
        self.steps: list[int] = []  # of the present leg
        self.uses: list[tuple[int, int]] = []
        self.leg_flags: list[tuple[int, Flag]] = []
        self._knowledge: list[tuple[Any, ...]] = []
        self._knowledge_numbers: dict[Hashable, int] = {}
        self._known = -1  # index into `_knowledge` at the start of the present leg
        self._met: set[Hashable] = set()
        self._recordings: dict[Hashable, list[Recording]] = {}
        self._last: Recording | None = None

    def execute(self, index: int) -> None:
        """Take one step. Branches do nothing."""
        self.steps.append(index)
        rules = self.program.rules
        if index not in rules:
            code = self.program.code
            move, target = indexed(code, index), self.program.target
            rules[index] = _indexed_rule(move, target) if move else _rule(code[index], target)
        if rule := rules[index]:
            rule(self)

    def end_leg(self, start: Hashable, goes_to: int) -> None:
        """Close the leg of the steps taken since the last one. `start` is what `replay` will be asked for."""
        program, leg = self.program, Leg(tuple(self.steps), tuple(self.uses))
        number, began = program.number(program.legs, leg, lambda: leg), self._known
        knowledge = (tuple(self.unknown), tuple(self.spills.items()))
        self._known = self._knowledge_numbers.setdefault(knowledge, len(self._knowledge))
        if self._known == len(self._knowledge):
            self._knowledge.append(knowledge)
        recording = None
        if (began, number) in self._met:
            code = [program.code[index] for index in leg.steps]
            changed = {row - VGPR for step in code if step.kind is not Kind.MFMA for row in step.writes if row >= VGPR}
            barriers = sum(step.kind is Kind.BARRIER for step in code)
            recording = Recording(number, self.effects, np.array(list(changed), int), barriers, self._known, goes_to)
            rivals = self._recordings.setdefault((start, began), [])
            rivals[:] = [recording, *rivals[: _RIVALS - 1]]
        self._met.add((began, number))
        self.steps, self.uses, self.effects, self.relied = [], [], [], {}
        self._add(number, recording)

    def replay(self, start: Hashable) -> int | None:
        """Go through a whole leg that was recorded from here, if one still holds, and say where it leads."""
        rivals = self._recordings.get((start, self._known), ())
        if len(rivals) > 1 and self._last and (likely := self._last.sequel):
            rivals = sorted(rivals, key=lambda rival: rival is not likely)
        for recording in rivals:
            if self._try(recording):
                if recording.knowledge != self._known:
                    self._known = recording.knowledge
                    unknown, spills = self._knowledge[self._known]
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
        self.length += len(self.program.legs[leg].steps)
        if self._last:
            self._last.sequel = recording
        self._last = recording


WalkRule = Callable[[Walk], None]


def _lds_use(instruction: Instruction) -> Callable[[Walk], int]:
    place = lds_place(instruction)
    shape = (place.offsets.tobytes(), place.size)

    def measure(walk: Walk, stand_ins: int) -> LdsUse:
        addresses = place.addresses(walk)
        reached = addresses < DROPPED_LDS if walk.active is None else (addresses < DROPPED_LDS) & walk.active
        return LdsUse(np.where(reached, addresses, -1).astype(np.int32), place.size, stand_ins)

    def use(walk: Walk) -> int:
        active = walk.exec
        lacking = in_lanes(walk.unknown[place.register], active)
        if lacking & NO_VALUE:
            return NO_LDS
        key = (shape, active and walk.rely_on(place.register), active, lacking & STAND_INS)
        return walk.program.number(walk.program.lds_uses, key, lambda: measure(walk, lacking & STAND_INS))

    return use


def _lds_rule(instruction: Instruction) -> WalkRule:
    use, writes = _lds_use(instruction), instruction.writes

    def rule(walk: Walk) -> None:
        walk.uses.append((len(walk.steps) - 1, use(walk)))
        walk.mark(writes, NO_VALUE)

    return rule


def _note_lines(walk: Walk, addresses: Lanes, width: int, space: int) -> None:
    """`space` keeps apart the addresses that come from different stand-ins, which may have the same value."""
    size, offset = walk.program.line_bytes, hash(space) % 1_000_003 << 40
    lines = np.concatenate((addresses, addresses + (width - 1))) // size + offset
    step = walk.length + len(walk.steps)
    walk.memory_uses.append(MemoryUse(walk.barriers, step, walk.steps[-1], frozenset(lines.tolist())))


def _memory_rule(instruction: Instruction) -> WalkRule:
    place, width, writes = memory_place(instruction), instruction.width, instruction.writes
    lds_use = _lds_use(instruction) if instruction.kind is Kind.LOAD_LDS else lambda _: NO_LDS
    reads_constants = instruction.opcode in ("global_load_dword", "global_load_ushort")

    def rule(walk: Walk) -> None:
        walk.uses.append((len(walk.steps) - 1, lds_use(walk)))
        lacking = in_lanes(walk.lacks(place.registers), walk.exec)
        if not lacking & NO_VALUE:
            addresses, room = place.locate(walk)
            reached = walk.active
            if room is not None and (in_range := room > 0).any():  # a stand-in can put every lane out of range
                reached = in_range if reached is None else reached & in_range
            _note_lines(walk, addresses if reached is None else addresses[reached], width, lacking & STAND_INS)
            if reads_constants and not lacking and (addresses == addresses[0]).all():
                _load_constant(walk, instruction, int(addresses[0]), place.registers)
                return
        walk.mark(writes, NO_VALUE)

    return rule


def points_into_lds(walk: Walk, register: int) -> bool:
    """Whether the flat address that starts at `register` is known to be in the LDS aperture."""
    high = register + 1
    is_known = walk.exec and not walk.unknown[high] & walk.exec
    return bool(is_known) and walk.v.item(high - VGPR, walk.first_lane) == SHARED_BASE >> 32


def _flat_rule(instruction: Instruction) -> WalkRule:
    """Compilers reach volatile shared variables through flat addresses."""
    in_lds, in_memory, register = _lds_rule(instruction), _memory_rule(instruction), lds_place(instruction).register

    def rule(walk: Walk) -> None:
        if points_into_lds(walk, register):
            walk.program.flat_in_lds.add(walk.steps[-1])
            in_lds(walk)
        else:
            (in_memory if walk.exec else in_lds)(walk)  # with no lane active it touches nothing, wherever it points

    return rule


def _load_constant(walk: Walk, instruction: Instruction, address: int, registers: Sequence[int]) -> None:
    """Compilers fetch 16-bit arguments, such as the workgroup's size, with vector loads."""
    dword, lacking = walk.program.constants(address & ~3, 0)
    walk.mark(instruction.writes, lacking)
    if not lacking & NO_VALUE:
        for register in registers:
            walk.rely_on(register)
        value = np.array([dword >> 8 * (address & 3) & (1 << 8 * instruction.width) - 1], np.uint32)
        write = lane_writer(instruction.operands[0])
        walk.run(lambda wave: write(wave, value))


def _scratch_rule(instruction: Instruction) -> WalkRule:
    """Follows whole dwords through scratch, because compilers spill addresses too."""
    place, width = memory_place(instruction), instruction.width
    first = VGPR + row_of(place.data or instruction.operands[0])
    dwords = range(width // 4)

    def rule(walk: Walk) -> None:
        walk.uses.append((len(walk.steps) - 1, NO_LDS))
        offsets = place.locate(walk)[0]
        offset = int(offsets[0])
        followed = width >= 4 and not walk.lacks(place.registers) & NO_VALUE and (offsets == offset).all()
        # The hardware interleaves the lanes' dwords.
        touched = (offset // 4 + np.arange(max(width // 4, 1))[:, None]) * 256 + 4 * LANE
        _note_lines(walk, touched.ravel(), 4, -2 - walk.wave)
        walk.mark(instruction.writes, NO_VALUE)
        if followed:
            for register in place.registers:
                walk.rely_on(register)
            for n in dwords:
                (_spill if place.data else _unspill)(walk, first + n, offset + 4 * n)
        elif place.data:
            walk.spills = {key: lacking for key, lacking in walk.spills.items() if key != offset & ~3}

    return rule


def _spill(walk: Walk, register: int, offset: int) -> None:
    active, lacking, row = walk.exec, walk.unknown[register], register - VGPR
    walk.spills[offset] = merged(walk.spills.get(offset, NO_VALUE), lacking, active)

    def store(wave: TrackedState) -> None:
        lanes = wave.v[row]
        old = wave.scratch.get(offset, lanes)
        wave.scratch[offset] = lanes.copy() if wave.active is None else np.where(wave.active, lanes, old)

    if lacking & active != active:
        walk.run(store)


def _unspill(walk: Walk, register: int, offset: int) -> None:
    lacking, row = walk.spills.get(offset, NO_VALUE), register - VGPR

    def load(wave: TrackedState) -> None:
        np.copyto(wave.v[row], wave.scratch[offset], where=True if wave.active is None else wave.active)

    if ~lacking & walk.exec:
        walk.mark((register,), lacking)
        walk.run(load)


def _scalar_load_rule(instruction: Instruction) -> WalkRule:
    (registers, address_of), writes = scalar_place(instruction), instruction.writes

    def rule(walk: Walk) -> None:
        address, lacking = address_of(walk), walk.lacks(registers)
        dwords = [walk.program.constants(address + 4 * n, lacking) for n in range(len(writes))]
        if not lacking:
            for register in registers:
                walk.rely_on(register)
        for register, (_, dword_lacks) in zip(writes, dwords, strict=True):
            walk.unknown[register] = dword_lacks

        def load(wave: TrackedState) -> None:
            for register, (value, _) in zip(writes, dwords, strict=True):
                wave.s[register] = value

        walk.run(load)

    return rule


def _indexed_rule(move: Indexed, target: str) -> WalkRule:
    rule_at = cache(lambda m0: alu_rule(move.at(m0), target))

    def rule(walk: Walk) -> None:
        if not walk.unknown[M0]:
            walk.rely_on(M0)
            with suppress(UnsupportedError):
                return rule_at(walk.s[M0])(walk)
        return walk.mark(move.instruction.writes, NO_VALUE)

    return rule


def _barrier(walk: Walk) -> None:
    walk.barriers += 1


def _rule(instruction: Instruction, target: str) -> WalkRule | None:
    kind, opcode = instruction.kind, instruction.opcode
    with suppress(UnsupportedError), decoding():
        if kind is Kind.BARRIER:
            return _barrier
        if kind in BANKED_KINDS:
            return _lds_rule(instruction)
        if opcode.startswith("flat_"):
            return _flat_rule(instruction)
        if kind in MEMORY_KINDS and instruction.width:
            spills = opcode.startswith("scratch_") and kind is not Kind.LOAD_LDS
            return _scratch_rule(instruction) if spills else _memory_rule(instruction)
        if opcode.startswith("s_load_"):
            return _scalar_load_rule(instruction)
        if kind in (Kind.SALU, Kind.VALU, Kind.PACKED, Kind.TRANSCENDENTAL, Kind.LDS_PERMUTE):
            return alu_rule(instruction, target)
    return data_rule(instruction) if instruction.writes else None
