"""What loads, stores and atomics move. Addresses and stored data are taken at issue, and move at the finish."""

import re
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from cusim.emulator.execute.atomics import atomic_of
from cusim.emulator.execute.memory import AddressSpace, Bytes
from cusim.emulator.execute.running import Finish, RunningWave, Transfer
from cusim.emulator.execute.scalar_transfers import scalar_transfer_of
from cusim.emulator.semantics.addresses import DROPPED_LDS, lds_place, memory_place
from cusim.emulator.semantics.lanes import crossbar
from cusim.emulator.semantics.modifiers import require_modelled
from cusim.emulator.semantics.operands import PRIVATE_BASE, SHARED_BASE, rows_of
from cusim.emulator.semantics.registers import DWORD, LANES, Lanes, UnsupportedError
from cusim.isa.instruction import LDS_KINDS, Instruction, Kind, Operand
from cusim.words import counted


class LaneAccess(NamedTuple):
    """What one executed instruction touches."""

    memory: AddressSpace
    addresses: Lanes  # shape (lanes, addresses per lane)
    size: int
    reached: Lanes | None  # which of the addresses are accessed; None for all


# The last four choose a cache policy, which changes no result.
_MODIFIERS = ("offset", "offset0", "offset1", "offen", "idxen", "lds", "sc0", "sc1", "nt", "nv")
_SIZES = r"(dword(x[234])?|[us]?byte|[us]?short)(_d16(_hi)?)?"
_PLAIN = re.compile(
    rf"(buffer|global|flat|scratch)_(load|load_lds|store)_{_SIZES}"
    r"|ds_(read|write)(2|2st64|_addtid)?_[biu]\d+(_d16(_hi)?)?|ds_read_b64_tr_b(4|8|16)"
)


def _in_lds(instruction: Instruction) -> Callable[[RunningWave], LaneAccess]:
    place = lds_place(instruction)

    def access(wave: RunningWave) -> LaneAccess:
        addresses = place.addresses(wave).T
        reached = None if wave.active is None else wave.active[:, None] & (addresses < DROPPED_LDS)
        if reached is None and addresses.max() >= DROPPED_LDS:
            reached = addresses < DROPPED_LDS
        return LaneAccess(wave.lds, addresses, place.size, reached)

    return access


def _in_memory(instruction: Instruction) -> Callable[[RunningWave], LaneAccess]:
    place, width, family = memory_place(instruction), instruction.width, instruction.opcode.split("_")[0]
    by_dword = width > 4 and "atomic" not in instruction.opcode  # each is checked against the range by itself
    must_not_swizzle = family == "buffer" and width > 4

    def access(wave: RunningWave) -> LaneAccess:
        lanes, bytes_in_range = place.locate(wave)
        memory, addresses, size = wave.memory, lanes[:, None], width
        reached = None if wave.active is None else wave.active[:, None]
        aperture = int(lanes[wave.first_lane]) & ~DWORD if family == "flat" else 0
        if family == "flat" and len(np.unique(lanes[... if wave.active is None else wave.active] >> 60)) > 1:
            raise UnsupportedError("lanes that point into different kinds of memory")
        if aperture == SHARED_BASE:
            memory, addresses = wave.lds, addresses - aperture
        elif aperture == PRIVATE_BASE or family == "scratch":
            memory, addresses = wave.scratch, (addresses & DWORD) + wave.scratch.bases
        if must_not_swizzle and wave.s[place.registers[1]] >> 31:
            raise UnsupportedError("a swizzled buffer, whose dwords do not lie together")
        if bytes_in_range is not None and bytes_in_range.min() < width:
            size = 4 if by_dword else width
            parts = np.arange(0, width, size)
            in_range = bytes_in_range[:, None] - parts >= size
            addresses, reached = addresses + parts, in_range if reached is None else in_range & reached
        return LaneAccess(memory, addresses, size, reached)

    return access


@cache
def _transposition(bits: int) -> Lanes:
    """Each 16 lanes read a tile with rows of 16 values, and each lane receives one column."""
    count = 64 // bits
    return np.arange(LANES * count).reshape(-1, count, 16).swapaxes(1, 2).reshape(LANES, count)


def _transposed(rows: Bytes, bits: int) -> Lanes:
    if bits > 4:
        return rows.view(f"u{bits // 8}").take(_transposition(bits))
    nibbles = np.stack((rows & 15, rows >> 4), -1).take(_transposition(4))
    return np.ascontiguousarray(nibbles[:, 0::2] | nibbles[:, 1::2] << 4)


def _to_registers(opcode: str, width: int) -> Callable[[Bytes], Lanes]:
    """From each lane's bytes to rows of registers."""
    if "_tr_b" in opcode:
        bits = int(opcode.rpartition("_b")[2])
        return lambda rows: _transposed(rows, bits).view(np.uint32).T
    if width >= 4:
        return lambda rows: rows.view(np.uint32).T
    kind = "i" if re.search("_(sbyte|sshort|i8|i16)", opcode) else "u"
    return lambda rows: rows.view(f"{kind}{width}").astype(np.uint32).T


def _register_writer(instruction: Instruction) -> Callable[[RunningWave, Lanes | None, Bytes], None]:
    """Puts what was loaded in the destination of the lanes that were active at issue."""
    opcode = instruction.opcode
    first, widen = rows_of(instruction.operands[0]).start, _to_registers(opcode, instruction.width)
    rows = slice(first, first + max(instruction.width // 4, 1))
    if instruction.operands[0].count < rows.stop - first:
        raise UnsupportedError(f"a destination that is not {counted(rows.stop - first, 'register')}")
    shift = 16 if opcode.endswith("_hi") else 0

    def receive(wave: RunningWave, active: Lanes | None, loaded: Bytes) -> None:
        dwords = widen(loaded)
        if "_d16" in opcode:  # with ECC, which these GPUs always have, the other half becomes 0
            dwords = (dwords & 0xFFFF) << shift
        np.copyto(wave.v[rows], dwords, where=True if active is None else active)

    return receive


def _data_reader(instruction: Instruction, values: int = 1) -> Callable[[RunningWave], Bytes]:
    """A copy of the bytes that each lane stores: so many `values` of the instruction's width."""
    operands = _data(instruction)
    rows = np.array([row for operand in operands for row in range(rows_of(operand).start, rows_of(operand).stop)])
    if len(rows) != (needed := values * max(instruction.width // 4, 1)):
        raise UnsupportedError(f"data that is not {counted(needed, 'register')}")
    start = 2 if instruction.opcode.endswith("_hi") else 0
    kept = slice(start, start + instruction.width) if instruction.width < 4 else slice(None)
    return lambda wave: wave.v.take(rows, 0).T.copy().view(np.uint8)[:, kept]


Issue = Callable[[RunningWave, LaneAccess], Finish]  # captures an access's operands, and returns what completes it


def _load(instruction: Instruction) -> Issue:
    receive = _register_writer(instruction)

    def start(wave: RunningWave, access: LaneAccess) -> Finish:
        active = wave.active
        return lambda: receive(wave, active, access.memory.read(*access[1:]))

    return start


def _load_to_lds(instruction: Instruction) -> Issue:
    widen, in_lds = _to_registers(instruction.opcode, instruction.width), _in_lds(instruction)

    def start(wave: RunningWave, access: LaneAccess) -> Finish:
        destination = in_lds(wave)[1:]
        return lambda: wave.lds.write(*destination, widen(access.memory.read(*access[1:])).T.view(np.uint8))

    return start


def _data(instruction: Instruction) -> list[Operand]:
    if instruction.kind not in LDS_KINDS:
        return [data] if (data := memory_place(instruction).data) else []
    return list(instruction.operands[bool(instruction.writes) + ("addtid" not in instruction.opcode) :])


def _store(instruction: Instruction) -> Issue:
    send = _data_reader(instruction)

    def start(wave: RunningWave, access: LaneAccess) -> Finish:
        rows = send(wave)
        return lambda: access.memory.write(*access[1:], rows)

    return start


def _atomic(instruction: Instruction) -> Issue:
    atomic = atomic_of(instruction)
    send = _data_reader(instruction, atomic.inputs)
    receive = _register_writer(instruction) if instruction.writes else None

    def start(wave: RunningWave, access: LaneAccess) -> Finish:
        active, sent = wave.active, send(wave)

        def finish() -> None:
            found = access.memory.update(*access[1:], lambda old: atomic.apply(old, sent))
            if receive:
                receive(wave, active, found)

        return finish

    return start


def _no_data() -> None:
    """Finishes an access that raises a counter and moves nothing."""


def _permute(instruction: Instruction) -> Transfer:
    read, receive = crossbar(instruction), _register_writer(instruction)

    def transfer(wave: RunningWave) -> None:
        active, rows = wave.active, read(wave)[:, None].view(np.uint8)
        wave.issue(wave.lds_queue, lambda: receive(wave, active, rows), wave.late.lds_reads)

    return transfer


_ISSUERS = {
    Kind.LOAD: _load,
    Kind.LDS_READ: _load,
    Kind.LOAD_LDS: _load_to_lds,
    Kind.STORE: _store,
    Kind.LDS_WRITE: _store,
}


def transfer_of(instruction: Instruction) -> Transfer:
    """Issues a scalar, vector or LDS memory instruction. Raises UnsupportedError."""
    kind, opcode = instruction.kind, instruction.opcode
    require_modelled(instruction, _MODIFIERS)
    if opcode.endswith(("permute_b32", "swizzle_b32")):
        return _permute(instruction)
    if opcode.startswith(("buffer_wbl2", "buffer_inv", "s_dcache")):
        return lambda _: None
    if kind is Kind.SMEM:
        return scalar_transfer_of(instruction)
    if kind is Kind.LDS_ATOMIC or "_atomic_" in opcode:
        start = _atomic(instruction)
    elif _PLAIN.fullmatch(opcode):
        start = _ISSUERS[kind](instruction)
    else:
        raise UnsupportedError("")
    locate, is_flat = (_in_lds if kind in LDS_KINDS else _in_memory)(instruction), opcode.startswith("flat_")
    only_reads = kind in (Kind.LDS_READ, Kind.LOAD) and "atomic" not in opcode

    def transfer(wave: RunningWave) -> None:
        access, late = locate(wave), wave.late
        if access.memory is wave.lds:
            wave.issue(wave.lds_queue, start(wave, access), late.lds_reads if only_reads else late.lds_writes)
            if is_flat:
                wave.issue(wave.memory_queue, _no_data, late.memory)
        else:
            wave.issue(wave.memory_queue, start(wave, access), late.memory)

    return transfer
