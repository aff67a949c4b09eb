"""What each wait and barrier costs."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from cusim.analysis.idle import Cause, Idle
from cusim.analysis.profile import Profile
from cusim.isa.instruction import Instruction, Kind
from cusim.timeline import State

_WAITING = [Cause.MEMORY_WAIT, Cause.LDS_WAIT, Cause.SCALAR_WAIT, Cause.BARRIER, Cause.FLAG]


class WaitCost(Struct, frozen=True):
    """A wave can wait long and cost nothing, if another keeps the matrix pipe busy meanwhile."""

    instruction: int  # index into the code
    cycles: float  # that a wave stands there in each iteration
    reason: State | None
    idle: float | None  # the share of the matrix pipes' time that is idle because of it


def wait_costs(code: Sequence[Instruction], profile: Profile, idle: Idle | None) -> tuple[WaitCost, ...]:
    """Every wait and barrier in `profile`, in the order of the code."""
    stalled = profile.stalled
    return tuple(
        WaitCost(
            number,
            float(stalled[number]),
            profile.reason(number),
            float(idle.loop[_WAITING, number].sum()) if idle else None,
        )
        for number in np.flatnonzero(profile.hits).tolist()
        if code[number].kind in (Kind.WAIT, Kind.BARRIER)
    )
