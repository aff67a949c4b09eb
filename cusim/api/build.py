"""A scenario as a kernel that can be launched."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cusim.api.display import Displayed
from cusim.files import replacing, require_writable, write_text
from cusim.gpu.build import Built, build_kernel, listing_suffix
from cusim.gpu.compile import CompilerError
from cusim.gpu.verify_compiled import ScheduleLostError
from cusim.isa.opcodes import is_nvidia
from cusim.predict.inputs import load_plan
from cusim.predict.options import InputPath, Options, Settings
from cusim.report.tables import Block, Facts
from cusim.words import counted


@dataclass(frozen=True)
class Build(Displayed):
    """The files of a built kernel, and what it takes to launch it."""

    name: str
    source: Path
    assembly: Path
    code_object: Path
    _built: Built

    @property
    def kernel(self) -> str:
        """The function's name in the code object."""
        return self._built.source.name

    @property
    def grid(self) -> int:
        """Workgroups."""
        return self._built.source.grid

    @property
    def block(self) -> int:
        """Threads in a workgroup."""
        return self._built.source.block

    @property
    def dynamic_lds(self) -> int:
        """Bytes to ask for at launch."""
        return self._built.source.dynamic_lds

    def to_dict(self) -> dict[str, Any]:
        kernel, resources = self._built.source, self._built.resources
        return {
            "name": self.name,
            "target": kernel.target,
            "compiler": self._built.compiled.compiler,
            "source": str(self.source),
            "assembly": str(self.assembly),
            "code_object": str(self.code_object),
            "kernel": self.kernel,
            "grid": self.grid,
            "block": self.block,
            "dynamic_lds": self.dynamic_lds,
            "timing_only": not kernel.computes,
            "records_cycles": kernel.timed,
            "size": {"m": kernel.m, "n": kernel.n, "k": kernel.k} if kernel.k else None,
            "dtype": kernel.input_dtype,
            "output": kernel.output_dtype,
            "buffer_bytes": {"a": kernel.a_bytes, "b": kernel.b_bytes, "c": kernel.c_bytes},
            "vgprs": resources and resources.vgprs,
            "agprs": resources and resources.agprs,
            "lds_bytes": resources.lds_bytes if resources else self.dynamic_lds,
            "notes": list(self._built.remarks),
        }

    def blocks(self) -> Sequence[Block]:
        kernel, resources = self._built.source, self._built.resources
        does = (
            f"C[{kernel.m}, {kernel.n}] = A[{kernel.m}, {kernel.k}] x B[{kernel.n}, {kernel.k}]^T, "
            f"{kernel.input_dtype} to {kernel.output_dtype}"
            if kernel.computes
            else "nothing: it is a timing kernel, with the scenario's instruction mix"
        )
        dynamic = f"{self.dynamic_lds:,} bytes of" if self.dynamic_lds else "no"
        rows = [
            ("Kernel", f"{self.kernel}(a, b, c, cycles)"),
            ("Computes", does),
            ("Launch", f"{counted(self.grid, 'workgroup')} of {self.block} threads, with {dynamic} dynamic LDS"),
        ]
        if resources:
            uses = f"{resources.vgprs} VGPRs, {resources.agprs} AGPRs, {resources.lds_bytes:,} bytes of LDS, no spills"
            rows.append(("Uses", uses))
        rows += [("Source", str(self.source)), ("Assembly", str(self.assembly)), ("Code object", str(self.code_object))]
        title = f"{self.name} for {kernel.target}, with {self._built.compiled.compiler}"
        return [Facts(rows, title=title), *self._built.remarks]


def build(
    source: InputPath,
    out: str | Path,
    *,
    gpu: InputPath | None = None,
    waves: int | None = None,
    settings: Settings | None = None,
    cycles: bool = False,
) -> Build:
    """Write a scenario's HIP source, assembly and code object into the folder `out`.

    With `cycles`, each wave records how long its loop takes. If the compiler fails or changes the schedule, an earlier
    build stays as it was, and the files that show why are written as NAME.rejected.hip and NAME.rejected.s.
    """
    folder = Path(out)
    require_writable(folder, folder=True)
    plan = load_plan(source, Options(gpu=gpu, waves=waves, settings=settings))
    stem = plan.name.rpartition("/")[2]
    rejected: dict[str, str] = {}
    try:
        built = build_kernel(plan, timed=cycles, stem=str(folder / f"{stem}.rejected"), texts=rejected)
    except (CompilerError, ScheduleLostError):
        for name, text in rejected.items():
            write_text(Path(name), text)
        raise
    kernel, compiled = built.source, built.compiled
    suffixes = "hip", listing_suffix(kernel, compiled), "cubin" if is_nvidia(kernel.target) else "hsaco"
    paths = [folder / f"{stem}.{suffix}" for suffix in suffixes]
    with ExitStack() as together:
        for path, data in zip(paths, (kernel.text.encode(), compiled.assembly.encode(), compiled.binary), strict=True):
            together.enter_context(replacing(path)).write_bytes(data)
    return Build(plan.name, paths[0], paths[1], paths[2], built)
