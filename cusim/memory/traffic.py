"""From the streams of a launch to each access's mix of levels, and each buffer's traffic."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import astuple, dataclass, replace
from functools import cache

import numpy as np

from cusim.isa.instruction import MEMORY_KINDS
from cusim.machine.description import Machine
from cusim.memory import lru
from cusim.memory.caches import CachePass, standing_for, through_caches
from cusim.memory.dispatch import Floats
from cusim.memory.l1 import UnitUse, through_l1
from cusim.memory.levels import WRITE_BYTES
from cusim.memory.mix import typical_mix, with_hit_rates
from cusim.memory.pieces import pieces_of
from cusim.memory.policy import policy_of
from cusim.workload import NO_ACCESS, Access, Mix, Segment, Workload
from cusim.workload.launch import SCRATCH_BUFFER, Launch, Stream, same_accesses

HitRates = tuple[float | None, float | None]  # of L2 and the last-level cache, where the user gives them

UNKNOWN_BUFFER = "unknown"


@dataclass(slots=True)
class BufferTraffic:
    """Of one buffer, or of all, over the whole launch. Each level's bytes are those that reach it."""

    buffer: str
    l1_bytes: float = 0.0
    l2_bytes: float = 0.0
    llc_bytes: float = 0.0
    hbm_bytes: float = 0.0
    written_bytes: float = 0.0  # among `l2_bytes`
    write_requests: float = 0.0
    llc_written: float = 0.0
    llc_partial: float = 0.0  # of stores that fill only a part of their lines
    hbm_partial: float = 0.0
    # As the hardware counts: a read asks L2 for a line, a write for 64 bytes, and the last level sees only reads.
    l1_lines: float = 0.0  # that are read
    l1_misses: float = 0.0
    l2_requests: float = 0.0
    l2_misses: float = 0.0
    llc_reads: float = 0.0
    llc_misses: float = 0.0

    @property
    def l1_hit(self) -> float:
        return 1 - self.l1_misses / self.l1_lines if self.l1_lines else 0.0

    @property
    def l2_hit(self) -> float:
        return 1 - self.l2_misses / self.l2_requests if self.l2_requests else 1.0

    @property
    def llc_hit(self) -> float:
        return 1 - self.llc_misses / self.llc_reads if self.llc_reads else 1.0


class LaunchTraffic:
    """`durations` are the workgroups' lengths in instructions, and `warm` is whether the launch has just run before.

    With `warm` None no cache beyond L1 is simulated, and `hits` says what they do.
    """

    def __init__(
        self,
        launch: Launch,
        workload: Workload,
        machine: Machine,
        durations: Floats,
        resident: int,
        warm: bool | None,
        hits: HitRates,
    ) -> None:
        self._machine, self._resident, self._hits, self._count = machine, resident, hits, len(durations)
        self._code, self._streams = workload.code, [stream for stream in launch.streams if len(stream.trips)]
        self._policies = [policy_of(workload.code[stream.instruction], machine) for stream in self._streams]
        self._lines = [pieces_of(stream, machine.memory.line) for stream in self._streams]
        fill = machine.memory.fill
        self._blocks = self._lines if fill == machine.memory.line else [pieces_of(each, fill) for each in self._streams]
        self._uses: dict[int, list[UnitUse | None]] = {}
        self._mixes = [typical_mix(workload.code[stream.instruction], machine) for stream in self._streams]
        self._in_range = [np.ones(1)] * len(self._streams)
        self._activity = durations if launch.accesses is None else launch.accesses.astype(np.float64)
        if launch.has_grid:
            self._simulate(dict(enumerate(self._streams)), durations, self._activity, warm)
        else:  # only scratch is known to be each workgroup's own
            places = np.zeros(machine.chip.units * resident, np.int64)
            own = {
                at: replace(each, workgroups=places)
                for at, each in enumerate(self._streams)
                if each.buffer == SCRATCH_BUFFER
            }
            self._simulate(own, np.ones(len(places)), np.ones(len(places)), warm is not None or None)

    def bytes_by_workgroup(self) -> Floats:
        """What each of the first workgroups asks of L1."""
        shares: defaultdict[int, float] = defaultdict(float)
        for stream, lines, share in zip(self._streams, self._lines, self._in_range, strict=True):
            shares[id(share)] += len(stream.trips) * int(lines.sizes.sum())
        return sum(
            ({id(each): each for each in self._in_range}[key] * size for key, size in shares.items()), np.zeros(1)
        )

    def priced(self, workload: Workload, workgroup: int) -> Workload:
        """The workload of a workgroup, with the lines and the mix of each global access. Its code may be edited."""
        found: dict[int, tuple[int | None, Mix]] = {}
        places = same_accesses(self._code, workload.code)
        for stream, use, mix, share in zip(
            self._streams, self._l1(workgroup), self._mixes, self._in_range, strict=True
        ):
            if use and places[stream.instruction] not in found:
                running = share[share > 0] if stream.executions is None else np.ones(1)
                own = share[workgroup] if workgroup < len(share) and stream.executions is None else 1.0
                mix = replace(
                    mix, l1_miss=use.l1_miss, others=float(running.mean() / own) if own and len(running) else 1.0
                )
                found[places[stream.instruction]] = round(use.lines) or int(use.lines > 0), mix
        for index, instruction in enumerate(workload.code):
            if instruction.kind in MEMORY_KINDS:
                lines, mix = found.get(index) or (None, typical_mix(instruction, self._machine))
                found[index] = lines, with_hit_rates(mix, *self._hits, self._machine)
        return _with_accesses(workload, found)

    def by_buffer(self, workload: Workload, workgroup: int) -> list[BufferTraffic]:
        """The given workgroup stands for all in what L1 does, and in the accesses whose addresses are unknown."""
        memory, totals = self._machine.memory, dict[str, BufferTraffic]()

        def add(name: str, index: int, size: float, blocks: float, mix: Mix) -> None:
            """`size` is the bytes that are wanted of so many blocks."""
            total, policy = totals.setdefault(name, BufferTraffic(name)), policy_of(self._code[index], self._machine)
            mix = with_hit_rates(mix, *self._hits, self._machine)
            passed = blocks * mix.l1_miss
            moved = size if policy.writes and not policy.l2 else passed * memory.fill
            total.l1_bytes += size
            total.l2_bytes += size if policy.writes else moved
            total.llc_bytes += moved * mix.l2_miss
            total.hbm_bytes += moved * mix.hbm
            total.written_bytes += size * policy.writes
            total.write_requests += max(size / WRITE_BYTES, blocks) * policy.writes
            total.llc_written += moved * mix.l2_miss * policy.writes
            partial = policy.writes and round(size) < round(blocks * memory.fill)
            total.llc_partial += moved * mix.l2_miss * partial
            total.hbm_partial += moved * mix.hbm * partial
            total.l1_lines += 0 if policy.writes else blocks
            total.l1_misses += 0 if policy.writes else passed
            counts_writes = policy.writes and self._hits[0] is None
            total.l2_requests += max(size / WRITE_BYTES, passed * mix.l2_miss) if counts_writes else passed
            total.l2_misses += passed * mix.l2_miss
            total.llc_reads += 0 if policy.writes else passed * mix.l2_miss
            total.llc_misses += 0 if policy.writes else passed * mix.hbm

        for stream, blocks, use, mix, share in zip(
            self._streams, self._blocks, self._l1(workgroup), self._mixes, self._in_range, strict=True
        ):
            times = len(stream.trips) * float(share @ standing_for(len(share), self._activity))
            size, count = times * int(blocks.sizes.sum()), times * len(blocks.sizes)
            add(
                stream.buffer,
                stream.instruction,
                size,
                count,
                replace(mix, l1_miss=use.l1_miss if use else 1.0),
            )
        counts = workload.executions()
        for index in set(np.flatnonzero(counts).tolist()) - {stream.instruction for stream in self._streams}:
            if (instruction := self._code[index]).kind in MEMORY_KINDS and instruction.width:
                size = float(counts[index]) * instruction.width * self._machine.unit.lanes * self._count
                add(
                    UNKNOWN_BUFFER,
                    index,
                    size,
                    size / memory.fill,
                    typical_mix(instruction, self._machine),
                )
        return [total for total in totals.values() if total.l1_bytes]

    def _l1(self, workgroup: int) -> list[UnitUse | None]:
        memory = self._machine.memory
        workgroup = workgroup if self._streams and workgroup < len(self._streams[0].workgroups) else 0
        if workgroup not in self._uses:
            cached, capacity = [policy.l1 for policy in self._policies], memory.l1_size // memory.line // self._resident
            self._uses[workgroup] = through_l1(self._streams, self._lines, cached, workgroup, memory.line, capacity)
        return self._uses[workgroup]

    def _simulate(self, streams: dict[int, Stream], durations: Floats, activity: Floats, warm: bool | None) -> None:
        if not streams:
            return
        blocks, policies = [self._blocks[at] for at in streams], [self._policies[at] for at in streams]
        done = through_caches(
            list(streams.values()), blocks, policies, durations, activity, self._resident, self._machine, warm
        )
        pools: defaultdict[Hashable, list[int]] = defaultdict(list)
        for row, (at, stream) in enumerate(streams.items()):
            self._in_range[at] = done.in_range[row]
            pools[stream.buffer, policies[row]].append(row)
        numbers = list(streams)
        for rows in pools.values():
            if mix := _pooled(done, rows, policies[rows[0]].writes and not warm, self._machine):
                self._pool([numbers[row] for row in rows], mix)

    def _pool(self, members: list[int], mix: Mix) -> None:
        """The touches that L1 serves would have hit in L2, so the misses are a larger share of the rest."""
        uses = self._l1(0)
        sizes = [len(self._streams[at].trips) * len(self._lines[at].offsets) for at in members]
        passing = np.average([use.l1_miss if (use := uses[at]) else 1.0 for at in members], weights=sizes)
        shares = (mix.l2_miss, mix.hbm, mix.waits_past_l2, mix.waits_for_hbm)
        for at in members:
            self._mixes[at] = Mix(1.0, *(min(share / max(float(passing), 1e-9), 1.0) for share in shares))


def total_traffic(buffers: Sequence[BufferTraffic], name: str = "all") -> BufferTraffic:
    return BufferTraffic(name, *(sum(column) for column in zip(*(astuple(each)[1:] for each in buffers), strict=True)))


def _pooled(done: CachePass, rows: list[int], fills_cache: bool, machine: Machine) -> Mix | None:
    """The mix of all the touches of some streams, L1 aside. One stream alone has too few in the sample."""
    outcomes = done.outcomes[rows].sum(axis=0)
    if not outcomes.sum():
        return None
    shares = (outcomes / outcomes.sum()).tolist()
    chip, hbm = machine.chip, shares[lru.FROM_HBM]
    if fills_cache:  # what is written to a cold cache reaches HBM within the launch only once that is full
        hbm *= max(1 - (chip.llc_size or chip.l2_size * chip.dies) / max(done.allocated, 1), 0)
    late = shares[lru.LATE_FROM_HBM] + shares[lru.LATE_IN_LLC]
    missed = sum(shares[lru.FROM_LLC :])
    waits = missed + shares[lru.LATE_FROM_LLC] + shares[lru.LATE_FROM_HBM]
    return Mix(1.0, missed, hbm, waits, hbm + late)


def _with_accesses(workload: Workload, found: dict[int, tuple[int | None, Mix]]) -> Workload:
    accesses = list(workload.accesses)
    numbers: dict[tuple[int, int | None, Mix], int] = {}
    is_global = np.zeros(len(workload.code), bool)
    is_global[list(found)] = True

    def number(step: int, access: int) -> int:
        lines, mix = found[step]
        if (key := (access, lines, mix)) not in numbers:
            old = Access() if access == NO_ACCESS else workload.accesses[access]
            numbers[key] = len(accesses)
            accesses.append(replace(old, lines=old.lines if lines is None else lines, mix=mix))
        return numbers[key]

    @cache
    def changed(segment: Segment) -> Segment:
        at, renumbered = np.flatnonzero(is_global[segment.steps]), segment.accesses.copy()
        renumbered[at] = list(map(number, segment.steps[at].tolist(), segment.accesses[at].tolist()))
        return replace(segment, accesses=renumbered)

    groups = tuple(
        tuple(replace(wave, segments=tuple(map(changed, wave.segments))) for wave in group) for group in workload.groups
    )
    return replace(workload, groups=groups, accesses=tuple(accesses))
