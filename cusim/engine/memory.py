"""The vector memory pipe: a queue, the address unit, the bytes in flight, and the way back from L2."""

from collections import deque

from cusim.engine.gate import Gate
from cusim.engine.operations import PricedStep
from cusim.engine.usage import Usage
from cusim.machine.description import Machine
from cusim.memory.levels import levels
from cusim.workload import ChipLoad


class MemoryPipe:
    """Serves the whole unit in order, so one slow miss holds up all that follow it."""

    def __init__(self, machine: Machine, setting: str | int, load: ChipLoad | None, seed: int) -> None:
        memory = machine.memory
        self.gate = Gate(machine.issue.period, memory.queue)
        self.address = Usage()
        self.path = Usage()
        self._levels = levels(machine, setting, load, seed)
        self.random = self._levels.random
        self._period, self._most_bytes = machine.issue.period, memory.in_flight
        self._wake, self._idle_after = memory.wake, memory.idle_after
        self._l1_latency, self._scalar_latency = memory.l1_latency, memory.scalar_latency
        self._in_flight: deque[tuple[int, int]] = deque()  # arrival, bytes
        self._bytes = 0
        self._returned = 0
        self._scalar_lines: dict[int, int] = {}  # when each scalar load's line arrives
        self._active = -memory.idle_after - 1

    def ask(self, simd: int, now: int) -> int:
        """`now` if the pipe takes an instruction from this SIMD, or else the turn in which to ask again."""
        if self._wake and now > self._active + self._idle_after:
            self._active = self.gate.free = now + self._wake
        return self.gate.ask(simd, now, now, self._period)

    def serve(self, operation: PricedStep, now: int, wave: int) -> int:
        """Accept an instruction now, and return when it completes."""
        request = operation.request
        size = 0 if request is None or request.posted else request.size
        self.gate.free = now + self._period
        start = max(now, self.address.free)
        in_flight = self._in_flight
        while in_flight and (in_flight[0][0] <= start or self._bytes + size > self._most_bytes):
            arrival, freed = in_flight.popleft()
            start, self._bytes = max(start, arrival), self._bytes - freed
        self._active = self.address.book(start, operation.address, wave)
        self.gate.enqueue(start)
        arrival = start + self._l1_latency
        if request is not None and request.posted:
            return self._active + self._levels.latency(start, request)
        if request is not None:
            cycles, latency = self._levels.cycles_on_path(request), self._levels.latency(start, request)
            arrival = self.path.book(max(start + latency - cycles, start), cycles, wave)
        self._returned = arrival = max(arrival, self._returned + 1)
        in_flight.append((arrival, size))
        self._bytes += size
        return arrival

    def serve_scalar(self, operation: PricedStep, now: int) -> int:
        """When a scalar load completes. It misses the scalar cache at its first execution, or always with `glc`."""
        if operation.instruction.opcode in ("s_memtime", "s_memrealtime"):  # these read a clock, and no cache
            return now + self._scalar_latency
        coherent = "glc" in operation.instruction.modifiers
        if coherent or operation.index not in self._scalar_lines:
            self._scalar_lines[operation.index] = now + self._levels.scalar_latency(coherent)
        return max(now, self._scalar_lines[operation.index]) + self._scalar_latency

    def state(self, now: int) -> tuple[object, ...]:
        times = (self.address.free, self.path.free, self._returned, *self._scalar_lines.values())
        in_flight = tuple([(arrival - now, size) for arrival, size in self._in_flight if arrival > now])
        asleep = max(self._active - now, -self._idle_after - 1) if self._wake else 0
        return asleep, self.gate.state(now), tuple([max(time - now, 0) for time in times]), in_flight
