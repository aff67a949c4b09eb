"""Calibration without a GPU: the probes compile, and made-up readings give back the machine that made them."""

import re

import pytest

from cusim.gpu.calibration.derive import derive
from cusim.gpu.calibration.measure import Reading
from cusim.gpu.calibration.readings import Readings, write_readings
from cusim.gpu.calibration.simulate_probe import simulated_cycles
from cusim.gpu.calibration.source import probe_source
from cusim.gpu.calibration.suite import PROBES, probes_for
from cusim.gpu.compile import compile_kernel
from cusim.gpu.device import Identity
from cusim.machine.load import load_machine, parameters, with_values
from tests.cli.invoke import invoke

DEVICE = Identity(name="AMD Instinct MI308X", target="gfx942", units=80, peak_mhz=1420, l2_bytes=1 << 22, runtime="-")
BY_NAME = {probe.name: probe for probe in PROBES}


def readings_with(times):
    made = [Reading(samples=(time,), seconds=1e-3, probe=BY_NAME[name]) for name, time in times.items()]
    return Readings(cusim="0.1.0", date="2026-01-01", compiler="none", device=DEVICE, readings=tuple(made))


def readings_of(machine, *names):
    return readings_with({name: simulated_cycles(BY_NAME[name], machine) for name in names})


@pytest.mark.parametrize("gpu", ["mi300x", "mi355x"])
def test_the_probes_compile_for_amd_with_their_mfmas_and_no_spill(clang, gpu):
    machine = load_machine(gpu)
    probes = probes_for(machine)
    assembly = compile_kernel(probe_source(probes, machine), machine.target).assembly
    wanted = sum(role.count("mfma") + role.count("mfma_chain") for probe in probes for role in probe.roles)
    assert len(re.findall(r"^\s+v_mfma", assembly, re.MULTILINE)) == wanted
    assert "scratch_" not in re.sub(r"(?m)^\s*[.;].*$", "", assembly)


def test_changed_parameters_are_found_again():
    base, changed = load_machine("mi300x"), {"lds.latency": 88, "memory.l2_latency": 400, "issue.transcendental": 32}
    names = ("lds_latency", "lds_latency_beside_matrix", "l2_latency", "transcendental_rate")
    found = parameters(derive(base, readings_of(with_values(base, changed), *names), print))
    assert {name: found[name] for name in changed} == pytest.approx(changed, abs=base.issue.period)
    assert found["memory.hbm_latency"] == base.memory.hbm_latency


@pytest.mark.parametrize(
    ("times", "ends"),
    [
        ({16: 500, 22: 500, 24: 700, 26: 900, 28: 1100, 40: 1100}, (22, 28)),
        ({16: 500, 22: 510, 24: 495, 26: 505, 28: 500, 40: 520}, (40, 40)),
    ],
)
def test_a_sweep_of_footprints_shows_what_l2_keeps(times, ends):
    readings = readings_with({f"footprint_common_{size}": time for size, time in times.items()})
    memory = derive(load_machine("h100"), readings, print).memory
    assert (memory.warm_bytes, memory.cold_bytes) == (ends[0] << 20, ends[1] << 20)


def test_a_problem_has_left_l2_when_it_would_not_fit_even_with_half_of_it_private():
    times = {f"footprint_common_{size}": 500 if size <= 23 else 1100 for size in (16, 23, 24, 40)}
    times |= {f"footprint_private_{size}": time for size, time in {16: 500, 36: 500, 38: 1000, 40: 1500}.items()}
    memory = derive(load_machine("h100"), readings_with(times), print).memory
    assert (memory.warm_bytes, memory.cold_bytes) == (23 << 20, 30 << 20)  # 15 / 24 + 15 / 40 fill it


def test_a_sweep_that_is_as_slow_as_hbm_throughout_shows_that_l2_keeps_none_of_it():
    readings = readings_with({"footprint_common_16": 1200, "footprint_common_40": 1210, "cold_latency": 800})
    assert derive(load_machine("h100"), readings, print).memory.cold_bytes == 16 << 20
    assert derive(load_machine("mi300x"), readings, print).provenance.get("memory.hbm_spread") is None


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ("resident = 2", "resident needs whole_chip = true"),
        ("streams = true", "streams needs just one fetch"),
        ("resident = 4\nwhole_chip = true", "more than fit on mi300x"),
    ],
)
def test_a_probe_that_cannot_have_run_is_refused(fields, message, tmp_path):
    path = tmp_path / "readings.toml"
    write_readings(readings_of(load_machine("mi300x"), "valu_rate"), path)
    text = path.read_text().replace('name = "valu_rate"', f'name = "valu_rate"\n{fields}')
    path.write_text(text.replace("    7,", "    15,"))
    outcome = invoke("calibrate", "--from", path, "--out", tmp_path / "out.toml")
    assert (outcome.code, message in outcome.err) == (2, True), outcome.err


def test_saved_readings_give_a_machine_file_that_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    slow = with_values(load_machine("mi300x"), {"memory.l2_latency": 400})
    write_readings(readings_of(slow, "l2_latency"), tmp_path / "readings.toml")
    assert invoke("calibrate", "--from", "readings.toml").code == 0
    machine = load_machine(tmp_path / "calibrated.toml")
    assert (machine.name, machine.chip.units) == ("mi308x", 80)
    assert machine.provenance["memory.l2_latency"].source == "probe l2_latency"
    assert invoke("run", "pingpong", "--gpu", "calibrated.toml", "--memory", "l2", "--set", "k=512").code == 0

    again = invoke("calibrate", "--from", "readings.toml")
    assert (again.code, "exists already" in again.err) == (2, True)
