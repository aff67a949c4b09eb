"""A compiled kernel's launch as it would be if its workgroups took their tiles in another order."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cusim.schedule.plan.grid import GridFormulas, GridOrder
from cusim.schedule.plan.index import Index
from cusim.workload.launch import Launch

Numbers = NDArray[np.int64]


class Tiles(NamedTuple):
    workgroups: Numbers  # by row and column of tiles
    shared: str = ""  # the buffer of which the tiles of a row read the same part


def tiles_of(launch: Launch) -> Tiles:
    """Rows and columns as a matrix product has them, if two buffers' addresses show them, and otherwise one row."""
    count = len(launch.work)
    busiest = {each.buffer: each for each in sorted(launch.streams, key=lambda each: len(each.trips))}
    parts = {name: np.unique(busiest[name].workgroups, return_inverse=True)[1] for name in sorted(busiest)}
    for name, rows in parts.items():
        for columns in parts.values():
            shape = rows.max() + 1, columns.max() + 1
            if min(shape) > 1 and shape[0] * shape[1] == count == len(np.unique(rows * shape[1] + columns)):
                return Tiles(np.lexsort((columns, rows)).reshape(shape), name)
    return Tiles(np.arange(count)[None])


def reordered(launch: Launch, order: GridOrder, dies: int) -> Launch:
    """The streams must hold every workgroup."""
    tiles = tiles_of(launch).workgroups
    grid = GridFormulas(ROWS=tiles.shape[0], COLUMNS=tiles.shape[1], WORKGROUPS=tiles.size)
    grid.in_bands(grid.deal(Index("WORKGROUPS"), dies, order.chunk), Index("ROWS"), Index("COLUMNS"), order.band)
    names = grid.values(np.arange(tiles.size))
    old = tiles[names["tile_row"], names["tile_column"]]  # whose work each workgroup now does
    streams = tuple(
        replace(
            each,
            workgroups=each.workgroups[old],
            executions=None if each.executions is None else each.executions[old],
            ends=None if each.ends is None else each.ends[old],
        )
        for each in launch.streams
    )
    shown = None if launch.shown is None else int(np.argmax(old == launch.shown))
    return replace(
        launch,
        streams=streams,
        work=launch.work[old],
        workload_of=lambda at: launch.workload_of(int(old[at])),
        shown=shown,
    )
