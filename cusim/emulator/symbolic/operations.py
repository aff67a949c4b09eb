"""ALU instructions as functions from values to values. What they compute is the emulator's."""

from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from cusim.emulator.paths.unknowns import result_sources
from cusim.emulator.semantics.effects import effect_of
from cusim.emulator.semantics.lanes import is_dpp
from cusim.emulator.semantics.operands import lane_reader
from cusim.emulator.semantics.registers import ALL_LANES, Effect, UnsupportedError, WaveState, signed
from cusim.emulator.symbolic.terms import Constant, as_constant, random_lanes
from cusim.isa.instruction import EXEC, VGPR, Instruction, Kind

_ACROSS_LANES = ("v_permlane", "v_readfirstlane", "ds_")
_BY_LANE_NUMBER = ("v_mbcnt", "v_cndmask", "v_addc", "v_subb", "v_div_fmas", "v_writelane")


def moves_lanes(instruction: Instruction) -> bool:
    """Whether a lane's result depends on other lanes, and so on EXEC."""
    return instruction.kind is Kind.MFMA or is_dpp(instruction) or instruction.opcode.startswith(_ACROSS_LANES)


def load_registers(state: WaveState, registers: Sequence[int], values: Sequence[Any]) -> None:
    for register, value in zip(registers, values, strict=True):
        if register < VGPR:
            state.s[register] = value
        else:
            state.v[register - VGPR] = value if isinstance(value, int) else np.frombuffer(value, np.uint32)


class Destination(NamedTuple):
    """One result of an instruction: a register, or the pair that holds a lane mask."""

    register: int
    is_mask: bool


def destinations(instruction: Instruction) -> list[Destination]:
    writes = instruction.writes
    if instruction.opcode.startswith("s_") or instruction.opcode.endswith("lane_b32"):
        return [Destination(register, False) for register in writes]
    scalars = [register for register in writes if register < VGPR]
    vectors = [Destination(register, False) for register in writes if register >= VGPR]
    return vectors + [Destination(register, True) for register in scalars[::2]]


def sources(instruction: Instruction) -> tuple[int, ...]:
    """The registers that its results depend on."""
    needs_exec = moves_lanes(instruction) and instruction.kind is not Kind.MFMA and EXEC not in instruction.reads
    return (*instruction.reads, EXEC, EXEC + 1) if needs_exec else instruction.reads


class AluOperation:
    """What all instructions compute that differ only in their registers. Vector ones run in every lane."""

    def __init__(self, instruction: Instruction, target: str, state: WaveState) -> None:
        self.instruction, self._target, self._state = instruction, target, state
        self._sources = sources(instruction)
        self.is_lanewise = not (moves_lanes(instruction) or instruction.opcode.startswith(_BY_LANE_NUMBER))
        self.results = [OperationResult(self, each) for each in destinations(instruction)]

    @cached_property
    def effect(self) -> Effect | None:
        """None if the emulator cannot compute it, or would be slow to."""
        with suppress(UnsupportedError):
            return None if self.instruction.kind is Kind.MFMA else effect_of(self.instruction, self._target)
        return None

    def state_with(self, values: Sequence[Constant]) -> WaveState:
        state = self._state
        if state.active is not None:
            state.set_exec(ALL_LANES)
        load_registers(state, self._sources, values)
        if EXEC in self._sources or EXEC + 1 in self._sources:
            state.set_exec(state.exec)
        return state

    def unused_by(self, destination: Destination) -> tuple[int, ...]:
        """The positions of the sources that one result does not depend on."""
        flows = result_sources(self.instruction) if len(self.instruction.writes) > 1 else ()
        used = next((used for results, used in flows if destination.register in results), self._sources)
        return tuple(at for at, register in enumerate(self.instruction.reads) if register not in used)

    @cached_property
    def difference(self) -> Callable[[Sequence[Constant], int], int] | None:
        """For a comparison of integers: one side less the other, from the sources' values and a lane."""
        opcode = self.instruction.opcode
        if "_cmp" not in opcode or opcode[-3] not in "iu" or not self.effect:
            return None
        bits = 64 if opcode.endswith("64") else 32
        sides = [lane_reader(operand, bits) for operand in self.instruction.operands[-2:]]
        right_bits = 16 if opcode.startswith("s_cmpk") and opcode[-3] == "i" else bits

        def difference(values: Sequence[Constant], lane: int) -> int:
            state = self.state_with(values)
            left, right = (int(side(state).take(lane, mode="clip")) for side in sides)
            return signed(left - signed(right, right_bits), bits)

        return difference


class OperationResult:
    """Computes one destination of an AluOperation from its sources' values."""

    def __init__(self, operation: AluOperation, destination: Destination) -> None:
        self.operation, self.destination = operation, destination
        self.unused = operation.unused_by(destination)
        self._known: dict[tuple[Constant, ...], Constant] = {}

    def __call__(self, *values: Constant) -> Constant:
        result = self._known.get(values)
        if result is None:
            result = self._known[values] = self._compute(values)
        return result

    def _compute(self, values: Sequence[Constant]) -> Constant:
        operation, (register, is_mask) = self.operation, self.destination
        if operation.effect is None:
            return random_lanes(register)
        state = operation.state_with(values)
        operation.effect(state)
        if register >= VGPR:
            return as_constant(state.v[register - VGPR])
        return state.s[register] | state.s[register + 1] << 32 if is_mask else state.s[register]


def shape_of(instruction: Instruction) -> Hashable:
    """Equal for instructions that differ only in their registers."""
    reads, operands = instruction.reads, instruction.operands
    skipped = bool(operands) and operands[0].register in instruction.writes
    return (
        instruction.opcode,
        instruction.address if instruction.opcode == "s_getpc_b64" else tuple(instruction.modifiers.items()),
        tuple((register >= VGPR, register in (EXEC, EXEC + 1)) for register in reads),
        len(instruction.writes),
        tuple(
            (reads.index(each.register), each.count, each.negate, each.absolute, each.sign_extend)
            if each.register in reads and not each.text.removeprefix("src_").endswith(("_base", "_limit", "z"))
            else each.text
            for each in operands[skipped:]
        ),
    )
