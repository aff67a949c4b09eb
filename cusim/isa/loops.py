"""Finding the hot loop from how often each instruction ran."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from cusim.isa.instruction import Instruction, Kind

# A spin or a small copy loop can run more instructions than the loop that does the kernel's work.
_MFMA_WEIGHT = 1000.0


def work_weights(code: Sequence[Instruction]) -> NDArray[np.float64]:
    """The weight of each instruction in choosing the hot loop."""
    return np.array([_MFMA_WEIGHT if instruction.kind == Kind.MFMA else 1.0 for instruction in code])


def hot_body(hits: NDArray[np.int64], weights: NDArray[np.float64], once: int = 1) -> NDArray[np.bool_]:
    """The instructions that run once in each trip of the hot loop; none if nothing runs more than `once` times.

    Those of one loop all run equally often, so the hot loop is the count that carries the most work.
    """
    counts, classes = np.unique(hits, return_inverse=True)
    work = np.bincount(classes, weights) * counts * (counts > once)
    return np.asarray(classes == work.argmax()) if work.any() else np.zeros(len(hits), bool)


def loop_head(steps: NDArray[np.int32], weights: NDArray[np.float64]) -> int:
    """The first MFMA of a path's hot loop, or else that loop's first instruction; -1 if it has no loop."""
    body = hot_body(np.bincount(steps, minlength=len(weights)), weights)
    return int((weights * body).argmax()) if body.any() else -1
