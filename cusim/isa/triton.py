"""Triton's compiled kernels, as objects and in its cache. Their assembly lacks the LDS size and the arguments' names.

Nothing here imports Triton.
"""

import re
from collections.abc import Mapping
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Protocol, runtime_checkable

import msgspec
from msgspec import Meta, Struct

from cusim import limits
from cusim.errors import InputError, suggestion
from cusim.files import decode_text, read_bytes, read_text
from cusim.isa.kernel import Kernel

SCRATCH_POINTERS = 2  # the most that Triton appends to a kernel's own arguments
_IR_SUFFIXES = ("ttgir", "ttir", "source")  # the latest first, since a descriptor becomes several arguments
_SIGNATURE = re.compile(r"^\s*tt\.func public @.*", re.MULTILINE)
_PARAMETER = re.compile(r"%([\w.$-]+): ([^%]*)")
_DIVISIBILITY = re.compile(r"tt\.divisibility = (\d+)")
_COMMENT = "; Triton's launch, for cusim: "
_LISTED = 10

_Count = Annotated[int, Meta(ge=0)]


@runtime_checkable
class CompiledTriton(Protocol):
    """What `triton.compile`, a launch or a `warmup` returns, for Triton or Gluon."""

    name: str
    asm: Mapping[str, Any]
    metadata: Any
    src: Any


class TritonLaunch(Struct, frozen=True, omit_defaults=True):
    """What Triton knows of a launch beside the code."""

    lds: _Count | None = None
    names: tuple[str, ...] = ()  # of the arguments that the code takes
    multiples: dict[str, Annotated[int, Meta(ge=1)]] = {}  # what the compiler took a number to be a multiple of
    constants: dict[str, str] = {}  # the parameters that are compiled in, where their names are known

    def named(self, kernel: Kernel) -> Kernel:
        """The kernel with its arguments' names."""
        if not 0 <= sum(not each.hidden for each in kernel.arguments) - len(self.names) <= SCRATCH_POINTERS:
            return kernel
        named = [replace(each, name=name) for each, name in zip(kernel.arguments, self.names, strict=False)]
        return replace(kernel, arguments=(*named, *kernel.arguments[len(named) :]))

    def passed(self, args: Mapping[str | int, Any], file: str) -> dict[str | int, Any]:
        """The numbers that reach the code. One that Triton would have compiled other code for is refused."""
        passed = {}
        for key, value in args.items():
            name = self.names[key] if isinstance(key, int) and 0 <= key < len(self.names) else str(key)
            if name in self.constants:
                if str(value) != self.constants[name]:
                    message = f"was compiled for {name}={self.constants[name]}, not {value}. Compile it for that value"
                    raise InputError(message, file)
            elif isinstance(value, Integral) and int(value) % self.multiples.get(name, 1):
                compiled = f"was compiled for a {name} that is a multiple of {self.multiples[name]}, and {value} is not"
                raise InputError(f"{compiled}. Triton makes other code for that value: compile it so", file)
            elif not getattr(value, "shape", ()):  # where a tensor lies makes no difference
                passed[key] = value
        return passed


class KernelFile(NamedTuple):
    """Assembly or a code object, before it is parsed."""

    path: Path
    data: bytes
    triton: TritonLaunch | None = None

    def text(self) -> str:
        """The assembly. What Triton knows of it goes in a last comment, so that a copy means the same anywhere."""
        text = decode_text(self.data, self.path)
        if self.triton is None or f"\n{_COMMENT}" in text:
            return text
        return text.removesuffix("\n") + f"\n{_COMMENT}{msgspec.json.encode(self.triton).decode()}\n"


class _Target(Struct):
    backend: str
    arch: str | int


class _CacheMetadata(Struct):
    """The JSON file of a folder in the cache."""

    target: _Target
    shared: _Count
    num_warps: int
    num_stages: int = 0


def kernel_file(source: str | Path | CompiledTriton, name: str | None, target: str | None) -> KernelFile:
    """A file, a compiled kernel, or the one kernel in a folder of Triton's cache with this name and target."""
    if isinstance(source, CompiledTriton):
        return _from_object(source)
    path = _only_kernel(Path(source), name, target) if Path(source).is_dir() else Path(source)
    data = read_bytes(path, limits.ASSEMBLY_BYTES)
    return KernelFile(path, data, _from_comment(data, path) or _from_siblings(path))


def cached_kernels(folder: Path) -> list[Path]:
    """The code of each kernel in one folder of the cache, or else in the folders of a whole cache."""
    for prefix in ("", "*/"):
        binaries = (each for suffix in ("hsaco", "cubin") for each in folder.glob(f"{prefix}*.{suffix}"))
        found = {each.with_suffix(""): each for each in binaries if _metadata(each)}
        found |= {each.with_suffix(""): each for each in folder.glob(f"{prefix}*.amdgcn")}
        if found:
            return sorted(found.values(), key=lambda each: (-each.lstat().st_mtime, each))
    return []


def _only_kernel(folder: Path, name: str | None, target: str | None) -> Path:
    if not (found := cached_kernels(folder)):
        raise InputError("is a folder with no compiled kernel", folder)
    if not (found := [each for each in found if each.suffix != ".cubin"]):
        raise InputError("holds kernels for NVIDIA only. Compile for an AMD GPU, as `cusim.rank` does", folder)
    if name and len(found) > 1:
        names = {each.stem for each in found}
        if not (found := [each for each in found if each.stem == name]):
            raise InputError(f"has no kernel '{name}'. {suggestion(name, names)}", folder)
    found = [each for each in found if (known := _metadata(each)) and known.target.arch == target] or found
    if len(found) > 1:
        lines = "".join(f"\n  {each}{_described(each)}" for each in found[:_LISTED])
        raise InputError(f"holds {len(found)} kernels. Give one's path, or --kernel NAME. The newest:{lines}", folder)
    return found[0]


def _described(code: Path) -> str:
    if not (known := _metadata(code)):
        return ""
    return f" ({known.target.arch}, {known.num_warps} waves, {known.num_stages} stages, {known.shared:,} bytes of LDS)"


def _metadata(code: Path) -> _CacheMetadata | None:
    """None unless Triton's JSON file lies beside the code."""
    try:
        return msgspec.json.decode(read_text(code.with_suffix(".json"), limits.TOML_BYTES), type=_CacheMetadata)
    except (InputError, msgspec.DecodeError):
        return None


def _from_siblings(code: Path) -> TritonLaunch | None:
    if code.suffix not in (".amdgcn", ".hsaco"):
        return None
    known = _metadata(code)
    ir = next((path for each in _IR_SUFFIXES if (path := code.with_suffix(f".{each}")).is_file()), None)
    if not (known or ir):
        return None
    return _launch(known.shared if known else None, read_text(ir, limits.ASSEMBLY_BYTES) if ir else "", {})


def _from_comment(data: bytes, path: Path) -> TritonLaunch | None:
    if _COMMENT.encode() not in data.replace(b"\0", b""):  # as UTF-16 has it too
        return None
    _, found, rest = decode_text(data, path).rpartition(f"\n{_COMMENT}")
    try:
        return msgspec.json.decode(rest.partition("\n")[0], type=TritonLaunch) if found else None
    except msgspec.DecodeError as error:
        raise InputError(f"the comment on Triton's launch is damaged: {error}. Delete that line", path) from None


def _from_object(compiled: CompiledTriton) -> KernelFile:
    asm, target = compiled.asm, compiled.metadata.target
    if target.backend != "hip":
        message = f"was compiled for {target.backend}. Compile it for an AMD GPU, as `cusim.rank` does"
        raise InputError(message, compiled.name)
    suffix = "amdgcn" if "amdgcn" in asm else "hsaco"
    file = f"{compiled.name}.{suffix}"
    constants = {
        compiled.src.fn.arg_names[place[0]]: str(getattr(value, "value", value))
        for place, value in getattr(compiled.src, "constants", {}).items()
        if len(place) == 1
    }
    launch = _launch(compiled.metadata.shared, next((asm[each] for each in _IR_SUFFIXES if each in asm), ""), constants)
    data = asm[suffix].encode() if suffix == "amdgcn" else asm[suffix]
    return KernelFile(Path(getattr(compiled, "metadata_group", {}).get(file, file)), data, launch)


def _launch(lds: int | None, ir: str, constants: dict[str, str]) -> TritonLaunch:
    signature = _SIGNATURE.search(ir)
    parameters = dict(_PARAMETER.findall(signature[0] if signature else ""))
    multiples = {
        name: int(found[1])
        for name, kind in parameters.items()
        if not kind.startswith("!") and (found := _DIVISIBILITY.search(kind))
    }
    return TritonLaunch(lds, tuple(parameters), multiples, constants)
