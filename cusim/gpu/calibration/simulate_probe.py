"""A microbenchmark's instructions as a workload, so that the engine can be asked what they take."""

from collections.abc import Iterator
from functools import partial
from statistics import fmean

import numpy as np

from cusim.engine.simulate import simulate
from cusim.gpu.calibration.probe import Probe, ProbeRole, Step
from cusim.isa.decode import decode
from cusim.isa.instruction import VGPR, Instruction, Kind
from cusim.machine.description import Machine
from cusim.schedule.plan.operations import Origin
from cusim.schedule.targets import nvidia
from cusim.schedule.targets.stalls import with_stalls
from cusim.schedule.targets.target import NVIDIA, target_of
from cusim.workload import NO_ACCESS, Access, ChipLoad, Mix, Resources, Segment, Wave, Workload

# The difference between two runs leaves out what it takes to start and to end.
_SHORT, _LONG = 8, 24
_SETTLING = 3  # times as many trips under load, where latency follows the recent demand
_ORIGIN = Origin("probe", 0)
# The first register of each of Bench's arrays, and of its single values.
_CHUNKS, _SUMS, _OPERANDS, _VALUES, _CHAIN, _LDS = 0, 64, 128, 136, 144, 145


def mfma_opcode(machine: Machine) -> str:
    """The MFMA that the probes use."""
    amd = "v_mfma_f32_16x16x32_bf16" if machine.target == "gfx950" else "v_mfma_f32_16x16x16_bf16"
    return "mma_f32_16x8x16_bf16" if target_of(machine) is NVIDIA else amd


def simulated_cycles(probe: Probe, machine: Machine) -> float:
    """The cycles that the engine takes for a trip of the probe's first role."""
    memory = "loaded" if probe.whole_chip else "hbm" if probe.footprint == "hbm" else "l2"
    code, bodies = probe_code(probe, machine)
    ends = []
    scale = _SETTLING if memory == "loaded" else 1
    for trips in (_SHORT * scale, _LONG * scale):
        waves = simulate(_workload(probe, machine, code, bodies, trips), machine, memory, skip=False).waves
        groups = [waves[first : first + probe.waves] for first in range(0, len(waves), probe.waves)]
        ends.append(fmean(max(group[number].end for number in probe.roles[0].waves) for group in groups))
    return (ends[1] - ends[0]) / (_LONG - _SHORT) / scale


def probe_code(probe: Probe, machine: Machine) -> tuple[list[Instruction], list[range]]:
    """All instructions, and those of each role's loop. The first two are a barrier and the end."""
    if target_of(machine) is NVIDIA:
        code = [nvidia.emit(_ORIGIN, "bar_sync", Kind.BARRIER), nvidia.emit(_ORIGIN, "exit", Kind.END)]
        loops = [with_stalls(list(_nvidia_loop(role, machine)), machine) for role in probe.roles]
    else:
        code = [decode(text, machine.target) for text in ("s_barrier", "s_endpgm")]
        loops = [[decode(text, machine.target) for text in _amd_loop(role, machine)] for role in probe.roles]
    bodies = []
    for loop in loops:
        bodies.append(range(len(code), len(code) + len(loop)))
        code += loop
    return code, bodies


def _workload(probe: Probe, machine: Machine, code: list[Instruction], bodies: list[range], trips: int) -> Workload:
    misses = probe.footprint == "hbm" or probe.megabytes << 20 > machine.chip.l2_size * machine.chip.dies
    mix = Mix(float(probe.footprint != "l1"), misses / probe.share, misses / probe.share, misses, misses)
    access = Access(lines=machine.unit.lanes * 16 // probe.row, mix=mix)

    def segment(steps: range | list[int], repeats: int = 1) -> Segment:
        accesses = [0 if code[step].kind in (Kind.LOAD, Kind.LOAD_LDS) else NO_ACCESS for step in steps]
        return Segment(np.array(steps, np.int32), np.array(accesses, np.int32), repeats)

    paths: dict[int, Wave] = {}
    for role, body in zip(probe.roles, bodies, strict=True):
        wave = Wave((segment([0] * (1 + role.staggered)), segment(body, trips), segment([1])), head=body[0])
        paths |= dict.fromkeys(role.waves, wave)
    waves = tuple(paths.get(number, Wave((segment([1]),))) for number in range(probe.waves))
    groups, resources = (waves,) * probe.resident, Resources(probe.waves, vgprs=32)
    chip = ChipLoad(machine.chip.units, machine.chip.dense_mhz.get("bf16", machine.chip.peak_mhz))
    return Workload(probe.name, machine.target, tuple(code), groups, (access,), resources, chip=chip)


def _amd_loop(role: ProbeRole, machine: Machine) -> Iterator[str]:
    def four(first: int, number: int) -> str:
        return f"v[{first + number % 16 * 4}:{first + number % 16 * 4 + 3}]"

    operand = f"v[{_OPERANDS}:{_OPERANDS + (3 if machine.target == 'gfx950' else 1)}]"
    if role.count("fetch"):
        yield from ("s_add_u32 s0, s2, s4", "s_addc_u32 s1, s3, 0", "s_add_i32 s4, s4, s5", "s_and_b32 s4, s4, s6")
    for name, number, argument in role.steps():
        sums, value = four(_SUMS, number if name == "mfma" else 0), f"v{_VALUES + number % 8}"
        mfma = f"{mfma_opcode(machine)} {sums}, {operand}, {operand}, {sums}"
        load = f"global_load_dwordx4 {four(_CHUNKS, number)}, v{_LDS}, s[0:1]"
        yield from {
            "mfma": [mfma],
            "mfma_chain": [mfma],
            "valu": [f"v_not_b32 {value}, {value}"],
            "valu_chain": [f"v_not_b32 v{_VALUES}, v{_VALUES}"],
            "exp": [f"v_exp_f32 {value}, {value}"],
            "read": [f"ds_read_b128 {four(_CHUNKS, number)}, v{_CHAIN}"],
            "use": ["s_waitcnt lgkmcnt(0)", f"v_and_or_b32 v{_CHAIN}, v{_CHUNKS}, s7, v{_LDS}"],
            "write": [f"ds_write_b128 v{_LDS}, {four(_OPERANDS, 0)}"],
            "fetch": [load],
            "wait": [f"s_waitcnt vmcnt({min(argument * role.count('fetch'), machine.memory.counter_limit)})"],
            "load_chain": [load, "s_waitcnt vmcnt(0)"],
            "barrier": ["s_barrier"],
            "lap": ["s_memtime s[8:9]", "s_waitcnt lgkmcnt(0)", *["s_add_u32 s10, s10, s8"] * 6],
        }.get(name, [])
    yield from ("s_add_i32 s11, s11, -1", "s_cmp_eq_u32 s11, 0", "s_cbranch_scc0 loop")


def _nvidia_loop(role: ProbeRole, machine: Machine) -> Iterator[Instruction]:
    fetching, last_read = False, 0
    for step in role.steps():
        last_read = step.number if step.name == "read" else last_read
        yield from _nvidia_step(step, role, machine, fetching, last_read)
        if step.name in ("fetch", "read", "write", "barrier"):
            fetching = step.name == "fetch"
    yield from nvidia.trip_end(_ORIGIN, cursors=2 * bool(role.count("fetch")))  # its address, and where it lands


def _nvidia_step(step: Step, role: ProbeRole, machine: Machine, fetching: bool, last_read: int) -> list[Instruction]:
    def four(first: int, number: int) -> tuple[int, ...]:
        return tuple(range(VGPR + first + number % 16 * 4, VGPR + first + number % 16 * 4 + 4))

    emit = partial(nvidia.emit, _ORIGIN)
    name, number, argument = step
    sums, chunk, chain = four(_SUMS, number if name == "mfma" else 0), four(_CHUNKS, number), (VGPR + _CHAIN,)
    mfma = emit(mfma_opcode(machine), Kind.MFMA, sums, sums)
    return {
        "mfma": [mfma],
        "mfma_chain": [mfma],
        "valu": [emit("shf", Kind.VALU)],
        "valu_chain": [emit("shf", Kind.VALU, chain, chain)],
        "exp": [emit("ex2", Kind.TRANSCENDENTAL)],
        "read": [emit("ldmatrix_x4", Kind.LDS_READ, chunk, chain, width=16)],
        "use": [emit("lop3", Kind.VALU, chain, four(_CHUNKS, last_read))],
        "write": [emit("ds_write_b128", Kind.LDS_WRITE, width=16)],
        "fetch": nvidia.fetch(_ORIGIN, 16, first=not fetching),
        "commit": [emit("cp_async_commit", Kind.NOP)],
        "wait": [nvidia.wait(_ORIGIN, argument * role.count("fetch"))],
        "load_chain": [
            *[emit("iadd", Kind.VALU, chain, four(_CHUNKS, 0))] * 3,
            emit("ld_global", Kind.LOAD, four(_CHUNKS, 0), chain, width=16),
        ],
        "barrier": nvidia.barrier(_ORIGIN),
        "fence": [nvidia.fence(_ORIGIN)],
        "lap": [emit("iadd", Kind.VALU)] * 10,
    }[name]
