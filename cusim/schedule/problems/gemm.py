"""A GEMM's sizes and tensors: C[M, N] = A[M, K] x B[N, K]^T."""

import math

from msgspec.structs import replace

from cusim.errors import suggestion
from cusim.machine.description import Machine
from cusim.machine.occupancy import round_up
from cusim.schedule.parse.formats import FORMATS, INPUT_FORMATS
from cusim.schedule.parse.scenario import Variant
from cusim.schedule.plan import geometry as sizes
from cusim.schedule.plan.grid import GridFormulas, GridOrder, tiles_along
from cusim.schedule.plan.index import ZERO, Index, formula, if_below, least
from cusim.schedule.plan.tensors import Buffer, Shape, Tensor, TileRoute
from cusim.words import counted
from cusim.workload import Problem

DEFAULT_ORDER = GridOrder(8, None)


def tile_count(size: Shape, tile: Shape) -> int:
    """The tiles of C."""
    return -(-size.m // tile.m) * -(-size.n // tile.n)


def measure_gemm(variant: Variant, machine: Machine) -> sizes.Geometry:
    settings = variant.settings
    dtype, output = sizes.choose_formats(variant, INPUT_FORMATS)
    mfma, opcode = sizes.choose_mfma(variant, machine, dtype)
    sizes.require_keys(variant, "A GEMM", ("m", "n", "k", "tile"), ("parts", "split_k"))
    size = Shape(settings.m or 0, settings.n or 0, settings.k or 0)
    tile = Shape(*variant.dimensions(settings.tile or "", (3,), "256x256x64", "tile"))
    if size.k % tile.k:
        nearest = round_up(size.k, tile.k)
        raise variant.error(f"k = {size.k} is not a multiple of the tile's {tile.k}. Pad it to {nearest}.", "k")
    steps = size.k // tile.k
    splits = min(settings.split_k or 1, steps)
    buffers = _buffers(variant, machine, dtype, tile, mfma)
    grid = gemm_grid(size, tile, splits, machine.chip.dies, *sizes.grid_order(variant, DEFAULT_ORDER.band))
    geometry = sizes.Geometry(
        dtype=dtype,
        output=output,
        size=size,
        tile=tile,
        columns=size.n,
        wave_grid=sizes.wave_grid(variant),
        mfma=mfma,
        mfma_opcode=opcode,
        steps=-(-steps // splits),
        buffers=buffers,
        grid=grid,
        tensors=(*(_input(each, dtype, grid) for each in buffers), _output(dtype, output, grid)),
        problem=Problem(2 * math.prod(size), tile_count(size, tile) * splits, dtype),
        notes=(f"K has only {counted(steps, 'step')}, so `split_k` is {splits}.",) * (splits < (settings.split_k or 1)),
    )
    for buffer in buffers:
        sizes.require_rows(variant, machine, geometry, buffer, "tile")
    sizes.require_lds(variant, machine, geometry, "tile")
    return geometry


def _buffers(variant: Variant, machine: Machine, dtype: str, tile: Shape, mfma: Shape) -> tuple[Buffer, ...]:
    settings, waves = variant.settings, sizes.wave_grid(variant)
    parts = (*variant.dimensions("1x1" if settings.parts is None else settings.parts, (2, 3), "2x2", "parts"), 1)
    if max(parts) > 8:
        raise variant.error("a tile has at most 8 parts along each side. Use fewer.", "parts")
    for name, table in settings.buffers.items():
        if name not in ("A", "B"):
            raise variant.error(f"a GEMM has no buffer '{name}'. {suggestion(name.upper(), 'AB')}", "buffers", name)
        if table.shape is not None or table.parts is not None:
            message = "a GEMM's buffers take their shape from the top-level `tile` and `parts`. Set those."
            raise variant.error(message, "buffers", name)
    buffers: list[Buffer] = []
    for side, name in enumerate("AB"):
        if tile[side] % (multiple := parts[side] * waves[side] * mfma[side]):
            raise variant.error(
                f"the tile's {tile[side]} rows of {name} do not divide into {parts[side]} parts x {waves[side]} "
                f"waves x {mfma[side]} rows of an MFMA. Make it a multiple of {multiple}.",
                "tile",
            )
        stages, base, width = sizes.staging(variant, machine, name, buffers)
        width = width if stages else sizes.LOAD_BYTES
        shape = (tile[side], FORMATS[dtype].bytes(tile.k), parts[side], parts[2])
        buffers.append(Buffer(name, TileRoute.ROWS, *shape, stages, base, width, mfma[side], waves[side]))
    run = sizes.LOAD_BYTES if FORMATS[dtype].scaled else max(each.width for each in buffers)
    buffers = [replace(each, run=run) for each in buffers]
    for data in buffers[:2] if FORMATS[dtype].scaled else ():
        buffers.append(_scales(data, tile.k // mfma.k, machine.unit.lanes, buffers[-1].end))
    return tuple(buffers)


def _scales(data: Buffer, depth: int, lanes: int, base: int) -> Buffer:
    """Each MFMA operand has a byte in each lane. A part is padded to whole fetches, each of which counts as a row."""
    row = lanes * sizes.SCALE_MOVE_BYTES
    rows = data.parts * -(-data.waves * data.blocks * depth * lanes // row)
    width = math.gcd(data.blocks * depth // data.k_slices, 4)
    return Buffer(f"S{data.name}", TileRoute.SCALES, rows, row, data.parts, data.k_slices, data.stages, base, width, 1)


def gemm_grid(size: Shape, tile: Shape, splits: int, dies: int, band: int, chunk: int | None) -> GridFormulas:
    """The parts of a split K come one after another, so that a die's workgroups share their stretch of K."""
    grid, (m, n, k) = GridFormulas(M=size.m, N=size.n, K=size.k), map(Index, "MNK")
    tile_m, tile_n, tile_k = (grid.let(f"TILE_{name}", side) for name, side in zip("MNK", tile, strict=True))
    steps = grid.let("STEPS", k // tile_k)
    rows, columns = grid.let("ROWS", tiles_along(m, tile_m)), grid.let("COLUMNS", tiles_along(n, tile_n))
    parts = grid.let("SPLITS", splits) if splits > 1 else formula(1)
    place = grid.deal(grid.let("WORKGROUPS", rows * columns * parts), dies, chunk)
    if splits > 1:
        split, place = grid.let("split", place // (rows * columns)), place % (rows * columns)
        grid.let("first_step", split * (steps // parts) + least(split, steps % parts))
        steps = steps // parts + if_below(split, steps % parts, 1, 0)
    grid.let("last_step", grid.let("steps", steps) - 1)
    tile_row, tile_column = grid.in_bands(place, rows, columns, band)
    grid.tile_start("row", tile_row, m, tile_m)
    grid.tile_start("column", tile_column, n, tile_n)
    return grid


def _input(buffer: Buffer, dtype: str, grid: GridFormulas) -> Tensor:
    """Scales and preshuffled operands lie tile by tile, so the last tile has a copy of the rows that it repeats."""
    name, constants, steps = buffer.name, grid.constants, Index("STEPS")
    side, tiles, along = ("M", "ROWS", "row") if name[-1] == "A" else ("N", "COLUMNS", "column")
    first_step = Index("first_step") if "SPLITS" in constants else ZERO
    shuffled_size = constants[tiles] * constants["STEPS"] * buffer.stage_bytes
    if buffer.route is TileRoute.SCALES:
        first = (Index(f"tile_{along}") * steps + first_step) * buffer.rows
        pitch, argument = grid.let(f"{name}_ROW", buffer.row_bytes), f"{name[-1].lower()}_scales"
        return Tensor(name, argument, FORMATS["e8m0"], shuffled_size, pitch, first, ZERO, buffer.stage_bytes)
    pitch, kind = grid.let(f"{name}_ROW", steps * buffer.row_bytes), FORMATS[dtype]
    if not buffer.stages:
        first, step = Index(f"tile_{along}") * buffer.rows, buffer.block_rows * buffer.row_bytes
        return Tensor(name, name.lower(), kind, shuffled_size, pitch, first, first_step * step, step)
    short, step = Index(side) if constants[side] < buffer.rows else None, buffer.row_bytes
    size = kind.bytes(constants[side] * constants["K"])
    return Tensor(name, name.lower(), kind, size, pitch, Index(along), first_step * step, step, short_rows=short)


def _output(dtype: str, output: str, grid: GridFormulas) -> Tensor:
    """C, or with a split K the sums of each part of it, one whole matrix after another."""
    constants, row = grid.constants, Index("row")
    splits = constants.get("SPLITS", 1)
    argument, kind = ("partials", FORMATS[FORMATS[dtype].sums]) if splits > 1 else ("c", FORMATS[output])
    first, element = Index("split") * Index("M") + row if splits > 1 else row, kind.bytes(1)
    short = Index("M") if constants["M"] < constants["TILE_M"] else None
    size = splits * constants["M"] * constants["N"] * element
    return Tensor("C", argument, kind, size, Index("N") * element, first, Index("column") * element, 0, True, short)
