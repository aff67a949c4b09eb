"""What ALU instructions do to a symbolic wave. Moves and logic on masks pass terms on, and the rest build new ones."""

import operator
import re
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from cusim.emulator.entry import PLACEHOLDER_VALUE
from cusim.emulator.semantics.operands import constant, is_register
from cusim.emulator.semantics.registers import ALL_LANES, DWORD, LANES, WaveState
from cusim.emulator.semantics.scalar import BITWISE
from cusim.emulator.symbolic.masks import Mask, by_lane
from cusim.emulator.symbolic.operations import AluOperation, OperationResult, destinations, shape_of, sources
from cusim.emulator.symbolic.terms import LANE_DATA, Term, Terms, Value, VariableKind, lanes_in, support_of
from cusim.emulator.symbolic.wave import Handler, SymbolicWave
from cusim.isa.instruction import EXEC, SCC, VGPR, Instruction, Kind, Operand

_MOVES = re.compile(r"[sv]_mov_b(32|64)|v_accvgpr_(read|write|mov)_b32|s_movrel[sd]_b(32|64)")
_MASK_LOGIC = re.compile(r"s_([a-z]+\d?)(?:_(save|wr)exec)?_b64")
_DIFFERS_BY_WAVE = ("s_getreg", "s_mem")


class Alu:
    """Makes the handler of each instruction that touches no memory."""

    def __init__(self, target: str, terms: Terms, *, through_mfma: bool) -> None:
        self._target, self._terms, self._through_mfma = target, terms, through_mfma
        self._state = WaveState()
        self._operations: dict[Hashable, AluOperation] = {}
        self._results: dict[AluOperation, dict[tuple[Value, ...], list[Value]]] = {}

    def handler(self, instruction: Instruction) -> Handler:
        opcode, operands = instruction.opcode, instruction.operands
        is_plain = not instruction.modifiers and all(map(_is_plain, operands))
        logic = _MASK_LOGIC.fullmatch(opcode)
        if is_plain and _MOVES.fullmatch(opcode):
            return _move(*operands)
        if is_plain and logic and logic[1] in (*BITWISE, "not"):
            return _mask_logic(logic[1], logic[2], operands)
        general = self._general(instruction)
        if is_plain and opcode.startswith("s_cselect"):
            first, second = _move(operands[0], operands[1]), _move(operands[0], operands[2])
            by_scc: dict[Value, Handler] = {0: second, 1: first}
            return lambda wave: by_scc.get(wave.registers[SCC], general)(wave)
        if is_plain and opcode == "v_cndmask_b32":
            return _select(*operands)
        if is_plain and opcode in ("v_readlane_b32", "v_writelane_b32"):
            return _one_lane(opcode, operands, general)
        return general

    def _general(self, instruction: Instruction) -> Handler:
        shape = shape_of(instruction)
        if shape not in self._operations:
            self._operations[shape] = AluOperation(instruction, self._target, self._state)
        operation, reads, writes = self._operations[shape], sources(instruction), destinations(instruction)
        compares, known = "_cmp" in instruction.opcode, self._results.setdefault(operation, {})
        is_new = instruction.opcode.startswith(_DIFFERS_BY_WAVE) or instruction.kind is Kind.OPAQUE
        is_new |= instruction.kind is Kind.MFMA and not self._through_mfma
        reads_any_lane = instruction.opcode in ("v_readlane_b32", "v_writelane_b32")

        def handler(wave: SymbolicWave) -> None:
            if is_new:
                results = self._unknown_results(operation, (wave.number, wave.again(operation)), ())
            else:
                inputs = tuple(map(wave.registers.__getitem__ if reads_any_lane else wave.read, reads))
                results = known.get(inputs) or known.setdefault(inputs, self._apply(operation, inputs))
                if compares:
                    wave.compared = operation, inputs
            active = wave.exec
            for (register, is_mask), value in zip(writes, results, strict=True):
                if is_mask:
                    wave.set_mask(register, wave.masks.combine(operator.and_, wave.masks.of_test(value), active))
                else:
                    wave.write(register, value)

        return handler

    def _apply(self, operation: AluOperation, inputs: tuple[Value, ...]) -> list[Value]:
        terms, instruction = self._terms, operation.instruction
        if instruction.opcode == "v_readfirstlane_b32" and isinstance(inputs[0], int):
            return [inputs[0]]
        if instruction.kind is Kind.MFMA or not (support_of(inputs) & LANE_DATA or operation.effect):
            return self._unknown_results(operation, (operation, inputs), inputs)
        results: list[Value] = []
        for result in operation.results:
            register, is_mask = result.destination
            used = (
                tuple(0 if at in result.unused else each for at, each in enumerate(inputs)) if result.unused else inputs
            )
            if register >= VGPR or not support_of(used) & LANE_DATA:
                results.append(terms.call(result, *used))
            else:
                results.append(self._scalar_variable((operation, used, is_mask), is_mask))
        return results

    def _unknown_results(self, operation: AluOperation, key: Hashable, inputs: tuple[Value, ...]) -> list[Value]:
        return [
            self._terms.lane_data((key, result), result, *(inputs or [key]))
            if result.destination.register >= VGPR
            else self._scalar_variable((key, result), result.destination.is_mask)
            for result in operation.results
        ]

    def unknown(self, register: int, key: Hashable) -> Value:
        return self._terms.lane_data(key, key) if register >= VGPR else self._scalar_variable(key, False)

    def _scalar_variable(self, key: Hashable, is_mask: bool) -> Value:
        if is_mask:
            return self._terms.variable(key, VariableKind.LANE_TEST, ALL_LANES, 1 << LANES)
        return self._terms.variable(key, VariableKind.MEMORY, PLACEHOLDER_VALUE)


def _is_plain(operand: Operand) -> bool:
    is_value = (
        operand.value is not None
        or operand.text.endswith("_base")
        or (operand.register >= 0 and not operand.text.endswith(("z", "scc", "limit")))
    )
    return is_value and not (operand.negate or operand.absolute or operand.sign_extend)


def _reader(operand: Operand, dword: int = 0, bits: int = 32) -> Callable[[SymbolicWave], Any]:
    if is_register(operand):
        return lambda wave: wave.read(operand.register + dword)
    value = constant(operand, bits) >> 32 * dword & DWORD
    return lambda _: value


def _mask_reader(operand: Operand) -> Callable[[SymbolicWave], Mask]:
    if is_register(operand):
        return lambda wave: wave.exec if operand.register == EXEC else wave.mask(operand.register)
    value = constant(operand, 64)
    return lambda _: value


def _move(destination: Operand, source: Operand) -> Handler:
    readers = [_reader(source, dword, 32 * destination.count) for dword in range(destination.count)]

    def handler(wave: SymbolicWave) -> None:
        for register, value in enumerate([read(wave) for read in readers], destination.register):
            wave.write(register, value)

    return handler


def _mask_logic(name: str, exec_form: str | None, operands: Sequence[Operand]) -> Handler:
    function = BITWISE["nand" if name == "not" else name]
    first, second = _mask_reader(operands[1]), _mask_reader(Operand("exec", EXEC, 2) if exec_form else operands[-1])

    def handler(wave: SymbolicWave) -> None:
        before, mask = wave.exec, wave.masks.combine(function, first(wave), second(wave))
        wave.set_mask(operands[0].register, before if exec_form == "save" else mask)
        if exec_form:
            wave.set_mask(EXEC, mask)
        wave.registers[SCC] = wave.masks.any(mask)

    return handler


def _select(destination: Operand, clear: Operand, chosen: Operand, mask: Operand) -> Handler:
    other, taken, lanes = _reader(clear), _reader(chosen), _mask_reader(mask)

    def handler(wave: SymbolicWave) -> None:
        value = wave.masks.merge(lanes(wave), taken(wave), other(wave))
        wave.write(destination.register, wave.masks.view(value, wave.exec))

    return handler


def _one_lane(opcode: str, operands: Sequence[Operand], general: Handler) -> Handler:
    """Compilers spill scalars to the lanes of a vector register, whatever EXEC is."""
    destination, source, selector = operands
    read_lane, read_scalar = _reader(selector), _reader(source)

    def handler(wave: SymbolicWave) -> None:
        lane, masks = read_lane(wave), wave.masks
        if not isinstance(lane, int):
            general(wave)
        elif opcode == "v_writelane_b32":
            old = wave.registers[destination.register]
            wave.registers[destination.register] = masks.merge(1 << lane % LANES, read_scalar(wave), old)
        else:
            value = masks.view(wave.registers[source.register], 1 << lane % LANES)
            if isinstance(value, bytes):
                wave.write(destination.register, int(lanes_in(value)[lane % LANES]))
            elif isinstance(value, int) or _is_scalar(value):
                wave.write(destination.register, value)
            else:
                whole, wave.registers[source.register] = wave.registers[source.register], value
                general(wave)
                wave.registers[source.register] = whole

    return handler


def _is_scalar(value: Term) -> bool:
    if value.compute is None:
        return value.support != LANE_DATA
    return value.compute is not by_lane and not (
        isinstance(value.compute, OperationResult) and value.compute.destination.register >= VGPR
    )
