"""A plan as a whole launch, with the addresses in global memory that its generated kernel touches."""

from collections.abc import Iterator
from functools import cache

import numpy as np
from numpy.typing import NDArray

from cusim import limits
from cusim.schedule.lower import GlobalAccess, Lowering
from cusim.schedule.plan.index import Index
from cusim.schedule.plan.operations import Fetch, Load, Plan, Store
from cusim.workload.launch import ABSENT, Launch, Stream

Numbers = NDArray[np.int64]


def launch_of(plan: Plan) -> Launch:
    """Every workgroup of a plan. The code of each is that of `lower(plan)`."""
    limits.require_within(plan.problem.workgroups, limits.LAUNCHED_WORKGROUPS, "workgroups", plan.file)
    lowering, streams = Lowering(plan), _Streams(plan)
    return Launch(
        streams=tuple(stream for access in lowering.global_accesses() for stream in streams.of(access)),
        work=streams.zeros + lowering.path_lengths(streams.names),
        workload_of=lowering.workload,
        then=launch_of(plan.then) if plan.then else None,
    )


class _Streams:
    def __init__(self, plan: Plan) -> None:
        self.plan, self.zeros = plan, np.zeros(plan.problem.workgroups, np.int64)
        self.names = names = plan.grid.values(np.arange(len(self.zeros)))
        self.starts = {
            tensor.name: self.zeros + (tensor.first_row * tensor.pitch + tensor.first_byte).value(names)
            for tensor in plan.tensors
        }
        # Workgroups are of one kind if their fetches stop advancing at the same K step.
        last, self.steps = names["last_step"], np.minimum(names["steps"], plan.steps)
        self.kinds = {step: last == step for step in sorted(set(np.ravel(last).tolist()))}
        self.in_lanes = cache(self._in_lanes)

    def _in_lanes(self, index: Index, waves: range) -> Numbers:
        lane, wave = np.arange(self.plan.machine.unit.lanes), np.array(waves)[:, None]
        values: Numbers = np.zeros_like(lane + wave) + index.value({"lane": lane, "wave": wave})
        return values

    def of(self, access: GlobalAccess) -> Iterator[Stream]:
        if isinstance(access.operation, Store):
            return self._stores(access, access.operation)
        return self._loads(access, access.operation)

    def _stores(self, access: GlobalAccess, store: Store) -> Iterator[Stream]:
        tensor = self.plan.tensors[-1]
        element, pitch = tensor.format.bytes(1), tensor.pitch.value(self.names)
        row = self.in_lanes(store.row, access.waves) + store.row_offset
        byte = (self.in_lanes(store.column, access.waves) + store.column_offset) * element
        inside = (byte < pitch) & (row < tensor.short_rows.value(self.names) if tensor.short_rows else True)
        if inside.any():
            lanes, width = np.where(inside, row * pitch + byte, ABSENT), store.registers.width * element
            name, starts = tensor.argument.upper(), self.starts[tensor.name]
            yield Stream(access.instruction, name, width, lanes, np.zeros(1, np.int64), access.progress, starts)

    def _loads(self, access: GlobalAccess, load: Fetch | Load) -> Iterator[Stream]:
        plan, source, tensor = self.plan, load.source, self.plan.tensor(load.tile.buffer)
        row = self.in_lanes(source.row, access.waves) + source.row_offset
        wanted = row
        if tensor.short_rows:
            row = np.minimum(row, tensor.short_rows.value(self.names) - 1)
        lanes = row * tensor.pitch.value(self.names) + self.in_lanes(source.column, access.waves) + source.column_offset
        lanes = np.where(row == wanted, lanes, ABSENT) if plan.masks_rows(load) else lanes
        starts, (trips, left) = self.starts[tensor.name], np.divmod(self.steps, plan.unroll)
        # Lanes past the end of a partial K step take its last bytes again, which adds nothing to what is touched.
        ends = starts + tensor.end.value(self.names) if tensor.end else None
        first = (access.body or 0) + load.tile.ahead  # the K step that it loads in the first trip
        at_cursor = access.body is not None and plan.has_cursor(load)  # past the last K step, that reads nothing
        is_idle = at_cursor
        for last, chosen in self.kinds.items():
            if access.repeats:
                counts = np.minimum(trips, (last - first) // plan.unroll + 1) if at_cursor else trips
                most = int(np.max(counts * chosen))
                offsets = np.minimum(first + plan.unroll * np.arange(max(most, 0)), last) * tensor.step_bytes
                runs, shift = chosen & (counts > 0), 0
                executions = None if np.all((counts == most) | ~runs) else np.maximum(counts, 0)
            else:
                step = first if access.body is None else trips * plan.unroll + first
                runs = chosen & (access.body is None or left > access.body) & ((step <= last) | (not at_cursor))
                offsets, shift, executions = np.zeros(1, np.int64), np.minimum(step, last) * tensor.step_bytes, None
                if np.ndim(shift) == 0:
                    offsets, shift = offsets + shift, 0
            if np.any(runs):
                is_idle = False
                own = starts if np.all(runs) and np.ndim(shift) == 0 else np.where(runs, starts + shift, ABSENT)
                where = (lanes, offsets, access.progress[: len(offsets)], own, executions, ends)
                yield Stream(access.instruction, tensor.argument.upper(), load.width, *where)
        if is_idle:  # without a stream, its addresses would count as unknown
            nowhere = (lanes, access.progress * 0, access.progress, self.zeros + ABSENT)
            yield Stream(access.instruction, tensor.argument.upper(), load.width, *nowhere)
