"""`cusim build`: its files, and what it says when the compiler is absent, old or unhappy."""

from pathlib import Path

import pytest

from cusim.gpu import build as build_module
from cusim.gpu.compile import CompilerError, compile_kernel
from tests.cli.invoke import invoke

SMALL = ("single-buffered", "--set", "tile=64x128x64", "--set", "size=128")


def fake_clang(folder: Path, version: str, compiling: str) -> None:
    script = folder / "clang"
    script.write_text(
        f'#!/bin/sh\ncase "$*" in *print-supported-cpus*) echo "clang version {version}"; echo gfx950;;\n'
        f"*) {compiling};; esac\n"
    )
    script.chmod(0o755)


def test_it_writes_source_assembly_and_code_object(clang, tmp_path):
    outcome = invoke("build", *SMALL, "--out", tmp_path / "new folder", "--json")
    assert outcome.code == 0
    report = outcome.json
    assert sorted(path.suffix for path in (tmp_path / "new folder").iterdir()) == [".hip", ".hsaco", ".s"]
    assert Path(report["code_object"]).read_bytes().startswith(b"\x7fELF")
    assert "#include" not in Path(report["source"]).read_text()
    assert (report["kernel"], report["grid"], report["block"]) == ("gemm_single_buffered", 2, 512)


def test_a_lost_schedule_leaves_the_last_build_and_shows_why(clang, tmp_path, monkeypatch):
    def careless(text, *arguments, **options):
        return compile_kernel(text.replace('"s_barrier"', '"s_nop 0"'), *arguments, **options)

    (tmp_path / "single-buffered.hsaco").write_text("earlier")
    monkeypatch.setattr(build_module, "compile_kernel", careless)
    outcome = invoke("build", *SMALL, "--out", tmp_path, "--force")
    assert outcome.code == 1
    assert "did not survive" in outcome.err
    assert f"{tmp_path / 'single-buffered.rejected.s'}:" in outcome.err
    assert (tmp_path / "single-buffered.rejected.s").is_file()
    assert (tmp_path / "single-buffered.hsaco").read_text() == "earlier"

    monkeypatch.undo()
    assert invoke("build", *SMALL, "--out", tmp_path, "--force").code == 0
    assert not list(tmp_path.glob("*.rejected.*"))


def test_it_replaces_only_what_it_wrote_and_nobody_changed(clang, tmp_path):
    def build(*more):
        return invoke("build", *SMALL, "--out", tmp_path, *more)

    source = tmp_path / "single-buffered.hip"
    source.write_text("my own kernel")
    refused = build()
    assert (refused.code, "--force" in refused.err, source.read_text()) == (2, True, "my own kernel")
    assert [each.name for each in tmp_path.iterdir()] == [source.name]
    assert build("--force").code == 0
    assert build("--set", "dtype=f16").code == 0
    for path in list(tmp_path.iterdir()):
        original = path.read_bytes()
        for edited in (b" " + original, original + b"// mine\n"):
            path.write_bytes(edited)
            refused = build()
            assert (refused.code, path.name in refused.err, path.read_bytes()) == (2, True, edited)
        path.write_bytes(original)


def test_a_racy_scenario_for_timing_only_builds_with_a_note(clang, tmp_path):
    loop = 'roles.all.loop=["fetch A B", "wait", "barrier", "read A B", "wait", "multiply A B"]'
    outcome = invoke(
        "build", *SMALL, "--set", "roles.all.prologue=[]", "--set", loop, "--set", "timing_only=true", "--out", tmp_path
    )
    assert outcome.code == 0, outcome.err
    assert "cusim check" in outcome.out


def test_with_no_compiler_it_exits_3_and_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setenv("CUSIM_LLVM", str(tmp_path))
    outcome = invoke("build", *SMALL, "--out", tmp_path / "out")
    assert outcome.code == 3
    assert "apt install clang-22" in outcome.err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("version", "compiling", "code", "told"),
    [
        ("17.0.6", "exit 0", 3, "Too old"),
        (
            "22.1.0",
            "echo 'error: unable to execute command: Executable \"ld.lld\" is missing' >&2; exit 1",
            3,
            "linker",
        ),
        ("22.1.0", "echo 'fatal error: error in backend' >&2; exit 70", 1, "compiler error"),
    ],
)
def test_an_unfit_compiler_is_told_apart_from_a_failing_one(tmp_path, monkeypatch, version, compiling, code, told):
    fake_clang(tmp_path, version, compiling)
    monkeypatch.setenv("CUSIM_LLVM", str(tmp_path))
    outcome = invoke("build", *SMALL, "--out", tmp_path / "out")
    assert (outcome.code, told in outcome.err) == (code, True)


def test_a_compiler_error_holds_the_compilers_own_words(clang):
    with pytest.raises(CompilerError, match=r"\nmine.hip:1:\d+: error: .*nonsense"):
        compile_kernel("nonsense x;", "gfx950", "mine")


def test_bad_input_exits_2(tmp_path):
    (tmp_path / "kernel.s").write_text("s_endpgm\n")
    assert "is not a scenario" in invoke("build", tmp_path / "kernel.s", "--out", tmp_path).err
    outcome = invoke("build", "pingpong", "--out", tmp_path / "kernel.s")
    assert (outcome.code, "is not a folder" in outcome.err) == (2, True)
