"""Walks one workgroup of a kernel, choosing its size and the placeholders for arguments where nobody gave them."""

import math
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass

from cusim import limits
from cusim.emulator.entry import PLACEHOLDER_VALUE, Size, guess_block, wave_count
from cusim.emulator.paths.block_shape import ShapeErrors, has_layers, has_rows, shape_errors, shapes
from cusim.emulator.paths.branches import ASSUMED_TRIPS, ImplausibleTripsError, PathFinder
from cusim.emulator.paths.kernel_args import BLOCK_SIZES, KernelArgs, Values, given_size
from cusim.emulator.paths.roles import WaveLoop, hot_loop_of, role_names
from cusim.emulator.paths.walk import Walk
from cusim.emulator.semantics.registers import LANES
from cusim.errors import InputError
from cusim.isa.instruction import Kind
from cusim.isa.kernel import Kernel
from cusim.machine.description import Machine
from cusim.machine.occupancy import allocated_registers, require_lds
from cusim.words import counted
from cusim.workload import Resources

_STEADY_TRIPS = 8  # a loop with fewer says little about its steady state
_PROBE_VALUE = 256  # a placeholder for sizes that fills a tile and keeps loops short
_TOSS_UPS_TRIED = 8
_FAR_BETTER = 4
_USUAL_WAVES = (4, 8, 16, 2, 1)


@dataclass(frozen=True, slots=True)
class WalkedWorkgroup:
    block: Size
    finder: PathFinder
    walks: list[Walk]
    loops: list[WaveLoop]

    @property
    def matrix_trips(self) -> int:
        return max(loop.trips * loop.multiplies for loop in self.loops)


@dataclass(frozen=True, slots=True)
class LaunchRequest:
    """What the user said of a launch. `lds` is the dynamic LDS."""

    kernel: Kernel
    machine: Machine
    args: Values
    lds: int | None

    def __post_init__(self) -> None:
        if self.lds is not None and self.lds < 0:
            raise InputError(f"dynamic LDS cannot be {self.lds} bytes", self.kernel.file)
        require_lds(self.kernel.lds_bytes + (self.lds or 0), self.machine, self.kernel.file)

    def workgroup(self, asked: int | None, notes: list[str]) -> WalkedWorkgroup:
        """Adds to `notes` what it assumed about the workgroup's size."""
        block, waves = self._stated_block(asked, notes)
        if not block:
            block, likely = self._guess_block(waves, notes)
            if block == likely.block:
                return likely
        return self._walk_workgroup(block)

    def block(self, asked: int | None, notes: list[str]) -> Size:
        """The block of `workgroup`, with no walk unless it has to be guessed."""
        block, waves = self._stated_block(asked, notes)
        return block or self._guess_block(waves, notes)[0]

    def _stated_block(self, asked: int | None, notes: list[str]) -> tuple[Size | None, int | None]:
        """The block and its waves, each as far as the user and the file settle it."""
        kernel, most = self.kernel, self.machine.unit.workgroup_waves
        if asked is not None and not 1 <= asked <= most:
            raise InputError(f"a workgroup has 1 to {most} waves on {self.machine.name}, not {asked}", kernel.file)
        required, given, stated = kernel.workgroup_size, self._given_block(asked), self._stated_waves
        asked = wave_count(given) if given else asked
        if asked and (asked > stated or (required and asked != stated)):
            notes.append(f"The kernel was compiled for {stated} waves, and is run with {asked} as asked.")
        if not (asked or required) and stated >= most:  # the largest size is also HIP's default bound
            return None, None
        waves = asked or min(stated, most)
        if block := given or (required if required and wave_count(required) == waves else None):
            return block, waves
        block = guess_block(kernel.code, waves)
        return None if block[1] > 1 or has_rows(kernel) else block, waves

    @property
    def _stated_waves(self) -> int:
        most = self.kernel.max_workgroup_size or self.machine.unit.workgroup_waves * LANES
        return wave_count(self.kernel.workgroup_size or (most, 1, 1))

    def _guess_block(self, waves: int | None, notes: list[str]) -> tuple[Size, WalkedWorkgroup]:
        """With the walk of the block that seemed likely at first."""
        is_open = waves is None
        likely = self._walk_workgroup(guess_block(self.kernel.code, waves or self._likely_waves(self._stated_waves)))
        block = self._best_fitting(likely, is_open)
        if len(sizes := block[: 3 if block[2] > 1 else 2 if block[1] > 1 else 1]) > 1:
            options = " ".join(f"--arg {name}=N" for name in BLOCK_SIZES[: len(sizes)])
            notes.append(
                f"The file does not fix the shape of a workgroup. It is taken to be {' x '.join(map(str, sizes))} "
                f"work-items ({options})."
            )
        elif is_open:
            notes.append(
                f"The file does not fix the size of a workgroup. It is taken to have "
                f"{counted(wave_count(block), 'wave')} (--waves N)."
            )
        return block, likely

    def _given_block(self, waves: int | None) -> Size | None:
        file, most = self.kernel.file, self.machine.unit.workgroup_waves * LANES
        block = given_size(self.args, BLOCK_SIZES, file)
        if block and math.prod(block) > most:
            raise InputError(f"a workgroup has at most {most} work-items, not {math.prod(block):,}", file)
        if block and waves not in (None, wave_count(block)):
            raise InputError(f"a block of {block} has {wave_count(block)} waves, not the {waves} of --waves", file)
        return block

    def _walk_workgroup(self, block: Size, first: int = PLACEHOLDER_VALUE) -> WalkedWorkgroup:
        """Tries the open arguments as sizes, as trip counts and as unknown, until the matrix loop has enough trips."""
        tried = []
        for number in (first, ASSUMED_TRIPS, None):
            given = KernelArgs(self.kernel, self.args, block, self.lds or 0, number)
            with suppress(ImplausibleTripsError):
                group = self._into_matrix_loop(block, given)
                finder = group.finder
                if group.matrix_trips >= _STEADY_TRIPS or first == _PROBE_VALUE:
                    return group
                tried.append(group)
                if not finder.assumed or not finder.has_matrix_loop:
                    break
        return tried[0]

    def _into_matrix_loop(self, block: Size, given: KernelArgs) -> WalkedWorkgroup:
        """Compilers often skip a loop by a flag that is tested later, so both ways of a branch seem to lead to it."""

        def walked(also_taken: tuple[int, ...]) -> WalkedWorkgroup:
            finder = PathFinder(self.kernel, given, limits.EMULATED_TRIPS)
            finder.also_taken = also_taken
            walks = [finder.walk(index) for index in range(wave_count(block))]
            return WalkedWorkgroup(block, finder, walks, [hot_loop_of(walk) for walk in walks])

        first = walked(())
        toss_ups = first.finder.toss_ups if first.finder.has_matrix_loop and not first.matrix_trips else []
        trials = [*((each,) for each in toss_ups[-_TOSS_UPS_TRIED:]), *[tuple(toss_ups)] * (len(toss_ups) > 1)]
        return next((group for group in map(walked, trials) if group.matrix_trips), first)

    def _likely_waves(self, stated: int) -> int:
        """One wave for each SIMD, unless later waves have another role."""
        kernel, unit = self.kernel, self.machine.unit
        registers = allocated_registers(Resources(1, kernel.vgprs, kernel.agprs), self.machine)
        fitting, pair = unit.simds * (unit.registers // registers), 2 * unit.simds
        if fitting < pair:
            return unit.simds
        probed = stated if kernel.max_workgroup_size and fitting >= stated else pair
        loops = self._walk_workgroup(guess_block(kernel.code, probed)).loops
        if "producer" in role_names(loops):
            return probed
        first, later = ({loop._replace(trips=0) for loop in loops[at : at + unit.simds]} for at in (0, unit.simds))
        trades_priority = {Kind.BARRIER, Kind.PRIORITY} <= {step.kind for step in kernel.code}
        return pair if later - first or trades_priority else unit.simds

    def _best_fitting(self, likely: WalkedWorkgroup, is_open: bool) -> Size:
        """Another shape if it fits the use of LDS better, and another number of waves only on strong evidence."""
        first = self._shape_errors(likely)
        if not any(first) or self.kernel.fragment:
            return likely.block
        waves, layers = len(likely.walks), has_layers(self.kernel)
        tried = dict(self._tried(dict.fromkeys((likely.block, *shapes(waves, has_rows(self.kernel), layers)))))
        best = min(tried, key=lambda block: sum(tried[block]), default=likely.block)
        least, is_row = tried.get(best, ShapeErrors(math.inf)), best[1] == 1
        # In one dimension, work-items that write the same bytes are a race to report, not a reason to have fewer.
        if is_open and any(least) and (likely.block[1] > 1 or first.misses):
            others = (each for count in _USUAL_WAVES if count != waves for each in shapes(count, not is_row, layers))
            for block, errors in self._tried(others):
                if not any(errors) or (is_row and least.misses and not errors.misses):
                    return block
                if _FAR_BETTER * sum(errors) < sum(least):  # what is left may be a fault of the kernel
                    best, least = block, errors
        return best

    def _tried(self, blocks: Iterable[Size]) -> Iterator[tuple[Size, ShapeErrors]]:
        """Up to the first that fits in full."""
        for block in blocks:
            try:
                errors = self._shape_errors(self._walk_workgroup(block, _PROBE_VALUE))
            except InputError:  # under the wrong shape a loop may never end
                continue
            yield block, errors
            if not any(errors):
                return

    def _shape_errors(self, group: WalkedWorkgroup) -> ShapeErrors:
        known = self.kernel.lds_bytes + (self.lds or 0)
        return shape_errors(group.walks, group.finder.assumed, known, self.machine.lds.size)
