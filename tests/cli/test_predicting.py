"""run, compare, list and copy."""

import re

import pytest

from tests.cli.invoke import invoke

QUICK = ("--memory", "l2", "--set", "k=1024")
PROMISED = {"cycles_per_iteration", "mfma_per_iteration", "mfma_utilization", "overlap", "instructions_simulated"}
LOOP = """
loop:
  v_mfma_f32_16x16x32_bf16 v[0:3], v[4:7], v[8:11], v[0:3]
  v_mfma_f32_16x16x32_bf16 v[12:15], v[4:7], v[8:11], v[12:15]
  s_add_i32 s0, s0, 1
  s_cmp_lt_i32 s0, s1
  s_cbranch_scc1 loop
"""


def test_run_gives_the_promised_keys():
    found = invoke("run", "pingpong", *QUICK, "--json").json
    assert PROMISED | {"tflops"} <= found.keys()
    # Each of 8 waves multiplies 128x64x64 in MFMAs of 16x16x32, which take 16 cycles; two waves share a pipe.
    assert (found["mfma_per_iteration"], found["mfma_cycles_per_iteration"]) == (64, 2048)
    assert found["mfma_utilization"] == pytest.approx(2048 / found["cycles_per_iteration"], rel=1e-3)
    assert (found["evidence"], found["occupancy"]["waves_per_simd"]) == ("simulated", 2)


def test_the_report_names_its_evidence_and_repeats_exactly():
    first, again, other = (invoke("run", "lockstep", "--set", "k=512", "--seed", seed) for seed in (0, 0, 1))
    assert (first.code, first.err) == (0, "")
    assert first.out == again.out != other.out
    for words in (
        "simulated",
        "Limited by",
        "--memory l2 to",
        "Why the matrix pipe is idle",
        "Where it goes",
    ):
        assert words in first.out


def test_set_reaches_the_scenario_and_the_machine():
    plain, slow, colliding = (
        invoke("run", "lockstep", *QUICK, *more, "--json").json
        for more in ((), ("--set", "lds.latency=900"), ("--set", "swizzle=false"))
    )
    assert slow["cycles_per_iteration"] > plain["cycles_per_iteration"] + 800
    assert not plain["bank_conflicts"]
    assert colliding["bank_conflicts"][0]["degree"] > 1
    assert "-way" in invoke("run", "lockstep", *QUICK, "--set", "swizzle=false").out


def test_the_clock_scales_tflops():
    slow, fast = (invoke("run", "pingpong", *QUICK, "--clock", mhz, "--json").json for mhz in (500, 1000))
    assert 1.8 < fast["tflops"] / slow["tflops"] <= 2


def test_no_skip_simulates_every_instruction_for_the_same_cycles():
    skipped, whole = (
        invoke("run", "pingpong", "--memory", "l2", "--set", "k=4096", *flag, "--json").json
        for flag in ((), ("--no-skip",))
    )
    assert skipped["instructions_simulated"] < whole["instructions_simulated"] == skipped["instructions"]
    assert skipped["cycles_per_iteration"] == pytest.approx(whole["cycles_per_iteration"])


def test_lines_lists_the_whole_loop():
    listing = invoke("run", "pingpong", *QUICK, "--lines").out.partition("Every instruction")[2]
    assert listing.count("v_mfma") == 2 * 64  # the loop is unrolled over two LDS stages


def test_run_writes_each_file_that_it_is_asked_for(tmp_path):
    files = ("--plot", tmp_path / "a.svg", "--perfetto", tmp_path / "a.json", "--write-trace", tmp_path / "a")
    outcome = invoke("run", "pingpong", "--set", "k=512", *files, "--zoom", "all", "--json")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a", "a.json", "a.svg"]
    assert outcome.err.count("Wrote") == 3
    assert invoke("trace", tmp_path / "a", "--json").json["cycles"] == outcome.json["cycles"]


def test_compare_keeps_the_order_and_the_figures_of_run():
    found = invoke("compare", "lockstep", "pingpong", *QUICK, "--json").json
    assert found == [invoke("run", name, *QUICK, "--json").json for name in ("lockstep", "pingpong")]
    assert invoke("compare", "lockstep", "pingpong", *QUICK).out.count("Limited by") == 2


def test_compare_gives_a_kernel_and_a_scenario_each_its_own_options(tmp_path):
    (tmp_path / "loop.s").write_text(LOOP)
    found = invoke("compare", tmp_path / "loop.s", "pingpong", *QUICK, "--waves", 4, "--json").json
    assert [each["mfma_per_iteration"] for each in found] == [2, 64]
    assert found[0]["tflops"] is None
    assert "only a scenario has such a key" in invoke("run", tmp_path / "loop.s", *QUICK).err


def test_list_shows_scenarios_and_gpus():
    found = invoke("list", "--json").json
    assert {"pingpong", "lockstep", "interleave", "producer-consumer"} <= {each["name"] for each in found["scenarios"]}
    text = invoke("list").out
    assert all(each["name"] in text for each in found["scenarios"] + found["gpus"])


def test_copies_run_as_their_originals_and_are_not_overwritten(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert invoke("copy", "pingpong").code == invoke("copy", "MI355X", "ma carte é.toml").code == 0
    copied = invoke("run", "pingpong.toml", "--gpu", "ma carte é.toml", *QUICK, "--json").json
    assert copied["lines"] == invoke("run", "pingpong", *QUICK, "--json").json["lines"]
    (tmp_path / "pingpong.toml").write_text("edited")
    assert invoke("copy", "pingpong").code == 2
    assert (tmp_path / "pingpong.toml").read_text() == "edited"
    assert invoke("copy", "pingpong", "--force").code == 0
    assert "format = 1" in (tmp_path / "pingpong.toml").read_text()


def test_with_several_workgroups_the_report_gives_the_pace_of_them_all():
    line = ("interleave", "--memory", "l2", "--set", "k=1024")
    small = (*line, "--set", "tile=128x128x64")
    found = invoke("run", *small, "--json").json
    pace = int(re.search(r"one iteration ends every (\d+) cycles", invoke("run", *small).out)[1])
    assert found["occupancy"]["workgroups"] == 2
    assert found["mfma_cycles_per_iteration"] <= pace < found["cycles_per_iteration"]
    assert re.search(rf"over all workgroups +{pace}\n", invoke("compare", *small).out)
    assert "All workgroups" not in invoke("run", *line).out
