"""Trying the best designs on the compiler."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from cusim.errors import CusimError, MissingToolError
from cusim.gpu.build import build_kernel
from cusim.isa.opcodes import is_nvidia
from cusim.optimize.tune.design import Design, Gemm
from cusim.optimize.tune.score import planned
from cusim.optimize.workers import Workers, in_order


@dataclass
class Builds:
    """What came of compiling the best designs."""

    skipped: str | None  # why none is compiled
    compiler: str | None = None
    remarks: dict[Design, tuple[str, ...]] = field(default_factory=dict)
    refusals: list[str] = field(default_factory=list)


class _Attempt(NamedTuple):
    compiler: str = ""
    remarks: tuple[str, ...] = ()
    refusal: str = ""


def build_as_timed(designs: Sequence[Design], gemm: Gemm, workers: Workers, builds: Builds) -> list[bool]:
    """Whether each design builds as it was timed, or cannot be tried. What the compiler says goes into `builds`."""
    attempts = [] if builds.skipped else in_order(workers, _attempt, [(design, gemm) for design in designs])
    if builds.skipped or None in attempts:
        builds.skipped = builds.skipped or f"there is no compiler for {gemm.machine.target}"
        return [True] * len(designs)
    for design, attempt in zip(designs, filter(None, attempts), strict=True):
        if attempt.refusal:
            builds.refusals.append(attempt.refusal)
        else:
            builds.compiler, builds.remarks[design] = attempt.compiler, attempt.remarks
    return [design in builds.remarks for design in designs]


def _attempt(task: tuple[Design, Gemm]) -> _Attempt | None:
    """None if there is no compiler."""
    resolved = planned(*task)
    assert resolved
    try:
        built = build_kernel(resolved, stem="kernel")
        if is_nvidia(resolved.machine.target):  # ptxas may spill only when `cusim validate` adds its stopwatch
            build_kernel(resolved, timed=True, stem="kernel")
    except MissingToolError:
        return None
    except CusimError as error:
        return _Attempt(refusal=str(error))
    ours, theirs = resolved.resources, built.resources
    if built.remarks and theirs and theirs.vgprs + theirs.agprs > ours.vgprs + ours.agprs:
        return _Attempt(refusal=built.remarks[0])  # copies or a lower occupancy, which the prediction lacks
    return _Attempt(built.compiled.compiler, built.remarks)
