"""What each instruction does on a walk: the values that it gives, and the LDS bytes and cache lines that it touches."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache

import numpy as np

from cusim.emulator.paths.unknowns import (
    NO_VALUE,
    PLACEHOLDERS,
    TrackedState,
    alu_handler,
    data_handler,
    in_lanes,
    merged,
)
from cusim.emulator.paths.walk import NO_LDS, SCRATCH, LdsUse, MemoryUse, Walk
from cusim.emulator.semantics.addresses import DROPPED_LDS, lds_place, memory_place, scalar_place
from cusim.emulator.semantics.effects import decoding
from cusim.emulator.semantics.indexing import Indexed
from cusim.emulator.semantics.operands import SHARED_BASE, lane_writer, row_of
from cusim.emulator.semantics.registers import LANE, Lanes, UnsupportedError
from cusim.isa.instruction import BANKED_KINDS, M0, MEMORY_KINDS, VGPR, Instruction, Kind
from cusim.workload.launch import ABSENT

WalkHandler = Callable[[Walk], None]

_NOTED_EXECUTIONS = 3  # of each global access; a walk replays later ones without their addresses
_WAVE_SCRATCH_BITS = 26


def take_step(walk: Walk, index: int) -> None:
    """Execute one instruction. Branches do nothing."""
    walk.steps.append(index)
    tables = walk.tables
    if index not in tables.handlers:
        move, target = tables.indexed.get(index), tables.target
        tables.handlers[index] = _indexed_handler(move, target) if move else _handler(tables.code[index], target)
    if handler := tables.handlers[index]:
        handler(walk)


def _lds_use(instruction: Instruction) -> Callable[[Walk], int]:
    place = lds_place(instruction)
    shape = (place.offsets.tobytes(), place.size)

    def measure(walk: Walk, placeholders: int) -> LdsUse:
        addresses = place.addresses(walk)
        reached = addresses < DROPPED_LDS if walk.active is None else (addresses < DROPPED_LDS) & walk.active
        return LdsUse(np.where(reached, addresses, -1).astype(np.int32), place.size, placeholders)

    def use(walk: Walk) -> int:
        active = walk.exec
        unknown = in_lanes(walk.unknown[place.register], active)
        if unknown & NO_VALUE:
            return NO_LDS
        key = (shape, active and walk.pin(place.register), active, unknown & PLACEHOLDERS)
        return walk.tables.number(walk.tables.lds_uses, key, lambda: measure(walk, unknown & PLACEHOLDERS))

    return use


def _lds_handler(instruction: Instruction) -> WalkHandler:
    use, writes = _lds_use(instruction), instruction.writes

    def handler(walk: Walk) -> None:
        walk.uses.append((len(walk.steps) - 1, use(walk)))
        walk.mark(writes, NO_VALUE)

    return handler


def _note_addresses(walk: Walk, addresses: Lanes, end: int | None, placeholders: int) -> None:
    uses = walk.memory_uses.setdefault(walk.steps[-1], [])
    if len(uses) < _NOTED_EXECUTIONS and walk.exec:
        uses.append(MemoryUse(addresses, end, placeholders))


def _memory_handler(instruction: Instruction) -> WalkHandler:
    place, writes = memory_place(instruction), instruction.writes
    lds_use = _lds_use(instruction) if instruction.kind is Kind.LOAD_LDS else lambda _: NO_LDS
    reads_constants = instruction.opcode in ("global_load_dword", "global_load_ushort")

    def handler(walk: Walk) -> None:
        walk.uses.append((len(walk.steps) - 1, lds_use(walk)))
        unknown = in_lanes(walk.unknown_in(place.registers), walk.exec)
        if not unknown & NO_VALUE:
            addresses, room = place.locate(walk)
            end = None if room is None else int((addresses + room).max())
            reached = addresses if walk.active is None else np.where(walk.active, addresses, ABSENT)
            # Traces show loads through a swizzled descriptor at the pace of contiguous ones. They count as unknown.
            if room is None or not walk.s[place.registers[1]] >> 31:
                _note_addresses(walk, reached, end, unknown & PLACEHOLDERS)
            if reads_constants and not unknown and (addresses == addresses[0]).all():
                _load_constant(walk, instruction, int(addresses[0]), place.registers)
                return
        walk.mark(writes, NO_VALUE)

    return handler


def points_into_lds(walk: Walk, register: int) -> bool:
    """Whether the flat address that starts at `register` is known to be in the LDS aperture."""
    high = register + 1
    is_known = walk.exec and not walk.unknown[high] & walk.exec
    return bool(is_known) and walk.v.item(high - VGPR, walk.first_lane) == SHARED_BASE >> 32


def _flat_handler(instruction: Instruction) -> WalkHandler:
    """Compilers reach volatile shared variables through flat addresses."""
    in_lds, in_memory, register = (
        _lds_handler(instruction),
        _memory_handler(instruction),
        lds_place(instruction).register,
    )

    def handler(walk: Walk) -> None:
        if points_into_lds(walk, register):
            walk.tables.flat_in_lds.add(walk.steps[-1])
            in_lds(walk)
        else:
            (in_memory if walk.exec else in_lds)(walk)  # with no lane active it touches nothing, wherever it points

    return handler


def _load_constant(walk: Walk, instruction: Instruction, address: int, registers: Sequence[int]) -> None:
    """Compilers fetch 16-bit arguments, such as the workgroup's size, with vector loads."""
    dword, unknown = walk.tables.constants(address & ~3, 0)
    walk.mark(instruction.writes, unknown)
    if not unknown & NO_VALUE:
        for register in registers:
            walk.pin(register)
        value = np.array([dword >> 8 * (address & 3) & (1 << 8 * instruction.width) - 1], np.uint32)
        write = lane_writer(instruction.operands[0])
        walk.run(lambda wave: write(wave, value))


def _scratch_handler(instruction: Instruction) -> WalkHandler:
    """Follows whole dwords through scratch, because compilers spill addresses too."""
    place, width = memory_place(instruction), instruction.width
    first = VGPR + row_of(place.data or instruction.operands[0])
    dwords = range(width // 4)

    def handler(walk: Walk) -> None:
        walk.uses.append((len(walk.steps) - 1, NO_LDS))
        offsets = place.locate(walk)[0]
        offset = int(offsets[0])
        followed = width >= 4 and not walk.unknown_in(place.registers) & NO_VALUE and (offsets == offset).all()
        # The hardware interleaves the lanes' dwords.
        touched = (offset // 4 + np.arange(max(width // 4, 1))[:, None]) * 256 + 4 * LANE
        _note_addresses(walk, touched.ravel() + (walk.wave << _WAVE_SCRATCH_BITS), None, SCRATCH)
        walk.mark(instruction.writes, NO_VALUE)
        if followed:
            for register in place.registers:
                walk.pin(register)
            for n in dwords:
                (_spill if place.data else _unspill)(walk, first + n, offset + 4 * n)
        elif place.data:
            walk.spills = {key: unknown for key, unknown in walk.spills.items() if key != offset & ~3}

    return handler


def _spill(walk: Walk, register: int, offset: int) -> None:
    active, unknown, row = walk.exec, walk.unknown[register], register - VGPR
    walk.spills[offset] = merged(walk.spills.get(offset, NO_VALUE), unknown, active)

    def store(wave: TrackedState) -> None:
        lanes = wave.v[row]
        old = wave.scratch.get(offset, lanes)
        wave.scratch[offset] = lanes.copy() if wave.active is None else np.where(wave.active, lanes, old)

    if unknown & active != active:
        walk.run(store)


def _unspill(walk: Walk, register: int, offset: int) -> None:
    unknown, row = walk.spills.get(offset, NO_VALUE), register - VGPR

    def load(wave: TrackedState) -> None:
        np.copyto(wave.v[row], wave.scratch[offset], where=True if wave.active is None else wave.active)

    if ~unknown & walk.exec:
        walk.mark((register,), unknown)
        walk.run(load)


def _scalar_load_handler(instruction: Instruction) -> WalkHandler:
    (registers, address_of), writes = scalar_place(instruction), instruction.writes

    def handler(walk: Walk) -> None:
        address, unknown = address_of(walk), walk.unknown_in(registers)
        dwords = [walk.tables.constants(address + 4 * n, unknown) for n in range(len(writes))]
        if not unknown:
            for register in registers:
                walk.pin(register)
        for register, (_, mask) in zip(writes, dwords, strict=True):
            walk.unknown[register] = mask

        def load(wave: TrackedState) -> None:
            for register, (value, _) in zip(writes, dwords, strict=True):
                wave.s[register] = value

        walk.run(load)

    return handler


def _indexed_handler(move: Indexed, target: str) -> WalkHandler:
    handler_at = cache(lambda m0: alu_handler(move.at(m0), target))

    def handler(walk: Walk) -> None:
        if not walk.unknown[M0]:
            walk.pin(M0)
            with suppress(UnsupportedError):
                return handler_at(walk.s[M0])(walk)
        return walk.mark(move.instruction.writes, NO_VALUE)

    return handler


def _barrier(walk: Walk) -> None:
    walk.barriers += 1


def _handler(instruction: Instruction, target: str) -> WalkHandler | None:
    kind, opcode = instruction.kind, instruction.opcode
    with suppress(UnsupportedError), decoding():
        if kind is Kind.BARRIER:
            return _barrier
        if kind in BANKED_KINDS:
            return _lds_handler(instruction)
        if opcode.startswith("flat_"):
            return _flat_handler(instruction)
        if kind in MEMORY_KINDS and instruction.width:
            spills = opcode.startswith("scratch_") and kind is not Kind.LOAD_LDS
            return _scratch_handler(instruction) if spills else _memory_handler(instruction)
        if opcode.startswith("s_load_"):
            return _scalar_load_handler(instruction)
        if kind in (Kind.SALU, Kind.VALU, Kind.PACKED, Kind.TRANSCENDENTAL, Kind.LDS_PERMUTE):
            return alu_handler(instruction, target)
    return data_handler(instruction) if instruction.writes else None
