"""How long the caches and HBM take to answer, for each setting of --memory."""

import math
import random
from statistics import NormalDist

from cusim.machine.description import Memory

_FULLEST = 0.9  # the share of a rate at which queueing stops growing; the bytes in flight limit demand long before
_STRATA = 16
_ROUND_TRIPS = 8  # over which the bytes in flight to HBM are averaged, as the bursts of different units do not coincide


class Quiet:
    """A fixed latency, and a rate in bytes a cycle."""

    random = False

    def __init__(self, latency: int, rate: float) -> None:
        self.rate = rate
        self._latency = latency

    def latency(self, now: int, size: int, hbm_bytes: float = 0) -> int:
        """For `size` bytes asked now, which cost HBM `hbm_bytes` unless L2 has kept them."""
        return self._latency


class Congestion:
    """A seeded log-normal factor on latency, which holds for a while because the rest of the chip causes it.

    Each run of draws takes one from every slice of the distribution, so that a short run already has the right mean.
    """

    def __init__(self, spread: float, window: int, seed: int) -> None:
        self.spread, self._window = spread, window
        self._generator = random.Random(seed)
        self._left: list[float] = []
        self._factor, self._until = 1.0, 0

    def factor(self, now: int) -> float:
        if not self._window:
            return self._draw()
        while self._until <= now:
            self._factor, self._until = self._draw(), self._until + self._window
        return self._factor

    def _draw(self) -> float:
        if not self._left:
            self._left = [(slice_ + self._generator.uniform(0.01, 0.99)) / _STRATA for slice_ in range(_STRATA)]
            self._generator.shuffle(self._left)
        return math.exp(self.spread * NormalDist().inv_cdf(self._left.pop()))


class SharedLevel(Quiet):
    """A level that all units of the chip share. They run the same kernel, so this unit's demand stands for theirs."""

    def __init__(self, latency: int, share: float, queueing: int, memory: Memory, congestion: Congestion) -> None:
        # With queueing, a burst may use what other units leave; without it, the share is a plain limit.
        super().__init__(latency, memory.l2_rate if memory.demand_window else share)
        self.random = bool(congestion.spread or memory.demand_window)
        self._share, self._window, self._fastest = share, memory.demand_window, min(memory.l2_latency, latency)
        self._congestion, self._queueing = congestion, queueing
        self._load, self._seen = 0.0, 0
        self._earned = 0.0  # when the share will have paid for all that was asked

    def latency(self, now: int, size: int, hbm_bytes: float = 0) -> int:
        factor = self._congestion.factor(now)
        latency = self._latency * factor
        if self._window:
            cycles = size / self._share
            self._load = self._load * math.exp((self._seen - now) / self._window) + cycles / self._window
            self._seen = now
            self._earned = max(self._earned, now - self._window) + cycles
            load = min(self._load, _FULLEST)
            latency = max(latency + factor * self._queueing * load / (1 - load), self._earned - now)
        return max(round(latency), self._fastest)


class HbmQueue:
    """The wait `queueing` * u / (1 - u) at the share u of HBM's rate, with no bound on u but the wait itself.

    By Little's law, u is the work in flight over the round trip. Solving for the wait from that work keeps it steady
    near the full rate, where a measured u would swing.
    """

    def __init__(self, memory: Memory) -> None:
        self._latency, self._rate, self._queueing = memory.cold_latency, memory.streaming_rate, memory.hbm_queueing
        self._round_trip = float(self._latency)
        self._work = self._span = 0.0  # cycles of HBM's time that were asked, and the round trips that they span
        self._seen = 0

    def wait(self, now: int, size: float) -> float:
        kept = math.exp((self._seen - now) / self._round_trip / _ROUND_TRIPS)
        self._work = self._work * kept + size / self._rate
        self._span = self._span * kept + (1 - kept) * _ROUND_TRIPS
        self._seen = now
        flying = self._work / max(self._span, 1)
        excess = flying - self._latency
        wait = (excess + math.sqrt(excess**2 + 4 * self._queueing * flying)) / 2
        self._round_trip = self._latency + wait
        return wait


class Spilled(SharedLevel):
    """The shared level, for a problem that L2 cannot keep. The share `cold` of its bytes comes from HBM, in runs."""

    def __init__(self, cold: float, memory: Memory, congestion: Congestion, at_hbm: Congestion) -> None:
        super().__init__(memory.loaded_latency, memory.loaded_rate, memory.queueing, memory, congestion)
        self.random |= cold < 1 or bool(at_hbm.spread) or memory.queues_at_hbm
        self._cold, self._sources = cold, ((memory.loaded_latency, congestion), (memory.cold_latency, at_hbm))
        self._run, self._asked = memory.in_flight, 0
        self._hbm = HbmQueue(memory) if memory.queues_at_hbm else None

    def latency(self, now: int, size: int, hbm_bytes: float = 0) -> int:
        run = self._asked // self._run
        self._asked += size
        cold = round((run + 1) * self._cold) > round(run * self._cold)
        self._latency, self._congestion = self._sources[cold]
        return super().latency(now, size) + (round(self._hbm.wait(now, hbm_bytes)) if cold and self._hbm else 0)


def ramp(value: float, low: float, high: float) -> float:
    """0 up to `low`, 1 from `high` on, and a straight line between."""
    return 0.0 if value <= low else 1.0 if value >= high else (value - low) / (high - low)


def cold_share(memory: Memory, footprint: int) -> float:
    """How much of a problem of so many bytes L2 fails to keep."""
    return ramp(footprint, memory.warm_bytes, memory.cold_bytes) if memory.cold_latency else 0.0


def levels(memory: Memory, setting: str | int, seed: int, footprint: int) -> tuple[Quiet, Quiet, Quiet]:
    """What serves each Source, in a problem of `footprint` bytes."""
    l2 = Quiet(memory.l2_latency, memory.l2_rate)
    scratch = Quiet(memory.scratch_latency or memory.l2_latency, memory.l2_rate)
    if setting == "loaded":
        congestion = at_hbm = Congestion(memory.loaded_spread, memory.spread_window, seed)
        if memory.hbm_spread:
            at_hbm = Congestion(memory.hbm_spread, memory.spread_window, seed)
        shared = stream = SharedLevel(memory.loaded_latency, memory.loaded_rate, memory.queueing, memory, congestion)
        if cold := cold_share(memory, footprint):
            shared = stream = Spilled(cold, memory, congestion, at_hbm)
        if memory.streaming_rate:
            queueing = memory.streaming_queueing or memory.queueing
            stream = SharedLevel(memory.hbm_latency, memory.streaming_rate, queueing, memory, at_hbm)
        return shared, stream, scratch
    if isinstance(setting, int):
        level = Quiet(setting, memory.l2_rate)
    else:
        level = Quiet(memory.hbm_latency, memory.hbm_rate) if setting == "hbm" else l2
    return level, level, scratch
