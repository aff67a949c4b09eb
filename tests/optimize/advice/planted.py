"""Kernels with planted faults, and making advice come true as a user would: by editing the file."""

import json
import re
from collections import defaultdict

import pytest

import cusim

SCENARIO = """format = 1
m = 4096
n = 4096
k = 640
tile = "256x128x64"
wave_grid = "4x2"
parts = "2x1"
swizzle = {swizzle}

[roles.all]
prologue = ["fetch A B"]
loop = [
    "wait A B", "barrier", "fetch A B +1",
    {after_fetch}
    "read A0 B", "wait A0 B",
    {after_read}
    "multiply A0 B | read A1", "wait A1", "multiply A1 B",
]
epilogue = ["store"]
"""

# Eight waves pass a tile through two LDS stages, with the next one's load in flight.
ASSEMBLY = """.amdgcn_target "amdgcn-amd-amdhsa--gfx950"
    s_load_dwordx2 s[4:5], s[0:1], 0
    v_lshlrev_b32 v1, 4, v0
    v_and_b32 v2, 63, v0
    v_lshlrev_b32 v2, {shift}, v2
    v_mov_b32 v3, v1
    s_mov_b32 s8, 12
    s_waitcnt lgkmcnt(0)
    global_load_dwordx4 v[4:7], v3, s[4:5]
    {set_up}
.p2align 6
loop:
    s_waitcnt vmcnt(0)
    ds_write_b128 v1, v[4:7]
    v_add_u32 v3, 0x2000, v3
    s_waitcnt lgkmcnt(0)
    global_load_dwordx4 v[4:7], v3, s[4:5]
    s_barrier
    {after_fetch}
    ds_read_b128 v[8:11], v2
    ds_read_b128 v[12:15], v2 offset:1024
    ds_read_b128 v[16:19], v2 offset:2048
    ds_read_b128 v[20:23], v2 offset:3072
    v_xor_b32 v1, 0x8000, v1
    v_xor_b32 v2, 0x8000, v2
    s_waitcnt lgkmcnt(0)
    {after_read}
.rept 8
    v_mfma_f32_16x16x32_bf16 a[0:3], v[8:11], v[12:15], a[0:3]
    {between}
    v_mfma_f32_16x16x32_bf16 a[4:7], v[16:19], v[20:23], a[4:7]
.endr
    s_sub_u32 s8, s8, 1
    s_cmp_lg_u32 s8, 0
    s_cbranch_scc1 loop
    s_endpgm
"""
ALONE = {"waves": 8, "lds": 100_000}  # so much LDS that one workgroup has the unit


def write(path, template, **holes):
    defaults = defaultdict(str, swizzle="true", shift=4)
    path.write_text(template.format_map(defaults | holes), encoding="utf-8")
    return path


def line_of(path, text, nth=0):
    return [number for number, line in enumerate(path.read_text().splitlines(), 1) if text in line][nth]


def edited(path, *changes):
    """A copy of a file with the edits of some changes, as the JSON gives them."""
    lines = path.read_text(encoding="utf-8").split("\n")
    places = defaultdict(list)
    for edit in (edit for change in changes for edit in change["edits"]):
        places[edit["line"], edit["at"], edit["occurrence"]].append(edit)
    for (line, old, occurrence), edits in sorted(places.items(), key=lambda item: -item[0][2]):
        if edits[0]["action"] == "set":
            setting = f"{old} = {edits[0]['texts'][0]}"
            lines[line - 1 if line else 0] = setting if line else f"{setting}\n{lines[0]}"
            continue
        texts = [text for edit in edits for text in edit["texts"]]
        texts += [old] * all(edit["action"] == "insert" for edit in edits)
        if path.suffix == ".toml":
            step = list(re.finditer(re.escape(json.dumps(old)) + ",?", lines[line - 1]))[occurrence - 1]
            new = "".join(f"{json.dumps(text)}," for text in texts)
            lines[line - 1] = lines[line - 1][: step.start()] + new + lines[line - 1][step.end() :]
        else:
            assert " ".join(lines[line - 1].split()).startswith(old)
            lines[line - 1] = "\n".join(texts)
    copy = path.with_stem("edited")
    copy.write_text("\n".join(lines), encoding="utf-8")
    return copy


def assert_delivers(path, cycles, *, memory, **options):
    """The file is clean, and takes what was promised."""
    assert cusim.check(path, **options).clean
    assert cusim.run(path, memory=memory, **options).cycles_per_iteration == pytest.approx(cycles)


def assert_keeps_promises(path, advice, **options):
    """Every change that is a list of edits, also one with no gain, and the file that was written."""
    listed = {change["number"]: change for change in advice["changes"] + advice["no_gain"]}
    assert_delivers(path, advice["cycles"], memory=advice["memory"], **options)
    for change in listed.values():
        assert change["saved"] == pytest.approx(advice["cycles"] - change["cycles"])
        if change["edits"]:
            assert_delivers(edited(path, change), change["cycles"], memory=advice["memory"], **options)
    best = advice["together"] or (advice["changes"] and advice["changes"][0] | {"numbers": [1]})
    if best and all(listed[number]["edits"] for number in best["numbers"]):
        assert (advice["written"]["numbers"], advice["written"]["cycles"]) == (best["numbers"], best["cycles"])
        assert_delivers(advice["written"]["file"], best["cycles"], memory=advice["memory"], **options)
