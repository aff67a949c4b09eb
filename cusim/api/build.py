"""A scenario as a kernel that can be launched."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cusim.api.display import Displayed
from cusim.files import replacing, require_writable
from cusim.gpu.build import Built, build_kernel, listing_suffix
from cusim.gpu.compile import CompilerError
from cusim.gpu.verify_compiled import ScheduleLostError
from cusim.predict.inputs import load_plan
from cusim.predict.options import InputPath, Options, Settings
from cusim.report.tables import Block, Facts
from cusim.schedule.problems.arguments import layouts, purpose, shuffle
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
    reduce: "Build | None" = None  # with a split K, the kernel to launch next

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

    def shuffle(self, argument: str, array: NDArray[Any]) -> NDArray[np.uint8]:
        """The bytes to pass as an argument such as "b" or "a_scales", from the plain row-major tensor."""
        return shuffle(self._built.plan, argument, array)

    def to_dict(self) -> dict[str, Any]:
        plan, kernel, resources = self._built.plan, self._built.source, self._built.resources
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
            "timing_only": not plan.exact,
            "records_cycles": kernel.timed,
            "size": plan.size and plan.size._asdict(),
            "dtype": plan.dtype,
            "output": plan.output,
            "buffer_bytes": kernel.arguments,
            "layout": layouts(plan),
            "vgprs": resources and resources.vgprs,
            "agprs": resources and resources.agprs,
            "lds_bytes": resources.lds_bytes if resources else self.dynamic_lds,
            "notes": list(self._built.remarks),
            "reduce": self.reduce and self.reduce.to_dict(),
        }

    def blocks(self) -> Sequence[Block]:
        plan, kernel, resources = self._built.plan, self._built.source, self._built.resources
        does = purpose(plan) if plan.exact else "nothing: it is a timing kernel, with the scenario's instruction mix"
        dynamic = f"{self.dynamic_lds:,} bytes of" if self.dynamic_lds else "no"
        rows = [
            ("Kernel", f"{self.kernel}({', '.join(kernel.arguments)}, cycles)"),
            ("Computes", does),
            *((name, text) for name, text in layouts(plan).items() if plan.exact),
            ("Launch", f"{counted(self.grid, 'workgroup')} of {self.block} threads, with {dynamic} dynamic LDS"),
        ]
        if resources:
            uses = f"{resources.vgprs} VGPRs, {resources.agprs} AGPRs, {resources.lds_bytes:,} bytes of LDS, no spills"
            rows.append(("Uses", uses))
        rows += [("Source", str(self.source)), ("Assembly", str(self.assembly)), ("Code object", str(self.code_object))]
        title = f"{self.name} for {kernel.target}, with {self._built.compiled.compiler}"
        return [Facts(rows, title=title), *self._built.remarks, *(self.reduce.blocks() if self.reduce else ())]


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
    stems = [stem, f"{stem}-reduce"] if plan.then else [stem]
    suffixes, binary_suffix = (("hip", "sass", "ptx"), "cubin") if plan.target is NVIDIA else (("hip", "s"), "hsaco")
    texts = [folder / f"{each}.{suffix}" for each in stems for suffix in suffixes]

    def write(contents: Mapping[Path, bytes]) -> None:
        """All of them or none."""
        if not force:
            require_replaceable(contents, texts)
        with ExitStack() as together:
            for path, data in contents.items():
                together.enter_context(replacing(path)).write_bytes(data)

    if not force:  # before the compiler's time is spent
        require_replaceable([*texts, *(folder / f"{each}.{binary_suffix}" for each in stems)], texts)
    rejected: dict[str, str] = {}
    try:
        built = build_kernel(plan, timed=cycles, stem=str(folder / f"{stem}.rejected"), texts=rejected)
    except (CompilerError, ScheduleLostError):
        write({Path(name): stamped(Path(name), text, "//").encode() for name, text in rejected.items()})
        raise
    files: dict[Path, bytes] = {}
    results = []
    for name, kernel in zip(stems, built.kernels, strict=True):
        listing = listing_suffix(kernel.source, kernel.compiled)
        hip, assembly, code_object = (folder / f"{name}.{suffix}" for suffix in ("hip", listing, binary_suffix))
        for path, text in ((hip, kernel.source.text), (assembly, kernel.compiled.assembly)):
            files[path] = stamped(path, text, "//", (code_object, kernel.compiled.binary)).encode()
        files[code_object] = kernel.compiled.binary
        results.append(Build(kernel.plan.name, hip, assembly, code_object, kernel))
    write(files)
    for stale in filter(is_generated, map(Path, rejected)):
        stale.unlink()
    return replace(results[0], reduce=results[1]) if plan.then else results[0]
