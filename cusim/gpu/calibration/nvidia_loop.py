"""The instructions of a microbenchmark on NVIDIA. Nothing decodes SASS, so they are built as a scenario's are."""

from collections.abc import Iterator
from functools import partial

from cusim.gpu.calibration.probe import ProbeRole, Step
from cusim.isa.instruction import VGPR, Instruction, Kind
from cusim.machine.description import Machine
from cusim.schedule.plan.operations import Origin
from cusim.schedule.targets import nvidia
from cusim.schedule.targets.stalls import with_stalls

MFMA = "mma_f32_16x8x16_bf16"
_ORIGIN = Origin("probe", 0)
_CHUNKS, _SUMS, _CHAIN = 0, 64, 144  # the first register of each of Bench's arrays, and of its chain
BARRIER_AND_END = (nvidia.emit(_ORIGIN, "bar_sync", Kind.BARRIER), nvidia.emit(_ORIGIN, "exit", Kind.END))


def nvidia_loop(role: ProbeRole, machine: Machine) -> list[Instruction]:
    return with_stalls(list(_trip(role)), machine)


def _trip(role: ProbeRole) -> Iterator[Instruction]:
    fetching, last_read = False, 0
    for step in role.steps():
        last_read = step.number if step.name == "read" else last_read
        yield from _step(step, role, fetching, last_read)
        if step.name in ("fetch", "read", "write", "barrier"):
            fetching = step.name == "fetch"
    yield from nvidia.trip_end(_ORIGIN, cursors=2 * bool(role.count("fetch")))  # its address, and where it lands


def _step(step: Step, role: ProbeRole, fetching: bool, last_read: int) -> list[Instruction]:
    def four(first: int, number: int) -> tuple[int, ...]:
        return tuple(range(VGPR + first + number % 16 * 4, VGPR + first + number % 16 * 4 + 4))

    emit = partial(nvidia.emit, _ORIGIN)
    name, number, argument = step
    sums, chunk, chain = four(_SUMS, number if name == "mfma" else 0), four(_CHUNKS, number), (VGPR + _CHAIN,)
    mfma = emit(MFMA, Kind.MFMA, sums, sums)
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
        "store": [emit("st_global", Kind.STORE, width=16)],
        "scatter": [emit("st_global", Kind.STORE, width=4)],
        "signal": nvidia.signal(_ORIGIN),
        "poll": nvidia.poll(_ORIGIN)[1:-2],
        "barrier": nvidia.barrier(_ORIGIN),
        "fence": [nvidia.fence(_ORIGIN)],
        "lap": [emit("iadd", Kind.VALU)] * 10,
    }[name]
