"""The file that advice writes keeps all other text, and does what was promised."""

import subprocess
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import cusim
from cusim.errors import InputError
from cusim.optimize.advice.editable import open_editable
from cusim.optimize.advice.edits import Edit
from cusim.predict.options import Options
from tests.optimize.advice.planted import ALONE, ASSEMBLY, SCENARIO, assert_delivers, write

TRITON = Path(__file__).parents[2] / "emulator" / "fixtures" / "pingpong-gfx950.amdgcn"
LOOP = "s_mov_b32 s8, 3\n{}\ns_sub_u32 s8, s8, 1\ns_cmp_lg_u32 s8, 0\ns_cbranch_scc1 {}\ns_endpgm\n"


def with_edits(path, text, edits, nth=0, **options):
    """The text of a file with edits, each an action, the text that it is at, and new texts."""
    path.write_text(text)
    subject = open_editable(path, Options(**options)).subject
    spots = list(dict.fromkeys(filter(None, subject.original.origins)))
    made = (Edit(action, [spot for spot in spots if spot.text == at][nth], tuple(new)) for action, at, *new in edits)
    return subject.text(tuple(made), path.parent)


DROP, RAISE = ("delete", "s_barrier"), ("insert", "s_barrier", "s_setprio 1")
MACRO = ".macro meet count\n  s_waitcnt vmcnt(\\count)\n  s_barrier\n.endm\n"


@pytest.mark.parametrize(
    ("old", "edit", "new"),
    [
        ("top:\n\ts_barrier\n\ts_nop 1", DROP, "top:\n\ts_nop 1"),
        ("top:\n  s_barrier  ; why\n  s_nop 1", DROP, "top:\n    ; why\n  s_nop 1"),
        ("top: s_barrier // why", DROP, "top:  // why"),
        ("top: s_barrier // why", RAISE, "top: s_setprio 1\n\ts_barrier // why"),
        ("top:\n/* a */ s_barrier /* b */", ("replace", "s_barrier", "s_nop 0"), "top:\n/* a */ s_nop 0 /* b */"),
        ("top:\n; cusim: waive\ns_barrier", RAISE, "top:\ns_setprio 1\n; cusim: waive\ns_barrier"),
        ("top:\n.rept 3\n s_barrier\n.endr", RAISE, "top:\n.rept 3\n s_setprio 1\n s_barrier\n.endr"),
        (f"{MACRO}top:\n meet 2\n meet 3", DROP, f"{MACRO}top:\n ; meet 2, written out\n s_waitcnt vmcnt(2)\n meet 3"),
    ],
)
def test_an_edit_keeps_the_labels_and_comments_of_its_line(tmp_path, old, edit, new):
    assert with_edits(tmp_path / "k.s", LOOP.format(old, "top"), [edit]) == LOOP.format(new, "top")


def test_a_branch_that_counts_dwords_gets_a_label(tmp_path):
    text = with_edits(tmp_path / "k.s", LOOP.format("s_barrier\ns_nop 1", 65531), [DROP])
    assert text == LOOP.format(".Ltarget0:\ns_nop 1", ".Ltarget0")


@pytest.mark.parametrize(
    ("body", "why"),
    [
        (f"{MACRO}top:\n.rept 2\nmeet 1\n.endr", "other instructions"),
        ("s_getpc_b64 s[4:5]\ns_add_u32 s4, s4, 0x40\ns_addc_u32 s5, s5, 0\ntop: s_barrier", "a distance"),
    ],
)
def test_an_edit_that_the_text_cannot_hold_is_refused(tmp_path, body, why):
    with pytest.raises(InputError, match=why):
        with_edits(tmp_path / "k.s", LOOP.format(body, "top"), [DROP])


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('[\n  "s_nop 1",\n  "s_nop 2",\n  "store",\n]', '[\n  "s_nop 1",\n  "store",\n]'),
        ('[\n  "s_nop 1", "s_nop 2",\n  "store"]', '[\n  "s_nop 1",\n  "store"]'),
        ("['s_nop 1', 's_nop 2', 'store']  # why", "['s_nop 1', 'store']  # why"),
        ('["store", "s_nop 2"]', '["store"]'),
        ('[\n  "store", # one\n  "s_nop 2" # two\n]', '[\n  "store", # one\n   # two\n]'),
        ('[\n  "s_nop 2" # one\n  , "store"]', '[\n   # one\n   "store"]'),
    ],
)
def test_a_step_leaves_its_list_in_good_order(tmp_path, old, new):
    text = write(tmp_path / "s.toml", SCENARIO).read_text()
    old, new = (text.replace('["store"]', each) for each in (old, new))
    assert with_edits(tmp_path / "s.toml", old, [("delete", "s_nop 2")]) == new


def test_a_scenario_is_edited_where_it_speaks_of_this_gpu(tmp_path):
    path = write(tmp_path / "slow.toml", SCENARIO, after_fetch='"wait vmcnt(0)",  # too soon')
    general, _, roles = path.read_text().partition("[roles.all]")
    text = f"{general}[roles.all]{roles}\n[on.gfx950]\nswizzle = false  # try\n\n[on.gfx950.roles.all]{roles}"
    path.write_bytes(text.replace("\n", "\r\n").encode())
    written = cusim.advise(path, memory="l2").write(tmp_path / "fast.toml")
    head, _, tail = text.replace("false  #", "true  #").rpartition('"wait vmcnt(0)",  ')
    assert (tmp_path / "fast.toml").read_bytes() == (head + tail).replace("\n", "\r\n").encode()
    assert_delivers(tmp_path / "fast.toml", written["cycles"], memory="l2")


def test_edits_to_keys_from_outside_go_into_the_file_which_still_finds_its_gpu(tmp_path):
    path, new = write(tmp_path / "slow.toml", SCENARIO), tmp_path / "other" / "fast.toml"
    path.write_text(f'gpu = "{cusim.copy("mi355x", tmp_path / "mine.toml").name}"\n{path.read_text()}')
    loop = ["wait A B", "barrier", "fetch A B +1", "wait vmcnt(0)", "read A B", "wait A B", "multiply A B"]
    advice = cusim.advise(path, memory="l2", settings={"swizzle": False, "roles.all.loop": loop, "k": 512}, write=new)
    assert "without --set swizzle" in str(advice)
    assert "k = 640" in new.read_text()
    assert_delivers(new, advice.to_dict()["together"]["cycles"], memory="l2", settings={"k": 512})
    with pytest.raises(InputError, match="never replaces"):
        advice.write(tmp_path / "mine.toml")


def test_a_new_layout_is_left_out_and_the_rest_is_written(tmp_path):
    path = write(tmp_path / "slow.s", ASSEMBLY, shift=6, after_fetch="s_waitcnt vmcnt(0)")
    advice = cusim.advise(path, memory=900, write=tmp_path / "fast.s", **ALONE).to_dict()
    types = {each["number"]: each["type"] for each in advice["changes"] + advice["no_gain"]}
    assert [types[each["number"]] for each in advice["written"]["left_out"]] == ["bank-conflict"]
    assert types[advice["written"]["numbers"][0]] == "wait"
    assert_delivers(tmp_path / "fast.s", advice["written"]["cycles"], memory=900, **ALONE)


@pytest.mark.parametrize(
    ("name", "why"),
    [
        ("kernel.s", "never replaces"),
        ("link.s", "never replaces"),
        ("hard.s", "never replaces"),
        ("a.toml", "ends in .s"),
    ],
)
def test_a_bad_destination_is_refused_before_the_work(tmp_path, name, why):
    path = write(tmp_path / "kernel.s", ASSEMBLY)
    (tmp_path / "link.s").symlink_to(path)
    (tmp_path / "hard.s").hardlink_to(path)
    with pytest.raises(InputError, match=why):
        cusim.advise(path, write=tmp_path / name, progress=pytest.fail, **ALONE)


def test_a_file_that_fails_its_second_check_is_not_written(tmp_path, monkeypatch):
    path, new = write(tmp_path / "kernel.s", ASSEMBLY), tmp_path / "new.s"
    advice = cusim.advise(path, memory="l2", **ALONE)
    new.write_text("mine")
    monkeypatch.setattr(advice._study.editable.subject, "text", lambda *_: path.read_text().replace("s_barrier", ""))
    with pytest.raises(cusim.CusimError, match="nothing was written"):
        advice.write(new)
    assert new.read_text() == "mine"


def test_a_triton_kernel_with_a_planted_wait_assembles_and_computes_the_same(tmp_path, clang):
    path, new = tmp_path / "matmul.amdgcn", tmp_path / "faster.s"
    lines = TRITON.read_text().split("\n")
    loop = {each["line"] for each in cusim.run(TRITON, memory="l2").to_dict()["lines"]}
    last_load = max(line for line in loop if lines[line - 1].split(";")[0].rstrip().endswith(" lds"))
    # This clang does not know the newer name that Triton gives the target.
    kept = [line for line in lines if "amdgcn_target" not in line]
    path.write_text("\n".join([*kept[: last_load - 1], "s_waitcnt vmcnt(0)", *kept[last_load - 1 :]]))
    options = {"args": {5: 384}, "memory": 2000}
    advice = cusim.advise(path, write=new, **options).to_dict()
    assert (advice["changes"][0]["type"], advice["changes"][0]["lines"]) == ("wait", [last_load])
    assert_delivers(new, (advice["together"] or advice["changes"][0])["cycles"], **options)
    subprocess.run([clang, "-target", "amdgcn-amd-amdhsa", "-mcpu=gfx950", new, "-o", tmp_path / "k.hsaco"], check=True)
    a, b = np.random.default_rng(0).standard_normal((2, 256, 256)).astype(ml_dtypes.bfloat16)
    results = [np.zeros((256, 256), np.uint16) for _ in range(2)]
    for kernel, c in zip((TRITON, tmp_path / "k.hsaco"), results, strict=True):
        cusim.emulate(kernel, [a, b, c, *[256] * 6], completion="late", order="reverse")
    assert results[0].any()
    assert np.array_equal(*results)


def test_one_stray_line_ending_does_not_change_all_the_others(tmp_path):
    (path := tmp_path / "k.s").write_bytes(LOOP.format("top: s_nop 0\r", "top").encode())
    cusim.advise(path, memory="l2", write=tmp_path / "new.s")
    assert (tmp_path / "new.s").read_bytes() == LOOP.format("top: s_nop 0", "top").encode()
