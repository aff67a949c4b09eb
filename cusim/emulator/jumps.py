"""Jumps through a register, and the error for a wave that never ends."""

from collections.abc import Callable

from cusim.emulator.semantics.operands import scalar_reader, scalar_writer
from cusim.emulator.semantics.registers import UnsupportedError, WaveState
from cusim.errors import InputError
from cusim.isa.functions import CALLS
from cusim.isa.kernel import Kernel


class EndlessError(InputError):
    """A wave has come to one of the limits on its path."""


def endless(kernel: Kernel, index: int, limit: str) -> EndlessError:
    message = f"a wave is still in this loop at the limit of {limit}. Is the loop endless, or an argument wrong?"
    return EndlessError(message, kernel.file, kernel.code[index].line)


def indirect_jump(kernel: Kernel, index: int) -> Callable[[WaveState], int]:
    """Where an s_setpc_b64, s_swappc_b64 or s_call_b64 goes. The last two also save where they came from."""
    instruction = kernel.code[index]
    if instruction.opcode not in CALLS:
        raise UnsupportedError("")
    fixed = kernel.branches.get(index)
    read = scalar_reader(instruction.operands[-1], 64) if fixed is None else None
    save = scalar_writer(instruction.writes[0], 2) if instruction.writes else None

    def jump(wave: WaveState) -> int:
        target = kernel.indexes.get(read(wave)) if read else fixed
        if target is None:
            message = f"'{instruction.text}' leaves the kernel's code. Inline the functions that it calls."
            raise InputError(message, kernel.file, instruction.line)
        if save:
            save(wave, instruction.address + instruction.size)
        return target

    return jump
