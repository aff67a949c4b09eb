"""How far each wave is sure to have come when another passes a barrier or a spin on a flag."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cusim.checker.pending import CheckedPath
from cusim.checker.unroll import FlagStep
from cusim.workload import POLL_TESTS


@dataclass(frozen=True, slots=True, eq=False)
class WaveOrder:
    """For each point of one wave, how far every other wave must have come."""

    meetings: NDArray[np.intp]  # the positions of its barriers and flag steps
    # [meetings passed, wave]: the position of the last barrier or flag write that the other wave must have reached;
    # one more than its path's length once it must have ended, and 0 if nothing is known.
    reached: NDArray[np.int64]
    stuck: int | None = None  # the position of the meeting that it can never pass

    def at(self, positions: NDArray[np.intp]) -> NDArray[np.int64]:
        """The rows of `reached` that hold at these positions."""
        return self.reached[np.searchsorted(self.meetings, positions)]


def order_waves(paths: Sequence[CheckedPath], flags: Sequence[Sequence[FlagStep]]) -> list[WaveOrder]:
    """The order that holds at any timing."""
    if any(step.operation in POLL_TESTS for steps in flags for step in steps):
        return _order_with_flags(paths, flags)
    # Barriers pair by round, whatever their address, and a wave that has ended takes no further part.
    reached = np.zeros((max(len(path.barriers) for path in paths) + 1, len(paths)), np.int64)
    for wave, path in enumerate(paths):
        reached[1:, wave] = len(path.steps) + 1
        reached[1 : len(path.barriers) + 1, wave] = path.barriers
    return [WaveOrder(path.barriers, reached) for path in paths]


def _order_with_flags(paths: Sequence[CheckedPath], flags: Sequence[Sequence[FlagStep]]) -> list[WaveOrder]:
    """Hold one wave back and let all others run as far as they can: what they cannot pass must come after it."""
    programs = [
        [
            *sorted([*steps, *(FlagStep(position, 0, "barrier", 0) for position in path.barriers.tolist())]),
            FlagStep(len(path.steps) + 1, 0, "end", 0),
        ]
        for path, steps in zip(paths, flags, strict=True)
    ]
    reached = [np.zeros((len(program) + 1, len(paths)), np.int64) for program in programs]
    for held, program in enumerate(programs):
        run = _Run(programs, held)
        run.release(0)
        for count, step in enumerate(program, 1):
            if step.operation not in POLL_TESTS:
                before = list(run.passed)
                run.release(count)
                for wave, passed in enumerate(before):
                    if run.passed[wave] > passed:
                        reached[wave][passed + 1 :, held] = step.position
    return [
        WaveOrder(
            np.array([step.position for step in program]),
            rows,
            program[passed].position if passed < len(program) else None,
        )
        for program, rows, passed in zip(programs, reached, run.passed, strict=True)
    ]


class _Run:
    """The barriers and flag steps of a workgroup, each executed as early as it can be."""

    def __init__(self, programs: Sequence[Sequence[FlagStep]], held: int) -> None:
        self.programs = programs
        self.held = held
        self.passed = [0] * len(programs)
        self.live = len(programs)
        self.arrived: set[int] = set()
        # A spin may see any value that the flag has had since the last one that its wave knows of. So each flag keeps
        # its values, each with what its writer knew, and each wave the index of the value it knows for each flag.
        self.values: dict[int, list[tuple[int, dict[int, int]]]] = defaultdict(lambda: [(0, {})])
        self.known: list[dict[int, int]] = [{} for _ in programs]
        self.spinning: dict[int, set[int]] = defaultdict(set)
        self.ready = list(range(len(programs)))

    def release(self, allowed: int) -> None:
        """Let the held wave make its first `allowed` steps, and the others all that they can."""
        self.ready.append(self.held)
        while self.ready:
            wave = self.ready.pop()
            limit = allowed if wave == self.held else len(self.programs[wave])
            while self.passed[wave] < limit and wave not in self.arrived and self._step(wave):
                pass

    def _step(self, wave: int) -> bool:
        _, address, operation, value, _ = self.programs[wave][self.passed[wave]]
        if operation in ("barrier", "end"):
            self._arrive(wave, ending=operation == "end")
            return False
        values, known = self.values[address], self.known[wave]
        if operation in POLL_TESTS:
            holds = POLL_TESTS[operation]
            seen = next((at for at in range(known.get(address, 0), len(values)) if holds(values[at][0], value)), None)
            if seen is None:
                known[address] = len(values) - 1
                self.spinning[address].add(wave)
                return False
            known.update({flag: at for flag, at in values[seen][1].items() if at > known.get(flag, 0)})
        else:
            known[address] = len(values)
            values.append((value + values[-1][0] * (operation == "add"), dict(known)))
            self.ready += self.spinning.pop(address, ())
        self.passed[wave] += 1
        return True

    def _arrive(self, wave: int, *, ending: bool) -> None:
        if ending:
            self.passed[wave] += 1
            self.live -= 1
        else:
            self.arrived.add(wave)
        if len(self.arrived) == self.live:
            for other in self.arrived:
                self.passed[other] += 1
                self.known[other] = {flag: len(values) - 1 for flag, values in self.values.items()}
            self.ready += self.arrived
            self.arrived = set()
