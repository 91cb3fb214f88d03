"""One function for each operator. `python -m tosa_jit.ops.generate` writes this file; do not edit it."""

from collections.abc import Sequence

from numpy.typing import ArrayLike

from tosa_jit.dtypes import Array, DType
from tosa_jit.ir import Graph
from tosa_jit.ops.calls import call

__all__ = [
    "abs", "add", "add_shape", "argmax", "argmin", "arithmetic_right_shift", "assert_equal_shape", "avg_pool2d",
    "avg_pool2d_adaptive", "bitwise_and", "bitwise_not", "bitwise_or", "bitwise_xor", "cast", "cast_from_block_scaled",
    "cast_to_block_scaled", "ceil", "clamp", "clz", "concat", "concat_shape", "cond_if", "conv2d",
    "conv2d_block_scaled", "conv3d", "cos", "depthwise_conv2d", "dim", "div_ceil_shape", "div_floor_shape", "equal",
    "erf", "exp", "exp2_shape", "fft2d", "floor", "gather", "greater", "greater_equal", "identity", "intdiv", "log",
    "log2_ceil_shape", "log2_floor_shape", "logical_and", "logical_left_shift", "logical_not", "logical_or",
    "logical_right_shift", "logical_xor", "matmul", "matmul_t", "matmul_t_block_scaled", "maximum", "max_pool2d",
    "max_pool2d_adaptive", "max_shape", "minimum", "min_shape", "mod_shape", "mul", "mul_shape", "negate", "pad", "pow",
    "reciprocal", "reduce_all", "reduce_any", "reduce_max", "reduce_min", "reduce_product", "reduce_sum", "rescale",
    "reshape", "reshape_block_scaled", "resize", "reverse", "rfft2d", "row_gather", "row_gather_block_scaled", "rsqrt",
    "scatter", "select", "sigmoid", "sin", "slice", "slice_shape", "sub", "sub_shape", "table", "tanh", "tile",
    "transpose", "transpose_conv2d", "while_loop",
]


def abs(input1: ArrayLike) -> Array:
    """TOSA's ABS.

    Args:
        input1: in_out_t

    Returns:
        output: in_out_t

    Types:
        in_out_t: i32, fp16, fp32, bf16
    """
    return call("ABS", [input1], {})


def add(input1: ArrayLike, input2: ArrayLike) -> Array:
    """TOSA's ADD.

    Args:
        input1: in_out_t
        input2: in_out_t

    Returns:
        output: in_out_t

    Types:
        in_out_t: i32, fp16, fp32, bf16

    Rules:
        rank_mismatch: they must have the same rank
        broadcast_mismatch: sizes on the same axis must be equal or 1
    """
    return call("ADD", [input1, input2], {})


def add_shape(input1: ArrayLike, input2: ArrayLike) -> Array:
    """TOSA's ADD_SHAPE, from the 1.1 draft.

    Args:
        input1: shape [L]
        input2: shape [L]

    Returns:
        output: shape [length]

    Rules:
        result_overflows: every result must fit int64
    """
    return call("ADD_SHAPE", [input1, input2], {})


def argmax(input: ArrayLike, *, axis: int, nan_mode: str = "PROPAGATE", dtype: DType | None = None) -> Array:
    """TOSA's ARGMAX.

    Args:
        input: in_t
        axis: int
        nan_mode: PROPAGATE or IGNORE
        dtype: the type of the result, where the inputs leave a choice

    Returns:
        output: out_t

    Types:
        in_t: i8, i16, fp16, fp32, bf16, fp8e4m3, fp8e5m2
        out_t: i32

    Rules:
        axis_out_of_range: axis must be at least 0 and less than the rank
    """
    return call("ARGMAX", [input], {"axis": axis, "nan_mode": nan_mode, "dtype": dtype})


def argmin(input: ArrayLike, *, axis: int, nan_mode: str = "PROPAGATE", dtype: DType | None = None) -> Array:
    """TOSA's ARGMIN, from the 1.1 draft.

    Args:
        input: in_t
        axis: int
        nan_mode: PROPAGATE or IGNORE
        dtype: the type of the result, where the inputs leave a choice

    Returns:
        output: out_t

    Types:
        in_t: i8, i16, fp32, fp16, bf16, fp8e4m3, fp8e5m2, i32, i64
        out_t: i32, i64

    Rules:
        axis_out_of_range: axis must be at least 0 and less than the rank
    """
    return call("ARGMIN", [input], {"axis": axis, "nan_mode": nan_mode, "dtype": dtype})


def arithmetic_right_shift(input1: ArrayLike, input2: ArrayLike, *, round: bool = False) -> Array:
    """TOSA's ARITHMETIC_RIGHT_SHIFT.

    Args:
        input1: in_out_t
        input2: in_out_t
        round: bool

    Returns:
        output: in_out_t

    Types:
        in_out_t: i8, i16, i32

    Rules:
        rank_mismatch: they must have the same rank
        broadcast_mismatch: sizes on the same axis must be equal or 1
    """
    return call("ARITHMETIC_RIGHT_SHIFT", [input1, input2], {"round": round})


def assert_equal_shape(input1: ArrayLike, input2: ArrayLike, *, allow_broadcast: bool = False) -> None:
    """TOSA's ASSERT_EQUAL_SHAPE, from the 1.1 draft.

    Args:
        input1: shape [L]
        input2: shape [L]
        allow_broadcast: bool

    Rules:
        shapes_differ: their elements must be equal, or with allow_broadcast 1
    """
    call("ASSERT_EQUAL_SHAPE", [input1, input2], {"allow_broadcast": allow_broadcast})


def avg_pool2d(
    input: ArrayLike,
    input_zp: ArrayLike = 0,
    output_zp: ArrayLike = 0,
    *,
    kernel: Sequence[int],
    stride: Sequence[int] = (1, 1),
    pad: Sequence[int] = (0, 0, 0, 0),
    acc_type: DType | None = None,
) -> Array:
    """TOSA's AVG_POOL2D.

    Args:
        input: in_out_t [N, IH, IW, C]
        input_zp: in_out_t [1]
        output_zp: in_out_t [1]
        kernel: 2 integers
        stride: 2 integers
        pad: 4 integers
        acc_type: acc_t, by default the first that fits the operands

    Returns:
        output: in_out_t [N, OH, OW, C]

    Types:
        in_out_t: i8, i16, fp16, fp32, bf16, fp8e4m3, fp8e5m2
        acc_t: i32, fp16, fp32

    Rules:
        input_zero_point: only int8 may have a zero point other than 0
        output_zero_point: only int8 may have a zero point other than 0
        kernel_below_one: every element of kernel must be at least 1
        stride_below_one: every element of stride must be at least 1
        pad_negative: every element of pad must be at least 0
        pad_exceeds_kernel: padding must be smaller than the kernel
        window_exceeds_input: the window must fit the padded input
        stride_not_exact: the stride must divide the distance that the window travels
    """
    return call("AVG_POOL2D", [input, input_zp, output_zp], {"kernel": kernel, "stride": stride, "pad": pad, "acc_type":
        acc_type})


def avg_pool2d_adaptive(
    input: ArrayLike,
    input_zp: ArrayLike = 0,
    output_zp: ArrayLike = 0,
    kernel: ArrayLike | None = None,
    stride: ArrayLike | None = None,
    pad: ArrayLike | None = None,
    *,
    acc_type: DType | None = None,
) -> Array:
    """TOSA's AVG_POOL2D_ADAPTIVE, from the 1.1 draft.

    Args:
        input: in_out_t [N, IH, IW, C]
        input_zp: in_out_t [1]
        output_zp: in_out_t [1]
        kernel: shape [2]
        stride: shape [2]
        pad: shape [4]
        acc_type: acc_t, by default the first that fits the operands

    Returns:
        output: in_out_t [N, OH, OW, C]

    Types:
        in_out_t: i8, i16, fp32, fp16, bf16, fp8e4m3, fp8e5m2
        acc_t: i32, fp32, fp16

    Rules:
        input_zero_point: only int8 may have a zero point other than 0
        output_zero_point: only int8 may have a zero point other than 0
        kernel_below_one: every element of kernel must be at least 1
        stride_below_one: every element of stride must be at least 1
        pad_negative: every element of pad must be at least 0
        pad_exceeds_kernel: padding must be smaller than the kernel
        window_exceeds_input: the window must fit the padded input
        stride_not_exact: the stride must divide the distance that the window travels
    """
    return call("AVG_POOL2D_ADAPTIVE", [input, input_zp, output_zp, kernel, stride, pad], {"acc_type": acc_type})


def bitwise_and(input1: ArrayLike, input2: ArrayLike) -> Array:
    """TOSA's BITWISE_AND.

    Args:
        input1: in_out_t
        input2: in_out_t

    Returns:
        output: in_out_t

    Types:
        in_out_t: i8, i16, i32

    Rules:
        rank_mismatch: they must have the same rank
        broadcast_mismatch: sizes on the same axis must be equal or 1
    """
    return call("BITWISE_AND", [input1, input2], {})


def bitwise_not(input1: ArrayLike) -> Array:
    """TOSA's BITWISE_NOT.

    Args:
        input1: in_out_t

    Returns:
        output: in_out_t

    Types:
        in_out_t: i8, i16, i32
    """
    return call("BITWISE_NOT", [input1], {})


def bitwise_or(input1: ArrayLike, input2: ArrayLike) -> Array:
    """TOSA's BITWISE_OR.

    Args:
        input1: in_out_t
        input2: in_out_t

    Returns:
        output: in_out_t

    Types:
        in_out_t: i8, i16, i32

    Rules:
        rank_mismatch: they must have the same rank
        broadcast_mismatch: sizes on the same axis must be equal or 1
    """
    return call("BITWISE_OR", [input1, input2], {})


def bitwise_xor(input1: ArrayLike, input2: ArrayLike) -> Array:
    """TOSA's BITWISE_XOR.

    Args:
        input1: in_out_t
        input2: in_out_t

    Returns:
        output: in_out_t

    Types:
        in_out_t: i8, i16, i32

    Rules:
        rank_mismatch: they must have the same rank
        broadcast_mismatch: sizes on the same axis must be equal or 1
    """
    return call("BITWISE_XOR", [input1, input2], {})


def cast(input: ArrayLike, *, input_unsigned: bool = False, dtype: DType | None = None) -> Array:
    """TOSA's CAST.

    Args:
        input: in_t
        input_unsigned: bool
        dtype: the type of the result, where the inputs leave a choice

    Returns:
        output: out_t

    Types:
        in_t: bool, i8, i16, i32, fp16, fp32, bf16, fp8e4m3, fp8e5m2
        out_t: i8, i16, i32, bool, fp16, fp32, bf16, fp8e4m3, fp8e5m2

    Rules:
        unsigned_not_integer: only an integer can be read as unsigned
    """
    return call("CAST", [input], {"input_unsigned": input_unsigned, "dtype": dtype})


def cast_from_block_scaled(
    input_data: ArrayLike,
    input_scale: ArrayLike,
    *,
    block_size: str = "BLOCK_SIZE_32",
    dtype: DType | None = None,
) -> Array:
    """TOSA's CAST_FROM_BLOCK_SCALED, from the 1.1 draft.

    Args:
        input_data: in_t
        input_scale: scale_t
        block_size: BLOCK_SIZE_32 or BLOCK_SIZE_1
        dtype: the type of the result, where the inputs leave a choice

    Returns:
        output_data: out_t

    Types:
        in_t: fp4e2m1, fp6e2m3, fp6e3m2, fp8e4m3, fp8e5m2, mxint8
        scale_t: fp8ue8m0
        out_t: fp32, bf16

    Rules:
        block_size_mismatch: block_size must be BLOCK_SIZE_32 with scales and BLOCK_SIZE_1 without
        block_incomplete: the last size of data with scales must be a multiple of 32
        scale_shape_mismatch: there must be one scale for each 32 values along the last axis
    """
    return call("CAST_FROM_BLOCK_SCALED", [input_data, input_scale], {"block_size": block_size, "dtype": dtype})


def cast_to_block_scaled(
    input_data: ArrayLike,
    *,
    block_size: str = "BLOCK_SIZE_32",
    dtype: DType | None = None,
) -> tuple[Array, Array]:
    """TOSA's CAST_TO_BLOCK_SCALED, from the 1.1 draft.

    Args:
        input_data: in_t
        block_size: BLOCK_SIZE_32 or BLOCK_SIZE_1
        dtype: the type of the result, where the inputs leave a choice

    Returns:
        output_data: out_t
        output_scale: scale_t

    Types:
        in_t: fp32, bf16
        out_t: fp4e2m1, fp6e2m3, fp6e3m2, fp8e4m3, fp8e5m2, mxint8
        scale_t: fp8ue8m0

    Rules:
        block_size_mismatch: block_size must be BLOCK_SIZE_32 with scales and BLOCK_SIZE_1 without
        block_incomplete: the last size of data with scales must be a multiple of 32
    """
    return call("CAST_TO_BLOCK_SCALED", [input_data], {"block_size": block_size, "dtype": dtype})


def ceil(input1: ArrayLike) -> Array:
    """TOSA's CEIL.

    Args:
        input1: in_out_t

    Returns:
        output: in_out_t

    Types:
        in_out_t: fp16, fp32, bf16
    """
    return call("CEIL", [input1], {})


def clamp(input: ArrayLike, *, min_val: float, max_val: float, nan_mode: str = "PROPAGATE") -> Array:
    """TOSA's CLAMP.

    Args:
        input: in_out_t
        min_val: a number of the input's type
        max_val: a number of the input's type
        nan_mode: PROPAGATE or IGNORE

    Returns:
        output: in_out_t

    Types:
        in_out_t: i8, i16, fp16, fp32, bf16

    Rules:
        bound_outside_type: both must be values of the input's type
        bound_is_nan: neither may be NaN
        max_below_min: max_val must be at least min_val
    """
    return call("CLAMP", [input], {"min_val": min_val, "max_val": max_val, "nan_mode": nan_mode})


def clz(input1: ArrayLike) -> Array:
    """TOSA's CLZ.

    Args:
        input1: in_out_t

    Returns:
        output: in_out_t

    Types:
        in_out_t: i32
    """
    return call("CLZ", [input1], {})


def concat(*input1: ArrayLike, axis: int) -> Array:
    """TOSA's CONCAT.

    Args:
        input1: several of in_out_t
        axis: int

    Returns:
        output: in_out_t

    Types:
        in_out_t: bool, i8, i32, i16, fp16, fp32, bf16, fp8e4m3, fp8e5m2

    Rules:
        input_list_empty: there must be at least one
        axis_out_of_range: axis must be at least 0 and less than the rank
        rank_mismatch: they must have the same rank
        concat_size_mismatch: they must agree on every other axis
    """
    return call("CONCAT", [*input1], {"axis": axis})


def concat_shape(*input: ArrayLike) -> Array:
    """TOSA's CONCAT_SHAPE, from the 1.1 draft.

    Args:
        input: several of shape

    Returns:
        output: shape [length]

    Rules:
        input_list_empty: there must be at least one, and none may be empty
    """
    return call("CONCAT_SHAPE", [*input], {})


def cond_if(condition: ArrayLike, *input_list: ArrayLike, then_graph: Graph, else_graph: Graph) -> tuple[Array, ...]:
    """TOSA's COND_IF.

    Args:
        condition: bool
        input_list: several of any type
        then_graph: Graph
        else_graph: Graph

    Returns:
        output_list: several of any type

    Rules:
        condition_not_scalar: a condition must have one element
        then_graph_inputs_mismatch: the inputs of then_graph must have the types and shapes of input_list
        else_graph_inputs_mismatch: the inputs of else_graph must have the types and shapes of input_list
        then_graph_outputs_mismatch: the outputs of then_graph must have the types and shapes of output_list
        else_graph_outputs_mismatch: the outputs of else_graph must have the types and shapes of output_list
    """
    return call("COND_IF", [condition, *input_list], {"then_graph": then_graph, "else_graph": else_graph})


def conv2d(
    input: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike = 0,
    input_zp: ArrayLike = 0,
    weight_zp: ArrayLike = 0,
    *,
    pad: Sequence[int] = (0, 0, 0, 0),
    stride: Sequence[int] = (1, 1),
    dilation: Sequence[int] = (1, 1),
    acc_type: DType | None = None,
    local_bound: bool = False,
    dtype: DType | None = None,
) -> Array:
    """TOSA's CONV2D.

    Args:
        input: in_t [N, IH, IW, IC]
        weight: weight_t [OC, KH, KW, IC]
        bias: out_t [BC]
        input_zp: in_t [1]
        weight_zp: weight_t [1]
        pad: 4 integers
        stride: 2 integers
        dilation: 2 integers
        acc_type: acc_t, by default the first that fits the operands
        local_bound: bool
        dtype: the type of the result, where the inputs leave a choice

    Returns:
        output: out_t [N, OH, OW, OC]

    Types:
        in_t: i8, i16, fp16, fp32, bf16, fp8e4m3, fp8e5m2
        weight_t: i8, i4, fp16, fp32, bf16, fp8e4m3, fp8e5m2
        out_t: i32, i48, fp16, fp32, bf16
        acc_t: i32, i48, fp16, fp32

    Rules:
        input_zero_point: only int8 may have a zero point other than 0
        weight_zero_point: only int8 may have a zero point other than 0
        bias_size_mismatch: bias must have one element, or one for each output channel
        pad_negative: every element of pad must be at least 0
        stride_below_one: every element of stride must be at least 1
        dilation_below_one: every element of dilation must be at least 1
        window_exceeds_input: the window must fit the padded input
        stride_not_exact: the stride must divide the distance that the window travels
    """
    return call("CONV2D", [input, weight, bias, input_zp, weight_zp], {"pad": pad, "stride": stride, "dilation":
        dilation, "acc_type": acc_type, "local_bound": local_bound, "dtype": dtype})


def conv2d_block_scaled(
    input_data: ArrayLike,
    input_scale: ArrayLike,
    weight_data: ArrayLike,
    weight_scale: ArrayLike,
    bias: ArrayLike = 0,
    pad: ArrayLike | None = None,
    stride: ArrayLike | None = None,
    dilation: ArrayLike | None = None,
    *,
    block_size: str = "BLOCK_SIZE_32",
    dtype: DType | None = None,
) -> Array:
    """TOSA's CONV2D_BLOCK_SCALED, from the 1.1 draft.

    Args:
        input_data: in_t [N, IH, IW, IC]
        input_scale: scale_t
        weight_data: weight_t [OC, KH, KW, IC]
        weight_scale: scale_t
        bias: out_t [BC]
        pad: shape [4]
        stride: shape [2]
        dilation: shape [2]
        block_size: BLOCK_SIZE_32 or BLOCK_SIZE_1
        dtype: the type of the result, where the inputs leave a choice

    Returns:
        output: out_t [N, OH, OW, OC]

    Types:
        in_t: fp4e2m1, fp6e2m3, fp6e3m2, fp8e4m3, fp8e5m2
        weight_t: fp4e2m1, fp6e2m3, fp6e3m2, fp8e4m3, fp8e5m2
        scale_t: fp8ue8m0
        out_t: fp32

    Rules:
        block_size_mismatch: block_size must be BLOCK_SIZE_32 with scales and BLOCK_SIZE_1 without
        block_incomplete: the last size of data with scales must be a multiple of 32
        scale_shape_mismatch: there must be one scale for each 32 values along the last axis
        block_incomplete: the last size of data with scales must be a multiple of 32
        scale_shape_mismatch: there must be one scale for each 32 values along the last axis
        bias_size_mismatch: bias must have one element, or one for each output channel
        pad_negative: every element of pad must be at least 0
        stride_below_one: every element of stride must be at least 1
        dilation_below_one: every element of dilation must be at least 1
        window_exceeds_input: the window must fit the padded input
        stride_not_exact: the stride must divide the distance that the window travels
    """
    return call("CONV2D_BLOCK_SCALED", [input_data, input_scale, weight_data, weight_scale, bias, pad, stride,
        dilation], {"block_size": block_size, "dtype": dtype})


def conv3d(
    input: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike = 0,
    input_zp: ArrayLike = 0,
    weight_zp: ArrayLike = 0,
    *,
    pad: Sequence[int] = (0, 0, 0, 0, 0, 0),
    stride: Sequence[int] = (1, 1, 1),
    dilation: Sequence[int] = (1, 1, 1),
    acc_type: DType | None = None,
    local_bound: bool = False,
    dtype: DType | None = None,
) -> Array:
    """TOSA's CONV3D.

    Args:
        input: in_t [N, ID, IH, IW, IC]
        weight: weight_t [OC, KD, KH, KW, IC]
        bias: out_t [BC]
        input_zp: in_t [1]
        weight_zp: weight_t [1]
        pad: 6 integers
        stride: 3 integers
        dilation: 3 integers
        acc_type: acc_t, by default the first that fits the operands
        local_bound: bool
        dtype: the type of the result, where the inputs leave a choice

    Returns:
        output: out_t [N, OD, OH, OW, OC]

    Types:
        in_t: i8, i16, fp16, fp32, bf16, fp8e4m3, fp8e5m2
        weight_t: i8, i4, fp16, fp32, bf16, fp8e4m3, fp8e5m2
        out_t: i32, i48, fp16, fp32, bf16
        acc_t: i32, i48, fp16, fp32

    Rules:
        input_zero_point: only int8 may have a zero point other than 0
        weight_zero_point: only int8 may have a zero point other than 0
        bias_size_mismatch: bias must have one element, or one for each output channel
        pad_negative: every element of pad must be at least 0
        stride_below_one: every element of stride must be at least 1
        dilation_below_one: every element of dilation must be at least 1
        window_exceeds_input: the window must fit the padded input
        stride_not_exact: the stride must divide the distance that the window travels
    """
    return call("CONV3D", [input, weight, bias, input_zp, weight_zp], {"pad": pad, "stride": stride, "dilation":
        dilation, "acc_type": acc_type, "local_bound": local_bound, "dtype": dtype})


def cos(input1: ArrayLike) -> Array:
    """TOSA's COS.

    Args:
        input1: in_out_t

    Returns:
        output: in_out_t

    Types:
        in_out_t: fp16, fp32, bf16
    """
    return call("COS", [input1], {})


def depthwise_conv2d(
    input: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike = 0,
    input_zp: ArrayLike = 0,
    weight_zp: ArrayLike = 0,
    *,
    pad: Sequence[int] = (0, 0, 0, 0),
    stride: Sequence[int] = (1, 1),
    dilation: Sequence[int] = (1, 1),
    acc_type: DType | None = None,
    local_bound: bool = False,
    dtype: DType | None = None,
) -> Array:
    """TOSA's DEPTHWISE_CONV2D.

    Args:
        input: in_t [N, IH, IW, C]
        weight: weight_t [KH, KW, C, M]
        bias: out_t [BC]
        input_zp: in_t [1]
        weight_zp: weight_t [1]
        pad: 4 integers
        stride: 2 integers
        dilation: 2 integers
        acc_type: acc_t, by default the first that fits the operands
        local_bound: bool
        dtype: the type of the result, where the inputs leave a choice

    Returns:
        output: out_t [N, OH, OW, C*M]

    Types:
        in_t: i8, i16, fp16, fp32, bf16, fp8e4m3, fp8e5m2
        weight_t: i8, i4, fp16, fp32, bf16, fp8e4m3, fp8e5m2
        out_t: i32, i48, fp16, fp32, bf16
        acc_t: i32, i48, fp16, fp32

    Rules:
        input_zero_point: only int8 may have a zero point other than 0
        weight_zero_point: only int8 may have a zero point other than 0
        bias_size_mismatch: bias must have one element, or one for each output channel
        pad_negative: every element of pad must be at least 0
        stride_below_one: every element of stride must be at least 1
        dilation_below_one: every element of dilation must be at least 1
        window_exceeds_input: the window must fit the padded input
        stride_not_exact: the stride must divide the distance that the window travels
    """
    return call("DEPTHWISE_CONV2D", [input, weight, bias, input_zp, weight_zp], {"pad": pad, "stride": stride,
        "dilation": dilation, "acc_type": acc_type, "local_bound": local_bound, "dtype": dtype})


def dim(input1: ArrayLike, *, axis: int) -> Array:
    """TOSA's DIM, from the 1.1 draft.

    Args:
        input1: in_t
        axis: int

    Returns:
        output: shape [length]

    Types:
        in_t: i8, i16, i32, i64, bool, fp32, fp16, bf16, fp8e4m3, fp8e5m2, fp4e2m1, fp6e2m3, fp6e3m2, mxint8, fp8ue8m0,
            bs32_fp8ue8m0_fp4e2m1, bs32_fp8ue8m0_fp6e2m3, bs32_fp8ue8m0_fp6e3m2, bs32_fp8ue8m0_fp8e4m3,
            bs32_fp8ue8m0_fp8e5m2, bs32_fp8ue8m0_mxint8

    Rules:
        axis_out_of_range: axis must be at least 0 and less than the rank
    """
    return call("DIM", [input1], {"axis": axis})


def div_ceil_shape(input1: ArrayLike, input2: ArrayLike) -> Array:
    """TOSA's DIV_CEIL_SHAPE, from the 1.1 draft.

    Args:
        input1: shape [L]
        input2: shape [L]

    Returns:
        output: shape [length]

    Rules:
        division_by_zero: no element of input2 may be 0
        result_overflows: every result must fit int64
    """
    return call("DIV_CEIL_SHAPE", [input1, input2], {})


def div_floor_shape(input1: ArrayLike, input2: ArrayLike) -> Array:
    """TOSA's DIV_FLOOR_SHAPE, from the 1.1 draft.

    Args:
        input1: shape [L]
        input2: shape [L]

    Returns:
        output: shape [length]

    Rules:
        division_by_zero: no element of input2 may be 0
        result_overflows: every result must fit int64
    """
    return call("DIV_FLOOR_SHAPE", [input1, input2], {})


def equal(input1: ArrayLike, input2: ArrayLike, *, dtype: DType | None = None) -> Array:
    """TOSA's EQUAL.

    Args:
        input1: in_t
        input2: in_t
        dtype: the type of the result, where the inputs leave a choice

    Returns:
        output: out_t

    Types:
        in_t: i32, fp16, fp32, bf16
        out_t: bool

    Rules:
        rank_mismatch: they must have the same rank
        broadcast_mismatch: sizes on the same axis must be equal or 1
    """
    return call("EQUAL", [input1, input2], {"dtype": dtype})


def erf(input: ArrayLike) -> Array:
    """TOSA's ERF.

    Args:
        input: in_out_t

    Returns:
        output: in_out_t

    Types:
        in_out_t: fp16, fp32, bf16
    """
    return call("ERF", [input], {})


def exp(input1: ArrayLike) -> Array:
    """TOSA's EXP.

    Args:
        input1: in_out_t

    Returns:
        output: in_out_t

    Types:
        in_out_t: fp16, fp32, bf16
    """
    return call("EXP", [input1], {})


def exp2_shape(input: ArrayLike) -> Array:
    """TOSA's EXP2_SHAPE, from the 1.1 draft.

    Args:
        input: shape [L]

    Returns:
        output: shape [length]

    Rules:
        shape_domain: every element of input must be 0 to 62
    """
    return call("EXP2_SHAPE", [input], {})


def fft2d(
    input_real: ArrayLike,
    input_imag: ArrayLike,
    *,
    inverse: bool = False,
    local_bound: bool = False,
) -> tuple[Array, Array]:
    """TOSA's FFT2D.

    Args:
        input_real: in_out_t [N, H, W]
        input_imag: in_out_t [N, H, W]
        inverse: bool
        local_bound: bool

    Returns:
        output_real: in_out_t [N, H, W]
        output_imag: in_out_t [N, H, W]

    Types:
        in_out_t: fp32

    Rules:
        size_not_power_of_two: height and width must be powers of two
    """
    return call("FFT2D", [input_real, input_imag], {"inverse": inverse, "local_bound": local_bound})


def floor(input1: ArrayLike) -> Array:
    """TOSA's FLOOR.

    Args:
        input1: in_out_t

    Returns:
        output: in_out_t

    Types:
        in_out_t: fp16, fp32, bf16
    """
    return call("FLOOR", [input1], {})


def gather(values: ArrayLike, indices: ArrayLike) -> Array:
    """TOSA's GATHER.

    Args:
        values: in_out_t [N, K, C]
        indices: index_t [N, W]

    Returns:
        output: in_out_t [N, W, C]

    Types:
        in_out_t: i8, i16, i32, fp16, fp32, bf16, fp8e4m3, fp8e5m2
        index_t: i32
    """
    return call("GATHER", [values, indices], {})


def greater(input1: ArrayLike, input2: ArrayLike, *, dtype: DType | None = None) -> Array:
    """TOSA's GREATER.

    Args:
        input1: in_t
        input2: in_t
        dtype: the type of the result, where the inputs leave a choice

    Returns:
        output: out_t

    Types:
        in_t: i32, fp16, fp32, bf16
        out_t: bool

    Rules:
        rank_mismatch: they must have the same rank
        broadcast_mismatch: sizes on the same axis must be equal or 1
    """
    return call("GREATER", [input1, input2], {"dtype": dtype})


def greater_equal(input1: ArrayLike, input2: ArrayLike, *, dtype: DType | None = None) -> Array:
    """TOSA's GREATER_EQUAL.

    Args:
        input1: in_t
        input2: in_t
        dtype: the type of the result, where the inputs leave a choice

    Returns:
        output: out_t

    Types:
        in_t: i32, fp16, fp32, bf16
        out_t: bool

    Rules:
        rank_mismatch: they must have the same rank
        broadcast_mismatch: sizes on the same axis must be equal or 1
    """
    return call("GREATER_EQUAL", [input1, input2], {"dtype": dtype})


def identity(input1: ArrayLike) -> Array:
    """TOSA's IDENTITY.

    Args:
        input1: in_out_t

    Returns:
        output: in_out_t

    Types:
        in_out_t: bool, i8, i16, i32, i4, i48, fp16, fp32, bf16, fp8e4m3, fp8e5m2
    """
    return call("IDENTITY", [input1], {})


def intdiv(input1: ArrayLike, input2: ArrayLike) -> Array:
    """TOSA's INTDIV.

    Args:
        input1: in_out_t
        input2: in_out_t

    Returns:
        output: in_out_t

    Types:
        in_out_t: i32

    Rules:
        rank_mismatch: they must have the same rank
        broadcast_mismatch: sizes on the same axis must be equal or 1
    """
    return call("INTDIV", [input1, input2], {})


def log(input1: ArrayLike) -> Array:
    """TOSA's LOG.

    Args:
        input1: in_out_t

    Returns:
        output: in_out_t

    Types:
        in_out_t: fp16, fp32, bf16
    """
    return call("LOG", [input1], {})


def log2_ceil_shape(input: ArrayLike) -> Array:
    """TOSA's LOG2_CEIL_SHAPE, from the 1.1 draft.

    Args:
        input: shape [L]

    Returns:
        output: shape [length]

    Rules:
        shape_domain: every element of input must be at least 1
    """
    return call("LOG2_CEIL_SHAPE", [input], {})


def log2_floor_shape(input: ArrayLike) -> Array:
    """TOSA's LOG2_FLOOR_SHAPE, from the 1.1 draft.

    Args:
        input: shape [L]

    Returns:
        output: shape [length]

    Rules:
        shape_domain: every element of input must be at least 1
    """
    return call("LOG2_FLOOR_SHAPE", [input], {})


def logical_and(input1: ArrayLike, input2: ArrayLike) -> Array:
    """TOSA's LOGICAL_AND.

    Args:
        input1: in_out_t
        input2: in_out_t

    Returns:
        output: in_out_t

    Types:
        in_out_t: bool

    Rules:
        rank_mismatch: they must have the same rank
        broadcast_mismatch: sizes on the same axis must be equal or 1
    """
    return call("LOGICAL_AND", [input1, input2], {})


def logical_left_shift(input1: ArrayLike, input2: ArrayLike) -> Array:
    """TOSA's LOGICAL_LEFT_SHIFT.

    Args:
        input1: in_out_t
        input2: in_out_t

    Returns:
        output: in_out_t

    Types:
        in_out_t: i8, i16, i32

    Rules:
        rank_mismatch: they must have the same rank
        broadcast_mismatch: sizes on the same axis must be equal or 1
    """
    return call("LOGICAL_LEFT_SHIFT", [input1, input2], {})


def logical_not(input1: ArrayLike) -> Array:
    """TOSA's LOGICAL_NOT.

    Args:
        input1: in_out_t

    Returns:
        output: in_out_t

    Types:
        in_out_t: bool
    """
    return call("LOGICAL_NOT", [input1], {})


def logical_or(input1: ArrayLike, input2: ArrayLike) -> Array:
    """TOSA's LOGICAL_OR.

    Args:
        input1: in_out_t
        input2: in_out_t

    Returns:
        output: in_out_t

    Types:
        in_out_t: bool

    Rules:
        rank_mismatch: they must have the same rank
        broadcast_mismatch: sizes on the same axis must be equal or 1
    """
    return call("LOGICAL_OR", [input1, input2], {})


def logical_right_shift(input1: ArrayLike, input2: ArrayLike) -> Array:
    """TOSA's LOGICAL_RIGHT_SHIFT.

    Args:
        input1: in_out_t
        input2: in_out_t

    Returns:
        output: in_out_t

    Types:
        in_out_t: i8, i16, i32

    Rules:
        rank_mismatch: they must have the same rank
        broadcast_mismatch: sizes on the same axis must be equal or 1
    """
    return call("LOGICAL_RIGHT_SHIFT", [input1, input2], {})


def logical_xor(input1: ArrayLike, input2: ArrayLike) -> Array:
    """TOSA's LOGICAL_XOR.

    Args:
        input1: in_out_t
        input2: in_out_t

    Returns:
        output: in_out_t

    Types:
        in_out_t: bool

    Rules:
        rank_mismatch: they must have the same rank
        broadcast_mismatch: sizes on the same axis must be equal or 1
    """
    return call("LOGICAL_XOR", [input1, input2], {})


def matmul(
    A: ArrayLike,
    B: ArrayLike,
    A_zp: ArrayLike = 0,
    B_zp: ArrayLike = 0,
    *,
    dtype: DType | None = None,
) -> Array:
    """TOSA's MATMUL.

    Args:
        A: in_t [N, H, C]
        B: B_t [N, C, W]
        A_zp: in_t [1]
        B_zp: B_t [1]
        dtype: the type of the result, where the inputs leave a choice

    Returns:
        output: out_t [N, H, W]

    Types:
        in_t: i8, i16, fp16, fp32, bf16, fp8e4m3, fp8e5m2
        B_t: i8, i16, fp16, fp32, bf16, fp8e4m3, fp8e5m2
        out_t: i32, i48, fp16, fp32

    Rules:
        input_zero_point: only int8 may have a zero point other than 0
        weight_zero_point: only int8 may have a zero point other than 0
    """
    return call("MATMUL", [A, B, A_zp, B_zp], {"dtype": dtype})


def matmul_t(
    A: ArrayLike,
    B: ArrayLike,
    A_zp: ArrayLike = 0,
    B_zp: ArrayLike = 0,
    *,
    dtype: DType | None = None,
) -> Array:
    """TOSA's MATMUL_T, from the 1.1 draft.

    Args:
        A: in_t
        B: B_t
        A_zp: in_t [1]
        B_zp: B_t [1]
        dtype: the type of the result, where the inputs leave a choice

    Returns:
        output: out_t

    Types:
        in_t: i8, i16, fp16, fp32, bf16, fp8e4m3, fp8e5m2, bs32_fp8ue8m0_fp4e2m1, bs32_fp8ue8m0_fp6e2m3,
            bs32_fp8ue8m0_fp6e3m2, bs32_fp8ue8m0_fp8e4m3, bs32_fp8ue8m0_fp8e5m2, bs32_fp8ue8m0_mxint8
        B_t: i8, i16, fp16, fp32, bf16, fp8e4m3, fp8e5m2, bs32_fp8ue8m0_fp4e2m1, bs32_fp8ue8m0_fp6e2m3,
            bs32_fp8ue8m0_fp6e3m2, bs32_fp8ue8m0_fp8e4m3, bs32_fp8ue8m0_fp8e5m2, bs32_fp8ue8m0_mxint8
        out_t: i32, i48, fp16, fp32, bf16

    Rules:
        input_zero_point: only int8 may have a zero point other than 0
        weight_zero_point: only int8 may have a zero point other than 0
        depth_mismatch: the axes that are summed over must have the same size
        broadcast_mismatch: sizes before the last two axes must be equal or 1
    """
    return call("MATMUL_T", [A, B, A_zp, B_zp], {"dtype": dtype})


def matmul_t_block_scaled(
    A_data: ArrayLike,
    A_scale: ArrayLike,
    B_data: ArrayLike,
    B_scale: ArrayLike,
    *,
    block_size: str = "BLOCK_SIZE_32",
    dtype: DType | None = None,
) -> Array:
    """TOSA's MATMUL_T_BLOCK_SCALED, from the 1.1 draft.

    Args:
        A_data: in_t [N, H, C]
        A_scale: scale_t
        B_data: B_t [D, W, C]
        B_scale: scale_t
        block_size: BLOCK_SIZE_32 or BLOCK_SIZE_1
        dtype: the type of the result, where the inputs leave a choice

    Returns:
        output_data: out_t [N, H, W]

    Types:
        in_t: fp4e2m1, fp6e2m3, fp6e3m2, fp8e4m3, fp8e5m2, mxint8
        B_t: fp4e2m1, fp6e2m3, fp6e3m2, fp8e4m3, fp8e5m2, mxint8
        scale_t: fp8ue8m0
        out_t: fp32

    Rules:
        block_size_mismatch: block_size must be BLOCK_SIZE_32 with scales and BLOCK_SIZE_1 without
        block_incomplete: the last size of data with scales must be a multiple of 32
        scale_shape_mismatch: there must be one scale for each 32 values along the last axis
        block_incomplete: the last size of data with scales must be a multiple of 32
        scale_shape_mismatch: there must be one scale for each 32 values along the last axis
        broadcast_mismatch: B must have the batch size of A, or 1
    """
    return call("MATMUL_T_BLOCK_SCALED", [A_data, A_scale, B_data, B_scale], {"block_size": block_size, "dtype": dtype})


def maximum(input1: ArrayLike, input2: ArrayLike, *, nan_mode: str = "PROPAGATE") -> Array:
    """TOSA's MAXIMUM.

    Args:
        input1: in_out_t
        input2: in_out_t
        nan_mode: PROPAGATE or IGNORE

    Returns:
        output: in_out_t

    Types:
        in_out_t: i32, fp16, fp32, bf16

    Rules:
        rank_mismatch: they must have the same rank
        broadcast_mismatch: sizes on the same axis must be equal or 1
    """
    return call("MAXIMUM", [input1, input2], {"nan_mode": nan_mode})


def max_pool2d(
    input: ArrayLike,
    *,
    kernel: Sequence[int],
    stride: Sequence[int] = (1, 1),
    pad: Sequence[int] = (0, 0, 0, 0),
    nan_mode: str = "PROPAGATE",
) -> Array:
    """TOSA's MAX_POOL2D.

    Args:
        input: in_out_t [N, IH, IW, C]
        kernel: 2 integers
        stride: 2 integers
        pad: 4 integers
        nan_mode: PROPAGATE or IGNORE

    Returns:
        output: in_out_t [N, OH, OW, C]

    Types:
        in_out_t: i8, i16, fp16, fp32, bf16, fp8e4m3, fp8e5m2

    Rules:
        kernel_below_one: every element of kernel must be at least 1
        stride_below_one: every element of stride must be at least 1
        pad_negative: every element of pad must be at least 0
        pad_exceeds_kernel: padding must be smaller than the kernel
        window_exceeds_input: the window must fit the padded input
        stride_not_exact: the stride must divide the distance that the window travels
    """
    return call("MAX_POOL2D", [input], {"kernel": kernel, "stride": stride, "pad": pad, "nan_mode": nan_mode})


def max_pool2d_adaptive(
    input: ArrayLike,
    kernel: ArrayLike,
    stride: ArrayLike,
    pad: ArrayLike,
    *,
    nan_mode: str = "PROPAGATE",
) -> Array:
    """TOSA's MAX_POOL2D_ADAPTIVE, from the 1.1 draft.

    Args:
        input: in_out_t [N, IH, IW, C]
        kernel: shape [2]
        stride: shape [2]
        pad: shape [4]
        nan_mode: PROPAGATE or IGNORE

    Returns:
        output: in_out_t [N, OH, OW, C]

    Types:
        in_out_t: i8, i16, fp32, fp16, bf16, fp8e4m3, fp8e5m2

    Rules:
        kernel_below_one: every element of kernel must be at least 1
        stride_below_one: every element of stride must be at least 1
        pad_negative: every element of pad must be at least 0
        pad_exceeds_kernel: padding must be smaller than the kernel
        window_exceeds_input: the window must fit the padded input
        stride_not_exact: the stride must divide the distance that the window travels
    """
    return call("MAX_POOL2D_ADAPTIVE", [input, kernel, stride, pad], {"nan_mode": nan_mode})


def max_shape(input1: ArrayLike, input2: ArrayLike) -> Array:
    """TOSA's MAX_SHAPE, from the 1.1 draft.

    Args:
        input1: shape [L]
        input2: shape [L]

    Returns:
        output: shape [length]
    """
    return call("MAX_SHAPE", [input1, input2], {})


def minimum(input1: ArrayLike, input2: ArrayLike, *, nan_mode: str = "PROPAGATE") -> Array:
    """TOSA's MINIMUM.

    Args:
        input1: in_out_t
        input2: in_out_t
        nan_mode: PROPAGATE or IGNORE

    Returns:
        output: in_out_t

    Types:
        in_out_t: i32, fp16, fp32, bf16

    Rules:
        rank_mismatch: they must have the same rank
        broadcast_mismatch: sizes on the same axis must be equal or 1
    """
    return call("MINIMUM", [input1, input2], {"nan_mode": nan_mode})


def min_shape(input1: ArrayLike, input2: ArrayLike) -> Array:
    """TOSA's MIN_SHAPE, from the 1.1 draft.

    Args:
        input1: shape [L]
        input2: shape [L]

    Returns:
        output: shape [length]
    """
    return call("MIN_SHAPE", [input1, input2], {})


def mod_shape(input1: ArrayLike, input2: ArrayLike) -> Array:
    """TOSA's MOD_SHAPE, from the 1.1 draft.

    Args:
        input1: shape [L]
        input2: shape [L]

    Returns:
        output: shape [length]

    Rules:
        division_by_zero: no element of input2 may be 0
    """
    return call("MOD_SHAPE", [input1, input2], {})


def mul(input1: ArrayLike, input2: ArrayLike, shift: ArrayLike = 0, *, dtype: DType | None = None) -> Array:
    """TOSA's MUL.

    Args:
        input1: in_t
        input2: in_t
        shift: i8 [1]
        dtype: the type of the result, where the inputs leave a choice

    Returns:
        output: out_t

    Types:
        in_t: i8, i16, i32, fp16, fp32, bf16
        out_t: i32, fp16, fp32, bf16

    Rules:
        rank_mismatch: they must have the same rank
        broadcast_mismatch: sizes on the same axis must be equal or 1
        shift_out_of_range: shift must be 0 to 63 for int32, and 0 for other types
    """
    return call("MUL", [input1, input2, shift], {"dtype": dtype})


def mul_shape(input1: ArrayLike, input2: ArrayLike) -> Array:
    """TOSA's MUL_SHAPE, from the 1.1 draft.

    Args:
        input1: shape [L]
        input2: shape [L]

    Returns:
        output: shape [length]

    Rules:
        result_overflows: every result must fit int64
    """
    return call("MUL_SHAPE", [input1, input2], {})


def negate(input1: ArrayLike, input1_zp: ArrayLike = 0, output_zp: ArrayLike = 0) -> Array:
    """TOSA's NEGATE.

    Args:
        input1: in_out_t
        input1_zp: in_out_t [1]
        output_zp: in_out_t [1]

    Returns:
        output: in_out_t

    Types:
        in_out_t: i8, i16, i32, fp16, fp32, bf16
        acc_t: i32, fp16, fp32, bf16

    Rules:
        input_zero_point: only int8 may have a zero point other than 0
        output_zero_point: only int8 may have a zero point other than 0
    """
    return call("NEGATE", [input1, input1_zp, output_zp], {})


def pad(input1: ArrayLike, padding: ArrayLike, pad_const: ArrayLike = 0) -> Array:
    """TOSA's PAD.

    Args:
        input1: in_out_t
        padding: shape [2*rank]
        pad_const: in_out_t [1]

    Returns:
        output: in_out_t

    Types:
        in_out_t: bool, i8, i16, i32, fp16, fp32, bf16, fp8e4m3, fp8e5m2

    Rules:
        padding_length_mismatch: padding must have two elements for each axis
        pad_negative: every element of padding must be at least 0
    """
    return call("PAD", [input1, padding, pad_const], {})


def pow(input1: ArrayLike, input2: ArrayLike) -> Array:
    """TOSA's POW.

    Args:
        input1: in_out_t
        input2: in_out_t

    Returns:
        output: in_out_t

    Types:
        in_out_t: fp16, fp32, bf16

    Rules:
        rank_mismatch: they must have the same rank
        broadcast_mismatch: sizes on the same axis must be equal or 1
    """
    return call("POW", [input1, input2], {})


def reciprocal(input1: ArrayLike) -> Array:
    """TOSA's RECIPROCAL.

    Args:
        input1: in_out_t

    Returns:
        output: in_out_t

    Types:
        in_out_t: fp16, fp32, bf16
    """
    return call("RECIPROCAL", [input1], {})


def reduce_all(input: ArrayLike, *, axis: int) -> Array:
    """TOSA's REDUCE_ALL.

    Args:
        input: in_out_t
        axis: int

    Returns:
        output: in_out_t

    Types:
        in_out_t: bool

    Rules:
        axis_out_of_range: axis must be at least 0 and less than the rank
    """
    return call("REDUCE_ALL", [input], {"axis": axis})


def reduce_any(input: ArrayLike, *, axis: int) -> Array:
    """TOSA's REDUCE_ANY.

    Args:
        input: in_out_t
        axis: int

    Returns:
        output: in_out_t

    Types:
        in_out_t: bool

    Rules:
        axis_out_of_range: axis must be at least 0 and less than the rank
    """
    return call("REDUCE_ANY", [input], {"axis": axis})


def reduce_max(input: ArrayLike, *, axis: int, nan_mode: str = "PROPAGATE") -> Array:
    """TOSA's REDUCE_MAX.

    Args:
        input: in_out_t
        axis: int
        nan_mode: PROPAGATE or IGNORE

    Returns:
        output: in_out_t

    Types:
        in_out_t: i8, i16, i32, fp16, fp32, bf16

    Rules:
        axis_out_of_range: axis must be at least 0 and less than the rank
    """
    return call("REDUCE_MAX", [input], {"axis": axis, "nan_mode": nan_mode})


def reduce_min(input: ArrayLike, *, axis: int, nan_mode: str = "PROPAGATE") -> Array:
    """TOSA's REDUCE_MIN.

    Args:
        input: in_out_t
        axis: int
        nan_mode: PROPAGATE or IGNORE

    Returns:
        output: in_out_t

    Types:
        in_out_t: i8, i16, i32, fp16, fp32, bf16

    Rules:
        axis_out_of_range: axis must be at least 0 and less than the rank
    """
    return call("REDUCE_MIN", [input], {"axis": axis, "nan_mode": nan_mode})


def reduce_product(input: ArrayLike, *, axis: int) -> Array:
    """TOSA's REDUCE_PRODUCT.

    Args:
        input: in_out_t
        axis: int

    Returns:
        output: in_out_t

    Types:
        in_out_t: fp16, fp32, bf16

    Rules:
        axis_out_of_range: axis must be at least 0 and less than the rank
    """
    return call("REDUCE_PRODUCT", [input], {"axis": axis})


def reduce_sum(input: ArrayLike, *, axis: int) -> Array:
    """TOSA's REDUCE_SUM.

    Args:
        input: in_out_t
        axis: int

    Returns:
        output: in_out_t

    Types:
        in_out_t: i32, fp16, fp32, bf16
        acc_t: i32, fp16, fp32

    Rules:
        axis_out_of_range: axis must be at least 0 and less than the rank
    """
    return call("REDUCE_SUM", [input], {"axis": axis})


def rescale(
    input: ArrayLike,
    multiplier: ArrayLike,
    shift: ArrayLike,
    input_zp: ArrayLike = 0,
    output_zp: ArrayLike = 0,
    *,
    scale32: bool = True,
    rounding_mode: str = "SINGLE_ROUND",
    per_channel: bool = False,
    input_unsigned: bool = False,
    output_unsigned: bool = False,
    dtype: DType | None = None,
) -> Array:
    """TOSA's RESCALE.

    Args:
        input: in_t
        multiplier: i32 or i16 [NC]
        shift: i8 [NC]
        input_zp: in_t [1]
        output_zp: out_t [1]
        scale32: bool
        rounding_mode: SINGLE_ROUND or INEXACT_ROUND or DOUBLE_ROUND
        per_channel: bool
        input_unsigned: bool
        output_unsigned: bool
        dtype: the type of the result, where the inputs leave a choice

    Returns:
        output: out_t

    Types:
        in_t: i8, i16, i32, i48
        out_t: i8, i16, i32

    Rules:
        input_zero_point: a zero point must be 0, save for 8-bit types and for 32768 with unsigned int16
        output_zero_point: a zero point must be 0, save for 8-bit types and for 32768 with unsigned int16
        scale32_with_int48: int48 takes a 16-bit multiplier
        multiplier_type_mismatch: multiplier must be int32 with scale32 and int16 without
        double_round_without_scale32: DOUBLE_ROUND needs scale32
        both_unsigned: at most one side may be unsigned
        input_unsigned_too_wide: input_unsigned needs 8- or 16-bit types on both sides
        output_unsigned_too_wide: output_unsigned needs 8- or 16-bit types on both sides
        per_channel_of_scalar: per_channel needs a rank of at least 1
        channel_count_mismatch: multiplier and shift must have one element for each channel with per_channel, and one
            without
        multiplier_negative: no multiplier may be negative
        shift_out_of_range: every shift must be 2 to 62
    """
    return call("RESCALE", [input, multiplier, shift, input_zp, output_zp], {"scale32": scale32, "rounding_mode":
        rounding_mode, "per_channel": per_channel, "input_unsigned": input_unsigned, "output_unsigned": output_unsigned,
        "dtype": dtype})


def reshape(input1: ArrayLike, shape: ArrayLike) -> Array:
    """TOSA's RESHAPE.

    Args:
        input1: in_out_t
        shape: shape [rank]

    Returns:
        output: in_out_t

    Types:
        in_out_t: bool, i8, i16, i32, fp16, fp32, bf16, fp8e4m3, fp8e5m2

    Rules:
        size_below_one: every size must be at least 1, save for one -1 that stands for the rest
        element_count_mismatch: RESHAPE must keep the number of elements
    """
    return call("RESHAPE", [input1, shape], {})


def reshape_block_scaled(
    input_data: ArrayLike,
    input_scale: ArrayLike | None = None,
    new_value_shape: ArrayLike | None = None,
    *,
    block_size: str | None = None,
) -> tuple[Array, ...]:
    """TOSA's RESHAPE_BLOCK_SCALED, from the 1.1 draft.

    Args:
        input_data: in_out_t
        input_scale: scale_t
        new_value_shape: shape [rank]
        block_size: BLOCK_SIZE_32 or BLOCK_SIZE_1

    Returns:
        output_data: in_out_t
        output_scale: scale_t

    Types:
        in_out_t: i8, i16, i32, i64, bool, fp32, fp16, bf16, fp8e4m3, fp8e5m2, fp4e2m1, fp6e2m3, fp6e3m2, mxint8
        scale_t: fp8ue8m0

    Rules:
        block_size_mismatch: block_size must be BLOCK_SIZE_32 with scales and BLOCK_SIZE_1 without
        block_incomplete: the last size of data with scales must be a multiple of 32
        scale_shape_mismatch: there must be one scale for each 32 values along the last axis
        size_below_one: every size must be at least 1, save for one -1 that stands for the rest
        element_count_mismatch: RESHAPE must keep the number of elements
        block_incomplete: the last size of data with scales must be a multiple of 32
    """
    return call("RESHAPE_BLOCK_SCALED", [input_data, input_scale, new_value_shape], {"block_size": block_size})


def resize(
    input: ArrayLike,
    scale: ArrayLike,
    offset: ArrayLike,
    border: ArrayLike,
    *,
    mode: str,
    dtype: DType | None = None,
) -> Array:
    """TOSA's RESIZE.

    Args:
        input: in_t [N, IH, IW, C]
        scale: shape [4]
        offset: shape [2]
        border: shape [2]
        mode: NEAREST or BILINEAR
        dtype: the type of the result, where the inputs leave a choice

    Returns:
        output: out_t [N, OH, OW, C]

    Types:
        in_t: i8, i16, fp16, fp32, bf16
        out_t: i32, i8, i48, i16, fp16, fp32, bf16

    Rules:
        mode_type_mismatch: integer BILINEAR widens the type and NEAREST keeps it
        block_scaled_bilinear: block-scaled data can only be resized with NEAREST
        scale_below_one: every element of scale must be at least 1
        scale_numerator_too_large: a numerator of scale must be at most 2048
        scale_denominator_too_large: a denominator of scale must be less than 16 times its numerator
        offset_out_of_range: offset must be at least -1 times the numerator and less than 16 times
        border_out_of_range: border must be at least -16 times the numerator and less than the numerator
        image_too_large: height and width of input and output must be at most 16383
        scale_not_exact: the denominator must divide (size - 1) * numerator - offset + border
    """
    return call("RESIZE", [input, scale, offset, border], {"mode": mode, "dtype": dtype})


def reverse(input1: ArrayLike, *, axis: int) -> Array:
    """TOSA's REVERSE.

    Args:
        input1: in_out_t
        axis: int

    Returns:
        output: in_out_t

    Types:
        in_out_t: bool, i8, i16, i32, fp16, fp32, bf16, fp8e4m3, fp8e5m2

    Rules:
        axis_out_of_range: axis must be at least 0 and less than the rank
    """
    return call("REVERSE", [input1], {"axis": axis})


def rfft2d(input_real: ArrayLike, *, local_bound: bool = False) -> tuple[Array, Array]:
    """TOSA's RFFT2D.

    Args:
        input_real: in_out_t [N, H, W]
        local_bound: bool

    Returns:
        output_real: in_out_t [N, H, W/2+1]
        output_imag: in_out_t [N, H, W/2+1]

    Types:
        in_out_t: fp32

    Rules:
        size_not_power_of_two: height and width must be powers of two
    """
    return call("RFFT2D", [input_real], {"local_bound": local_bound})


def row_gather(values: ArrayLike, indices: ArrayLike, row_count: ArrayLike) -> Array:
    """TOSA's ROW_GATHER, from the 1.1 draft.

    Args:
        values: in_out_t [N, K, C]
        indices: index_t [N, W]
        row_count: i32 [1]

    Returns:
        output: in_out_t [N, W*row_count, C]

    Types:
        in_out_t: i8, i16, i32, i64, bool, fp32, fp16, bf16, fp8e4m3, fp8e5m2, bs32_fp8ue8m0_fp4e2m1,
            bs32_fp8ue8m0_fp6e2m3, bs32_fp8ue8m0_fp6e3m2, bs32_fp8ue8m0_fp8e4m3, bs32_fp8ue8m0_fp8e5m2,
            bs32_fp8ue8m0_mxint8
        index_t: i32, i64

    Rules:
        row_count_below_one: row_count must be at least 1
    """
    return call("ROW_GATHER", [values, indices, row_count], {})


def row_gather_block_scaled(
    values_data: ArrayLike,
    values_scale: ArrayLike | None = None,
    indices: ArrayLike | None = None,
    row_count: ArrayLike | None = None,
    *,
    block_size: str | None = None,
) -> tuple[Array, ...]:
    """TOSA's ROW_GATHER_BLOCK_SCALED, from the 1.1 draft.

    Args:
        values_data: in_out_t [N, K, C]
        values_scale: scale_t
        indices: index_t [N, W]
        row_count: i32 [1]
        block_size: BLOCK_SIZE_32 or BLOCK_SIZE_1

    Returns:
        output_data: in_out_t [N, W*row_count, C]
        output_scale: scale_t

    Types:
        in_out_t: i8, i16, i32, i64, bool, fp32, fp16, bf16, fp8e4m3, fp8e5m2, fp4e2m1, fp6e2m3, fp6e3m2, mxint8
        index_t: i32, i64
        scale_t: fp8ue8m0

    Rules:
        block_size_mismatch: block_size must be BLOCK_SIZE_32 with scales and BLOCK_SIZE_1 without
        block_incomplete: the last size of data with scales must be a multiple of 32
        scale_shape_mismatch: there must be one scale for each 32 values along the last axis
        row_count_below_one: row_count must be at least 1
    """
    return call("ROW_GATHER_BLOCK_SCALED", [values_data, values_scale, indices, row_count], {"block_size": block_size})


def rsqrt(input1: ArrayLike) -> Array:
    """TOSA's RSQRT.

    Args:
        input1: in_out_t

    Returns:
        output: in_out_t

    Types:
        in_out_t: fp16, fp32, bf16
    """
    return call("RSQRT", [input1], {})


def scatter(values_in: ArrayLike, indices: ArrayLike, input: ArrayLike) -> Array:
    """TOSA's SCATTER.

    Args:
        values_in: in_out_t [N, K, C]
        indices: index_t [N, W]
        input: in_out_t [N, W, C]

    Returns:
        values_out: in_out_t [N, K, C]

    Types:
        in_out_t: i8, i16, i32, fp16, fp32, bf16, fp8e4m3, fp8e5m2
        index_t: i32
    """
    return call("SCATTER", [values_in, indices, input], {})


def select(input1: ArrayLike, input2: ArrayLike, input3: ArrayLike) -> Array:
    """TOSA's SELECT.

    Args:
        input1: bool
        input2: in_out_t
        input3: in_out_t

    Returns:
        output: in_out_t

    Types:
        in_out_t: bool, i8, i16, i32, fp16, fp32, bf16

    Rules:
        rank_mismatch: they must have the same rank
        broadcast_mismatch: sizes on the same axis must be equal or 1
    """
    return call("SELECT", [input1, input2, input3], {})


def sigmoid(input: ArrayLike) -> Array:
    """TOSA's SIGMOID.

    Args:
        input: in_out_t

    Returns:
        output: in_out_t

    Types:
        in_out_t: fp16, fp32, bf16
    """
    return call("SIGMOID", [input], {})


def sin(input1: ArrayLike) -> Array:
    """TOSA's SIN.

    Args:
        input1: in_out_t

    Returns:
        output: in_out_t

    Types:
        in_out_t: fp16, fp32, bf16
    """
    return call("SIN", [input1], {})


def slice(input1: ArrayLike, start: ArrayLike, size: ArrayLike) -> Array:
    """TOSA's SLICE.

    Args:
        input1: in_out_t
        start: shape [starts]
        size: shape [sizes]

    Returns:
        output: in_out_t

    Types:
        in_out_t: bool, i8, i16, i32, fp16, fp32, bf16, fp8e4m3, fp8e5m2

    Rules:
        start_length_mismatch: start must have one element for each axis
        size_length_mismatch: size must have one element for each axis
        start_negative: every element of start must be at least 0
        size_below_one: every element of size must be at least 1
        slice_out_of_bounds: start + size must not exceed the input
        start_inside_block: a slice of block-scaled data must start at a multiple of 32 on the last axis
    """
    return call("SLICE", [input1, start, size], {})


def slice_shape(input: ArrayLike, start: ArrayLike, size: ArrayLike) -> Array:
    """TOSA's SLICE_SHAPE, from the 1.1 draft.

    Args:
        input: shape [L]
        start: i32 [1]
        size: i32 [1]

    Returns:
        output: shape [length]

    Rules:
        size_below_one: size must be at least 1
        start_negative: start must be at least 0
        slice_out_of_bounds: start + size must not exceed the input
    """
    return call("SLICE_SHAPE", [input, start, size], {})


def sub(input1: ArrayLike, input2: ArrayLike) -> Array:
    """TOSA's SUB.

    Args:
        input1: in_out_t
        input2: in_out_t

    Returns:
        output: in_out_t

    Types:
        in_out_t: i32, fp16, fp32, bf16

    Rules:
        rank_mismatch: they must have the same rank
        broadcast_mismatch: sizes on the same axis must be equal or 1
    """
    return call("SUB", [input1, input2], {})


def sub_shape(input1: ArrayLike, input2: ArrayLike) -> Array:
    """TOSA's SUB_SHAPE, from the 1.1 draft.

    Args:
        input1: shape [L]
        input2: shape [L]

    Returns:
        output: shape [length]

    Rules:
        result_overflows: every result must fit int64
    """
    return call("SUB_SHAPE", [input1, input2], {})


def table(input1: ArrayLike, table: ArrayLike, *, dtype: DType | None = None) -> Array:
    """TOSA's TABLE.

    Args:
        input1: in_t
        table: table_t [TABLE_SIZE]
        dtype: the type of the result, where the inputs leave a choice

    Returns:
        output: out_t

    Types:
        in_t: i8, i16
        table_t: i8, i16
        out_t: i8, i32

    Rules:
        table_size: a table must have 256 entries for int8 and 513 for int16
    """
    return call("TABLE", [input1, table], {"dtype": dtype})


def tanh(input: ArrayLike) -> Array:
    """TOSA's TANH.

    Args:
        input: in_out_t

    Returns:
        output: in_out_t

    Types:
        in_out_t: fp16, fp32, bf16
    """
    return call("TANH", [input], {})


def tile(input1: ArrayLike, multiples: ArrayLike) -> Array:
    """TOSA's TILE.

    Args:
        input1: in_out_t
        multiples: shape [rank]

    Returns:
        output: in_out_t

    Types:
        in_out_t: bool, i8, i16, i32, fp16, fp32, bf16, fp8e4m3, fp8e5m2

    Rules:
        multiples_length_mismatch: multiples must have one element for each axis
        multiple_below_one: every element of multiples must be at least 1
    """
    return call("TILE", [input1, multiples], {})


def transpose(input1: ArrayLike, *, perms: Sequence[int]) -> Array:
    """TOSA's TRANSPOSE.

    Args:
        input1: in_out_t
        perms: one integer for each axis

    Returns:
        output: in_out_t

    Types:
        in_out_t: bool, i8, i16, i32, fp16, fp32, bf16, fp8e4m3, fp8e5m2

    Rules:
        perms_length_mismatch: perms must have one element for each axis
        axis_out_of_range: every element of perms must be at least 0 and less than the rank
        axis_repeated: perms must name each axis once
        block_axis_moved: the last axis of block-scaled data must stay last
    """
    return call("TRANSPOSE", [input1], {"perms": perms})


def transpose_conv2d(
    input: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike = 0,
    input_zp: ArrayLike = 0,
    weight_zp: ArrayLike = 0,
    *,
    out_pad: Sequence[int] = (0, 0, 0, 0),
    stride: Sequence[int] = (1, 1),
    acc_type: DType | None = None,
    local_bound: bool = False,
    dtype: DType | None = None,
) -> Array:
    """TOSA's TRANSPOSE_CONV2D.

    Args:
        input: in_t [N, IH, IW, IC]
        weight: weight_t [OC, KH, KW, IC]
        bias: out_t [BC]
        input_zp: in_t [1]
        weight_zp: weight_t [1]
        out_pad: 4 integers
        stride: 2 integers
        acc_type: acc_t, by default the first that fits the operands
        local_bound: bool
        dtype: the type of the result, where the inputs leave a choice

    Returns:
        output: out_t [N, OH, OW, OC]

    Types:
        in_t: i8, i16, fp16, fp32, bf16, fp8e4m3, fp8e5m2
        weight_t: i8, i4, fp16, fp32, bf16, fp8e4m3, fp8e5m2
        out_t: i32, i48, fp16, fp32, bf16
        acc_t: i32, i48, fp16, fp32

    Rules:
        input_zero_point: only int8 may have a zero point other than 0
        weight_zero_point: only int8 may have a zero point other than 0
        bias_size_mismatch: bias must have one element, or one for each output channel
        out_pad_exceeds_kernel: out_pad must crop less than the kernel's size from each side
        stride_below_one: every element of stride must be at least 1
    """
    return call("TRANSPOSE_CONV2D", [input, weight, bias, input_zp, weight_zp], {"out_pad": out_pad, "stride": stride,
        "acc_type": acc_type, "local_bound": local_bound, "dtype": dtype})


def while_loop(*input_list: ArrayLike, cond_graph: Graph, body_graph: Graph) -> tuple[Array, ...]:
    """TOSA's WHILE_LOOP.

    Args:
        input_list: several of any type
        cond_graph: Graph
        body_graph: Graph

    Returns:
        output_list: several of any type

    Rules:
        output_list_mismatch: the outputs must have the types and shapes of input_list
        cond_graph_inputs_mismatch: the inputs of cond_graph must have the types and shapes of input_list
        body_graph_inputs_mismatch: the inputs of body_graph must have the types and shapes of input_list
        body_graph_outputs_mismatch: the outputs of body_graph must have the types and shapes of input_list
        condition_not_bool: it must return one bool tensor
        condition_not_scalar: a condition must have one element
    """
    return call("WHILE_LOOP", [*input_list], {"cond_graph": cond_graph, "body_graph": body_graph})
