"""A valid case of one operator and one type row."""

import math
from dataclasses import replace

from tosa_jit.conformance.construct import control
from tosa_jit.conformance.construct.case import Case
from tosa_jit.conformance.construct.choices import Choices
from tosa_jit.conformance.construct.data import Domain, domain_of, has_blocks, sum_of_products, without_nan
from tosa_jit.conformance.construct.shapes import shape_case
from tosa_jit.conformance.construct.sketch import MANY, Sketch
from tosa_jit.conformance.construct.steps import apply, leading, rows_taking
from tosa_jit.conformance.construct.style import Style
from tosa_jit.datagen import dot_product_inputs
from tosa_jit.dtypes import BLOCK, DType, Shape
from tosa_jit.errors import InputError
from tosa_jit.ir import Node, Value
from tosa_jit.kernels.integers import ceil_div, floor_power_of_two, round_up
from tosa_jit.spec import LEVELS, OPERATORS, Operand, Operator, Row
from tosa_jit.spec.dot_products import DOT_PRODUCTS
from tosa_jit.spec.features import V1_0
from tosa_jit.spec.resize import MAX_IMAGE

MIN_DOT_PRODUCTS = 1000  # the specification judges the statistics of no fewer results
_ANY_TENSOR = Operand("input", None)


def operator_case(c: Choices, operator: Operator, row: Row, style: Style) -> Case:
    s = Sketch(c, style)
    if operator.name == "CONST_SHAPE":  # a graph's outputs are tensors, so something must use the shape
        reshape = OPERATORS["RESHAPE"]
        row = c.pick(rows_taking(reshape, style.dtypes) or reshape.stable)
        return operator_case(c, reshape, row, replace(style, dynamic=0))
    if operator.family == "shape" and not row.types:
        return s.finish([shape_case(s, operator)])
    if not row.types:
        return s.finish(_on_a_list(s, operator))
    operand = leading(operator) if operator.operands else _ANY_TENSOR
    (dtype,) = operand.dtypes(row) or row.types.values()
    if operator.revised and style.draft:
        operand = leading(operator.revised)
    shape = leading_shape(s, operator, operand)
    if has_blocks(row) or (dtype.is_mx and dtype.bits < 8):  # Arm's tools pack these, and only in whole blocks
        shape = in_blocks(shape, s.style.shape is None)
    x = s.tensor(dtype, shape, _leading_domain(s, operator, row, dtype, shape), 100 if operator.name == "CONST" else 0)
    if operator.family == "constant":
        return s.finish([x])
    if operator.family == "shape":
        return s.finish([shape_case(s, operator, x)])
    outputs = control.variable(s, x) if operator.family == "variable" else apply(s, operator, row, x)
    test_set = _use_test_set(s, s.builder.nodes[-1]) if row.since == V1_0 and not style.draft else None
    return s.finish(outputs, test_set)


def fully_connected_case(c: Choices, row: Row, style: Style) -> Case:
    """What older versions called FULLY_CONNECTED: a 1x1 CONV2D between two RESHAPEs."""
    conv = OPERATORS["CONV2D"]
    s = Sketch(c, replace(style, fixed={"kernel": (1, 1), "pad": (0,) * 4, "stride": (1, 1), "dilation": (1, 1)}))
    rows, depth = leading_shape(s, conv, Operand("input", None, "N,IC"))
    dtype = row.types["in_t"]
    x = s.tensor(dtype, (rows, depth), _leading_domain(s, conv, row, dtype, (rows, depth)), constant_percent=0)
    (y,) = apply(s, conv, row, s.builder.reshape(x, (rows, 1, 1, depth)))
    return s.finish([s.builder.reshape(y, (rows, y.shape[-1]))])


def _on_a_list(s: Sketch, operator: Operator) -> list[Value]:
    """Add COND_IF, WHILE_LOOP or CUSTOM, which have no type rows."""
    values: list[Value] = []
    count = s.given("count", s.choices.integer(1, 3))
    for _ in range(1 if count > MANY else count):
        dtype, shape = s.choices.pick(s.style.dtypes or control.CARRIED), leading_shape(s, operator, _ANY_TENSOR)
        if values and s.choices.chance(50):
            dtype, shape = values[-1].dtype, values[-1].shape
        values.append(s.tensor(dtype, shape, control.small(dtype), constant_percent=0))
    values *= count // len(values)
    if operator.name == "CUSTOM":
        return control.custom(s, values)
    build = control.cond_if if operator.name == "COND_IF" else control.while_loop
    outputs = build(s, values, s.given("depth", s.choices.pick((1, 1, 1, 2))))
    if count <= MANY:
        return outputs
    for index, value in enumerate(outputs):  # short names and few results keep a lazy test under 10 KB
        value.name = f"out_{index}"
    return [outputs[0], outputs[count // 2], outputs[-1]]


def leading_shape(s: Sketch, operator: Operator, operand: Operand) -> Shape:
    style = s.style
    if style.shape is not None:
        return style.shape
    least = max(operand.min_rank, style.long)
    ranks = [operand.rank] if operand.rank else [rank for rank in style.ranks if least <= rank <= operand.max_rank]
    if not ranks:
        raise InputError(f"{operator.name} takes no tensor of rank {' or '.join(map(str, style.ranks))}")
    sizes = list(s.shape(s.choices.pick(ranks)))
    if operand.dims[:1] == ("N",) and len(sizes) > 2 and not style.long:
        sizes[0] = min(sizes[0], style.max_batch or s.choices.pick((1, 1, 2, 3)))
    if operator.family == "fourier":
        sizes[1:] = [min(floor_power_of_two(size), LEVELS["8k"].MAX_KERNEL) for size in sizes[1:]]
    elif operator.family == "resize":
        sizes[1:3] = [min(size, MAX_IMAGE) for size in sizes[1:3]]
    return tuple(sizes)


def in_blocks(shape: Shape, shrink: bool) -> Shape:
    """A shape whose last axis is made of whole blocks. If it has to grow much, the longest other axis may `shrink`."""
    *sizes, last = shape or (1,)
    if shrink and sizes and last < BLOCK // 4 and max(sizes) < 65000:
        sizes[sizes.index(max(sizes))] = ceil_div(max(sizes), 4)
    return (*sizes, round_up(last, BLOCK))


def _leading_domain(s: Sketch, operator: Operator, row: Row, dtype: DType, shape: Shape) -> Domain:
    if operator.name == "CAST" and dtype.is_float and row.types["out_t"].is_int and not s.reckless:
        return without_nan(dtype)
    if operator.name in ("RESCALE", "MUL") and dtype.is_int and dtype.bits > 16:
        top = 1 << s.choices.pick((15, dtype.bits - 1, 7, s.choices.integer(1, dtype.bits - 1)))
        return Domain(-top, top - 1)
    if dtype.is_float and (operator.family == "matmul" or "weight_t" in row.types):
        return sum_of_products(dtype, math.prod(shape[1:]), row.types["out_t"])
    return domain_of(operator.name, 0, dtype, shape)


def _use_test_set(s: Sketch, node: Node) -> int | None:
    """Perhaps give a float dot product the data of one of the specification's test sets, and return its number."""
    if node.op not in DOT_PRODUCTS or not node.outputs[0].dtype.is_float or node.outputs[0].size < MIN_DOT_PRODUCTS:
        return None
    if not s.choices.chance(60) or (s.style.floats and s.style.floats != ("-max", "max")):
        return None
    test_set = s.choices.integer(0, 5)
    for value, data in zip(node.inputs, dot_product_inputs(node, test_set), strict=False):
        s.data[value] = data
        if value.data is not None:
            value.data = data  # type: ignore[assignment]
    return test_set
