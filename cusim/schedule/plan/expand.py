"""Steps to operations, for one set of waves that all do the same."""

from collections.abc import Callable, Iterator
from itertools import islice, product

from msgspec import Struct

from cusim import limits
from cusim.machine.description import Machine
from cusim.schedule.parse.scenario import Variant
from cusim.schedule.parse.settings import ELEMENT_BYTES
from cusim.schedule.parse.steps import PLAIN_SOURCES, TRANSCENDENTALS, Action, Name, Step
from cusim.schedule.plan import layout
from cusim.schedule.plan.geometry import LOAD_BYTES, Geometry
from cusim.schedule.plan.index import LANE, Index
from cusim.schedule.plan.operations import (
    Array,
    Await,
    Barrier,
    Commit,
    Fetch,
    LdsBuffer,
    Load,
    Mfma,
    Operation,
    Plain,
    Priority,
    RaiseFlag,
    Read,
    Registers,
    Store,
    Tile,
    Write,
)
from cusim.schedule.plan.roles import Roles
from cusim.schedule.plan.waits import NamedWait
from cusim.schedule.targets.target import target_of
from cusim.workload import FLAG_BYTES

_SCRATCH = 4  # vectors in each of the two scratch arrays


class Context(Struct, frozen=True):
    """What all the waves of a plan have in common."""

    variant: Variant
    machine: Machine
    geometry: Geometry
    roles: Roles

    @property
    def flag_slots(self) -> int:
        """A flag has a counter for each stage, so that a wave that runs ahead does not count for one that lags."""
        return max(buffer.stages for buffer in self.geometry.buffers)

    @property
    def flag_count(self) -> int:
        return len(self.roles.signallers) * self.flag_slots

    def move_width(self, verb: str) -> int:
        """The bytes for each lane of a `fetch`, `load` or `write`'s load; 0 if the GPU has no such load."""
        return max(self.machine.memory.direct_widths, default=0) if verb == "fetch" else LOAD_BYTES


class Expander:
    """Makes operations for `wave` and those like it, and notes in `arrays` the registers that they name.

    `copies` says how many sets of registers a tile rotates through, where one is not enough.
    """

    def __init__(self, context: Context, wave: int, copies: dict[str, int], unroll: int) -> None:
        self.context, self.wave, self.copies, self.unroll = context, wave, copies, unroll
        self.arrays: dict[str, Array] = {}
        self.geometry = self.context.geometry
        self.lanes = self.context.machine.unit.lanes
        self.target = target_of(context.machine)
        self.buffers = {buffer.name: buffer for buffer in self.geometry.buffers}
        self.place = dict(
            zip("AB", layout.wave_place(self.geometry.wave_grid, self.context.roles.computing), strict=True)
        )

    def section(self, steps: tuple[Step, ...], t: int) -> list[Operation]:
        """The operations of a prologue, an epilogue, or K step `t` of the unrolled loop."""
        operations: list[Operation] = []
        for step in steps:
            strands: list[list[Operation]] = []
            count = len(operations)
            for action in step:
                strands.append(list(islice(self._strand(action, t), limits.STEP_INSTRUCTIONS + 1)))
                if (count := count + len(strands[-1])) > limits.STEP_INSTRUCTIONS:
                    message = f"it takes its section over the limit of {limits.STEP_INSTRUCTIONS:,} instructions."
                    raise self.context.variant.step_error(message, action.origin)
            operations += self._weave(step, strands) if len(step) > 1 else strands[0]
        return operations

    def _weave(self, step: Step, strands: list[list[Operation]]) -> list[Operation]:
        """Spread each later strand evenly over its window of the first, shifted so that the strands take turns."""
        lead = strands[0]
        placed = [(float(index), 0, operation) for index, operation in enumerate(lead)]
        for number in range(1, len(step)):
            start, end, shares = step[number].window
            if not shares and end > len(lead):
                message = f"the first strand has only {len(lead)} instructions. Use a share, as in `during 0-50%`."
                raise self.context.variant.step_error(message, step[number].origin)
            scale = len(lead) if shares else 1
            count = sum(not isinstance(operation, Commit) for operation in strands[number])
            spacing = float((end - start) * scale) / max(count, 1)
            turn = (number - 1) / (len(step) - 1) - 1
            for operation in strands[number]:
                turn += not isinstance(operation, Commit)
                placed.append((float(start * scale) + turn * spacing + 1e-6, number, operation))
        return [operation for _, _, operation in sorted(placed, key=lambda each: each[:2])]

    def _strand(self, action: Action, t: int) -> Iterator[Operation]:
        origin, verb = action.origin, action.verb
        if verb in _TILE_STEPS:
            for name in action.names:
                yield from _TILE_STEPS[verb](self, action, name, t)
        elif verb == "multiply":
            yield from self._multiply(action, t) if self.geometry.tile else self._multiply_sketched(action, t)
        elif verb == "wait":
            yield NamedWait(origin, action.names, action.vmcnt, action.lgkmcnt)
        elif verb in ("barrier", "stagger", "unstagger"):
            yield Barrier(origin, action.by)
        elif verb == "priority":
            yield from [Priority(origin, action.number, action.by)] * self.target.priorities
        elif verb in ("signal", "await"):
            yield from self._flag(action, t)
        elif verb == "store":
            yield from self._store(action)
        else:
            yield from self._plain(action)

    def _array(self, name: str, length: int, width: int, use: str, step: int = 0) -> str:
        """Declare an array, and name the copy of it that holds a K step."""
        if (copies := self.copies.get(name, 1)) > 1:
            name = f"{name}_{step % copies}"
        if name not in self.arrays:
            self.arrays[name] = Array(name, length, width, use)
        return name

    def _stage(self, buffer: LdsBuffer, step: int) -> int:
        return buffer.base + step % buffer.stages * buffer.stage_bytes

    def _share(self, action: Action, name: Name) -> tuple[LdsBuffer, Tile, int, range, int]:
        """A tile's buffer, the bytes for each lane, the waves that move it, and how many loads fall to this one."""
        buffer, tile = self.buffers[name.buffer], Tile(name.buffer, name.part or 0, name.ahead)
        width, sharers = self.context.move_width(action.verb), self.context.roles.sharers[tile[:2]]
        return buffer, tile, width, sharers, layout.piece_count(buffer, self.lanes * width, sharers, self.wave)

    def _fetch(self, action: Action, name: Name, t: int) -> Iterator[Operation]:
        buffer, tile, width, sharers, turns = self._share(action, name)
        for turn in range(turns):
            source, lds, offset = layout.direct_piece(buffer, tile.part, turn, width, self.lanes, sharers)
            yield Fetch(action.origin, tile, source, width, lds, self._stage(buffer, t + tile.ahead) + offset)
        if turns and self.target.fetch_groups:
            yield Commit(action.origin)

    def _through_registers(self, action: Action, name: Name, t: int) -> Iterator[Operation]:
        buffer, tile, width, sharers, turns = self._share(action, name)
        step = t + tile.ahead
        for turn in range(turns):
            array = self._array(f"staged_{buffer.name.lower()}{tile.part}", turns, width // 4, "staging", step)
            for byte in range(0, width, buffer.width) if action.verb == "write" else (0,):
                source, lds, offset = layout.staged_piece(buffer, tile.part, turn, width, self.lanes, sharers, byte)
                if action.verb == "load":
                    yield Load(action.origin, tile, source, Registers(array, turn, 0, width // 4))
                else:
                    registers = Registers(array, turn, byte // 4, buffer.width // 4)
                    yield Write(action.origin, tile, lds, self._stage(buffer, step) + offset, registers)

    def _blocks(self, buffer: LdsBuffer) -> int:
        """How many MFMA operands high one wave's fragment of one part is. In a sketch each wave reads all rows."""
        waves = self.geometry.wave_grid["AB".index(buffer.name)] if self.geometry.tile else 1
        return buffer.rows // buffer.parts // waves // buffer.block_rows

    def _operand_width(self, block_rows: int) -> int:
        return block_rows * self.geometry.mfma.k * ELEMENT_BYTES[self.geometry.dtype] // self.lanes // 4

    def _fragment(self, buffer: LdsBuffer, part: int, step: int, width: int) -> list[list[Registers]]:
        """A fragment's registers for each block of rows, cut along k into runs of `width`."""
        vector = max(self._operand_width(buffer.block_rows), buffer.width // 4)
        per_block, blocks = buffer.block_rows * buffer.row_bytes // self.lanes // 4, self._blocks(buffer)
        array = self._array(f"{buffer.name.lower()}{part}", blocks * per_block // vector, vector, "fragment", step)
        starts = (range(block * per_block, (block + 1) * per_block, width) for block in range(blocks))
        return [[Registers(array, first // vector, first % vector, width) for first in row] for row in starts]

    def _order(
        self, blocks: list[tuple[int, int]], depth: int, slices: int, k_slice: int | None
    ) -> list[tuple[int, ...]]:
        """(row block, column block, place along k) with k innermost; outermost where a dependent MFMA would stall."""
        along = range(depth) if k_slice is None else range(k_slice * depth // slices, (k_slice + 1) * depth // slices)
        if self.target.k_outermost:
            return [(*block, k) for k in along for block in blocks]
        return [(*block, k) for block in blocks for k in along]

    def _read(self, action: Action, name: Name, t: int) -> Iterator[Operation]:
        buffer, tile = self.buffers[name.buffer], Tile(name.buffer, name.part or 0, name.ahead)
        fragment = self._fragment(buffer, tile.part, t + tile.ahead, buffer.width // 4)
        depth, block_bytes = len(fragment[0]), buffer.block_rows * buffer.row_bytes
        start = self._stage(buffer, t + tile.ahead) + tile.part * buffer.part_bytes
        if self.geometry.tile:
            first_row = self.place[buffer.name] * (len(fragment) * buffer.block_rows)
            along = [(layout.fragment_address(buffer, first_row, k, self.lanes), 0) for k in range(depth)]
        else:  # a sketch needs the traffic only, and reading in order has no conflicts
            along = [(LANE * buffer.width, k * self.lanes * buffer.width) for k in range(depth)]
        blocks = [(block, 0) for block in range(len(fragment))]
        for block, _, k in self._order(blocks, depth, buffer.k_slices, name.k_slice):
            offset = start + block * block_bytes + along[k][1]
            yield Read(action.origin, tile, k * buffer.k_slices // depth, along[k][0], offset, fragment[block][k])

    def _accumulators(self, name: str, count: int) -> list[Registers]:
        width = self.geometry.mfma.m * self.geometry.mfma.n // self.lanes
        array = self._array(name, count, width, "accumulator")
        return [Registers(array, element, 0, width) for element in range(count)]

    def _multiply(self, action: Action, t: int) -> Iterator[Operation]:
        a, b = self.geometry.buffers
        for a_part, b_part, k_slice in products(self.context.variant, action):
            left = self._fragment(a, a_part, t, self._operand_width(a.block_rows))
            right = self._fragment(b, b_part, t, self._operand_width(b.block_rows))
            sums = self._accumulators(f"c{a_part}{b_part}", len(left) * len(right))
            blocks = list(product(range(len(left)), range(len(right))))
            for i, j, k in self._order(blocks, len(left[0]), a.k_slices, k_slice):
                first, second = (right[j][k], left[i][k]) if self.target.b_first else (left[i][k], right[j][k])
                yield Mfma(action.origin, first, second, sums[i * len(right) + j])

    def _multiply_sketched(self, action: Action, t: int) -> Iterator[Operation]:
        """A sketch multiplies a tile by registers that the wave keeps, as attention does its queries."""
        for name in action.names:
            buffer, part = self.buffers[name.buffer], name.part or 0
            fragment = self._fragment(buffer, part, t, self._operand_width(buffer.block_rows))
            depth, width = len(fragment[0]), self._operand_width(self.geometry.mfma.n)
            kept = self._array(f"with_{buffer.name.lower()}", depth, width, "resident")
            sums = self._accumulators(f"sum_{buffer.name.lower()}{part}", len(fragment))
            for block, _, k in self._order([(block, 0) for block in range(len(fragment))], depth, 1, None):
                yield Mfma(action.origin, fragment[block][k], Registers(kept, k, 0, width), sums[block])

    def _store(self, action: Action) -> Iterator[Operation]:
        a, b = self.geometry.buffers
        mfma, high, wide = self.geometry.mfma, self._blocks(a), self._blocks(b)
        corners = layout.corners(mfma, self.lanes)
        row: Index = self.place["A"] * (high * mfma.m) + corners[0].row
        column: Index = self.place["B"] * (wide * mfma.n) + corners[0].column
        for a_part, b_part in product(range(a.parts), range(b.parts)):
            for sums in self._accumulators(f"c{a_part}{b_part}", high * wide):
                top = a_part * a.rows // a.parts + sums.element // wide * mfma.m
                left = b_part * b.rows // b.parts + sums.element % wide * mfma.n
                for corner in corners:
                    width = 1 if self.geometry.size and self.geometry.size.n % corner.width else corner.width
                    for at in range(0, corner.width, width):  # rows that are not aligned take single elements
                        values = Registers(sums.array, sums.element, corner.first + at, width)
                        yield Store(
                            action.origin,
                            values,
                            row,
                            top + corner.row_offset,
                            column,
                            left + corner.column_offset + at,
                        )

    def _flag(self, action: Action, t: int) -> Iterator[Operation]:
        signallers, slots = self.context.roles.signallers, self.context.flag_slots
        rounds, slot = divmod(t + action.number, slots)
        address = self.geometry.lds_bytes + (list(signallers).index(action.flag) * slots + slot) * FLAG_BYTES
        if action.verb == "await":
            count = signallers[action.flag]
            yield Await(action.origin, address, count * (rounds + 1), count * self.unroll // slots)
        elif action.by is None or self.wave in action.by:
            yield RaiseFlag(action.origin, address)

    def _plain(self, action: Action) -> Iterator[Operation]:
        if action.verb not in PLAIN_SOURCES:
            yield from (Plain(action.origin, action.verb, (), action.number) for _ in range(action.repeats))
            return
        # Transcendentals keep to their own registers: other VALU instructions must not read their result at once.
        slow, width = action.verb in TRANSCENDENTALS, 2 if action.verb.startswith("v_pk_") else 1
        array = self._array("scratch_slow" if slow else "scratch", _SCRATCH, 1 if slow else 2, "scratch")
        for index in range(action.repeats):
            registers = Registers(array, index % _SCRATCH, 0, width)
            yield Plain(action.origin, action.verb, (registers,) * (1 + PLAIN_SOURCES[action.verb]))


_TILE_STEPS: dict[str, Callable[[Expander, Action, Name, int], Iterator[Operation]]] = {
    "fetch": Expander._fetch,
    "load": Expander._through_registers,
    "write": Expander._through_registers,
    "read": Expander._read,
}


def products(variant: Variant, action: Action) -> list[tuple[int, int, int | None]]:
    """(part of A, part of B, slice of k or None for all) for each product that a `multiply` names."""
    left, right = ([name for name in action.names if name.buffer == buffer] for buffer in "AB")
    if not left or not right:
        raise variant.step_error("it needs a tile of A and a tile of B, as in `multiply A0 B0`.", action.origin)
    found = []
    for a, b in product(left, right):
        if None not in (a.k_slice, b.k_slice) and a.k_slice != b.k_slice:
            message = f"slice k{a.k_slice} of A does not meet slice k{b.k_slice} of B. Name one slice in each step."
            raise variant.step_error(message, action.origin)
        found.append((a.part or 0, b.part or 0, b.k_slice if a.k_slice is None else a.k_slice))
    return found
