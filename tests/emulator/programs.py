"""Small kernels for the emulator's tests."""

import numpy as np

from cusim.emulator.execute.launch import launch
from cusim.emulator.paths.compiled import kernel_workload
from cusim.emulator.semantics.effects import effect_of
from cusim.emulator.semantics.registers import WaveState
from cusim.isa.decode import decode
from cusim.isa.read import parse_kernel
from cusim.machine.load import load_machine


def lines(text):
    """Instructions may be parted by ` | `."""
    return [part.strip() for line in text.strip().splitlines() for part in line.split(" | ")]


def kernel(text, target="gfx950"):
    return parse_kernel("\n".join(lines(text)) + "\n", file="test.s", target=target)


def workload(text, target="gfx950", **options):
    return kernel_workload(kernel(text, target), load_machine(target), **options)


def accesses_of(found, opcode, wave=0):
    """The Access of each execution of an opcode; None where it has none."""
    path = found.groups[0][wave].expand()
    numbers = [
        number for step, number in zip(path.steps, path.accesses, strict=True) if found.code[step].opcode == opcode
    ]
    return [found.accesses[number] if number >= 0 else None for number in numbers]


def execute(text, target="gfx950", **registers):
    """The state after some ALU instructions. v0 is the lane; `registers` sets others, as in v1=... or s2=..."""
    wave = WaveState()
    wave.v[0] = np.arange(64)
    for name, value in registers.items():
        (wave.v if name[0] == "v" else wave.s)[int(name[1:])] = value
    with np.errstate(all="ignore"):
        for line in lines(text):
            effect_of(decode(line, target), target)(wave)
    return wave


def stored(body, data=None, *, waves=1, **options):
    """v10 of every work-item after `body`, which finds `data` at s[4:5] and four times its id in v1."""
    out = np.zeros(64 * waves, np.uint32)
    text = f"""
        s_load_dwordx4 s[4:7], s[0:1], 0 | v_lshlrev_b32 v1, 2, v0 | s_waitcnt lgkmcnt(0)
        {body}
        global_store_dword v1, v10, s[6:7] | s_endpgm
    """
    launch(kernel(text), 1, 64 * waves, [data, out], **{"lds": 4096} | options)
    return out
