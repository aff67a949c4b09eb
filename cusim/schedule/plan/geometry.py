"""The sizes that a scenario's keys come to on one GPU, refused with the numbers where they do not divide or fit."""

import re

from msgspec import Struct
from msgspec.structs import replace

from cusim import limits
from cusim.errors import suggestion
from cusim.machine.description import Machine
from cusim.machine.occupancy import round_up
from cusim.schedule.parse.scenario import Variant
from cusim.schedule.parse.settings import ELEMENT_BYTES, BufferTable
from cusim.schedule.plan.formats import FORMATS
from cusim.schedule.plan.grid import Grid, tiles_along
from cusim.schedule.plan.index import ZERO, Index
from cusim.schedule.plan.operations import LdsBuffer, Shape, Tensor
from cusim.schedule.targets.target import target_of
from cusim.words import counted
from cusim.workload import Problem

LOAD_BYTES = 16  # for each lane of a load to registers
_DENSE_MFMA = re.compile(r"(?:v_mfma|mma)_f32_(\d+)x(\d+)x(\d+)_(bf16|f16|fp8_fp8|bf8_bf8|f8f6f4)")
_MFMA_INPUTS = {"bf16": ("bf16",), "f16": ("f16",), "fp8": ("fp8_fp8", "f8f6f4"), "bf8": ("bf8_bf8", "f8f6f4")}


class Geometry(Struct, frozen=True):
    """Buffers here are not yet swizzled. A sketch has no `size` and no `tile`."""

    dtype: str
    output: str
    size: Shape | None
    tile: Shape | None
    wave_grid: tuple[int, int]
    mfma: Shape
    mfma_opcode: str
    steps: int
    workgroups: int
    buffers: tuple[LdsBuffer, ...]
    grid: Grid
    tensors: tuple[Tensor, ...]

    @property
    def lds_bytes(self) -> int:
        return self.buffers[-1].end


def mfma_shapes(machine: Machine, dtype: str) -> dict[Shape, str]:
    """The dense MFMA opcodes that a GPU has for an input type."""
    matches = (_DENSE_MFMA.fullmatch(opcode) for group in machine.matrix.values() for opcode in group.opcodes)
    return {
        Shape(int(match[1]), int(match[2]), int(match[3])): match[0]
        for match in matches
        if match and match[4] in _MFMA_INPUTS[dtype]
    }


def tile_count(size: Shape, tile: Shape) -> int:
    """The workgroups of a GEMM."""
    return -(-size.m // tile.m) * -(-size.n // tile.n)


def gemm_problem(size: Shape, tile: Shape, dtype: str, output: str) -> Problem:
    """The whole launch of a GEMM."""
    return Problem(2 * size.m * size.n * size.k, tile_count(size, tile), dtype)


def measure(variant: Variant, machine: Machine) -> Geometry:
    """The geometry of a GEMM, or of a sketch if the scenario has buffers with shapes and no tile."""
    settings = variant.settings
    dtype = variant.dtype("dtype", tuple(_MFMA_INPUTS))
    output = variant.dtype("output", ("bf16", "f16", "f32")) if settings.output else "f16" if dtype == "f16" else "bf16"
    grid = (*variant.dimensions(settings.wave_grid, (1, 2), "2x4", "wave_grid"), 1)
    mfma, opcode = _choose_mfma(variant, machine, dtype)
    bare = Geometry(dtype, output, None, None, (grid[0], grid[1]), mfma, opcode, 0, 0, (), Grid(), ())
    sketch = settings.tile is None and any(table.shape for table in settings.buffers.values())
    geometry = _sketch(variant, bare) if sketch else _gemm(variant, bare, machine.chip.dies)
    file, line = variant.scenario.file, variant.line("iterations" if sketch else "k")
    limits.require_within(geometry.steps, limits.REPEATS, "K steps", file, line)
    for buffer in geometry.buffers:
        _require_rows(variant, machine, geometry, buffer, ("buffers", buffer.name) if sketch else ("tile",))
    if geometry.lds_bytes > machine.lds.size:
        sums = " + ".join(f"{each.stages} x {each.stage_bytes:,} for {each.name}" for each in geometry.buffers)
        raise variant.error(
            f"the buffers need {geometry.lds_bytes:,} bytes of LDS ({sums}), and {machine.name} has "
            f"{machine.lds.size:,}. Use a smaller tile or fewer stages.",
            "buffers" if sketch else "tile",
        )
    return geometry


def _choose_mfma(variant: Variant, machine: Machine, dtype: str) -> tuple[Shape, str]:
    """The deepest MFMA that has the sides given: by default, the narrowest sides."""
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
    return max(fitting), shapes[max(fitting)]


def _require_keys(variant: Variant, kind: str, needed: tuple[str, ...], unwanted: tuple[str, ...]) -> None:
    for key in needed:
        if getattr(variant.settings, key) is None:
            raise variant.error(f"the key '{key}' is missing. {kind} needs {', '.join(needed)}.")
    for key in unwanted:
        if getattr(variant.settings, key) is not None:
            raise variant.error(f"{kind} has no `{key}`: its size is given by {', '.join(needed)}. Remove it.", key)


def _gemm(variant: Variant, bare: Geometry, dies: int) -> Geometry:
    settings = variant.settings
    _require_keys(variant, "A GEMM", ("m", "n", "k", "tile"), ("iterations", "workgroups"))
    size = Shape(settings.m or 0, settings.n or 0, settings.k or 0)
    tile = Shape(*variant.dimensions(settings.tile or "", (3,), "256x256x64", "tile"))
    parts = (*variant.dimensions("1x1" if settings.parts is None else settings.parts, (2, 3), "2x2", "parts"), 1)
    if max(parts) > 8:
        raise variant.error("a tile has at most 8 parts along each side. Use fewer.", "parts")
    if size.k % tile.k:
        nearest = round_up(size.k, tile.k)
        raise variant.error(f"k = {size.k} is not a multiple of the tile's {tile.k}. Pad it to {nearest}.", "k")
    for name, table in settings.buffers.items():
        if name not in ("A", "B"):
            raise variant.error(f"a GEMM has no buffer '{name}'. {suggestion(name.upper(), 'AB')}", "buffers", name)
        if table.shape is not None or table.parts is not None:
            message = "a GEMM's buffers take their shape from the top-level `tile` and `parts`. Set those."
            raise variant.error(message, "buffers", name)
    buffers: list[LdsBuffer] = []
    for side, name in enumerate("AB"):
        if tile[side] % (multiple := parts[side] * bare.wave_grid[side] * bare.mfma[side]):
            raise variant.error(
                f"the tile's {tile[side]} rows of {name} do not divide into {parts[side]} parts x "
                f"{bare.wave_grid[side]} waves x {bare.mfma[side]} rows of an MFMA. Make it a multiple of {multiple}.",
                "tile",
            )
        shape = (tile[side], tile.k * ELEMENT_BYTES[bare.dtype])
        buffers.append(_buffer(variant, name, shape, (parts[side], parts[2]), bare.mfma[side], buffers))
    workgroups = tile_count(size, tile)
    sized = replace(bare, size=size, tile=tile, steps=size.k // tile.k, workgroups=workgroups, buffers=tuple(buffers))
    return _with_tensors(variant, sized, size, tile, dies)


def _with_tensors(variant: Variant, geometry: Geometry, size: Shape, tile: Shape, dies: int) -> Geometry:
    grid, order = Grid(M=size.m, N=size.n, K=size.k), variant.settings.grid
    if isinstance(order.chunk, str) and order.chunk.lower() != "even":
        raise variant.error(f'`chunk` cannot be {order.chunk!r}. Write a number of tiles, or "even".', "grid", "chunk")
    m, n, k = map(Index, "MNK")
    tile_m, tile_n, tile_k = (grid.let(f"TILE_{name}", side) for name, side in zip("MNK", tile, strict=True))
    steps = grid.let("STEPS", k // tile_k)
    rows, columns = grid.let("ROWS", tiles_along(m, tile_m)), grid.let("COLUMNS", tiles_along(n, tile_n))
    tile_row, tile_column = grid.in_bands(grid.deal(rows * columns, dies, order.chunk), rows, columns, order.band or 8)
    row, column = grid.tile_start("row", tile_row, m, tile_m), grid.tile_start("column", tile_column, n, tile_n)
    short = [whole if size[side] < tile[side] else None for side, whole in enumerate((m, n))]
    tensors = [
        Tensor(
            name,
            name.lower(),
            FORMATS[geometry.dtype],
            size[side] * geometry.steps * step,
            pitch,
            first,
            ZERO,
            step,
            short[side],
        )
        for side, (name, first, step) in enumerate(
            zip("AB", (row, column), (each.row_bytes for each in geometry.buffers), strict=True)
        )
        for pitch in [grid.let(f"{name}_ROW", steps * step)]
    ]
    element = ELEMENT_BYTES[geometry.output]
    output = Tensor(
        "C", "c", FORMATS[geometry.output], size.m * size.n * element, n * element, row, column * element, 0, short[0]
    )
    return replace(geometry, grid=grid, tensors=(*tensors, output))


def _sketch(variant: Variant, bare: Geometry) -> Geometry:
    settings = variant.settings
    _require_keys(variant, "A sketch", ("iterations", "workgroups"), ("m", "n", "k", "parts"))
    buffers: list[LdsBuffer] = []
    for name, table in settings.buffers.items():
        if not re.fullmatch("[A-Z]+", name):
            raise variant.error(f"'{name}' cannot name a buffer. Use capital letters only.", "buffers", name)
        rows, columns = variant.dimensions(table.shape or "", (2,), "64x128", "buffers", name, "shape")
        if rows % (multiple := (table.parts or 1) * bare.mfma.m):
            message = f"the {rows} rows of {name} do not divide into parts and MFMAs. Make it a multiple of {multiple}."
            raise variant.error(message, "buffers", name, "shape")
        shape = (rows, columns * ELEMENT_BYTES[bare.dtype])
        buffers.append(_buffer(variant, name, shape, (table.parts or 1, 1), bare.mfma.m, buffers))
    steps, grid = settings.iterations or 0, Grid()
    grid.let("STEPS", steps)
    tensors = tuple(
        Tensor(
            each.name, "ab"[number % 2], FORMATS[bare.dtype], each.stage_bytes * steps, pitch, step_bytes=each.row_bytes
        )
        for number, each in enumerate(buffers)
        for pitch in [grid.let(f"{each.name}_ROW", Index("STEPS") * each.row_bytes)]
    )
    return replace(
        bare, steps=steps, workgroups=settings.workgroups or 0, buffers=tuple(buffers), grid=grid, tensors=tensors
    )


def _buffer(
    variant: Variant,
    name: str,
    shape: tuple[int, int],
    cuts: tuple[int, int],
    block_rows: int,
    earlier: list[LdsBuffer],
) -> LdsBuffer:
    settings = variant.settings
    table = settings.buffers.get(name, BufferTable())
    width = settings.lds_width if table.lds_width is None else table.lds_width
    if width not in (8, 16):
        keys = ("lds_width",) if table.lds_width is None else ("buffers", name, "lds_width")
        raise variant.error(f"`lds_width` cannot be {width}. LDS accesses move 8 or 16 bytes for each lane.", *keys)
    base = earlier[-1].end if earlier else 0
    return LdsBuffer(name, *shape, *cuts, table.stages or settings.stages, base, width, block_rows, 1, 0)


def _require_rows(
    variant: Variant, machine: Machine, geometry: Geometry, buffer: LdsBuffer, keys: tuple[str, ...]
) -> None:
    """A row must be a power of two, for the swizzle, and each slice of it whole reads and whole MFMAs."""
    element = ELEMENT_BYTES[geometry.dtype]
    if buffer.width not in target_of(machine).read_forms:
        raise variant.error(f"{machine.name} reads fragments 16 bytes at a time. Set `lds_width = 16`.", "lds_width")
    read = machine.unit.lanes // buffer.block_rows * buffer.width // element
    least = max(read, geometry.mfma.k) * buffer.k_slices
    depth = buffer.row_bytes // element
    if depth & (depth - 1) or depth % least:
        raise variant.error(
            f"{buffer.name} cannot be {depth} deep in k. It must be a power of two and a multiple of {least}: "
            f"{counted(buffer.k_slices, 'slice')} of whole reads ({read} deep) "
            f"and whole MFMAs ({geometry.mfma.k} deep).",
            *keys,
        )
