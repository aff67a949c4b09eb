"""LDS bank conflicts."""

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
    rows, lanes = addresses.shape
    phase_of = np.empty(lanes, np.int64)
    for number, group in enumerate(phases):
        phase_of[list(group)] = number
    active = addresses >= 0
    phase = (phase_of + len(phases) * np.arange(rows)[:, None])[active]
    words = (addresses[active] // lds.bank_bytes)[:, None] + np.arange(max(size // lds.bank_bytes, 1))
    distinct = np.unique((phase[:, None] << 32) + words)
    count = len(phases) * rows
    wanted = np.bincount(
        (distinct >> 32) * timing.banks + (distinct & 0xFFFFFFFF) % timing.banks, None, count * timing.banks
    )
    return int(np.maximum(wanted.reshape(count, timing.banks).max(axis=1), 1).sum()), count
