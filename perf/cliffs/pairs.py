"""How a pair is written down."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from perf.engines import Array
from tosa_jit import Builder, DType, Graph
from tosa_jit.graph.builder import as_constant
from tosa_jit.ir import Value

FP32, INT8, INT32 = DType.FP32, DType.INT8, DType.INT32
BOTH = FP32, INT8


class Way(Builder):
    """A graph with its inputs."""

    graph: Graph

    def __init__(self) -> None:
        super().__init__()
        self.arrays: list[Array] = []
        self.out: dict[str, Array] = {}  # for `Model.run`
        self._comparable: Callable[[Array], Array] = np.asarray

    def given(self, array: Any) -> Value:
        """An input that holds a dense copy of an array."""
        data, dtype = as_constant(np.ascontiguousarray(array), None)
        self.arrays.append(data)
        return self.input(f"x{len(self.arrays)}", dtype, data.shape)

    def gives(self, *outputs: Value, comparable: Callable[[Array], Array] = np.asarray) -> None:
        """`comparable` puts the first output's elements in the order that the other way has. It is not timed."""
        self.graph, self._comparable = self.build(outputs), comparable

    def result(self, outputs: Mapping[str, Array]) -> Array:
        return self._comparable(next(iter(outputs.values()))).ravel()

    def block(self, like: Sequence[Value], body: Callable[..., Any]) -> Graph:
        inner = Builder(f"block{len(self.nodes)}{body.__name__}", parent=self)
        return inner.build(body(inner, *(inner.input(f"v{k}", x.dtype, x.shape) for k, x in enumerate(like))))

    def loop(self, turns: int, values: Sequence[Value], body: Callable[..., Sequence[Value]]) -> list[Value]:
        """`body(builder, turn, *values)` gives the next values. The turn is i32[1,1]."""

        def goes_on(b: Builder, turn: Value, *_: Value) -> Any:
            return b.greater(np.int32([[turns]]), turn)

        def advance(b: Builder, turn: Value, *old: Value) -> list[Value]:
            return [b.add(turn, np.int32([[1]])), *body(b, turn, *old)]

        first = [self.const(np.zeros((1, 1), np.int32)), *values]
        blocks = {"cond_graph": self.block(first, goes_on), "body_graph": self.block(first, advance)}
        return list(self.while_loop(first, **blocks)[1:])


Describe: TypeAlias = Callable[..., None]  # takes the two ways, the scale, and the pair's element type if it has one


class Pair(NamedTuple):
    describe: Describe
    limit: float  # of the gap
    share: float  # of the first way's time that the second should take, where it has fewer bytes to read

    def ways(self, scale: int) -> tuple[Way, Way]:
        self.describe(first := Way(), second := Way(), scale)
        return first, second


PAIRS: dict[str, Pair] = {}


def pair(name: str, dtypes: Sequence[DType] = (), limit: float = 2, share: float = 1) -> Callable[[Describe], Describe]:
    """Register a function, once for each of the types. The name says the first way, and then the second."""

    def register(describe: Describe) -> Describe:
        variants = {f"{name}, {dtype}": partial(describe, dtype=dtype) for dtype in dtypes} or {name: describe}
        PAIRS.update({label: Pair(variant, limit, share) for label, variant in variants.items()})
        return describe

    return register


def random(dtype: DType, *shape: int) -> Array:
    """The same for the same arguments. Floats lie between -1 and 1, and integers have seven bits."""
    generator = np.random.default_rng(shape)
    if dtype.is_float:
        return (generator.random(shape, np.float32) * 2 - 1).astype(dtype.numpy, copy=False)
    return generator.integers(-64, 64, shape, dtype.numpy)
