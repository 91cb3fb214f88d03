"""The dot-product test sets 0 to 5 of the specification's Appendix A."""

import math
from dataclasses import dataclass
from typing import Any

from tosa_jit.datagen.lazy import Lazy, natural
from tosa_jit.datagen.values import element_type
from tosa_jit.dtypes import Array, DType, Shape
from tosa_jit.errors import InputError
from tosa_jit.ir import Node
from tosa_jit.spec import OPERATORS
from tosa_jit.spec.dot_products import DOT_PRODUCTS

_WITH_TEST_SETS = [op for op in DOT_PRODUCTS if OPERATORS[op].stable]

# The specification's B, by input and output type: the greatest input whose square does not overflow the output.
_BOUNDS = {
    (DType.FP8E4M3, DType.FP8E4M3): 20.0,
    (DType.FP8E4M3, DType.FP16): 240.0,
    (DType.FP8E4M3, DType.FP32): 448.0,
    (DType.FP8E5M2, DType.FP8E5M2): 224.0,
    (DType.FP8E5M2, DType.FP16): 224.0,
    (DType.FP8E5M2, DType.FP32): 57344.0,
    (DType.FP16, DType.FP16): 255.875,
    (DType.FP16, DType.FP32): 65504.0,
    (DType.BF16, DType.BF16): 2.0**64 - 2.0**56,
    (DType.BF16, DType.FP32): 2.0**64 - 2.0**56,
    (DType.FP32, DType.FP32): 2.0**64 - 2.0**40,
}


@dataclass(frozen=True)
class DotProduct(Lazy):
    """Operand `position` of operator `op` in test set `test_set`. `dot_product_inputs` makes these for a node.

    `ks` is the length of each dot product, `kernel` the window of a convolution or pooling, `axis` REDUCE_SUM's.
    A bias needs `input`, the type of operand 0, if that is not its own.
    """

    op: str
    position: int
    test_set: int
    ks: int
    output: DType
    kernel: Shape = ()
    axis: int = 0
    input: Any = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.op not in _WITH_TEST_SETS:
            raise InputError(f"{self.op} has no dot-product test sets; these have: {', '.join(_WITH_TEST_SETS)}")
        self._settle(
            position=natural(f"the position of an operand of {self.op}", self.position, DOT_PRODUCTS[self.op] - 1),
            test_set=natural("the test set", self.test_set, 5),
            ks=natural("ks", self.ks),
            output=element_type(self.output),
            input=element_type(self.input or self.element),
            kernel=tuple(natural("a kernel size", size, 2**31) for size in self.kernel),
            axis=natural("the axis", self.axis, max(len(self.shape) - 1, 0)),
        )
        own_type = self.output if self.position == 2 else self.input
        if (self.input, self.output) not in _BOUNDS or self.element is not own_type:
            raise InputError(f"no dot-product test set from {self.input} to {self.output} has {self.element} data here")
        if not self.shape or len(self._periods()) != len(self.shape) or 0 in (self.ks, *self.kernel):
            found = f"shape {list(self.shape)}, kernel {list(self.kernel)} and ks {self.ks}"
            raise InputError(f"{found} do not fit operand {self.position} of {self.op}")

    def _periods(self) -> Shape:
        """The specification's `k` is the number whose digits are each index modulo its axis's period."""
        shape = self.shape
        match self.op, self.position:
            case _, 2:
                return (1,)
            case "REDUCE_SUM", _:
                return tuple(size if axis == self.axis else 1 for axis, size in enumerate(shape))
            case "MATMUL", position:
                return (1, 1, self.ks) if position == 0 else (1, self.ks, 1)
            case "DEPTHWISE_CONV2D", position:
                return (1, *self.kernel, 1) if position == 0 else (*shape[:2], 1, 1)
            case ("FFT2D" | "RFFT2D", _) | (_, 1):
                return (1, *shape[1:])
        return (1, *self.kernel, *shape[-1:])

    def _generate(self, out: Array, threads: int | None) -> None:
        from tosa_jit.datagen import generate

        imaginary = self.op == "FFT2D" and self.position == 1  # continues the sequence of the real part
        generate.dot_product(
            out.reshape(self.shape),
            self.element,
            test_set=self.test_set,
            parameter=0 if imaginary else self.position,
            first=self.size if imaginary else 0,
            ks=self.ks,
            bound=_BOUNDS[self.input, self.output],
            periods=self._periods(),
            threads=threads,
        )


def _window(node: Node) -> Shape:
    if node.op == "AVG_POOL2D":
        return tuple(node.attrs["kernel"])
    if "CONV" not in node.op:
        return ()
    weight = node.inputs[1].shape
    return weight[:2] if node.op == "DEPTHWISE_CONV2D" else weight[1:-1]


def kernel_size(node: Node) -> int:
    """The specification's KS: how many products each output of this node sums."""
    shape = node.inputs[0].shape
    match node.op:
        case "REDUCE_SUM":
            return shape[int(node.attrs["axis"])]
        case "FFT2D" | "RFFT2D":
            return shape[1] * shape[2] * len(node.inputs)
        case "AVG_POOL2D" | "DEPTHWISE_CONV2D":
            return math.prod(_window(node))
    return math.prod(_window(node)) * shape[-1]


def dot_product_inputs(node: Node, test_set: int) -> list[DotProduct]:
    """Describe the leading operands of a float operator in `DOT_PRODUCTS`: all but the zero points."""
    common = test_set, kernel_size(node), node.outputs[0].dtype, _window(node), node.attrs.get("axis", 0)
    operands = node.inputs[: DOT_PRODUCTS[node.op]]
    return [DotProduct(x.shape, x.dtype, node.op, i, *common, operands[0].dtype) for i, x in enumerate(operands)]
