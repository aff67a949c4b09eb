"""What vector ALU instructions compute in one lane.

A signature is "results:sources", with a letter for each:

    u i f   unsigned, signed and float dwords      U I F   the same in 64 bits      w s h   the same in 16 bits
    m       the lane's bit of a scalar mask

Among the sources, `=` before a letter reads the destination, and o is whether conversions saturate.
"""

import operator
from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from cusim.emulator.semantics import floats
from cusim.emulator.semantics.floats import fma
from cusim.emulator.semantics.formats import encode, from_bf16
from cusim.emulator.semantics.registers import DWORD, LANE, Lanes


class VectorOp(NamedTuple):
    signature: str
    compute: Callable[..., Any]


_LETTERS = {
    "u32": "u", "i32": "i", "f32": "f", "u64": "U", "i64": "I", "f64": "F", "u16": "w", "i16": "s", "f16": "h",
}  # fmt: skip
_BELOW_LANE = (np.uint64(1) << LANE.astype(np.uint64)) - np.uint64(1)
_BELOW_LOW, _BELOW_HIGH = _BELOW_LANE.astype(np.uint32), (_BELOW_LANE >> 32).astype(np.uint32)


def _same(a: Lanes) -> Lanes:
    return a


def _wide(a: Lanes) -> Lanes:
    return a.astype(np.int64)


def _with_carry(total: Lanes) -> tuple[Lanes, Lanes]:
    return total, total >> 32 != 0


def _mad_64(a: Lanes, b: Lanes, c: Lanes) -> tuple[Lanes, Lanes]:
    total = a.astype(c.dtype) * b.astype(c.dtype) + c
    if c.dtype.kind == "u":
        return total, total < c
    overflows = (total ^ c) & (total ^ total - c) < 0
    return total, (total < 0) != overflows  # the carry is the sign of the 65-bit sum


def _low_24(a: Lanes) -> Lanes:
    return a & 0xFF_FFFF


def _signed_24(a: Lanes) -> Lanes:
    return (a & 0xFF_FFFF ^ 0x80_0000) - 0x80_0000


def _field(a: Lanes, at: Lanes, width: Lanes) -> Any:
    width = _wide(width & 31)
    field = _wide(a) >> (at & 31) & (1 << width) - 1
    return field if a.dtype.kind == "u" else field - ((field << 1) & (1 << width))


def _joined(high: Lanes, low: Lanes) -> Any:
    return high.astype(np.uint64) << 32 | low


def _permute_bytes(a: Lanes, b: Lanes, selectors: Lanes) -> Lanes:
    """Selectors 0-7 pick a byte of {a, b}, 8-11 spread the sign of byte 1, 3, 5 or 7, 12 gives 0 and the rest 0xff."""
    both = _joined(a, b)
    result: Lanes = np.zeros(1, np.uint64)
    for at in (0, 8, 16, 24):
        pick = (selectors >> at & 0xFF).astype(np.uint64)
        byte = both >> (pick & 7) * 8 & 0xFF
        if pick.max() > 7:
            sign = (both >> (pick & 3) * 16 + 15 & 1) * 0xFF
            byte = np.where(pick < 8, byte, np.where(pick < 12, sign, (pick > 12) * np.uint64(0xFF)))
        result = result | byte << at
    return result


def _reverse_bits(a: Lanes) -> Lanes:
    return np.packbits(np.unpackbits(a.byteswap().view(np.uint8)), bitorder="little").view(np.uint32)


def _leading_zeros(a: Lanes) -> Lanes:
    return np.where(a == 0, -1, 32 - np.frexp(a)[1])


def _to_integer(low: int, high: int) -> Callable[[Lanes], Lanes]:
    return lambda a: np.clip(np.nan_to_num(a.astype(np.float64)), low, high).astype(np.int64)


def _f16_toward_zero(a: Lanes) -> Lanes:
    nearest = a.astype(np.float16)
    return nearest.view(np.uint16).astype(np.uint32) - (np.abs(nearest) > np.abs(a))


def _saturated_pair(a: Lanes, b: Lanes, low: int, high: int) -> Any:
    return np.clip(a, low, high) & 0xFFFF | np.clip(b, low, high) << 16


def _saturated_bytes(a: Lanes, b: Lanes, shift: Lanes, low: int, high: int) -> Any:
    return np.clip(a >> (shift & 31), low, high) & 0xFF | (np.clip(b >> (shift & 31), low, high) & 0xFF) << 8


def _dot(unpack: Callable[[Lanes], Lanes], bits: int) -> Callable[[Lanes, Lanes, Lanes], Any]:
    return lambda a, b, c: sum((unpack(a >> at) * unpack(b >> at) for at in range(0, 32, bits)), c)


def _float_family(name: str) -> dict[str, VectorOp]:
    x = _LETTERS[name]
    unary: dict[str, Callable[..., Any]] = {
        "rcp": np.reciprocal,
        "sqrt": np.sqrt,
        "rsq": lambda a: 1 / np.sqrt(a.astype(np.float64)),
        "exp": np.exp2,
        "log": np.log2,
        "sin": floats.sine,
        "cos": lambda a: floats.sine(a, 0.25),
        "trunc": np.trunc,
        "floor": np.floor,
        "ceil": np.ceil,
        "rndne": np.rint,
        "fract": floats.fraction,
        "frexp_mant": lambda a: np.frexp(a)[0],
    }
    if name == "f32":
        unary |= {verb: floats.without_denormals(unary[verb]) for verb in ("rcp", "sqrt", "rsq", "exp", "log")}
    fused = floats.fma_f64 if name == "f64" else fma
    binary: dict[str, Callable[..., Any]] = {"add": np.add, "sub": np.subtract, "mul": np.multiply}
    binary["subrev"] = lambda a, b: b - a
    return {
        **{f"v_{verb}_{name}": VectorOp(f"{x}:{x}", compute) for verb, compute in unary.items()},
        **{f"v_{verb}_{name}": VectorOp(f"{x}:{x}{x}", compute) for verb, compute in binary.items()},
        f"v_fma_{name}": VectorOp(f"{x}:{x}{x}{x}", fused),
        f"v_fmac_{name}": VectorOp(f"{x}:{x}{x}={x}", fused),
        f"v_ldexp_{name}": VectorOp(f"{x}:{x}{'s' if x == 'h' else 'i'}", np.ldexp),
        f"v_frexp_exp_i32_{name}": VectorOp(f"i:{x}", lambda a: np.frexp(a)[1]),
        f"v_minimum3_{name}": VectorOp(f"{x}:{x}{x}{x}", lambda *values: reduce(floats.minimum, values)),
        f"v_maximum3_{name}": VectorOp(f"{x}:{x}{x}{x}", lambda *values: reduce(floats.maximum, values)),
        # The last step of a division has both its inputs, so it can give the rounded quotient whatever came before.
        f"v_div_scale_{name}": VectorOp(f"{x}m:{x}{x}{x}", lambda a, _b, _c: (a, np.zeros(1, np.bool_))),
        f"v_div_fmas_{name}": VectorOp(f"{x}:{x}{x}{x}", fused),
        f"v_div_fixup_{name}": VectorOp(f"{x}:{x}{x}{x}", lambda _, divisor, dividend: dividend / divisor),
        **{f"v_{verb}_class_{name}": VectorOp(f"m:{x}u", floats.is_class) for verb in ("cmp", "cmpx")},
    }


def _ordered_family(name: str) -> dict[str, VectorOp]:
    x = _LETTERS[name]
    relations: dict[str, Callable[..., Any]] = {
        **{relation: getattr(operator, relation) for relation in ("lt", "eq", "le", "gt", "ge", "ne")},
        "lg": lambda a, b: (a < b) | (a > b),
        "f": lambda *_: np.zeros(1, np.bool_),
        **dict.fromkeys(("t", "tru"), lambda *_: np.ones(1, np.bool_)),
        "o": lambda a, b: (a == a) & (b == b),
        "u": lambda a, b: (a != a) | (b != b),
    }
    relations |= {f"n{relation}": _negated(relations[relation]) for relation in ("lt", "eq", "le", "gt", "ge", "lg")}
    return {
        **{f"v_cmp_{relation}_{name}": VectorOp(f"m:{x}{x}", holds) for relation, holds in relations.items()},
        **{f"v_cmpx_{relation}_{name}": VectorOp(f"m:{x}{x}", holds) for relation, holds in relations.items()},
        f"v_min_{name}": VectorOp(f"{x}:{x}{x}", floats.smaller),
        f"v_max_{name}": VectorOp(f"{x}:{x}{x}", floats.larger),
        f"v_min3_{name}": VectorOp(f"{x}:{x}{x}{x}", lambda *values: reduce(floats.smaller, values)),
        f"v_max3_{name}": VectorOp(f"{x}:{x}{x}{x}", lambda *values: reduce(floats.larger, values)),
        f"v_med3_{name}": VectorOp(f"{x}:{x}{x}{x}", floats.median),
    }


def _negated(holds: Callable[..., Any]) -> Callable[..., Any]:
    return lambda a, b: ~holds(a, b)


def _integer_family(bits: int) -> dict[str, VectorOp]:
    u, i, top = _LETTERS[f"u{bits}"], _LETTERS[f"i{bits}"], bits - 1
    count = "w" if bits == 16 else "u"
    return {
        f"v_lshlrev_b{bits}": VectorOp(f"{u}:{count}{u}", lambda n, a: a << (n & top)),
        f"v_lshrrev_b{bits}": VectorOp(f"{u}:{count}{u}", lambda n, a: a >> (n & top)),
        f"v_ashrrev_i{bits}": VectorOp(f"{i}:{count}{i}", lambda n, a: a >> (n & top)),
        f"v_mov_b{bits}": VectorOp(f"{u}:{u}", _same),
        f"v_add_u{bits}": VectorOp(f"{u}:{u}{u}", operator.add),
        f"v_sub_u{bits}": VectorOp(f"{u}:{u}{u}", operator.sub),
        f"v_subrev_u{bits}": VectorOp(f"{u}:{u}{u}", lambda a, b: b - a),
        f"v_add_i{bits}": VectorOp(f"{i}:{i}{i}", operator.add),
        f"v_sub_i{bits}": VectorOp(f"{i}:{i}{i}", operator.sub),
    }


def _24_bit_family(x: str) -> dict[str, VectorOp]:
    low = _low_24 if x == "u" else _signed_24
    return {
        f"v_mul_{x}32_{x}24": VectorOp(f"{x}:{x}{x}", lambda a, b: low(a) * low(b)),
        f"v_mul_hi_{x}32_{x}24": VectorOp(f"{x}:{x}{x}", lambda a, b: _wide(low(a)) * low(b) >> 32),
        f"v_mad_{x}32_{x}24": VectorOp(f"{x}:{x}{x}{x}", lambda a, b, c: low(a) * low(b) + c),
    }


def _differences(bits: int, shift: int = 0) -> VectorOp:
    """The sum of the absolute differences of each field, shifted and added to a third source."""
    mask = (1 << bits) - 1
    return VectorOp(
        "u:uuu",
        lambda a, b, c: (
            (sum(np.abs(_wide(a >> at & mask) - (b >> at & mask)) for at in range(0, 32, bits)) << shift) + c
        ),
    )


def _with_byte(a: Lanes, byte: Lanes, old: Lanes) -> Any:
    """`old` with one byte replaced by a float, rounded to nearest and saturated."""
    at = 8 * (byte & 3)
    return old & ~(0xFF << at) | _to_integer(0, 0xFF)(np.rint(a)) << at


def _normalized(is_signed: bool) -> Callable[..., Any]:
    """One or two floats as 16-bit fractions of 1."""
    top = 0x7FFF if is_signed else 0xFFFF
    convert = _to_integer(-top * is_signed, top)
    return lambda *values: sum(
        (convert(np.rint(a.astype(np.float64) * top)) & 0xFFFF) << 16 * half for half, a in enumerate(values)
    )


def _pair_of(name: str) -> VectorOp:
    def compute(saturate: Lanes, a: Lanes, b: Lanes) -> Lanes:
        low, high = (encode(value, name, "gfx950", name == "f16" and bool(saturate[0])) for value in (a, b))
        return low | high << 16

    return VectorOp("u:off", compute)


def _byte_to_float(at: int) -> VectorOp:
    return VectorOp("f:u", lambda a: a >> at & 0xFF)


_TO_I32 = _to_integer(-(2**31), 2**31 - 1)
_DOT_F16 = _dot(lambda a: a.astype(np.uint16).view(np.float16).astype(np.float64), 16)
_DOT_BF16 = _dot(lambda a: from_bf16(a).astype(np.float64), 16)
_DOT_I16 = _dot(lambda a: _wide(a.astype(np.int16)), 16)
_DOT_I4 = _dot(lambda a: (_wide(a) & 0xF ^ 8) - 8, 4)
_DOT_I8 = _dot(lambda a: _wide(a.astype(np.int8)), 8)

OPERATIONS: dict[str, VectorOp] = {
    **{opcode: op for name in ("f16", "f32", "f64") for opcode, op in _float_family(name).items()},
    **{opcode: op for name in _LETTERS for opcode, op in _ordered_family(name).items()},
    **{opcode: op for bits in (16, 32, 64) for opcode, op in _integer_family(bits).items()},
    **_24_bit_family("u"),
    **_24_bit_family("i"),
    **{f"v_accvgpr_{verb}_b32": VectorOp("u:u", _same) for verb in ("read", "write", "mov")},
    "v_cndmask_b32": VectorOp("u:uum", lambda a, b, pick: np.where(pick, b, a)),
    # Bits
    "v_and_b32": VectorOp("u:uu", operator.and_),
    "v_or_b32": VectorOp("u:uu", operator.or_),
    "v_xor_b32": VectorOp("u:uu", operator.xor),
    "v_xnor_b32": VectorOp("u:uu", lambda a, b: ~(a ^ b)),
    "v_not_b32": VectorOp("u:u", operator.invert),
    "v_or3_b32": VectorOp("u:uuu", lambda a, b, c: a | b | c),
    "v_and_or_b32": VectorOp("u:uuu", lambda a, b, c: a & b | c),
    "v_lshl_or_b32": VectorOp("u:uuu", lambda a, n, c: a << (n & 31) | c),
    "v_bfe_u32": VectorOp("u:uuu", _field),
    "v_bfe_i32": VectorOp("i:iuu", _field),
    "v_bfi_b32": VectorOp("u:uuu", lambda mask, a, b: mask & a | ~mask & b),
    "v_bfm_b32": VectorOp("u:uu", lambda width, at: (1 << (width & 31)) - 1 << (at & 31)),
    "v_bfrev_b32": VectorOp("u:u", _reverse_bits),
    "v_alignbit_b32": VectorOp("u:uuu", lambda a, b, n: _joined(a, b) >> (n & 31)),
    "v_alignbyte_b32": VectorOp("u:uuu", lambda a, b, n: _joined(a, b) >> (n & 3) * 8),
    "v_perm_b32": VectorOp("u:uuu", _permute_bytes),
    "v_bcnt_u32_b32": VectorOp("u:uu", lambda a, b: np.bitwise_count(a) + b),
    "v_mbcnt_lo_u32_b32": VectorOp("u:uu", lambda a, b: np.bitwise_count(a & _BELOW_LOW) + b),
    "v_mbcnt_hi_u32_b32": VectorOp("u:uu", lambda a, b: np.bitwise_count(a & _BELOW_HIGH) + b),
    "v_ffbh_u32": VectorOp("i:u", _leading_zeros),
    "v_ffbh_i32": VectorOp("i:i", lambda a: _leading_zeros(np.maximum(a, ~a))),
    "v_ffbl_b32": VectorOp("i:u", lambda a: np.frexp(a & -a)[1] - 1),
    "v_pack_b32_f16": VectorOp("u:hh", lambda a, b: a.view(np.uint16) | _wide(b.view(np.uint16)) << 16),
    # Integers
    "v_add3_u32": VectorOp("u:uuu", lambda a, b, c: a + b + c),
    "v_xad_u32": VectorOp("u:uuu", lambda a, b, c: (a ^ b) + c),
    "v_lshl_add_u32": VectorOp("u:uuu", lambda a, n, c: (a << (n & 31)) + c),
    "v_add_lshl_u32": VectorOp("u:uuu", lambda a, b, n: a + b << (n & 31)),
    "v_lshl_add_u64": VectorOp("U:UuU", lambda a, n, c: (a << (n & 7)) + c),
    **{f"v_sad_u{bits}": _differences(bits) for bits in (8, 16, 32)},
    "v_sad_hi_u8": _differences(8, 16),
    "v_prng_b32": VectorOp("u:u", lambda a: a << 1 ^ (a >> 31) * 197),
    "v_add_co_u32": VectorOp("um:uu", lambda a, b: _with_carry(_wide(a) + b)),
    "v_sub_co_u32": VectorOp("um:uu", lambda a, b: _with_carry(_wide(a) - b)),
    "v_subrev_co_u32": VectorOp("um:uu", lambda a, b: _with_carry(_wide(b) - a)),
    "v_addc_co_u32": VectorOp("um:uum", lambda a, b, c: _with_carry(_wide(a) + b + c)),
    "v_subb_co_u32": VectorOp("um:uum", lambda a, b, c: _with_carry(_wide(a) - b - c)),
    "v_subbrev_co_u32": VectorOp("um:uum", lambda a, b, c: _with_carry(_wide(b) - a - c)),
    "v_mul_lo_u32": VectorOp("u:uu", operator.mul),
    "v_mul_lo_u16": VectorOp("w:ww", operator.mul),
    "v_mul_hi_u32": VectorOp("u:uu", lambda a, b: a.astype(np.uint64) * b >> 32),
    "v_mul_hi_i32": VectorOp("i:ii", lambda a, b: _wide(a) * b >> 32),
    "v_mad_u64_u32": VectorOp("Um:uuU", _mad_64),
    "v_mad_i64_i32": VectorOp("Im:iiI", _mad_64),
    "v_mad_u32_u16": VectorOp("u:wwu", lambda a, b, c: _wide(a) * b + c),
    "v_mad_i32_i16": VectorOp("i:ssi", lambda a, b, c: _wide(a) * b + c),
    **{f"v_mad_{name}": VectorOp("w:www", lambda a, b, c: a * b + c) for name in ("u16", "legacy_u16")},
    **{f"v_mad_{name}": VectorOp("s:sss", lambda a, b, c: a * b + c) for name in ("i16", "legacy_i16")},
    # Floats
    "v_fmamk_f32": VectorOp("f:fff", fma),
    "v_fmaak_f32": VectorOp("f:fff", fma),
    "v_rcp_iflag_f32": VectorOp("f:f", floats.without_denormals(np.reciprocal)),
    "v_exp_legacy_f32": VectorOp("f:f", floats.without_denormals(np.exp2)),
    "v_log_legacy_f32": VectorOp("f:f", floats.without_denormals(np.log2)),
    "v_fma_legacy_f16": VectorOp("h:hhh", fma),
    "v_frexp_exp_i16_f16": VectorOp("s:h", lambda a: np.frexp(a)[1]),
    "v_mul_legacy_f32": VectorOp("f:ff", lambda a, b: np.where((a == 0) | (b == 0), 0, a * b)),
    "v_dot2_f32_f16": VectorOp("f:uuf", _DOT_F16),
    "v_dot2c_f32_f16": VectorOp("f:uu=f", _DOT_F16),
    "v_dot2_f32_bf16": VectorOp("f:uuf", _DOT_BF16),
    "v_dot2c_f32_bf16": VectorOp("f:uu=f", _DOT_BF16),
    "v_dot2_i32_i16": VectorOp("i:uui", _DOT_I16),
    "v_dot2c_i32_i16": VectorOp("i:uu=i", _DOT_I16),
    "v_dot2_u32_u16": VectorOp("u:uuu", _dot(lambda a: a & 0xFFFF, 16)),
    "v_dot8_i32_i4": VectorOp("i:uui", _DOT_I4),
    "v_dot8c_i32_i4": VectorOp("i:uu=i", _DOT_I4),
    "v_dot8_u32_u4": VectorOp("u:uuu", _dot(lambda a: a & 0xF, 4)),
    "v_dot4_u32_u8": VectorOp("u:uuu", _dot(lambda a: a & 0xFF, 8)),
    "v_dot4_i32_i8": VectorOp("i:uui", _DOT_I8),
    "v_dot4c_i32_i8": VectorOp("i:uu=i", _DOT_I8),
    # Conversions. Storing a result converts it to the result's type.
    **{
        f"v_cvt_{to}_{source}": VectorOp(f"{_LETTERS[to]}:{_LETTERS[source]}", _same)
        for to in ("f16", "f32", "f64")
        for source in _LETTERS
    },
    **{f"v_cvt_u32_{name}": VectorOp(f"u:{_LETTERS[name]}", _to_integer(0, DWORD)) for name in ("f32", "f64")},
    "v_cvt_i32_f32": VectorOp("i:f", _TO_I32),
    "v_cvt_i32_f64": VectorOp("i:F", _TO_I32),
    **{f"v_cvt_f32_ubyte{byte}": _byte_to_float(8 * byte) for byte in range(4)},
    "v_cvt_pk_u16_u32": VectorOp("u:uu", lambda a, b: _saturated_pair(a, b, 0, 0xFFFF)),
    "v_cvt_pk_i16_i32": VectorOp("u:ii", lambda a, b: _saturated_pair(a, b, -0x8000, 0x7FFF)),
    "v_ashr_pk_i8_i32": VectorOp("w:iiu", lambda a, b, n: _saturated_bytes(a, b, n, -0x80, 0x7F)),
    "v_ashr_pk_u8_i32": VectorOp("w:iiu", lambda a, b, n: _saturated_bytes(a, b, n, 0, 0xFF)),
    "v_sat_pk_u8_i16": VectorOp("w:i", lambda a: _saturated_bytes(a << 16, a, np.array([16]), 0, 0xFF)),
    "v_cvt_flr_i32_f32": VectorOp("i:f", lambda a: _TO_I32(np.floor(a))),
    "v_cvt_rpi_i32_f32": VectorOp("i:f", lambda a: _TO_I32(np.floor(a.astype(np.float64) + 0.5))),
    "v_cvt_off_f32_i4": VectorOp("f:i", lambda a: (a << 28 >> 28) / 16),
    "v_cvt_pk_u8_f32": VectorOp("u:fuu", _with_byte),
    "v_cvt_pkaccum_u8_f32": VectorOp("u:fu=u", _with_byte),
    **{f"v_cvt_norm_{x}16_f16": VectorOp("w:h", _normalized(x == "i")) for x in "iu"},
    **{f"v_cvt_pknorm_{x}16_f16": VectorOp("u:hh", _normalized(x == "i")) for x in "iu"},
    **{f"v_cvt_pknorm_{x}16_f32": VectorOp("u:ff", _normalized(x == "i")) for x in "iu"},
    "v_cvt_u16_f16": VectorOp("w:h", _to_integer(0, 0xFFFF)),
    "v_cvt_i16_f16": VectorOp("s:h", _to_integer(-0x8000, 0x7FFF)),
    "v_cvt_f32_bf16": VectorOp("f:w", lambda a: from_bf16(a.astype(np.uint32))),
    "v_cvt_pkrtz_f16_f32": VectorOp("u:ff", lambda a, b: _f16_toward_zero(a) | _f16_toward_zero(b) << 16),
    **{f"v_cvt_pk_{name}_f32": _pair_of(name) for name in ("f16", "bf16")},
}  # fmt: skip

# These write one half of their register and keep the other. Other 16-bit results clear the high half.
KEEP_OTHER_HALF = frozenset(
    {f"v_{verb}_{name}" for verb in ("min3", "max3", "med3") for name in ("f16", "u16", "i16")}
    | {"v_fma_f16", "v_mad_u16", "v_mad_i16", "v_add_i16", "v_sub_i16", "v_div_fixup_f16"}
    | {"v_ashr_pk_i8_i32", "v_ashr_pk_u8_i32", "v_bitop3_b16"}
)
