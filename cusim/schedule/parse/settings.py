"""The keys of a scenario file."""

from typing import Annotated

from msgspec import Meta, Struct

Size = Annotated[int, Meta(ge=1, le=1 << 31)]
Stages = Annotated[int, Meta(ge=1, le=16)]
Dimensions = str | int | list[int]  # "256x256x64" or [256, 256, 64]

SECTIONS = ("prologue", "loop", "epilogue")  # of a role
ELEMENT_BYTES = {"bf16": 2, "f16": 2, "fp8": 1, "bf8": 1, "f32": 4}
DTYPE_ALIASES = {
    alias: name
    for name, aliases in {
        "bf16": "bf16 bfloat16",
        "f16": "f16 fp16 float16 half",
        "fp8": "fp8 f8 float8 e4m3 fp8e4m3 fp8_e4m3 float8_e4m3 float8_e4m3fn float8_e4m3fnuz",
        "bf8": "bf8 e5m2 fp8e5m2 fp8_e5m2 float8_e5m2 float8_e5m2fnuz",
        "f32": "f32 fp32 float32 float",
    }.items()
    for alias in aliases.split()
}


def dtype_name(text: str) -> str | None:
    """A data type's usual name, from any spelling such as `BF16` or `torch.bfloat16`; None if it is none of ours."""
    return DTYPE_ALIASES.get(text.strip().lower().rpartition(".")[2])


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
