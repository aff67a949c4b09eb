"""`cusim check` on faults that have shipped in public kernels, each beside its corrected twin, and on the built-ins."""

from pathlib import Path

import pytest

import cusim
from cusim.schedule.parse.load import builtin_scenarios
from tests.cli.invoke import invoke

TESTS = Path(__file__).parents[1]

# Eight waves and tiles of 8 KiB. Each wave fetches its own KiB of a tile, and reads the KiB of its SIMD's other wave.
SET_UP = """\
.amdgcn_target "amdgcn-amd-amdhsa--gfx950"
.macro fetch tile
  s_add_i32 m0, s8, \\tile * 8192
  s_nop 0
  buffer_load_dwordx4 v1, s[4:7], 0 offen lds
.endm
.macro only_if_waves low
  s_cmp_lt_u32 s8, 4096
  .if \\low
    s_cbranch_scc0 1f
  .else
    s_cbranch_scc1 1f
  .endif
  s_barrier
1:
.endm
kernel:
  s_load_dwordx4 s[4:7], s[0:1], 0
  v_lshlrev_b32 v1, 4, v0
  v_xor_b32 v2, 4096, v1
  v_readfirstlane_b32 s8, v1
  s_mov_b32 s9, 64
  s_waitcnt lgkmcnt(0)
"""
STAGGER, UNSTAGGER = "only_if_waves 0", "only_if_waves 1"
MULTIPLY = "v_mfma_f32_16x16x32_bf16 a[0:3], v[4:7], v[4:7], a[0:3]"
LOADS, READS, BARRIER = "s_waitcnt vmcnt(0)", "s_waitcnt lgkmcnt(0)", "s_barrier"


def read(tile, into="v[4:7]", address="v2"):
    return f"ds_read_b128 {into}, {address} offset:{tile * 8192}"


def kernel(prologue=(), loop=(), epilogue=()):
    back = ["s_sub_i32 s9, s9, 1", "s_cmp_lg_u32 s9, 0", "s_cbranch_scc1 again"]
    end = [READS, "global_store_dwordx2 v1, v[4:5], s[4:5]", "global_store_dword v1, v8, s[4:5]", "s_endpgm", ""]
    return SET_UP + "\n".join([*prologue, *(["again:", *loop, *back] if loop else []), *epilogue, *end])


@pytest.fixture
def check(tmp_path):
    def run(text, *options):
        (tmp_path / "kernel.s").write_text(text)
        return invoke("check", tmp_path / "kernel.s", "--waves", 8, *options)

    return run


def only_finding(check, faulty, twin):
    assert check(twin, "--json").json["findings"] == []
    assert check(twin).code == 0
    outcome = check(faulty, "--json")
    assert outcome.code == 1
    (finding,) = outcome.json["findings"]
    lines = faulty.split("\n")
    edits = [(edit["action"], edit["text"], lines[edit["line"] - 1]) for edit in finding["edits"]]

    for added, edit in enumerate(sorted(finding["edits"], key=lambda edit: edit["line"])):
        lines.insert(edit["line"] - 1 + added, edit["text"])
    assert check("\n".join(lines)).code == 0
    return finding, edits


def test_wait_for_reads_after_the_barrier(check):
    def ping_pong(*order):
        return kernel([STAGGER], [read(0), *order, MULTIPLY, BARRIER, "fetch 0", LOADS, BARRIER, BARRIER], [UNSTAGGER])

    finding, edits = only_finding(check, ping_pong(BARRIER, READS), ping_pong(READS, BARRIER))
    assert finding["type"] == "write-after-read"
    assert (finding["first"]["waves"], finding["second"]["waves"]) == ([4, 5, 6, 7], [0, 1, 2, 3])
    assert finding["bytes"] == {"start": 0, "stop": 4096, "count": 4096}
    assert edits == [("insert", READS, BARRIER)]


def test_epilogue_read_above_its_wait(check):
    def variant(*epilogue):
        loop = ["fetch 1", "s_waitcnt vmcnt(1)", BARRIER, read(0), READS, BARRIER]
        loop += ["fetch 0", "s_waitcnt vmcnt(1)", BARRIER, read(1), READS, BARRIER]
        return kernel(["fetch 0"], loop, ["fetch 1", *epilogue, READS, MULTIPLY])

    late = "s_waitcnt vmcnt(1)"
    finding, edits = only_finding(check, variant(BARRIER, read(0), late), variant(late, BARRIER, read(0)))
    assert finding["type"] == "read-after-write"
    assert finding["second"]["instruction"] == read(0)
    assert edits == [("insert", late, BARRIER)]


def test_right_in_step_but_wrong_staggered(check):
    def variant(before, after, *gap):
        return kernel(before, ["fetch 0", LOADS, BARRIER, *gap, read(0), READS, BARRIER, BARRIER], after)

    assert check(variant([], [])).code == 0
    staggered = [STAGGER], [UNSTAGGER]
    finding, edits = only_finding(check, variant(*staggered), variant(*staggered, BARRIER))
    assert finding["type"] == "read-after-write"
    assert (finding["first"]["waves"], finding["second"]["waves"]) == ([4, 5, 6, 7], [0, 1, 2, 3])
    assert edits == [("insert", BARRIER, read(0))]


def test_refill_overtakes_a_read_of_the_old_tile(check):
    def variant(*order):
        return kernel(["fetch 0"], [LOADS, read(0, address="v1"), *order, MULTIPLY])

    finding, edits = only_finding(check, variant("fetch 0", READS), variant(READS, "fetch 0"))
    assert finding["type"] == "write-after-read"
    assert "same wave" in finding["message"]
    assert edits == [("insert", READS, "fetch 0")]


def test_first_barrier_of_the_prologue_is_missing(check):
    def variant(*first):
        loop = [read(0), READS, MULTIPLY, BARRIER, "fetch 0", LOADS, BARRIER]
        return kernel(["fetch 0", LOADS, *first, "s_sleep 100", read(0, "v[8:11]")], loop)

    finding, edits = only_finding(check, variant(), variant(BARRIER))
    assert finding["type"] == "read-after-write"
    assert edits == [("insert", BARRIER, read(0, "v[8:11]"))]


def test_partial_waits_that_leave_only_unrelated_accesses_are_no_fault(check):
    def variant(lgkmcnt, second):
        reads = [read(0), read(second, "v[8:11]"), f"s_waitcnt lgkmcnt({lgkmcnt})", MULTIPLY, BARRIER]
        loop = ["fetch 0", "fetch 2", "s_waitcnt vmcnt(1)", BARRIER, *reads]
        return kernel(["fetch 1"], loop, [READS])

    assert check(variant(1, second=1)).code == 0
    assert [each["type"] for each in check(variant(2, second=1), "--json").json["findings"]] == [
        "write-after-read",
        "register",
    ]
    assert "read-after-write" in [each["type"] for each in check(variant(1, second=2), "--json").json["findings"]]


def test_the_report_names_both_lines_and_the_fix(check):
    text = kernel(["fetch 0", "fetch 1", BARRIER, read(0)])
    out = check(text).out
    first = SET_UP.count("\n") + 1
    for expected in (
        f"kernel.s:{first}",
        f"kernel.s:{first + 3}",
        "waves 0-7",
        "8,192 bytes",
        "`s_waitcnt vmcnt(1)` before",
    ):
        assert expected in out


def test_waivers_by_option_and_by_comment(check):
    text = kernel(["fetch 0", BARRIER, read(0)])
    assert check(text).code == 1
    for outcome in (
        check(text, "--waive", "read-after-write", "--json"),
        check(text.replace(read(0), read(0) + " ; cusim: waive read-after-write"), "--json"),
    ):
        assert (outcome.code, outcome.json["findings"], outcome.json["clean"]) == (0, [], False)
        assert [each["type"] for each in outcome.json["waived"]] == ["read-after-write"]
    assert check(text, "--waive", "register").code == 1
    assert check(text, "--waive", "races").code == 2


def test_an_address_from_memory_cannot_be_checked(check):
    outcome = check(kernel(["global_load_dword v3, v1, s[4:5]", LOADS, read(0, address="v3")]))
    assert outcome.code == 1
    assert "not everything could be checked" in outcome.out
    assert "clean" not in outcome.out


@pytest.mark.parametrize("name", builtin_scenarios())
def test_built_in_scenarios_are_clean(name):
    assert cusim.check(name).to_dict()["findings"] == []


@pytest.mark.parametrize(
    ("name", "wait"), [("pingpong-read-early", "wait vmcnt(10)"), ("flags-announced-early", "wait vmcnt(0)")]
)
def test_schedules_as_published_race(name, wait):
    outcome = invoke("check", TESTS / "schedule" / "published" / f"{name}.toml", "--json")
    assert outcome.code == 1
    assert [(each["type"], each["edits"][0]["text"]) for each in outcome.json["findings"]] == [
        ("read-after-write", wait)
    ]


@pytest.mark.parametrize("path", sorted((TESTS / "emulator" / "fixtures").glob("*.amdgcn")), ids=lambda path: path.stem)
def test_triton_kernels_are_clean(path):
    assert cusim.check(path).findings == []
