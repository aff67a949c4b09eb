"""Timelines written out by hand, so that an analysis is tested without the engine."""

import numpy as np

from cusim.isa.decode import decode
from cusim.isa.instruction import Kind
from cusim.machine.load import load_machine
from cusim.timeline import Busy, State, Timeline, WaveTimeline
from cusim.workload import NO_ACCESS, Segment, Wave, Workload

MFMA_CYCLES, ACCESS_CYCLES = 16, 40
TEXTS = [
    "v_mfma_f32_16x16x32_bf16 v[0:3], v[4:7], v[8:11], v[0:3]",
    "v_add_f32 v1, v2, v3",
    "s_barrier",
    "s_waitcnt vmcnt(0)",
    "ds_read_b128 v[4:7], v20",
    "s_add_i32 s0, s0, 1",
    "s_endpgm",
]
MFMA, VALU, BARRIER, WAIT, READ, SALU, END = range(len(TEXTS))
_STALLS = {MFMA: State.MATRIX_BUSY, BARRIER: State.BARRIER, WAIT: State.WAIT_MEMORY, READ: State.LDS_QUEUE}


def wave(steps, *, simd=0, group=0, begin=0, head=-1, access=NO_ACCESS):
    """Each step is an instruction, which takes 4 cycles, or (instruction, the cycles that it stalls first)."""
    code, stalls = np.array([step if isinstance(step, tuple) else (step, 0) for step in steps]).T
    code = code.astype(np.int32)
    done = begin + np.cumsum(stalls + 4)
    issue = done - 4
    complete = np.select([code == MFMA, code == READ], [issue + MFMA_CYCLES, issue + ACCESS_CYCLES], done)
    accesses = np.where(code == READ, access, NO_ACCESS).astype(np.int32)
    gap = np.full(len(code), State.FETCH, np.uint8)
    stall = np.array([_STALLS.get(each, State.ARBITRATION) for each in code], np.uint8)
    path = Wave((Segment(code, accesses),), head)
    return WaveTimeline(
        path, group, 0, simd, 0, begin, code, accesses, issue - stalls, issue, done, complete, gap, stall
    )


def timeline(*waves, folds=(), units=None, **workload):
    code = tuple(decode(text, "gfx950", line=k + 1, source=f"k.py:{k // 2}") for k, text in enumerate(TEXTS))
    assert code[MFMA].kind == Kind.MFMA
    pipes = {}
    for simd in range(4):
        issues = [(t, k) for k, each in enumerate(waves) if each.simd == simd for t in each.issue[each.code == MFMA]]
        start, owner = np.array(sorted(issues), np.int64).reshape(-1, 2).T
        pipes[f"matrix{simd}"] = Busy(start, start + MFMA_CYCLES, owner.astype(np.int32))
    groups = tuple(tuple(each.wave for each in waves if each.group == g) for g in sorted({w.group for w in waves}))
    work = Workload("handmade", "gfx950", code, groups, **workload)
    return Timeline(work, load_machine("mi355x"), waves, pipes | (units or {}), memory="l2", folds=folds)
