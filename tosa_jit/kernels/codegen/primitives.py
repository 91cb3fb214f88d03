"""The lane-wise operations that chains are made of, each defined once.

A function takes the operands and, if the operation has one, a detail that is fixed in the kernel.
"""

import functools
import operator
from collections.abc import Callable

from tosa_jit.kernels.codegen import floats, vmath
from tosa_jit.kernels.codegen.vector import Vec
from tosa_jit.kernels.targets.portable import Instructions


def _divide(a: Vec, b: Vec) -> Vec:
    """Integers truncate. No CPU divides i32 lanes, but f64 holds their quotient closely enough."""
    if a.lane != "i64":
        return (a.to("f64") / b.to("f64")).to("i32") if a.lane == "i32" else a / b
    negates = b.equals(-1)  # the instruction traps on a divisor of 0, and on a quotient that does not fit
    return negates.select(-a, a / (negates | b.equals(0)).select(b.const(1), b))


def _nan_where(result: Vec, operand: Vec) -> Vec:
    """Set all bits, which makes a NaN, where `operand` is one. That is cheaper than a selection."""
    lane = f"i{result.bits}"
    return (result.view(lane) | -operand.is_nan().to(lane)).view(result.lane)


_ON_ANY_TARGET: dict[str, Callable[..., Vec]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": _divide,
    "fma": Vec.multiply_add,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "shl": operator.lshift,
    "shr": operator.rshift,
    "shr_logical": Vec.shift_right_logical,
    "neg": operator.neg,
    "abs": abs,
    "clz": lambda a: a.intrinsic("ctlz", flags=[False]),
    "max": Vec.max,
    "min": Vec.min,
    "max_propagate": lambda a, b: _nan_where(b.max(a), b),
    "max_ignore": lambda a, b: a.is_nan().select(b, b.max(a)),
    "min_propagate": lambda a, b: _nan_where(a.min(b), a),
    "min_ignore": lambda a, b: b.is_nan().select(a, a.min(b)),
    "eq": Vec.equals,
    "gt": operator.gt,
    "ge": operator.ge,
    "not": operator.invert,
    "select": Vec.select,
    "convert": Vec.to,
    "unsigned": lambda a, lane: a.to(lane, unsigned=True),
    "bits": Vec.view,
    "round": lambda a: a.intrinsic("rint"),
    "sqrt": lambda a: a.intrinsic("sqrt"),
    "log": vmath.log,
    "pow": vmath.power,
    "sigmoid": vmath.sigmoid,
    "tanh": vmath.tanh,
    "erf": vmath.erf,
    "sin": vmath.sin,
    "cos": vmath.cos,
}


def primitives(isa: Instructions) -> dict[str, Callable[..., Vec]]:
    return _ON_ANY_TARGET | {
        "exp": lambda a: vmath.exp(a, isa.scaled),
        "mulhi": isa.multiply_high,
        "saturate": isa.saturate,
        "decode": functools.partial(floats.decode, isa),
        "encode": functools.partial(floats.encode, isa),
        "floor": lambda a: isa.pinned(a).intrinsic("floor"),  # or LLVM rounds a widened fp16 as fp16, lane by lane
        "ceil": lambda a: isa.pinned(a).intrinsic("ceil"),
    }
