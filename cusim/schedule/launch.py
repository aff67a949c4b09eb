"""A plan as a whole launch, with the addresses in global memory that its generated kernel touches."""

from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cusim import limits
from cusim.schedule.lower import GlobalAccess, Lowering
from cusim.schedule.plan.index import Index
from cusim.schedule.plan.operations import Fetch, Plan, Store, Tensor
from cusim.workload.launch import ABSENT, Launch, Stream

Numbers = NDArray[np.int64]


def launch_of(plan: Plan) -> Launch:
    """Every workgroup of a plan. The code of each is that of `lower(plan)`."""
    count = plan.problem.workgroups
    limits.require_within(count, limits.LAUNCHED_WORKGROUPS, "workgroups", plan.file)
    lowering = Lowering(plan)
    streams, workload = _Streams(plan), cache(lowering.workload)
    return Launch(
        streams=tuple(stream for access in lowering.global_accesses() for stream in streams.of(access)),
        work=np.full(count, lowering.path_length()),
        workload_of=lambda _: workload(),
    )


class _Streams:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        workgroup = np.arange(plan.problem.workgroups)
        self.names = names = plan.grid.values(workgroup)
        self.starts = {
            tensor.name: np.zeros_like(workgroup) + (tensor.first_row * tensor.pitch + tensor.first_byte).value(names)
            for tensor in plan.tensors
        }
        self.in_lanes = cache(self._in_lanes)

    def _in_lanes(self, index: Index, waves: range) -> Numbers:
        lane, wave = np.arange(self.plan.machine.unit.lanes), np.array(waves)[:, None]
        return np.zeros_like(lane + wave) + index.value({"lane": lane, "wave": wave})  # type: ignore[no-any-return]

    def _constant(self, index: Index) -> Any:
        return index.value(self.names)

    def of(self, access: GlobalAccess) -> Iterator[Stream]:
        operation, progress = access.operation, access.progress
        if isinstance(operation, Store):
            tensor = self.plan.tensors[-1]
            lanes, trips = self._stored(operation, tensor, access.waves), np.zeros(1, np.int64)
            width = operation.registers.width * tensor.format.bits // 8
        else:
            tensor, source = self.plan.tensor(operation.tile.buffer), operation.source
            row = self.in_lanes(source.row, access.waves) + source.row_offset
            if tensor.short_rows:
                row = np.minimum(row, self._constant(tensor.short_rows) - 1)
            lanes = row * self._constant(tensor.pitch) + self.in_lanes(source.column, access.waves)
            width = operation.width if isinstance(operation, Fetch) else 4 * operation.registers.width
            steps = access.steps + operation.tile.ahead
            if isinstance(operation, Fetch) and access.in_loop and self.plan.target.pointer_registers:
                steps = steps[steps < self.plan.steps]  # past the end, a cursor brings zeros and reads nothing
            trips = np.minimum(steps, self.plan.steps - 1) * tensor.step_bytes
        if len(trips) and (lanes != ABSENT).any():
            name, starts = tensor.argument.upper(), self.starts[tensor.name]
            yield Stream(access.instruction, name, width, lanes, trips, progress[: len(trips)], starts)

    def _stored(self, store: Store, tensor: Tensor, waves: range) -> Numbers:
        row = self.in_lanes(store.row, waves) + store.row_offset
        byte = (self.in_lanes(store.column, waves) + store.column_offset) * tensor.format.bits // 8
        pitch = self._constant(tensor.pitch)
        inside = (byte < pitch) & (row < self._constant(tensor.short_rows) if tensor.short_rows else True)
        return np.where(inside, row * pitch + byte, ABSENT)
