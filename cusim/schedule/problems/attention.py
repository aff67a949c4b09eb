"""Attention's sizes and tensors. A workgroup takes a tile of queries of one head, and a K step a tile of keys."""

from cusim.errors import suggestion
from cusim.machine.description import Machine
from cusim.schedule.parse.formats import FORMATS
from cusim.schedule.parse.scenario import Variant
from cusim.schedule.plan import geometry as sizes
from cusim.schedule.plan.grid import GridFormulas, tiles_along
from cusim.schedule.plan.index import Index, least
from cusim.schedule.plan.tensors import Attention, Buffer, Shape, Tensor, TileRoute
from cusim.workload import Problem

ATTENTION_KEYS = ("batch", "heads", "kv_heads", "sequence", "head_size", "causal")
_HEAD_SIZES = (32, 64, 128, 256)


def measure_attention(variant: Variant, machine: Machine) -> sizes.Geometry:
    dtype, output = sizes.choose_formats(variant, ("bf16", "f16"))
    mfma, opcode = sizes.choose_mfma(variant, machine, dtype)
    size = _size(variant)
    queries, keys = variant.dimensions(variant.settings.tile or "", (2,), "256x64", "tile")
    tile = Shape(queries, keys, size.head_size)
    group, heads = size.heads // size.kv_heads, size.batch * size.heads
    grid = _grid(size, tile, machine.chip.dies, *sizes.grid_order(variant, group))
    tensors = _tensors(size, tile, grid, dtype, output)
    # By custom a causal mask halves the flops, whatever part of the diagonal tiles it wastes.
    flops = 4 * heads * size.sequence**2 * size.head_size // (2 if size.causal else 1)
    geometry = sizes.Geometry(
        dtype=dtype,
        output=output,
        size=size,
        tile=tile,
        columns=size.head_size,
        wave_grid=sizes.wave_grid(variant),
        mfma=mfma,
        mfma_opcode=opcode,
        steps=grid.constants["STEPS"],
        buffers=_buffers(variant, machine, tile, mfma),
        grid=grid,
        tensors=tensors,
        problem=Problem(flops, grid.constants["WORKGROUPS"], dtype),
    )
    sizes.require_rows(variant, machine, geometry, geometry.buffers[1], "head_size")
    sizes.require_lds(variant, machine, geometry, "tile")
    return geometry


def _size(variant: Variant) -> Attention:
    settings = variant.settings
    sizes.require_keys(
        variant, "Attention", ("sequence", "head_size", "tile"), (*ATTENTION_KEYS, "parts", "lazy_rescale")
    )
    heads = settings.heads or 1
    shared = settings.kv_heads or heads
    if heads % shared:
        message = f"{heads} heads do not divide among {shared} heads of keys. Make `heads` a multiple of `kv_heads`."
        raise variant.error(message, "heads" if ("heads",) in variant.scenario.changed else "kv_heads")
    if settings.head_size not in _HEAD_SIZES:
        choices = ", ".join(map(str, _HEAD_SIZES))
        raise variant.error(f"`head_size` cannot be {settings.head_size}. Pad it to one of: {choices}.", "head_size")
    return Attention(
        settings.batch or 1, heads, shared, settings.sequence or 0, settings.head_size, bool(settings.causal)
    )


def _buffers(variant: Variant, machine: Machine, tile: Shape, mfma: Shape) -> tuple[Buffer, ...]:
    settings, (waves, across) = variant.settings, sizes.wave_grid(variant)
    if across > 1:
        message = f"attention's waves divide the queries only. Write `wave_grid = {waves * across}`."
        raise variant.error(message, "wave_grid")
    (parts,) = variant.dimensions(settings.parts or 1, (1,), "2", "parts")
    for name, table in settings.buffers.items():
        if name not in ("K", "V"):
            raise variant.error(
                f"attention has no buffer '{name}' in LDS. {suggestion(name.upper(), 'KV')}", "buffers", name
            )
        if table.shape is not None or table.parts is not None or table.preshuffled:
            raise variant.error(
                "attention's buffers take only `stages` and `lds_width`. Remove the rest.", "buffers", name
            )
    if tile.m % (waves * mfma.m):
        raise variant.error(
            f"the tile's {tile.m} queries do not divide into {waves} waves x {mfma.m} rows of an MFMA. "
            f"Make it a multiple of {waves * mfma.m}.",
            "tile",
        )
    if tile.n % (multiple := parts * max(mfma.n, mfma.k)):
        raise variant.error(
            f"the tile's {tile.n} keys do not divide into {parts} parts x {multiple // parts} keys of an MFMA. "
            f"Make it a multiple of {multiple}.",
            "tile",
        )
    row = 2 * tile.k
    keys = Buffer("K", TileRoute.ROWS, tile.n, row, parts, 1, *sizes.staging(variant, machine, "K", ()), mfma.n)
    values = Buffer(
        "V", TileRoute.COLUMNS, tile.n, row, parts, 1, *sizes.staging(variant, machine, "V", [keys]), mfma.n
    )
    return Buffer("Q", TileRoute.RESIDENT, tile.m, row, 1, 1, 0, 0, keys.width, mfma.m, waves), keys, values


def _grid(size: Attention, tile: Shape, dies: int, band: int, chunk: int | None) -> GridFormulas:
    """The rows of the grid are heads, and its columns tiles of queries. Under a causal mask the longest go first."""
    grid = GridFormulas()
    sequence, heads = grid.let("M", size.sequence), grid.let("HEADS", size.batch * size.heads)
    grid.let("TILE_N", grid.let("N", size.head_size))
    queries, keys = grid.let("TILE_M", tile.m), grid.let("KEYS", tile.n)
    steps, columns = grid.let("STEPS", tiles_along(sequence, keys)), grid.let("COLUMNS", tiles_along(sequence, queries))
    place = grid.deal(grid.let("WORKGROUPS", heads * columns), dies, chunk)
    head, number = grid.in_bands(place, heads, columns, band)
    grid.let("key_head", head // grid.let("GROUP", size.heads // size.kv_heads))
    row = grid.tile_start("row", columns - 1 - number if size.causal else number, sequence, queries)
    grid.let("steps", least(tiles_along(row + queries, keys), steps) if size.causal else steps)
    grid.let("last_step", steps - 1)
    grid.let("first_masked", (row + 1 if size.causal else sequence) // keys)
    return grid


def _tensors(size: Attention, tile: Shape, grid: GridFormulas, dtype: str, output: str) -> tuple[Tensor, ...]:
    kind, sequence, row = FORMATS[dtype], Index("M"), 2 * size.head_size
    head = size.sequence * size.head_size
    own, shared = Index("tile_row") * sequence + Index("row"), Index("key_head") * sequence
    short = sequence if size.sequence < tile.m else None
    end = sequence * row if size.sequence % tile.n else None
    pitches = {name: grid.let(f"{name}_ROW", row) for name in "QKV"}
    queries, keys = size.batch * size.heads * head, kind.bytes(size.batch * size.kv_heads * head)
    result = FORMATS[output]
    return (
        Tensor("Q", "q", kind, kind.bytes(queries), pitches["Q"], own, short_rows=short),
        *(
            Tensor(name, name.lower(), kind, keys, pitches[name], shared, step_bytes=tile.n * row, end=end)
            for name in "KV"
        ),
        Tensor(
            "O", "o", result, result.bytes(queries), Index("N") * result.bytes(1), own, output=True, short_rows=short
        ),
    )
