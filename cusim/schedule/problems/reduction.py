"""The second kernel of a split K, which adds up the parts in a fixed order and converts the sum."""

from dataclasses import replace

from cusim.schedule.parse.formats import FORMATS
from cusim.schedule.plan.grid import GridFormulas, tiles_along
from cusim.schedule.plan.index import LANE, WAVE, WORKGROUP, ZERO, Index, formula
from cusim.schedule.plan.operations import (
    Array,
    Load,
    Operation,
    Origin,
    Plan,
    Program,
    Registers,
    Store,
    TensorAddress,
    Tile,
    Valu,
)
from cusim.schedule.plan.registers import allocate
from cusim.schedule.plan.tensors import Shape, Tensor
from cusim.schedule.plan.waits import Counters
from cusim.workload import Problem

_THREADS = 256
LOADS_IN_FLIGHT = 16  # of one wave


def reduction_of(gemm: Plan, line: int) -> Plan:
    """It sees C as rows of a few elements, one row for each thread. `line` is that of `split_k`."""
    assert isinstance(gemm.size, Shape)
    machine, partials, splits = gemm.machine, gemm.tensors[-1], gemm.grid.constants["SPLITS"]
    elements, kind = gemm.size.m * gemm.size.n, FORMATS[gemm.output]
    count = 1 if elements % 4 else 4
    grid = GridFormulas()
    rows, tile = grid.let("M", elements // count), grid.let("TILE_M", _THREADS)
    grid.let("TILE_N", grid.let("N", count))
    grid.let("WORKGROUPS", tiles_along(rows, tile))
    grid.let("steps", 1)
    grid.let("last_step", splits - 1)
    row, short = grid.tile_start("row", WORKGROUP, rows, tile), rows if elements // count < _THREADS else None
    pitch, size = grid.let("P_ROW", 4 * count), kind.bytes(elements)
    tensors = (
        Tensor("P", "partials", partials.format, partials.size, pitch, row, ZERO, 4 * elements, short_rows=short),
        Tensor("C", "c", kind, size, formula(kind.bytes(count)), row, output=True, short_rows=short),
    )
    program = _program(gemm, Origin("split_k", line), splits, count)
    resources = replace(
        gemm.resources, waves=len(program.waves), vgprs=allocate(program, machine).vgprs, agprs=0, lds_bytes=0
    )
    return replace(
        gemm,
        name=f"{gemm.name}-reduce",
        description="",
        tile=None,
        steps=1,
        unroll=1,
        buffers=(),
        grid=grid,
        tensors=tensors,
        programs=(program,),
        resources=resources,
        problem=Problem(0, grid.constants["WORKGROUPS"], gemm.dtype),
        notes=(),
    )


def _program(gemm: Plan, origin: Origin, splits: int, count: int) -> Program:
    lanes, held = gemm.machine.unit.lanes, min(splits, LOADS_IN_FLIGHT)
    thread: Index = WAVE * lanes + LANE
    body: list[Operation] = []
    for split in range(-held, splits):
        for word in range(count) if split >= 0 else ():
            total = Registers("total", 0, word, 1)
            body.append(Valu(origin, "accumulate", total, (total, Registers("part", split % held, word, 1))))
        if split + held < splits:
            tile, registers = Tile("P", 0, split + held), Registers("part", split % held, 0, count)
            body.append(Load(origin, tile, TensorAddress(thread, 0, ZERO), 4 * count, registers))
    counters = Counters(gemm.machine, auto_wait=True)
    counters.follow(body, 0)
    arrays = Array("part", held, count, "staging"), Array("total", 1, count, "total")
    epilogue = (Store(origin, Registers("total", 0, 0, count), thread, 0, ZERO, 0),)
    return Program("reduce", range(_THREADS // lanes), arrays, (), (tuple(counters.resolved(body)),), epilogue)
