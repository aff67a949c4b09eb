"""What atomics compute, in LDS and in global memory."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from cusim.emulator.execute.memory import Bytes
from cusim.emulator.semantics.floats import larger, smaller
from cusim.emulator.semantics.formats import encode, from_bf16
from cusim.emulator.semantics.registers import Lanes, UnsupportedError
from cusim.isa.instruction import Instruction


def _add_bf16(old: Lanes, data: Lanes) -> Lanes:
    return encode(from_bf16(old.astype(np.uint32)) + from_bf16(data.astype(np.uint32)), "bf16", "gfx950")


def _compare_and_store(old: Lanes, expected: Lanes, new: Lanes) -> Lanes:
    return np.where(old == expected, new, old)


# From the name of an atomic without its family and width: the kind of number, and the new value.
_ATOMICS: dict[str, tuple[str, Callable[..., Any]]] = {
    "add": ("u", np.add),
    "sub": ("u", np.subtract),
    "rsub": ("u", lambda old, data: data - old),
    "and": ("u", np.bitwise_and),
    "or": ("u", np.bitwise_or),
    "xor": ("u", np.bitwise_xor),
    "mskor": ("u", lambda old, mask, bits: old & ~mask | bits),
    "inc": ("u", lambda old, top: np.where(old >= top, 0, old + 1)),
    "dec": ("u", lambda old, top: np.where((old == 0) | (old > top), top, old - 1)),
    "wrap": ("u", lambda old, down, up: np.where(old >= down, old - down, old + up)),
    **dict.fromkeys(("swap", "wrxchg"), ("u", lambda _, new: new)),
    "cmpswap": ("u", lambda old, new, expected: _compare_and_store(old, expected, new)),
    "cmpst": ("u", _compare_and_store),
    "cmpst_f": ("f", _compare_and_store),
    **dict.fromkeys(("umin", "min"), ("u", np.minimum)),
    **dict.fromkeys(("umax", "max"), ("u", np.maximum)),
    **dict.fromkeys(("smin", "min_i"), ("i", np.minimum)),
    **dict.fromkeys(("smax", "max_i"), ("i", np.maximum)),
    "add_f": ("f", np.add),
    "min_f": ("f", smaller),
    "max_f": ("f", larger),
    "pk_add_f16": ("f2", np.add),
    "pk_add_bf16": ("u2", _add_bf16),
}


class Atomic(NamedTuple):
    inputs: int  # values that each lane sends
    apply: Callable[[Bytes, Bytes], Bytes]  # the new bytes, from a row of old ones and a row of sent ones for each lane


def atomic_of(instruction: Instruction) -> Atomic:
    """Raises UnsupportedError."""
    name = re.sub(r"^(ds|\w+_atomic)_|_rtn|(_[bu])?(32|64)$|_x2$", "", instruction.opcode)
    if name not in _ATOMICS:
        raise UnsupportedError("")
    (kind, compute), width = _ATOMICS[name], instruction.width
    dtype = np.dtype(kind if kind[1:] else f"{kind}{width}")

    def apply(old: Bytes, sent: Bytes) -> Any:
        given = (sent[:, at : at + width].view(dtype) for at in range(0, sent.shape[1], width))
        return compute(old.view(dtype), *given).astype(dtype).view(np.uint8)

    return Atomic(2 if name.startswith(("cmp", "mskor", "wrap")) else 1, apply)
