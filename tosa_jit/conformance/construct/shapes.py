"""Cases of the operators on shapes. A graph's outputs are tensors, so a TILE shows the result in its own shape."""

from itertools import pairwise
from typing import Any

from tosa_jit.conformance.construct.sketch import MANY, Arguments, Sketch
from tosa_jit.dtypes import DType
from tosa_jit.ir import Value
from tosa_jit.spec import Operator

# Operands whose result is `size`, given a number `k` from 1 to 9.
_OPERANDS: dict[str, Any] = {
    "ADD_SHAPE": lambda size, k: (size + k - 5, 5 - k),
    "SUB_SHAPE": lambda size, k: (size + k - 5, k - 5),
    "MUL_SHAPE": lambda size, k: (-size, -1) if k > 5 else (1, size),
    "MAX_SHAPE": lambda size, k: (size, size - k)[:: 1 if k % 2 else -1],
    "MIN_SHAPE": lambda size, k: (size, size + k)[:: 1 if k % 2 else -1],
    "MOD_SHAPE": lambda size, k: (size + (k - 1) * (size + k), size + k),
    "DIV_FLOOR_SHAPE": lambda size, k: (size * k + k // 2, k),
    "DIV_CEIL_SHAPE": lambda size, k: (size * k - k // 2, k),
    "EXP2_SHAPE": lambda size, k: (size - 1,),
    "LOG2_CEIL_SHAPE": lambda size, k: ((1 << size) - k % (1 << size - 1),),
    "LOG2_FLOOR_SHAPE": lambda size, k: ((1 << size) + k % (1 << size),),
    "ASSERT_EQUAL_SHAPE": lambda size, k: (size, size),
}


def _arguments(s: Sketch, operator: Operator, sizes: list[int]) -> Arguments:
    if operator.name == "CONCAT_SHAPE":
        cuts = range(len(sizes) + 1) if len(sizes) > MANY else sorted({0, s.choices.integer(0, len(sizes)), len(sizes)})
        return {"input": [s.parameter(DType.SHAPE, sizes[start:end]) for start, end in pairwise(cuts)]}
    if operator.name == "SLICE_SHAPE":
        start = s.choices.integer(0, len(sizes) - 1)
        size = s.choices.integer(1, min(len(sizes) - start, 4))
        return {
            "input": s.parameter(DType.SHAPE, sizes),
            "start": s.parameter(DType.INT32, [start]),
            "size": s.parameter(DType.INT32, [size]),
        }
    columns = zip(*(_OPERANDS[operator.name](size, s.choices.integer(1, 9)) for size in sizes), strict=True)
    return {x.name: s.parameter(DType.SHAPE, column) for x, column in zip(operator.inputs, columns, strict=True)}


def shape_case(s: Sketch, operator: Operator, x: Value | None = None) -> Value:
    """Add the operator, DIM if there is an `x`, and return a tensor whose shape is its result."""
    if x is not None:
        arguments = {"input1": x, "axis": s.choices.integer(0, x.rank - 1)}
    else:
        count = s.given("count", s.choices.integer(1, 4))
        arguments = _arguments(s, operator, [s.choices.integer(1, 3) for _ in range(count)])
    if operator.name == "ASSERT_EQUAL_SHAPE":
        arguments["allow_broadcast"] = s.choices.chance(50)
    result: Any = s.emit(operator.name, **arguments) or arguments["input1"]
    if result.size > 4:  # a test of a level's limit
        result = s.emit("SLICE_SHAPE", input=result, start=0, size=2)
    element = s.tensor(DType.INT8, (1,) * result.size, constant_percent=0)
    tiled: Value = s.emit("TILE", input1=element, multiples=result)
    return tiled
