"""Real arithmetic in TOSA operators: in fp32, or quantized to int8 as converters write it."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from perf.engines import Array
from tosa_jit import Builder, DType
from tosa_jit.ir import Value

_FUNCTIONS: dict[str, Callable[[Array], Array]] = {
    "EXP": np.exp,
    "RECIPROCAL": lambda x: 1 / np.maximum(x, 1e-6),
    "RSQRT": lambda x: np.maximum(x, 1e-6) ** -0.5,
    "SIGMOID": lambda x: 1 / (1 + np.exp(-x)),
}


class Real(NamedTuple):
    """The numbers `(value - zero) * scale`."""

    value: Value
    scale: Any = 1.0
    zero: int = 0


class Arithmetic:
    """Build in fp32 first and run the graph for `results`. With these as `samples`, the same calls build in int8."""

    def __init__(self, samples: Iterable[Array] | None = None) -> None:
        self.b, self.quantized, self._samples = Builder(), samples is not None, iter(samples or ())
        self.results: list[Value] = []

    def _next_range(self) -> tuple[float, int]:
        sample = next(self._samples)
        low, high = min(float(sample.min()), 0), max(float(sample.max()), 0)
        return (high - low) / 255, round(-128 - low * 255 / (high - low))

    def _record(self, value: Value) -> Real:
        self.results.append(value)
        return Real(value)

    def _rescale(self, x: Real, scale: float, zero: int = 0, dtype: DType = DType.INT32) -> Real:
        fraction, exponent = np.frexp(np.atleast_1d(x.scale / scale))
        operands = x.value, (fraction * 2**31).astype(np.int32), 31 - exponent, x.zero, zero
        return Real(self.b.rescale(*operands, dtype=dtype, per_channel=fraction.size > 1), scale, zero)

    def _narrow(self, total: Value, scale: Any, relu: bool = False) -> Real:
        if not self.quantized:
            return self._record(self.b.clamp(total, min_val=0, max_val=np.inf) if relu else total)
        y = self._rescale(Real(total, scale), *self._next_range(), DType.INT8)
        return y._replace(value=self.b.clamp(y.value, min_val=y.zero, max_val=127)) if relu else y

    def _widen(self, x: Real, scale: float) -> Value:
        return self._rescale(x, scale).value if self.quantized else x.value

    def input(self, shape: Sequence[int]) -> Real:
        if self.quantized:
            return Real(self.b.input("x", DType.INT8, shape), *self._next_range())
        return self._record(self.b.input("x", DType.FP32, shape))

    def convolve(self, op: str, x: Real, weight: Array, scales: Array, bias: Array, relu: bool, **attrs: Any) -> Real:
        return self._narrow(self.b.op(op, x.value, weight, bias, x.zero, **attrs), x.scale * scales, relu)

    def matmul(self, x: Real, y: Real) -> Real:
        return self._narrow(self.b.matmul(x.value, y.value, x.zero, y.zero), x.scale * y.scale)

    def add(self, x: Real, y: Real, op: str = "ADD") -> Real:
        scale = max(x.scale, y.scale) / 2**16
        return self._narrow(self.b.op(op, self._widen(x, scale), self._widen(y, scale)), scale)

    def mul(self, x: Real, y: Real) -> Real:
        return self._narrow(self.b.mul(self._widen(x, x.scale), self._widen(y, y.scale)), x.scale * y.scale)

    def times(self, x: Real, factor: float) -> Real:
        if self.quantized:
            return x._replace(scale=x.scale * factor)
        return Real(self.b.mul(x.value, np.full((1,) * x.value.rank, factor, np.float32)))

    def sum_rows(self, x: Real) -> Real:
        return self._narrow(self.b.reduce_sum(self._widen(x, x.scale), axis=x.value.rank - 1), x.scale)

    def function(self, op: str, x: Real) -> Real:
        if not self.quantized:
            return self._record(self.b.op(op, x.value))
        scale, zero = self._next_range()
        table = _FUNCTIONS[op]((np.arange(-128, 128) - x.zero) * x.scale) / scale + zero
        return Real(self.b.table(x.value, table.round().clip(-128, 127).astype(np.int8)), scale, zero)

    def concat(self, parts: Sequence[Real]) -> Real:
        axis = parts[0].value.rank - 1
        if not self.quantized:
            return self._record(self.b.concat([x.value for x in parts], axis=axis))
        scale, zero = self._next_range()
        values = [self._rescale(x, scale, zero, DType.INT8).value for x in parts]
        return Real(self.b.concat(values, axis=axis), scale, zero)

    def keep(self, op: str, x: Real, *operands: Any, **attrs: Any) -> Real:
        """An operator whose output has its input's scale."""
        return x._replace(value=self.b.op(op, x.value, *operands, **attrs))
