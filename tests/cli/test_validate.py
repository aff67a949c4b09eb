"""`cusim validate` with no GPU: on the emulator, and from saved measurements."""

import sys

import pytest

import cusim
from cusim.gpu.device import Identity
from cusim.gpu.measurements import Measurements, Run, write_measurements
from cusim.schedule.parse.load import builtin_scenarios, load_scenario
from cusim.schedule.parse.write import scenario_text
from tests.cli.invoke import invoke

SMALL = ("--set", "tile=128x128x64")
DEVICE = Identity(name="AMD Instinct MI355X", target="gfx950", units=256, peak_mhz=2400, l2_bytes=1 << 22, runtime="-")


def save(path, **cycles):
    """A made-up measurement."""
    runs = [
        Run(
            name=name,
            scenario=scenario_text(load_scenario(name, {"k": 1024})),
            correct=True,
            cycles=(0.99 * value, value, 1.01 * value),
            seconds=(1e-4,),
        )
        for name, value in cycles.items()
    ]
    notes = {"cusim": "0.1.0", "date": "2026-01-01", "compiler": "none", "memory": "l2"}
    write_measurements(Measurements(**notes, device=DEVICE, runs=tuple(runs)), path)
    return path


def test_the_emulator_checks_a_small_size_and_predicts_the_whole(clang):
    size = "8200x896x8192"
    outcome = invoke("validate", "pingpong", "--device", "emulator", *SMALL, "--set", f"size={size}", "--json")
    (run,) = outcome.json
    assert (outcome.code, run["correct"], run["measured_cycles"], run["tflops"]) == (0, True, None, None)
    assert (run["size"], run["checked_size"]) == (size, "136x256x320")
    alone = cusim.run("pingpong", settings={"tile": "128x128x64", "size": size})
    assert run["predicted_seconds"] == alone.seconds
    assert run["predicted_cycles"] == pytest.approx(alone.cycles_per_iteration, rel=0.1)  # some units hold only one


def test_a_missing_wait_gives_a_wrong_product_and_exit_1(clang, tmp_path):
    text = builtin_scenarios()["lockstep"].read_text()
    (tmp_path / "hasty.toml").write_text(text.replace('"wait A B +1", ', "").replace('",\n', '",  # cusim: waive\n'))
    outcome = invoke("validate", tmp_path / "hasty.toml", "--device", "emulator", *SMALL, "--set", "size=128x128x320")
    assert outcome.code == 1
    assert "WRONG" in outcome.out


@pytest.mark.parametrize("command", [("validate", "pingpong"), ("calibrate",)])
def test_without_bindings_it_says_what_to_install(command, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    for module in ("hip", "cuda.bindings.driver"):
        monkeypatch.setitem(sys.modules, module, None)
    outcome = invoke(*command)
    assert (outcome.code, outcome.out, list(tmp_path.iterdir())) == (3, "", [])
    assert "cusim[amd]" in outcome.err
    assert "cusim[nvidia]" in outcome.err


def test_without_a_compiler_it_says_what_to_install(monkeypatch, tmp_path):
    monkeypatch.setenv("CUSIM_LLVM", str(tmp_path))
    outcome = invoke("validate", "pingpong", "--device", "emulator")
    assert outcome.code == 3
    assert "clang" in outcome.err


def test_saved_measurements_give_errors_spread_and_order(tmp_path):
    fast, slow = (cusim.run(name, memory="l2", settings={"k": 1024}).to_dict() for name in ("pingpong", "lockstep"))
    fast, slow = fast["cycles_per_iteration"], slow["cycles_per_iteration"]
    result = cusim.validate_saved(save(tmp_path / "a.toml", pingpong=fast / 1.04, lockstep=slow))
    assert (result.mean_error, result.worst_error) == pytest.approx((0.02, 0.04), abs=1e-3)
    assert result.runs[0].spread == pytest.approx(0.02)
    assert result.runs[0].tflops == pytest.approx(2 * 8192 * 8192 * 1024 / 1e-4 / 1e12)
    assert "right for 1 of the 1 pairs" in str(result)

    # Runs of different files are never paired.
    save(tmp_path / "b.toml", pingpong=3 * slow, lockstep=2 * slow)
    both = cusim.validate_saved(tmp_path)
    assert [(one.case, one.name, other.name) for one, other in both.misordered] == [("b", "lockstep", "pingpong")]
    assert "right for 1 of the 2 pairs" in str(both)


def test_a_changed_machine_changes_the_prediction_only(tmp_path):
    path = save(tmp_path / "a.toml", lockstep=3000)
    plain = invoke("validate", "--from", path, "--json", "--plot", tmp_path / "a.svg").json[0]
    changed = invoke("validate", "--from", path, "--json", "--set", "issue.barrier=100").json[0]
    assert changed["predicted_cycles"] > plain["predicted_cycles"]
    assert changed["measured_cycles"] == plain["measured_cycles"] == 3000
    assert "<svg" in (tmp_path / "a.svg").read_text()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("format = 2\ncusim", "format = 3\ncusim", "Upgrade cusim"),
        ("3000,", "-3000,", "cycles"),
        ("3000,", "nan,", "cycles"),
        ("compiler =", "complier =", "Did you mean 'compiler'"),
        ("stages = 2", "stages = 0", "in the scenario that starts here"),
        ("stages = 2", "stages = 9", "in the scenario that starts here"),
        ('memory = "l2"', 'memory = "l3"', "unknown memory setting"),
    ],
)
def test_a_damaged_file_is_refused_with_its_line(tmp_path, old, new, message):
    path = save(tmp_path / "a.toml", lockstep=3000)
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))
    outcome = invoke("validate", "--from", path)
    assert outcome.code == 2
    assert message in outcome.err
    assert outcome.err.removeprefix(f"error: {path}:")[0].isdigit()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((), "at least one scenario"),
        (("pingpong", "--device", "emulater"), "Did you mean 'emulator'"),
        (("pinpong",), "Did you mean 'pingpong'"),
        (("kernel.s",), "is not a scenario"),
        (("pingpong", "--device", "emulator", "--gpu", "h100"), "runs AMD code"),
        (("pingpong", "--device", "emulator", "--save", "a.toml"), "nothing to save"),
        (("pingpong", "--device", "emulator", "--plot", "a.png"), "nothing to plot"),
        (("pingpong", "--plot", "a.gif"), "format of the plot"),
        (("pingpong", "--from", "a.toml"), "takes no scenario"),
        (("--from", "a.toml", "--set", "k=64"), "cannot change"),
        (("--from", "."), "no .toml file"),
        (("--from", builtin_scenarios()["pingpong"]), "is a scenario file, not a measurement file"),
        (("mine.toml", "--save", "mine.toml"), "would replace"),
    ],
)
def test_bad_input_exits_2(arguments, message, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    outcome = invoke("validate", *arguments)
    assert outcome.code == 2
    assert message in outcome.err
