"""Everything that a report says about one run."""

from msgspec import Struct

from cusim.analysis.conflicts import Conflict, bank_conflicts
from cusim.analysis.idle import Idle, idle_causes
from cusim.analysis.iterations import Loop, loop_of, steady_state
from cusim.analysis.limit import limit_sentence, wave_time
from cusim.analysis.profile import Profile, profile_of
from cusim.analysis.residency import Residency, residency_of
from cusim.analysis.utilization import utilization_of
from cusim.analysis.waits import WaitCost, wait_costs
from cusim.isa.instruction import Instruction
from cusim.timeline import Timeline


class Summary(Struct, frozen=True, eq=False):
    """Figures are for the loop, or for the whole run if there is none. None is what the input cannot tell."""

    name: str
    gpu: str
    measured: bool
    memory: str
    code: tuple[Instruction, ...]
    cycles: int  # of the whole run
    instructions: int  # executed in the whole run
    instructions_simulated: int  # of those, how many were simulated or recorded one by one
    loop: Loop | None
    mfma_utilization: float
    overall_mfma_utilization: float
    overlap: float | None
    units: dict[str, float]
    occupancy: Residency
    idle: Idle | None  # None also if no MFMA runs
    profile: Profile
    waits: tuple[WaitCost, ...]
    conflicts: tuple[Conflict, ...]
    limit: str
    assumptions: tuple[str, ...]


def summarize(timeline: Timeline, *, conflicts: tuple[Conflict, ...] | None = None) -> Summary:
    """Bank `conflicts` do not depend on timing, so those of another run of the same workload can be passed in."""
    code = timeline.workload.code
    steady = steady_state(timeline)
    use = utilization_of(timeline, steady)
    profile = profile_of(timeline, steady)
    idle = idle_causes(timeline, steady) if use.matrix_overall else None
    conflicts = bank_conflicts(timeline, steady) if conflicts is None else conflicts
    shares = idle.loop if idle and use.matrix else wave_time(profile, code)
    stored = sum(len(wave.code) for wave in timeline.waves)
    executed = sum(timeline.weights(wave.issue).sum() for wave in timeline.waves) if timeline.folds else stored
    return Summary(
        name=timeline.workload.name,
        gpu=timeline.machine.name,
        measured=timeline.measured,
        memory=timeline.memory,
        code=code,
        cycles=timeline.cycles,
        instructions=round(executed),
        instructions_simulated=stored,
        loop=loop_of(timeline, steady),
        mfma_utilization=use.matrix,
        overall_mfma_utilization=use.matrix_overall,
        overlap=use.overlap,
        units=use.units,
        occupancy=residency_of(timeline),
        idle=idle,
        profile=profile,
        waits=wait_costs(code, profile, idle),
        conflicts=conflicts,
        limit=limit_sentence(code, use.matrix, use.units, shares, conflicts),
        assumptions=timeline.workload.assumptions,
    )
