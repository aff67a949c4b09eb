"""Registers whose values may be unknown, and how that spreads through ALU instructions.

Each register has one integer that says what it lacks, so that a result lacks the OR of what its sources lack.

- Bits 0-63 are the lanes that hold no meaningful value: data from memory, or anything computed from it.
- Bits 64-127 are the lanes whose value is plausible but not known, because it was computed from a stand-in, such as
  that for a kernel argument which nobody gave. In both fields a scalar has all lanes or none.
- Each higher bit names one of those stand-ins.
"""

from collections.abc import Callable, Sequence
from typing import Any

from cusim.emulator.semantics.effects import effect_of
from cusim.emulator.semantics.lanes import is_dpp, lane_selector
from cusim.emulator.semantics.operands import scalar_writer
from cusim.emulator.semantics.registers import ALL_LANES, LANES, Effect, Lanes, UnsupportedError, WaveState
from cusim.isa.instruction import EXEC, REGISTERS, VGPR, Instruction, Kind

NO_VALUE = ALL_LANES
STAND_INS = -1 << 2 * LANES + 1
_PLAUSIBLE = ALL_LANES << LANES
_HOLDS_SPILLS = 1 << 2 * LANES  # of a vector register whose lanes were written one by one
_APERTURES = range(235, 239)

Replayable = Callable[[Any], object]  # takes the wave, as whichever kind of State it is


def stand_in(number: int) -> int:
    """What a value lacks that is stand-in `number`."""
    return 2 << 2 * LANES + number | _PLAUSIBLE


def in_lanes(lacking: int, lanes: int) -> int:
    """What a value lacks that is computed from all of `lanes`."""
    stand_ins = lacking & STAND_INS | _PLAUSIBLE if lacking >> LANES & lanes else 0
    return stand_ins | NO_VALUE if lacking & lanes else stand_ins


def merged(old: int, new: int, lanes: int) -> int:
    """What a vector lacks after some of its lanes are overwritten."""
    both_fields = lanes | lanes << LANES
    lacking = old & ~both_fields | new & (both_fields | STAND_INS)
    return lacking if lacking & _PLAUSIBLE else lacking & ~STAND_INS


class DivergedError(Exception):
    """A replayed stretch of code met a value that it was not recorded with."""


class TrackedState(WaveState):
    """A wave's registers, with what is unknown of each."""

    __slots__ = ("effects", "relied", "scratch", "spills", "tests", "unknown")

    def __init__(self) -> None:
        super().__init__()
        self.unknown = [NO_VALUE] * REGISTERS
        for register in (EXEC, EXEC + 1, *_APERTURES):
            self.unknown[register] = 0
        self.scratch: dict[int, Lanes] = {}  # by byte offset
        self.spills: dict[int | tuple[int, int], int] = {}  # `unknown` for scratch offsets and (register, lane)
        self.tests: dict[int, int] = {}  # how often each loop with an unknown end has been asked to end
        # What has been run and what has been relied on, in order. Running these again repeats the work on new values.
        self.effects: list[Replayable] = []
        self.relied: dict[int, bytes] = {}  # vector registers that were relied on since the last effect

    def lacks(self, registers: Sequence[int]) -> int:
        unknown, lacking = self.unknown, 0
        for register in registers:
            lacking |= unknown[register]
        return lacking

    def mark(self, registers: Sequence[int], lacking: int) -> None:
        """Record what a result lacks. Inactive lanes keep what they had."""
        unknown, active = self.unknown, self.active
        for register in registers:
            if register < VGPR:
                unknown[register] = in_lanes(lacking, self.exec or ALL_LANES)
            else:
                unknown[register] = lacking if active is None else merged(unknown[register], lacking, self.exec)

    def run(self, effect: Replayable) -> None:
        effect(self)
        self.effects.append(effect)
        self.relied.clear()

    def rely_on(self, register: int) -> int | bytes:
        """The value of a register in the active lanes, which a replay must find again."""
        if register < VGPR:
            value = self.s[register]

            def same_scalar(wave: WaveState) -> None:
                if wave.s[register] != value:
                    raise DivergedError

            self.effects.append(same_scalar)
            return value
        if register in self.relied:
            return self.relied[register]
        where = register - VGPR if self.active is None else (register - VGPR, self.active)
        lanes = self.relied[register] = self.v[where].tobytes()

        def same_lanes(wave: WaveState) -> None:
            if wave.v[where].tobytes() != lanes:
                raise DivergedError

        self.effects.append(same_lanes)
        return lanes


Rule = Callable[[TrackedState], None]
Flow = tuple[Sequence[int], Sequence[int]]  # some results, and the registers that they depend on

# Compilers leave junk in high dwords that cannot reach the half of the result that they want.
_LOW_FROM_LOW = frozenset({"v_mad_u64_u32", "v_mad_i64_i32", "v_lshl_add_u64", "v_lshlrev_b64", "s_lshl_b64"})
_DWORD_BY_DWORD = frozenset({"s_mov_b64", "v_mov_b64", "s_cselect_b64"})
_ACROSS_LANES = ("v_permlane", "ds_")


def _flows(instruction: Instruction) -> list[Flow]:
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


def _scalar_rule(instruction: Instruction, effect: Effect) -> Rule:
    flows = _flows(instruction)

    def rule(wave: TrackedState) -> None:
        for results, lacking in [(results, wave.lacks(sources)) for results, sources in flows]:
            for register in results:
                wave.unknown[register] = lacking
        wave.run(effect)

    return rule


def _all_true(instruction: Instruction) -> Effect | None:
    """Stands in for a comparison of data: it holds in every active lane, so that guarded code runs."""
    if not instruction.opcode.startswith("v_cmp"):
        return None
    write = scalar_writer(instruction.operands[0].register, 2)
    return lambda wave: write(wave, wave.exec)


def _vector_rule(instruction: Instruction, target: str) -> Rule:
    flows, otherwise = _flows(instruction), _all_true(instruction)
    mixes_lanes = is_dpp(instruction) or instruction.opcode.startswith(_ACROSS_LANES)
    effect: Effect | None = None  # most vector instructions only ever see data, and are never bound

    def rule(wave: TrackedState) -> None:
        nonlocal effect
        lacks = [wave.lacks(sources) for _, sources in flows]
        active = wave.exec
        if mixes_lanes:
            lacks[0] = in_lanes(lacks[0], active)
        computes = lacks[0] & active != active
        if computes and effect is None:
            try:
                effect = effect_of(instruction, target)
            except UnsupportedError:
                computes, lacks = False, [NO_VALUE] * len(flows)
        for (results, _), lacking in zip(flows, lacks, strict=True):
            wave.mark(results, NO_VALUE if lacking & NO_VALUE == NO_VALUE else lacking)
        if chosen := effect if computes else otherwise:
            wave.run(chosen)

    return rule


def _readlane_rule(instruction: Instruction, effect: Effect) -> Rule:
    result, vector, *index = (operand.register for operand in instruction.operands)
    selector, indexes = lane_selector(instruction), [register for register in index if register >= 0]

    def rule(wave: TrackedState) -> None:
        lane, lacking = selector(wave), wave.unknown[vector]
        lane_lacks = in_lanes(lacking, 1 << lane)
        if lacking & _HOLDS_SPILLS and lane_lacks and not lane_lacks & NO_VALUE:
            lane_lacks = wave.spills.get((vector, lane)) or lane_lacks
        wave.unknown[result] = lane_lacks | wave.lacks(indexes)
        wave.run(effect)

    return rule


def _writelane_rule(instruction: Instruction, effect: Effect) -> Rule:
    vector, selector = instruction.operands[0].register, lane_selector(instruction)
    sources = [register for register in instruction.reads if register != vector]

    def rule(wave: TrackedState) -> None:
        lane, lacking = selector(wave), wave.lacks(sources)
        wave.spills[vector, lane] = lacking
        wave.unknown[vector] = merged(wave.unknown[vector], lacking, 1 << lane) | _HOLDS_SPILLS
        wave.run(effect)

    return rule


_LANE_RULES = {
    "v_readlane_b32": _readlane_rule,
    "v_readfirstlane_b32": _readlane_rule,
    "v_writelane_b32": _writelane_rule,
}


def data_rule(instruction: Instruction) -> Rule:
    """For an instruction whose results are data, which nothing here computes."""
    writes = instruction.writes
    return lambda wave: wave.mark(writes, NO_VALUE)


def alu_rule(instruction: Instruction, target: str) -> Rule:
    """Runs an ALU instruction unless it works on data alone, and marks what its results lack."""
    try:
        if instruction.opcode in _LANE_RULES:
            rule = _LANE_RULES[instruction.opcode](instruction, effect_of(instruction, target))
        elif instruction.kind is Kind.SALU:
            rule = _scalar_rule(instruction, effect_of(instruction, target))
        else:
            rule = _vector_rule(instruction, target)
    except UnsupportedError:
        return data_rule(instruction)
    if EXEC not in instruction.writes and EXEC + 1 not in instruction.writes:
        return rule

    def changing_exec(wave: TrackedState) -> None:
        rule(wave)
        wave.rely_on(EXEC)
        wave.rely_on(EXEC + 1)

    return changing_exec
