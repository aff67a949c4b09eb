"""`cusim tune` and `cusim.tune`."""

import tomllib
from pathlib import Path

import pytest

import cusim
from cusim.gpu.compile import find_cuda_tool
from cusim.gpu.verify_compiled import ScheduleLostError
from cusim.optimize.tune import builds as tune_module
from tests.cli.invoke import invoke

SMALL = {"size": "512x512x512", "tiles": ["64x64x64"], "effort": 0.02, "jobs": 1}
QUICK = ("--size", "512", "--tile", "64x64x64", "--effort", "0.01", "--jobs", "1", "--keep", "1")


@pytest.fixture(autouse=True)
def _scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_it_beats_the_best_built_in_schedule_without_reading_one(monkeypatch):
    best = max(cusim.run(name).tflops for name in ("pingpong", "interleave"))
    monkeypatch.setattr("cusim.optimize.tune.problem.load_scenario", None)
    tuned = cusim.tune(effort=0.2, keep=1, build=False, jobs=1, out=".")
    assert tuned.tflops >= best
    assert cusim.run("tuned-1.toml").tflops == tuned.tflops
    assert cusim.check("tuned-1.toml").to_dict()["findings"] == []
    counts = tuned.to_dict()["search"]
    assert counts["frames"] > counts["fitting"] > counts["pruned"] > counts["fitting"] / 2


def test_a_gemm_of_decoding_is_faster_with_its_k_split():
    search = {"size": "64x2112x7168", "memory": "cold", "effort": 0.05, "keep": 1, "build": False, "jobs": 1}
    search["families"] = ["producer-consumer"]
    free, whole = cusim.tune(**search, out="."), cusim.tune(**search, settings={"split_k": 1})
    splits = [each.to_dict()["candidates"][0]["split_k"] for each in (free, whole)]
    assert splits[0] > splits[1] == 1
    assert cusim.run("tuned-1.toml", memory="cold").tflops == free.tflops > whole.tflops
    assert "a second kernel" in str(free)


def test_the_choices_that_are_set_are_kept(clang):
    choices = ("split_k=3", "buffers.B.preshuffled=true", "grid.band=2", "grid.chunk=5")
    problem = ("--size", "70x130x1792", "--dtype", "mxfp4", "--tile", "64x64x256", "--effort", "0.01", "--keep", "1")
    done = invoke("tune", *problem, "--jobs", "1", *(f"--set={each}" for each in choices))
    table = tomllib.loads(Path("tuned/tuned-1.toml").read_text())
    assert (table["split_k"], table["grid"]) == (3, {"band": 2, "chunk": 5})
    assert table["buffers"] == {"B": {"preshuffled": True}}
    assert "B must be preshuffled" in done.out
    assert cusim.validate("tuned/tuned-1.toml", device="emulator").correct


def test_the_result_does_not_depend_on_the_number_of_processes():
    alone, shared = (cusim.tune(**SMALL | {"jobs": jobs, "build": False}).to_dict() for jobs in (1, 2))
    assert alone == shared
    rates = [each["tflops"] for each in alone["candidates"]]
    assert rates == sorted(rates, reverse=True)
    kinds = {(each["family"], each["waves"], each["preshuffled"], each["split_k"]) for each in alone["candidates"]}
    assert len(kinds) == 3


@pytest.mark.parametrize(("gpu", "dtype"), [("mi355x", "fp8"), ("mi300x", "bf16")])
def test_what_it_writes_computes_the_product(gpu, dtype, clang):
    tuned = cusim.tune(**SMALL | {"size": "200x136x512"}, gpu=gpu, dtype=dtype, keep=2, out="best")
    assert "clang" in tuned.to_dict()["compiler"]
    runs = invoke("validate", *tuned.files, "--device", "emulator", "--json").json
    assert [(run["gpu"], run["correct"]) for run in runs] == [(gpu, True)] * 2


@pytest.mark.skipif(not find_cuda_tool("nvcc"), reason="needs nvcc")
def test_a_schedule_for_the_h100_builds():
    done = invoke("tune", *QUICK, "--gpu", "h100", "--json")
    assert done.json["compiler"].startswith("nvcc")
    assert cusim.build(done.json["candidates"][0]["file"], "kernel").code_object.suffix == ".cubin"


def test_a_schedule_that_does_not_build_gives_way_to_the_next(monkeypatch, clang):
    first = cusim.tune(**SMALL, keep=1, build=False)
    build, asked = tune_module.build_kernel, []

    def spill_once(plan, **options):
        asked.append(plan)
        if len(asked) == 1:
            raise ScheduleLostError("spilled")
        return build(plan, **options)

    monkeypatch.setattr(tune_module, "build_kernel", spill_once)
    second = cusim.tune(**SMALL, keep=1)
    assert tomllib.loads(second.scenarios[0]) != tomllib.loads(first.scenarios[0])
    assert "1 other did not build as planned" in str(second)


def test_if_nothing_builds_the_reason_is_given(monkeypatch):
    def spill(plan, **options):
        raise ScheduleLostError("it spilled")

    monkeypatch.setattr(tune_module, "build_kernel", spill)
    done = invoke("tune", *QUICK)
    assert (done.code, Path("tuned").exists()) == (2, False)
    assert "--no-build" in done.err
    assert "it spilled" in done.err


def test_it_needs_no_compiler(monkeypatch, tmp_path):
    monkeypatch.setenv("CUSIM_LLVM", str(tmp_path))
    done = invoke("tune", *QUICK)
    assert done.code == 0
    assert "there is no compiler for gfx950" in done.out
    assert "searching: 100%" in done.err


def test_a_scenario_gives_the_problem_and_a_baseline():
    Path("tuned").mkdir()
    Path("tuned/tuned-2.toml").write_text("older")
    done = invoke("tune", "pingpong-gfx942", *QUICK, "--family", "ping-pong", "--no-build", "--json")
    found = done.json
    assert (found["gpu"], found["dtype"], found["candidates"][0]["family"]) == ("mi300x", "f16", "pingpong")
    assert found["baseline"]["tflops"] == cusim.run("pingpong-gfx942", settings={"size": 512}).tflops
    assert "tuned-2.toml" in done.err
    assert Path("tuned/tuned-2.toml").read_text() == "older"


def test_a_machine_file_is_found_from_the_files_that_name_it():
    cusim.copy("mi355x", "my gpu.toml")
    tuned = cusim.tune(**SMALL, gpu="my gpu.toml", keep=1, build=False, out="deep/best")
    assert cusim.run(tuned.files[0]).tflops == tuned.tflops


def test_the_input_is_not_replaced_by_the_result():
    text = cusim.copy("pingpong", "tuned-1.toml").read_text()
    done = invoke("tune", "tuned-1.toml", *QUICK, "--out", ".")
    assert (done.code, Path("tuned-1.toml").read_text()) == (2, text)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--size", "0"], "the size cannot be"),
        (["--size", "64x64"], "MxNxK"),
        (["--size", "64x64x100"], "Pad it to"),
        (["--dtype", "f64"], "Choose from: bf16"),
        (["--dtype", "fp8", "--gpu", "h100"], "has no MFMA for fp8"),
        (["--family", "pinpong"], "Did you mean 'pingpong'"),
        (["--tile", "512x512x128"], "Widen --tile"),
        (["--tile", "64x64x64", "--waves", "3"], "Widen --tile"),
        (["--keep", "0"], "cannot keep 0"),
        (["--effort", "nan"], "the effort cannot be"),
        (["--set", "stages=3"], "chooses the schedule itself"),
        (["--set", "split_k=0"], "--set split_k"),
        (["--set", "grid.chunk=odd"], "--set grid.chunk"),
        (["--size", "64", "--set", "split_k=99"], "Widen --tile"),
        (["--out", "/dev/null/best"], "is not a folder"),
        (["attention"], "is not a GEMM"),
    ],
)
def test_mistakes_are_refused(arguments, words):
    done = invoke("tune", "--jobs", "1", *arguments)
    assert (done.code, done.out, list(Path().iterdir())) == (2, "", [])
    assert words in done.err


def test_it_replaces_and_deletes_only_its_own_unchanged_files():
    first, second, third = cusim.tune(**SMALL | {"effort": 0.01}, build=False, out="tuned").files
    for file in (first, third):
        file.write_text(f"# mine\n{file.read_text()}")
    edited = first.read_text()
    refused = invoke("tune", *QUICK, "--no-build")
    assert (refused.code, "--force" in refused.err, "searching" in refused.err) == (2, True, False)
    assert (first.read_text(), second.exists()) == (edited, True)
    Path("tuned/tuned-9.toml").write_bytes(second.read_bytes())  # a copy that was put aside
    assert invoke("tune", *QUICK, "--no-build", "--force").code == 0
    assert "# mine" not in first.read_text()
    assert sorted(each.name for each in first.parent.iterdir()) == ["tuned-1.toml", "tuned-3.toml", "tuned-9.toml"]
