"""Sorting a launch's workgroups into the few classes that are simulated."""

import numpy as np
from numpy.typing import NDArray

from cusim.memory.dispatch import Floats

_ALIKE = 0.08  # workgroups whose work differs by less than this share take the same time
_LIGHT = 0.6  # an edge with less than this share of a whole workgroup's bytes has a class of its own
_FEW = 0.04  # of the grid; so few edges are not worth a class


def anchors(work: NDArray[np.int64]) -> list[int]:
    """Workgroups between whose times those of all are interpolated, by their work. The most typical comes first."""
    order = np.argsort(work, kind="stable")
    # That which holds the middle instruction of the launch, so that workgroups which end at once count for little.
    middle = work[order[np.searchsorted(np.cumsum(work[order]), work.sum() / 2)]]
    chosen = [middle, *(end for end in (work.max(), work.min()) if abs(end - middle) > _ALIKE * middle)]
    return [int(np.argmax(work == each)) for each in chosen]


def lengths(work: NDArray[np.int64], anchored: list[int]) -> Floats:
    """The work, with what lies near an anchor's made equal to it, so that those workgroups stay in step."""
    rounded = work.astype(np.float64)
    for anchor in reversed(anchored):
        rounded[np.abs(work - work[anchor]) <= _ALIKE * work[anchor]] = work[anchor]
    return rounded


def whole_and_edges(work: NDArray[np.int64], anchor: int, sizes: Floats) -> tuple[int, NDArray[np.intp]]:
    """Among the workgroups like `anchor`, the nearest with all its bytes in range, and the edges that have few."""
    distance = np.abs(work[: len(sizes)] - work[anchor])
    sizes = np.where(distance <= _ALIKE * work[anchor], sizes, np.nan)
    if np.isnan(sizes).all():
        return anchor, np.zeros(0, np.intp)
    edges = np.flatnonzero(sizes < _LIGHT * np.nanmax(sizes))
    whole = int(np.argmin(np.where(sizes >= (1 - _ALIKE) * np.nanmax(sizes), distance, np.inf)))
    return whole, edges if len(edges) > _FEW * len(sizes) else edges[:0]
