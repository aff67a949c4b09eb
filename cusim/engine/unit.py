"""The compute unit: it starts workgroups, counts arrivals at barriers, and notices when nothing can go on."""

from collections import deque
from collections.abc import Callable, Generator
from dataclasses import dataclass, field
from typing import Final

import simpy

from cusim.engine.memory import MemoryPipe
from cusim.engine.operations import PricedCode
from cusim.engine.path import PathCursor
from cusim.engine.simd import Simd, Surroundings
from cusim.engine.wave import NEVER, ResidentWave
from cusim.errors import DeadlockError, InputError
from cusim.machine.description import Machine
from cusim.machine.occupancy import occupancy, round_up
from cusim.timeline import State
from cusim.workload import Workload

_POLLS_BETWEEN_CHECKS: Final = 10_000


@dataclass
class ResidentWorkgroup:
    """A resident workgroup. It holds its slots until its last wave ends."""

    waves: list[ResidentWave]
    live: list[ResidentWave]
    arrived: list[ResidentWave] = field(default_factory=list)
    counted: int = 0  # when the barrier has counted all of them


class ComputeUnit(Surroundings):
    """Runs the workgroups of a workload in order, each as soon as there is room."""

    def __init__(self, workload: Workload, machine: Machine, memory: str | int, seed: int) -> None:
        super().__init__(machine, MemoryPipe(machine, memory, workload.chip, seed))
        self.workload = workload
        self.operations = PricedCode(workload, machine)
        self.simds = [Simd(number, self) for number in range(machine.unit.simds)]
        self.waves: list[ResidentWave] = []
        self.resident: dict[int, ResidentWorkgroup] = {}
        self.on_repeat: Callable[[PathCursor], None] = lambda path: None
        self._waiting = deque(range(len(workload.groups)))
        self._capacity = occupancy(workload.resources, machine).workgroups if workload.resources else NEVER
        self._taken: set[tuple[int, int]] = set()
        self._dispatch_at = 0
        self._spinning: dict[ResidentWave, int] = {}  # how many signals there had been at its last failed poll
        self._failed_polls = self._checked = 0
        self._barrier = round_up(max(machine.issue.barrier, 1), machine.issue.period)
        self._arrival = round_up(machine.issue.barrier_arrival, machine.issue.period)

    def run(self) -> None:
        self._dispatch(0)
        env = simpy.Environment()
        env.process(self._clock(env))
        env.run()
        if self.resident:
            raise self._deadlock()
        self.lds.write_arrivals(NEVER)

    def _clock(self, env: simpy.Environment) -> Generator[simpy.Event, None, None]:
        """One event for each cycle that a SIMD waits for. Within a cycle, the lowest SIMD goes first."""
        now = 0
        while True:
            first = self.simds[0]
            for simd in self.simds:
                if simd.next_turn < first.next_turn:
                    first = simd
            if first.next_turn == NEVER:
                return
            if first.next_turn > now:
                yield simpy.Timeout(env, first.next_turn - now)
                now = first.next_turn
            first.proceed()

    def arrive(self, wave: ResidentWave, now: int) -> None:
        group = self.resident[wave.group]
        group.arrived.append(wave)
        group.counted = max(group.counted, now) + self._arrival
        if len(group.arrived) == len(group.live):
            self._release(group, now)
        else:
            self._expose(self.simds[wave.simd])

    def end(self, wave: ResidentWave, now: int) -> None:
        group, simd = self.resident[wave.group], self.simds[wave.simd]
        simd.waves = [other for other in simd.waves if other is not wave]
        group.live.remove(wave)
        if not group.live:
            del self.resident[wave.group]
            self._taken -= {(each.simd, each.slot) for each in group.waves}
            self._dispatch(now + self.machine.issue.period)
        elif len(group.arrived) == len(group.live):
            self._release(group, now)
        self._expose(simd)

    def poll(self, wave: ResidentWave) -> None:
        assert wave.operation.poll
        if self.lds.satisfies(wave.group, wave.operation.poll, wave.path.repeat):
            self._spinning.pop(wave, None)
            wave.poll_succeeded()
            return
        self._spinning[wave] = self.lds.signals
        group = self.resident[wave.group]
        if all(other in group.arrived or self._starved(other) for other in group.live):
            raise self._deadlock()
        self._failed_polls += 1
        if not self._failed_polls % _POLLS_BETWEEN_CHECKS:
            self._require_progress(wave)
        wave.retry(self.operations)

    def state(self, now: int) -> tuple[object, ...]:
        return tuple(max(group.counted - now, 0) for group in self.resident.values())

    def _require_progress(self, spinner: ResidentWave) -> None:
        """Older waves that spin can take every turn at the LDS bus from the wave that would signal them."""
        since, self._checked = self._checked, spinner.at
        for wave in self.resident[spinner.group].live:
            if wave.stall == State.LDS_QUEUE and wave.ready < since and wave not in self._spinning:
                message = (
                    f"livelock: wave {wave.index} never gets the LDS bus at line {wave.operation.instruction.line}, as "
                    "waves that spin on a flag here take every turn. Let them sleep for longer between polls."
                )
                raise DeadlockError(message, self.workload.file or None, spinner.operation.instruction.line)

    def _starved(self, wave: ResidentWave) -> bool:
        return self._spinning.get(wave) == self.lds.signals

    def _release(self, group: ResidentWorkgroup, now: int) -> None:
        opened = max(now, group.counted) + self._barrier
        self.lds.flush(now)
        for wave in group.arrived:
            wave.retire(opened, 0)
        for simd in self.simds:
            simd.rank()
            self._expose(simd)
            simd.wake(min((wave.at for wave in simd.waves), default=NEVER))
        group.arrived.clear()

    def _expose(self, simd: Simd) -> None:
        running = {wave.group for wave in simd.waves if wave.at != NEVER}
        simd.exposed = not running or len(running) < len(self.resident)

    def _dispatch(self, now: int) -> None:
        period = self.machine.issue.period
        while self._waiting and len(self.resident) < self._capacity:
            number = self._waiting[0]
            places = self._places(number)
            if places is None:
                break
            self._waiting.popleft()
            self._taken.update(places)
            waves = []
            for index, (wave, place) in enumerate(zip(self.workload.groups[number], places, strict=True)):
                path = PathCursor(wave, self.operations, self.on_repeat)
                running = ResidentWave(path, self.machine, len(self.waves), number, index)
                running.simd, running.slot = place
                running.start(max(now, self._dispatch_at))
                self._dispatch_at = running.begin + period
                self.waves.append(running)
                self.simds[running.simd].waves = [*self.simds[running.simd].waves, running]
                waves.append(running)
            self.resident[number] = ResidentWorkgroup(waves, list(waves))
        for simd in self.simds:
            simd.rank()
            self._expose(simd)
            if now:
                simd.wake(min((wave.at for wave in simd.waves), default=NEVER))

    def _places(self, number: int) -> list[tuple[int, int]] | None:
        """A SIMD and slot for each wave of a workgroup, or None while they are not all free."""
        unit, per_bus = self.machine.unit, self.machine.lds.simds_per_bus
        waves = self.workload.groups[number]
        recorded = [wave.place for wave in waves if wave.place]
        if len(recorded) == len(waves):
            if any(simd >= unit.simds for simd, _ in recorded):
                raise InputError(f"the trace uses more SIMDs than the {unit.simds} of {self.machine.name}")
            return recorded if self._taken.isdisjoint(recorded) else None
        # Waves go round the SIMDs from the emptiest, and neighbours land on different LDS buses.
        order = sorted(range(unit.simds), key=lambda simd: simd % per_bus)
        order.sort(key=lambda simd: sum(taken == simd for taken, _ in self._taken))
        free = {simd: [slot for slot in range(unit.wave_slots) if (simd, slot) not in self._taken] for simd in order}
        places = []
        for index in range(len(waves)):
            simd = order[index % unit.simds]
            if not free[simd]:
                return None
            places.append((simd, free[simd].pop(0)))
        return places

    def _deadlock(self) -> DeadlockError:
        waits: dict[str, list[int]] = {}
        line = None
        for number, group in self.resident.items():
            if not all(wave in group.arrived or self._starved(wave) for wave in group.live):
                continue
            for wave in group.live:
                instruction, poll = wave.operation.instruction, wave.operation.poll
                what = "for the other waves at the barrier"
                if poll and wave not in group.arrived:
                    wanted, value = poll.value + wave.path.repeat * poll.stride, self.lds.flags[number, poll.address]
                    what = f"for the flag at LDS byte {poll.address} to be {poll.until} {wanted} (it is {value})"
                    line = line or instruction.line
                step = f", {instruction.source}" if instruction.source else ""
                waits.setdefault(f"{what} at line {instruction.line}{step}", []).append(wave.index)
            break
        sentences = "; ".join(f"waves {', '.join(map(str, waves))} wait {what}" for what, waves in waits.items())
        message = f"deadlock: {sentences}. Give each wait a signal or barrier that the other waves can reach."
        return DeadlockError(message, self.workload.file or None, line)
