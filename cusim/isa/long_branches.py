"""Branches beyond the reach of s_branch: s_getpc_b64, some arithmetic on a constant, and s_setpc_b64."""

from collections.abc import Callable, Mapping, Sequence

from cusim.isa.instruction import SCC, Instruction

_LONGEST = 16  # instructions from the s_getpc_b64 to the jump
_DWORD = 1 << 32


def _signed(value: int) -> int:
    return value - _DWORD * (value >> 31)


# From the sources, with SCC last. A result outside a dword is a carry or a borrow.
_ARITHMETIC: dict[str, Callable[..., int]] = {
    "s_mov_b32": lambda a, _: a,
    "s_abs_i32": lambda a, _: abs(_signed(a)),
    "s_add_i32": lambda a, b, _: a + b,
    "s_add_u32": lambda a, b, _: a + b,
    "s_sub_u32": lambda a, b, _: a - b,
    "s_addc_u32": lambda a, b, carry: a + b + carry,
    "s_subb_u32": lambda a, b, borrow: a - b - borrow,
}


def long_branches(code: Sequence[Instruction], branches: Mapping[int, int]) -> dict[int, int]:
    """Where each s_setpc_b64 goes whose address is computed just before it, on the only way to it."""
    by_address = {instruction.address: index for index, instruction in enumerate(code)}
    ways_in: dict[int, list[int]] = {}
    for index, target in branches.items():
        ways_in.setdefault(target, []).append(index)
    found = {}
    for start in (index for index, instruction in enumerate(code) if instruction.opcode == "s_getpc_b64"):
        jump, address = _follow(code, branches, start)
        entered = (source for index in range(start + 1, jump + 1) for source in ways_in.get(index, ()))
        if address in by_address and all(start < source < jump for source in entered):
            found[jump] = by_address[address]
    return found


def _follow(code: Sequence[Instruction], branches: Mapping[int, int], start: int) -> tuple[int, int | None]:
    """The index of the jump and its address; None if anything but this arithmetic comes first."""
    here = code[start].address + code[start].size
    known = dict(zip(code[start].writes, (here % _DWORD, here // _DWORD), strict=False)) | {SCC: 0}
    index = start + 1
    while start < index < min(start + _LONGEST, len(code)):
        opcode, operands = code[index].opcode, code[index].operands
        values = [known.get(each.register) if each.count else each.value for each in operands]
        numbers = [value % _DWORD for value in values[opcode in _ARITHMETIC :] if isinstance(value, int)]
        if opcode == "s_setpc_b64" and numbers and (high := known.get(operands[0].register + 1)) is not None:
            return index, numbers[0] + high * _DWORD
        if opcode in _ARITHMETIC and len(numbers) == len(operands) - 1:
            result = _ARITHMETIC[opcode](*numbers, known[SCC])
            known[operands[0].register] = result % _DWORD
            known[SCC] = int(not 0 <= result < _DWORD) if opcode.endswith("u32") else known[SCC]
        elif opcode == "s_cmp_ge_i32" and len(numbers) == 2:  # Tensile tests the sign of the distance
            known[SCC] = int(_signed(numbers[0]) >= _signed(numbers[1]))
        elif opcode == "s_cbranch_scc1" and code[index - 1].opcode == "s_cmp_ge_i32":
            index = branches[index] - 1 if known[SCC] else index
        elif opcode not in ("s_nop", "s_waitcnt"):
            break
        index += 1
    return start, None
