"""How many waves share the compute unit, and what stops there being more."""

from collections.abc import Iterable

from msgspec import Struct

from cusim.machine.occupancy import occupancy
from cusim.timeline import Timeline
from cusim.workload import Resources


class Residency(Struct, frozen=True):
    """The most that were resident at once. A trace has no register or LDS sizes, and so no limiter."""

    workgroups: int
    waves_per_workgroup: int
    waves_per_simd: int
    simds: int  # that hold a wave
    limiters: tuple[str, ...] = ()  # each alone would allow no more
    resources: Resources | None = None

    @property
    def limiter(self) -> str | None:
        return self.limiters[0] if self.limiters else None


def most_at_once(lives: Iterable[tuple[int, int]]) -> int:
    """The most of these (begin, end) intervals that share a cycle."""
    most = alive = 0
    for _, change in sorted(event for begin, end in lives for event in ((begin, 1), (end, -1))):
        alive += change
        most = max(most, alive)
    return most


def residency_of(timeline: Timeline) -> Residency:
    size = max(map(len, timeline.workload.groups))
    simds = {wave.simd for wave in timeline.waves}
    per_simd = max(
        most_at_once((wave.begin, wave.end) for wave in timeline.waves if wave.simd == simd) for simd in simds
    )
    # A workgroup can start in the slots that another's first waves have left, so count waves and not workgroups.
    workgroups = max(most_at_once((wave.begin, wave.end) for wave in timeline.waves) // size, 1)
    resources = timeline.workload.resources
    if resources is None:
        return Residency(workgroups, size, per_simd, len(simds))
    fit = occupancy(resources, timeline.machine)
    groups = len(timeline.workload.groups)
    tightest = tuple(name for name, most in fit.limits.items() if most == fit.workgroups)
    limiters = tightest if groups >= fit.workgroups else ("the size of the grid",)
    return Residency(min(fit.workgroups, groups), size, per_simd, len(simds), limiters, resources)
