"""With no arguments, `check` finds every race that the emulator can show with some, and no other kernel's."""

from cusim.checker.compiled import check_kernel
from cusim.isa.read import read_kernel
from cusim.machine.load import load_machine
from tests.check.random_kernels import compile_kernels, racing_launch

# 15 chooses its addresses by lane. 37 races only if a loop ends on one of its stages and two branches then agree.
# 59 computes an address in both arms of a per-lane if, of which it skips one.
# 81 races only after an even number of trips, and 147 only at the address that an even count gives.
SEEDS = (1, 4, 6, 8, 15, 37, 59, 81, 147)


def test_a_result_that_depends_on_timing_is_a_race_and_barriers_make_it_clean(clang, tmp_path):
    path, machine, racy_ones = compile_kernels(clang, tmp_path, SEEDS), load_machine("gfx950"), 0
    for seed in SEEDS:
        fixed, racy = (read_kernel(path, kernel=f"k{seed}_{form}") for form in ("fixed", "racy"))
        assert check_kernel(fixed, machine)[0].clean, seed
        faults = [finding.fault.value for finding in check_kernel(racy, machine)[0].findings]
        assert all("-after-" in fault for fault in faults), seed
        if launch := racing_launch(racy, 16):
            racy_ones += 1
            assert faults, (seed, launch)
    assert racy_ones >= len(SEEDS) / 2
