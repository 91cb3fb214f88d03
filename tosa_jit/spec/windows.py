"""Convolutions and poolings: the operators that slide a window over an image."""

from collections.abc import Callable, Iterable
from operator import mod
from typing import Any

from tosa_jit.dtypes import DType, Shape
from tosa_jit.spec.common import (
    FLOATS,
    FP8S,
    INPUT_ZERO_POINT,
    NAN_MODE,
    OUTPUT_ZERO_POINT,
    T,
    only_int8_has,
    zero_point,
)
from tosa_jit.spec.declare import Attribute, Edit, Limit, Operand, Operator, Rule
from tosa_jit.spec.type_rows import rows
from tosa_jit.spec.variants import variant
from tosa_jit.spec.view import View, changed, grown, reshaped

ACC_TYPE = Attribute("acc_type", DType)
LOCAL_BOUND = Attribute("local_bound", bool, False)
WEIGHT_ZERO_POINT = only_int8_has("weight_zero_point", "weight_zp")
STRIDE_LIMIT = Limit("stride", "MAX_STRIDE", lambda n: n.stride)
PAD_LIMIT = Limit("pad", "MAX_KERNEL", lambda n: n.pad)
CONV_ROWS = rows(
    "in_t weight_t out_t acc_t",
    {
        "INT": "i8 i8 i32 i32",
        "INT4": "i8 i4 i32 i32",
        "INT16": "i16 i8 i48 i48",
        "FP": "fp16 fp16 fp16 fp16, fp16 fp16 fp16 fp32, fp32 fp32 fp32 fp32",
        "BF16": "bf16 bf16 bf16 fp32",
        "FP8E4M3": "fp8e4m3 fp8e4m3 fp16 fp16",
        "FP8E5M2": "fp8e5m2 fp8e5m2 fp16 fp16",
    },
)


def _list(name: str, length: int, default: int) -> Attribute:
    return Attribute(name, tuple, (default,) * length, length)


def _each(n: View, name: str, value: Callable[[int], int]) -> list[Edit]:
    """Edits that each set one element of the attribute `name` to `value(index)`."""
    items = getattr(n, name)
    return [{name: changed(items, index, value(index))} for index in range(len(items))]


def _at_least(rule: str, name: str, least: int) -> Rule:
    return Rule(
        rule,
        f"every element of {name} must be at least {least}",
        when=lambda n: min(getattr(n, name)) < least,
        found=f"{name} is {{n.{name}}}",
        provoke=lambda n: _each(n, name, lambda index: least - 1),
    )


STRIDE_BELOW_ONE = _at_least("stride_below_one", "stride", 1)
PAD_NEGATIVE = _at_least("pad_negative", "pad", 0)


class _Window:
    """The geometry of a window. `extents` gives its size along each spatial axis, dilation included."""

    def __init__(self, extents: Callable[[View], Iterable[int]]) -> None:
        self.extents = extents
        self.rules = (
            Rule(
                "window_exceeds_input",
                "the window must fit the padded input",
                when=lambda n: any(travel < 0 for travel in self.travels(n)),
                found=lambda n: self.show(n, lambda travel, stride: travel < 0),
                provoke=lambda n: [{"input": grown(n.input, 1, 1 - n.input.shape[1]), "pad": (0,) * len(n.pad)}],
            ),
            Rule(
                "stride_not_exact",
                "the stride must divide the distance that the window travels",
                when=lambda n: any(map(mod, self.travels(n), n.stride)),
                found=lambda n: self.show(n, mod),
                provoke=lambda n: [{"input": grown(n.input, axis + 1)} for axis in range(len(n.stride))],
            ),
        )

    def travels(self, n: View) -> list[int]:
        """How far the window can move along each spatial axis. Several rules ask, so the view keeps the answer."""
        known = vars(n)
        if "travels" not in known:
            shape, pad = n.input.shape, n.pad
            known["travels"] = [
                shape[axis + 1] + pad[2 * axis] + pad[2 * axis + 1] - extent
                for axis, extent in enumerate(self.extents(n))
            ]
        travels: list[int] = known["travels"]
        return travels

    def output(self, n: View, channels: int) -> Shape:
        return (
            n.N,
            *[travel // stride + 1 for travel, stride in zip(self.travels(n), n.stride, strict=True)],
            channels,
        )

    def show(self, n: View, broken: Callable[[int, int], Any]) -> str:
        travels = self.travels(n)
        axis = next(axis for axis, travel in enumerate(travels) if broken(travel, n.stride[axis]))
        return (
            f"{('depth', 'height', 'width')[axis - len(travels)]} {n.input.shape[axis + 1]}"
            f" + padding {n.pad[2 * axis] + n.pad[2 * axis + 1]} - window {list(self.extents(n))[axis]}"
            f" = {travels[axis]} and the stride is {n.stride[axis]}"
        )


def _bias_fits(channels: Callable[[View], int]) -> Rule:
    return Rule(
        "bias_size_mismatch",
        "bias must have one element, or one for each output channel",
        when=lambda n: n.BC != 1 and channels(n) != n.BC,
        found=lambda n: f"bias has {n.BC} elements and there are {channels(n)} output channels",
        provoke=lambda n: [{"bias": reshaped(n.bias, (channels(n) + 1,))}],
        blocks=False,
    )


def _conv_inputs(image: str, weight: str) -> list[Operand]:
    return [
        Operand("input", "in_t", image),
        Operand("weight", "weight_t", weight),
        Operand("bias", "out_t", "BC", default=0),
        zero_point("input_zp", "in_t"),
        zero_point("weight_zp", "weight_t"),
    ]


def _convolution(name: str, image: str, weight: str, output: str, channels: Callable[[View], int]) -> Operator:
    taps = [dim for dim in weight.split(",") if dim.startswith("K")]
    window = _Window(lambda n: [(getattr(n, tap) - 1) * step + 1 for tap, step in zip(taps, n.dilation, strict=True)])

    def reach(axis: int) -> Limit:
        subject = f"dilation_{'dyx'[axis - len(taps)]} * {taps[axis]}"
        return Limit(subject, "MAX_KERNEL", lambda n: [n.dilation[axis] * getattr(n, taps[axis])])

    return Operator(
        name,
        "convolution",
        _conv_inputs(image, weight),
        [Operand("output", "out_t", output)],
        CONV_ROWS,
        [
            _list("pad", 2 * len(taps), 0),
            _list("stride", len(taps), 1),
            _list("dilation", len(taps), 1),
            ACC_TYPE,
            LOCAL_BOUND,
        ],
        shape=lambda n: window.output(n, channels(n)),
        error_if=[
            INPUT_ZERO_POINT,
            WEIGHT_ZERO_POINT,
            _bias_fits(channels),
            PAD_NEGATIVE,
            STRIDE_BELOW_ONE,
            _at_least("dilation_below_one", "dilation", 1),
            *window.rules,
        ],
        limits=[*map(reach, range(len(taps))), PAD_LIMIT, STRIDE_LIMIT],
    )


def _transposed_shape(n: View) -> Shape:
    top, bottom, left, right = n.out_pad
    return n.N, (n.IH - 1) * n.stride[0] + top + bottom + n.KH, (n.IW - 1) * n.stride[1] + left + right + n.KW, n.OC


TRANSPOSE_CONV2D = Operator(
    "TRANSPOSE_CONV2D",
    "transpose_convolution",
    _conv_inputs("N,IH,IW,IC", "OC,KH,KW,IC"),
    [Operand("output", "out_t", "N,OH,OW,OC")],
    CONV_ROWS,
    [_list("out_pad", 4, 0), _list("stride", 2, 1), ACC_TYPE, LOCAL_BOUND],
    shape=_transposed_shape,
    error_if=[
        INPUT_ZERO_POINT,
        WEIGHT_ZERO_POINT,
        _bias_fits(lambda n: n.OC),
        Rule(
            "out_pad_exceeds_kernel",
            "out_pad must crop less than the kernel's size from each side",
            when=lambda n: min(n.out_pad[:2]) <= -n.KH or min(n.out_pad[2:]) <= -n.KW,
            found="out_pad is {n.out_pad} and the kernel is {n.KH}x{n.KW}",
            provoke=lambda n: _each(n, "out_pad", lambda index: -n.weight.shape[1 + index // 2]),
        ),
        STRIDE_BELOW_ONE,
    ],
    limits=[
        Limit("KH", "MAX_KERNEL", lambda n: [n.KH]),
        Limit("KW", "MAX_KERNEL", lambda n: [n.KW]),
        Limit("pad", "MAX_KERNEL", lambda n: n.out_pad),
        STRIDE_LIMIT,
    ],
)

_POOL = _Window(lambda n: n.kernel)
_POOL_ATTRS = [Attribute("kernel", tuple, length=2), _list("stride", 2, 1), _list("pad", 4, 0)]
_POOL_LIMITS = [Limit("kernel", "MAX_KERNEL", lambda n: n.kernel), STRIDE_LIMIT, PAD_LIMIT]
_POOL_RULES = [
    _at_least("kernel_below_one", "kernel", 1),
    STRIDE_BELOW_ONE,
    PAD_NEGATIVE,
    Rule(
        "pad_exceeds_kernel",
        "padding must be smaller than the kernel",
        when=lambda n: max(n.pad[:2]) >= n.kernel[0] or max(n.pad[2:]) >= n.kernel[1],
        found="pad is {n.pad} and kernel is {n.kernel}",
        provoke=lambda n: _each(n, "pad", lambda index: n.kernel[index // 2]),
    ),
    *_POOL.rules,
]

_POOLS = [
    Operator(
        "AVG_POOL2D",
        "pool",
        [Operand("input", T, "N,IH,IW,C"), zero_point("input_zp", T), zero_point("output_zp", T)],
        [Operand("output", T, "N,OH,OW,C")],
        rows(
            "in_out_t acc_t",
            {
                "INT": "i8 i32",
                "INT16": "i16 i32",
                "FP": "fp16 fp16, fp16 fp32, fp32 fp32",
                "BF16": "bf16 fp32",
                "FP8E4M3": "fp8e4m3 fp16",
                "FP8E5M2": "fp8e5m2 fp16",
            },
        ),
        [*_POOL_ATTRS, ACC_TYPE],
        shape=lambda n: _POOL.output(n, n.C),
        error_if=[INPUT_ZERO_POINT, OUTPUT_ZERO_POINT, *_POOL_RULES],
        limits=_POOL_LIMITS,
    ),
    Operator(
        "MAX_POOL2D",
        "pool",
        [Operand("input", T, "N,IH,IW,C")],
        [Operand("output", T, "N,OH,OW,C")],
        rows(T, {"INT": "i8", "INT16": "i16"} | FLOATS | FP8S),
        [*_POOL_ATTRS, NAN_MODE],
        shape=lambda n: _POOL.output(n, n.C),
        error_if=_POOL_RULES,
        limits=_POOL_LIMITS,
    ),
]
CONV2D = _convolution("CONV2D", "N,IH,IW,IC", "OC,KH,KW,IC", "N,OH,OW,OC", lambda n: n.OC)

OPERATORS = [
    *_POOLS,
    *(variant(pool, f"{pool.name}_ADAPTIVE", pool.inputs, {}) for pool in _POOLS),
    CONV2D,
    _convolution("CONV3D", "N,ID,IH,IW,IC", "OC,KD,KH,KW,IC", "N,OD,OH,OW,OC", lambda n: n.OC),
    _convolution("DEPTHWISE_CONV2D", "N,IH,IW,C", "KH,KW,C,M", "N,OH,OW,C*M", lambda n: n.C * n.M),
    TRANSPOSE_CONV2D,
]
