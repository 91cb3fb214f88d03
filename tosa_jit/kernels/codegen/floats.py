"""Floats narrower than fp32. Memory holds their bits; registers hold them as f32."""

from typing import NamedTuple

from tosa_jit.kernels.codegen.vector import Vec
from tosa_jit.kernels.targets.portable import Instructions

_INFINITY = 0x7F800000
_NAN = 0x7FC00000


class Format(NamedTuple):
    """A sign, `exponent` bits and `mantissa` bits. Codes above `largest` are infinity, if any, and NaN."""

    exponent: int
    mantissa: int
    largest: int
    has_infinity: bool

    @property
    def sign(self) -> int:
        return self.exponent + self.mantissa

    @property
    def saturates(self) -> bool:
        """Whether every code is a number."""
        return self.largest + 1 == 1 << self.sign

    @property
    def bias(self) -> int:
        return (1 << (self.exponent - 1)) - 1


FORMATS = {
    "fp16": Format(5, 10, 0x7BFF, True),
    "bf16": Format(8, 7, 0x7F7F, True),
    "fp8e4m3": Format(4, 3, 0x7E, False),
    "fp8e5m2": Format(5, 2, 0x7B, True),
    "fp6e2m3": Format(2, 3, 0x1F, False),
    "fp6e3m2": Format(3, 2, 0x1F, False),
    "fp4e2m1": Format(2, 1, 0x7, False),
}


def decode(isa: Instructions, code: Vec, name: str) -> Vec:
    """Return the values of the codes, exactly."""
    if name == "mxint8":
        return code.to("i32").to("f32") * 2.0**-6
    if name == "fp8ue8m0":  # nothing but an exponent. The least code is subnormal in f32, and the greatest is NaN.
        wide = code.to("i32", unsigned=True)
        return wide.equals(255).select(wide.const(_NAN), (wide << 23).max(1 << 22)).view("f32")
    form = FORMATS[name]
    if form.sign < 7:  # as in numpy, the spare bits of the byte count as signs
        code = code.is_below(code.const(1 << form.sign)).select(code, code | 1 << form.sign)
    if name == "bf16":
        return (code.to("i32", unsigned=True) << 16).view("f32")
    if form.exponent == 5 and isa.converts_fp16:
        return (code.to("i16") << (10 - form.mantissa)).view("f16").to("f32")
    if isa.converts_fp16:  # as an fp16 of the same bits, which differs only in its bias
        half = (code.to("i16") << (15 - form.sign) >> (5 - form.exponent)) & ((1 << (10 + form.exponent)) - 32769)
        if not form.saturates:
            half = (half & 0x7FFF).equals((form.largest + 1) << (10 - form.mantissa)).select(half | 0x7E00, half)
        return half.view("f16").to("f32") * 2.0 ** (15 - form.bias)
    wide = code.to("i32", unsigned=True)
    size = wide & ((1 << form.sign) - 1)
    normal = (size << (23 - form.mantissa)) + ((127 - form.bias) << 23)
    subnormal = (size.to("f32") * 2.0 ** (1 - form.bias - form.mantissa)).view("i32")
    bits = (size < (1 << form.mantissa)).select(subnormal, normal)
    bits = (size > form.largest).select(bits.const(_NAN), bits)
    if form.has_infinity:
        bits = size.equals(form.largest + 1).select(bits.const(_INFINITY), bits)
    return (bits | (wide >> form.sign << 31)).view("f32")


def encode(isa: Instructions, x: Vec, name: str) -> Vec:
    """Round f32 to the nearest code, ties to even. Overflow gives infinity, or NaN in a format without one.

    A format without either saturates, and has zero for NaN.
    """
    if name == "mxint8":
        return (x.is_nan().select(x.const(0), x) * 64).clip(-128, 127).intrinsic("rint").to("i32").to("i8")
    form = FORMATS[name]
    if form.saturates:
        x = x.is_nan().select(x.const(0), x)
    if name == "fp16" and isa.converts_fp16:
        return x.to("f16").view("i16")
    if name == "bf16":
        bits = x.view("i32")
        return (x.is_nan().select(bits.const(_NAN), bits + (bits >> 16 & 1) + 0x7FFF) >> 16).to("i16")
    size, dropped = abs(x).view("i32"), 23 - form.mantissa
    rounded = size + ((size >> dropped) & 1) + ((1 << (dropped - 1)) - 1)
    code = (rounded - ((127 - form.bias) << 23)) >> dropped
    large = x.const(2.0 ** (dropped + 1 - form.bias))  # adding it leaves a subnormal's code, rounded, in the low bits
    subnormal = (abs(x) + large).view("i32") - large.view("i32")
    code = (abs(x) < 2.0 ** (1 - form.bias)).select(subnormal, code).min(form.largest + (not form.saturates))
    code = x.is_nan().select(code.const((1 << form.sign) - 1), code)
    return (code | (x.view("i32").shift_right_logical(31) << form.sign)).to("i16" if form.sign > 7 else "i8")
