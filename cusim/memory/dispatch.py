"""Dealing workgroups to dies, and to the places on their units."""

import heapq

import numpy as np
from numpy.typing import NDArray

from cusim.machine.description import Chip

Floats = NDArray[np.float64]


def places_on_a_die(chip: Chip, resident: int) -> int:
    return max(chip.units // chip.dies, 1) * resident


def start_times(durations: Floats, chip: Chip, resident: int) -> Floats:
    """Workgroup n goes to die n mod `dies`, and there takes the first place that comes free."""
    places = places_on_a_die(chip, resident)
    if durations.min() == durations.max():
        return np.arange(len(durations)) // chip.dies // places * durations
    starts = np.zeros(len(durations))
    for die in range(chip.dies):
        free = [0.0] * places
        starts[die :: chip.dies] = [
            heapq.heapreplace(free, free[0] + each) for each in durations[die :: chip.dies].tolist()
        ]
    return starts


def last_to_end(durations: Floats, resident: int, units: int, alone: float) -> float:
    """Of workgroups that all start at once, with workgroup n on unit n mod `units`.

    `durations` are for a unit that stays full. As its workgroups end the rest speed up, and the last takes the share
    `alone` of the time.
    """
    by_unit = -np.sort(-np.pad(durations, (0, resident * units - len(durations))).reshape(resident, units), axis=0)
    with_so_many = -np.diff(by_unit, axis=0, append=0)
    return float((np.linspace(alone, 1, resident) @ with_so_many).max())
