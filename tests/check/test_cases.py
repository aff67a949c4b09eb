"""Whole small files with known verdicts. Of each pair, -bad has one fault and -good has none."""

from pathlib import Path

import pytest

import cusim

CASES = Path(__file__).with_name("cases")
RAW, WAR, WAW = "read-after-write", "write-after-read", "write-after-write"
ON_GFX942 = {"gpu": "gfx942", "waves": 4}


def types(name, key="findings", **options):
    return [each["type"] for each in cusim.check(CASES / name, **options).to_dict()[key]]


@pytest.mark.parametrize(
    "name",
    [
        "paths/count-in-memory",
        "paths/one-arm",
        "paths/remainder",
        "paths/odd-trips",
        "paths/last-workgroup",
        "bounds/static",
        "harmless/unrolled",
    ],
)
def test_a_pair(name):
    assert set(types(f"{name}-bad.s")) - {"unchecked"}
    assert cusim.check(CASES / f"{name}-good.s").clean


@pytest.mark.parametrize("name", ["remainder", "odd-trips", "last-workgroup"])
def test_a_finding_names_arguments_that_reach_it(name):
    path = CASES / "paths" / f"{name}-bad.s"
    finding = cusim.check(path).findings[0]
    assert finding["arguments"]
    again = cusim.check(path, args=finding["arguments"]).findings[0]
    assert (again["first"], again["second"], again["arguments"]) == (finding["first"], finding["second"], {})


@pytest.mark.parametrize(
    ("name", "options", "faults", "harmless"),
    [
        ("paths/branch-on-data.s", ON_GFX942, [RAW], []),
        ("paths/skipped-wait.s", {"waves": 4}, ["register"], []),
        ("paths/indexed-register.s", {"waves": 4}, ["register"], []),
        ("paths/same-condition.s", {"waves": 4}, [], []),
        ("harmless/dead-read.s", ON_GFX942, [], [WAR]),
        ("harmless/live-read.s", ON_GFX942, [WAR], []),
        ("harmless/same-bytes.s", ON_GFX942, [], [WAW]),
        ("harmless/other-bytes.s", ON_GFX942, [WAW], []),
        ("harmless/full-counter.s", {"waves": 1}, [], []),
        ("harmless/unrolled-bad.s", {}, [RAW], []),
    ],
)
def test_a_single_file(name, options, faults, harmless):
    assert [types(name, key, **options) for key in ("findings", "harmless")] == [faults, harmless]


def test_two_missing_barriers_stay_two_findings(tmp_path):
    (path := tmp_path / "two.s").write_text(
        "v_lshlrev_b32 v1, 2, v0\nv_xor_b32 v2, 256, v1\n"
        "ds_write_b32 v1, v0\ns_waitcnt 0\nds_read_b32 v3, v2\ns_waitcnt 0\ns_barrier\n"
        "ds_write_b16 v1, v3 offset:4096\ns_waitcnt 0\nds_read_b32 v4, v2 offset:4096\ns_waitcnt 0\n"
        "global_store_dword v1, v4, s[0:1]\ns_endpgm\n"
    )
    assert types(path, waves=2) == [RAW, RAW]


def test_run_enters_a_loop_whose_count_is_in_memory():
    assert cusim.run(CASES / "paths/count-in-memory-good.s", memory="l2").to_dict()["mfma_per_iteration"] == 1


@pytest.mark.parametrize("command", [cusim.run, cusim.check])
def test_more_lds_than_the_gpu_has_is_refused(command):
    with pytest.raises(cusim.InputError, match=r"needs 9[\d,]+ bytes of LDS"):
        command(CASES / "bounds/too-much-lds.s", **ON_GFX942)


def test_static_lds_has_no_more_unless_it_is_given():
    assert types("bounds/static-bad.s") == ["out-of-bounds"]
    assert "out-of-bounds" not in types("bounds/static-bad.s", lds=4096)


def test_a_racy_scenario_is_timed_only_on_request(tmp_path):
    path = CASES / "paths/racy.toml"
    for command in (cusim.run, lambda source: cusim.build(source, out=tmp_path / "k")):
        with pytest.raises(cusim.InputError, match="-after-"):
            command(path)
    assert cusim.run(path, settings={"timing_only": True}, memory="l2").cycles > 0


def test_a_clean_verdict_says_what_it_leaves_out():
    assert "Races between workgroups" in " ".join(str(cusim.check(CASES / "paths/one-arm-good.s")).split())
