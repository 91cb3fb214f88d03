"""Layers with the fusions and algorithms of real networks, built from a source of choices."""

import numpy as np

from tosa_jit import Builder, DType
from tosa_jit.conformance.construct import Case


class Net:
    """A builder with random constants, for int8 or fp32."""

    def __init__(self, choices, quantized):
        self.b, self.choices, self.quantized, self.inputs = Builder(), choices, quantized, []
        self.random = np.random.default_rng(choices.integer(0, 2**31))

    def data(self, *shape):
        if self.quantized:
            return self.random.integers(-128, 128, shape).astype(np.int8)
        return self.random.normal(size=shape).astype(np.float32)

    def weights(self, *shape):
        """Evenly spread, as generated tests have them, or bell-shaped, as trained networks do."""
        if self.quantized and (spread := self.choices.pick([0, 20, 45])):
            return np.clip(self.random.normal(size=shape) * spread, -128, 127).astype(np.int8)
        return self.data(*shape)

    def input(self, *shape):
        self.inputs.append(self.data(*shape))
        return self.b.input(f"x{len(self.inputs)}", DType.INT8 if self.quantized else DType.FP32, shape)

    def zero_point(self, often=0):
        value = self.choices.pick([often, often, self.choices.integer(-128, 127)])
        return np.int8([value]) if self.quantized else np.float32([0])

    def convolve(self, x, channels, kernel, stride=1, dilation=1, depthwise=False):
        inputs, reach = x.shape[3], [(k - 1) * dilation for k in kernel]
        pad = []
        for size, span in zip(x.shape[1:3], reach, strict=True):
            before = self.choices.pick([span // 2, span // 2, span // 2, 0, span])
            after = max(span // 2, span + 1 - size - before)
            pad += before, after + -(size - 1 + before + after - span) % stride
        weights = self.data(*kernel, inputs, 1) if depthwise else self.weights(channels, *kernel, inputs)
        bias = self.data(inputs if depthwise else channels)
        return self.b.op(
            "DEPTHWISE_CONV2D" if depthwise else "CONV2D",
            *(x, weights, bias.astype(np.int32) * 99 if self.quantized else bias),
            *(self.zero_point(-128), self.zero_point()),
            pad=pad, stride=(stride, stride), dilation=(dilation, dilation),
        )  # fmt: skip

    def rescale(self, x, dtype, shift, per_channel=False):
        count = x.shape[-1] if per_channel else 1
        zeros = [self.zero_point(-128) if t is DType.INT8 else np.zeros(1, t.numpy) for t in (x.dtype, dtype)]
        return self.b.rescale(
            x, self.random.integers(2**30, 2**31, count).astype(np.int32),
            self.random.integers(shift, shift + 3, count).astype(np.int8), *zeros, dtype=dtype, scale32=True,
            per_channel=per_channel, rounding_mode=self.choices.pick(["SINGLE_ROUND", "DOUBLE_ROUND"]),
        )  # fmt: skip

    def activate(self, sums):
        if self.quantized:
            return self.rescale(sums, DType.INT8, 39, self.choices.pick([True, False]))
        return self.b.clamp(sums, min_val=-1.0, max_val=6.0)

    def add(self, a, b):
        if not self.quantized:
            return self.b.add(a, b)
        return self.rescale(self.b.add(*(self.rescale(x, DType.INT32, 11) for x in (a, b))), DType.INT8, 50)

    def case(self, *outputs):
        return Case(self.b.build(outputs), self.inputs)


def layer(choices, quantized, kind):
    """A convolution with its activation and perhaps a residual. Every tensor is an output, the last one last."""
    net, size = Net(choices, quantized), choices.integer
    channels = choices.pick([8, 16, 24, 48, 64, size(4, 70)])
    x = net.input(choices.pick([1, 1, 2]), size(1, 30), size(1, 30), choices.pick([channels, 32, size(3, 70)]))
    if kind == "winograd":
        x = net.input(1, size(7, 30), size(7, 30), choices.pick([32, 48, size(33, 70)]))
        sums = net.convolve(x, max(channels, 16), (3, 3))
    elif kind == "depthwise":
        kernel = choices.pick([(3, 3), (3, 3), (5, 5), (7, 7), (size(1, 9), size(1, 9)), (2, size(9, 35))])
        sums = net.convolve(x, 0, kernel, choices.pick([1, 1, 2, 5]), choices.pick([1, 1, 2]), depthwise=True)
    else:
        sums = net.convolve(x, channels, choices.pick([(1, 1), (1, 1), (3, 1), (2, 4)]), choices.pick([1, 1, 2]))
    y = net.activate(sums)
    if choices.pick([False, True]):
        net.add(y, net.input(*y.shape))
    return net.case(*[node.outputs[0] for node in net.b.nodes if node.inputs])
