"""Kernels that clang compiles as the tests run."""

import subprocess

import numpy as np
import pytest

import cusim
from cusim.gpu.compile import compile_kernel

HEADER = """
#define KERNEL(threads) extern "C" __attribute__((global, amdgpu_flat_work_group_size(1, threads)))
#define SHARED __attribute__((shared))
"""
TYPES = "typedef unsigned u32; typedef unsigned long long u64; typedef long long i64; typedef unsigned short u16;"
VALUES = """
    int i = a, j = b; u64 p = (u64)a << 32 | b, q = (u64)c << 20 | a | 1;
    float x = i / 65536.0f, y = (b >> 8) / 1024.0f + 1; _Float16 g = (short)a / 64.0f, h = (b & 1023) / 256.0f + 1;
"""
EXPRESSIONS = """
    a + b + c; a - b; a * b + c; a / (b >> 9 | 1); a % (c >> 20 | 1); i / (j >> 12 | 1); i % 1000; a / 7;
    (a & b) | c; (a ^ b) + c; ~a & b; (a & c) | (b & ~c); a << (b & 31) | c; i >> (b & 31); (a >> 5) & 127;
    (int)(a << 7) >> 20; a << 9 | a >> 23; a < b ? c : 3; i <= j ? a : b; i < j ? i : j; a > b ? a - b : 0;
    i < -99 ? -99 : i > 99 ? 99 : i; i < 0 ? -a : a; (a & 0xffffff) * (b & 0xffffff) + c; (short)a * (short)b + j;
    (signed char)(a >> 8) + (u16)b; (u16)((u16)a * 3u + (u16)b); (short)a >> 3; (u16)a < (u16)b;
    __builtin_popcount(a); __builtin_clz(a | 1); __builtin_ctz(b | 1u << 31); __builtin_bitreverse32(a);
    __builtin_bswap32(a); (u64)a * b >> 32; (i64)i * j >> 32; (p + q) >> 16; (p - q) >> 16; p * q >> 24; p / q;
    (i64)p >> (c & 63); p << (c & 63) >> 32; (i64)p < (i64)q; p % 1000003;
    F(x + y); F(x * y); F(x / y); F(__builtin_fmaf(x, y, 0.25f)); F(-__builtin_fabsf(x) * 2); F((float)p);
    F(x < y ? x : y); F((float)(a & 255)); (int)x; (u32)y; !(x >= y); F((float)((double)x * y + 1));
    F(g + h); F(g * h); F((float)g * y); g < h; F((_Float16)y); (int)g
"""
LINES = [text.strip() for text in EXPRESSIONS.split(";")]
BODY = VALUES + "".join(f"out[{n}] = {text};\n" for n, text in enumerate(LINES))
FUNCTION = f"""
    #pragma clang fp contract(off)
    #define F(value) __builtin_bit_cast(u32, (float)(value))
    {TYPES}
    ATTRIBUTES static void compute(u32 a, u32 b, u32 c, u32* out) {{ {BODY} }}
"""


@pytest.fixture(scope="module")
def on_the_host(clang, tmp_path_factory):
    """Inputs, and what this machine's own processor makes of them."""
    inputs = np.random.default_rng(5).integers(0, 1 << 32, (64, 3), np.uint32)
    inputs[:4] = [[0, 0, 0], [0xFFFF_FFFF] * 3, [0x7FFF_FFFF, 1, 63], [0x8000_0001, 0x8000_0000, 32]]
    main = f"""
        #include <stdio.h>
        int main() {{
            u32 in[3], out[{len(LINES)}];
            while (fread(in, sizeof in, 1, stdin))
                compute(in[0], in[1], in[2], out), fwrite(out, sizeof out, 1, stdout);
        }}
    """
    program = tmp_path_factory.mktemp("host") / "host"
    command = [
        clang,
        "-x",
        "c",
        "-DATTRIBUTES=",
        "-Xclang",
        "-ffloat16-excess-precision=none",
        "-",
        "-o",
        program,
        "-lm",
    ]
    subprocess.run(command, input=(FUNCTION + main).encode(), check=True)
    output = subprocess.run([program], input=inputs.tobytes(), capture_output=True, check=True).stdout
    return inputs, np.frombuffer(output, np.uint32).reshape(64, -1)


@pytest.mark.parametrize("target", ["gfx942", "gfx950"])
@pytest.mark.parametrize(("index", "grid", "block"), [("workitem", 1, 64), ("workgroup", 16, 1)])
def test_vector_and_scalar_arithmetic_agree_with_the_host(on_the_host, tmp_path, target, index, grid, block):
    source = f"""{HEADER}
        #define ATTRIBUTES __attribute__((device, always_inline))
        {FUNCTION}
        KERNEL(64) void each(const u32* __restrict in, u32* __restrict out) {{
            u32 n = __builtin_amdgcn_{index}_id_x();
            compute(in[3 * n], in[3 * n + 1], in[3 * n + 2], out + {len(LINES)} * n);
        }}
    """
    (tmp_path / "each.hsaco").write_bytes(compile_kernel(source, target).binary)
    inputs, expected = on_the_host
    out = np.zeros_like(expected[: grid * block])
    cusim.emulate(tmp_path / "each.hsaco", [inputs, out], grid=grid, block=block)
    assert [LINES[n] for n in np.flatnonzero((out != expected[: len(out)]).any(0))] == []


RELAY = """
    KERNEL(128) void relay(const int* in, int* out, int steps) {
        SHARED int slots[64], taken;
        SHARED volatile int given;  // reached through flat addresses
        int id = __builtin_amdgcn_workitem_id_x(), sum = 0;
        if (id == 0) taken = given = 0;
        __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
        __builtin_amdgcn_s_barrier();
        __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
        if (id < 64) for (int step = 0; step < steps; step++) {
            while (__hip_atomic_load(&taken, __ATOMIC_ACQUIRE, 3) < step) __builtin_amdgcn_s_sleep(1);
            slots[id] = in[64 * step + id];
            __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
            if (id == 0) given = step + 1;
        } else {
            for (int step = 0; step < steps; step++) {
                while (given <= step) {}
                __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
                sum += slots[127 - id];
                if (id == 64) __hip_atomic_fetch_add(&taken, 1, __ATOMIC_RELEASE, 3);
            }
            out[id - 64] = sum;
        }
    }
"""


def test_compiled_spins_compute_simulate_and_order(clang, tmp_path):
    path = tmp_path / "relay.s"
    path.write_text(compile_kernel(HEADER + RELAY, "gfx950").assembly)
    data, out = np.arange(64 * 9, dtype=np.int32).reshape(9, 64), np.zeros(64, np.int32)
    cusim.emulate(path, [data, out, 9], completion="late", order="reverse")
    np.testing.assert_array_equal(out, data.sum(0)[::-1])
    short, long = (cusim.run(path, args={"2": steps}, memory="l2").cycles for steps in (20, 40))
    assert long / short == pytest.approx(2, rel=0.15)
    assert cusim.check(path, args={"2": 20}).to_dict()["findings"] == []
