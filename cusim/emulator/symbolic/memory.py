"""What loads give a symbolic wave, and the LDS accesses that it makes.

Memory may hold anything, but loads from one address agree, in all waves, unless something may have written it between.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterator
from contextlib import suppress
from functools import cache
from typing import NamedTuple

import numpy as np

from cusim.emulator.entry import PLACEHOLDER_VALUE
from cusim.emulator.semantics.addresses import LdsPlace, MemoryPlace, lds_place, memory_place, scalar_place
from cusim.emulator.semantics.effects import decoding
from cusim.emulator.semantics.operands import PRIVATE_BASE, SHARED_BASE
from cusim.emulator.semantics.registers import DWORD, LANES, Lanes, UnsupportedError, WaveState, lanes_of
from cusim.emulator.symbolic.masks import Mask
from cusim.emulator.symbolic.open_values import OpenValues
from cusim.emulator.symbolic.operations import load_registers
from cusim.emulator.symbolic.terms import (
    LANE_DATA,
    Constant,
    Fingerprints,
    Terms,
    Valuation,
    Value,
    VariableKind,
    as_constant,
    lanes_in,
    support_of,
)
from cusim.emulator.symbolic.wave import Handler, SymbolicWave
from cusim.isa.instruction import BANKED_KINDS, M0, Instruction, Kind

NOT_LDS = -1  # in place of a use, for a flat access that goes elsewhere
_MAY_CHANGE = {"sc0", "sc1"}  # a load with one of these is meant to see what others store


class SymbolicUse(NamedTuple):
    """One LDS access. `place` is None if nothing is known of its addresses."""

    place: LdsPlace | None
    base: Value = 0  # of the place's register
    lanes: Mask = 0
    written: tuple[Value, ...] = ()  # the dwords that it writes, where they were asked for

    def addresses(self, base: Constant) -> Lanes:
        """Shape (addresses per lane, lanes), with inactive lanes included."""
        assert self.place
        kept = self.place.m0_mask if self.place.register == M0 else DWORD
        addresses: Lanes = (lanes_in(base).astype(np.int64) & kept) + self.place.offsets & DWORD
        return addresses


@cache
def _part(shift: int, size: int, extend: bool) -> Callable[[Constant], Constant]:
    """Takes `size` bytes from `shift` bytes into a dword."""

    def part(value: Constant) -> Constant:
        top = lanes_in(value) << 32 - 8 * (shift + size)
        return as_constant((top.view(np.int32) if extend else top) >> 32 - 8 * size)

    return part


class SymbolicMemory:
    """Makes the handlers of memory and LDS instructions."""

    def __init__(
        self, code: tuple[Instruction, ...], values: OpenValues, terms: Terms, written_values: Collection[int]
    ):
        self._values, self._terms, self._written_values = values, terms, written_values
        self._fingerprints, self._state = Fingerprints(terms, {}), WaveState()
        self._has_aperture = any("shared_base" in step.text or "private_base" in step.text for step in code)
        self._numbers: dict[Hashable, int] = {}
        self._loaded: dict[Hashable, list[Value]] = {}
        self._located: dict[Hashable, Hashable] = {}
        self._spans: dict[int, tuple[int, int] | None] = {}
        self.uses: list[SymbolicUse] = [SymbolicUse(None)]
        self.flat_in_lds: set[int] = set()
        # For each round of barriers of the present workgroup: (wave, use) -> how many uses that wave had made by then
        self.lds_writes: dict[int, dict[tuple[int, int], int]] = defaultdict(dict)

    def handler(self, index: int, instruction: Instruction, for_results: bool) -> Handler | None:
        """None if the instruction touches no memory. Its results are computed only `for_results`."""
        kind, opcode = instruction.kind, instruction.opcode
        with suppress(UnsupportedError), decoding():
            if kind in BANKED_KINDS or kind is Kind.LOAD_LDS:
                return self._lds(index, instruction, for_results)
            if opcode.startswith(("s_load_", "s_buffer_load_")):
                return self._scalar_load(instruction)
            if opcode.startswith("flat_"):
                return self._flat(index, instruction, for_results)
            if opcode.startswith("scratch_"):
                return self._scratch(instruction)
            if kind is Kind.LOAD:
                return self._global(instruction)
        if kind in (*BANKED_KINDS, Kind.LOAD_LDS) or opcode.startswith("flat_"):
            return lambda wave: self._anything(wave, instruction, uses_lds=True)
        return (lambda wave: self._anything(wave, instruction)) if kind in (Kind.SMEM, Kind.LOAD, Kind.STORE) else None

    def _number(self, use: SymbolicUse) -> int:
        shape = use.place and (use.place.offsets.tobytes(), use.place.size)
        number = self._numbers.setdefault((shape, *use[1:]), len(self.uses))
        if number == len(self.uses):
            self.uses.append(use)
        return number

    def _anything(self, wave: SymbolicWave, instruction: Instruction, *, uses_lds: bool = False) -> None:
        wave.uses += [0] * uses_lds
        self._load(wave, instruction, (wave.number, wave.again(instruction)))

    def _lds(self, index: int, instruction: Instruction, for_results: bool) -> Handler:
        place, known = lds_place(instruction), dict[Hashable, int]()
        is_read = instruction.kind in (Kind.LDS_READ, Kind.LOAD)
        written = self._written(instruction) if index in self._written_values and not is_read else lambda _: ()

        def handler(wave: SymbolicWave) -> None:
            key = wave.read(place.register), wave.exec, written(wave)
            if (use := known.get(key)) is None:
                use = known[key] = self._number(SymbolicUse(place, *key))
            wave.uses.append(use)
            if not is_read:
                self.lds_writes[wave.barriers][wave.number, use] = len(wave.uses)
            if for_results and is_read and "_tr_" not in instruction.opcode:
                self._read_lds(wave, instruction, use)
            elif for_results:
                self._load(wave, instruction, (wave.number, wave.again(index)))

        return handler

    def _written(self, instruction: Instruction) -> Callable[[SymbolicWave], tuple[Value, ...]]:
        if instruction.kind is not Kind.LOAD_LDS:
            registers = [each.register + n for each in instruction.operands[1:] for n in range(each.count)]
            return lambda wave: (int("_hi" in instruction.opcode), *map(wave.read, registers)) if registers else ()
        place = memory_place(instruction)

        def source(wave: SymbolicWave) -> tuple[Value, ...]:
            addresses = self._locate(wave, place)
            identity = (instruction.opcode, addresses) if isinstance(addresses, bytes) else (addresses,)
            return 0, self._terms.lane_data(("copy", *identity), *identity)

        return source

    def _read_lds(self, wave: SymbolicWave, instruction: Instruction, number: int) -> None:
        use = self.uses[number]
        if support_of([use.base]) & LANE_DATA:
            self._load(wave, instruction, (instruction.form, number, wave.barriers))
        else:
            space = "lds", self._version(wave, number), wave.runs["polls"]
            self._load(wave, instruction, space, use.addresses(self._fingerprints(use.base)).tobytes())

    def _version(self, wave: SymbolicWave, number: int) -> Hashable:
        """Equal for reads that follow the same write: one of the wave's own, or any wave's before a barrier."""
        span = self._span(number)
        for barriers in reversed(range(wave.barriers + 1)):
            for (writer, use), turn in reversed(self.lds_writes[barriers].items()):
                other = self._span(use)
                overlaps = span and other and span[0] < other[1] and other[0] < span[1]
                if barriers < wave.barriers and (overlaps or not (span and other)):
                    return barriers
                if overlaps and writer == wave.number:
                    return writer, turn
        return None

    def _span(self, number: int) -> tuple[int, int] | None:
        """The bytes between which an access lies, if they are known."""
        if number not in self._spans:
            use, self._spans[number] = self.uses[number], None
            if use.place and isinstance(use.base, int | bytes):
                active = use.addresses(use.base)[:, lanes_of(use.lanes) if isinstance(use.lanes, int) else ...]
                self._spans[number] = int(active.min(initial=DWORD)), int(active.max(initial=0)) + use.place.size
        return self._spans[number]

    def _load(self, wave: SymbolicWave, instruction: Instruction, space: Hashable, addresses: bytes = b"") -> None:
        """Give a load's registers the data at `addresses` in `space`. With no addresses, `space` names the data."""
        key = instruction.opcode, len(instruction.writes), space, addresses, wave.masks.bounds(wave.exec)[0] or 1
        if key not in self._loaded:
            self._loaded[key] = list(self._data(instruction, *key[2:]))
        for register, value in zip(instruction.writes, self._loaded[key], strict=True):
            wave.write(register, value)

    def _data(self, instruction: Instruction, space: Hashable, addresses: bytes, active: int) -> Iterator[Value]:
        """A variable where all lanes have one address, and otherwise lane data."""
        terms, rows = self._terms, np.frombuffer(addresses, np.int64).reshape(-1, LANES)
        dwords = max(len(instruction.writes) // max(len(rows), 1), 1)
        for at in range(len(instruction.writes)):
            lanes = rows[at // dwords] + 4 * (at % dwords) if addresses else None
            distinct = {4 * at} if lanes is None else set(lanes[lanes_of(active)].tolist())
            if instruction.kind is Kind.SMEM or (lanes is not None and len(distinct) == 1):
                address = distinct.pop()
                value = self._narrowed(instruction, self._dword(space, address & ~3), address & 3)
            else:
                identity = ((space, at),) if lanes is None else (space, lanes.tobytes())
                value = self._narrowed(instruction, terms.lane_data(("loaded", *identity), *identity), 0)
            yield (
                terms.lane_data((instruction.opcode, value), instruction.opcode, value)
                if "_d16" in instruction.opcode
                else value
            )

    def _dword(self, space: Hashable, address: int) -> Value:
        constant = self._values.constant(address) if space == "global" else None
        return (
            self._terms.variable((space, address), VariableKind.MEMORY, PLACEHOLDER_VALUE)
            if constant is None
            else constant
        )

    def _narrowed(self, instruction: Instruction, dword: Value, shift: int) -> Value:
        if not 0 < instruction.width <= 4 - shift or instruction.width == 4:
            return dword
        extends = instruction.opcode.endswith(("_i8", "_i16", "_sbyte", "_sshort"))
        return self._terms.call(_part(shift, instruction.width, extends), dword)

    def _locate(self, wave: SymbolicWave, place: MemoryPlace) -> Hashable:
        """The bytes of a fingerprint of each lane's address; or, if lane data decides that, the terms themselves."""
        inputs = tuple(map(wave.read, place.registers))
        if support_of(inputs) & LANE_DATA:
            return place, inputs
        if (place, inputs) not in self._located:
            load_registers(self._state, place.registers, list(map(self._fingerprints, inputs)))
            self._located[place, inputs] = (
                np.broadcast_to(place.locate(self._state)[0], LANES).astype(np.int64).tobytes()
            )
        return self._located[place, inputs]

    def _global(self, instruction: Instruction) -> Handler:
        place = memory_place(instruction)

        def handler(wave: SymbolicWave) -> None:
            located = self._locate(wave, place)
            if "_atomic" in instruction.opcode:
                self._load(wave, instruction, (wave.number, wave.again(instruction)))
            elif not isinstance(located, bytes):
                self._load(wave, instruction, located)
            else:
                space = wave.again(("global", located)) if _MAY_CHANGE & instruction.modifiers.keys() else "global"
                self._load(wave, instruction, space, located)

        return handler

    def _scalar_load(self, instruction: Instruction) -> Handler:
        registers, address_of = scalar_place(instruction)

        def handler(wave: SymbolicWave) -> None:
            inputs = [wave.registers[register] for register in registers]
            load_registers(self._state, registers, list(map(self._fingerprints, inputs)))
            address = address_of(self._state)
            space = "indexed" if support_of(inputs) and self._values.constant(address) is not None else "global"
            for at, register in enumerate(instruction.writes):
                changing = _MAY_CHANGE & instruction.modifiers.keys()
                wave.write(register, self._dword(wave.again(address + 4 * at) if changing else space, address + 4 * at))

        return handler

    def _flat(self, index: int, instruction: Instruction, for_results: bool) -> Handler:
        """Compilers reach volatile shared variables through flat addresses, and without optimization all variables."""
        in_lds, in_scratch = self._lds(index, instruction, for_results), self._scratch(instruction)
        in_memory, high = self._global(instruction), lds_place(instruction).register + 1

        def handler(wave: SymbolicWave) -> None:
            aperture = self._aperture(wave, wave.read(high)) if self._has_aperture and wave.exec else 0
            if aperture is None or aperture == SHARED_BASE:
                self.flat_in_lds.add(index)
                return in_lds(wave) if aperture else self._anything(wave, instruction, uses_lds=True)
            wave.uses.append(NOT_LDS)
            if aperture == PRIVATE_BASE:
                return in_scratch(wave)
            return in_memory(wave) if for_results and instruction.writes else None

        return handler

    def _aperture(self, wave: SymbolicWave, high: Value) -> int | None:
        """SHARED_BASE, PRIVATE_BASE or 0 for global memory, from an address's high dword. None if it may vary."""
        active = lanes_of(wave.masks.bounds(wave.exec)[0])
        found = set()
        for valuation in (
            (self._fingerprints, Valuation(self._terms, {}, 0)) if support_of([high]) else (self._fingerprints,)
        ):
            for dword in np.unique(lanes_in(valuation(high))[active]).tolist():
                found.add(dword << 32 if dword << 32 in (SHARED_BASE, PRIVATE_BASE) else 0)
        return found.pop() if len(found) == 1 else None

    def _scratch(self, instruction: Instruction) -> Handler:
        """Follows values through scratch, where all lanes use the same known offset."""
        place, size = memory_place(instruction), min(instruction.width, 4)
        first = (place.data or instruction.operands[0]).register
        is_plain = "_d16" not in instruction.opcode and "_atomic" not in instruction.opcode

        def handler(wave: SymbolicWave) -> None:
            located, active = self._locate(wave, place), lanes_of(wave.masks.bounds(wave.exec)[0])
            offsets = np.frombuffer(located, np.int64)[active] & DWORD if isinstance(located, bytes) else np.zeros(1)
            is_known = is_plain and not support_of(map(wave.read, place.registers)) and len(set(offsets.tolist())) == 1
            if not is_known:
                if place.data and wave.exec:
                    wave.scratch.clear()
                return self._anything(wave, instruction)
            for n in range(max(instruction.width // 4, 1)):
                offset = int(offsets[0]) + 4 * n
                stored_size, value = wave.scratch.get(offset, (0, 0))
                if stored_size < size:
                    value = self._terms.lane_data(key := (wave.number, wave.again(offset)), key)
                if not place.data:
                    wave.write(first + n, self._narrowed(instruction, wave.masks.view(value, wave.exec), 0))
                    continue
                for other in range(offset - 3, offset + size):
                    if other + wave.scratch.get(other, (0, 0))[0] > offset:
                        wave.scratch.pop(other, None)
                wave.scratch[offset] = size, wave.masks.merge(wave.exec, wave.read(first + n), value)
            return None

        return handler
