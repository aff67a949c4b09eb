"""The sizes that a scenario's keys come to on one GPU, refused with the numbers where they do not divide or fit."""

import re
from collections.abc import Sequence

from msgspec import Struct

from cusim.machine.description import Machine
from cusim.schedule.parse.formats import FORMATS
from cusim.schedule.parse.scenario import Variant
from cusim.schedule.parse.settings import BufferTable
from cusim.schedule.plan.grid import GridFormulas
from cusim.schedule.plan.tensors import Attention, Buffer, Shape, Tensor, TileRoute
from cusim.schedule.targets.target import target_of
from cusim.words import counted
from cusim.workload import Problem

LOAD_BYTES = 16  # for each lane of a load to registers
SCALE_MOVE_BYTES = 4  # for each lane of a fetch or load of scales, so that several waves share even a small part
_MFMA = re.compile(r"(?:v_mfma|mma)_(\D*32_)(\d+)x(\d+)x(\d+)(_.*)")
_PROBLEM_KEYS = (
    *("m", "n", "k", "split_k", "tile", "parts", "iterations", "workgroups"),
    *("batch", "heads", "kv_heads", "sequence", "head_size", "causal", "lazy_rescale"),
)


class Geometry(Struct, frozen=True, kw_only=True):
    """A problem, cut up for one GPU. Buffers here are not yet swizzled. A sketch has no `size` and no `tile`."""

    dtype: str
    output: str
    size: Shape | Attention | None = None
    tile: Shape | None = None
    columns: int = 0  # of the output
    wave_grid: tuple[int, int]
    mfma: Shape
    mfma_opcode: str
    steps: int
    buffers: tuple[Buffer, ...]
    grid: GridFormulas
    tensors: tuple[Tensor, ...]
    problem: Problem
    notes: tuple[str, ...] = ()

    @property
    def lds_bytes(self) -> int:
        return self.buffers[-1].end


def mfma_shapes(machine: Machine, dtype: str) -> dict[Shape, str]:
    """The forms of the dense MFMAs that a GPU has for an input type."""
    matches = (_MFMA.fullmatch(opcode) for group in machine.matrix.values() for opcode in group.opcodes)
    return {
        Shape(int(match[2]), int(match[3]), int(match[4])): match[0]
        for match in matches
        if match and f"{match[1]}{{}}{match[5]}" in FORMATS[dtype].mfmas
    }


def choose_mfma(variant: Variant, machine: Machine, dtype: str) -> tuple[Shape, str]:
    """The deepest MFMA that has the sides given, and its opcode. By default it has the narrowest sides."""
    shapes = mfma_shapes(machine, dtype)
    if not shapes:
        raise variant.error(f"{machine.name} has no MFMA for {dtype}. Choose another type or GPU.", "dtype")
    given = variant.settings.mfma
    sides = min(shapes)[:2] if given is None else variant.dimensions(given, (2, 3), "16x16x32", "mfma")
    fitting = [shape for shape in shapes if shape[: len(sides)] == sides]
    if not fitting:
        raise variant.error(
            f"{machine.name} has no {'x'.join(map(str, sides))} MFMA for {dtype}. "
            f"Choose from: {', '.join(map(str, sorted(shapes)))}; or remove `mfma`.",
            "mfma",
        )
    return max(fitting), shapes[max(fitting)].removesuffix("_narrow")


def choose_formats(variant: Variant, inputs: tuple[str, ...]) -> tuple[str, str]:
    """Of the inputs and of the output."""
    dtype = variant.dtype("dtype", inputs)
    outputs = FORMATS[dtype].outputs
    return dtype, variant.dtype("output", outputs) if variant.settings.output else outputs[0]


def wave_grid(variant: Variant) -> tuple[int, int]:
    rows, columns, *_ = (*variant.dimensions(variant.settings.wave_grid, (1, 2), "2x4", "wave_grid"), 1)
    return rows, columns


def require_keys(variant: Variant, kind: str, needed: tuple[str, ...], optional: tuple[str, ...] = ()) -> None:
    """Of the keys that give a problem, the scenario must have those that this kind needs, and none of another kind."""
    for key in needed:
        if getattr(variant.settings, key) is None:
            raise variant.error(f"the key '{key}' is missing. {kind} needs {', '.join(needed)}.")
    for key in _PROBLEM_KEYS:
        if key not in needed + optional and getattr(variant.settings, key) is not None:
            raise variant.error(f"{kind} has no `{key}`: its size is given by {', '.join(needed)}. Remove it.", key)


def grid_order(variant: Variant, band: int) -> tuple[int, int | None]:
    """The band, by default this one, and the chunk, which is None for "even"."""
    table = variant.settings.grid
    if isinstance(table.chunk, str) and table.chunk.lower() != "even":
        raise variant.error(f'`chunk` cannot be {table.chunk!r}. Write a number of tiles, or "even".', "grid", "chunk")
    return table.band or band, table.chunk if isinstance(table.chunk, int) else None


def staging(variant: Variant, machine: Machine, name: str, earlier: Sequence[Buffer]) -> tuple[int, int, int]:
    """A buffer's stages, its place in LDS after the `earlier` ones, and the width of its accesses."""
    settings = variant.settings
    table = settings.buffers.get(name, BufferTable())
    width = settings.lds_width if table.lds_width is None else table.lds_width
    if width not in (8, 16):
        keys = ("lds_width",) if table.lds_width is None else ("buffers", name, "lds_width")
        raise variant.error(f"`lds_width` cannot be {width}. LDS accesses move 8 or 16 bytes for each lane.", *keys)
    if width not in target_of(machine).read_forms:
        raise variant.error(f"{machine.name} reads fragments 16 bytes at a time. Set `lds_width = 16`.", "lds_width")
    return 0 if table.preshuffled else table.stages or settings.stages, earlier[-1].end if earlier else 0, width


def require_rows(variant: Variant, machine: Machine, geometry: Geometry, buffer: Buffer, *keys: str) -> None:
    """A row must be a power of two, for the swizzle, and each slice of it whole reads and whole MFMAs."""
    bits = FORMATS[geometry.dtype].bits
    read = machine.unit.lanes // buffer.block_rows * (buffer.run or buffer.width) * 8 // bits
    least = max(read, geometry.mfma.k) * buffer.k_slices
    depth = buffer.row_bytes * 8 // bits
    if buffer.route is not TileRoute.SCALES and (depth & (depth - 1) or depth % least or not depth):
        raise variant.error(
            f"{buffer.name} cannot be {depth} deep in k. It must be a power of two and a multiple of {least}: "
            f"{counted(buffer.k_slices, 'slice')} of whole reads ({read} deep) "
            f"and whole MFMAs ({geometry.mfma.k} deep).",
            *keys,
        )


def require_lds(variant: Variant, machine: Machine, geometry: Geometry, key: str) -> None:
    if geometry.lds_bytes > machine.lds.size:
        held = [each for each in geometry.buffers if each.stages]
        sums = " + ".join(f"{each.stages} x {each.stage_bytes:,} for {each.name}" for each in held)
        raise variant.error(
            f"the buffers need {geometry.lds_bytes:,} bytes of LDS ({sums}), and {machine.name} has "
            f"{machine.lds.size:,}. Use a smaller tile or fewer stages.",
            key,
        )
