"""The real hip-python package, over a stand-in for the HIP runtime."""

import pytest

from tests.cli.invoke import invoke
from tests.gpu import hip_stand_in
from tests.gpu.simulated_gpu import Card

COMMAND = ["validate", "pingpong", "--set", "tile=128x128x64", "--set", "size=128x128x256"]
CALLS = """hipSetDevice hipGetDevicePropertiesR0600 hipRuntimeGetVersion hipDeviceGetAttribute hipMalloc
hipMemset hipMemcpyHtoD hipModuleLoadData hipModuleGetFunction hipEventCreate hipEventRecord hipModuleLaunchKernel
hipEventSynchronize hipEventElapsedTime hipMemcpyDtoH""".split()  # noqa: SIM905


@pytest.fixture
def on_stand_in(stand_in):
    return lambda *arguments, **options: stand_in(hip_stand_in.run, [*COMMAND, *arguments], **options)


def test_a_scenario_is_checked_timed_and_saved(on_stand_in, tmp_path):
    outcome, calls, left = on_stand_in("--json", "--save", tmp_path / "measured.toml")
    assert (outcome.code, left) == (0, [])
    (run,) = outcome.json
    assert (run["correct"], run["gpu"], run["device"]) == (True, "mi355x", "AMD Instinct MI355X")
    assert run["measured_cycles"] == hip_stand_in.STEP_CYCLES
    assert run["tflops"] == pytest.approx(2 * 128 * 128 * 256 / (hip_stand_in.LAUNCH_MILLISECONDS / 1e3) / 1e12)
    assert run["time_error"] == pytest.approx(run["predicted_seconds"] / 2e-3 - 1)
    assert set(calls) == {*CALLS, "hipGetDeviceCount", "hipFree", "hipModuleUnload", "hipEventDestroy"}

    saved = (tmp_path / "measured.toml").read_text()
    assert "HIP 7.2" in saved
    assert "clang version" in saved
    assert invoke("validate", "--from", tmp_path / "measured.toml", "--json").json == outcome.json


def test_one_wrong_bit_fails_the_validation(on_stand_in):
    outcome, _, left = on_stand_in(failing="one bit")
    assert (outcome.code, left) == (1, [])
    assert "1 of 16,384 elements are wrong: C[0, 0]" in outcome.out


@pytest.mark.parametrize("failing", [*(f"{call}:1" for call in CALLS), "hipMalloc:4", "hipEventCreate:2"])
def test_a_failed_call_is_named_and_everything_is_released(on_stand_in, failing):
    outcome, _, left = on_stand_in(failing=failing)
    assert (outcome.code, outcome.out, left) == (1, "", [])
    assert f"{failing.partition(':')[0].removesuffix('R0600')} failed with hipError" in outcome.err


def test_a_failed_release_is_reported_and_stops_no_other(on_stand_in):
    outcome, _, left = on_stand_in(failing="hipFree:1")
    assert (outcome.code, len(left)) == (1, 1)
    assert "hipFree failed" in outcome.err


def test_a_runtime_without_a_gpu(on_stand_in):
    outcome, _, _ = on_stand_in("--device", "amd", failing="hipGetDeviceCount:1")
    assert outcome.code == 3
    assert "hipErrorNoDevice" in outcome.err
    assert "--device emulator" in outcome.err


def test_a_machine_of_another_target_is_refused(on_stand_in):
    outcome, _, _ = on_stand_in("--gpu", "mi300x")
    assert outcome.code == 2
    assert "mi300x is a gfx942, but AMD Instinct MI355X is a gfx950" in outcome.err


def test_an_old_rocm_is_refused_by_its_version(on_stand_in):
    outcome, calls, _ = on_stand_in("--device", "amd", card=Card(version=60241134))
    assert (outcome.code, calls["hipModuleLoadData"]) == (3, 0)
    assert "ROCm 6.2 is too old" in outcome.err
    assert "6.3 or later" in outcome.err
