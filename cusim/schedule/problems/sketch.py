"""A sketch: buffers and an instruction mix that compute nothing."""

import re
from collections.abc import Iterator

from cusim.machine.description import Machine
from cusim.schedule.parse.formats import FORMATS, INPUT_FORMATS
from cusim.schedule.parse.scenario import Variant
from cusim.schedule.parse.steps import Action
from cusim.schedule.plan import geometry as sizes
from cusim.schedule.plan.expand import Expander
from cusim.schedule.plan.grid import GridFormulas
from cusim.schedule.plan.index import Index
from cusim.schedule.plan.operations import Mfma, Operation
from cusim.schedule.plan.tensors import Buffer, Tensor, TileRoute
from cusim.workload import Problem


def measure_sketch(variant: Variant, machine: Machine) -> sizes.Geometry:
    """Its flops are left at 0, since they follow from its steps."""
    settings, grid = variant.settings, GridFormulas()
    dtype, output = sizes.choose_formats(variant, tuple(name for name in INPUT_FORMATS if not FORMATS[name].scaled))
    mfma, opcode = sizes.choose_mfma(variant, machine, dtype)
    sizes.require_keys(variant, "A sketch", ("iterations", "workgroups"))
    steps = settings.iterations or 0
    grid.let("last_step", grid.let("steps", grid.let("STEPS", steps)) - 1)
    buffers: list[Buffer] = []
    tensors = []
    for number, (name, table) in enumerate(settings.buffers.items()):
        if not re.fullmatch("[A-Z]+", name):
            raise variant.error(f"'{name}' cannot name a buffer. Use capital letters only.", "buffers", name)
        if table.preshuffled:
            raise variant.error("only a GEMM's A or B can be preshuffled. Remove the key.", "buffers", name)
        rows, columns = variant.dimensions(table.shape or "", (2,), "64x128", "buffers", name, "shape")
        if rows % (multiple := (table.parts or 1) * mfma.m):
            message = f"the {rows} rows of {name} do not divide into parts and MFMAs. Make it a multiple of {multiple}."
            raise variant.error(message, "buffers", name, "shape")
        row, staging = FORMATS[dtype].bytes(columns), sizes.staging(variant, machine, name, buffers)
        buffers.append(Buffer(name, TileRoute.UNORDERED, rows, row, table.parts or 1, 1, *staging, mfma.m))
        pitch = grid.let(f"{name}_ROW", Index("STEPS") * row)
        tensors.append(Tensor(name, "ab"[number % 2], FORMATS[dtype], rows * row * steps, pitch, step_bytes=row))
    geometry = sizes.Geometry(
        dtype=dtype,
        output=output,
        wave_grid=sizes.wave_grid(variant),
        mfma=mfma,
        mfma_opcode=opcode,
        steps=steps,
        buffers=tuple(buffers),
        grid=grid,
        tensors=tuple(tensors),
        problem=Problem(0, settings.workgroups or 0, dtype),
        notes=("A sketch: it has a kernel's instruction mix and computes no result.",),
    )
    for buffer in buffers:
        sizes.require_rows(variant, machine, geometry, buffer, "buffers", buffer.name)
    sizes.require_lds(variant, machine, geometry, "buffers")
    return geometry


class SketchExpander(Expander):
    def compute(self, action: Action, t: int) -> Iterator[Operation]:
        """A sketch multiplies a tile by registers that the wave keeps, as attention does its queries."""
        mfma = self.geometry.mfma
        for name in action.names:
            buffer, part = self.buffers[name.buffer], name.part or 0
            fragment = self.fragment(buffer, part, t)
            kept = self.vectors(f"with_{buffer.name.lower()}", len(fragment[0]), self.operand_width(mfma.n), "scratch")
            width = mfma.m * mfma.n // self.lanes
            sums = self.vectors(f"sum_{buffer.name.lower()}{part}", len(fragment), width, "accumulator")
            for block, _, k in self.order(len(fragment), 1, len(kept)):
                yield Mfma(action.origin, fragment[block][k], kept[k], sums[block])
