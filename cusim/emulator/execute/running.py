"""A wave that computes results, with the accesses that it has in flight."""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from cusim.emulator.execute.memory import AddressSpace
from cusim.emulator.semantics.registers import LANES, WaveState

Finish = Callable[[], None]  # moves an access's data
Queue = deque[tuple[int, Finish]]  # accesses that finish in order, each with the index of its instruction


class Lateness(NamedTuple):
    """Which accesses finish only when a wait demands it. The others finish as they issue."""

    memory: bool
    lds_reads: bool
    lds_writes: bool


COMPLETIONS = {
    "early": Lateness(False, False, False),
    "late": Lateness(True, True, True),
    "late-reads": Lateness(False, True, False),
    "late-writes": Lateness(True, False, True),
}


class RunningWave(WaveState):
    __slots__ = (
        "at", "executed", "late", "lds", "lds_queue", "memory", "memory_queue", "pc", "scalar_queue", "scratch", "spin",
    )  # fmt: skip

    def __init__(self, memory: AddressSpace, lds: AddressSpace, scratch_bytes: int, late: Lateness, start: int) -> None:
        super().__init__()
        self.memory, self.lds, self.late = memory, lds, late
        self.scratch = Scratch(scratch_bytes)
        self.pc = start  # the next instruction
        self.at = start  # the one that is executing or finishing
        self.executed = 0  # instructions, as of its last stop
        self.memory_queue: Queue = deque()
        self.lds_queue: Queue = deque()
        self.scalar_queue: Queue = deque()
        self.spin: object = None  # its registers at the last back edge of a short loop, to detect a deadlock

    def issue(self, queue: Queue, finish: Finish, late: bool) -> None:
        if late:
            queue.append((self.at, finish))
            return
        if queue:  # an access cannot overtake the earlier ones of its queue
            self.drain(queue, 0)
        finish()

    def drain(self, queue: Queue, left: int) -> None:
        """Finish the oldest accesses until at most `left` remain."""
        at = self.at
        while len(queue) > left:
            self.at, finish = queue.popleft()
            finish()
        self.at = at

    @property
    def queues(self) -> tuple[Queue, ...]:
        return self.lds_queue, self.memory_queue, self.scalar_queue


Transfer = Callable[[RunningWave], None]  # issues one memory instruction


class Scratch(AddressSpace):
    """The lanes' private memory. A lane's addresses count from its entry in `bases`."""

    bases = np.arange(LANES)[:, None] << 32

    def __init__(self, size: int) -> None:
        lanes = range(LANES if size else 1)
        super().__init__({f"lane {lane}'s scratch": (lane << 32, np.full(size, 0xFF, np.uint8)) for lane in lanes})
