"""Instructions that move values between lanes: DPP, readlane and writelane, permlane, and the LDS crossbar."""

import re
from collections.abc import Callable

import numpy as np

from cusim.emulator.semantics.operands import (
    Reader,
    Writer,
    lane_reader,
    lane_writer,
    modifier_value,
    modifier_values,
    row_of,
    scalar_reader,
    scalar_writer,
)
from cusim.emulator.semantics.registers import LANE, LANES, Effect, Lanes, UnsupportedError, WaveState
from cusim.isa import operands
from cusim.isa.instruction import Instruction

_ROW, _COLUMN = LANE & ~15, LANE & 15
_EVERY = np.ones(LANES, np.bool_)

# For each DPP control, from its number: the lane that each lane reads, or -1 for none.
_DPP: dict[str, Callable[[int], Lanes]] = {
    "row_shl": lambda n: np.where(_COLUMN + n < 16, LANE + n, -1),
    "row_shr": lambda n: np.where(n <= _COLUMN, LANE - n, -1),
    "row_ror": lambda n: _ROW + (_COLUMN - n) % 16,
    "wave_shl": lambda _: np.where(LANE < 63, LANE + 1, -1),
    "wave_shr": lambda _: LANE - 1,
    "wave_rol": lambda _: (LANE + 1) % LANES,
    "wave_ror": lambda _: (LANE - 1) % LANES,
    "row_mirror": lambda _: LANE ^ 15,
    "row_half_mirror": lambda _: LANE ^ 7,
    "row_bcast": lambda n: _ROW - 1 if n == 15 else np.where(LANE >= 32, 31, -1),
    "row_newbcast": lambda n: _ROW + n % 16,
}
DPP_MODIFIERS = (*_DPP, "quad_perm", "row_mask", "bank_mask", "bound_ctrl")


def is_dpp(instruction: Instruction) -> bool:
    return operands.is_dpp(instruction.modifiers)


def _in_quads(picks: Lanes) -> Lanes:
    sources: Lanes = (LANE & ~3) + picks[LANE & 3] % 4
    return sources


def _dpp_sources(instruction: Instruction) -> Lanes:
    if "quad_perm" in instruction.modifiers:
        return _in_quads(np.array(modifier_values(instruction, "quad_perm")))
    name = next(name for name in instruction.modifiers if name in _DPP)
    return _DPP[name](modifier_value(instruction, name) if instruction.modifiers[name] else 0)


def _readable(wave: WaveState, sources: Lanes) -> Lanes:
    return sources >= 0 if wave.active is None else (sources >= 0) & wave.active[sources]


def _gather(wave: WaveState, values: Lanes, sources: Lanes) -> Lanes:
    """Each lane's value from its source lane; 0 if that is inactive or there is none."""
    return np.where(_readable(wave, sources), np.broadcast_to(values, LANES)[sources], 0)


def dpp_reader(instruction: Instruction, read: Reader) -> Reader:
    sources = _dpp_sources(instruction)
    return lambda wave: _gather(wave, read(wave), sources)


def dpp_writer(instruction: Instruction, store: Writer) -> Writer:
    """Leaves out masked rows and banks and, without bound_ctrl, the lanes that had nothing to read."""
    sources, zero_fills = _dpp_sources(instruction), "bound_ctrl" in instruction.modifiers
    rows, banks = modifier_value(instruction, "row_mask", 15), modifier_value(instruction, "bank_mask", 15)
    enabled = (rows >> LANE // 16) & (banks >> _COLUMN // 4) & 1 == 1

    def write(wave: WaveState, value: Lanes) -> None:
        active = wave.active
        written = enabled if zero_fills else enabled & _readable(wave, sources)
        wave.active = written if active is None else written & active
        store(wave, value)
        wave.active = active

    return write


def lane_selector(instruction: Instruction) -> Callable[[WaveState], int]:
    """The one lane that a readlane, readfirstlane or writelane touches."""
    if instruction.opcode == "v_readfirstlane_b32":
        return lambda wave: wave.first_lane
    read = scalar_reader(instruction.operands[2])
    return lambda wave: read(wave) % LANES


def bind_readlane(instruction: Instruction, _: str) -> Effect:
    write, row = scalar_writer(instruction.operands[0].register, 1), row_of(instruction.operands[1])
    lane = lane_selector(instruction)
    return lambda wave: write(wave, wave.v.item(row, lane(wave)))


def bind_writelane(instruction: Instruction, _: str) -> Effect:
    row, read = row_of(instruction.operands[0]), scalar_reader(instruction.operands[1])
    lane = lane_selector(instruction)

    def effect(wave: WaveState) -> None:
        wave.v[row, lane(wave)] = read(wave)

    return effect


# Lanes of the first register whose number has this bit trade with the second register's lanes that lack it.
_SWAPS = {"v_swap_b32": 0, "v_permlane16_swap_b32": 16, "v_permlane32_swap_b32": 32}


def bind_swap(instruction: Instruction, _: str) -> Effect:
    reach = _SWAPS[instruction.opcode]
    first, second = (row_of(operand) for operand in instruction.operands)
    write_first, write_second = (lane_writer(operand) for operand in instruction.operands)
    partner = LANE ^ reach
    first_trades = LANE & reach != 0 if reach else _EVERY
    second_trades = first_trades[partner]
    zero_fills = "bound_ctrl" in instruction.modifiers and not modifier_value(instruction, "fi")

    def effect(wave: WaveState) -> None:
        a, b = wave.v[first], wave.v[second]
        from_a, from_b = (_gather(wave, each, partner) if zero_fills else each[partner] for each in (a, b))
        a, b = np.where(first_trades, from_b, a), np.where(second_trades, from_a, b)
        write_first(wave, a)
        write_second(wave, b)

    return effect


def _by_bits(keep: int, force: int, flip: int) -> Lanes:
    sources: Lanes = (LANE & 32) + ((LANE & keep | force) ^ flip) % 32
    return sources


def _by_pattern(pattern: str) -> Lanes:
    keep, force, flip = (int("".join("01"[c in ones] for c in pattern), 2) for ones in ("pi", "1", "i"))
    return _by_bits(keep, force, flip)


# From the arguments of swizzle(MODE, ...), as text.
_SWIZZLES: dict[str, Callable[[list[str]], Lanes]] = {
    "QUAD_PERM": lambda picks: _in_quads(np.array([int(pick) for pick in picks])),
    "BITMASK_PERM": lambda given: _by_pattern(given[0]),
    "SWAP": lambda given: _by_bits(31, 0, int(given[0])),
    "REVERSE": lambda given: _by_bits(31, 0, int(given[0]) - 1),
    "BROADCAST": lambda given: _by_bits(32 - int(given[0]), int(given[1]), 0),
}


def _swizzle_sources(instruction: Instruction) -> Lanes:
    if named := re.search(r"swizzle\((.*)\)", instruction.text):
        mode, *arguments = re.findall(r"\w+", named[1])
        if mode in _SWIZZLES:
            return _SWIZZLES[mode](arguments)
    elif (code := modifier_value(instruction, "offset")) < 0x8000:
        return _by_bits(code & 31, code >> 5 & 31, code >> 10 & 31)
    elif code < 0xC000:
        return _in_quads(code >> 2 * np.arange(4))
    raise UnsupportedError("this swizzle mode")


def crossbar(instruction: Instruction) -> Reader:
    """The result of a ds_swizzle, ds_bpermute or ds_permute."""
    read = lane_reader(instruction.operands[-1])
    if instruction.opcode == "ds_swizzle_b32":
        sources = _swizzle_sources(instruction)
        return lambda wave: _gather(wave, read(wave), sources)
    address, offset = lane_reader(instruction.operands[1]), modifier_value(instruction, "offset")
    if instruction.opcode == "ds_bpermute_b32":
        return lambda wave: _gather(wave, read(wave), (address(wave) + offset >> 2) % LANES)

    def scatter(wave: WaveState) -> Lanes:
        result, senders = np.zeros(LANES, np.uint32), _EVERY if wave.active is None else wave.active
        result[((address(wave) + offset >> 2) % LANES)[senders]] = read(wave)[senders]  # the highest lane wins
        return result

    return scatter


def bind_crossbar(instruction: Instruction, _: str) -> Effect:
    read, write = crossbar(instruction), lane_writer(instruction.operands[0])
    return lambda wave: write(wave, read(wave))


MODIFIERS = {
    **{opcode: ("fi", "bound_ctrl") for opcode, reach in _SWAPS.items() if reach},
    **dict.fromkeys(("ds_swizzle_b32", "ds_bpermute_b32", "ds_permute_b32"), ("offset",)),
}
BINDERS = {
    "v_readfirstlane_b32": bind_readlane,
    "v_readlane_b32": bind_readlane,
    "v_writelane_b32": bind_writelane,
    **dict.fromkeys(_SWAPS, bind_swap),
    **dict.fromkeys(("ds_swizzle_b32", "ds_bpermute_b32", "ds_permute_b32"), bind_crossbar),
}
