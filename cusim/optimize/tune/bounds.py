"""What a frame needs of each resource, with no simulation: whether it can fit, and how fast it could be at best."""

import math
from functools import cache
from typing import NamedTuple

from cusim.errors import InputError
from cusim.machine.banks import lds_form
from cusim.machine.occupancy import occupancy
from cusim.memory.levels import level_rates
from cusim.memory.mix import with_hit_rates
from cusim.memory.steady import SteadyMemory, steady_memory
from cusim.optimize.tune.arrange import arrange, lifetimes
from cusim.optimize.tune.design import Design, Frame, Gemm, Parts
from cusim.predict.clock import matrix_power, sustained_mhz
from cusim.schedule.parse.formats import FORMATS, SCALE_BLOCK
from cusim.schedule.plan.geometry import LOAD_BYTES, mfma_shapes
from cusim.schedule.plan.tensors import Shape
from cusim.schedule.problems.gemm import tile_count
from cusim.schedule.problems.reduction import LOADS_IN_FLIGHT
from cusim.schedule.targets.target import target_of
from cusim.workload import ChipLoad, Mix, Resources

SPARE_REGISTERS = 8  # a compiler may need so many more than a plan does, and must not spill
_ADDRESS_REGISTERS = 6  # the fewest that any plan has
_SHARPNESS = 5  # of the norm by which a guess lets a nearly full resource slow the fullest one
_TAKING = 1.05  # a preshuffled operand's registers leave fewer good orders, so a guess charges a step so much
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
        self._power = matrix_power(gemm.machine.chip, gemm.dtype.removeprefix("mx"))
        self._occupancy, self._mix = cache(self._workgroups_held), cache(self._likely_mix)

    def lds_bytes(self, frame: Frame) -> int:
        """Of the tiles and their scales alone. Flags and padding take a few more."""
        elements = frame.lds_rows * frame.tile.k * frame.stages
        return self.gemm.bytes(elements) + elements // SCALE_BLOCK * FORMATS[self.gemm.dtype].scaled

    def workgroups(self, tile: Shape, split_k: int) -> int:
        return tile_count(self.gemm.size, tile) * split_k

    def fragment_registers(self, frame: Frame, parts: Parts) -> int:
        """The fewest for tiles, in any order. B stays while the parts of A go by."""
        a_rows, b_rows = frame.tile.m // frame.grid[0], frame.tile.n // frame.grid[1]
        rows = a_rows // parts[0] + (b_rows if parts[0] > 1 or frame.preshuffled else b_rows // parts[1])
        # A load holds its registers for half a K step at least.
        staging = frame.lds_rows / frame.consumers / 2 if frame.staged else 0
        return self._registers(frame, rows / parts[2] + staging)

    def fits(self, design: Design) -> bool:
        """Whether a design has a safe order, and registers for all the tiles that it holds at once."""
        if (cells := arrange(design)) is None:
            return False
        frame, rows = design.frame, [0.0] * len(cells)
        for access, positions in lifetimes(cells):
            side = "AB".index(access.tile[0])
            sharers = frame.grid[side] * design.parts[2] if access.verb != "load" else frame.consumers
            for position in positions:
                rows[position % len(cells)] += frame.tile[side] / design.parts[side] / sharers
        return self.resident(frame, self._registers(frame, max(rows))) > 0

    def _registers(self, frame: Frame, rows: float) -> int:
        return self.gemm.bytes(rows * frame.tile.k) // self.machine.unit.lanes // 4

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
        return self._occupancy(frame.consumers + frame.producers, vgprs, agprs, self.lds_bytes(frame))

    def _workgroups_held(self, waves: int, vgprs: int, agprs: int, lds_bytes: int) -> int:
        try:
            return occupancy(Resources(waves, vgprs, agprs, 0, lds_bytes), self.machine).workgroups
        except InputError:
            return 0

    def least(self, tile: Shape, split_k: int) -> float:
        """The microseconds that the matrix pipes and memory need, whatever the rest of the frame."""
        frame = Frame(tile, (1, 1), max(self.mfma_cycles, key=self._mfma_rate), 1, False, 0, split_k)
        matrix = math.prod(tile) / self._mfma_rate(frame.mfma) / self.machine.unit.simds
        return self._least(frame, max(matrix, self._line_bytes(tile) / self._memory(frame, matrix).rate))

    def outlook(self, frame: Frame, fragments: int) -> Outlook | None:
        """None if the frame cannot fit a compute unit."""
        machine, tile, each_unit = self.machine, frame.tile, self._each_unit(frame)
        resident = min(self.resident(frame, fragments), each_unit)
        if not resident:
            return None
        busy = self._busy(frame)
        memory = self._memory(frame, max(busy))
        busy.append(self._line_bytes(tile) / memory.rate)
        waiting = memory.latency / (frame.stages + (0.5 if frame.staged else -0.5)) / resident
        step = math.pow(sum(cycles**_SHARPNESS for cycles in (*busy, waiting)), 1 / _SHARPNESS)
        step += (machine.lds.latency + machine.issue.barrier + machine.issue.branch_taken) / resident
        step *= _TAKING if frame.preshuffled else 1
        output = FORMATS["f32" if frame.split_k > 1 else self.gemm.output]
        ends = memory.latency / resident + output.bytes(tile.m * tile.n) / memory.rate
        steps = math.ceil(self.gemm.size.k / tile.k / frame.split_k)
        return Outlook(
            self._least(frame, max(busy)), self.microseconds(frame, each_unit * (steps * step + ends)), memory
        )

    def microseconds(self, frame: Frame, cycles: float) -> float:
        """The time of a launch whose busiest unit takes so many cycles, with a guess at the sum over a split K."""
        if frame.split_k == 1:
            return self._at_its_clock(frame, cycles)
        machine, size = self.machine, self.gemm.size
        rates = level_rates(machine, machine.chip.peak_mhz)
        moving = FORMATS["f32"].bytes(size.m * size.n * frame.split_k) / min(rates["l2"], rates["llc"]) * 1e6
        waiting = (math.ceil(frame.split_k / LOADS_IN_FLIGHT) + 1) * machine.memory.l2_latency / machine.chip.peak_mhz
        return self._at_its_clock(frame, cycles) + machine.chip.launch_us + moving + waiting

    def _least(self, frame: Frame, step: float) -> float:
        cycles = self._each_unit(frame) * (self.gemm.size.k // frame.tile.k // frame.split_k) * step
        return self._at_its_clock(frame, cycles) + self.machine.chip.launch_us * (frame.split_k > 1)

    def _at_its_clock(self, frame: Frame, cycles: float) -> float:
        """In microseconds, at the clock that the power of the MFMAs in so many cycles allows."""
        size, tile, machine = self.gemm.size, frame.tile, self.machine
        products = tile_count(size, tile) * tile.m * tile.n * size.k
        matrix = products / self._mfma_rate(frame.mfma) / machine.unit.simds / machine.chip.units
        power = self._power * matrix / cycles
        return cycles / (self.gemm.options.clock_mhz or sustained_mhz(machine.chip, power, _USUAL_TRAFFIC))

    def _mfma_rate(self, mfma: Shape) -> float:
        return math.prod(mfma) / self.mfma_cycles[mfma]

    def _each_unit(self, frame: Frame) -> int:
        return -(-self.workgroups(frame.tile, frame.split_k) // self.machine.chip.units)

    def _line_bytes(self, tile: Shape) -> int:
        """That one K step of one workgroup takes from L2."""
        memory = self.machine.memory
        return (tile.m + tile.n) * max(self.gemm.bytes(tile.k), memory.least_line or memory.line)

    def _memory(self, frame: Frame, step: float) -> SteadyMemory:
        """For units that would finish a K step in so many cycles."""
        chip, options, tile = self.machine.chip, self.gemm.options, frame.tile
        running = min(self.workgroups(tile, frame.split_k), chip.units)
        mhz = options.clock_mhz or sustained_mhz(chip, self._power * _LIKELY_USE * running / chip.units, {})
        mix, demand = self._mix(tile, frame.split_k), self._line_bytes(tile) / step
        return steady_memory(self.machine, options.memory, ChipLoad(running, mhz), mix, demand)

    def _busy(self, frame: Frame) -> list[float]:
        """The cycles for which one K step of one workgroup holds the matrix pipes, LDS and the address unit."""
        machine, tile = self.machine, frame.tile
        lds, row = machine.lds, self.gemm.bytes(tile.k)
        piece, buses = machine.unit.lanes * LOAD_BYTES, machine.unit.simds // lds.simds_per_bus
        a_fragments, b_fragments = tile.m * frame.grid[1] * row / piece, tile.n * frame.grid[0] * row / piece
        reads, takes = (a_fragments, b_fragments) if frame.preshuffled else (a_fragments + b_fragments, 0)
        moves = frame.lds_rows * row / piece
        read = lds_form(lds, target_of(machine).read_forms[LOAD_BYTES])
        banks, sending = reads * len(lds.phases[read.phases]), reads * read.send
        if frame.staged:
            write = lds_form(lds, f"ds_write_b{8 * LOAD_BYTES}")
            banks, sending = banks + moves * len(lds.phases[write.phases]), sending + moves * write.send
        return [
            math.prod(tile) / self._mfma_rate(frame.mfma) / machine.unit.simds,
            max(banks, sending / buses, reads * read.reply / buses),
            (moves + takes) * piece / machine.memory.address_rate,
        ]

    def _likely_mix(self, tile: Shape, split_k: int) -> Mix:
        """Of the fetches, if the tiles that share a cache at one time lie as near a square as they can."""
        gemm, chip = self.gemm, self.machine.chip
        rows, columns = -(-gemm.size.m // tile.m), -(-gemm.size.n // tile.n)

        def missed(together: float) -> float:
            together = max(min(together, rows * columns), 1)
            wide = min(max(math.sqrt(together), together / rows), columns)
            return (together / wide * tile.m + wide * tile.n) / together / (tile.m + tile.n)

        size = gemm.bytes((gemm.size.m + gemm.size.n) * gemm.size.k)
        is_cold = gemm.options.memory == "cold"
        l2_miss = missed(min(chip.units, rows * columns * split_k) / chip.dies) * (is_cold or size > chip.l2_size)
        hbm = missed(chip.units if size > chip.llc_size else rows * columns) * (
            is_cold or size > max(chip.llc_size, chip.l2_size)
        )
        mix = Mix(1.0, l2_miss, min(hbm, l2_miss), l2_miss > 0, hbm > 0)
        return with_hit_rates(mix, gemm.options.l2_hit, gemm.options.llc_hit, self.machine)
