"""Looks up what an instruction computes, and words the error for one that the emulator lacks."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from cusim.emulator.semantics import lanes, matrix, scalar, vector
from cusim.emulator.semantics.modifiers import require_modelled
from cusim.emulator.semantics.registers import Effect, UnsupportedError
from cusim.errors import InputError
from cusim.isa.instruction import Instruction, Kind

_BINDERS: dict[str, Callable[[Instruction, str], Effect]] = {**scalar.BINDERS, **vector.BINDERS, **lanes.BINDERS}


@contextmanager
def decoding() -> Iterator[None]:
    """Turns the ways in which too few or ill-formed operands fail into an UnsupportedError."""
    try:
        yield
    except (LookupError, StopIteration, TypeError, ValueError, OverflowError, ZeroDivisionError):
        raise UnsupportedError("these operands") from None


def effect_of(instruction: Instruction, target: str) -> Effect:
    """The effect on the registers of an instruction that touches no memory. Raises UnsupportedError."""
    bind = matrix.bind_mfma if instruction.kind is Kind.MFMA else _BINDERS.get(instruction.opcode)
    if bind is None:
        raise UnsupportedError("")
    if instruction.kind is not Kind.MFMA and instruction.opcode not in vector.BINDERS:
        require_modelled(instruction, lanes.MODIFIERS.get(instruction.opcode, ()))
    with decoding():
        return bind(instruction, target)


def refusal(instruction: Instruction, error: UnsupportedError, file: str) -> InputError:
    part = f" with {error}" if str(error) else ""
    return InputError(
        f"the emulator does not support {instruction.opcode}{part}: '{instruction.text}'", file, instruction.line
    )
