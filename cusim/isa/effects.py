"""What each opcode is, and what it reads and writes besides its plain sources and destination."""

import re
from functools import cache
from typing import NamedTuple

from cusim.isa.instruction import EXEC, M0, SCC, VCC, Kind

_VCC = (VCC, VCC + 1)
_EXEC = (EXEC, EXEC + 1)

# In each table the first pattern that matches the whole opcode decides.
_KINDS = (
    (r"v_(mfma|smfmac)_(?!ld_scale).*", Kind.MFMA),
    (r"v_pk_(add|mul|fma)_f32|v_pk_mov_b32|v_dot.*", Kind.PACKED),
    (r"v_(exp|log|rcp|rsq|sqrt|sin|cos)_.*", Kind.TRANSCENDENTAL),
    (r"v_.*", Kind.VALU),
    (r"ds_read.*", Kind.LDS_READ),
    (r"ds_write.*", Kind.LDS_WRITE),
    (r"ds_(b?permute|swizzle|nop|gws).*", Kind.LDS_PERMUTE),
    (r"ds_.*", Kind.LDS_ATOMIC),
    (r"(global|scratch)_load_lds_.*", Kind.LOAD_LDS),
    (r"(t?buffer|global|flat|scratch)_load_.*", Kind.LOAD),
    (r"(t?buffer|global|flat|scratch)_.*", Kind.STORE),
    (r"s_(buffer_|scratch_)?(load|store|atomic|dcache|memtime|memrealtime|atc_probe).*", Kind.SMEM),
    (r"s_waitcnt", Kind.WAIT),
    (r"s_barrier", Kind.BARRIER),
    (r"s_nop", Kind.NOP),
    (r"s_sleep", Kind.SLEEP),
    (r"s_setprio", Kind.PRIORITY),
    (r"s_(branch|cbranch_|setpc|swappc|call|rfe).*", Kind.BRANCH),
    (r"s_endpgm.*", Kind.END),
    (r".*", Kind.SALU),
)
_DESTINATIONS = (
    (r"v_(add|sub|subrev|addc|subb|subbrev)_co_u32|v_div_scale_.*|v_mad_[ui]64_.*|v_.*swap_b32", 2),
    (r"v_nop|v_clrexcp|v_mfma_ld_scale_b32|s_(barrier|wakeup|waitcnt|icache_inv|ttracedata)", 0),
    (r"v_.*|ds_(read|b?permute|swizzle|consume|append).*|ds_.*_rtn_.*|.*_load_(?!lds).*", 1),
    (r"s_(cmp|bitcmp|set|cbranch|branch|rfe|dcache|atc|nop|sleep|trap|sendmsg|endpgm|\w+perflevel).*", 0),
    (r"s_.*(store|atomic).*", 0),
    (r"s_.*", 1),
    (r".*", 0),
)
# These add to their destination, or leave a part of it as it was.
_KEEPS_DESTINATION = re.compile(
    r"v_(pk_)?f?mac_.*|v_dot\dc_.*|v_smfmac_.*|v_writelane_b32|v_fma_mix(lo|hi)_f16|v_.*swap_b32"
    r"|v_cvt_(pk|sr)_[fb][pf]8_f32|v_cvt_sr_b?f16_f32|v_ashr_pk_.*"
    r"|v_cvt_scalef32_(sr_)?(pk_)?(fp8|bf8|fp4)_.*|v_cvt_scalef32_f16_.*|v_(mad|fma|div_fixup)_[fiu]16"
    r"|v_cvt_pkaccum_u8_f32|s_(cmov|cmovk|addk|mulk|bitset\d)_.*"
)
_IMPLICIT_READS = (
    (r"s_(addc|subb|cselect|cmov|cmovk|cbranch_scc)\w*", (SCC,)),
    (r"s_cbranch_vcc.*|v_div_fmas_.*", _VCC),
    (r"s_cbranch_exec.*|s_.*_(save|wr)exec_b64|v_readfirstlane_b32", _EXEC),
    (r"s_(movrel|sendmsg|ttracedata).*|ds_(gws|append|consume).*|ds_.*_addtid_.*|.*_load_lds_.*", (M0,)),
    (r".*", ()),
)
_IMPLICIT_WRITES = (
    (r"s_.*_(save|wr)exec_b64", (*_EXEC, SCC)),
    (r"v_cmpx_.*", _EXEC),
    (r"s_set_gpr_idx_(on|idx|mode)", (M0,)),
    (r"s_(add|sub|min|max|n?and|n?or|xn?or|not|lshl|lshr|ashr|bfe|abs|cmp|bitcmp|wqm|bcnt|quadmask).*", (SCC,)),
    (r".*", ()),
)
_MEMORY_WIDTHS = (
    (r".*(byte|_[iub]8)(_d16.*)?", 1),
    (r".*(short|_[iu]16|write_b16)(_d16.*)?|.*_d16_(hi_)?x", 2),
    (r".*_d16_xy", 4),
    (r".*_d16_xyz", 6),
    (r".*(x2|_[biuf]64|_xy|_d16_xyzw|time)", 8),
    (r".*(x3|_b96|_xyz)", 12),
    (r".*(x4|_b128|_xyzw)", 16),
    (r".*x8", 32),
    (r".*x16", 64),
    (r"buffer_(wbl2|inv)|s_(dcache|atc).*|ds_(nop|gws).*", 0),
    (r".*", 4),
)


class Effects(NamedTuple):
    """The part of an instruction that its opcode alone decides."""

    kind: Kind
    form: str
    destinations: int  # leading operands that it writes
    keeps_destination: bool
    reads: tuple[int, ...]
    writes: tuple[int, ...]
    width: int


@cache
def effects(opcode: str) -> Effects:
    """The effects of a known opcode."""
    kind = next(value for pattern, value in _KINDS if re.fullmatch(pattern, opcode))
    width = 0
    if kind == Kind.SMEM or Kind.LDS_READ <= kind <= Kind.STORE:
        plain = re.sub(r"_tr_b\d+$", "", opcode)
        width = next(value for pattern, value in _MEMORY_WIDTHS if re.fullmatch(pattern, plain))
        if opcode.startswith(("ds_read2", "ds_write2", "ds_wrxchg2")):
            width *= 2
    return Effects(
        kind,
        _form(opcode, kind),
        next(value for pattern, value in _DESTINATIONS if re.fullmatch(pattern, opcode)),
        _KEEPS_DESTINATION.fullmatch(opcode) is not None,
        next(value for pattern, value in _IMPLICIT_READS if re.fullmatch(pattern, opcode)),
        next(value for pattern, value in _IMPLICIT_WRITES if re.fullmatch(pattern, opcode)),
        width,
    )


def _form(opcode: str, kind: Kind) -> str:
    if kind in (Kind.LDS_READ, Kind.LDS_WRITE):
        family = opcode.split("_")[1].removesuffix("st64")
        bits = next((bits for bits in ("b64", "b96", "b128") if bits in opcode), "b32")
        return f"ds_{family}_{bits}"
    return {Kind.LDS_ATOMIC: "ds_atomic", Kind.LDS_PERMUTE: "ds_permute"}.get(kind, opcode)
