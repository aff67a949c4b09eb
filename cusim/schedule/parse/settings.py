"""The keys of a scenario file."""

from typing import Annotated

from msgspec import Meta, Struct

Size = Annotated[int, Meta(ge=1, le=1 << 31)]
Stages = Annotated[int, Meta(ge=1, le=16)]
Dimensions = str | int | list[int]  # "256x256x64" or [256, 256, 64]

MOST_SPLITS = 256  # of K
SECTIONS = ("prologue", "loop", "epilogue")  # of a role


class RoleTable(Struct, frozen=True, forbid_unknown_fields=True):
    """`[roles.NAME]`: some waves and their steps."""

    loop: list[str]
    prologue: list[str] = []
    epilogue: list[str] = []
    waves: Annotated[int, Meta(ge=1, le=1024)] | None = None


class BufferTable(Struct, frozen=True, forbid_unknown_fields=True):
    """`[buffers.NAME]`: what sets one buffer apart. Only a sketch gives `shape` and `parts` here."""

    stages: Stages | None = None
    lds_width: int | None = None
    preshuffled: bool = False
    shape: Dimensions | None = None
    parts: Annotated[int, Meta(ge=1, le=8)] | None = None


class GridTable(Struct, frozen=True, forbid_unknown_fields=True):
    """`[grid]`: the order in which workgroups take their tiles."""

    band: Size | None = None
    chunk: Size | str = "even"


class Settings(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """A whole file, once its `[on.GPU]` tables are folded in."""

    description: str = ""
    gpu: str = "mi355x"
    dtype: str = "bf16"
    output: str | None = None
    m: Size | None = None
    n: Size | None = None
    k: Size | None = None
    split_k: Annotated[int, Meta(ge=1, le=MOST_SPLITS)] | None = None
    batch: Size | None = None
    heads: Size | None = None
    kv_heads: Size | None = None
    sequence: Size | None = None
    head_size: Size | None = None
    causal: bool | None = None
    lazy_rescale: bool | None = None
    iterations: Size | None = None
    workgroups: Size | None = None
    tile: Dimensions | None = None
    wave_grid: Dimensions
    mfma: Dimensions | None = None
    parts: Dimensions | None = None
    stages: Stages = 2
    lds_width: int = 16
    lds_bytes: Annotated[int, Meta(ge=0, le=1 << 31)] = 0
    swizzle: bool = True
    auto_wait: bool = False
    timing_only: bool = False
    grid: GridTable = GridTable()
    buffers: dict[str, BufferTable] = {}
    roles: dict[str, RoleTable]
