"""Steps to operations, for one set of waves that all do the same."""

from collections.abc import Iterator
from itertools import islice, product

from msgspec import Struct

from cusim import limits
from cusim.machine.description import Machine
from cusim.schedule.parse.formats import FORMATS
from cusim.schedule.parse.scenario import Variant
from cusim.schedule.parse.steps import MOVES, PLAIN_SOURCES, SOFTMAX_VERBS, TRANSCENDENTALS, Action, Name, Step
from cusim.schedule.plan import layout
from cusim.schedule.plan.geometry import LOAD_BYTES, SCALE_MOVE_BYTES, Geometry
from cusim.schedule.plan.index import LANE, ZERO, Index
from cusim.schedule.plan.operations import (
    Array,
    Await,
    Barrier,
    Commit,
    Fetch,
    Load,
    Mfma,
    Operation,
    Plain,
    Priority,
    RaiseFlag,
    Read,
    Registers,
    Store,
    TensorAddress,
    Tile,
    Write,
)
from cusim.schedule.plan.roles import Roles
from cusim.schedule.plan.tensors import Buffer, TileRoute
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
        return max(1, *(buffer.stages for buffer in self.geometry.buffers))

    @property
    def flag_count(self) -> int:
        return len(self.roles.signallers) * self.flag_slots

    def move_width(self, verb: str, buffer: Buffer) -> int:
        """The bytes for each lane of a `fetch`, `load` or `write`'s load; 0 if the GPU has no such load."""
        widest = max(self.machine.memory.direct_widths, default=0) if verb == "fetch" else LOAD_BYTES
        return min(widest, SCALE_MOVE_BYTES) if buffer.route is TileRoute.SCALES else widest


class Expander:
    """Makes operations for `wave` and those like it, and notes in `arrays` the registers that they name.

    Each kind of problem adds its own arithmetic. `copies` says how many sets of registers a tile rotates through,
    where one is not enough.
    """

    def __init__(self, context: Context, wave: int, copies: dict[str, int], unroll: int) -> None:
        self.context, self.wave, self.copies, self.unroll = context, wave, copies, unroll
        self.arrays: dict[str, Array] = {}
        self.geometry = self.context.geometry
        self.lanes = self.context.machine.unit.lanes
        self.target = target_of(context.machine)
        self.buffers = {buffer.name: buffer for buffer in self.geometry.buffers}
        row, column = layout.wave_place(self.geometry.wave_grid, context.roles.computing)
        self.place = {"A": row, "B": column, "Q": row} if self.geometry.tile else {}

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
        multiplies = step[0].verb == "multiply"  # then only its MFMAs count, and what prepares one goes with it
        placed, length = [], 0
        for operation in strands[0]:
            placed.append((float(length), 0, operation))
            length += isinstance(operation, Mfma) or not multiplies
        for number in range(1, len(step)):
            start, end, shares = step[number].window
            if not shares and end > length:
                message = f"the first strand has only {length} instructions. Use a share, as in `during 0-50%`."
                raise self.context.variant.step_error(message, step[number].origin)
            scale = length if shares else 1
            count = sum(not isinstance(operation, Commit) for operation in strands[number])
            spacing = float((end - start) * scale) / max(count, 1)
            turn = (number - 1) / (len(step) - 1) - 1
            for operation in strands[number]:
                turn += not isinstance(operation, Commit)
                placed.append((float(start * scale) + turn * spacing + 1e-6, number, operation))
        return [operation for _, _, operation in sorted(placed, key=lambda each: each[:2])]

    def _strand(self, action: Action, t: int) -> Iterator[Operation]:
        origin, verb = action.origin, action.verb
        if verb in (*MOVES, "read"):
            for name in action.names:
                if verb == "read" or not self.buffers[name.buffer].stages:
                    yield from self.to_registers(action, name, t)
                else:
                    yield from (self._fetch if verb == "fetch" else self._through_registers)(action, name, t)
        elif verb in ("multiply", "store", *SOFTMAX_VERBS):
            yield from self.compute(action, t)
        elif verb == "wait":
            yield NamedWait(origin, action.names, action.vmcnt, action.lgkmcnt)
        elif verb in ("barrier", "stagger", "unstagger"):
            yield Barrier(origin, action.by)
        elif verb == "priority":
            yield from [Priority(origin, action.number, action.by)] * self.target.priorities
        elif verb in ("signal", "await"):
            yield from self._flag(action, t)
        else:
            yield from self._plain(action)

    def compute(self, action: Action, t: int) -> Iterator[Operation]:
        """A `multiply`, a `store`, or a step of the softmax."""
        raise NotImplementedError

    def array(self, name: str, length: int, width: int, use: str, step: int = 0) -> str:
        """Declare an array, and name the copy of it that holds a K step."""
        if (copies := self.copies.get(name, 1)) > 1:
            name = f"{name}_{step % copies}"
        if name not in self.arrays:
            self.arrays[name] = Array(name, length, width, use)
        return name

    def vectors(self, name: str, length: int, width: int, use: str, step: int = 0) -> list[Registers]:
        array = self.array(name, length, width, use, step)
        return [Registers(array, element, 0, width) for element in range(length)]

    def stage(self, buffer: Buffer, step: int) -> int:
        return buffer.base + step % buffer.stages * buffer.stage_bytes

    def first_row(self, buffer: Buffer) -> Index:
        """Where a wave's rows start in a part."""
        return self.place[buffer.name] * (buffer.blocks * buffer.block_rows) if buffer.name in self.place else ZERO

    def _share(self, action: Action, name: Name) -> tuple[Buffer, Tile, int, range, int]:
        """A tile's buffer, the bytes for each lane, the waves that move it, and how many loads fall to this one."""
        buffer, tile = self.buffers[name.buffer], Tile(name.buffer, name.part or 0, name.ahead)
        width, sharers = self.context.move_width(action.verb, buffer), self.context.roles.sharers[tile[:2]]
        return buffer, tile, width, sharers, layout.piece_count(buffer, self.lanes * width, sharers, self.wave)

    def _fetch(self, action: Action, name: Name, t: int) -> Iterator[Operation]:
        buffer, tile, width, sharers, turns = self._share(action, name)
        for turn in range(turns):
            source, lds, offset = layout.direct_piece(buffer, tile.part, turn, width, self.lanes, sharers)
            yield Fetch(action.origin, tile, source, width, lds, self.stage(buffer, t + tile.ahead) + offset)
        if turns and self.target.fetch_groups:
            yield Commit(action.origin)

    def _through_registers(self, action: Action, name: Name, t: int) -> Iterator[Operation]:
        buffer, tile, width, sharers, turns = self._share(action, name)
        step, written = t + tile.ahead, width if buffer.route is TileRoute.SCALES else buffer.width
        for turn in range(turns):
            array = self.array(f"staged_{buffer.name.lower()}{tile.part}", turns, width // 4, "staging", step)
            for byte in range(0, width, written) if action.verb == "write" else (0,):
                source, lds, offset = layout.staged_piece(buffer, tile.part, turn, width, self.lanes, sharers, byte)
                if action.verb == "load":
                    yield Load(action.origin, tile, source, width, Registers(array, turn, 0, width // 4))
                else:
                    registers = Registers(array, turn, byte // 4, written // 4)
                    yield Write(action.origin, tile, lds, self.stage(buffer, step) + offset, registers)

    def operand_width(self, block_rows: int) -> int:
        return FORMATS[self.geometry.dtype].bytes(block_rows * self.geometry.mfma.k) // self.lanes // 4

    def fragment(self, buffer: Buffer, part: int, step: int, width: int = 0) -> list[list[Registers]]:
        """A fragment's registers for each block of rows, cut along k into runs of `width`: by default, operands."""
        operand = self.operand_width(buffer.block_rows)
        vector, width = max(operand, buffer.width // 4), width or operand
        per_block, use = buffer.block_rows * buffer.row_bytes // self.lanes // 4, "fragment"
        if buffer.route is TileRoute.RESIDENT:
            use, step = "resident", 0
        array = self.array(f"{buffer.name.lower()}{part}", buffer.blocks * per_block // vector, vector, use, step)
        starts = (range(block * per_block, (block + 1) * per_block, width) for block in range(buffer.blocks))
        return [[Registers(array, first // vector, first % vector, width) for first in row] for row in starts]

    def order(
        self, rows: int, columns: int, depth: int, slices: int = 1, k_slice: int | None = None
    ) -> list[tuple[int, int, int]]:
        """(row block, column block, place along k) with k innermost; outermost where a dependent MFMA would stall."""
        along = range(depth) if k_slice is None else range(k_slice * depth // slices, (k_slice + 1) * depth // slices)
        if self.target.k_outermost:
            return [(row, column, k) for k, row, column in product(along, range(rows), range(columns))]
        return list(product(range(rows), range(columns), along))

    def to_registers(self, action: Action, name: Name, t: int) -> Iterator[Operation]:
        """A wave's fragment of one part: a `read`, or the `load` of a tile that skips LDS."""
        buffer, tile = self.buffers[name.buffer], Tile(name.buffer, name.part or 0, name.ahead)
        fragment = self.fragment(buffer, tile.part, t + tile.ahead, buffer.width // 4)
        depth, first_row, piece = len(fragment[0]), self.first_row(buffer), self.lanes * buffer.width
        start = self.stage(buffer, t + tile.ahead) if buffer.stages else 0
        for block, _, k in self.order(len(fragment), 1, depth, buffer.k_slices, name.k_slice):
            row, k_slice = (
                tile.part * buffer.rows // buffer.parts + block * buffer.block_rows,
                k * buffer.k_slices // depth,
            )
            if not buffer.stages:
                source = TensorAddress(first_row, row, LANE * buffer.width, k * piece)
                yield Load(action.origin, tile, source, buffer.width, fragment[block][k], k_slice)
                continue
            offset = start + row * buffer.row_bytes
            if buffer.route is TileRoute.UNORDERED:
                lds, offset = LANE * buffer.width, offset + k * piece
            else:
                lds = layout.fragment_address(buffer, first_row, k, self.lanes)
            yield Read(action.origin, tile, k_slice, lds, offset, fragment[block][k], buffer.width)

    def multiplied(self, action: Action, left: Registers, right: Registers, sums: Registers, ahead: int = 0) -> Mfma:
        """`sums += left x right^T`."""
        return Mfma(action.origin, *((right, left) if self.target.b_first else (left, right)), sums, ahead)

    def stores(
        self, action: Action, values: Registers, row: Index, top: int, column: Index, left: int
    ) -> Iterator[Store]:
        """Where the output's rows are not aligned, each element is stored by itself."""
        width = 1 if self.geometry.columns % values.width else values.width
        for at in range(0, values.width, width):
            yield Store(
                action.origin, values._replace(first=values.first + at, width=width), row, top, column, left + at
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
        array = self.array("scratch_slow" if slow else "scratch", _SCRATCH, 1 if slow else 2, "scratch")
        for index in range(action.repeats):
            registers = Registers(array, index % _SCRATCH, 0, width)
            yield Plain(action.origin, action.verb, (registers,) * (1 + PLAIN_SOURCES[action.verb]))
