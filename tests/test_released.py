"""Files as a release wrote them. They are never edited, and every later release must open them whole."""

import tomllib
from pathlib import Path

import msgspec

import cusim
from cusim.gpu.calibration.readings import read_readings
from cusim.machine.load import load_machine, parameters

RELEASED = Path(__file__).parent / "released"


def stored(name):
    return tomllib.loads((RELEASED / name).read_text())


def numbers(table, prefix=""):
    for key, value in table.items():
        if isinstance(value, dict) and "value" in value:
            yield prefix + key, value["value"]
        elif isinstance(value, dict):
            yield from numbers(value, f"{prefix}{key}.")


def test_a_scenario_runs_and_checks_clean():
    path = RELEASED / "scenario-1.toml"
    assert cusim.run(path, memory="l2", settings={"k": 1024}).cycles_per_iteration > 0
    assert not cusim.check(path).to_dict()["findings"]


def test_a_machine_keeps_every_number_and_gains_no_mechanism():
    path = RELEASED / "machine-1.toml"
    loaded = parameters(load_machine(path))
    written = {name: value for name, value in numbers(stored(path.name)) if not isinstance(value, list)}
    assert len(written) > 80
    assert {name: loaded[name] for name in written} == written
    later = ("issue.by_workgroup", "lds.barrier_flush", "lds.forms.cp_async.matrix_send", "memory.cold_latency")
    assert not any(loaded[name] for name in (*later, "memory.hbm_queueing"))
    assert cusim.run("pingpong", gpu=path, memory="l2", settings={"k": 1024}).cycles_per_iteration > 0


def test_measurements_keep_every_run_and_are_predicted_again():
    runs = cusim.validate_saved(RELEASED / "measurement-1.toml").runs
    for run, written in zip(runs, stored("measurement-1.toml")["runs"], strict=True):
        assert (run.name, run.correct) == (written["name"], written["correct"])
        assert run.measured_cycles in written["cycles"]
        assert run.predicted_cycles > 0


def test_readings_keep_every_probe_and_give_a_machine():
    path = RELEASED / "readings-1.toml"
    written = stored(path.name)["readings"]
    assert msgspec.json.decode(msgspec.json.encode(read_readings(path).readings)) == written
    calibration = cusim.calibrate(saved=path)
    assert [probe.name for probe in calibration.probes] == [each["probe"]["name"] for each in written]
    assert {"issue.valu", "lds.latency", "memory.loaded_latency"} <= {each.name for each in calibration.parameters}
