"""Runs a plan on NumPy arrays, with the register layouts of the ISA guides and the registers that it was allocated."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from cusim.gpu.reference import element_type, random_inputs, result_fault
from cusim.machine.load import load_machine
from cusim.predict.grid import resident_workgroups
from cusim.schedule.parse.load import load_scenario
from cusim.schedule.plan import operations as op
from cusim.schedule.plan.registers import allocate
from cusim.schedule.plan.resolve import plan
from cusim.schedule.problems.arguments import shuffle

POISON = 0xFF  # a NaN in every type
F32 = np.float32


def on_a_unit(workload, machine, rounds=1):
    """As many copies of a scenario's workgroup as share a unit, `rounds` times over."""
    resident = resident_workgroups(workload.resources, machine, workload.problem.workgroups)
    return replace(workload, groups=workload.groups[:1] * resident * rounds)


def planned(name, gpu=None, **overrides) -> op.Plan:
    scenario = load_scenario(name, overrides)
    return plan(scenario, load_machine(gpu or scenario.gpu))


def computes_its_result(plan: op.Plan) -> bool:
    """Whether the whole grid gives NumPy's result. The plan has no scales."""
    inputs = next(random_inputs(plan, np.random.default_rng(1)))
    memory = {name: shuffle(plan, name, array) for name, array in inputs.items()}
    for kernel in filter(None, (plan, plan.then)):
        memory[kernel.tensors[-1].argument] = output = np.full(kernel.tensors[-1].size, POISON, np.uint8)
        for workgroup in range(kernel.problem.workgroups):
            with np.errstate(all="ignore"):
                _Workgroup(kernel, memory, workgroup).to_the_end()
    return not result_fault(plan, inputs, output)


class _Workgroup:
    def __init__(self, plan: op.Plan, memory: dict, number: int) -> None:
        self.plan, self.memory, self.names = plan, memory, plan.grid.values(number)
        self.lane = np.arange(plan.machine.unit.lanes)
        self.kind = element_type(plan.dtype, plan.machine.target)
        self.lds = np.full(-(-plan.resources.lds_bytes // 4) * 4, POISON, np.uint8)

    def to_the_end(self) -> None:
        waves = {_Wave(self, program, wave).run(): "go" for program in self.plan.programs for wave in program.waves}
        for _ in range(10_000):
            everyone_waits = all(state == "barrier" for state in waves.values())
            waves = {wave: next(wave, "") if everyone_waits or at != "barrier" else at for wave, at in waves.items()}
            if not (waves := {wave: state for wave, state in waves.items() if state}):
                return
        raise AssertionError("the plan does not end")


class _Wave:
    def __init__(self, group: _Workgroup, program: op.Program, wave: int) -> None:
        self.group, self.plan, self.program, self.lane = group, group.plan, program, group.lane
        self.names = group.names | {"lane": self.lane, "wave": wave}
        self.allocation = allocation = allocate(program, self.plan.machine)
        self.files = [np.full((len(self.lane), count), -1, np.int32) for count in (allocation.vgprs, allocation.agprs)]
        self.in_agprs = {array.name for array in program.arrays if array.use == "accumulator" and allocation.agprs}
        for array in program.arrays:
            for element in range(array.length) if array.use in ("accumulator", "total", "maximum") else ():
                vector = self.registers(op.Registers(array.name, element, 0, array.width)).view(F32)
                vector[:] = -1e30 if array.use == "maximum" else 0

    def registers(self, run: op.Registers) -> np.ndarray:
        first = self.allocation.vectors[run[:2]] + run.first
        return self.files[run.array in self.in_agprs][:, first : first + run.width]

    def at(self, index) -> np.ndarray:
        return (index.value(self.names) + 0 * self.lane)[:, None]

    def run(self) -> Iterator[str]:
        program, flags = self.program, self.group.lds.view(np.int32)
        bodies = [(program.loop[t % self.plan.unroll], t) for t in range(self.names["steps"])]
        for operations, t in [(program.prologue, 0), *bodies, (program.epilogue, 0)]:
            self.names["t"] = t
            for each in operations:
                if isinstance(each, op.Barrier) and self.names["wave"] in (each.waves or program.waves):
                    yield "barrier"
                while isinstance(each, op.Await) and flags[each.address // 4] < each.value + each.stride * (
                    t // self.plan.unroll
                ):
                    yield "poll"
                self.execute(each, t)

    def share(self, tensor) -> np.ndarray:
        return self.group.memory[tensor.argument][
            (tensor.first_row * tensor.pitch + tensor.first_byte).value(self.names) :
        ]

    def load(self, access, t: int) -> np.ndarray:
        tensor, (row, row_offset, column, column_offset) = self.plan.tensor(access.tile.buffer), access.source
        row = np.minimum(self.at(row) + row_offset, self.at(tensor.short_rows) - 1 if tensor.short_rows else 1 << 40)
        step = min(t + access.tile.ahead, self.names["last_step"])
        byte = row * self.at(tensor.pitch) + self.at(column) + column_offset + step * tensor.step_bytes
        byte = np.minimum(byte, self.at(tensor.end) - access.width) if tensor.end else byte
        return self.share(tensor)[byte + np.arange(access.width)]

    def store(self, store: op.Store) -> None:
        tensor = self.plan.tensors[-1]
        kind = element_type(tensor.format.name, "")
        row, column = np.broadcast_arrays(
            self.at(store.row) + store.row_offset,
            self.at(store.column) + store.column_offset + np.arange(store.registers.width),
        )
        inside, values = (row < self.names["M"]) & (column < self.names["N"]), self.registers(store.registers).view(F32)
        self.share(tensor).view(kind)[(row * self.names["N"] + column)[inside]] = values[inside].astype(kind)

    def read(self, read: op.Read) -> np.ndarray:
        halves, start, lane = (
            self.group.lds.view(np.uint16),
            (self.at(read.lds)[:, 0] + read.offset) // 2,
            self.lane[:, None],
        )
        element = np.arange(read.width // 2)
        if len(self.lane) == 32:  # ldmatrix.x4
            row, column = lane // 4, lane % 4 * 2 + element % 2
            row, column = (column, row) if read.transposed else (row, column)
            return halves[start[element // 2 * 8 + row] + column]
        if read.transposed:
            return halves[start[lane // 16 * 16 + element * 4 + lane % 16 // 4] + lane % 4]
        return halves[start[:, None] + element]

    def execute(self, operation: op.Operation, t: int) -> None:
        lds, words = self.group.lds, self.group.lds.view(np.int32)
        match operation:
            case op.Fetch(width=width, offset=offset):
                lds[self.at(operation.lds) + offset + self.lane[:, None] * width + np.arange(width)] = self.load(
                    operation, t
                )
            case op.Load(registers=run):
                self.registers(run)[:] = self.load(operation, t).view(np.int32)
            case op.Write(offset=offset, registers=run):
                words[(self.at(operation.lds) + offset) // 4 + np.arange(run.width)] = self.registers(run)
            case op.Read(registers=run):
                self.registers(run)[:] = self.read(operation).view(np.int32)
            case op.Mfma(first=first, second=second, accumulator=sums, fresh=fresh):
                operands = (self.registers(run).copy().view(self.group.kind).astype(F32) for run in (first, second))
                product, values = (
                    (self.mma if len(self.lane) == 32 else self.mfma)(*operands),
                    self.registers(sums).view(F32),
                )
                values[:] = product if fresh else values + product
            case op.Valu(result=result):
                self.registers(result)[:] = self.valu(operation).view(np.int32)
            case op.Seldom(operations=work, ahead=ahead, factors=factors):
                for each in work if factors or t + ahead >= self.names["first_masked"] else ():
                    self.execute(each, t)
            case op.Store():
                self.store(operation)
            case op.ClearFlags(address=address, count=count):
                words[address // 4 : address // 4 + count] = 0
            case op.RaiseFlag(address=address):
                words[address // 4] += 1

    def valu(self, valu: op.Valu) -> np.ndarray:
        x, y, z, *_ = [self.registers(each).view(F32) for each in (*valu.sources, valu.carried) if each] + [None] * 3
        given, kind = valu.formula and self.at(valu.formula), self.group.kind
        scale = F32(math.log2(math.e) / math.sqrt(self.names["N"]))
        return {
            "same": lambda: x,
            "plus": lambda: x + y,
            "accumulate": lambda: x + y,
            "times": lambda: x * y,
            "max2": lambda: np.maximum(x, y),
            "max3": lambda: np.maximum(np.maximum(x, y), z),
            "power_of_2": lambda: np.exp2(x),
            "inverse_of": lambda: 1 / x,
            "max_across": lambda: np.maximum(x, x[self.lane ^ given[0]]),
            "sum_across": lambda: x + x[self.lane ^ given[0]],
            "last_visible": lambda: given.astype(np.int32),
            "mask": lambda: np.where(given <= y.view(np.int32), x, F32(-3e38)),
            "in_log2": lambda: x * scale,
            "drop_from": lambda: y - x,
            "raise_maximum": lambda: np.where(x < -8, y, z),
            "drop_if_raised": lambda: np.where(x < -8, x, F32(0)),
            "below": lambda: x * scale - y,
            "pack": lambda: np.hstack([x, y]).astype(kind),
            "low_halves": lambda: np.hstack([x.view(np.uint16)[:, :1], y.view(np.uint16)[:, :1]]),
            "high_halves": lambda: np.hstack([x.view(np.uint16)[:, 1:], y.view(np.uint16)[:, 1:]]),
        }[valu.function]()

    def mfma(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        side, lane = self.plan.mfma.m, self.lane[:, None]
        a, b = (each.reshape(-1, side, each.shape[1]).transpose(1, 0, 2).reshape(side, -1) for each in (first, second))
        assert a.shape[1] == self.plan.mfma.k
        register = np.arange(math.prod(self.plan.mfma[:2]) // 64)
        return (a @ b.T)[8 * (register // 4) + 4 * (lane // side) + register % 4, lane % side]

    def mma(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        group, pair, i = self.lane[:, None] // 4, self.lane[:, None] % 4 * 2, np.arange(8)
        a, b = np.zeros((16, 16), F32), np.zeros((16, 8), F32)
        a[group + 8 * (i // 2 % 2), pair + i % 2 + 8 * (i // 4)] = first
        b[pair + i[:4] % 2 + 8 * (i[:4] // 2), group] = second
        return (a @ b)[group + 8 * (i[:4] // 2), pair + i[:4] % 2]
