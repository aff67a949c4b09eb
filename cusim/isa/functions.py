"""Where each kernel of a listing starts and ends, and which one the user means."""

import re
from bisect import bisect_left
from collections.abc import Sequence
from itertools import pairwise

from cusim.errors import InputError, suggestion
from cusim.isa.expression import evaluate
from cusim.isa.listing import Listing, Statement

KERNEL_ALIGNMENT = 256
CALLS = ("s_swappc_b64", "s_setpc_b64", "s_call_b64")  # the second as a tail call
_NAMES_SHOWN = 12


def find_functions(listing: Listing) -> tuple[dict[str, range], list[range]]:
    """The statements of each kernel, by name, and those of each other function."""
    declared = [
        *listing.descriptors,
        *(kernel.label for kernel in (listing.metadata.kernels if listing.metadata else ())),
    ]
    for name in declared:
        if name not in listing.labels:
            raise InputError(f"describes the kernel '{name}' but has no code for it. Is it cut short?", listing.file)
    names = [name for name in (*declared, *listing.functions) if name in listing.labels]
    if not names or (not listing.functions and listing.statements and listing.statements[0].address >= 0):
        names += _undeclared_functions(listing)
    if not names:
        return {"": range(len(listing.statements))}, []
    starts = sorted({listing.labels[name] for name in names} | {len(listing.statements)})
    ends = dict(pairwise(starts))
    spans = {name: range(listing.labels[name], ends.get(listing.labels[name], 0)) for name in names}
    ending = [
        name for name in spans if any(_has_opcode(listing.statements[index], "s_endpgm") for index in spans[name])
    ]
    kernels = {name: spans[name] for name in declared or ending or spans}
    return kernels, list(dict.fromkeys(span for span in spans.values() if span not in kernels.values()))


def choose_kernel(names: Sequence[str], wanted: str | None, file: object) -> str:
    """The kernel with this name, or with this plain name inside a mangled one, or the only one that contains it."""
    if not names:
        raise InputError("holds no kernel", file)
    matches = list(names)
    if wanted is not None:
        matches = (
            [name for name in names if name == wanted]
            or [name for name in names if re.search(rf"(?<!\d){len(wanted)}{re.escape(wanted)}", name)]
            or [name for name in names if wanted in name]
        )
        if not matches:
            hint = suggestion(wanted, names[: _NAMES_SHOWN * 4]) if any(names) else "Its code has no name."
            raise InputError(f"has no kernel '{wanted}'. {hint}", file)
    if len(matches) > 1:
        shown = ", ".join(matches[:_NAMES_SHOWN]) + (", ..." if len(matches) > _NAMES_SHOWN else "")
        which = "" if wanted is None else f" that match '{wanted}'"
        raise InputError(f"holds {len(matches)} kernels{which}. Pick one with --kernel: {shown}", file)
    return matches[0]


def branch_destination(address: int, operand: int) -> int:
    """Where the branch at `address` goes. Its operand is a signed 16-bit count of dwords from the next instruction."""
    return address + 4 + 4 * ((operand + 0x8000 & 0xFFFF) - 0x8000)


def is_padding(statement: Statement) -> bool:
    """Whether it can be filler between functions."""
    return statement.text[0] == "." or statement.text in ("s_nop 0", "s_code_end", "v_cndmask_b32_e32 v0, s0, v0, vcc")


def _is_misaligned(statement: Statement) -> bool:
    return statement.address >= 0 and statement.address % KERNEL_ALIGNMENT != 0


def _has_opcode(statement: Statement, *opcodes: str) -> bool:
    return statement.text.lower().startswith(opcodes)


def _undeclared_functions(listing: Listing) -> list[str]:
    """The labels that nothing jumps to or runs into, provided that the code starts with one."""
    statements = listing.statements
    jumps = [statement for statement in statements if _has_opcode(statement, "s_branch", "s_cbranch")]
    named = {statement.text.split()[-1] for statement in jumps}
    addresses = {
        branch_destination(each.address, int(each.word, 16) if each.word else evaluate(each.text.split()[-1]) or 0)
        for each in jumps
        if each.address >= 0
    }
    # A kernel starts at an aligned address, so a label elsewhere that an s_endpgm follows is inside one.
    aligned = sorted(
        at for at in listing.labels.values() if at < len(statements) and not _is_misaligned(statements[at])
    )
    ends = [at for at, statement in enumerate(statements) if _has_opcode(statement, "s_endpgm")]

    def first_from(places: list[int], index: int) -> int:
        return places[at] if (at := bisect_left(places, index)) < len(places) else len(statements)

    found: dict[str, int] = {}
    for name, index in listing.labels.items():
        if name in named or name.startswith(".L") or index == len(statements) or statements[index].address in addresses:
            continue
        before = next((statements[at] for at in range(index - 1, -1, -1) if not is_padding(statements[at])), None)
        is_inside = first_from(ends, index) < first_from(aligned, index) or (
            _is_misaligned(statements[index]) and name.startswith("label")
        )
        if before is None:
            found[name] = -1
        elif _has_opcode(before, "s_endpgm", "s_setpc", "s_branch") and not is_inside:
            found[name] = index
    return list(found) if -1 in found.values() else []
