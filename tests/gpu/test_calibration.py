"""Calibration without a GPU: the probes compile, and made-up readings give back the machine that made them."""

import re
from pathlib import Path

import pytest
from msgspec import structs

import cusim
from cusim.gpu.calibration.build import build_probes
from cusim.gpu.calibration.derive import derive
from cusim.gpu.calibration.measure import Reading, regions
from cusim.gpu.calibration.readings import Readings, read_readings, write_readings
from cusim.gpu.calibration.simulate_probe import simulate_probe
from cusim.gpu.calibration.suite import probes_for
from cusim.gpu.device import Identity
from cusim.machine.load import load_machine, parameters, with_values
from tests.cli.invoke import invoke

CASES = Path(__file__).parent / "cases"
DEVICE = Identity(name="AMD Instinct MI308X", target="gfx942", units=80, peak_mhz=1420, l2_bytes=1 << 22, runtime="-")
MI300X, H100 = load_machine("mi300x"), load_machine("h100")
USED = (
    *(
        "matrix_handover",
        "lds_woven_4",
        "fetch_woven_4",
        "lds_beside_matrix",
        "lds_latency",
        "lds_latency_beside_matrix",
    ),
    *("l2_latency", "l2_rate", "transcendental_rate", "valu_rate", "matrix_rate", "lds_rate"),
)


@pytest.fixture(scope="module")
def exact(clang):
    """Gives the readings that a gfx942 would."""
    probes = {probe.name: probe for probe in probes_for(MI300X) if probe.name in USED}
    loops = build_probes(list(probes.values()), MI300X).loops

    def readings(machine, *names):
        made = [Reading(samples=(1,), seconds=1e-3, probe=probes[name], loops=loops[name]) for name in names]
        return [structs.replace(each, samples=(simulate_probe(each, machine).cycles,)) for each in made]

    return readings


def saved(readings, path):
    notes = {"cusim": "0.3.0", "date": "2026-01-01", "compiler": "none"}
    write_readings(Readings(**notes, device=DEVICE, readings=tuple(readings)), path)
    return path


def h100_with(times):
    probes = {probe.name: probe for probe in probes_for(H100)}
    made = [Reading(samples=(time,), seconds=1e-3, probe=probes[name]) for name, time in times.items()]
    return derive(H100, made, True, print).machine


def test_each_loop_is_the_compilers_with_all_its_mfmas_and_no_spill(exact):
    for reading in exact(MI300X, "matrix_handover", "lds_woven_4", "fetch_woven_4", "lds_beside_matrix"):
        for role, loop in zip(reading.probe.roles, reading.loops, strict=True):
            assert loop.code.count("v_mfma") == role.count("mfma")
            assert loop.code.splitlines()[-1].startswith("s_cbranch")
            assert "scratch_" not in loop.code


@pytest.mark.parametrize(("units", "dies"), [(304, 8), (256, 8), (228, 6), (80, 4), (38, 1)])
def test_a_footprint_fits_its_level_on_each_die_and_not_the_one_before(units, dies):
    machine = with_values(MI300X, {"chip.units": units, "chip.dies": dies})
    chip = machine.chip
    for probe in probes_for(machine):
        if probe.whole_chip and probe.fetches:
            span, count = regions(probe, machine)
            used = count * min(span, 2 * probe.trips * probe.trip_bytes(64))
            least, most = {
                "l2": (0, 0.7 * chip.l2_size * dies),
                "llc": (2 * chip.l2_size * dies, chip.llc_size / 2),
                "hbm": (2 * chip.llc_size, 2 << 30),
            }[probe.footprint]
            assert least < used <= most, probe.name


def test_changed_parameters_are_found_again_in_whole_turns(exact):
    changed = {"lds.latency": 88, "memory.l2_latency": 401, "issue.transcendental": 32}
    names = ("lds_latency", "lds_latency_beside_matrix", "l2_latency", "transcendental_rate", "valu_rate")
    found = parameters(derive(MI300X, exact(with_values(MI300X, changed), *names), True, print).machine)
    assert {key: value for key, value in found.items() if value != parameters(MI300X)[key]} == changed | {
        "memory.l2_latency": 404
    }


def test_a_parameter_that_the_readings_leave_open_keeps_its_value_and_is_named(exact):
    derived = derive(MI300X, exact(MI300X, "lds_rate", "l2_latency"), True, print)
    assert parameters(derived.machine) == parameters(MI300X)
    assert [each.name for each in derived.unsettled] == ["lds.forms.ds_read_b128.reply"]


def test_exact_readings_of_format_1_give_back_the_machine(tmp_path):
    calibration = cusim.calibrate(saved=CASES / "exact-readings.toml")
    calibration.write(tmp_path / "mine.toml")
    mine, usual = (parameters(load_machine(each)) for each in (tmp_path / "mine.toml", "mi355x"))
    kept = (
        "issue.valu",
        "issue.barrier",
        "matrix.wide16.cycles",
        "memory.l2_rate",
        "memory.loaded_rate",
        "lds.latency",
    )
    assert [mine[name] for name in kept] == [usual[name] for name in kept]


def test_a_probe_of_format_1_that_missed_its_level_is_kept_and_sets_nothing(tmp_path):
    head = (CASES / "exact-readings.toml").read_text().partition("[[readings]]")[0]
    probe = 'name = "loaded_rate", whole_chip = true, roles = [{waves = [0, 1], body = "4 fetch, commit, wait(3)"}]'
    (path := tmp_path / "old.toml").write_text(
        f"{head}[[readings]]\nsamples = [9e3]\nseconds = 1e-3\nprobe = {{{probe}}}"
    )
    calibration = cusim.calibrate(saved=path)
    assert ([(each.measured, each.used) for each in calibration.probes], calibration.parameters) == ([(9e3, False)], ())
    assert "Measure again" in calibration.notes[-1]


@pytest.mark.parametrize(
    ("name", "factor", "parameter"),
    [("matrix_rate", 0.8, "matrix.x16.cycles"), ("valu_rate", 0.3, "issue.valu"), ("l2_rate", 0.25, "memory.l2_rate")],
)
def test_a_reading_faster_than_the_hardware_can_be_is_an_error(exact, name, factor, parameter, tmp_path):
    (reading,) = exact(MI300X, name)
    path = saved([structs.replace(reading, samples=(reading.cycles * factor,))], tmp_path / "readings.toml")
    outcome = invoke("calibrate", "--from", path, "--out", tmp_path / "out.toml")
    assert (outcome.code, (tmp_path / "out.toml").exists()) == (2, False)
    assert f"{parameter} cannot be derived: by {name}" in outcome.err


@pytest.mark.parametrize(
    ("times", "megabytes"),
    [
        ({16: 500, 22: 500, 24: 700, 26: 900, 28: 1100, 40: 1100}, 25),
        ({16: 500, 22: 510, 24: 495, 26: 505, 28: 500, 40: 520}, 40),
    ],
)
def test_a_sweep_of_footprints_shows_what_l2_keeps(times, megabytes):
    machine = h100_with({f"footprint_common_{size}": time for size, time in times.items()})
    assert machine.chip.l2_size == megabytes << 20


def test_a_problem_has_left_l2_when_it_would_not_fit_even_with_half_of_it_private():
    times = {f"footprint_common_{size}": 500 if size <= 23 else 1100 for size in (16, 23, 24, 40)}
    times |= {f"footprint_private_{size}": time for size, time in {16: 500, 36: 500, 38: 1000, 40: 1500}.items()}
    assert h100_with(times).chip.l2_size == 26 << 20  # midway from 23 to the 30 at which 15 / 24 + 15 / 40 fill it


def test_a_sweep_that_is_as_slow_as_hbm_throughout_shows_that_l2_keeps_none_of_it():
    times = {"footprint_common_16": 1200, "footprint_common_40": 1210, "cold_latency": 800}
    assert h100_with(times).chip.l2_size == 16 << 20


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ("resident = 2", "resident needs whole_chip = true"),
        ("streams = true", "streams needs just one fetch"),
        ("resident = 4\nwhole_chip = true", "more than fit on mi300x"),
    ],
)
def test_a_probe_that_cannot_have_run_is_refused(exact, fields, message, tmp_path):
    path = saved(exact(MI300X, "valu_rate"), tmp_path / "readings.toml")
    text = path.read_text().replace('name = "valu_rate"', f'name = "valu_rate"\n{fields}')
    path.write_text(re.sub(r"\b7(,?\s*\])", r"15\1", text))
    outcome = invoke("calibrate", "--from", path, "--out", tmp_path / "out.toml")
    assert (outcome.code, message in outcome.err) == (2, True), outcome.err


def test_a_loop_that_does_not_decode_is_refused_with_its_line(exact, tmp_path):
    path = saved(exact(MI300X, "valu_rate"), tmp_path / "readings.toml")
    path.write_text(path.read_text().replace("v_not_b32", "v_nut_b32"))
    with pytest.raises(cusim.InputError, match=r"readings.toml:\d+: in the reading that starts here"):
        read_readings(path)


def test_saved_readings_give_a_machine_file_that_runs(exact, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    slow = with_values(load_machine("mi300x"), {"memory.l2_latency": 400})
    saved(exact(slow, "l2_latency"), tmp_path / "readings.toml")
    assert invoke("calibrate", "--from", "readings.toml").code == 0
    machine = load_machine(tmp_path / "calibrated.toml")
    assert (machine.name, machine.chip.units, machine.chip.dies) == ("mi308x", 80, 4)
    assert machine.provenance["memory.l2_latency"].source == "probe l2_latency"
    assert invoke("run", "pingpong", "--gpu", "calibrated.toml", "--memory", "l2", "--set", "k=512").code == 0

    again = invoke("calibrate", "--from", "readings.toml")
    assert (again.code, "exists already" in again.err) == (2, True)
