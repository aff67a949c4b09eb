"""`cusim advise`."""

import subprocess

import pytest

import cusim
from tests.cli.invoke import invoke
from tests.optimize.advice.planted import ALONE, ASSEMBLY, SCENARIO, line_of, write

KERNEL = ("--waves", ALONE["waves"], "--lds", ALONE["lds"], "--memory", "l2")


def test_the_report_says_what_to_edit_and_leaves_the_file_alone(tmp_path):
    path = write(tmp_path / "slow.toml", SCENARIO, after_fetch='"wait vmcnt(0)",')
    before = path.read_bytes()
    done = invoke("advise", path, "--memory", "l2", "--write", tmp_path / "fast.toml")
    line = line_of(path, "vmcnt(0)")
    assert done.code == 0
    assert f"Line {line}: delete `wait vmcnt(0)`." in done.out
    assert "If one resource were free" in done.out
    assert path.read_bytes() == before
    assert f"Wrote {tmp_path / 'fast.toml'} with change 1." in done.out
    # The limit is the sentence of `cusim run`, with the lines of the file.
    assert invoke("advise", path, "--memory", "l2", "--json").json["limit"] == cusim.run(path, memory="l2").limit


def test_no_gain_is_said():
    done = invoke("advise", "interleave", "--memory", "l2", "--set", "k=1024")
    assert (done.code, "No gain" in done.out) == (0, True)


def test_a_built_in_scenario_is_to_be_copied_and_a_key_from_outside_has_no_line():
    options = ("--memory", "l2", "--set", "k=512", "--set", "swizzle=false")
    out = invoke("advise", "single-buffered", *options).out
    assert "cusim copy single-buffered" in out
    assert "--set swizzle=true" in out


def test_it_works_on_an_h100(tmp_path):
    path = write(tmp_path / "slow.toml", SCENARIO, after_fetch='"wait vmcnt(0)",')
    advice = invoke("advise", path, "--gpu", "h100", "--memory", "l2", "--set", "tile=128x128x64", "--json").json
    assert advice["changes"][0]["lines"] == [line_of(path, "vmcnt(0)")]


def test_a_race_exits_1_until_it_is_waived(tmp_path):
    path = write(tmp_path / "kernel.s", ASSEMBLY, after_fetch="v_mov_b32 v40, v4")
    assert invoke("advise", path, *KERNEL).code == 1
    assert invoke("advise", path, *KERNEL, "--waive", "register").code == 0


def test_a_code_object_is_told_by_address(tmp_path, clang):
    source = write(tmp_path / "kernel.s", ASSEMBLY, after_read="s_barrier")
    registers = ".amdhsa_next_free_vgpr 64\n.amdhsa_next_free_sgpr 16\n.amdhsa_accum_offset 48\n"
    descriptor = f".rodata\n.amdhsa_kernel k\n.amdhsa_user_sgpr_kernarg_segment_ptr 1\n{registers}.end_amdhsa_kernel\n"
    source.write_text(source.read_text().replace("\n", "\n.type k,@function\nk:\n", 1) + descriptor)
    command = [clang, "-target", "amdgcn-amd-amdhsa", "-mcpu=gfx950", "-c", source, "-o", tmp_path / "kernel.o"]
    subprocess.run(command, check=True)
    text, binary = (invoke("advise", path, *KERNEL, "--json").json["changes"][0] for path in (source, command[-1]))
    assert (binary["type"], binary["saved"]) == ("barrier", text["saved"])
    refused = invoke("advise", command[-1], *KERNEL, "--write", tmp_path / "new.s")
    assert (refused.code, "clang -S" in refused.err, (tmp_path / "new.s").exists()) == (2, True, False)
    assert binary["how"][0].startswith(f"Address {text['edits'][0]['address']:#x}: ")


def test_a_kernel_with_no_loop_is_judged_by_its_whole_run(tmp_path):
    path = tmp_path / "straight.s"
    load = "global_load_dword v{}, v[2:3], off\ns_waitcnt vmcnt(0)\n"
    path.write_text(f"{load.format(4)}{load.format(5)}v_add_f32 v4, v4, v5\ns_endpgm\n")
    advice = invoke("advise", path, "--waves", 1, "--lds", 100_000, "--memory", 1000, "--json").json
    assert (advice["loop"], advice["changes"][0]["lines"]) == (False, [2])
    assert advice["changes"][0]["saved"] == pytest.approx(1000, rel=0.05)


def test_a_kernel_of_one_instruction_is_not_edited_away(tmp_path):
    path = tmp_path / "one.s"
    path.write_text("s_barrier\n")
    assert invoke("advise", path, "--json").json["changes"] == []


def test_a_macro_has_to_be_written_out(tmp_path):
    macro = ".macro meet\ns_nop 0\ns_barrier\n.endm"
    path = write(tmp_path / "kernel.s", ASSEMBLY, set_up=macro, after_read="meet")
    assert f"First write out the macro on line {line_of(path, 'meet', 1)}" in invoke("advise", path, *KERNEL).out


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [(["pingpnog"], "pingpong"), (["pingpong", "--memory", "fast"], "memory"), (["pingpong", "--lds", 4], "--lds")],
)
def test_bad_input_exits_2(arguments, cause):
    done = invoke("advise", *arguments)
    assert (done.code, cause in done.err, done.out) == (2, True, "")
