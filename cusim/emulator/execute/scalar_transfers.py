"""What scalar loads, stores and atomics move."""

from collections.abc import Callable

import numpy as np

from cusim.emulator.execute.atomics import atomic_of
from cusim.emulator.execute.running import RunningWave, Transfer
from cusim.emulator.semantics.addresses import scalar_place
from cusim.emulator.semantics.registers import Lanes, UnsupportedError
from cusim.isa.instruction import Instruction


def _dword_addresses(instruction: Instruction) -> Callable[[RunningWave], tuple[Lanes, Lanes]]:
    """The address of each dword, and whether it is within the range of the buffer, if there is one."""
    offsets = np.arange(0, instruction.width, 4)
    if "time" in instruction.opcode:  # there is no clock here, so reading it gives 0
        return lambda _: (offsets, offsets < 0)
    address, base = scalar_place(instruction)[1], instruction.operands[1]

    def locate(wave: RunningWave) -> tuple[Lanes, Lanes]:
        addresses = address(wave) + offsets
        if base.count == 2:
            return addresses, offsets >= 0
        low, high, records = wave.s[base.register : base.register + 3]
        return addresses, addresses < (low & ~3 | (high & 0xFFFF) << 32) + records * max(high >> 16 & 0x3FFF, 1)

    return locate


def scalar_transfer_of(instruction: Instruction) -> Transfer:
    """Issues a scalar memory instruction. Raises UnsupportedError."""
    opcode, width = instruction.opcode, instruction.width
    if not width or "scratch" in opcode:
        raise UnsupportedError("")
    first, count = instruction.operands[0].register, instruction.operands[0].count
    atomic = atomic_of(instruction) if "_atomic_" in opcode else None
    locate, stores, returns = _dword_addresses(instruction), "_store_" in opcode, bool(instruction.writes)

    def transfer(wave: RunningWave) -> None:
        addresses, reached = locate(wave)
        sent = np.array([wave.s[first : first + count]], np.uint32).view(np.uint8)

        def finish() -> None:
            if stores:
                wave.memory.write(addresses, 4, reached, sent)
                return
            if atomic:
                found = wave.memory.update(addresses[:1], width, reached[-1:], lambda old: atomic.apply(old, sent))
            else:
                found = wave.memory.read(addresses, 4, reached)
            if returns:
                wave.s[first : first + width // 4] = found.view(np.uint32).ravel().tolist()

        wave.issue(wave.scalar_queue, finish, wave.late.memory)

    return transfer
