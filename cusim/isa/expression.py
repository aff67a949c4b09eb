"""Integer expressions as the assembler reads them."""

import operator
import re
from collections.abc import Callable, Mapping

_TOKEN = re.compile(r"\s*([\w.$@]+|<<|>>|<=|>=|==|!=|&&|\|\||\S)")
_PLAIN = re.compile(r" *(0x[0-9a-fA-F]{1,16}|[1-9][0-9]{0,17}|0)")
_MASK = (1 << 64) - 1
_DEEPEST = 50


def _divide(left: int, right: int) -> int:
    return abs(left) // abs(right) * (1 if (left < 0) == (right < 0) else -1)


# The GNU assembler's precedence, which is not C's: | & ^ bind tighter than + -, and shifts as tight as *.
_BINARY: dict[str, tuple[int, Callable[[int, int], int]]] = {
    "||": (1, lambda left, right: int(bool(left or right))),
    "&&": (2, lambda left, right: int(bool(left and right))),
    "==": (3, lambda left, right: -(left == right)),
    "!=": (3, lambda left, right: -(left != right)),
    "<": (3, lambda left, right: -(left < right)),
    "<=": (3, lambda left, right: -(left <= right)),
    ">": (3, lambda left, right: -(left > right)),
    ">=": (3, lambda left, right: -(left >= right)),
    "+": (4, operator.add),
    "-": (4, operator.sub),
    "|": (5, operator.or_),
    "&": (5, operator.and_),
    "^": (5, operator.xor),
    "*": (6, operator.mul),
    "/": (6, _divide),
    "%": (6, lambda left, right: left - right * _divide(left, right)),
    "<<": (6, lambda left, right: left << (right & 63)),
    ">>": (6, lambda left, right: (left & _MASK) >> (right & 63)),
}
_UNARY: dict[str, Callable[[int], int]] = {
    "-": operator.neg,
    "+": operator.pos,
    "~": operator.invert,
    "!": lambda value: int(not value),
}


def evaluate(text: str, symbols: Mapping[str, int] | None = None) -> int | None:
    """The value of an expression, or None if it is malformed or names a symbol that is not in `symbols`."""
    if _PLAIN.fullmatch(text):
        return int(text, 0)
    tokens = _TOKEN.findall(text)[::-1]
    try:
        value = _binary(tokens, symbols or {}, 1, 0)
    except (ValueError, IndexError, ZeroDivisionError):
        return None
    return None if tokens else value


def _binary(tokens: list[str], symbols: Mapping[str, int], weakest: int, depth: int) -> int:
    value = _primary(tokens, symbols, depth)
    while tokens and tokens[-1] in _BINARY and _BINARY[tokens[-1]][0] >= weakest:
        strength, apply = _BINARY[tokens.pop()]
        value = apply(value, _binary(tokens, symbols, strength + 1, depth))
        value = (value + (1 << 63) & _MASK) - (1 << 63)
    return value


def _primary(tokens: list[str], symbols: Mapping[str, int], depth: int) -> int:
    token = tokens.pop()
    if depth > _DEEPEST:
        raise ValueError(token)
    if token in _UNARY:
        return _UNARY[token](_primary(tokens, symbols, depth + 1))
    if token == "(":
        value = _binary(tokens, symbols, 1, depth + 1)
        if tokens.pop() != ")":
            raise ValueError(token)
        return value
    if token in symbols:
        return symbols[token]
    value = int(token, 8) if token.isdigit() and token[0] == "0" else int(token, 0)
    if value > _MASK:
        raise ValueError(token)
    return value
