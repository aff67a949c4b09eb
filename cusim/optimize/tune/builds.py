"""Trying the best designs on the compiler."""

from dataclasses import dataclass, field

from cusim.errors import CusimError, MissingToolError
from cusim.gpu.build import build_kernel
from cusim.isa.opcodes import is_nvidia
from cusim.optimize.tune.design import Design, Gemm
from cusim.optimize.tune.score import planned


@dataclass
class Builds:
    """What came of compiling the best designs."""

    skipped: str | None  # why none is compiled
    compiler: str | None = None
    remarks: dict[Design, tuple[str, ...]] = field(default_factory=dict)
    refusals: list[str] = field(default_factory=list)


def builds_as_timed(design: Design, gemm: Gemm, builds: Builds) -> bool:
    """Whether the design builds as it was timed, or cannot be tried. What the compiler says goes into `builds`."""
    if builds.skipped:
        return True
    resolved = planned(design, gemm)
    assert resolved
    try:
        built = build_kernel(resolved, stem="kernel")
        if is_nvidia(gemm.machine.target):  # ptxas may spill only when `cusim validate` adds its stopwatch
            build_kernel(resolved, timed=True, stem="kernel")
    except MissingToolError:
        builds.skipped = f"there is no compiler for {gemm.machine.target}"
        return True
    except CusimError as error:
        builds.refusals.append(str(error))
        return False
    ours, theirs = resolved.resources, built.resources
    if built.remarks and theirs and theirs.vgprs + theirs.agprs > ours.vgprs + ours.agprs:
        builds.refusals.append(built.remarks[0])  # copies or a lower occupancy, which the prediction lacks
        return False
    builds.compiler, builds.remarks[design] = built.compiled.compiler, built.remarks
    return True
