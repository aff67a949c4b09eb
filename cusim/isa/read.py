"""Reading a kernel from assembly, a disassembly or a code object."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from cusim import limits
from cusim.errors import InputError
from cusim.files import decode_text, read_bytes
from cusim.isa.decode import targets_with
from cusim.isa.functions import CALLS, KERNEL_ALIGNMENT, choose_kernel, find_functions
from cusim.isa.instruction import Instruction, Kind
from cusim.isa.kernel import Kernel
from cusim.isa.layout import Layout
from cusim.isa.listing import Listing, parse_listing, target_name
from cusim.isa.opcodes import TARGETS, require_target
from cusim.isa.resources import with_resources

_BINARY_MARKS = (b"\x7fELF", b"__CLANG_OFFLOAD_BUNDLE__", b"CCOB")
_BUNDLE_PART = re.compile(
    r"^\S+ __CLANG_OFFLOAD_BUNDLE____START__ (\S+)$.*?(?:^\S+ __CLANG_OFFLOAD_BUNDLE____END__ |\Z)",
    re.MULTILINE | re.DOTALL,
)
_RETURN_ADDRESS = (30, 31)
_COMPILE = "Compile it with -S --cuda-device-only, or take Triton's asm['amdgcn']."
_OTHER_LANGUAGES = (
    (r"^[ \t]*(\.version \d|\.target\s+sm_|\.headerflags)", "is NVIDIA code. cusim reads AMD assembly only."),
    (r"^(target triple = |define .*@|; ModuleID|module (attributes )?\{)", f"is compiler IR, not assembly. {_COMPILE}"),
    (
        r'^(#include\s*[<"]|import \w|from \S+ import |extern "C"|template\s*<|[^;/\n]*__global__)',
        f"is source code, not assembly. {_COMPILE}",
    ),
    (r"^[ \t]*(push|mov|ret)q\b", f"is the host's assembly, not the GPU's. {_COMPILE}"),
)


def read_kernel(
    path: Path | str, *, kernel: str | None = None, target: str | None = None, unknown_cost: int | None = None
) -> Kernel:
    """The kernel in a file; `kernel` picks one of several.

    `target` is the one that the user asked for: it is an error for the file to name another. An unknown opcode is an
    error too, unless `unknown_cost` gives its cost in cycles.
    """
    path = Path(path)
    return decode_kernel(read_bytes(path, limits.ASSEMBLY_BYTES), path, kernel, target, unknown_cost)


def decode_kernel(data: bytes, path: Path, kernel: str | None, target: str | None, unknown_cost: int | None) -> Kernel:
    """As `read_kernel`, for a file's content."""
    if not is_binary(data):
        return parse_kernel(
            decode_text(data, path), file=str(path), kernel=kernel, target=target, unknown_cost=unknown_cost
        )

    from cusim.isa.codeobject import disassemble

    listing, name = disassemble(data, str(path), kernel, target)
    return _kernel(listing, name, target, unknown_cost)


def parse_kernel(
    text: str, *, file: str = "", kernel: str | None = None, target: str | None = None, unknown_cost: int | None = None
) -> Kernel:
    """As `read_kernel`, for text."""
    file = file or "<text>"
    if not text.strip():
        raise InputError("is empty", file)
    text = _device_part(text, file, target)
    try:
        return _kernel(parse_listing(text, file), kernel, target, unknown_cost)
    except InputError:
        for pattern, message in _OTHER_LANGUAGES:
            if ".amdgcn_target" not in text and re.search(pattern, text, re.MULTILINE):
                raise InputError(message, file) from None
        raise


def parse_kernels(text: str, file: str) -> dict[str, Kernel]:
    """Every kernel of a compiler's assembly, by its name."""
    listing = parse_listing(text, file)
    return {name: _kernel(listing, name, None, None) for name in find_functions(listing)[0]}


def is_binary(data: bytes) -> bool:
    """Whether a file's content is an ELF file or an offload bundle."""
    return data.startswith(_BINARY_MARKS)


def _device_part(text: str, file: str, target: str | None) -> str:
    """The GPU's part of a file that bundles the assembly of host and GPUs, with its line numbers kept."""
    if "__CLANG_OFFLOAD_BUNDLE____START__" not in text:
        return text
    parts = {target_name(part[1]): part for part in _BUNDLE_PART.finditer(text) if target_name(part[1])}
    if not parts:
        raise InputError(f"is a bundle with no AMD GPU code. {_COMPILE}", file)
    part = parts[require_target(list(parts), target, file)]
    return "\n" * text.count("\n", 0, part.start()) + re.sub(r"(?m)^\S+ __CLANG_OFFLOAD_BUNDLE__.*", "", part[0])


def _kernel(listing: Listing, wanted: str | None, target: str | None, unknown_cost: int | None) -> Kernel:
    if listing.target:
        require_target([listing.target], target, listing.file)
    kernels, others = find_functions(listing)
    name = choose_kernel(list(kernels), wanted, listing.file)
    target, assumptions = _target(listing, kernels[name], target)

    layout = Layout(listing, target, unknown_cost)
    layout.add(kernels[name])
    fragment = not listing.whole and not any(instruction.kind == Kind.END for instruction in layout.code)
    _require_code(layout.code, name, listing)
    own = len(layout.code)
    if any(instruction.opcode in CALLS for instruction in layout.code):
        for span in others:
            layout.add(span)
        layout.resolve_labels()
    branches = layout.branches(fragment)
    returns = [] if name in listing.descriptors else _returns(layout.code[:own])
    branches |= dict.fromkeys(returns, len(layout.code))

    assumptions += layout.assumptions
    if unknown := sorted({instruction.opcode for instruction in layout.code if instruction.kind == Kind.OPAQUE}):
        assumptions.append(f"Unknown opcodes cost {unknown_cost} cycles each, as stated: {', '.join(unknown)}.")
    bare = Kernel(
        name or Path(listing.file).stem,
        target,
        tuple(layout.code),
        branches,
        fragment=fragment and not returns,
        bare=not listing.whole,
        file=listing.file,
        assumptions=tuple(assumptions),
    )
    described = next(
        (each for each in (listing.metadata.kernels if listing.metadata else ()) if each.label == name), None
    )
    kernel = with_resources(bare, listing.descriptors.get(name), described, is_function=bool(returns))
    if kernel.entry.preload_length:
        # Firmware that preloads arguments starts the wave past the header that would load them.
        after = layout.code[0].address + KERNEL_ALIGNMENT
        start = next((index for index, instruction in enumerate(layout.code) if instruction.address == after), 0)
        kernel = replace(kernel, entry=replace(kernel.entry, start=start if _is_header(layout.code[:start]) else 0))
    return kernel


def _returns(code: Sequence[Instruction]) -> list[int]:
    """Where a plain function goes back to its caller, whose address is in s[30:31]. A kernel has no such place."""
    if any(instruction.kind is Kind.END for instruction in code):
        return []
    return [at for at, each in enumerate(code) if each.opcode == "s_setpc_b64" and each.reads == _RETURN_ADDRESS]


def _is_header(code: Sequence[Instruction]) -> bool:
    """Whether this only loads arguments or traps, and pads."""
    allowed = (Kind.SMEM, Kind.WAIT, Kind.NOP, Kind.BRANCH, Kind.END)
    return all(instruction.kind in allowed or instruction.opcode == "s_trap" for instruction in code)


def _target(listing: Listing, span: range, wanted: str | None) -> tuple[str, list[str]]:
    """The target, and what was assumed in choosing it."""
    if wanted is not None and wanted not in TARGETS:
        message = f"is AMD assembly, but the GPU is a {wanted}. Give an AMD GPU with --gpu, or leave it out."
        raise InputError(message, listing.file)
    if known := listing.target or wanted:
        return known, []
    mnemonics = {listing.statements[index].text.split(None, 1)[0] for index in span}
    exclusive = {targets[0] for mnemonic in mnemonics if len(targets := targets_with(mnemonic)) == 1}
    if len(exclusive) == 1:
        return exclusive.pop(), []
    return TARGETS[-1], [f"The file names no target, so it is read as {TARGETS[-1]}. --gpu chooses another."]


def _require_code(code: Sequence[Instruction], name: str, listing: Listing) -> None:
    if not code and not listing.whole:
        raise InputError("holds no instructions", listing.file)
    if code and all(instruction.kind == Kind.OPAQUE for instruction in code):
        raise InputError("holds no instruction that cusim knows. Is it AMD GPU assembly?", listing.file)
    ends = bool(code) and (code[-1].kind == Kind.END or code[-1].opcode in ("s_branch", "s_setpc_b64", "s_trap"))
    if listing.whole and not ends:
        what = f"the kernel '{name}'" if name else "the code"
        line = code[-1].line if code else None
        raise InputError(f"{what} stops without an s_endpgm. Is the file cut short?", listing.file, line)
