"""The operands and modifiers that follow an opcode."""

import re
from collections.abc import Iterable
from functools import lru_cache

from cusim.errors import InputError
from cusim.isa.expression import evaluate
from cusim.isa.instruction import AGPR, EXEC, M0, SCC, VCC, VGPR, Operand
from cusim.words import consecutive

SGPRS = 102
TTMP = 108
VCCZ = 251
EXECZ = 252

_FILES = {"s": (0, SGPRS), "v": (VGPR, 256), "a": (AGPR, 256), "acc": (AGPR, 256), "ttmp": (TTMP, 16)}
_PAIRS = {"flat_scratch": 102, "xnack_mask": 104, "vcc": VCC, "exec": EXEC}
_SOURCES = {
    "shared_base": 235,
    "shared_limit": 236,
    "private_base": 237,
    "private_limit": 238,
    "pops_exiting_wave_id": 239,
    "vccz": VCCZ,
    "execz": EXECZ,
    "scc": SCC,
}
_NAMED = {
    "m0": (M0, 1),
    **{name: (first, 2) for name, first in _PAIRS.items()},
    **{f"{name}_lo": (first, 1) for name, first in _PAIRS.items()},
    **{f"{name}_hi": (first + 1, 1) for name, first in _PAIRS.items()},
    **{prefix + name: (number, 1) for name, number in _SOURCES.items() for prefix in ("", "src_")},
}
_FLAGS = frozenset(
    {"offen", "idxen", "lds", "gds", "sc0", "sc1", "nt", "nv", "glc", "slc", "clamp", "row_mirror", "row_half_mirror"}
)
_OLD_FLAGS = {"glc": "sc0", "slc": "nt"}
_MOST_WRAPPERS = 3

_REGISTER = re.compile(r"(s|v|a|acc|ttmp)(?:(\d+)|\[([^:\]]+)(?::([^\]]+))?\])")
_FLOAT = re.compile(r"[-+]?(\d+\.\d*|\.\d+|\d+(?=e))(e[-+]?\d+)?", re.IGNORECASE)
_WRAPPED = re.compile(r"(neg|abs|sext|lit)\((.*)\)")
_WORD = re.compile(r"[-(]*[A-Za-z_.$\"][^\[\]]*|\d+[bf]")
# Spaces inside an expression or around a colon do not separate two operands.
_INNER_SPACE = re.compile(r"\s*(<<|>>|[+*/%&^:])\s*|(?<=[\w)])\s*([-|])\s+(?=[\d(])")
_ITEM = re.compile(r"(?:[^\s,\[(]|\[[^\]]*\]|\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\))+|[^\s,]")
_MODIFIER = re.compile(r"([a-z_]\w*):(.+)")


def split_operands(text: str) -> tuple[list[Operand], dict[str, str]]:
    """What follows the opcode. A modifier whose value is a number has it in decimal."""
    operands: list[Operand] = []
    modifiers: dict[str, str] = {}
    for item in _ITEM.findall(_INNER_SPACE.sub(r"\1\2", text)):
        parsed = _item(item)
        if isinstance(parsed, Operand):
            operands.append(parsed)
        else:
            modifiers[parsed[0]] = parsed[1]
    return operands, modifiers


def is_dpp(modifiers: Iterable[str]) -> bool:
    """Whether an instruction with these modifiers takes its first source from another lane."""
    return any(name.startswith(("row_", "wave_", "quad_perm")) for name in modifiers)


def register_name(number: int) -> str:
    """How one register is written."""
    for name, (first, count) in _FILES.items():
        if first <= number < first + count:
            return f"{name}{number - first}"
    return next((name for name, place in _NAMED.items() if place == (number, 1)), f"register {number}")


def name_registers(numbers: Iterable[int]) -> str:
    """How some registers are written, such as "v[4:7], s2"."""
    names = []
    for run in consecutive(numbers):
        first, last = (_REGISTER.fullmatch(register_name(number)) for number in (run[0], run[-1]))
        if len(run) > 1 and first and last and first[1] == last[1]:
            names.append(f"{first[1]}[{first[2]}:{last[2]}]")
        else:
            names += map(register_name, run)
    return ", ".join(names)


@lru_cache(maxsize=1 << 14)
def _item(text: str) -> Operand | tuple[str, str]:
    if text in _FLAGS:
        return _OLD_FLAGS.get(text, text), ""
    if modifier := _MODIFIER.fullmatch(text):
        value = evaluate(modifier[2])
        return modifier[1], modifier[2].replace(" ", "") if value is None else str(value)
    return operand(text)


def operand(text: str) -> Operand:
    """One operand, with any negation, absolute value or sign extension around it."""
    if (number := _number(text)) is not None:
        return Operand(text, value=number)
    inner, wrappers = text, set()
    for _ in range(_MOST_WRAPPERS):
        if wrapped := _WRAPPED.fullmatch(inner):
            wrapper, inner = wrapped.groups()
        elif inner[:1] == "-" and _number(inner) is None:
            wrapper, inner = "neg", inner[1:]
        elif len(inner) > 2 and inner[0] == inner[-1] == "|":
            wrapper, inner = "abs", inner[1:-1]
        else:
            break
        wrappers.add(wrapper)
    first, count = _registers(inner)
    number = None if count else _number(inner)
    if not count and number is None and not _WORD.fullmatch(inner):
        raise InputError(f"cannot read the operand '{text[:60]}'")
    return Operand(text, first, count, number, "neg" in wrappers, "abs" in wrappers, "sext" in wrappers)


def _number(text: str) -> int | float | None:
    if text[:1].isalpha():
        return None
    return float(text) if _FLOAT.fullmatch(text) else evaluate(text)


def _registers(text: str) -> tuple[int, int]:
    """The first register and the count; (-1, 0) if `text` names none."""
    if text in _NAMED:
        return _NAMED[text]
    if text[:1] == "[" and text[-1] == "]":
        parts = [_registers(part.strip()) for part in text[1:-1].split(",")]
        if parts != [(parts[0][0] + index, 1) for index in range(len(parts))]:
            raise InputError(f"the registers of '{text[:60]}' are not consecutive")
        return parts[0][0], len(parts)
    if not (match := _REGISTER.fullmatch(text)):
        return -1, 0
    base, limit = _FILES[match[1]]
    first = int(match[2][:9]) if match[2] else evaluate(match[3])
    last = evaluate(match[4]) if match[4] else first
    if first is None or last is None:
        raise InputError(f"cannot work out the registers '{text[:60]}'. Is a symbol undefined?")
    if not 0 <= first <= last < limit:
        raise InputError(f"there are no registers '{text[:60]}': they run from {match[1]}0 to {match[1]}{limit - 1}")
    return base + first, last - first + 1
