"""Recognises compiled spins on LDS flags, and the writes that may end them."""

from contextlib import suppress
from typing import Literal, NamedTuple

import numpy as np

from cusim.emulator.paths.steps import points_into_lds, take_step
from cusim.emulator.paths.unknowns import NO_VALUE, DivergedError, Replayable
from cusim.emulator.paths.walk import Walk
from cusim.emulator.semantics.addresses import lds_place
from cusim.emulator.semantics.operands import Reader, lane_reader, lane_writer
from cusim.emulator.semantics.registers import DWORD, Lanes, UnsupportedError, signed
from cusim.emulator.semantics.scalar import CONDITIONS
from cusim.isa.control_flow import ControlFlow, reachable
from cusim.isa.instruction import VGPR, Instruction, Kind
from cusim.isa.kernel import Kernel
from cusim.workload import Poll, Signal, Until

_IDLE_KINDS = frozenset({Kind.SALU, Kind.VALU, Kind.WAIT, Kind.NOP, Kind.SLEEP, Kind.PRIORITY, Kind.BRANCH})
_READS = ("ds_read_b32", "flat_load_dword")
_LONGEST_TRIP = 64
_MARKER = 0x1357_9BDF  # a flag value by which the comparison of the flag gives itself away

# From whether a spin ends with its flag one below, at and one above what it is compared with: the relation that it
# waits for, with a value that far from the one compared, and the distance of a flag value that satisfies it.
RELATIONS: dict[tuple[bool, ...], tuple[Until, int, int]] = {
    (False, True, True): (">=", 0, 0),
    (True, True, True): (">=", 0, 0),  # unsigned, against 0
    (False, False, True): (">=", 1, 1),
    (False, True, False): ("==", 0, 0),
    (True, False, True): ("!=", 0, 1),
    (True, True, False): ("<=", 0, 0),
    (True, False, False): ("<=", -1, -1),
}
# The operation on the flag, and the factor on the data operand (0: the flag goes up by one).
FLAG_WRITES: dict[str, tuple[Literal["add", "set"], int]] = {
    **dict.fromkeys(("ds_write_b32", "flat_store_dword", "ds_wrxchg_rtn_b32"), ("set", 1)),
    **dict.fromkeys(("ds_add_u32", "flat_atomic_add", "ds_add_rtn_u32"), ("add", 1)),
    **dict.fromkeys(("ds_sub_u32", "flat_atomic_sub", "ds_sub_rtn_u32"), ("add", -1)),
    **dict.fromkeys(("ds_inc_u32", "ds_inc_rtn_u32"), ("add", 0)),
}


class _Threshold(NamedTuple):
    """What a flag is compared with: an operand, as it is after the `effects` between the read and the comparison."""

    effects: list[Replayable]
    operand: Reader
    bits: int


class Spins:
    """A spin is a loop that reads one LDS dword and does nothing else but compute, wait and branch."""

    def __init__(self, kernel: Kernel, flow: ControlFlow) -> None:
        self._kernel, code = kernel, kernel.code
        reads = [index for index, step in enumerate(code) if step.opcode in _READS]
        after = {read: reachable(flow.successors, [read + 1], self.is_idle) for read in reads}
        leads_to = {read: {to for index in after[read] for to in flow.successors[index]} for read in reads}
        self.reads = {read for read in reads if read in leads_to[read]}
        # Compilers often peel the first read off a spin. That one is then the poll.
        self._rows = {
            read: [row - VGPR for index in (read, *after[read]) for row in code[index].writes if row >= VGPR]
            for read in reads
            if leads_to[read] & self.reads
        }
        self.writes = {index for index, step in enumerate(code) if step.opcode in FLAG_WRITES} if self.reads else set()
        self.watched = self._rows.keys() | self.writes

    def is_idle(self, index: int) -> bool:
        return index < len(self._kernel.code) and self._kernel.code[index].kind in _IDLE_KINDS

    def execute(self, walk: Walk, index: int) -> None:
        """Take a step that is one of `watched`."""
        instruction = self._kernel.code[index]
        address = _flag_address(walk, instruction)
        if address is not None and index in self.writes:
            _signal(walk, instruction, address)
        take_step(walk, index)
        if address is not None and index in self._rows:
            with suppress(UnsupportedError):
                self._poll(walk, index, address)

    def _poll(self, walk: Walk, index: int, address: int) -> None:
        """Find what the spin waits for by trying values, and give the read one that ends it."""
        threshold = self._try(walk, index, address, _MARKER)[1]
        if threshold is None:
            return
        read, rows, offset = self._kernel.code[index], self._rows[index], len(walk.steps) - 1
        write = lane_writer(read.operands[0])

        def compared(wave: Walk) -> int:
            before, vectors = (wave.s.copy(), wave.active), wave.v[rows]
            write(wave, _dword(_MARKER))
            for effect in threshold.effects:
                effect(wave)
            value = _first(wave, threshold.operand)
            (wave.s, wave.active), wave.v[rows] = before, vectors
            return signed(value, threshold.bits)

        retries = [self._try(walk, index, address, compared(walk) + step)[0] for step in (-1, 0, 1)]
        if relation := RELATIONS.get(tuple(retry is None for retry in retries)):
            (until, distance, satisfying), retry = relation, next(filter(None, retries), ())

            def poll(wave: Walk) -> None:
                value = compared(wave)
                if value and not retry:  # a spin that could not fail has shown no retry, and now it can
                    raise DivergedError
                wave.leg_flags.append((offset, Poll(address, until, value + distance, retry)))
                write(wave, _dword(value + satisfying))

            if retry or not compared(walk):
                walk.run(poll)
                walk.mark(read.writes, 0)

    def _try(self, walk: Walk, index: int, address: int, flag: int) -> tuple[tuple[int, ...] | None, _Threshold | None]:
        """The steps up to the next read if this one gave `flag`; None if the spin would end. Changes nothing."""
        rows, steps, effects = self._rows[index], len(walk.steps), walk.effects
        before, vectors = (walk.s.copy(), walk.unknown.copy(), walk.spills.copy(), walk.active), walk.v[rows]
        try:
            read, walk.effects = self._kernel.code[index], []
            lane_writer(read.operands[0])(walk, _dword(flag))
            walk.mark(read.writes, 0)
            at, threshold = self._run_on(walk, index + 1, flag == _MARKER)
            again = at in self.reads and _flag_address(walk, self._kernel.code[at]) == address
            return tuple(walk.steps[steps:]) if again else None, threshold
        finally:
            walk.s, walk.unknown, walk.spills, walk.active = before
            walk.v[rows], walk.effects = vectors, effects
            del walk.steps[steps:]

    def _run_on(self, walk: Walk, at: int, is_marker: bool) -> tuple[int, _Threshold | None]:
        """Go on until the wave does something, or until it compares the marker."""
        code = self._kernel.code
        for _ in range(_LONGEST_TRIP):
            if at >= len(code) or code[at].kind not in _IDLE_KINDS:
                break
            instruction, following = code[at], at + 1
            if is_marker and "_cmp" in instruction.opcode and (threshold := _threshold(walk, instruction)):
                return at, threshold
            if instruction.kind is Kind.BRANCH:
                condition = CONDITIONS.get(instruction.opcode)
                if condition is None or walk.unknown_in(condition.registers) & NO_VALUE:
                    break
                following = self._kernel.branches[at] if condition.holds(walk) else following
            take_step(walk, at)
            at = following
        return at, None


def keep_polled_signals(walks: list[Walk]) -> None:
    """Drop the signals that nobody waits for: those were ordinary writes."""
    polled = {
        flag.address for walk in walks for flags in walk.flags.values() for _, flag in flags if isinstance(flag, Poll)
    }
    for walk in walks:
        kept = {leg: [entry for entry in flags if entry[1].address in polled] for leg, flags in walk.flags.items()}
        walk.flags = {leg: flags for leg, flags in kept.items() if flags}


def _dword(value: int) -> Lanes:
    return np.array([value & DWORD], np.uint32)


def _first(wave: Walk, read: Reader) -> int:
    return int(read(wave).take(wave.first_lane, mode="clip"))


def _threshold(walk: Walk, comparison: Instruction) -> _Threshold | None:
    sides = [lane_reader(operand) for operand in comparison.operands[-2:]]
    others = [side for side in sides if _first(walk, side) != _MARKER]
    if len(others) != 1 or walk.unknown_in(comparison.reads) & walk.exec:
        return None
    return _Threshold(walk.effects, others[0], 16 if comparison.opcode.startswith("s_cmpk") else 32)


def _flag_address(walk: Walk, instruction: Instruction) -> int | None:
    """The LDS address, if it is known and the same in all active lanes."""
    place = lds_place(instruction)
    if walk.unknown[place.register] & walk.exec:
        return None
    if instruction.opcode.startswith("flat_") and not points_into_lds(walk, place.register):
        return None
    addresses = set(place.addresses(walk)[0, ... if walk.active is None else walk.active].tolist())
    return addresses.pop() if len(addresses) == 1 else None


def _signal(walk: Walk, instruction: Instruction, address: int) -> None:
    """Note the next step as a signal, if what it writes is known."""
    (operation, factor), data = FLAG_WRITES[instruction.opcode], instruction.operands[-1].register
    offset = len(walk.steps)

    def signal(wave: Walk) -> None:
        values = wave.v[data - VGPR, ... if wave.active is None else wave.active].tolist()
        total = values[-1] if operation == "set" else factor * sum(values) if factor else len(values)
        wave.leg_flags.append((offset, Signal(address, operation, signed(total, 32))))

    if not walk.unknown[data] & walk.exec:
        walk.run(signal)
