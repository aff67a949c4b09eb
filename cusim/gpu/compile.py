"""Compiling kernel source: with ROCm's or plain clang for AMD, and with nvcc for NVIDIA."""

import os
import re
import shutil
import sysconfig
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from cusim.errors import CusimError, MissingToolError
from cusim.isa.llvm import installed_tools, run_tool
from cusim.isa.opcodes import is_nvidia
from cusim.schedule.generate.source import CLANG_FLAGS, NVCC_FLAGS

OLDEST_CLANG = 20
_SECONDS = 600
_MESSAGE_LINES = 40
_THREAD_BOUND = re.compile(r"^( +)\.max_flat_workgroup_size: +(\d+)$", re.MULTILINE)
_INSTALL = (
    f"Install ROCm or clang {OLDEST_CLANG} or later with its linker (apt install clang-22 lld-22 llvm-22), "
    "or set CUSIM_LLVM to the folder that holds them."
)


class CompilerError(CusimError):
    """The compiler ran and refused the source. The message holds what it said."""

    exit_code = 1


@dataclass(frozen=True, slots=True)
class Compiled:
    """Assembly and a code object. For NVIDIA they are SASS, or PTX where nvdisasm is absent, and a cubin."""

    assembly: str
    binary: bytes
    compiler: str  # its name and version


def compile_kernel(
    text: str, target: str, name: str = "kernel", *, exact_block: bool = False, flags: Sequence[str] = ()
) -> Compiled:
    """Compile self-contained source for gfx942, gfx950 or sm_90. Messages call the file `name`.hip.

    With `exact_block`, an AMD kernel's metadata says that it needs just as many threads as its launch bounds allow.
    `flags` are for clang.
    """
    with tempfile.TemporaryDirectory(prefix="cusim-") as folder:
        source = Path(folder, f"{name}.hip")
        source.write_text(text, encoding="utf-8")
        return _with_nvcc(source, target) if is_nvidia(target) else _with_clang(source, target, exact_block, flags)


def find_clang(target: str) -> tuple[str, str]:
    """The path and version of the preferred clang that can compile for `target`."""
    unfit = []
    for clang in installed_tools("clang"):
        version, targets = _describe_clang(clang)
        major = re.search(r"clang version (\d+)", version)
        if target in targets and major and (int(major[1]) >= OLDEST_CLANG or version.startswith("AMD")):
            return clang, version
        unfit.append(f"{clang} ({version})")
    found = f" Too old, or without the AMDGPU back end: {', '.join(unfit)}." if unfit else ""
    raise MissingToolError(f"no compiler for {target} was found.{found} {_INSTALL}")


def find_cuda_tool(name: str) -> str | None:
    """A program of the CUDA toolkit, from `$CUDA_HOME`, the PATH, /usr/local/cuda or NVIDIA's Python packages."""
    home = os.environ.get("CUDA_HOME") or os.environ.get("CUDA_PATH")
    packages = Path(sysconfig.get_path("purelib"), "nvidia").glob("*/bin")
    folders = [*([Path(home, "bin")] if home else []), *os.get_exec_path(), "/usr/local/cuda/bin", *sorted(packages)]
    return shutil.which(name, path=os.pathsep.join(map(str, folders)))


@cache
def _describe_clang(clang: str) -> tuple[str, frozenset[str]]:
    result = run_tool([clang, "--target=amdgcn-amd-amdhsa", "-nogpulib", "--print-supported-cpus"], 60)
    output = result.stdout + result.stderr
    version = re.search(r"^.*clang version \S+", output, re.MULTILINE)
    return version[0] if version else "unknown version", frozenset(re.findall(r"\bgfx\w+", output))


def _with_clang(source: Path, target: str, exact_block: bool, flags: Sequence[str]) -> Compiled:
    clang, version = find_clang(target)
    assembly, binary = source.with_suffix(".s"), source.with_suffix(".hsaco")
    # A fixed unit id keeps the scratch folder's name out of the output, so that the same source gives the same bytes.
    _run([clang, *CLANG_FLAGS, *flags, f"--offload-arch={target}", "-cuid=cusim", "-S"], source, assembly)
    text = assembly.read_text(encoding="utf-8", errors="replace")
    if exact_block:  # HIP has no attribute for this, and a bound of 1024 threads cannot be told from no bound
        text = _THREAD_BOUND.sub(r"\g<0>\n\1.reqd_workgroup_size:\n\1  - \2\n\1  - 1\n\1  - 1", text)
        assembly.write_text(text, encoding="utf-8")
    # The code object is made from that assembly, so what is checked is what is launched.
    _run([clang, "--target=amdgcn-amd-amdhsa", f"-mcpu={target}", "-nogpulib"], assembly, binary)
    return Compiled(text, binary.read_bytes(), version)


def _with_nvcc(source: Path, target: str) -> Compiled:
    nvcc = find_cuda_tool("nvcc")
    if nvcc is None:
        raise MissingToolError(f"nvcc is needed to compile for {target}. Install the CUDA toolkit, or set CUDA_HOME.")
    command = [nvcc, *NVCC_FLAGS, f"-arch={target}"]
    binary = source.with_suffix(".cubin")
    _run([*command, "-cubin"], source, binary)
    disassembler = find_cuda_tool("nvdisasm")
    listing = run_tool([disassembler, "-c", str(binary)], _SECONDS) if disassembler else None
    if listing is not None and listing.returncode == 0:
        assembly = listing.stdout
    else:
        _run([*command, "-ptx"], source, source.with_suffix(".ptx"))
        assembly = source.with_suffix(".ptx").read_text(encoding="utf-8", errors="replace")
    release = re.search(r"\bV(\d\S*)", run_tool([nvcc, "--version"], 60).stdout)
    return Compiled(assembly, binary.read_bytes(), f"nvcc {release[1] if release else 'unknown version'}")


def _run(command: Sequence[str], source: Path, output: Path) -> None:
    result = run_tool([*command, str(source), "-o", str(output)], _SECONDS)
    if result.returncode == 0 and output.is_file():
        return
    said = (result.stderr + result.stdout).replace(f"{source.parent}{os.sep}", "").strip().splitlines()
    if any("unable to execute command" in line and "lld" in line for line in said):
        raise MissingToolError(f"{command[0]} cannot find its linker, ld.lld. {_INSTALL}")
    if len(said) > _MESSAGE_LINES:
        said[_MESSAGE_LINES:] = [f"... and {len(said) - _MESSAGE_LINES} more lines"]
    heading = f"compiler error: {command[0]} failed on {source.name} with exit status {result.returncode}"
    raise CompilerError("\n".join([heading, *said]))
