"""Workgroups that are at the same instruction, and what one wave of each holds in its registers.

The first workgroup is walked in full. For the others, only the registers that differ from its own are kept, and of a
vector register only one lane: all lanes of a workgroup are taken to move by the same amount.
"""

import copy
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cusim.emulator.paths.steps import take_step
from cusim.emulator.paths.unknowns import NO_VALUE, result_sources
from cusim.emulator.paths.walk import Walk
from cusim.emulator.semantics import vector_modified, vector_table
from cusim.emulator.semantics.effects import effect_of
from cusim.emulator.semantics.lanes import is_dpp, lane_selector
from cusim.emulator.semantics.operands import constant, is_register
from cusim.emulator.semantics.registers import DWORD, TYPES, Effect, WaveState
from cusim.isa.instruction import EXEC, VCC, VGPR, Instruction, Kind, Operand

Numbers = NDArray[np.int64]
Rows = slice | NDArray[np.intp]  # some of a cohort's workgroups
Place = int | tuple[int, int]  # a register, or the (register, lane) that a scalar was spilled to

# Scalar instructions whose semantics hold on int64 arrays. Any other runs once for each distinct input.
_ON_ARRAYS = re.compile(r"s_(add[ck]?|subb?|mulk?|lsh[lr]|lshl\d_add|ashr|and|andn2|or|xor|mov|cselect|cmpk?_..)_.32")
_LANES = np.arange(64)[:, None]
_VCC = Operand("vcc", VCC, 2)


class Cohort:
    """`varying` has a scalar's value in each workgroup, and for a vector register how far it lies from the first's."""

    def __init__(self, walk: Walk, ids: Numbers, varying: dict[Place, Numbers]) -> None:
        self.walk, self.ids, self.varying = walk, ids, varying
        self.steps = 0  # that the first workgroup has executed
        self.more_steps = np.zeros(len(ids), np.int64)  # of each workgroup
        self._effects: dict[int, Effect] = {}

    def execute(self, index: int) -> None:
        instruction, varying = self.walk.tables.code[index], self.varying
        results: dict[Any, Any] | None = {}
        if instruction.opcode in ("v_readlane_b32", "v_readfirstlane_b32", "v_writelane_b32"):
            results = self._between_files(instruction)
        elif not varying.keys().isdisjoint(instruction.reads):
            results = None if self._is_data(instruction) else self._results(index)
        take_step(self.walk, index)
        for register in instruction.writes:
            varying.pop(register, None)
        if results is None:
            self.walk.mark(instruction.writes, NO_VALUE)
        for place, values in (results or {}).items():
            self._keep(place, values)

    def _is_data(self, instruction: Instruction) -> bool:
        """Whether no result has a value. A low half may have one though a high half of its sources is junk."""
        flows = [((), instruction.reads)] if EXEC in instruction.writes else result_sources(instruction)
        return all(self.walk.unknown_in(sources) & NO_VALUE == NO_VALUE for _, sources in flows)

    def value(self, register: int) -> Any:
        """In each workgroup, or one integer for all."""
        if register not in self.varying:
            return self.own(register)
        return self.varying[register] if register < VGPR else self.own(register) + self.varying[register] & DWORD

    def own(self, register: int) -> int:
        """In the first workgroup."""
        return self.walk.s[register] if register < VGPR else self.walk.v.item(register - VGPR, self.walk.first_lane)

    def part(self, chosen: NDArray[np.bool_]) -> "Cohort":
        """Some of the workgroups, with registers of their own."""
        walk = copy.copy(self.walk)
        walk.s, walk.v, walk.unknown = walk.s.copy(), walk.v.copy(), walk.unknown.copy()
        walk.scratch, walk.spills = walk.scratch.copy(), walk.spills.copy()
        part = Cohort(walk, self.ids[chosen], {})
        more = self.more_steps[chosen]
        part.steps, part.more_steps, part._effects = self.steps + int(more[0]), more - more[0], self._effects
        for place, values in self.varying.items():
            values = values[chosen]
            if isinstance(place, tuple):
                walk.v[place[0] - VGPR, place[1]] = values[0]
            elif place < VGPR:
                walk.s[place] = int(values[0])
            else:
                walk.v[place - VGPR] += np.uint32(values[0] & DWORD)
            part._keep(place, values)
        walk.set_exec(walk.exec)
        return part

    def join(self, other: "Cohort") -> None:
        """Take in workgroups that have come to the same instruction. This cohort has the lowest id of both."""
        mine, theirs, lane = self.walk, other.walk, self.walk.first_lane
        ids = np.concatenate([self.ids, other.ids])
        order = np.argsort(ids, kind="stable")

        def both(first: Any, second: Any) -> Numbers:
            return np.concatenate([np.broadcast_to(first, len(self.ids)), np.broadcast_to(second, len(other.ids))])[
                order
            ]

        def held(cohort: Cohort, place: Place) -> Any:
            if isinstance(place, int):
                return cohort.value(place)
            return cohort.varying.get(place, cohort.walk.v.item(place[0] - VGPR, place[1]))

        apart = [register for register in range(VGPR) if mine.s[register] != theirs.s[register]]
        apart += (VGPR + np.flatnonzero(mine.v[:, lane] != theirs.v[:, lane])).tolist()
        merged = {
            place: both(held(self, place), held(other, place)) for place in {*apart, *self.varying, *other.varying}
        }
        mine.unknown = [one | two for one, two in zip(mine.unknown, theirs.unknown, strict=True)]
        self.more_steps = both(self.more_steps, other.more_steps + (other.steps - self.steps))
        self.ids, self.varying = ids[order], {}
        for place, values in merged.items():
            self._keep(place, values)

    def _keep(self, place: Place, values: Any) -> None:
        if isinstance(values, np.ndarray) and (values[0] != values[-1] or (values != values[0]).any()):
            self.varying[place] = values - values[0] if isinstance(place, int) and place >= VGPR else values

    def _between_files(self, instruction: Instruction) -> dict[Place, Any]:
        result, source = (operand.register for operand in instruction.operands[:2])
        lane = lane_selector(instruction)(self.walk)
        if instruction.opcode == "v_writelane_b32":
            self.varying.pop((result, lane), None)
            return {(result, lane): self.varying.get(source)}
        if source in self.varying:
            return {result: self.walk.v.item(source - VGPR, lane) + self.varying[source] & DWORD}
        spilled = self.varying.get((source, lane))
        holds = spilled is not None and spilled[0] == self.walk.v.item(source - VGPR, lane)
        return {result: spilled if holds else None}

    def _results(self, index: int) -> dict[int, Any] | None:
        """What an instruction with a varying source writes in each workgroup. None if that cannot be worked out."""
        instruction = self.walk.tables.code[index]
        if instruction.kind is not Kind.SALU:
            return self._vector_results(instruction)
        if index not in self._effects:
            self._effects[index] = effect_of(instruction, self.walk.tables.target)
        effect, wave = self._effects[index], copy.copy(self.walk)
        registers: list[Any] = wave.s.copy()
        wave.s = registers
        sources = [register for register in instruction.reads if register in self.varying]
        if _ON_ARRAYS.fullmatch(instruction.opcode) and instruction.writes[0] not in (EXEC, EXEC + 1):
            for register in sources:
                registers[register] = self.varying[register]
            effect(wave)
            return {register: registers[register] for register in instruction.writes}
        inputs = list(zip(*(self.varying[register].tolist() for register in sources), strict=True))
        outputs = {each: _outputs(effect, wave, sources, each, instruction.writes) for each in set(inputs)}
        return dict(zip(instruction.writes, np.array([outputs[each] for each in inputs]).T, strict=True))

    def _vector_results(self, instruction: Instruction) -> dict[int, Any] | None:
        opcode, operands = instruction.opcode, instruction.operands
        op = vector_table.OPERATIONS.get(opcode)
        if opcode.startswith("v_bitop3"):
            op = vector_modified.OPERATIONS[opcode](instruction, self.walk.tables.target)
        elif op is None or instruction.modifiers or is_dpp(instruction) or "mbcnt" in opcode:
            return None
        results, letters = op.signature.split(":")
        if "o" in letters:
            return None
        given = iter((*operands[len(results) :], _VCC))
        sources = [(operands[0] if "=" in each else next(given), each[-1]) for each in re.findall("=?.", letters)]

        def in_lanes(lanes: int | Numbers, chosen: Rows = slice(None)) -> Any:
            return op.compute(*(self._source(operand, letter, lanes, chosen) for operand, letter in sources))

        computed = in_lanes(self.walk.first_lane)
        written: dict[int, Any] = {}
        for letter, operand, values in zip(results, operands, computed if results[1:] else [computed], strict=False):
            if letter == "m":
                bits = -np.asarray(values).astype(np.int64)
                # Where the two ends of a wave compare alike, so do the lanes between. At an edge each lane counts.
                if opcode.startswith("v_cmp"):
                    split = np.flatnonzero(values != in_lanes(max(self.walk.exec.bit_length() - 1, 0)))
                    if len(split):
                        bits[split] = (in_lanes(_LANES, split).astype(np.int64) << _LANES).sum(axis=0)
            else:
                bits = np.asarray(values).astype(TYPES[letter]).view(f"u{TYPES[letter].itemsize}").astype(np.int64)
            written |= {operand.register + n: bits >> 32 * n & DWORD for n in range(operand.count)}
        return written

    def _source(self, operand: Operand, letter: str, lanes: int | Numbers, chosen: Rows) -> Any:
        """In the chosen workgroups, for one lane or for a column of them."""

        def dword(register: int) -> Any:
            held = self.varying[register][chosen] if register in self.varying else None
            if register < VGPR:
                return self.walk.s[register] if held is None else held
            return self.walk.v[register - VGPR, lanes].astype(np.int64) + (0 if held is None else held) & DWORD

        if is_register(operand):
            dwords = [np.atleast_1d(dword(operand.register + n)).astype(np.uint64) for n in range(operand.count)]
            bits = dwords[0] | dwords[1] << np.uint64(32) if len(dwords) > 1 else dwords[0]
        else:
            bits = np.array([constant(operand, 8 * TYPES.get(letter, TYPES["U"]).itemsize)], np.uint64)
        if letter == "m":
            return bits >> np.uint64(self.walk.first_lane) & np.uint64(1) != 0
        values = bits.astype(f"u{TYPES[letter].itemsize}").view(TYPES[letter])
        values = np.abs(values) if operand.absolute else values
        return np.broadcast_to(-values if operand.negate else values, (*np.shape(lanes)[:1], len(self.ids[chosen])))


def _outputs(
    effect: Effect, wave: WaveState, sources: Sequence[int], values: Sequence[int], results: Sequence[int]
) -> list[int]:
    before = wave.s
    wave.s = before.copy()
    for register, value in zip(sources, values, strict=True):
        wave.s[register] = value
    effect(wave)
    after, wave.s = wave.s, before
    return [after[register] for register in results]
