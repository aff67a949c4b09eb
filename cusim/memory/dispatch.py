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
