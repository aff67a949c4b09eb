"""The microbenchmarks. None is a GEMM: each isolates one unit, or one way in which two units meet."""

from typing import Any

from msgspec import structs

from cusim.gpu.calibration.probe import Probe, ProbeRole
from cusim.machine.description import Machine
from cusim.schedule.targets.target import NVIDIA, target_of

# Waves go round the four SIMDs in turn, so each of these puts one wave on every SIMD.
_FIRST, _SECOND = (0, 1, 2, 3), (4, 5, 6, 7)
# Workgroups of a GEMM that run together share each row of A and B with about this many others.
_SHARERS = 12
_FOOTPRINTS = (16, 20, 22, 23, 24, 25, 26, 28, 32, 36, 38, 40, 44, 48)  # MiB
_EVERY_UNIT = 1024  # as a count of sharers


def _alike(name: str, waves: int, body: str, **options: Any) -> Probe:
    return Probe(name, (ProbeRole(tuple(range(waves)), body),), **options)


def _beside(name: str, timed: str, other: str) -> Probe:
    return Probe(name, (ProbeRole(_FIRST, timed), ProbeRole(_SECOND, other)))


def _staggered(name: str, body: str) -> Probe:
    return Probe(name, (ProbeRole(_FIRST, body), ProbeRole(_SECOND, body, staggered=True)))


def _repeated(steps: str, times: int) -> str:
    return ", ".join([steps] * times)


def _woven(between: str) -> str:
    return f"{_repeated(f'fetch, {between}', 8)}, commit, wait(2)"


def _fetched(fetches: int, mfmas: int) -> str:
    """The MFMAs are a chain, as the largest workgroups have no registers for more sums."""
    return f"{fetches} fetch, commit" + (f", fence, {mfmas} mfma_chain, fence" if mfmas else "")


def _burst(fetches: int, mfmas: int = 0) -> str:
    return f"{_fetched(fetches, mfmas)}, wait(0), lap"


def _stream(fetches: int, mfmas: int = 0) -> str:
    return f"{_fetched(fetches, mfmas)}, wait(3)"


def _rows(name: str, row: int, ahead: int, mfmas: int = 0, waves: int = 16, **options: Any) -> Probe:
    """Every workgroup walks along the rows of a matrix, `ahead` trips ahead, and waits for the slowest of its waves."""
    body = f"{_fetched(1, mfmas)}, wait({ahead}), barrier"
    return _alike(name, waves, body, row=row, streams=True, **{"whole_chip": True} | options)


def _stalled(issued: str) -> str:
    """MFMAs hide what `issued` starts, so the trip grows only by the time that its waves take to issue it."""
    return f"{issued}, barrier, 96 mfma, {'fence, wait(2), ' * ('fetch' in issued)}barrier"


_COMMON = (
    _alike("valu_short", 1, "8 valu"),
    _alike("valu_long", 1, "64 valu"),
    _alike("valu_rate", 8, "64 valu"),
    _alike("valu_chain", 1, "64 valu_chain"),
    _alike("transcendental_rate", 8, "32 exp"),
    _alike("matrix_rate", 8, "64 mfma"),
    _alike("matrix_alone", 4, "64 mfma"),
    _alike("matrix_chain", 4, "32 mfma_chain"),
    *(_alike(f"barrier_{waves}", waves, "8 barrier") for waves in (4, 8)),
    *(_alike(f"matrix_barrier_{waves}", waves, _repeated("8 mfma, barrier", 4)) for waves in (4, 8)),
    _staggered("matrix_handover", _repeated("8 mfma, barrier, barrier", 4)),
    _alike("lds_latency", 1, "read, fence, use"),
    _alike("lds_rate", 8, "16 read, fence"),
    _alike("lds_write_one", 1, "16 write"),
    _alike("lds_write_rate", 8, "16 write"),
    *(_alike(f"lds_burst_{waves}", waves, "16 read, fence, use") for waves in (1, 4)),
    *(_alike(f"lds_issue_{waves}", waves, _stalled("16 read")) for waves in (4, 8)),
    _alike("lds_woven_4", 4, _repeated("read, 3 mfma, fence", 16)),
    _beside("matrix_beside_lds", "32 mfma", "16 read, fence"),
    _beside("lds_beside_matrix", "16 read, fence", "96 mfma"),
    _beside("lds_latency_beside_matrix", "read, fence, use", "64 mfma"),
    _beside("matrix_beside_matrix", "32 mfma", "32 mfma"),
    _beside("valu_beside_matrix", "32 valu", "96 mfma"),
    _alike("fetch_issue_4", 4, _stalled("8 fetch, commit")),
    _alike("lds_behind_fetch", 4, _stalled("8 fetch, commit, read, fence, use"), row=64),
    _alike("fetch_woven_4", 4, _woven("8 mfma, fence")),
    _alike("l1_latency", 1, "8 load_chain", footprint="l1"),
    _alike("l2_latency", 1, _burst(1)),
    _alike("l2_burst", 8, _burst(4)),
    _alike("l2_rate", 8, _stream(8)),
    _alike("l2_rate_half_lines", 8, _stream(8), row=64),
    _alike("hbm_latency", 1, _burst(1), footprint="hbm"),
    # Each outlasts the host's call, so that launches queue up. Two lengths tell a launch's cost from the clock.
    _alike("launch_short", 1, "64 valu", whole_chip=True, trips=150, launches=50),
    _alike("launch_long", 1, "64 valu", whole_chip=True, trips=450, launches=50),
    _alike("dispatch", 4, "64 valu", whole_chip=True, trips=8, rounds=32, launches=10),
    _alike("dense_clock", 8, "64 mfma", whole_chip=True, trips=100_000),
)

# Each die has an L2 of its own, with one last-level cache behind them all. Every workgroup reads bytes of its own.
_AMD = (
    _alike("hbm_rate_alone", 8, _stream(8), footprint="hbm", trips=400),
    _alike("loaded_latency", 1, _burst(1), whole_chip=True),
    _alike("loaded_burst", 4, _burst(2), whole_chip=True),
    _alike("loaded_rate", 8, _stream(4), whole_chip=True, trips=400),
    _alike("store_rate", 8, "4 store", whole_chip=True, trips=400),
    _alike("llc_latency", 1, _burst(1), footprint="llc", whole_chip=True),
    _alike("llc_burst", 4, _burst(2), footprint="llc", whole_chip=True),
    _alike("llc_rate", 8, _stream(4), footprint="llc", whole_chip=True, trips=400),
    _alike("cold_latency", 1, _burst(1), footprint="hbm", whole_chip=True),
    _alike("hbm_burst", 4, _burst(2), footprint="hbm", whole_chip=True, trips=400),
    _alike("hbm_rate", 8, _stream(4), footprint="hbm", whole_chip=True, trips=400),
)

# Fetches, LDS accesses and MFMAs share a queue and the register file, and one L2 in two halves serves all units.
_NVIDIA = (
    _alike("two_workgroups_matrix", 4, _repeated("32 mfma, barrier", 2), whole_chip=True, resident=2),
    _alike("two_workgroups_lds", 4, "16 read, fence, use", whole_chip=True, resident=2),
    *(_alike(f"lds_barrier_{waves}", waves, "8 read, fence, use, barrier") for waves in (4, 8)),
    *(_alike(f"lds_flush_{reads}", 8, _repeated(f"{reads} read, barrier", 16 // reads)) for reads in (4, 8)),
    _alike("lds_woven_8", 8, _repeated("read, 3 mfma, fence", 16)),
    *(_alike(f"lds_and_fetch_{count}", 8, f"16 read, fence, {_stream(count)}") for count in (1, 8)),
    _alike("lds_and_commits", 8, ", ".join(["16 read", *["fetch, commit"] * 4, "wait(3)"])),
    _alike("lds_between_fetches", 8, _woven("2 read")),
    *(
        _alike(f"fetch_{fetches}_read_{reads}", 1, f"{_repeated(f'{fetches} fetch, {reads} read', 8)}, commit, wait(3)")
        for fetches, reads in ((1, 1), (1, 2), (2, 1))
    ),
    *(_alike(f"lds_fetch_issue_{waves}", waves, _stalled("8 read, 2 fetch, commit")) for waves in (4, 8)),
    _alike("fetch_issue_8", 8, _stalled("8 fetch, commit")),
    _alike("fetch_issue_half_lines", 8, _stalled("8 fetch, commit"), row=64),
    _alike("fetch_woven_8", 8, _woven("8 mfma, fence")),
    *(_alike(f"lds_fetch_woven_{waves}", waves, _woven(_repeated("read, 3 mfma, fence", 2))) for waves in (4, 8)),
    *(_alike(f"lds_fetch_used_{waves}", waves, _woven("read, 4 mfma, fence, use")) for waves in (4, 8)),
    _beside("lds_fetch_beside_matrix", _woven("read, fence, use"), "112 mfma"),
    _beside("matrix_beside_fetch", "32 mfma", _stream(8)),
    *(_alike(f"flag_{name}", 1, f"8 {name}") for name in ("signal", "poll")),
    *(_beside(f"flag_{name}_beside_lds", name, "16 read, fence") for name in ("signal", "poll")),
    *(_alike(f"flag_{name}_after_matrix", 4, f"16 mfma, fence, {name}") for name in ("signal", "poll")),
    _alike("flag_signal_after_read", 1, _repeated("read, fence, use, signal", 4)),
    _alike("flag_signal_after_fetch", 4, "4 fetch, commit, wait(1), signal"),
    _alike("store_alone", 8, "4 store"),
    _alike("scatter_alone", 8, "8 scatter"),
    _alike("store_rate", 8, "4 store", whole_chip=True, trips=400),
    _alike("scatter_rate", 8, "8 scatter", whole_chip=True, trips=400),
    _alike("scatter_hbm", 8, "8 scatter", footprint="hbm", whole_chip=True, trips=400),
    # HBM keeps its own time, and a chip that multiplies at all lowers its clock, so these probes have MFMAs too. Those
    # also keep trips apart, as in any kernel that uses its data: two halves of a line cost less back to back.
    _alike("hbm_rate", 8, _stream(4, 16), footprint="hbm", whole_chip=True, trips=400),
    _alike("hbm_burst", 4, _burst(4, 16), footprint="hbm", whole_chip=True, trips=400),
    *(_rows(f"hbm_rows_{row}_{ahead}", row, ahead, 16, footprint="hbm") for row in (64, 128) for ahead in (0, 1, 2)),
    *(_rows(f"hbm_rows_rate_{row}", row, 1, 16, waves=32, footprint="hbm") for row in (64, 128)),
    *(_rows(f"hbm_rows_in_pairs_{row}", row, 1, 16, footprint="hbm", share=2) for row in (64, 128)),
    _rows("hbm_rows_back_to_back", 64, 1, 1, footprint="hbm"),
    _rows("hbm_rows_balanced", 64, 1, 36, footprint="hbm"),  # its MFMAs take almost as long as its fetches
    _alike("cold_latency", 4, _burst(1, 16), footprint="hbm", whole_chip=True, share=_SHARERS),
    *(_rows(f"cold_rows_{row}", row, 1, 16, share=_SHARERS, footprint="hbm") for row in (64, 128)),
    _alike("loaded_latency", 4, _burst(1), whole_chip=True, share=_SHARERS),
    _alike("loaded_burst", 8, _burst(4), whole_chip=True, share=_SHARERS),
    _alike("loaded_rate", 8, _stream(4), whole_chip=True, share=_SHARERS),
    _alike("loaded_rate_half_lines", 8, _stream(4), whole_chip=True, share=_SHARERS, row=64),
    *(_rows(f"loaded_rows_{row}", row, 1, share=_SHARERS, megabytes=11) for row in (64, 128)),
    # A matrix of one row, fetched again for each row of a tile: by one unit, by each unit its own, and by all the same.
    *(_rows(f"one_row_alone_{row}", row, 1, whole_chip=False, rows=1) for row in (64, 128)),
    *(_rows(f"one_row_each_{row}", row, 1, rows=1) for row in (64, 128)),
    *(_rows(f"one_row_for_all_{row}", row, 1, share=_EVERY_UNIT, rows=1) for row in (64, 128)),
    *(_rows(f"one_row_awaited_{row}", row, 0, share=_EVERY_UNIT, rows=1) for row in (64, 128)),
    *(_rows(f"few_rows_for_all_{row}", row, 1, share=_EVERY_UNIT, rows=32) for row in (64, 128)),
    *(_rows(f"rows_for_all_{row}", row, 1, share=_EVERY_UNIT) for row in (64, 128)),
    # L2 holds less of what all units want, as each half of it then keeps a copy. Any other number of sharers would
    # measure where the device happens to put them. One miss delays a trip, which has the lines of a small K step.
    *(
        _rows(f"footprint_{kind}_{size}", 64, 0, share=share, megabytes=size, trips=6200)
        for kind, share in (("common", _EVERY_UNIT), ("private", 1))
        for size in _FOOTPRINTS
    ),
    _alike("light_clock", 8, "mfma, 64 valu", whole_chip=True, trips=2000),
    _alike("dense_clock_short", 8, "64 mfma", whole_chip=True, trips=500),
    _alike("woven_clock", 8, _woven(_repeated("read, 4 mfma, fence", 3)), whole_chip=True, share=_SHARERS, trips=400),
)
_PAST_LLC = 3  # times its size


def probes_for(machine: Machine) -> tuple[Probe, ...]:
    """Those of the machine's vendor. One for HBM is made long enough to outgrow the last-level cache."""

    def sized(probe: Probe) -> Probe:
        if not (probe.whole_chip and probe.footprint == "hbm"):
            return probe
        walked = 2 * probe.trip_bytes(machine.unit.lanes) * machine.chip.units
        return structs.replace(probe, trips=max(probe.trips, _PAST_LLC * machine.chip.llc_size // walked))

    return tuple(map(sized, (*_COMMON, *(_NVIDIA if target_of(machine) is NVIDIA else _AMD))))
