"""Arguments for the elementwise operators, the reductions and RESCALE."""

from tosa_jit.conformance.construct.data import Domain, domain_of
from tosa_jit.conformance.construct.draft import Draft
from tosa_jit.conformance.construct.windows import Arguments
from tosa_jit.datagen.values import finite_limits, special_values
from tosa_jit.dtypes import DType, Shape
from tosa_jit.ir import Value
from tosa_jit.spec import Operator, Row
from tosa_jit.spec.elementwise import TABLE_SIZES
from tosa_jit.spec.features import V1_0


def unary(d: Draft, operator: Operator, row: Row, x: Value) -> Arguments:
    c, dtype = d.c, x.dtype
    if operator.name == "TABLE":
        shape = (TABLE_SIZES[dtype],)
        return {"table": d.tensor(dtype, shape, domain_of("TABLE", 1, dtype, shape), 100 - d.style.dynamic)}
    if operator.name == "CAST":
        return {"input_unsigned": dtype.is_int and (d.style.draft or row.since > V1_0) and c.chance(30)}
    if operator.name != "CLAMP":
        return {}
    low, high = finite_limits(dtype)
    usual = [c.integer(-24, 24) / 8 if dtype.is_float else c.integer(int(low), int(high)) for _ in range(2)]
    extreme = [value for value in special_values(dtype) if value == value]
    bounds: list[float] = c.pick((usual, [0, 6], usual, [0, high], [c.pick(extreme), c.pick(extreme)]))
    return {"min_val": min(bounds), "max_val": max(bounds)}


def _broadcast_with(d: Draft, shape: Shape) -> Shape:
    """The same shape, one element, a row of channels, or any mixture. Axes of size 1 may grow."""
    match d.c.pick(("same", "same", "scalar", "channels", "mixed", "mixed")):
        case "scalar":
            return (1,) * len(shape)
        case "channels":
            return (1,) * (len(shape) - 1) + shape[-1:]
        case "mixed":
            spare = d.c.pick([None, *(axis for axis, size in enumerate(shape) if size == 1)])
            return tuple(d.c.integer(2, 5) if axis == spare else d.c.pick((size, 1)) for axis, size in enumerate(shape))
    return shape


def broadcast(d: Draft, operator: Operator, row: Row, x: Value) -> Arguments:
    op, c = operator.name, d.c
    shape = _broadcast_with(d, x.shape)
    domain = domain_of(op, 1, x.dtype, shape)
    if op == "INTDIV":
        domain = Domain(*c.pick(((1, 9), (-9, -2), (1, x.dtype.limits[1]), (x.dtype.limits[0], -2), (1, 70000))))
    other = d.style.fixed.get("other") or d.partner(x.dtype, shape, domain)
    if op == "SELECT":
        mask = tuple(c.pick((max(sizes), 1)) for sizes in zip(x.shape, other.shape, strict=True))
        return {"input1": d.partner(DType.BOOL, mask), "input2": x, "input3": other}
    arguments = {"input2": other}
    if domain == domain_of(op, 0, x.dtype, shape) and op != "INTDIV" and c.chance(40):
        arguments = {"input1": other, "input2": x}
    if op == "MUL":
        shift = 0
        if d.reckless:
            shift = c.pick((0, 1, 64, -1))
        elif x.dtype is DType.INT32 and c.chance(60):
            least = max(1, (d.magnitude(x) * d.magnitude(other)).bit_length() - 30)
            shift = c.integer(least, c.pick((min(least + 8, 63), 63)))
        arguments["shift"] = d.parameter(DType.INT8, [shift])
    return arguments


def reduction(d: Draft, operator: Operator, row: Row, x: Value) -> Arguments:
    return {"axis": d.given("axis", x.rank - 1 - d.c.integer(0, x.rank - 1))}


def fourier(d: Draft, operator: Operator, row: Row, x: Value) -> Arguments:
    domain = domain_of(operator.name, 0, x.dtype, x.shape)
    return {operand.name: d.partner(x.dtype, x.shape, domain) for operand in operator.inputs[1:]}


def zero_point(d: Draft, dtype: DType, unsigned: bool = False) -> int:
    if dtype is DType.INT8:
        return d.c.pick((0, d.c.integer(-128, 127), -128, d.c.integer(-128, 127), 127))
    return d.c.pick((0, -32768)) if unsigned else 0


def rescale(d: Draft, operator: Operator, row: Row, x: Value) -> Arguments:
    """Mostly a scale that spreads the input over the output's range, as a quantizer would choose it."""
    c, result = d.c, row.types["out_t"]
    narrow = x.dtype.bits <= 16 and result.bits <= 16
    unsigned = c.pick((None, None, None, "input", "output")) if narrow else None
    input_zp, output_zp = zero_point(d, x.dtype, unsigned == "input"), zero_point(d, result, unsigned == "output")
    scale32 = x.dtype is not DType.INT48 and not c.chance(20)
    per_channel = x.rank > 0 and x.shape[-1] <= 512 and c.chance(50)
    bits = x.dtype.bits if unsigned == "input" else (d.magnitude(x) + abs(input_zp)).bit_length()
    width = 31 if scale32 else 15
    least = max(2, bits + 1 if scale32 else bits - 15)
    centre = width + bits - min(result.bits - 1, c.pick((20, 30)))
    kind, many = c.pick(("usual", "usual", "usual", "ties", "any")), c.fork()
    multipliers, shifts = [], []
    for _ in range(x.shape[-1] if per_channel else 1):
        multipliers.append(
            1 << (width - 1) if kind == "ties" else many.integer((kind != "any") << (width - 1), (1 << width) - 1)
        )
        shifts.append(many.integer(least, 62) if kind == "any" else min(max(centre + many.integer(-2, 1), least), 62))
    if d.reckless:
        index = c.integer(0, len(shifts) - 1)
        shifts[index] = c.pick((max(least - 3, 2), 2, 1, 63, shifts[index]))
        multipliers[index] = c.pick((multipliers[index], multipliers[index], -1))
    modes = ("SINGLE_ROUND", "DOUBLE_ROUND", "SINGLE_ROUND", "DOUBLE_ROUND", "INEXACT_ROUND")
    return {
        "multiplier": d.parameter(DType.INT32 if scale32 else DType.INT16, multipliers),
        "shift": d.parameter(DType.INT8, shifts),
        "input_zp": input_zp,
        "output_zp": output_zp,
        "scale32": scale32,
        "rounding_mode": c.pick([mode for mode in modes if scale32 or mode != "DOUBLE_ROUND"]),
        "per_channel": per_channel,
        "input_unsigned": unsigned == "input",
        "output_unsigned": unsigned == "output",
    }
