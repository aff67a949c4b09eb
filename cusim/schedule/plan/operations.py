"""A plan: a scenario resolved for one GPU, one operation for each machine instruction.

Lowering and code generation both read it, which is what makes the simulated and the compiled schedule the same.
Each wave runs its program so:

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
from cusim.schedule.parse.formats import FORMATS
from cusim.schedule.plan.grid import GridFormulas
from cusim.schedule.plan.index import Index
from cusim.schedule.plan.tensors import Attention, Buffer, Shape, Tensor
from cusim.schedule.targets.target import NVIDIA, Target, target_of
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
    """`length` vectors of `width` 32-bit registers each.

    `use` is one of:
        accumulator    sums that last through the loop, from zero
        scores         sums that each K step starts afresh
        fragment       an operand, read or loaded for one K step
        staging        a tile's bytes on their way to LDS
        operand        an operand that the wave computes
        resident       an operand that stays
        value, total, maximum    single f32 values; a total starts at zero, and a maximum below any score
        scratch        what plain instructions work on
    """

    name: str
    length: int
    width: int
    use: str  # accumulator, fragment, staging; or resident and scratch, which nothing loads and may hold any value


class TensorAddress(NamedTuple):
    """Where a lane's bytes lie in its tensor.

    The row is `row + row_offset` past the workgroup's first. The byte in it is
    `min(t + ahead, last_step) * step_bytes + column + column_offset`.
    """

    row: Index
    row_offset: int
    column: Index
    column_offset: int = 0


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
    """`width` bytes for each lane from global memory to registers."""

    tile: Tile
    source: TensorAddress
    width: int
    registers: Registers
    k_slice: int | None = None  # of a fragment that skips LDS


class Write(Operation):
    """Registers to LDS byte `lds + offset`."""

    tile: Tile
    lds: Index
    offset: int
    registers: Registers


class Read(Operation):
    """`width` bytes from LDS byte `lds + offset` to registers. On NVIDIA it is `ldmatrix.x4` with that address."""

    tile: Tile
    k_slice: int
    lds: Index
    offset: int
    registers: Registers
    width: int
    transposed: bool = False


class Mfma(Operation):
    """`accumulator += first x second`, with the operands in the instruction's order.

    On AMD `first` comes from B, so that each lane ends with neighbouring columns of C and stores them at once.
    """

    first: Registers
    second: Registers
    accumulator: Registers
    ahead: int = 0  # it works for K step `t + ahead`
    fresh: bool = False  # it adds to zero
    scales: tuple[tuple[Registers, int], ...] = ()  # of `first` and `second`: a register, and the byte in it


class Valu(Operation):
    """`result = function(*sources)` on single registers, for K step `t + ahead`. kernels/softmax.h has the functions.

    `carried` is a last source, which K step `t + ahead - 1` left. `formula` is a last argument that is no register.
    """

    function: str
    result: Registers
    sources: tuple[Registers, ...] = ()
    ahead: int = 0
    carried: Registers | None = None
    formula: Index | None = None


class Seldom(Operation):
    """Work that a branch skips: unless a lane's `factors` differ from 1, or if it has none, before `first_masked`."""

    operations: tuple[Valu, ...]
    ahead: int
    factors: tuple[Registers, ...] = ()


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
    """Sums, converted to the output type, to neighbouring elements of one row of the output.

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


@dataclass(frozen=True, slots=True)
class Plan:
    """A scenario on one GPU."""

    name: str
    file: str
    description: str
    machine: Machine
    exact: bool  # it computes its result; otherwise it only has the timing of its instruction mix
    dtype: str  # a key of FORMATS
    output: str
    size: Shape | Attention | None  # None for a sketch, whose buffers each walk along a matrix of their own
    tile: Shape | None  # for attention: queries, keys, and the head size
    steps: int  # of the first workgroup; no other has more
    unroll: int
    mfma: Shape
    mfma_opcode: str
    buffers: tuple[Buffer, ...]
    grid: GridFormulas  # it names each workgroup's `steps` and `last_step`, and `first_masked` where there is a mask
    tensors: tuple[Tensor, ...]  # the output comes last
    programs: tuple[Program, ...]
    resources: Resources
    problem: Problem
    notes: tuple[str, ...] = ()  # sentences for the user
    then: "Plan | None" = None  # the kernel that adds up the parts of a split K

    def tensor(self, name: str) -> Tensor:
        return next(tensor for tensor in self.tensors if tensor.name == name)

    @property
    def left_over(self) -> list[int]:
        """How many K steps a workgroup may have after its last whole trip."""
        if isinstance(self.size, Attention) and self.size.causal and self.tile:
            starts = range(
                0, min(self.size.sequence - self.tile.m, self.tile.m * self.tile.n * self.unroll), self.tile.m
            )
            return sorted(
                {self.steps % self.unroll, *(-(-(row + self.tile.m) // self.tile.n) % self.unroll for row in starts)}
            )
        uneven = self.then is not None and self.grid.constants["STEPS"] % self.grid.constants["SPLITS"] > 0
        return sorted({self.steps % self.unroll, (self.steps - uneven) % self.unroll})

    def has_cursor(self, access: Fetch | Load) -> bool:
        """Whether, in the loop, it keeps its own pointer, which moves on with each trip."""
        whole = self.tensor(access.tile.buffer).end is None
        return isinstance(access, Fetch) and self.target.pointer_registers > 0 and whole

    def masks_rows(self, access: Fetch | Load) -> bool:
        """Whether its rows past the end of a short matrix read nothing. Otherwise they repeat the last, from L1."""
        short = self.tensor(access.tile.buffer).short_rows is not None
        return short and isinstance(access, Fetch) and self.target is NVIDIA

    @property
    def target(self) -> Target:
        return target_of(self.machine)

    @property
    def mfma_formats(self) -> str:
        """What follows the operands of its MFMA. An f8f6f4 opcode takes fp8 unless it is told otherwise."""
        selector = FORMATS[self.dtype].selector if self.mfma_opcode.endswith("f8f6f4") else 0
        return f" cbsz:{selector} blgp:{selector}" if selector else ""


class RegisterUse(NamedTuple):
    """Registers that an operation reads or fills, with a value of K step `t + ahead`."""

    registers: Registers
    ahead: int
    fills: bool


def register_uses(operation: Operation) -> list[RegisterUse]:
    """What an operation reads, and then what it fills. To change registers in place is to read them."""
    if isinstance(operation, Mfma):
        ahead = operation.ahead
        read = (operation.first, operation.second, *(registers for registers, _ in operation.scales))
        return [
            *(RegisterUse(each, ahead, False) for each in read),
            RegisterUse(operation.accumulator, ahead, operation.fresh),
        ]
    if isinstance(operation, Load | Read | Write):
        return [RegisterUse(operation.registers, operation.tile.ahead, not isinstance(operation, Write))]
    if isinstance(operation, Seldom):
        factors = [RegisterUse(each, operation.ahead, False) for each in operation.factors]
        return factors + [use for each in operation.operations for use in register_uses(each)]
    if not isinstance(operation, Valu):
        return []
    uses = [RegisterUse(each, operation.ahead, False) for each in operation.sources]
    if operation.carried:
        uses.append(RegisterUse(operation.carried, operation.ahead - 1, False))
    return uses + [RegisterUse(operation.result, operation.ahead, True)] * (operation.result not in operation.sources)
