"""Files as a release wrote them. They are never edited, and every later release must open them whole."""

import tomllib
from pathlib import Path

import msgspec
import pytest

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


def test_a_sketch_runs_and_checks_clean():
    path = RELEASED / "sketch-1.toml"
    assert cusim.run(path, memory="l2", settings={"iterations": 16}).to_dict()["mfma_per_iteration"] == 32
    assert not cusim.check(path).to_dict()["findings"]


def kept_and_converted(name):
    loaded = parameters(load_machine(RELEASED / name))
    written = {key: value for key, value in numbers(stored(name)) if not isinstance(value, list)}
    assert len(written) > 80
    assert cusim.run("lockstep", gpu=RELEASED / name, settings={"size": 1024}).tflops > 0
    return loaded, {key for key, value in written.items() if loaded.get(key) != value}


def test_a_machine_keeps_every_number_and_gains_no_mechanism():
    loaded, converted = kept_and_converted("machine-1.toml")
    assert converted <= {"memory.streaming_rate", "memory.streaming_queueing"}
    assert not any(
        loaded[name] for name in ("issue.by_workgroup", "lds.barrier_flush", "lds.forms.cp_async.matrix_send")
    )


def test_what_a_machine_said_of_its_caches_becomes_their_sizes_and_latencies():
    loaded, converted = kept_and_converted("machine-1-h100.toml")
    assert converted == {f"memory.{key}" for key in ("streaming_rate", "cold_latency", "warm_bytes", "cold_bytes")}
    assert (loaded["chip.l2_size"], loaded["chip.hbm_ns"]) == (27.5 * 2**20, 638e3 / 1797)
    loaded, converted = kept_and_converted("machine-1-mi300x.toml")
    assert converted == {
        "memory.streaming_rate",
        "memory.loaded_latency",
        "chip.l2_ns",
        "chip.llc_reach",
        "chip.llc_falloff",
    }
    assert (loaded["chip.llc_size"], loaded["memory.loaded_latency"]) == (5.096e8 / 2, round(88.76 * 2.1))


def test_a_machine_that_changed_one_rate_of_its_base_keeps_that_rate(tmp_path):
    (path := tmp_path / "slow.toml").write_text('format = 1\nbase = "mi355x"\n[memory]\nstreaming_rate = 5\n')
    chip = load_machine(path).chip
    assert chip.hbm_tb_per_s * chip.hbm_efficiency * 1e6 / 256 / 2400 == pytest.approx(5)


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
