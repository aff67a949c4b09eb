"""Registers whose values may be unknown, and how that spreads through ALU instructions.

Each register has an unknown mask, 0 if its value is known. The mask of a result is the OR of those of its sources.

- Bits 0-63 are the lanes that hold no meaningful value: data from memory, or anything computed from it.
- Bits 64-127 are the lanes whose value was computed from a placeholder: a number that is assumed, as for a kernel
  argument that the user did not give. In both fields a scalar has all lanes or none.
- Each higher bit names one of those placeholders.
"""

from collections.abc import Callable, Sequence
from typing import Any

from cusim.emulator.semantics.effects import effect_of
from cusim.emulator.semantics.lanes import is_dpp, lane_selector
from cusim.emulator.semantics.operands import scalar_writer
from cusim.emulator.semantics.registers import ALL_LANES, LANES, Effect, Lanes, UnsupportedError, WaveState
from cusim.isa.instruction import EXEC, REGISTERS, VGPR, Instruction, Kind

NO_VALUE = ALL_LANES
PLACEHOLDERS = -1 << 2 * LANES + 1
_ASSUMED_LANES = ALL_LANES << LANES
_HOLDS_SPILLS = 1 << 2 * LANES  # of a vector register whose lanes were written one by one
_APERTURES = range(235, 239)

Replayable = Callable[[Any], object]  # takes the wave, as a TrackedState or a subclass


def placeholder_mask(number: int) -> int:
    """The unknown mask of placeholder `number` itself."""
    return 2 << 2 * LANES + number | _ASSUMED_LANES


def in_lanes(unknown: int, lanes: int) -> int:
    """The unknown mask of a value that is computed from all of `lanes`."""
    placeholders = unknown & PLACEHOLDERS | _ASSUMED_LANES if unknown >> LANES & lanes else 0
    return placeholders | NO_VALUE if unknown & lanes else placeholders


def merged(old: int, new: int, lanes: int) -> int:
    """The unknown mask of a vector after some of its lanes are overwritten."""
    both_fields = lanes | lanes << LANES
    unknown = old & ~both_fields | new & (both_fields | PLACEHOLDERS)
    return unknown if unknown & _ASSUMED_LANES else unknown & ~PLACEHOLDERS


class DivergedError(Exception):
    """A replayed stretch of code met a value that it was not recorded with."""


class TrackedState(WaveState):
    """A wave's registers, with what is unknown of each."""

    __slots__ = ("effects", "pinned", "scratch", "spills", "tests", "unknown")

    def __init__(self) -> None:
        super().__init__()
        self.unknown = [NO_VALUE] * REGISTERS
        for register in (EXEC, EXEC + 1, *_APERTURES):
            self.unknown[register] = 0
        self.scratch: dict[int, Lanes] = {}  # by byte offset
        self.spills: dict[int | tuple[int, int], int] = {}  # `unknown` for scratch offsets and (register, lane)
        self.tests: dict[int, int] = {}  # how often each loop with an unknown end has been asked to end
        # What has been run and what has been pinned, in order. Running these again repeats the work on new values.
        self.effects: list[Replayable] = []
        self.pinned: dict[int, bytes] = {}  # vector registers that were pinned since the last effect

    def unknown_in(self, registers: Sequence[int]) -> int:
        masks, unknown = self.unknown, 0
        for register in registers:
            unknown |= masks[register]
        return unknown

    def mark(self, registers: Sequence[int], unknown: int) -> None:
        """Set the unknown mask of a result. Inactive lanes keep theirs."""
        masks, active = self.unknown, self.active
        for register in registers:
            if register < VGPR:
                masks[register] = in_lanes(unknown, self.exec or ALL_LANES)
            else:
                masks[register] = unknown if active is None else merged(masks[register], unknown, self.exec)

    def run(self, effect: Replayable) -> None:
        effect(self)
        self.effects.append(effect)
        self.pinned.clear()

    def pin(self, register: int) -> int | bytes:
        """Return the value of a register in the active lanes. A replay that finds another value there is abandoned."""
        if register < VGPR:
            value = self.s[register]

            def same_scalar(wave: WaveState) -> None:
                if wave.s[register] != value:
                    raise DivergedError

            self.effects.append(same_scalar)
            return value
        if register in self.pinned:
            return self.pinned[register]
        where = register - VGPR if self.active is None else (register - VGPR, self.active)
        lanes = self.pinned[register] = self.v[where].tobytes()

        def same_lanes(wave: WaveState) -> None:
            if wave.v[where].tobytes() != lanes:
                raise DivergedError

        self.effects.append(same_lanes)
        return lanes


Handler = Callable[[TrackedState], None]
Flow = tuple[Sequence[int], Sequence[int]]  # some results, and the registers that they depend on

# Compilers leave junk in high dwords that cannot reach the half of the result that they want.
_LOW_FROM_LOW = frozenset({"v_mad_u64_u32", "v_mad_i64_i32", "v_lshl_add_u64", "v_lshlrev_b64", "s_lshl_b64"})
_DWORD_BY_DWORD = frozenset({"s_mov_b64", "v_mov_b64", "s_cselect_b64"})
_ACROSS_LANES = ("v_permlane", "ds_")


def result_sources(instruction: Instruction) -> list[Flow]:
    """Which of its registers each result of an instruction depends on."""
    opcode, reads, writes = instruction.opcode, instruction.reads, instruction.writes
    pairs = [operand.register for operand in instruction.operands[1:] if operand.count == 2]
    if opcode in _LOW_FROM_LOW or opcode in _DWORD_BY_DWORD:
        singles = {operand.register for operand in instruction.operands[1:] if operand.count == 1}
        low = [register for register in reads if register - 1 not in pairs or register in singles]
        high = [register for register in reads if register not in pairs] if opcode in _DWORD_BY_DWORD else reads
        return [(writes[:1], low), (writes[1:], high)]
    if "saveexec" in opcode:
        return [(writes[:2], (EXEC, EXEC + 1)), (writes[2:], reads)]
    if opcode == "s_or_b64" and writes[0] == EXEC:  # lanes rejoin, whatever parted them
        return [(writes, [register for register in reads if register not in (EXEC, EXEC + 1)])]
    return [(writes, reads)]


def _scalar_handler(instruction: Instruction, effect: Effect) -> Handler:
    flows = result_sources(instruction)

    def handler(wave: TrackedState) -> None:
        for results, unknown in [(results, wave.unknown_in(sources)) for results, sources in flows]:
            for register in results:
                wave.unknown[register] = unknown
        wave.run(effect)

    return handler


def _all_true(instruction: Instruction) -> Effect | None:
    """Replaces a comparison of data: it holds in every active lane, so that guarded code runs."""
    if not instruction.opcode.startswith("v_cmp"):
        return None
    write = scalar_writer(instruction.operands[0].register, 2)
    return lambda wave: write(wave, wave.exec)


def _vector_handler(instruction: Instruction, target: str) -> Handler:
    flows, otherwise = result_sources(instruction), _all_true(instruction)
    mixes_lanes = is_dpp(instruction) or instruction.opcode.startswith(_ACROSS_LANES)
    effect: Effect | None = None  # most vector instructions only ever see data, and are never bound

    def handler(wave: TrackedState) -> None:
        nonlocal effect
        masks = [wave.unknown_in(sources) for _, sources in flows]
        active = wave.exec
        if mixes_lanes:
            masks[0] = in_lanes(masks[0], active)
        computes = masks[0] & active != active
        if computes and effect is None:
            try:
                effect = effect_of(instruction, target)
            except UnsupportedError:
                computes, masks = False, [NO_VALUE] * len(flows)
        for (results, _), unknown in zip(flows, masks, strict=True):
            wave.mark(results, NO_VALUE if unknown & NO_VALUE == NO_VALUE else unknown)
        if chosen := effect if computes else otherwise:
            wave.run(chosen)

    return handler


def _readlane_handler(instruction: Instruction, effect: Effect) -> Handler:
    result, vector, *index = (operand.register for operand in instruction.operands)
    selector, indexes = lane_selector(instruction), [register for register in index if register >= 0]

    def handler(wave: TrackedState) -> None:
        lane, unknown = selector(wave), wave.unknown[vector]
        in_lane = in_lanes(unknown, 1 << lane)
        if unknown & _HOLDS_SPILLS and in_lane and not in_lane & NO_VALUE:
            in_lane = wave.spills.get((vector, lane)) or in_lane
        wave.unknown[result] = in_lane | wave.unknown_in(indexes)
        wave.run(effect)

    return handler


def _writelane_handler(instruction: Instruction, effect: Effect) -> Handler:
    vector, selector = instruction.operands[0].register, lane_selector(instruction)
    sources = [register for register in instruction.reads if register != vector]

    def handler(wave: TrackedState) -> None:
        lane, unknown = selector(wave), wave.unknown_in(sources)
        wave.spills[vector, lane] = unknown
        wave.unknown[vector] = merged(wave.unknown[vector], unknown, 1 << lane) | _HOLDS_SPILLS
        wave.run(effect)

    return handler


_LANE_HANDLERS = {
    "v_readlane_b32": _readlane_handler,
    "v_readfirstlane_b32": _readlane_handler,
    "v_writelane_b32": _writelane_handler,
}


def data_handler(instruction: Instruction) -> Handler:
    """For an instruction whose results are data, which nothing here computes."""
    writes = instruction.writes
    return lambda wave: wave.mark(writes, NO_VALUE)


def alu_handler(instruction: Instruction, target: str) -> Handler:
    """Runs an ALU instruction unless it works on data alone, and sets the unknown masks of its results."""
    try:
        if instruction.opcode in _LANE_HANDLERS:
            handler = _LANE_HANDLERS[instruction.opcode](instruction, effect_of(instruction, target))
        elif instruction.kind is Kind.SALU:
            handler = _scalar_handler(instruction, effect_of(instruction, target))
        else:
            handler = _vector_handler(instruction, target)
    except UnsupportedError:
        return data_handler(instruction)
    if EXEC not in instruction.writes and EXEC + 1 not in instruction.writes:
        return handler

    def changing_exec(wave: TrackedState) -> None:
        handler(wave)
        wave.pin(EXEC)
        wave.pin(EXEC + 1)

    return changing_exec
