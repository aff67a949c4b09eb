"""What a frame needs of each resource, with no simulation: whether it can fit, and how fast it could be at best."""

import math
from typing import NamedTuple

from cusim.errors import InputError
from cusim.machine.banks import lds_form
from cusim.machine.occupancy import occupancy
from cusim.memory.mix import with_hit_rates
from cusim.memory.steady import SteadyMemory, steady_memory
from cusim.optimize.tune.arrange import arrange, lifetimes
from cusim.optimize.tune.design import Design, Frame, Gemm, Parts
from cusim.predict.clock import matrix_power, sustained_mhz
from cusim.schedule.parse.formats import FORMATS
from cusim.schedule.plan.geometry import LOAD_BYTES, mfma_shapes
from cusim.schedule.problems.gemm import tile_count
from cusim.schedule.targets.target import target_of
from cusim.workload import ChipLoad, Mix, Resources

SPARE_REGISTERS = 8  # a compiler may need so many more than a plan does, and must not spill
_ADDRESS_REGISTERS = 6  # the fewest that any plan has
_SHARPNESS = 5  # of the norm by which a guess lets a nearly full resource slow the fullest one
_LIKELY_USE = 0.8  # of the matrix pipes, for the clock at which memory's times become cycles
_USUAL_TRAFFIC = {"llc": 0.3, "hbm": 0.1}  # shares of their rates, for the power that they take


class Outlook(NamedTuple):
    """A frame's prospects, in microseconds without the cost of the launch."""

    least: float  # no order of the work is faster
    likely: float  # a guess, which only says what to try first
    memory: SteadyMemory


class Bounds:
    """The arithmetic of one GEMM on one GPU."""

    def __init__(self, gemm: Gemm) -> None:
        self.gemm, self.machine = gemm, gemm.machine
        groups = {
            shape: gemm.machine.matrix_group(name) for shape, name in mfma_shapes(gemm.machine, gemm.dtype).items()
        }
        self.mfma_cycles = {shape: group.cycles for shape, group in groups.items() if group}
        self._power = matrix_power(gemm.machine.chip, gemm.dtype)

    def lds_bytes(self, frame: Frame) -> int:
        """Of the tiles alone. Flags take a few more."""
        return (frame.tile.m + frame.tile.n) * frame.tile.k * self.gemm.element_bytes * frame.stages

    def fragment_registers(self, frame: Frame, parts: Parts) -> int:
        """The fewest for tiles, in any order. B stays while the parts of A go by."""
        a_rows, b_rows = frame.tile.m // frame.grid[0], frame.tile.n // frame.grid[1]
        rows = a_rows // parts[0] + (b_rows if parts[0] > 1 else b_rows // parts[1])
        # A load holds its registers for half a K step at least.
        staging = (frame.tile.m + frame.tile.n) / frame.consumers / 2 if frame.staged else 0
        return self._registers(frame, rows / parts[2] + staging)

    def fits(self, design: Design) -> bool:
        """Whether a design has a safe order, and registers for all the tiles that it holds at once."""
        if (cells := arrange(design)) is None:
            return False
        frame, rows = design.frame, [0.0] * len(cells)
        for access, positions in lifetimes(cells):
            side = "AB".index(access.tile[0])
            sharers = frame.grid[side] * design.parts[2] if access.verb == "read" else frame.consumers
            for position in positions:
                rows[position % len(cells)] += frame.tile[side] / design.parts[side] / sharers
        return self.resident(frame, self._registers(frame, max(rows))) > 0

    def _registers(self, frame: Frame, rows: float) -> int:
        return int(rows * frame.tile.k * self.gemm.element_bytes / self.machine.unit.lanes / 4)

    def resident(self, frame: Frame, fragments: int) -> int:
        """The most workgroups that a unit could hold, with so many registers for tiles."""
        unit, tile = self.machine.unit, frame.tile
        sums = tile.m * tile.n // frame.consumers // unit.lanes
        others = fragments + _ADDRESS_REGISTERS + SPARE_REGISTERS
        if not frame.producers:
            loads = self.lds_bytes(frame) // frame.stages // (frame.consumers * unit.lanes * LOAD_BYTES)
            others += target_of(self.machine).pointer_registers * loads
        apart = unit.accumulator_granule and sums + others > unit.wave_registers
        vgprs, agprs = (others, sums) if apart else (others + sums, 0)
        resources = Resources(frame.consumers + frame.producers, vgprs, agprs, 0, self.lds_bytes(frame))
        try:
            return occupancy(resources, self.machine).workgroups
        except InputError:
            return 0

    def outlook(self, frame: Frame, fragments: int) -> Outlook | None:
        """None if the frame cannot fit a compute unit."""
        machine, tile = self.machine, frame.tile
        each_unit = math.ceil(tile_count(self.gemm.size, tile) / machine.chip.units)
        resident = min(self.resident(frame, fragments), each_unit)
        if not resident:
            return None
        steps, busy = self.gemm.size.k // tile.k, self._busy(frame)
        row = max(tile.k * self.gemm.element_bytes, machine.memory.least_line or machine.memory.line)
        lines = (tile.m + tile.n) * row
        running = min(tile_count(self.gemm.size, tile), machine.chip.units)
        mhz = self.gemm.options.clock_mhz or sustained_mhz(
            machine.chip, self._power * _LIKELY_USE * running / machine.chip.units, {}
        )
        memory = steady_memory(
            machine, self.gemm.options.memory, ChipLoad(running, mhz), self._mix(frame), lines / max(busy)
        )
        least = steps * max(*busy, lines / memory.rate)
        waiting = memory.latency / (frame.stages + (0.5 if frame.staged else -0.5)) / resident
        step = math.pow(sum(cycles**_SHARPNESS for cycles in (*busy, lines / memory.rate, waiting)), 1 / _SHARPNESS)
        step += (machine.lds.latency + machine.issue.barrier + machine.issue.branch_taken) / resident
        ends = memory.latency / resident + FORMATS[self.gemm.output].bytes(tile.m * tile.n) / memory.rate
        least, likely = (self.microseconds(frame, each_unit * cycles) for cycles in (least, steps * step + ends))
        return Outlook(least, likely, memory)

    def microseconds(self, frame: Frame, cycles: float) -> float:
        """The time of a launch whose busiest unit takes so many cycles, at the clock that this allows."""
        gemm = self.gemm
        power = self._power * self._matrix(frame) / cycles
        return cycles / (gemm.options.clock_mhz or sustained_mhz(self.machine.chip, power, _USUAL_TRAFFIC))

    def _matrix(self, frame: Frame) -> float:
        """The cycles for which the mean matrix pipe of the chip is busy."""
        size, tile = self.gemm.size, frame.tile
        mfmas = tile_count(size, tile) * tile.m * tile.n * size.k / math.prod(frame.mfma)
        return mfmas * self.mfma_cycles[frame.mfma] / self.machine.unit.simds / self.machine.chip.units

    def _busy(self, frame: Frame) -> list[float]:
        """The cycles for which one K step of one workgroup holds the matrix pipes, LDS and the address unit."""
        machine, tile = self.machine, frame.tile
        lds, row = machine.lds, tile.k * self.gemm.element_bytes
        piece, buses = machine.unit.lanes * LOAD_BYTES, machine.unit.simds // lds.simds_per_bus
        reads = frame.consumers * (tile.m / frame.grid[0] + tile.n / frame.grid[1]) * row / piece
        moves = (tile.m + tile.n) * row / piece
        read = lds_form(lds, target_of(machine).read_forms[LOAD_BYTES])
        banks, sending = reads * len(lds.phases[read.phases]), reads * read.send
        if frame.staged:
            write = lds_form(lds, f"ds_write_b{8 * LOAD_BYTES}")
            banks, sending = banks + moves * len(lds.phases[write.phases]), sending + moves * write.send
        return [
            math.prod(tile) / math.prod(frame.mfma) * self.mfma_cycles[frame.mfma] / machine.unit.simds,
            max(banks, sending / buses, reads * read.reply / buses),
            moves * piece / machine.memory.address_rate,
        ]

    def _mix(self, frame: Frame) -> Mix:
        """Of the fetches, if the tiles that share a cache at one time lie as near a square as they can."""
        gemm, chip, tile = self.gemm, self.machine.chip, frame.tile
        rows, columns = -(-gemm.size.m // tile.m), -(-gemm.size.n // tile.n)

        def missed(together: float) -> float:
            together = max(min(together, rows * columns), 1)
            wide = min(max(math.sqrt(together), together / rows), columns)
            return (together / wide * tile.m + wide * tile.n) / together / (tile.m + tile.n)

        size = (gemm.size.m + gemm.size.n) * gemm.size.k * gemm.element_bytes
        is_cold = gemm.options.memory == "cold"
        l2_miss = missed(min(chip.units, rows * columns) / chip.dies) * (is_cold or size > chip.l2_size)
        hbm = missed(chip.units if size > chip.llc_size else rows * columns) * (
            is_cold or size > max(chip.llc_size, chip.l2_size)
        )
        mix = Mix(1.0, l2_miss, min(hbm, l2_miss), l2_miss > 0, hbm > 0)
        return with_hit_rates(mix, gemm.options.l2_hit, gemm.options.llc_hit, self.machine)
