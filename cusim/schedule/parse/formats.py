"""The number formats of tensors."""

from typing import NamedTuple

SCALE_BLOCK = 32  # neighbours along K that share one E8M0 scale in an MX format


class Format(NamedTuple):
    """`mfmas` are the forms that multiply it, without their family and with `{}` for the shape."""

    name: str
    bits: int
    spellings: str
    mfmas: tuple[str, ...] = ()
    outputs: tuple[str, ...] = ("bf16", "f16", "f32")  # what its product may be stored as, the default first
    sums: str = "f32"
    scaled: bool = False
    selector: int = 0  # its number in the cbsz and blgp of an f8f6f4 MFMA

    def bytes(self, count: int) -> int:
        return count * self.bits // 8


_E4M3 = "f8 float8 e4m3 fp8e4m3 fp8_e4m3 float8_e4m3 float8_e4m3fn float8_e4m3fnuz"
_E5M2 = "e5m2 fp8e5m2 fp8_e5m2 float8_e5m2 float8_e5m2fnuz"
FORMATS = {
    each.name: each
    for each in (
        Format("bf16", 16, "bfloat16", ("f32_{}_bf16",)),
        Format("f16", 16, "fp16 float16 half", ("f32_{}_f16",), ("f16", "bf16", "f32")),
        Format("fp8", 8, _E4M3, ("f32_{}_fp8_fp8", "f32_{}_f8f6f4")),
        Format("bf8", 8, _E5M2, ("f32_{}_bf8_bf8", "f32_{}_f8f6f4"), selector=1),
        Format("int8", 8, "i8", ("i32_{}_i8",), ("int32", "bf16", "f16", "f32"), sums="int32"),
        Format("mxfp8", 8, "mx_fp8 mxfp8_e4m3", ("scale_f32_{}_f8f6f4",), scaled=True),
        Format(
            "mxfp4", 4, "mx_fp4 fp4 e2m1 float4_e2m1fn_x2", ("scale_f32_{}_f8f6f4_narrow",), scaled=True, selector=4
        ),
        Format("e8m0", 8, ""),
        Format("f32", 32, "fp32 float32 float"),
        Format("int32", 32, "i32"),
    )
}
INPUT_FORMATS = tuple(name for name, each in FORMATS.items() if each.mfmas)
_BY_SPELLING = {word: name for name, each in FORMATS.items() for word in (name, *each.spellings.split())}


def dtype_name(text: str) -> str | None:
    """A format's usual name, from any spelling such as `BF16` or `torch.bfloat16`; None if it is none of ours."""
    return _BY_SPELLING.get(text.strip().lower().rpartition(".")[2])
