"""Runs a plan on NumPy arrays, with the register layouts of the ISA guides and the registers that it was allocated."""

import math
from collections.abc import Iterator

import numpy as np

from cusim.machine.load import load_machine
from cusim.schedule.parse.load import load_scenario
from cusim.schedule.parse.settings import ELEMENT_BYTES
from cusim.schedule.plan import operations as op
from cusim.schedule.plan.registers import allocate
from cusim.schedule.plan.resolve import plan

POISON = 0x5A


def planned(name, gpu=None, **overrides) -> op.Plan:
    scenario = load_scenario(name, overrides)
    return plan(scenario, load_machine(gpu or scenario.gpu))


def computes_the_product(plan: op.Plan) -> bool:
    """Whether the first workgroup's tile comes out right, on small integers in place of floats."""
    run = _Run(plan)
    run.to_the_end()
    return np.array_equal(run.c, run.matrices["A"].astype(np.int64) @ run.matrices["B"].astype(np.int64).T)


class _Run:
    def __init__(self, plan: op.Plan) -> None:
        self.plan, self.lanes = plan, plan.machine.unit.lanes
        self.element = np.dtype(f"i{ELEMENT_BYTES[plan.dtype]}")
        random = np.random.default_rng(1)
        self.matrices = {
            name: random.integers(-9, 9, (rows, plan.size.k)).astype(self.element)
            for name, rows in zip("AB", plan.tile, strict=False)
        }
        self.c = np.full(plan.tile[:2], POISON, np.int64)
        self.lds = np.full(-(-plan.resources.lds_bytes // 4) * 4, POISON, np.uint8)
        self.lane = np.arange(self.lanes)

    def to_the_end(self) -> None:
        waves = {self._wave(program, wave): "go" for program in self.plan.programs for wave in program.waves}
        for _ in range(10_000):
            everyone_waits = all(state == "barrier" for state in waves.values())
            waves = {wave: next(wave, "") if everyone_waits or at != "barrier" else at for wave, at in waves.items()}
            if not (waves := {wave: state for wave, state in waves.items() if state}):
                return
        raise AssertionError("the plan does not end")

    def _wave(self, program: op.Program, wave: int) -> Iterator[str]:
        allocation = allocate(program, self.plan.machine)
        vgprs = np.full((self.lanes, allocation.vgprs), POISON, np.int32)
        agprs = np.full((self.lanes, allocation.agprs), POISON, np.int32)
        sums = [array for array in program.arrays if array.use == "accumulator"]
        in_agprs = {array.name for array in sums if allocation.agprs}

        def registers(run: op.Registers) -> np.ndarray:
            first = allocation.vectors[run[:2]] + run.first
            return (agprs if run.array in in_agprs else vgprs)[:, first : first + run.width]

        for array in sums:
            registers(op.Registers(array.name, 0, 0, array.length * array.width))[:] = 0
        bodies = [(program.loop[t % self.plan.unroll], t) for t in range(self.plan.steps)]
        for operations, t in [(program.prologue, 0), *bodies, (program.epilogue, 0)]:
            for operation in operations:
                if isinstance(operation, op.Barrier) and wave in (operation.waves or program.waves):
                    yield "barrier"
                while isinstance(operation, op.Await) and not self._ready(operation, t):
                    yield "poll"
                self._execute(operation, wave, t, registers)

    def _ready(self, poll: op.Await, t: int) -> bool:
        return self.lds.view(np.int32)[poll.address // 4] >= poll.value + poll.stride * (t // self.plan.unroll)

    def _execute(self, operation: op.Operation, wave: int, t: int, registers) -> None:
        def at(index):
            return index.at(wave, self.lanes)[:, None]

        def load(width):
            matrix, (row, row_offset, column) = self.matrices[operation.tile.buffer].view(np.uint8), operation.source
            start = min(t + operation.tile.ahead, self.plan.steps - 1) * (matrix.shape[1] // self.plan.steps)
            return matrix[at(row) + row_offset, start + at(column) + np.arange(width)]

        words = self.lds.view(np.int32)
        match operation:
            case op.Fetch(width=width, lds=lds, offset=offset):
                self.lds[at(lds) + offset + self.lane[:, None] * width + np.arange(width)] = load(width)
            case op.Load(registers=run):
                registers(run)[:] = load(16).view(np.int32)
            case op.Write(lds=lds, offset=offset, registers=run):
                words[(at(lds) + offset) // 4 + np.arange(run.width)] = registers(run)
            case op.Read(lds=lds, offset=offset, registers=run) if self.lanes == 32:
                rows = (at(lds)[:, 0] + offset)[8 * np.arange(4) + self.lane[:, None] // 4]  # ldmatrix.x4
                registers(run)[:] = words[rows // 4 + self.lane[:, None] % 4]
            case op.Read(lds=lds, offset=offset, registers=run):
                registers(run)[:] = words[(at(lds) + offset) // 4 + np.arange(run.width)]
            case op.Mfma(first=first, second=second, accumulator=sums):
                operands = (registers(run).copy().view(self.element).astype(np.int32) for run in (first, second))
                registers(sums)[:] += (self._mma if self.lanes == 32 else self._mfma)(*operands)
            case op.Store(registers=run):
                columns = at(operation.column) + operation.column_offset + np.arange(run.width)
                self.c[at(operation.row) + operation.row_offset, columns] = registers(run)
            case op.ClearFlags(address=address, count=count):
                words[address // 4 : address // 4 + count] = 0
            case op.RaiseFlag(address=address):
                words[address // 4] += 1

    def _mfma(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        side, lane = self.plan.mfma.m, self.lane[:, None]
        a, b = (each.reshape(-1, side, each.shape[1]).transpose(1, 0, 2).reshape(side, -1) for each in (first, second))
        assert a.shape[1] == self.plan.mfma.k
        register = np.arange(math.prod(self.plan.mfma[:2]) // 64)
        return (a @ b.T)[8 * (register // 4) + 4 * (lane // side) + register % 4, lane % side]

    def _mma(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        group, pair, i = self.lane[:, None] // 4, self.lane[:, None] % 4 * 2, np.arange(8)
        a, b = np.zeros((16, 16), np.int32), np.zeros((16, 8), np.int32)
        a[group + 8 * (i // 2 % 2), pair + i % 2 + 8 * (i // 4)] = first
        b[pair + i[:4] % 2 + 8 * (i[:4] // 2), group] = second
        return (a @ b)[group + 8 * (i[:4] // 2), pair + i[:4] % 2]
