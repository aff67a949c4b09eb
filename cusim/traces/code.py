"""Decoding the rows of a trace into instructions."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from cusim.errors import InputError
from cusim.isa.decode import UnknownOpcodeError, decode
from cusim.isa.instruction import Instruction, Kind
from cusim.isa.opcodes import TARGETS
from cusim.machine.description import Machine
from cusim.traces.trace import Row, Trace

_LONGEST = 16  # bytes of a scaled MFMA


@dataclass(frozen=True, slots=True, eq=False)
class Code:
    """The traced kernel in the order of its addresses."""

    instructions: tuple[Instruction, ...]
    index_of_row: NDArray[np.int32]  # -1 for symbols, and for rows outside the kernel
    assumptions: tuple[str, ...]


def executed_rows(trace: Trace) -> NDArray[np.bool_]:
    """For each row, whether any wave ran it."""
    executed = np.array([row.hits > 0 and not trace.waves and not row.is_symbol for row in trace.rows])
    for wave in trace.waves:
        executed[wave.rows] = True
    return executed


def decode_rows(trace: Trace, machine: Machine, unknown_cost: int | None) -> Code:
    """Decode from the first executed address to the last. Only an executed opcode has to be known."""
    if machine.target not in TARGETS:
        targets = " and ".join(TARGETS)
        raise InputError(f"traces can be analysed for {targets}, and {machine.name} is {machine.target}", trace.file)
    rows, executed = trace.rows, executed_rows(trace)
    for number in np.flatnonzero(executed).tolist():
        if rows[number].is_symbol:
            raise InputError(
                f"a wave executes row {number} of code.json, which is no instruction: rocprofv3 could not match the "
                "trace with the code. Record again, with a larger --att-buffer-size if data was lost",
                trace.file,
            )
    order = _by_address(rows, executed)
    instructions: list[Instruction] = []
    index_of_row = np.full(len(rows), -1, np.int32)
    accepted = set()
    for number, following in zip(order, [*order[1:], None], strict=True):
        row = rows[number]
        try:
            instruction = _decode(row, number, machine, unknown_cost)
        except InputError as error:
            if executed[number]:
                hint = " If another GPU recorded it, give that with --gpu." * isinstance(error, UnknownOpcodeError)
                raise InputError(f"row {number} of the code: {error}{hint}", trace.file) from None
            instruction = _placeholder(row, number)
        if instruction.kind == Kind.OPAQUE and executed[number]:
            accepted.add(instruction.opcode)
        step = 0 if following is None else rows[following].address - row.address
        if instruction.kind != Kind.BRANCH and 0 < step <= _LONGEST and step != instruction.size:
            instruction = replace(instruction, size=step)
        index_of_row[number] = len(instructions)
        instructions.append(instruction)
        # Older traces list only what ran. A branch counts as taken only if something lies between it and its target.
        if instruction.kind == Kind.BRANCH and step > instruction.size:
            skipped = row._replace(text="(not in the trace)", source="", address=row.address + instruction.size)
            instructions.append(_placeholder(skipped, number))
    notes = [f"Unknown opcodes cost {unknown_cost} cycles each: {', '.join(sorted(accepted))}."] if accepted else []
    return Code(tuple(instructions), index_of_row, tuple(notes))


def _by_address(rows: Sequence[Row], executed: NDArray[np.bool_]) -> list[int]:
    numbers = [number for number, row in enumerate(rows) if not row.is_symbol]
    numbers.sort(key=lambda number: (rows[number].code_object, rows[number].address))
    first, last = np.flatnonzero(executed[numbers])[[0, -1]]
    return numbers[first : last + 1]


def _decode(row: Row, number: int, machine: Machine, unknown_cost: int | None) -> Instruction:
    instruction = decode(
        row.text, machine.target, line=number, address=row.address, source=row.source, unknown_cost=unknown_cost
    )
    if instruction.kind == Kind.MFMA and machine.matrix_group(instruction.form) is None:
        raise InputError(f"{machine.name} has no {instruction.opcode}. Give the GPU that recorded the trace with --gpu")
    return instruction


def _placeholder(row: Row, number: int) -> Instruction:
    """Stands for code that no wave executes."""
    return Instruction(row.text, "", Kind.OPAQUE, "", address=row.address, line=number, source=row.source)
