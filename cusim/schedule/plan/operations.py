"""A plan: a scenario resolved for one GPU, one operation for each machine instruction.

Lowering and code generation both read it, which is what makes the simulated and the compiled schedule the same.
The product is C[M, N] = A[M, K] x B[N, K]^T, all row-major. Each wave runs its program so:

    prologue                                        # t = 0
    for t in range(steps): loop[t % unroll]
    epilogue

No K step is peeled. A fetch for a step past the last one fetches the last one again, or zeros in an NVIDIA loop.
Nothing multiplies what it brings, and the epilogue opens with a wait that drains it.
"""

from dataclasses import dataclass
from typing import NamedTuple

from msgspec import Struct

from cusim.machine.description import Machine
from cusim.schedule.plan.formats import Format
from cusim.schedule.plan.grid import Grid
from cusim.schedule.plan.index import ZERO, Index
from cusim.schedule.targets.target import Target, target_of
from cusim.workload import Problem, Resources


class Origin(NamedTuple):
    """The step of the scenario that an operation comes from."""

    text: str
    line: int


class Tile(NamedTuple):
    """One part of a buffer, for K step `t + ahead`."""

    buffer: str
    part: int
    ahead: int


class Registers(NamedTuple):
    """The 32-bit registers `first` to `first + width` of the vector `array[element]`."""

    array: str
    element: int
    first: int
    width: int


class Array(NamedTuple):
    """`length` vectors of `width` 32-bit registers each. Accumulators hold f32 and start at zero."""

    name: str
    length: int
    width: int
    use: str  # accumulator, fragment, staging; or resident and scratch, which nothing loads and may hold any value


class TensorAddress(NamedTuple):
    """Where a lane's bytes lie in its matrix.

    The row is `row + row_offset` past the workgroup's first. The byte in it is
    `min(t + ahead, steps - 1) * row_bytes + column`.
    """

    row: Index
    row_offset: int
    column: Index


class Operation(Struct):
    """Base of all operations."""

    origin: Origin


class Fetch(Operation):
    """`width` bytes for each lane from global memory straight to LDS byte `lds + offset + lane * width`."""

    tile: Tile
    source: TensorAddress
    width: int
    lds: Index  # the same in every lane
    offset: int


class Commit(Operation):
    """Closes a group of fetches, on a GPU that waits for them by group (`cp.async.commit_group`)."""


class Load(Operation):
    """16 bytes for each lane from global memory to registers."""

    tile: Tile
    source: TensorAddress
    registers: Registers


class Write(Operation):
    """Registers to LDS byte `lds + offset`."""

    tile: Tile
    lds: Index
    offset: int
    registers: Registers


class Read(Operation):
    """LDS byte `lds + offset` to registers. On NVIDIA it is `ldmatrix.x4` with that address."""

    tile: Tile
    k_slice: int
    lds: Index
    offset: int
    registers: Registers


class Mfma(Operation):
    """`accumulator += first x second`, with the operands in the instruction's order.

    On AMD `first` comes from B, so that each lane ends with neighbouring columns of C and stores them at once.
    """

    first: Registers
    second: Registers
    accumulator: Registers


class Wait(Operation):
    """Until at most so many accesses are outstanding; None leaves a counter alone."""

    vmcnt: int | None
    lgkmcnt: int | None  # always None with a register scoreboard
    groups: int | None = None  # `vmcnt` counted in committed groups (`cp.async.wait_group`)


class Barrier(Operation):
    """A bare workgroup barrier, which waits for no counter."""

    waves: range | None = None  # only these waves run it: the stagger


class Priority(Operation):
    """`s_setprio`. Plans for a GPU without priorities hold none."""

    level: int
    waves: range | None = None


class ClearFlags(Operation):
    """Lane i < `count` writes 0 to the flag at LDS byte `address + 4 * i`. Only wave 0 runs it, and waits for it."""

    address: int
    count: int


class RaiseFlag(Operation):
    """One lane adds 1 to the 32-bit flag at this LDS byte, without waiting for the result."""

    address: int


class Await(Operation):
    """Spins until the flag, as a signed number, is at least `value + stride * (t // unroll)`.

    Each poll waits with `lgkmcnt(0)`, and a failed one runs `s_sleep 0`.
    """

    address: int
    value: int
    stride: int


class Store(Operation):
    """Accumulator registers, converted to the output type, to neighbouring elements of one row of C.

    Row and column count elements from the workgroup's corner.
    """

    registers: Registers
    row: Index
    row_offset: int
    column: Index
    column_offset: int


class Plain(Operation):
    """An instruction that only takes time: a VALU opcode on scratch registers, `s_nop` or `s_sleep`."""

    opcode: str
    registers: tuple[Registers, ...] = ()  # the destination, then the sources
    immediate: int = 0


@dataclass(frozen=True, slots=True)
class Program:
    """What some waves run. A role has several programs where its waves fetch or signal unequally."""

    role: str
    waves: range
    arrays: tuple[Array, ...]
    prologue: tuple[Operation, ...]
    loop: tuple[tuple[Operation, ...], ...]  # one K step each
    epilogue: tuple[Operation, ...]


class LdsBuffer(Struct, frozen=True):
    """A matrix's tiles in LDS: `stages` times `rows` rows of `row_bytes`, from byte `base`.

    Byte c of row r lies at `r * row_bytes + (c ^ ((r / swizzle_rows) & swizzle_mask) * width)` in its stage.
    """

    name: str
    rows: int
    row_bytes: int
    parts: int
    k_slices: int
    stages: int
    base: int
    width: int  # bytes for each lane of an LDS read or write
    block_rows: int  # of one MFMA operand
    swizzle_rows: int
    swizzle_mask: int

    @property
    def part_bytes(self) -> int:
        return self.rows // self.parts * self.row_bytes

    @property
    def stage_bytes(self) -> int:
        return self.rows * self.row_bytes

    @property
    def end(self) -> int:
        """The LDS byte after its last stage."""
        return self.base + self.stages * self.stage_bytes


class Tensor(Struct, frozen=True):
    """An array in global memory, whose rows are `pitch` bytes apart. Its formulas are in the names of the plan's grid.

    A workgroup's share starts `first_byte` into `first_row`, and each K step lies `step_bytes` after the last.
    """

    name: str
    argument: str  # of the kernel
    format: Format
    size: int  # bytes
    pitch: Index
    first_row: Index = ZERO
    first_byte: Index = ZERO
    step_bytes: int = 0
    short_rows: Index | None = None  # its rows, if fewer than a tile's: loads repeat the last, and stores are masked


class Shape(NamedTuple):
    """The size of a matrix product."""

    m: int
    n: int
    k: int

    def __str__(self) -> str:
        return f"{self.m}x{self.n}x{self.k}"


@dataclass(frozen=True, slots=True)
class Plan:
    """A scenario on one GPU."""

    name: str
    file: str
    description: str
    machine: Machine
    exact: bool  # it computes the product; otherwise it only has the timing of its instruction mix
    dtype: str  # bf16, f16, fp8 (e4m3 as the GPU defines it) or bf8
    output: str  # bf16, f16 or f32
    size: Shape | None  # None for a sketch, whose buffers each walk along a matrix of `rows` x `steps * row_bytes`
    tile: Shape | None  # K is a multiple of the tile's; M and N need not be
    steps: int
    unroll: int
    mfma: Shape
    mfma_opcode: str
    buffers: tuple[LdsBuffer, ...]
    grid: Grid
    tensors: tuple[Tensor, ...]  # the output comes last
    programs: tuple[Program, ...]
    resources: Resources
    problem: Problem
    notes: tuple[str, ...] = ()  # sentences for the user

    def tensor(self, name: str) -> Tensor:
        return next(tensor for tensor in self.tensors if tensor.name == name)

    @property
    def target(self) -> Target:
        return target_of(self.machine)

    @property
    def mfma_formats(self) -> str:
        """What follows the operands of its MFMA. An f8f6f4 opcode takes fp8 unless it is told otherwise."""
        return " cbsz:1 blgp:1" if self.mfma_opcode.endswith("f8f6f4") and self.dtype == "bf8" else ""
