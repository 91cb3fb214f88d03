"""Arguments for the elementwise operators, the reductions and RESCALE."""

import math

from tosa_jit.conformance.construct.choices import Choices
from tosa_jit.conformance.construct.data import Domain, domain_of
from tosa_jit.conformance.construct.sketch import Arguments, Sketch
from tosa_jit.datagen.values import finite_limits, special_values
from tosa_jit.dtypes import DType, Shape
from tosa_jit.ir import Value
from tosa_jit.spec import Operator, Row
from tosa_jit.spec.elementwise import TABLE_SIZES
from tosa_jit.spec.features import V1_0


def unary(s: Sketch, operator: Operator, row: Row, x: Value) -> Arguments:
    c, dtype = s.choices, x.dtype
    if operator.name == "TABLE":
        shape = (TABLE_SIZES[dtype],)
        return {"table": s.tensor(dtype, shape, domain_of("TABLE", 1, dtype, shape), 100 - s.style.dynamic)}
    if operator.name == "CAST":
        return {"input_unsigned": dtype.is_int and (s.style.draft or row.since > V1_0) and c.chance(30)}
    if operator.name != "CLAMP":
        return {}
    low, high = finite_limits(dtype)
    usual = [c.integer(-24, 24) / 8 if dtype.is_float else c.integer(int(low), int(high)) for _ in range(2)]
    extreme = [value for value in special_values(dtype) if not math.isnan(value)]
    bounds: list[float] = c.pick((usual, [0, 6], usual, [0, high], [c.pick(extreme), c.pick(extreme)]))
    return {"min_val": min(bounds), "max_val": max(bounds)}


def _broadcast_with(c: Choices, shape: Shape) -> Shape:
    """The same shape, one element, a row of channels, or any mixture. Axes of size 1 may grow."""
    match c.pick(("same", "same", "scalar", "channels", "mixed", "mixed")):
        case "scalar":
            return (1,) * len(shape)
        case "channels":
            return (1,) * (len(shape) - 1) + shape[-1:]
        case "mixed":
            spare = c.pick([None, *(axis for axis, size in enumerate(shape) if size == 1)])
            return tuple(c.integer(2, 5) if axis == spare else c.pick((size, 1)) for axis, size in enumerate(shape))
    return shape


def broadcast(s: Sketch, operator: Operator, row: Row, x: Value) -> Arguments:
    op, c = operator.name, s.choices
    shape = _broadcast_with(c, x.shape)
    domain = domain_of(op, 1, x.dtype, shape)
    if op == "INTDIV":
        domain = Domain(*c.pick(((1, 9), (-9, -2), (1, x.dtype.limits[1]), (x.dtype.limits[0], -2), (1, 70000))))
    other = s.style.fixed.get("other") or s.partner(x.dtype, shape, domain)
    if op == "SELECT":
        mask = tuple(c.pick((max(sizes), 1)) for sizes in zip(x.shape, other.shape, strict=True))
        return {"input1": s.partner(DType.BOOL, mask), "input2": x, "input3": other}
    arguments = {"input2": other}
    if domain == domain_of(op, 0, x.dtype, shape) and op != "INTDIV" and c.chance(40):
        arguments = {"input1": other, "input2": x}
    if op == "MUL":
        shift = 0
        if s.reckless:
            shift = c.pick((0, 1, 64, -1))
        elif x.dtype is DType.INT32 and c.chance(60):
            least = max(1, (s.magnitude(x) * s.magnitude(other)).bit_length() - 30)
            shift = c.integer(least, c.pick((min(least + 8, 63), 63)))
        arguments["shift"] = s.parameter(DType.INT8, [shift])
    return arguments


def reduction(s: Sketch, operator: Operator, row: Row, x: Value) -> Arguments:
    return {"axis": s.given("axis", x.rank - 1 - s.choices.integer(0, x.rank - 1))}


def fourier(s: Sketch, operator: Operator, row: Row, x: Value) -> Arguments:
    domain = domain_of(operator.name, 0, x.dtype, x.shape)
    return {operand.name: s.partner(x.dtype, x.shape, domain) for operand in operator.inputs[1:]}


def zero_point(s: Sketch, dtype: DType, unsigned: bool = False) -> int:
    if dtype is DType.INT8:
        return s.choices.pick((0, s.choices.integer(-128, 127), -128, s.choices.integer(-128, 127), 127))
    return s.choices.pick((0, -32768)) if unsigned else 0


def _least_shift(bits: int, scale32: bool) -> int:
    return max(2, bits + 1 if scale32 else bits - 15)


def _scalings(c: Choices, count: int, bits: int, result: DType, scale32: bool) -> tuple[list[int], list[int]]:
    """Multipliers and shifts for values of so many `bits`. Most spread them over the result's range."""
    width = 31 if scale32 else 15
    half, greatest = 1 << (width - 1), (1 << width) - 1
    least = _least_shift(bits, scale32)
    centre = width + bits - min(result.bits - 1, c.pick((20, 30)))
    kind, many = c.pick(("usual", "usual", "usual", "ties", "any")), c.fork()
    multipliers, shifts = [], []
    for _ in range(count):
        if kind == "any":
            multipliers.append(many.integer(0, greatest))
            shifts.append(many.integer(least, 62))
        else:
            multipliers.append(half if kind == "ties" else many.integer(half, greatest))
            shifts.append(min(max(centre + many.integer(-2, 1), least), 62))
    return multipliers, shifts


def rescale(s: Sketch, operator: Operator, row: Row, x: Value) -> Arguments:
    c, result = s.choices, row.types["out_t"]
    narrow = x.dtype.bits <= 16 and result.bits <= 16
    unsigned = c.pick((None, None, None, "input", "output")) if narrow else None
    input_zp, output_zp = zero_point(s, x.dtype, unsigned == "input"), zero_point(s, result, unsigned == "output")
    scale32 = x.dtype is not DType.INT48 and not c.chance(20)
    per_channel = x.rank > 0 and x.shape[-1] <= 512 and c.chance(50)
    bits = x.dtype.bits if unsigned == "input" else (s.magnitude(x) + abs(input_zp)).bit_length()
    multipliers, shifts = _scalings(c, x.shape[-1] if per_channel else 1, bits, result, scale32)
    if s.reckless:
        index = c.integer(0, len(shifts) - 1)
        shifts[index] = c.pick((max(_least_shift(bits, scale32) - 3, 2), 2, 1, 63, shifts[index]))
        multipliers[index] = c.pick((multipliers[index], multipliers[index], -1))
    modes = ("SINGLE_ROUND", "DOUBLE_ROUND", "SINGLE_ROUND", "DOUBLE_ROUND", "INEXACT_ROUND")
    return {
        "multiplier": s.parameter(DType.INT32 if scale32 else DType.INT16, multipliers),
        "shift": s.parameter(DType.INT8, shifts),
        "input_zp": input_zp,
        "output_zp": output_zp,
        "scale32": scale32,
        "rounding_mode": c.pick([mode for mode in modes if scale32 or mode != "DOUBLE_ROUND"]),
        "per_channel": per_channel,
        "input_unsigned": unsigned == "input",
        "output_unsigned": unsigned == "output",
    }
