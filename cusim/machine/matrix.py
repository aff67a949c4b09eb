"""The matrix pipe's cost for a stretch of code."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from cusim.isa.instruction import Instruction, Kind
from cusim.isa.matrix import matrix_shape
from cusim.machine.description import Machine


def mfma_cycles(code: Sequence[Instruction], machine: Machine) -> NDArray[np.int64]:
    """How long each instruction holds the matrix pipe."""
    groups = (machine.matrix_group(each.form) if each.kind == Kind.MFMA else None for each in code)
    return np.array([group.cycles if group else 0 for group in groups], np.int64)


def mfma_flops(code: Sequence[Instruction]) -> NDArray[np.int64]:
    return np.array([2 * math.prod(matrix_shape(each)[:4]) if each.kind == Kind.MFMA else 0 for each in code], np.int64)
