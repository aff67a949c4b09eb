"""Tiny workloads written as assembly lines."""

import numpy as np

from cusim.engine.simulate import simulate
from cusim.isa.decode import decode
from cusim.machine.load import load_machine, with_values
from cusim.workload import NO_ACCESS, Resources, Segment, Wave, Workload

MFMA = "v_mfma_f32_16x16x16_bf16 v[0:3], v[4:5], v[6:7], v[0:3]"
WIDE_MFMA = "v_mfma_f32_16x16x32_bf16 v[0:3], v[4:7], v[8:11], v[0:3]"
ADD = "v_add_f32_e32 v20, v21, v22"
SALU = "s_add_u32 s0, s1, s2"
READ = "ds_read_b64 v[30:31], v29"
LOAD = "buffer_load_dwordx4 v[40:43], v39, s[4:7], 0 offen"
# Switches off what would blur a test of something else.
PLAIN = {"issue.fetch_block": 0, "issue.fetch_interval": 0, "memory.wake": 0}


class Loop:
    """Lines that repeat."""

    def __init__(self, repeats, *lines):
        self.repeats, self.lines = repeats, lines


def workload(*waves, target="gfx942", groups=1, vgprs=64, lds_bytes=0):
    """One wave for each list of lines. A line may be (text, Access) or a Loop; equal lists share their code."""
    code, accesses, made = [], [], {}

    def segment(lines, repeats):
        touched = []
        for line in lines:
            text, access = line if isinstance(line, tuple) else (line, None)
            code.append(decode(text, target, line=len(code) + 1))
            touched.append(len(accesses) if access else NO_ACCESS)
            accesses.extend([access] if access else [])
        steps = np.arange(len(code) - len(lines), len(code), dtype=np.int32)
        return Segment(steps, np.array(touched, np.int32), repeats)

    def wave(lines):
        segments, head = [], -1
        for line in lines:
            if isinstance(line, Loop):
                head = len(code)
            segments.append(segment(line.lines, line.repeats) if isinstance(line, Loop) else segment([line], 1))
        return Wave(tuple(segments), head)

    group = tuple(made.get(id(lines)) or made.setdefault(id(lines), wave(lines)) for lines in waves)
    resources = Resources(len(waves), vgprs, lds_bytes=lds_bytes)
    return Workload("test", target, tuple(code), (group,) * groups, tuple(accesses), resources)


def run(*waves, gpu="mi300x", memory="l2", values=PLAIN, skip=False, seed=0, **shape):
    machine = with_values(load_machine(gpu), values)
    return simulate(workload(*waves, target=machine.target, **shape), machine, memory, skip=skip, seed=seed)


def issues(*waves, wave=0, **options):
    """When each instruction of one wave issues."""
    return run(*waves, **options).waves[wave].issue.tolist()


def sharing_a_simd(older, younger):
    """Five waves, of which the first and last share a SIMD. A barrier lets both go at cycle 24."""
    idle = ["s_barrier"]
    return ["s_barrier", *older], idle, idle, idle, ["s_barrier", *younger]
