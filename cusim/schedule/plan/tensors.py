"""Where a plan's data lives: tensors in global memory, and the buffers through which their tiles pass."""

from enum import Enum, auto
from typing import NamedTuple

from msgspec import Struct

from cusim.schedule.parse.formats import Format
from cusim.schedule.plan.index import ZERO, Index


class Shape(NamedTuple):
    """The size of a matrix product."""

    m: int
    n: int
    k: int

    def __str__(self) -> str:
        return f"{self.m}x{self.n}x{self.k}"


class Attention(NamedTuple):
    """O = softmax(Q K^T / sqrt(head_size)) V, on tensors of [batch, heads or kv_heads, sequence, head_size]."""

    batch: int
    heads: int
    kv_heads: int
    sequence: int
    head_size: int
    causal: bool

    def __str__(self) -> str:
        heads = f"{self.heads}/{self.kv_heads}" if self.heads != self.kv_heads else self.heads
        return f"{self.batch}x{heads}x{self.sequence}x{self.head_size}" + " causal" * self.causal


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
    output: bool = False
    short_rows: Index | None = None  # its rows, if fewer than a tile's: no access goes past them
    end: Index | None = None  # the share's bytes, if its last K step is partial: lanes beyond take the last bytes again


class TileRoute(Enum):
    """How a wave gets its fragments of a tile."""

    ROWS = auto()  # read from LDS, along the rows
    COLUMNS = auto()  # read from LDS transposed, as attention's V
    SCALES = auto()  # read from LDS, where they lie in the order of the lanes
    UNORDERED = auto()  # read from LDS as they come, since a sketch needs only the traffic
    RESIDENT = auto()  # loaded once, from a row-major tensor, as attention's Q


class Buffer(Struct, frozen=True):
    """A tensor's tiles in LDS: `stages` times `rows` rows of `row_bytes`, from byte `base`.

    Byte c of row r lies at `r * row_bytes + (c ^ ((r / swizzle_rows) & swizzle_mask) * swizzle_bytes)` in its stage.
    With no stages it takes no LDS, and each wave loads its fragments straight to registers.
    """

    name: str
    route: TileRoute
    rows: int
    row_bytes: int
    parts: int
    k_slices: int
    stages: int
    base: int
    width: int  # bytes for each lane of an LDS read or write
    block_rows: int  # of one MFMA operand
    waves: int = 1  # among which the rows of a part are divided
    run: int = 0  # neighbouring bytes of a row that one lane takes, if more than `width`: both operands must agree
    swizzle_rows: int = 1
    swizzle_mask: int = 0
    swizzle_bytes: int = 0

    @property
    def blocks(self) -> int:
        """How many MFMA operands high one wave's fragment of one part is."""
        return self.rows // self.parts // self.waves // self.block_rows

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
