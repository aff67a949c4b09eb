"""Registers for a program: how many copies a tile needs, and which vectors can share their registers."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct

from cusim.machine.description import Machine
from cusim.machine.occupancy import round_up
from cusim.schedule.plan.index import Index
from cusim.schedule.plan.operations import Array, Fetch, Load, Operation, Program, Read, Write, register_uses
from cusim.schedule.targets.target import Target, target_of

Vector = tuple[str, int]
TEMPORARIES = 4  # v0 to v3: the thread's number, polls, and values on their way to memory


class Address(NamedTuple):
    """A value that a register holds all through the loop: LDS bytes from `window`, or a place in a buffer's matrix."""

    buffer: str
    terms: tuple[Index, ...]
    window: int = 0


class Allocation(Struct, frozen=True):
    """The first register of every address and vector. With `agprs`, the accumulators count from a0."""

    addresses: dict[Address, int]
    vectors: dict[Vector, int]
    vgprs: int
    agprs: int


def copies_needed(body: Sequence[Operation]) -> dict[str, int]:
    """For each array, how many K steps' worth of it are alive at once in a loop with this body."""
    fills: dict[Vector, tuple[int, int]] = {}  # the furthest ahead, as (steps ahead, -position)
    uses: dict[Vector, tuple[int, int]] = {}  # the furthest behind
    for position, operation in enumerate(body):
        for registers, ahead, filled in register_uses(operation):
            vector, when = registers[:2], (ahead, -position)
            if filled:
                fills[vector] = max(when, fills.get(vector, when))
            else:
                uses[vector] = min(when, uses.get(vector, when))
    copies: dict[str, int] = {}
    for vector in fills.keys() & uses.keys():
        alive = fills[vector][0] - uses[vector][0] + (fills[vector][1] > uses[vector][1])
        copies[vector[0]] = max(alive, copies.get(vector[0], 1))
    return copies


def address_of(operation: Fetch | Load | Read | Write, target: Target) -> Address:
    """The address register that an access reads."""
    if isinstance(operation, Fetch | Load):
        return Address(operation.tile.buffer, (operation.source.row, operation.source.column))
    return Address("", (operation.lds,), operation.offset >> target.lds_offset_bits << target.lds_offset_bits)


def allocate(program: Program, machine: Machine) -> Allocation:
    """Place everything as tightly as a good compiler does, with accumulators in AGPRs only if VGPRs run out."""
    loop = [operation for body in program.loop for operation in body]
    addresses: dict[Address, int] = {}
    free, target = TEMPORARIES, target_of(machine)
    once = {each.tile.buffer for each in program.prologue if isinstance(each, Load)}
    once -= {each.tile.buffer for each in loop if isinstance(each, Fetch | Load)}
    for operation in (*program.prologue, *loop):
        if isinstance(operation, Fetch | Load | Read | Write):
            address = address_of(operation, target)
            if address.buffer and (target.pointer_registers or address.buffer in once):
                addresses[address] = 0  # it has pointers instead, or needs the address only at the start
            elif address not in addresses:
                addresses[address] = free
                free += 1
    free += target.spare_registers
    free += target.pointer_registers * sum(isinstance(operation, Fetch | Load) for operation in program.loop[0])
    loaded = [array for array in program.arrays if array.use != "accumulator"]
    lasting = {array.name for array in loaded if array.use in ("resident", "total", "maximum")}
    lifetimes = {vector: bits for vector, bits in _lifetimes(program, loop).items() if vector[0] not in lasting}
    vectors, free = _pack(loaded, lifetimes, round_up(free, 2))
    sums = [array for array in program.arrays if array.use == "accumulator"]
    total = sum(array.length * array.width for array in sums)
    in_agprs = bool(machine.unit.accumulator_granule) and free + total > machine.unit.wave_registers
    register = 0 if in_agprs else free
    for array in sums:
        vectors |= {(array.name, element): register + element * array.width for element in range(array.length)}
        register += array.length * array.width
    return Allocation(addresses, vectors, *((free, total) if in_agprs else (register, 0)))


def _lifetimes(program: Program, loop: Sequence[Operation]) -> dict[Vector, int]:
    """For each vector, a bit for every operation at which it holds something wanted; all bits where that is unclear."""
    events: dict[Vector, list[tuple[int, bool]]] = {}
    for position, operation in enumerate([*program.prologue, *loop]):
        # An operation that both reads and fills a vector needs it beforehand.
        for vector, fills in {use.registers[:2]: use.fills for use in reversed(register_uses(operation))}.items():
            events.setdefault(vector, []).append((position, fills))
    head, end = len(program.prologue), len(program.prologue) + len(loop)
    last = {use.registers[:2]: 1 << end for operation in program.epilogue for use in register_uses(operation)}
    return last | {vector: _lifetime(each, head, end) for vector, each in events.items()}


def _lifetime(events: list[tuple[int, bool]], head: int, end: int) -> int:
    def bits(first: int, last: int) -> int:
        return (2 << last) - (1 << first)

    before, inside = [each for each in events if each[0] < head], [each for each in events if each[0] >= head]
    if all(fills for _, fills in inside) or not any(fills for _, fills in inside):
        return -1
    # A value is alive from its fill to the next event, unless that is the fill that follows its last use.
    mask = 0
    for chain in (before, inside):
        for (first, fills), (last, refills) in zip(chain, [*chain[1:], inside[0]], strict=False):
            if fills or not refills:
                stop = head - 1 if chain is before else end - 1
                mask |= bits(first, last) if first < last <= stop else bits(first, stop) | bits(head, last)
    return mask


def _pack(arrays: list[Array], lifetimes: dict[Vector, int], base: int) -> tuple[dict[Vector, int], int]:
    """Give each vector the first registers that are free for its whole life. Widths are powers of two."""
    widths = {(array.name, element): array.width for array in arrays for element in range(array.length)}
    alive = {vector: lifetimes.get(vector, -1) for vector in widths}
    places: dict[Vector, int] = {}
    taken: list[int] = []  # for each run of `run` registers, when it is in use
    run = max(widths.values(), default=1)
    for width in sorted(set(widths.values()), reverse=True):
        taken, run = [busy for busy in taken for _ in range(run // width)], width
        # Taking them in the order of their first bit is the best colouring of intervals.
        for vector in sorted((each for each in widths if widths[each] == width), key=lambda v: alive[v] & -alive[v]):
            slot = next((slot for slot, busy in enumerate(taken) if not busy & alive[vector]), len(taken))
            taken += [0] * (slot == len(taken))
            taken[slot] |= alive[vector]
            places[vector] = base + slot * width
    return places, round_up(base + len(taken) * run, 2)
