"""A microbenchmark's loop in the engine, with its accesses served by the level that it is meant to reach."""

from collections.abc import Sequence
from functools import lru_cache
from statistics import fmean
from typing import NamedTuple

import numpy as np

from cusim.engine.simulate import simulate
from cusim.gpu.calibration.measure import CompiledLoop, Reading
from cusim.gpu.calibration.nvidia_loop import BARRIER_AND_END, MFMA, nvidia_loop
from cusim.gpu.calibration.probe import Probe
from cusim.isa.decode import decode
from cusim.isa.instruction import MEMORY_KINDS, Instruction
from cusim.machine.description import Machine
from cusim.schedule.targets.target import NVIDIA, target_of
from cusim.workload import NO_ACCESS, Access, ChipLoad, Mix, Resources, Segment, Wave, Workload

AMD_MFMAS = {"gfx942": "v_mfma_f32_16x16x16_bf16", "gfx950": "v_mfma_f32_16x16x32_bf16"}
# The difference between a run of so many trips and a longer one leaves out what it takes to start and to end.
_SHORT, _LONGER = 8, 3
_SETTLING = 3  # times as many trips under load, where latency follows the recent demand
_MOST_FETCHES = 1200  # in the shorter run
_SPELLS = 96  # of slow and fast latency, which a run under load must hold to have their mean
_SCATTERED_BYTES = 16  # of each line


class Simulated(NamedTuple):
    """For a trip of the probe's first role."""

    cycles: float
    deviation: float


def mfma_opcode(machine: Machine) -> str:
    """The MFMA that the probes use."""
    return MFMA if target_of(machine) is NVIDIA else AMD_MFMAS[machine.target]


def clock_mhz(reading: Reading, machine: Machine) -> float:
    """At which a probe ran."""
    chip, running = machine.chip, reading.seconds * 1e6 - machine.chip.launch_us
    if reading.busy and running > 0:
        return min(reading.busy / running, chip.peak_mhz)
    multiplies = any(role.count("mfma") + role.count("mfma_chain") for role in reading.probe.roles)
    return chip.dense_mhz.get("bf16", chip.peak_mhz) if multiplies and reading.probe.whole_chip else chip.peak_mhz


def simulate_probe(reading: Reading, machine: Machine) -> Simulated:
    """What the engine makes of the probe that gave a reading."""
    probe, trips = reading.probe, _SHORT
    # --memory hbm gives a unit only its share of the chip's rate.
    is_loaded = probe.fetches > 0 and (probe.whole_chip or (probe.footprint == "hbm" and probe.waves > 1))
    memory = "loaded" if is_loaded else "hbm" if probe.footprint == "hbm" else "l2"
    if is_loaded:
        for_spells = round(_SPELLS * machine.memory.spread_window / reading.cycles)
        trips = max(_SHORT * _SETTLING, min(for_spells, _MOST_FETCHES // (probe.waves * probe.fetches)))
    ends = []
    for count in (trips, trips * _LONGER):
        waves = simulate(_workload(reading, machine, count), machine, memory, skip=False).waves
        timed = [[waves[first + at] for at in probe.roles[0].waves] for first in range(0, len(waves), probe.waves)]
        ends.append(fmean(max(max(wave.end, wave.complete.max()) for wave in group) for group in timed))
    deviation = fmean(float(np.diff(wave.issue[wave.heads]).std()) for wave in timed[0])
    return Simulated((ends[1] - ends[0]) / (_LONGER - 1) / trips, deviation)


def _code(reading: Reading, machine: Machine) -> tuple[list[Instruction], list[range]]:
    """All instructions, and those of each role's loop. The first two are a barrier and the end."""
    loops: list[Sequence[Instruction]]
    if target_of(machine) is NVIDIA:
        code, loops = list(BARRIER_AND_END), [nvidia_loop(role, machine) for role in reading.probe.roles]
    else:
        code = [decode(text, machine.target) for text in ("s_barrier", "s_endpgm")]
        loops = [decoded(loop, machine.target) for loop in reading.loops]
    bodies = []
    for loop in loops:
        bodies.append(range(len(code), len(code) + len(loop)))
        code += loop
    return code, bodies


@lru_cache(256)
def decoded(loop: CompiledLoop, target: str) -> tuple[Instruction, ...]:
    code: list[Instruction] = []
    for text in filter(str.strip, loop.code.splitlines()):
        code.append(decode(text.strip(), target, address=code[-1].address + code[-1].size if code else loop.address))
    return tuple(code)


def _access(probe: Probe, machine: Machine) -> Access:
    in_hbm = probe.footprint == "hbm" or probe.megabytes << 20 > machine.chip.l2_size * machine.chip.dies
    past_l2 = in_hbm or probe.footprint == "llc"
    mix = Mix(float(probe.footprint != "l1"), past_l2 / probe.share, in_hbm / probe.share, past_l2, in_hbm)
    scatters = any(role.count("scatter") for role in probe.roles)
    lanes = machine.unit.lanes
    return Access(lines=lanes * 4 // _SCATTERED_BYTES if scatters else lanes * 16 // probe.row, mix=mix)


def _workload(reading: Reading, machine: Machine, trips: int) -> Workload:
    probe, (code, bodies) = reading.probe, _code(reading, machine)

    def segment(steps: range | list[int], repeats: int = 1) -> Segment:
        accesses = [0 if code[step].kind in MEMORY_KINDS else NO_ACCESS for step in steps]
        return Segment(np.array(steps, np.int32), np.array(accesses, np.int32), repeats)

    paths: dict[int, Wave] = {}
    for role, body in zip(probe.roles, bodies, strict=True):
        wave = Wave((segment([0] * (1 + role.staggered)), segment(body, trips), segment([1])), head=body[0])
        paths |= dict.fromkeys(role.waves, wave)
    waves = tuple(paths.get(number, Wave((segment([1]),))) for number in range(probe.waves))
    groups, resources = (waves,) * probe.resident, Resources(probe.waves, vgprs=32)
    chip = ChipLoad(machine.chip.units if probe.whole_chip else 1, clock_mhz(reading, machine))
    return Workload(probe.name, machine.target, tuple(code), groups, (_access(probe, machine),), resources, chip=chip)
