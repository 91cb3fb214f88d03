"""The parts of a convolution or MATMUL, from which `sums` and `windows` build their faults."""

import math

import numpy as np

SLIDING = "CONV2D CONV3D DEPTHWISE_CONV2D"
CONVOLUTIONS = f"{SLIDING} TRANSPOSE_CONV2D"
PRODUCTS = f"{CONVOLUTIONS} MATMUL"
DENSE = "CONV2D CONV3D TRANSPOSE_CONV2D MATMUL"


def bias(s):
    return 0 if s.op == "MATMUL" else s.operands[2]


def centred(s):
    """The two factors, less their zero points."""
    return s.x - s.operands[-2][0], s.y - s.operands[-1][0]


def dot(s, x=None, weight=None):
    """The sums of products of centred factors, without the bias."""
    x, weight = (own if other is None else other for own, other in zip(centred(s), (x, weight), strict=True))
    return s.result(x, weight, *[np.zeros(1, s.x.dtype)] * (len(s.operands) - 2))


def term_numbers(s):
    """For each weight, its place in the sum that it belongs to."""
    shape = s.y.shape
    summed = {"MATMUL": (1, shape[1], 1), "DEPTHWISE_CONV2D": (*shape[:2], 1, 1)}.get(s.op, (1, *shape[1:]))
    return np.arange(math.prod(summed)).reshape(summed)


def part(s, chosen):
    """The sums over the chosen terms only."""
    return dot(s, weight=np.where(chosen, centred(s)[1], 0))
