"""The number formats of tensors."""

from typing import NamedTuple


class Format(NamedTuple):
    name: str
    bits: int


FORMATS = {
    each.name: each
    for each in (Format("bf16", 16), Format("f16", 16), Format("fp8", 8), Format("bf8", 8), Format("f32", 32))
}
