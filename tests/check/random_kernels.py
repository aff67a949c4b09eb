"""Random HIP kernels with branches, remainders and loops of unknown length, and the emulator as their judge."""

import subprocess
from itertools import product
from random import Random

import numpy as np

from cusim.emulator.execute.launch import launch

BLOCK, WORKGROUPS = 128, 3
SCHEDULES = [("forward", "early"), ("reverse", "early"), ("forward", "late"), ("reverse", "late-reads")]

HEADER = f"""
#define tx __builtin_amdgcn_workitem_id_x()
#define bx __builtin_amdgcn_workgroup_id_x()
#define FENCE(order) __builtin_amdgcn_fence(order, "workgroup")
#define BARRIER FENCE(__ATOMIC_RELEASE); __builtin_amdgcn_s_barrier(); FENCE(__ATOMIC_ACQUIRE);
#define NO_WAIT NOTHING __builtin_amdgcn_s_barrier(); NOTHING
#define NOTHING asm volatile("" ::: "memory");
#define KERNEL(name) extern "C" __attribute__((global, amdgpu_flat_work_group_size({BLOCK}, {BLOCK}))) \\
    void name(unsigned* __restrict out, const int* __restrict data, int n, int m)
"""
_PLACES = ("tx", "tx", "(tx ^ 64)", f"({BLOCK - 1} - tx)", f"((tx + 1) % {BLOCK})")
_TESTS = ("n > 4", "n & 1", "n % 3 == 2", "m == 5", "m < n", "bx == 2", "bx & 1", "data[0] > 2", "data[bx] & 1", "!m")
_LANE_TESTS = ("tx < 64", "tx >= 20 * n", "tx & 1", "data[tx] & 1", "tx == 16 * m")
_COUNTS = ("n", "m", "n / 2", "n % 4", "data[0]", "data[bx]", "3", "bx")


class Generator:
    """Every access is followed by a barrier, which stands in the text as `@`."""

    def __init__(self, seed):
        self.random = Random(seed)

    def kernel(self, name):
        """The text with all its barriers, and with one or two of them gone or without their waits."""
        body = self._statements(2, [], 3)
        start = f"__attribute__((shared)) unsigned s[3][{BLOCK}]; unsigned v = tx;"
        start += "s[0][tx] = s[1][tx] = s[2][tx] = v; BARRIER"
        text = f"{{ {start} {body} out[bx * {BLOCK} + tx] = v + s[0][tx] + 3 * s[1][tx] + 5 * s[2][tx]; }}\n"
        first, *rest = text.split("@")
        gone = self.random.sample(range(len(rest)), self.random.randint(1, 2))
        marks = [
            self.random.choice(("NOTHING", "NOTHING", "NO_WAIT")) if at in gone else "BARRIER"
            for at in range(len(rest))
        ]
        racy = first + "".join(f"{mark} {part}" for mark, part in zip(marks, rest, strict=True))
        return f"KERNEL({name}_fixed) {text.replace('@', 'BARRIER')}KERNEL({name}_racy) {racy}"

    def _statements(self, depth, counters, count):
        return " ".join(self._statement(depth, counters) for _ in range(count))

    def _statement(self, depth, counters):
        choose, kind = self.random.choice, self.random.random() if depth else 1

        def block(counters=counters):
            return f"{{ {self._statements(depth - 1, counters, self.random.randint(1, 2))} }}"

        if kind < 0.35:
            tests = [each for t in counters for each in (f"{t} & 1", f"{t} == 5", f"{t} + 1 < n", f"{t} % 3")]
            return f"if ({choose([*_TESTS, *tests])}) {block()}" + choose(("", f" else {block()}"))
        if kind < 0.7:
            t, count = f"t{depth}", choose(_COUNTS)
            loop = f'_Pragma("unroll {choose((1, 1, 2))}") for (int {t} = 0; {t} < (int)({count}); {t}++)'
            return f"{loop} {block([*counters, t])}" + choose(("", f" if (({count}) % 2) {block()}"))
        return f"{self._access(counters)} @"

    def _access(self, counters):
        choose = self.random.choice
        stages = [each for t in counters for each in (f"{t} & 1", f"~{t} & 1", f"{t} % 3")]
        place, writes = choose(_PLACES), self.random.random() < 0.5

        def one():
            cell = f"s[{choose(('0', '0', '1', 'n & 1', *stages))}][{place}]"
            return f"{cell} = v += {self.random.randrange(1, 99)};" if writes else f"v = 3 * v + {cell};"

        return choose(
            (one(), one(), f"if ({choose(_LANE_TESTS)}) {one()}", f"if ({choose(_LANE_TESTS)}) {one()} else {one()}")
        )


def compile_kernels(clang, folder, seeds, target="gfx950"):
    """The file with `k{seed}_fixed` and `k{seed}_racy` for each seed."""
    source, assembly = folder / "random.hip", folder / "random.s"
    source.write_text(HEADER + "".join(Generator(seed).kernel(f"k{seed}") for seed in seeds))
    options = f"-x hip --cuda-device-only -nogpuinc -nogpulib --offload-arch={target} -O2 -w -S -o".split()
    subprocess.run([clang, *options, assembly, source], check=True)
    return assembly


def depends_on_timing(kernel, n, m, data):
    results = set()
    for order, completion in SCHEDULES:
        out = np.zeros(WORKGROUPS * BLOCK, np.uint32)
        launch(kernel, WORKGROUPS, BLOCK, [out, data, n, m], order=order, completion=completion)
        results.add(out.tobytes())
    return len(results) > 1


def racing_launch(kernel, launches):
    """The first of so many launches whose result depends on the order of the waves or on when accesses complete."""
    random = Random(0)
    for n, m in random.sample(list(product(range(8), repeat=2)), launches):
        data = np.array(random.choices(range(7), k=BLOCK), np.int32)
        if depends_on_timing(kernel, n, m, data):
            return n, m, data[:WORKGROUPS].tolist()
    return None
