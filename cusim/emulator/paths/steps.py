"""What each instruction does on a walk: the values that it gives, and the LDS bytes and cache lines that it touches."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache

import numpy as np

from cusim.emulator.paths.unknowns import (
    NO_VALUE,
    STAND_INS,
    TrackedState,
    alu_rule,
    data_rule,
    in_lanes,
    merged,
)
from cusim.emulator.paths.walk import NO_LDS, LdsUse, MemoryUse, Walk
from cusim.emulator.semantics.addresses import DROPPED_LDS, lds_place, memory_place, scalar_place
from cusim.emulator.semantics.effects import decoding
from cusim.emulator.semantics.indexing import Indexed, indexed
from cusim.emulator.semantics.operands import SHARED_BASE, lane_writer, row_of
from cusim.emulator.semantics.registers import LANE, Lanes, UnsupportedError
from cusim.isa.instruction import BANKED_KINDS, M0, MEMORY_KINDS, VGPR, Instruction, Kind

WalkRule = Callable[[Walk], None]


def take_step(walk: Walk, index: int) -> None:
    """Execute one instruction. Branches do nothing."""
    walk.steps.append(index)
    program = walk.program
    if index not in program.rules:
        move, target = indexed(program.code, index), program.target
        program.rules[index] = _indexed_rule(move, target) if move else _rule(program.code[index], target)
    if rule := program.rules[index]:
        rule(walk)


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
