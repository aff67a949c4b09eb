"""Whole files: what compilers, disassemblers and people write, and what goes wrong with them."""

import contextlib
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cusim.errors import InputError, MissingToolError
from cusim.isa.instruction import Kind
from cusim.isa.kernel import Argument
from cusim.isa.llvm import find_tool, installed_tools
from cusim.isa.read import parse_kernel, read_kernel
from cusim.machine.load import load_machine
from cusim.schedule.generate.source import generate
from cusim.schedule.parse.load import load_scenario
from cusim.schedule.plan.resolve import plan

TRITON = Path(__file__).parents[1] / "emulator" / "fixtures" / "plain-gfx942.amdgcn"
SOURCE = """\
#define KERNEL __attribute__((global)) __attribute__((amdgpu_flat_work_group_size(1, 256))) void
__attribute__((device, noinline)) float square(float x) { return x * x; }
extern "C" KERNEL reverse(float* out, const float* in, int n) {
    __attribute__((shared)) float tile[256];
    int i = __builtin_amdgcn_workitem_id_x();
    for (int k = 0; k < n; k++) {
        tile[i] = in[i + 256 * k];
        __builtin_amdgcn_s_barrier();
        out[i + k] = tile[255 - i];
    }
}
KERNEL calls(float* out) { out[__builtin_amdgcn_workgroup_id_y()] = square(out[1]); }
"""
LOOP = "top:\n  ds_read_b128 v[4:7], v0\n  s_waitcnt lgkmcnt(0)\n  s_cbranch_scc1 top\n"
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=150)


@pytest.fixture(scope="module")
def built(clang, tmp_path_factory):
    folder = tmp_path_factory.mktemp("built")
    (folder / "two.hip").write_text(SOURCE)
    common = [
        clang,
        "-x",
        "hip",
        "--cuda-device-only",
        "-nogpuinc",
        "-nogpulib",
        "-O3",
        "-gline-tables-only",
        "two.hip",
    ]
    for name, options in {
        "two.s": "--offload-arch=gfx950 -S -mllvm -amdgpu-kernarg-preload-count=2",
        "two.hsaco": "--offload-arch=gfx950 --no-gpu-bundle-output -mllvm -amdgpu-kernarg-preload-count=2",
        "both.bundle": "--offload-arch=gfx950 --offload-arch=gfx942",
        "both.packed": "--offload-arch=gfx950 --offload-arch=gfx942 --offload-compress",
        "both.s": "--offload-arch=gfx950 --offload-arch=gfx942 -S --gpu-bundle-output",
        "old.hsaco": "--offload-arch=gfx90a --no-gpu-bundle-output",
    }.items():
        subprocess.run([*common, *options.split(), "-o", name], cwd=folder, check=True)
    for name, options in {"plain.dump": "-d", "lines.dump": "-d -l", "labels.dump": "-d --symbolize-operands"}.items():
        command = [find_tool("llvm-objdump"), *options.split(), "two.hsaco"]
        (folder / name).write_bytes(subprocess.run(command, cwd=folder, check=True, capture_output=True).stdout)
    return folder


def program(kernel):
    """What a kernel does, apart from how its file says it."""
    code = [
        (each.opcode, each.reads, each.writes, each.size, each.address - kernel.code[0].address) for each in kernel.code
    ]
    return code, kernel.branches


def test_compiler_output(built):
    kernel = read_kernel(built / "two.s", kernel="reverse")
    assert (kernel.name, kernel.target, kernel.lds_bytes, kernel.max_workgroup_size) == ("reverse", "gfx950", 1024, 256)
    assert kernel.arguments == (
        Argument(0, 8, "global_buffer"),
        Argument(8, 8, "global_buffer"),
        Argument(16, 4, "by_value"),
    )
    assert kernel.entry.sgprs == {"kernarg_segment_ptr": 0, "kernarg_preload": 2, "workgroup_id_x": 6}
    assert kernel.code[kernel.entry.start].address == 256
    (barrier,) = (each for each in kernel.code if each.kind == Kind.BARRIER)
    assert barrier.source == "two.hip:8"
    assert (built / "two.s").read_text().split("\n")[barrier.line - 1].strip() == "s_barrier"


def test_a_code_object_reads_as_its_assembly(built):
    text, binary = (read_kernel(built / name, kernel="reverse") for name in ("two.s", "two.hsaco"))
    assert program(binary) == program(text)
    assert [each.source for each in binary.code if each.kind == Kind.BARRIER] == ["two.hip:8"]
    assert repr(replace(binary, code=(), file="")) == repr(replace(text, code=(), file=""))


@pytest.mark.parametrize("name", ["plain.dump", "lines.dump", "labels.dump"])
def test_a_disassembly_reads_as_its_assembly(built, name):
    text, listing = (read_kernel(built / each, kernel="reverse") for each in ("two.s", name))
    assert program(listing) == program(text)
    assert listing.entry.sgprs["workgroup_id_x"] == text.entry.sgprs["workgroup_id_x"]
    assert "no kernel descriptor" in " ".join(listing.assumptions)


@pytest.mark.parametrize("name", ["two.s", "two.hsaco", "plain.dump"])
def test_a_called_function_comes_with_its_kernel(built, name):
    code = read_kernel(built / name, kernel="calls").code
    at = next(index for index, each in enumerate(code) if each.opcode == "s_getpc_b64")
    callee = (code[at].address + 4 + code[at + 1].operands[2].value) % 2**32
    assert [each.opcode for each in code if each.address == callee + 4] == ["v_mul_f32"]


@pytest.mark.parametrize("name", ["both.bundle", "both.packed", "both.s"])
def test_a_bundle_gives_the_target_asked_for(built, name):
    assert read_kernel(built / name, kernel="reverse", target="gfx942").target == "gfx942"
    with pytest.raises(InputError, match=r"gfx942 and gfx950\. Pick one with --gpu"):
        read_kernel(built / name, kernel="reverse")


def test_a_host_program_gives_the_kernels_in_it(built, clang):
    (built / "host.s").write_text('.section .hip_fatbin,"a"\n.incbin "both.bundle"\n.p2align 12\n')
    subprocess.run([clang, "-c", "host.s", "-o", "host.o"], cwd=built, check=True)
    assert read_kernel(built / "host.o", kernel="reverse", target="gfx950").lds_bytes == 1024


@pytest.mark.parametrize("name", ["two.s", "two.hsaco", "plain.dump"])
def test_several_kernels_need_a_choice(built, name):
    with pytest.raises(InputError, match=r"2 kernels. Pick one with --kernel: .*reverse"):
        read_kernel(built / name)
    with pytest.raises(InputError, match="Did you mean 'reverse'"):
        read_kernel(built / name, kernel="revrese")


def test_the_wrong_target_is_named(built):
    with pytest.raises(InputError, match=r"compiled for gfx90a\. cusim models gfx942 and gfx950"):
        read_kernel(built / "old.hsaco")
    for name in ("two.s", "two.hsaco"):
        with pytest.raises(InputError, match="compiled for gfx950, but the GPU is a gfx942"):
            read_kernel(built / name, target="gfx942")


@pytest.mark.parametrize("name", ["two.hsaco", "both.bundle", "both.packed"])
def test_a_truncated_binary_is_refused(built, name, tmp_path):
    data = (built / name).read_bytes()
    for length in (4, 30, 70, len(data) // 2, len(data) - 9):
        (tmp_path / name).write_bytes(data[:length])
        with pytest.raises(InputError, match=r"cut short|binary|empty|unknown opcode"):
            read_kernel(tmp_path / name, kernel="reverse", target="gfx950")


@settings(seeded, max_examples=40)
@given(st.lists(st.tuples(st.floats(0, 0.999), st.integers(0, 255)), min_size=1, max_size=30))
def test_a_damaged_code_object_gives_a_kernel_or_a_clear_error(built, changes):
    data = bytearray((built / "two.hsaco").read_bytes())
    for place, byte in changes:
        data[int(place * len(data))] = byte
    (built / "damaged.hsaco").write_bytes(data)
    try:
        assert read_kernel(built / "damaged.hsaco", kernel="reverse").code
    except InputError as error:
        assert "damaged.hsaco" in str(error)  # noqa: PT017


def test_a_code_object_needs_a_disassembler(built, monkeypatch, tmp_path):
    monkeypatch.setenv("CUSIM_LLVM", str(tmp_path))
    with pytest.raises(MissingToolError, match="llvm-objdump is needed to read a code object"):
        read_kernel(built / "two.hsaco", kernel="reverse")
    assert read_kernel(built / "two.s", kernel="reverse").code


def test_rocm_comes_first_and_then_the_newest(monkeypatch, tmp_path):
    names = ["rocm/llvm/bin/clang", "bin/clang-21", "bin/clang-9", "bin/clang"]
    for name in [*names, "bin/clang-format"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch(0o755)
    monkeypatch.delenv("CUSIM_LLVM", raising=False)
    monkeypatch.setenv("ROCM_PATH", str(tmp_path / "rocm"))
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    assert installed_tools("clang") == [str(tmp_path / name) for name in names]


def test_triton_output():
    kernel = read_kernel(TRITON)
    assert (kernel.target, kernel.fragment, kernel.assumptions) == ("gfx942", False, ())
    assert kernel.max_workgroup_size % 64 == 0
    assert {each.source.partition(":")[0] for each in kernel.code if each.kind == Kind.MFMA} == {"make.py"}


def test_a_bare_loop():
    kernel = parse_kernel(LOOP, file="loop.s")
    assert (kernel.name, kernel.fragment, kernel.branches, kernel.vgprs) == ("loop", True, {2: 0}, 8)
    assert "read as gfx950" in kernel.assumptions[0]
    assert parse_kernel("v_mfma_f32_16x16x8_xf32 v[0:3], v[4:5], v[6:7], 0").target == "gfx942"


def test_a_loop_pasted_without_its_labels():
    kernel = parse_kernel("s_cbranch_execz .LBB0_9\nv_mov_b32 v0, 0\ns_cbranch_scc1 .LBB0_1", target="gfx942")
    assert kernel.branches == {0: 3, 2: 0}
    assert len(kernel.assumptions) == 2


def test_macros_symbols_repeats_and_conditions():
    kernel = parse_kernel(
        """
        .set base, 8   /* the first
                          register */
        .macro READ index, gap=16
          .if \\index == 1
            s_nop 1
          .elseif \\index > 1
            s_nop 2
          .endif
          ds_read_b64 v[base + 2 * \\index : base + 2 * \\index + 1], v0 offset:\\gap * \\index
        .endm
        i = 0
        .rept 2
          READ i
          i = i + 1
        .endr
        .irp n, 2
          READ \\n, gap=4
        .endr
        """
    )
    found = [(each.immediate, each.writes[:1], each.modifiers.get("offset"), each.line) for each in kernel.code]
    assert found == [
        (0, (264,), "0", 14),
        (1, (), None, 14),
        (0, (266,), "16", 14),
        (2, (), None, 18),
        (0, (268,), "8", 18),
    ]


def test_alignment_is_filled_with_nops():
    kernel = parse_kernel("s_mov_b32 s0, 0\n.p2align 4\n1: s_cbranch_scc1 1b\n.p2align 6,,8\ns_endpgm\n.fill 9, 4, 0")
    assert [each.opcode for each in kernel.code] == ["s_mov_b32", *["s_nop"] * 3, "s_cbranch_scc1", "s_endpgm"]
    assert kernel.branches == {4: 4}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"; nothing\n.text\n", "holds no instructions"),
        (bytes(range(256)), "binary"),
        (b"\x7fELF\2\1\1", "damaged ELF"),
        (b".version 8.0\n.target sm_90\nld.param.u64 %rd1, [p];", "NVIDIA"),
        (b"#include <hip/hip_runtime.h>\n__global__ void f() {}", "source code"),
        (b'target triple = "amdgcn-amd-amdhsa"\ndefine void @f() {}', "compiler IR"),
        (b'.amdgcn_target "amdgcn-amd-amdhsa--gfx1100"\ns_delay_alu 0\ns_endpgm', "compiled for gfx1100"),
        (b"s_nop 0\nv_wmma_f32 v0\n", r"k\.s:2: unknown opcode 'v_wmma_f32'"),
        (b"s_branch away\ns_endpgm", "not in the kernel"),
        (b"a:\na:\ns_nop 0", "defined twice"),
        (b"s_nop 0\n.long 0xffffffff\ns_endpgm", "raw data"),
        (b".rept 1 << 40\ns_nop 0\n.endr", "over the limit"),
        (b".macro m\nm\n.endm\nm", "over the limit"),
        (b".rept 2\ns_nop 0", r"no \.endr"),
        (b"s_nop 0 /* and", "never ends"),
        (b"s_endpgm\n.amdgpu_metadata\namdhsa.kernels: [\n.end_amdgpu_metadata", "not valid YAML"),
        (b"s_endpgm\n.amdgpu_metadata\n" + b"[" * 10_000 + b"\n.end_amdgpu_metadata", "over the limit|nesting"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files(tmp_path, content, message):
    (tmp_path / "k.s").write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_kernel(tmp_path / "k.s")


@settings(seeded, max_examples=40)
@given(st.data())
def test_compiler_output_cut_anywhere_is_refused(data):
    text = TRITON.read_text()
    length = data.draw(st.integers(0, text.index(".end_amdgpu_metadata")))
    with pytest.raises(InputError):
        parse_kernel(text[:length])


LINES = [
    *LOOP.split("\n"),
    "v_mfma_f32_16x16x16_f16 a[0:3], v[4:5], v[6:7], a[0:3]",
    "s_mov_b32 s0, 0x1234",
    "s_endpgm",
]
SPACES = st.text(" \t", min_size=1, max_size=3)
REMARKS = st.sampled_from(["", "; a: b", '// "c', "/* s_nop 0 */", "\n", "\n# d", "\n.loc 1 2 3", "\n.Ltmp%d:"])


@seeded
@given(st.lists(st.tuples(SPACES, REMARKS), min_size=len(LINES), max_size=len(LINES)))
def test_spacing_comments_and_debug_lines_change_nothing(styles):
    dressed = (
        space + line.replace(" ", space) + space + remark.replace("%d", str(number))
        for number, (line, (space, remark)) in enumerate(zip(LINES, styles, strict=True))
    )
    assert program(parse_kernel("\n".join(dressed))) == program(parse_kernel("\n".join(LINES)))


WORDS = """
    s_mov_b32 v_add_f32 v_cmp_eq_u32 s_waitcnt s_branch s_nop ds_read_b32 buffer_load_dword
    v_mfma_f32_16x16x128_f8f6f4 s_load_dword s_setpc_b64 s_endpgm v0 s1 v[0:3] s[0:1] vcc off lds offset: cbsz:9
    vmcnt( 0 -1 1.5 1e999 0x 1f 1b ² x x: <x>: , , [ ] ( ) | - + << = .set .rept .endr .macro .endm .if .else .endif
    .irp \\x .p2align .fill .long .loc .file .type @function .section .text " .amdhsa_kernel .end_amdhsa_kernel
    .amdhsa_next_free_vgpr .amdgcn_target gfx942 /* */ ; //
""".split()  # noqa: SIM905


@settings(seeded, max_examples=300)
@given(
    st.lists(st.lists(st.sampled_from(WORDS) | st.text(max_size=3), max_size=6).map(" ".join), max_size=5),
    st.booleans(),
)
def test_any_text_gives_a_kernel_or_an_input_error(lines, accept_unknown):
    with contextlib.suppress(InputError):
        kernel = parse_kernel("\n".join(lines), unknown_cost=4 if accept_unknown else None)
        assert kernel.code
        assert all(0 <= place <= len(kernel.code) for place in kernel.branches.values())


def test_generated_source_is_told_from_assembly():
    source = generate(plan(load_scenario("single-buffered"), load_machine("mi355x"))).text
    with pytest.raises(InputError, match="is source code, not assembly"):
        parse_kernel(source)
