"""Aligning the hot loop."""

from pathlib import Path

import pytest

import cusim

CASE = Path(__file__).parent / "cases" / "misaligned-loop.s"
OPTIONS = {"waves": 4, "memory": "l2"}
PACKED = "".join(f"v_pk_add_f32 v[{n}:{n + 1}], v[{n}:{n + 1}], v[2:3]\n" for n in range(10, 74, 2))


def written(tmp_path, text):
    """The advice on a kernel, and the lines that it adds. The new file takes the cycles that were promised."""
    path, new = tmp_path / "kernel.s", tmp_path / "new.s"
    path.write_text(text)
    advice = cusim.advise(path, write=new, **OPTIONS).to_dict()
    promised = advice["together"] or advice["changes"][0]
    assert cusim.run(new, **OPTIONS).cycles_per_iteration == promised["cycles"]
    assert not [each for each in cusim.advise(new, **OPTIONS).changes if each["type"] == "alignment"]
    return advice, new.read_text()


def loop(body, before=""):
    close = "s_sub_i32 s20, s20, 1\ns_cmp_lg_u32 s20, 0\ns_cbranch_scc1 again\ns_endpgm\n"
    return f"s_movk_i32 s20, 8\n{before}again:\n{body}{close}"


def test_a_loop_of_8_byte_instructions_that_starts_at_4_bytes(tmp_path):
    short = CASE.read_text().replace("s20, 200", "s20, 8")
    advice, text = written(tmp_path, short)
    assert (advice["changes"][0]["type"], advice["changes"][0]["saved"]) == ("alignment", 64)  # 1 for each instruction
    assert text == short.replace("again:", "    .p2align 5\nagain:")


def test_the_best_start_need_not_be_that_of_a_block(tmp_path):
    advice, text = written(tmp_path, loop("s_nop 0\n" + PACKED, ".p2align 5\n"))
    assert advice["changes"][0]["saved"] == pytest.approx(32, abs=4)
    assert text.partition("again:")[0].count("s_nop 0") % 2 == 1


def test_runs_that_no_start_suits_together_get_an_s_nop_between_them(tmp_path):
    advice, text = written(tmp_path, loop(PACKED + "s_mov_b32 s9, 0\n" + PACKED, ".p2align 5\n"))
    assert advice["changes"][0]["saved"] == pytest.approx(32 - 4, abs=4)
    assert "s_mov_b32 s9, 0\ns_nop 0\n" in text


def test_the_loop_is_aligned_anew_after_an_edit_has_moved_it(tmp_path):
    body = f"ds_read_b32 v4, v0\ns_waitcnt lgkmcnt(0)\ns_nop 0\n{PACKED}v_mov_b32 v5, v4\ns_nop 0\n{PACKED}"
    advice, _ = written(tmp_path, loop(body, "v_lshlrev_b32 v0, 2, v0\n.p2align 5\n"))
    assert [each["type"] for each in advice["changes"]] == ["wait"]
    assert advice["together"]["saved"] == pytest.approx(advice["changes"][0]["saved"] + 28, abs=4)


def test_a_pasted_piece_has_no_known_address(tmp_path):
    path = tmp_path / "piece.s"
    path.write_text("s_nop 0\n" + PACKED)
    assert cusim.advise(path, **OPTIONS).changes == []
