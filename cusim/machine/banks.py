"""LDS bank conflicts."""

from collections import Counter
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from cusim.errors import InputError
from cusim.machine.description import Lds, LdsForm


def lds_form(lds: Lds, form: str) -> LdsForm:
    """The timing of an LDS instruction's form."""
    if form not in lds.forms:
        raise InputError(f"the machine file has no timing for {form}. Add a table [lds.forms.{form}].")
    return lds.forms[form]


def bank_cycles(lds: Lds, form: str, addresses: NDArray[np.int32] | None, size: int) -> tuple[int, int]:
    """The cycles that an access holds the banks, and the cycles that it would without conflicts.

    A phase lasts as many cycles as the most distinct words that its lanes want from one bank. `addresses` is as
    Access.lds; if they are unknown, no conflict is charged.
    """
    timing = lds_form(lds, form)
    phases = lds.phases[timing.phases]
    if addresses is None:
        return len(phases) * timing.addresses, len(phases) * timing.addresses
    # Moving all lanes by whole words changes no conflict, and a kernel has few patterns but many offsets.
    active = addresses >= 0
    words = addresses // lds.bank_bytes
    words = np.where(active, words - words[active].min(initial=np.iinfo(np.int32).max), -1).astype(np.int32)
    count = len(phases) * len(addresses)
    if lds.misaligned and size > lds.bank_bytes and (addresses[active] % (1 << (size - 1).bit_length())).any():
        return lds.misaligned * len(addresses), count
    return _cycles(words.tobytes(), max(size // lds.bank_bytes, 1), timing.banks, phases), count


@lru_cache(maxsize=4096)
def _cycles(pattern: bytes, width: int, banks: int, phases: tuple[tuple[int, ...], ...]) -> int:
    words = np.frombuffer(pattern, np.int32).reshape(-1, sum(map(len, phases))).tolist()
    cycles = 0
    for row in words:
        for lanes in phases:
            wanted = {row[lane] + word for lane in lanes if row[lane] >= 0 for word in range(width)}
            cycles += max(Counter(word % banks for word in wanted).values(), default=1)
    return cycles
