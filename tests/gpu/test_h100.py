"""The model against a sample of the H100's saved measurements and readings. benchmarks/validation.py takes them all."""

import pytest

import cusim
from benchmarks.validation import MEASURED
from cusim.gpu.calibration.readings import read_readings
from cusim.gpu.calibration.simulate_probe import simulate_probe
from cusim.machine.load import load_machine

pytestmark = pytest.mark.long

EVEN = ("cases/128x128x32-chip", "cases/128x64x64-skinny", "held-out/128x64x64-3-stages-conflicts")
EVERYDAY = ("development/48x16384x2048", "development/4096x4096x512")


def predicted(names):
    return cusim.validate_saved(*(MEASURED / f"{name}.toml" for name in names))


def test_even_grids_keep_their_mean_error_and_their_order():
    result = predicted(EVEN)
    assert (result.correct, result.misordered) == (True, [])
    assert result.mean_error <= 0.05


def test_few_rows_and_a_short_k_are_near_in_cycles_and_in_time():
    result = predicted(EVERYDAY)
    assert result.mean_error <= 0.05
    assert result.mean_time_error <= 0.07


def test_the_machine_file_reproduces_its_probes():
    machine = load_machine("h100")
    readings = {each.probe.name: each for each in read_readings(MEASURED / "readings.toml").readings}
    for name in ("matrix_rate", "lds_issue_8", "l2_latency", "loaded_burst", "store_alone", "scatter_alone"):
        assert simulate_probe(readings[name], machine).cycles == pytest.approx(readings[name].cycles, rel=0.02), name
    assert {note.basis for note in machine.provenance.values()} == {"documented", "measured", "assumed"}
