"""Addresses along paths that real AMD GPUs took."""

import numpy as np
import pytest

from cusim.emulator.paths.traced import with_addresses
from cusim.isa.instruction import Kind
from cusim.machine.load import load_machine
from cusim.traces.paths import trace_workload
from cusim.traces.read import read_trace
from tests.shared import shared


@pytest.mark.parametrize(
    ("name", "gpu", "waves", "lds_bytes"),
    [("pingpong-small", "mi325x", 8, 32768), ("mxfp4-32x64-2stage", "mi355x", 4, 98304)],
)
def test_a_traced_gemm_reads_only_lds_that_it_wrote(name, gpu, waves, lds_bytes):
    machine = load_machine(gpu)
    traced = trace_workload(read_trace(shared(f"traces/{name}.tar.xz")), machine, waves=waves)
    found = with_addresses(traced).workload_of(0)
    read, written = np.zeros((2, machine.lds.size), bool)
    touched = {Kind.LDS_READ: read, Kind.LDS_WRITE: written, Kind.LOAD_LDS: written}
    for segment in (segment for wave in found.groups[0] for segment in wave.segments):
        for step, number in zip(segment.steps, segment.accesses, strict=True):
            if (kind := found.code[step].kind) in touched:
                access = found.accesses[number]
                touched[kind][access.lds[access.lds >= 0][:, None] + np.arange(access.size)] = True
    assert np.flatnonzero(written)[-1] + 1 == lds_bytes
    np.testing.assert_array_equal(read, written)
