"""A small and a large graph for each operator and type, derived from the declarations."""

import math
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from typing import Any

import numpy as np

from perf.engines import Array
from tosa_jit import Builder, DType, Graph
from tosa_jit.blocks import scale_shape, split
from tosa_jit.datagen.values import as_elements
from tosa_jit.dtypes import BLOCK
from tosa_jit.spec import OPERATORS, Operator, Row

Variants = dict[str, Callable[[], Any]]
_POSITIVE = ("LOG", "RSQRT", "RECIPROCAL", "POW", "INTDIV", "REDUCE_PRODUCT")
_HUBS = (DType.INT8, DType.FP32)  # of the many pairs that CAST has, only those to and from these are timed


@lru_cache(64)
def _random(dtype: DType, shape: tuple[int, ...], positive: bool, below: int) -> Array:
    rng = np.random.default_rng(below)
    if dtype.is_mx:
        return as_elements(rng.uniform(*((0.5, 2) if dtype is DType.FP8UE8M0 else (-1, 1)), shape), dtype)
    if dtype.is_float:
        return (rng.uniform(0.97, 1.03, shape) if positive else rng.uniform(-1, 1, shape)).astype(dtype.numpy)
    low, high = max(dtype.limits[0], 1 if positive else -1000), min(dtype.limits[1], 1000)
    return (rng.integers(0, below, shape) if below else rng.integers(low, high + 1, shape)).astype(dtype.numpy)


class Case:
    """Builds one graph. Each method that is named after a family of operators returns its variants by label."""

    def __init__(self, operator: Operator, row: Row, large: bool, part: int = 1) -> None:
        self.part = part
        self.operator, self.row, self.large, self.b = operator, row, large, Builder()
        self.image = (1, 128 // part, 128, 64) if large else (1, 8, 8, 16)
        self.unit = BLOCK if "scale_t" in row.types or any(x.is_block_scaled for x in row.types.values()) else 1
        self.image = (*self.image[:3], max(self.image[3], self.unit))
        self.arrays: list[Array] = []

    def dtype(self, index: int = 0) -> DType:
        operands = [operand for operand in self.operator.inputs if not operand.scales]
        return next(iter(operands[index].dtypes(self.row)), DType.FP32)

    def data(self, index: int, shape: tuple[int, ...], below: int = 0) -> Array:
        return np.roll(
            _random(self.dtype(index), shape, self.operator.name in _POSITIVE, below), self.unit * len(self.arrays)
        )

    def given(self, array: Array, dtype: DType) -> Any:
        self.arrays += split(array)
        return self.b.input(f"x{len(self.arrays)}", dtype, array.shape)

    def x(self, index: int = 0, shape: tuple[int, ...] = (), below: int = 0) -> Any:
        return self.given(self.data(index, shape or self.image, below), self.dtype(index))

    def op(self, *operands: Any, **attrs: Any) -> Any:
        if self.operator.has_acc_type:
            attrs["acc_type"] = self.row.types["acc_t"]
        given = list(operands)
        for index, operand in enumerate(self.operator.inputs):
            if operand.scales and operand.dtypes(self.row):
                scales = _random(DType.FP8UE8M0, scale_shape(given[index - 1].shape), True, 0)
                is_constant = isinstance(given[index - 1], np.ndarray)
                given.insert(index, scales if is_constant else self.given(scales, DType.FP8UE8M0))
        return self.b.op(self.operator.name, *given, dtype=self.row.types.get("out_t"), **attrs)

    def unary(self) -> Variants:
        if self.operator.name == "TABLE":
            return {"": lambda: self.op(self.x(), self.data(1, (256 if self.dtype().bits == 8 else 513,)))}
        return {
            "": lambda: self.op(self.x(), **({"min_val": 0, "max_val": 6} if self.operator.name == "CLAMP" else {}))
        }

    def broadcast(self) -> Variants:
        if self.operator.name == "SELECT":
            return {"": lambda: self.op(self.x(0), self.x(1), self.x(2))}
        variants: Variants = {"": lambda: self.op(self.x(), self.x(1, below=8 * ("SHIFT" in self.operator.name)))}
        if self.operator.name == "ADD":
            variants["per channel"] = lambda: self.op(self.x(), self.x(1, (1, 1, 1, self.image[3])))
            variants["per pixel"] = lambda: self.op(self.x(), self.x(1, (*self.image[:3], 1)))
            variants["chain"] = lambda: self.b.abs(self.b.mul(self.op(x := self.x(), self.x(1)), x))
        return variants

    def reduction(self) -> Variants:
        return {f"axis {axis}": partial(lambda axis: self.op(self.x(), axis=axis), axis) for axis in (1, 3)}

    def concat(self) -> Variants:
        return {f"axis {axis}": partial(lambda axis: self.op(self.x(), self.x(), axis=axis), axis) for axis in (1, 3)}

    def _weighted(self, shape: tuple[int, ...], weights: tuple[int, ...], *rest: Any, **attrs: Any) -> Variants:
        return {
            "constant": lambda: self.op(self.x(0, shape), self.data(1, weights), *rest, **attrs),
            "run-time": lambda: self.op(self.x(0, shape), self.x(1, weights), *rest, **attrs),
        }

    def convolution(self) -> Variants:
        side, depth = (28, 128) if self.large else (8, max(8, self.unit))
        if self.operator.name == "CONV2D_BLOCK_SCALED":
            lists = {"pad": [1] * 4, "stride": [1, 1], "dilation": [1, 1]}
            return self._weighted((1, side, side, depth), (2 * depth, 3, 3, depth), **lists)
        if self.operator.name == "DEPTHWISE_CONV2D":
            return self._weighted(self.image, (3, 3, self.image[3], 1), pad=[1] * 4)
        if self.operator.name == "CONV3D":
            return self._weighted((1, 4, side, side, depth // 2), (depth // 2, 3, 3, 3, depth // 2), pad=[1] * 6)
        return self._weighted((1, side, side, depth), (2 * depth, 3, 3, depth), pad=[1] * 4)

    def transpose_convolution(self) -> Variants:
        side, depth = (32, 128) if self.large else (8, 8)
        return self._weighted((1, side, side, depth), (depth, 4, 4, depth), stride=(2, 2))

    def matmul(self) -> Variants:
        side = 640 if self.large else max(16, self.unit)
        return self._weighted((1, side, side), (1, side, side))

    def pool(self) -> Variants:
        return {"": lambda: self.op(self.x(), kernel=(2, 2), stride=(2, 2), pad=(0,) * 4)}

    def fourier(self) -> Variants:
        shape = (16 // self.part, 64, 64) if self.large else (1, 8, 8)
        return {"": lambda: self.op(*(self.x(0, shape) for _ in self.operator.inputs))}

    def pad(self) -> Variants:
        return {"": lambda: self.op(self.x(), [0, 0, 1, 1, 1, 1, 0, 0])}

    def reshape(self) -> Variants:
        return {"": lambda: self.op(self.x(), [math.prod(self.image)])}

    def slice(self) -> Variants:
        return {"": lambda: self.op(self.x(), [0, 1, 1, 0], np.subtract(self.image, [0, 2, 2, 0]))}

    def tile(self) -> Variants:
        return {"": lambda: self.op(self.x(), [1, 2, 1, 2])}

    def transpose(self) -> Variants:
        orders = {"elements": (0, 3, 1, 2), "rows": (0, 2, 1, 3)}
        return {label: partial(lambda p: self.op(self.x(), perms=p), perms) for label, perms in orders.items()}

    def indexed(self) -> Variants:
        shape = (1, self.image[1] * self.image[2], self.image[3])
        indices = np.random.default_rng(0).permutation(shape[1]).astype(np.int32)[None]
        if self.operator.name.startswith("ROW_"):
            starts = indices[:, ::4] // 2
            return {"4 rows": lambda: self.op(self.x(0, shape), self.given(starts, DType.INT32), [4])}
        updates = self.operator.inputs[2:]
        return {
            "": lambda: self.op(
                self.x(0, shape), self.given(indices, DType.INT32), *(self.x(2, shape) for _ in updates)
            )
        }

    def resize(self) -> Variants:
        shape = (1, self.image[1] // 2, self.image[2] // 2, self.image[3])
        widens = self.row.types["out_t"] is not self.dtype()
        modes = ["nearest", "bilinear"] if self.dtype().is_float else ["bilinear" if widens else "nearest"]
        return {
            mode: partial(lambda mode: self.op(self.x(0, shape), [4, 2, 4, 2], [-1, -1], [1, 1], mode=mode), mode)
            for mode in modes
        }

    def rescale(self) -> Variants:
        scale32, channels = self.dtype() is not DType.INT48, self.image[3]
        multipliers, shifts = (np.arange(channels) + 20_000) << 16 * scale32, [18 + 16 * scale32] * channels
        return {"": lambda: self.op(self.x(), multipliers, shifts, scale32=scale32, per_channel=True)}

    def shape(self) -> Variants:
        """These fold away, so what is timed is the ABS beside them."""

        def build() -> Any:
            x = self.given(_random(DType.FP32, self.image, False, 0), DType.FP32)
            if self.operator.name == "DIM":
                self.op(x, axis=0)
            else:
                self.op(
                    *(self.b.const([1, 1], DType.SHAPE) if x.type is DType.SHAPE else 1 for x in self.operator.inputs)
                )
            return self.b.abs(x)

        return {"folded": build}

    def _block(self, body: Callable[..., Any], *like: Any) -> Graph:
        b = Builder(parent=self.b)
        return b.build(body(b, *(b.input(x.name, x.dtype, x.shape) for x in like)))

    def cond_if(self) -> Variants:
        def build() -> Any:
            condition, x = self.given(np.array(True), DType.BOOL), self.x(1)
            then, otherwise = self._block(lambda b, x: b.abs(x), x), self._block(lambda b, x: b.ceil(x), x)
            return self.op(condition, x, then_graph=then, else_graph=otherwise)

        return {"": build}

    def while_loop(self) -> Variants:
        def build() -> Any:
            state = self.given(np.array(0, np.int32), DType.INT32), self.x()
            cond = self._block(lambda b, count, _: b.greater(10, count), *state)
            body = self._block(lambda b, count, x: [b.add(count, 1), b.add(x, x)], *state)
            return self.op(*state, cond_graph=cond, body_graph=body)

        return {"10 turns": build}

    def variable(self) -> Variants:
        def build() -> Any:
            self.b.variable("v", self.dtype(), self.image)
            self.op(self.x(), name="v")
            return self.b.variable_read(name="v")

        return {"and read": build}


def _is_timed(operator: Operator, row: Row) -> bool:
    """Of the draft: the types of networks, int64 arithmetic, and fp4 and fp8 blocks in products and casts."""
    types = {kind for column, kind in row.types.items() if column != "index_t"}
    if row.types.get("index_t") is DType.INT64 or operator.name == "DIM":
        return types == {DType.FP32} and operator.name == "DIM"
    if any(kind.is_mx for kind in types):
        others = types - {DType.FP32, DType.FP8UE8M0}
        is_usual = len(others) == 1 and others.pop().unscaled in (DType.FP4E2M1, DType.FP8E4M3)
        is_even = len({row.types[key] for key in ("in_t", "B_t", "weight_t") if key in row.types}) < 2
        return is_usual and is_even and (not operator.stable or operator.name in ("CAST", "CONV2D"))
    return types == {DType.INT64} if operator.stable else types <= {DType.INT8, DType.INT32, DType.FP32}


def _rows(operator: Operator) -> dict[str, Row]:
    """The type rows by label. One fp8 type stands for both, the widest accumulator for all, and a few for the draft."""
    found = {}
    for row in operator.rows:
        if row not in operator.stable and not _is_timed(operator, row):
            continue
        types = [kind for column, kind in row.types.items() if column not in ("acc_t", "index_t", "resize_t")]
        wanted = DType.FP8E5M2 not in types and (operator.name != "CAST" or any(hub in types for hub in _HUBS))
        if wanted:
            found["-".join(map(str, dict.fromkeys(types))) or "fp32"] = row
    return found


def _build(operator: Operator, row: Row, large: bool, label: str, part: int = 1) -> tuple[Graph, list[Array]]:
    case = Case(operator, row, large, part)
    return case.b.build(getattr(case, operator.family)()[label]()), case.arrays


def cases() -> Iterator[tuple[str, Callable[..., tuple[Graph, list[Array]]]]]:
    """Each name, with a function that builds the graph and its inputs. Constants and CUSTOM run no code of ours.

    With `part=16`, a large case that is no dense product gets a sixteenth of its data.
    """
    for operator in OPERATORS.values():
        if operator.family in ("constant", "custom") or operator.name in ("VARIABLE", "VARIABLE_READ"):
            continue
        for types, row in _rows(operator).items():
            for label in getattr(Case(operator, row, False), operator.family)():
                for size in ("small", "large"):
                    name = " ".join(filter(None, [operator.name, types, size, label]))
                    yield name, partial(_build, operator, row, size == "large", label)
