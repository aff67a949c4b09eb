"""Small simulated runs for the tests of pictures, pages and exports."""

from dataclasses import replace
from functools import cache

import numpy as np

from cusim.engine.simulate import simulate
from cusim.isa.decode import decode
from cusim.machine.load import load_machine
from cusim.timeline import Timeline
from cusim.workload import NO_ACCESS, Resources, Segment, Wave, Workload

HOSTILE = """</script><img src=x onerror="document.title='hit'"> $\\frac{ & <!-- \x07 \udc80 é"""

_LOOP = [
    "buffer_load_dwordx4 v[40:43], v1, s[0:3], 0 offen",
    "ds_read_b128 v[4:7], v0",
    "ds_read_b128 v[8:11], v0 offset:1024",
    "s_waitcnt lgkmcnt(0)",
    "s_barrier",
    *["v_mfma_f32_16x16x32_bf16 a[0:3], v[4:7], v[8:11], a[0:3]"] * 16,
    "s_waitcnt vmcnt(0)",
    "s_barrier",
]
# Lines of the listing, which count from 1. Line 1 is the barrier that staggers the followers.
LOAD, READ, LDS_WAIT, BARRIER, MFMA, MEMORY_WAIT, LAST_BARRIER = 2, 3, 5, 6, 7, 23, 24


def _segment(steps: range, repeats: int = 1) -> Segment:
    return Segment(np.array(steps, np.int32), np.full(len(steps), NO_ACCESS, np.int32), repeats)


def _decoded(lines: list[str], target: str, source: str) -> tuple:
    return tuple(decode(text, target, line=line, source=f"{source}:{line}") for line, text in enumerate(lines, 1))


@cache
def pingpong(trips: int = 12, *, stagger: bool = True, skip: bool = False, name: str = "toy") -> Timeline:
    """Eight waves that read, then multiply for 256 cycles. `name` also serves as a role and as the source file."""
    code = _decoded(["s_barrier", *_LOOP, "s_endpgm"], "gfx950", name)
    body = (_segment(range(1, len(code) - 1), trips), _segment(range(len(code) - 1, len(code))))
    leader = Wave(body, head=1, role=name)
    follower = replace(leader, segments=(_segment(range(1)), *body), role="follower") if stagger else leader
    workload = Workload(name, "gfx950", code, ((leader,) * 4 + (follower,) * 4,), resources=Resources(8, 64))
    return simulate(workload, load_machine("mi355x"), 150, skip=skip)


def straight(lines: list[str], *, waves: int = 1, groups: int = 1, gpu: str = "mi355x") -> Timeline:
    """Waves that run once through `lines`, with no loop."""
    code = _decoded([*lines, "s_endpgm"], "gfx950", "straight")
    group = (Wave((_segment(range(len(code))),)),) * waves
    workload = Workload("straight", "gfx950", code, (group,) * groups, resources=Resources(waves, 32))
    return simulate(workload, load_machine(gpu), "l2")
