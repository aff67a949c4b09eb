"""The mix of levels that serves an access where no cache pass gives one, or where the user does."""

from dataclasses import replace

from cusim.isa.instruction import Instruction
from cusim.machine.description import Machine
from cusim.memory.policy import policy_of
from cusim.workload import Mix

STREAMING = Mix(1.0, 1.0, 1.0, 1.0, 1.0)


def typical_mix(instruction: Instruction, machine: Machine) -> Mix:
    """For an access whose place in the launch is unknown."""
    chip = machine.chip
    if instruction.private:
        return Mix()
    if instruction.streaming:
        return STREAMING
    policy = policy_of(instruction, machine)
    l2_hit = 0.0 if policy.atomic and not policy.l2 else chip.l2_hit
    missed, from_hbm = 1 - l2_hit, 1 - chip.llc_hit if chip.llc_size else 1.0
    waits = missed + l2_hit * chip.late_hits
    return Mix(1.0, missed, missed * from_hbm, waits, waits * from_hbm)


def with_hit_rates(mix: Mix, l2_hit: float | None, llc_hit: float | None, machine: Machine) -> Mix:
    """Each miss keeps as many others waiting for its line as before."""
    if l2_hit is None and llc_hit is None:
        return mix
    missed = mix.l2_miss if l2_hit is None else 1 - l2_hit
    waits = min(missed * (mix.waits_past_l2 / mix.l2_miss if mix.l2_miss else 1.0), 1.0)
    hbm, hbm_waits = (mix.hbm / mix.l2_miss, mix.waits_for_hbm / mix.waits_past_l2) if mix.l2_miss else (0.0, 0.0)
    if not machine.chip.llc_size:
        hbm = hbm_waits = 1.0
    elif llc_hit is not None:
        hbm, hbm_waits = 1 - llc_hit, min((1 - llc_hit) * (hbm_waits / hbm if hbm else 1.0), 1.0)
    return replace(mix, l2_miss=missed, hbm=missed * hbm, waits_past_l2=waits, waits_for_hbm=waits * hbm_waits)
