"""The microbenchmarks. None is a GEMM: each isolates one unit, or one way in which two units meet."""

from typing import Any

from cusim.gpu.calibration.probe import Probe, ProbeRole
from cusim.machine.description import Machine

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
    return _alike(name, waves, body, row=row, streams=True, whole_chip=True, **options)


def _stalled(issued: str) -> str:
    """MFMAs hide what `issued` starts, so the trip grows only by the time that its waves take to issue it."""
    return f"{issued}, barrier, 96 mfma, {'fence, wait(2), ' * ('fetch' in issued)}barrier"


PROBES = (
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
    _alike("two_workgroups_matrix", 4, _repeated("32 mfma, barrier", 2), whole_chip=True, resident=2),
    _alike("two_workgroups_lds", 4, "16 read, fence, use", whole_chip=True, resident=2),
    _alike("lds_latency", 1, "read, fence, use"),
    _alike("lds_rate", 8, "16 read, fence"),
    _alike("lds_write_one", 1, "16 write"),
    _alike("lds_write_rate", 8, "16 write"),
    *(_alike(f"lds_burst_{waves}", waves, "16 read, fence, use") for waves in (1, 4)),
    *(_alike(f"lds_barrier_{waves}", waves, "8 read, fence, use, barrier") for waves in (4, 8)),
    *(_alike(f"lds_flush_{reads}", 8, _repeated(f"{reads} read, barrier", 16 // reads)) for reads in (4, 8)),
    *(_alike(f"lds_issue_{waves}", waves, _stalled("16 read")) for waves in (4, 8)),
    *(_alike(f"lds_woven_{waves}", waves, _repeated("read, 3 mfma, fence", 16)) for waves in (4, 8)),
    _beside("matrix_beside_lds", "32 mfma", "16 read, fence"),
    _beside("lds_beside_matrix", "16 read, fence", "96 mfma"),
    _beside("lds_latency_beside_matrix", "read, fence, use", "64 mfma"),
    _beside("matrix_beside_matrix", "32 mfma", "32 mfma"),
    _beside("valu_beside_matrix", "32 valu", "96 mfma"),
    *(_alike(f"lds_and_fetch_{count}", 8, f"16 read, fence, {_stream(count)}") for count in (1, 8)),
    _alike("lds_and_commits", 8, ", ".join(["16 read", *["fetch, commit"] * 4, "wait(3)"])),
    _alike("lds_between_fetches", 8, _woven("2 read")),
    *(
        _alike(f"fetch_{fetches}_read_{reads}", 1, f"{_repeated(f'{fetches} fetch, {reads} read', 8)}, commit, wait(3)")
        for fetches, reads in ((1, 1), (1, 2), (2, 1))
    ),
    *(_alike(f"lds_fetch_issue_{waves}", waves, _stalled("8 read, 2 fetch, commit")) for waves in (4, 8)),
    *(_alike(f"fetch_issue_{waves}", waves, _stalled("8 fetch, commit")) for waves in (4, 8)),
    _alike("fetch_issue_half_lines", 8, _stalled("8 fetch, commit"), row=64),
    _alike("lds_behind_fetch", 4, _stalled("8 fetch, commit, read, fence, use"), row=64),
    *(_alike(f"fetch_woven_{waves}", waves, _woven("8 mfma, fence")) for waves in (4, 8)),
    *(_alike(f"lds_fetch_woven_{waves}", waves, _woven(_repeated("read, 3 mfma, fence", 2))) for waves in (4, 8)),
    *(_alike(f"lds_fetch_used_{waves}", waves, _woven("read, 4 mfma, fence, use")) for waves in (4, 8)),
    _beside("lds_fetch_beside_matrix", _woven("read, fence, use"), "112 mfma"),
    _beside("matrix_beside_fetch", "32 mfma", _stream(8)),
    _alike("l1_latency", 1, "8 load_chain", footprint="l1"),
    _alike("l2_latency", 1, _burst(1)),
    _alike("l2_burst", 8, _burst(4)),
    _alike("l2_rate", 8, _stream(8)),
    _alike("l2_rate_half_lines", 8, _stream(8), row=64),
    _alike("hbm_latency", 1, _burst(1), footprint="hbm"),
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
    # L2 holds less of what all units want, as each half of it then keeps a copy. Any other number of sharers would
    # measure where the device happens to put them. One miss delays a trip, which has the lines of a small K step.
    *(
        _rows(f"footprint_{kind}_{size}", 64, 0, share=share, megabytes=size, trips=6200)
        for kind, share in (("common", _EVERY_UNIT), ("private", 1))
        for size in _FOOTPRINTS
    ),
    _alike("empty_launch", 1, "valu", whole_chip=True, trips=1),
    _alike("dense_clock", 8, "64 mfma", whole_chip=True, trips=100_000),
)


def probes_for(machine: Machine) -> tuple[Probe, ...]:
    """Those whose workgroups the machine can hold."""
    return tuple(probe for probe in PROBES if probe.waves <= machine.unit.workgroup_waves)
