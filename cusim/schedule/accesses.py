"""What each of a plan's instructions touches in one wave, as the engine and the checker take it."""

from collections.abc import Hashable

import numpy as np
from numpy.typing import NDArray

from cusim.machine.occupancy import round_up
from cusim.schedule.plan.index import Index
from cusim.schedule.plan.operations import (
    Await,
    ClearFlags,
    Fetch,
    Load,
    Operation,
    Plan,
    RaiseFlag,
    Read,
    Store,
    Write,
)
from cusim.workload import FLAG_BYTES, Access, Poll
from cusim.workload import Signal as FlagWrite


class PlanAccesses:
    """The table of accesses, each held once."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.lanes = plan.machine.unit.lanes
        self.accesses: list[Access] = []
        self.numbers: dict[Hashable, int] = {}
        self.values: dict[tuple[int, int], tuple[NDArray[np.int32], bytes]] = {}

    def number(self, operation: Operation, wave: int, trip: int, retry: tuple[int, ...]) -> int:
        """The index of an operation's access in a wave, in a given trip. `retry` is the code of a failed poll."""
        key: Hashable
        if isinstance(operation, Read | Write | Fetch):
            key = (
                isinstance(operation, Fetch),
                operation.tile.buffer,
                self._lanes(operation.lds, wave)[1],
                operation.offset,
                operation.registers.width if isinstance(operation, Write) else operation.width,
            )
        elif isinstance(operation, Load):
            key = operation.tile.buffer
        else:
            key = Store if isinstance(operation, Store) else (id(operation), trip, retry)
        if key not in self.numbers:
            self.numbers[key] = len(self.accesses)
            self.accesses.append(self._access(operation, wave, trip, retry))
        return self.numbers[key]

    def _lanes(self, index: Index, wave: int) -> tuple[NDArray[np.int32], bytes]:
        """The value of a formula in a wave, and the same as a key. The plan keeps the formula alive."""
        if (id(index), wave) not in self.values:
            value = index.at(wave, self.lanes)[None]
            self.values[id(index), wave] = (value, value.tobytes())
        return self.values[id(index), wave]

    def _lines(self, access: Fetch | Load, wave: int) -> int:
        """The cache lines that it touches. Rows that are further apart than the bytes taken from each share none."""
        tensor, line = self.plan.tensor(access.tile.buffer), self.plan.machine.memory.line
        pitch = tensor.pitch.value(self.plan.grid.constants)
        row, column = (
            self._lanes(index, wave)[0][0].astype(np.int64) for index in (access.source.row, access.source.column)
        )
        apart = pitch if pitch < tensor.step_bytes else round_up(pitch, line)
        return len(set(((row * apart + column) // line).tolist()))

    def _access(self, operation: Operation, wave: int, trip: int, retry: tuple[int, ...]) -> Access:
        if isinstance(operation, Read | Write):
            width = operation.width if isinstance(operation, Read) else 4 * operation.registers.width
            return Access(self._lanes(operation.lds, wave)[0] + operation.offset, width)
        lane = np.arange(self.lanes, dtype=np.int32)[None]
        match operation:
            case Fetch(_, _, _, width, lds, offset):
                landing, lines = self._lanes(lds, wave)[0] + offset + lane * width, self._lines(operation, wave)
                return Access(landing, width, lines)
            case Load():
                return Access(lines=self._lines(operation, wave))
            case Store(_, _, row):
                return Access(lines=len(set(row.at(wave, self.lanes).tolist())))
            case ClearFlags(_, address, count):
                return Access(np.where(lane < count, address + FLAG_BYTES * lane, -1).astype(np.int32), FLAG_BYTES)
            case RaiseFlag(_, address):
                one_lane = np.where(lane == 0, address, -1).astype(np.int32)
                return Access(one_lane, FLAG_BYTES, signal=FlagWrite(address, "add", 1))
        assert isinstance(operation, Await)
        poll = Poll(operation.address, ">=", operation.value + operation.stride * trip, retry, operation.stride)
        return Access(np.full_like(lane, operation.address), FLAG_BYTES, poll=poll)
