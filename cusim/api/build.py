"""A scenario as a kernel that can be launched."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cusim.api.display import Displayed
from cusim.files import replacing, require_writable
from cusim.gpu.build import Built, build_kernel, listing_suffix
from cusim.gpu.compile import CompilerError
from cusim.gpu.verify_compiled import ScheduleLostError
from cusim.predict.inputs import load_plan
from cusim.predict.options import InputPath, Options, Settings
from cusim.report.tables import Block, Facts
from cusim.schedule.targets.target import NVIDIA
from cusim.stamps import is_generated, require_replaceable, stamped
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
    force: bool = False,
) -> Build:
    """Write a scenario's HIP source, assembly and code object into the folder `out`.

    With `cycles`, each wave records how long its loop takes. If the compiler fails or changes the schedule, an earlier
    build stays as it was, and the files that show why are written as NAME.rejected.hip and NAME.rejected.s.
    A file that cusim did not write, or that was changed since, is replaced only with `force`.
    """
    folder = Path(out)
    require_writable(folder, folder=True)
    plan = load_plan(source, Options(gpu=gpu, waves=waves, settings=settings))
    stem = plan.name.rpartition("/")[2]
    listings = ("sass", "ptx") if plan.target is NVIDIA else ("s",)
    texts = [folder / f"{stem}.{suffix}" for suffix in ("hip", *listings)]
    code_object = folder / f"{stem}.{'cubin' if plan.target is NVIDIA else 'hsaco'}"

    def write(files: Mapping[Path, str], binary: tuple[Path, bytes] | None = None) -> None:
        """All of them or none."""
        contents = {path: stamped(path, text, "//", binary).encode() for path, text in files.items()}
        contents |= [binary] if binary else []
        if not force:
            require_replaceable(contents, texts)
        with ExitStack() as together:
            for path, data in contents.items():
                together.enter_context(replacing(path)).write_bytes(data)

    if not force:  # before the compiler's time is spent
        require_replaceable([*texts, code_object], texts)
    rejected: dict[str, str] = {}
    try:
        built = build_kernel(plan, timed=cycles, stem=str(folder / f"{stem}.rejected"), texts=rejected)
    except (CompilerError, ScheduleLostError):
        write({Path(name): text for name, text in rejected.items()})
        raise
    listing = folder / f"{stem}.{listing_suffix(built.source, built.compiled)}"
    write({texts[0]: built.source.text, listing: built.compiled.assembly}, (code_object, built.compiled.binary))
    for stale in filter(is_generated, map(Path, rejected)):
        stale.unlink()
    return Build(plan.name, texts[0], listing, code_object, built)
