"""Generated kernels for other sizes, types and schedules than the built-in ones."""

import re
import shlex
import subprocess
from itertools import pairwise

import numpy as np
import pytest

import cusim
from cusim.errors import InputError
from cusim.gpu.compile import compile_kernel
from cusim.gpu.verify_compiled import SpillError, verify_amd
from cusim.isa.read import parse_kernel, read_kernel
from cusim.predict.inputs import load_plan
from cusim.predict.options import Options
from cusim.schedule.generate.source import generate
from tests.gpu.products import wrong_elements
from tests.shared import SKETCH

OWN = r"""
format = 1
description = "Ends in a backslash, and has a\nsecond line \\"
m = 64
n = 64
k = 192
tile = "64x64x64"
wave_grid = "2x2"
mfma = "16x16"
stages = 2

[roles.all]
prologue = ["fetch A B"]
loop = ["wait", "barrier", "fetch A B +1", "read A B", "wait A B", "multiply A B"]
epilogue = ["store"]
"""
STAGED = {
    "roles.all.prologue": ["load A B"],
    "roles.all.loop": [
        "wait",
        "write A B",
        "load A B +1",
        "wait lgkmcnt(0)",
        "barrier",
        "read A B",
        "wait A B",
        "multiply A B",
    ],
}


@pytest.fixture
def own(tmp_path):
    path = tmp_path / "mön schéma.toml"
    path.write_text(OWN, encoding="utf-8")
    return path


@pytest.mark.parametrize(
    "settings",
    [
        {"k": 64},
        {"k": 128},
        {"m": 150, "n": 100, "k": 64},
        {"m": 5, "n": 7, "k": 64},
        {"m": 65, "n": 67, "k": 64, "output": "f32"},
        {"m": 40, "n": 20, "k": 64},
        {"m": 64 * 11, "n": 128, "k": 64},
        {"dtype": "f16", "mfma": "32x32"},
        {"dtype": "bf8", "tile": "64x64x128", "k": 256},
        {"dtype": "fp8", "tile": "64x64x128", "k": 256, "mfma": "32x32"},
        {"lds_width": 8},
        {"gpu": "mi300x"},
        {"gpu": "mi300x", "dtype": "fp8"},
        {"gpu": "mi300x", "mfma": "32x32", "lds_width": 8, **STAGED},
        {"wave_grid": "4x4", "tile": "128x128x64"},
    ],
    ids=lambda settings: " ".join(f"{key}={value}" for key, value in settings.items() if "." not in key),
)
def test_a_users_scenario_gives_the_product(clang, own, tmp_path, settings):
    built = cusim.build(own, tmp_path, settings=settings)
    assert wrong_elements(read_kernel(built.code_object), built.to_dict()) == 0


@pytest.mark.parametrize(("steps", "timed"), [(3, 3), (33, 24)])
def test_each_wave_records_its_cycles(clang, own, tmp_path, steps, timed):
    built = cusim.build(own, tmp_path, settings={"n": 128, "k": 64 * steps}, cycles=True)
    cycles = np.full((2, 4, 2), 2**63, np.uint64)
    assert wrong_elements(read_kernel(built.code_object), built.to_dict(), cycles) == 0
    assert (cycles[..., 0] < 2**32).all()
    assert (cycles[..., 1] == timed).all()


def test_the_source_compiles_as_its_comment_says_with_its_sizes_edited(clang, own, tmp_path):
    built = cusim.build(own, tmp_path / "out")
    edited = tmp_path / "edited.hip"
    edited.write_text(
        built.source.read_text("utf-8").replace("M = 64, N = 64, K = 192", "M = 70, N = 64, K = 256"), "utf-8"
    )
    command = shlex.split(re.search(r"^// +clang (.*)", edited.read_text("utf-8"), re.MULTILINE)[1])
    subprocess.run([clang, *(word.replace("THIS_FILE", edited.name) for word in command)], cwd=tmp_path, check=True)
    report = built.to_dict() | {"size": {"m": 70, "n": 64, "k": 256}, "grid": 2}
    assert wrong_elements(read_kernel(tmp_path / "kernel.hsaco"), report) == 0


def test_reads_that_nothing_uses_keep_their_registers(clang, own, tmp_path):
    loop = ["wait", "barrier", "fetch A B +1", "read A", "wait A", "read A B", "wait A B", "multiply A B", "read B"]
    built = cusim.build(own, tmp_path, settings={"roles.all.loop": loop})
    assert wrong_elements(read_kernel(built.code_object), built.to_dict()) == 0


def test_a_sketch_is_labelled_and_stays_inside_its_buffers(clang, tmp_path):
    built = cusim.build(SKETCH, tmp_path, settings={"iterations": 3, "workgroups": 1})
    assert built.kernel == "timing_sketch_1"
    assert "TIMING KERNEL" in built.source.read_text()
    assert "timing kernel" in str(built)
    a, b = (np.zeros(built.to_dict()["buffer_bytes"][name], np.uint8) for name in "ab")
    cusim.emulate(built.code_object, [a, b, None, None])
    with pytest.raises(InputError):
        cusim.emulate(built.code_object, [a[:-16], b, None, None])


def test_the_same_source_gives_the_same_code_object(clang, own):
    source = generate(load_plan(own, Options()))
    first, second = (compile_kernel(source.text, source.target, exact_block=True) for _ in range(2))
    assert first == second
    assert parse_kernel(first.assembly).workgroup_size == (256, 1, 1)


def test_offsets_past_32_bits_are_refused():
    with pytest.raises(InputError, match="2 GiB"):
        generate(load_plan("pingpong", Options(settings={"k": 1 << 22})))


def test_amd_opcodes_are_refused_for_nvidia(own):
    loop = ["wait", "barrier", "fetch A B +1", "read A B", "multiply A B", "4 v_exp_f32"]
    with pytest.raises(InputError, match="v_exp_f32"):
        generate(load_plan(own, Options(gpu="h100", settings={"mfma": "16x8", "roles.all.loop": loop})))


def test_the_wait_for_the_clock_stays_out_of_a_short_loop(clang, tmp_path):
    settings = {"m": 128, "n": 256, "k": 256, "mfma": "16x16x16"}
    built = cusim.build("producer-consumer-flags", tmp_path, settings=settings, cycles=True)
    lines = [line.strip() for line in built.assembly.read_text().splitlines()]
    assert {after for line, after in pairwise(lines) if line.startswith("s_memtime")} == {"s_waitcnt lgkmcnt(0)"}


@pytest.mark.parametrize("settings", [{}, {"dtype": "bf8", "tile": "64x64x128", "k": 384, "mfma": "32x32"}])
def test_after_a_spill_the_mfmas_are_held_in_place(clang, own, tmp_path, monkeypatch, settings):
    def spills_with_builtins(plan, workload):
        attempts.append(workload)
        if len(attempts) == 1:
            raise SpillError("spilled")
        return verify_amd(plan, workload)

    attempts = []
    monkeypatch.setattr("cusim.gpu.build.verify_amd", spills_with_builtins)
    built = cusim.build(own, tmp_path, settings=settings)
    assert "#define MFMA_IN_PLACE" in built.source.read_text("utf-8")
    assert wrong_elements(read_kernel(built.code_object), built.to_dict()) == 0


def test_arguments_are_loaded_before_the_roles_part(clang, tmp_path):
    built = cusim.build("producer-consumer", tmp_path, settings={"m": 1, "n": 1, "k": 64})
    opcodes = [each.opcode for each in read_kernel(built.code_object).code]
    first_branch = next(at for at, opcode in enumerate(opcodes) if "branch" in opcode)
    assert not [opcode for opcode in opcodes[first_branch:] if opcode.startswith("s_load")]


def test_a_poll_does_not_take_the_registers_of_a_running_mfma(clang, tmp_path):
    settings = {"m": 128, "n": 256, "k": 384, "tile": "128x256x64", "stages": 3, "lds_width": 8}
    built = cusim.build("producer-consumer-flags", tmp_path, settings=settings)
    assert wrong_elements(read_kernel(built.code_object), built.to_dict()) == 0
