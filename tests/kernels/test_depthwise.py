"""Every tile of the depthwise and pooling kernel, forced in turn on each target."""

import numpy as np
import pytest
from support.layers import Net
from support.properties import assert_right, kernels_of, steps_of

from tosa_jit.conformance.construct import Seeded
from tosa_jit.graph.schedule import depthwise_tiles
from tosa_jit.kernels import targets


def window(kind, stride):
    net = Net(Seeded(kind), quantized="int8" in kind)
    x, geometry = net.input(1, 5, 21, 69), {"stride": (stride, stride), "pad": (1, 1, 1, 1)}
    if "pool" in kind:
        return net.case(net.b.op("MAX_POOL2D" if net.quantized else "AVG_POOL2D", x, kernel=(3, 3), **geometry))
    zeros = {"input_zp": np.int8([-9]), "weight_zp": np.int8([13 * ("zero" in kind)])} if net.quantized else {}
    return net.case(net.b.depthwise_conv2d(x, net.data(3, 3, 69, 1), **zeros, **geometry))


@pytest.mark.parametrize("name", targets.runnable())
@pytest.mark.parametrize("kind", ["fp32", "int8", "int8 around a zero point", "int8 pool", "fp32 pool"])
def test_each_width_and_each_number_of_pixels(name, kind, monkeypatch):
    """They vary together, each from its least to its most."""
    seen = set()
    for turn in range(8):

        def choose(problem, target, turn=turn):
            options = list(depthwise_tiles.candidates(problem, target))
            fitting = [option for option in options if option.run.pixels == turn + 1] or options
            return fitting[-1 - turn % len(fitting)]

        monkeypatch.setattr(depthwise_tiles, "choose", choose)
        case = window(kind, stride=1 + turn % 2)
        (step,) = steps_of(case, name)
        seen.add(step.tile.reading.run.pixels)
        assert step.kernel == ("pool" if "pool" in kind else "depthwise")
        assert assert_right(case, [name]) is not None
    assert seen >= set(range(1, 8))


@pytest.mark.parametrize("quantized", [True, False], ids=["int8", "fp32"])
def test_one_channel_with_a_multiplier_is_a_dense_convolution(quantized):
    net = Net(Seeded("multiplier"), quantized)
    case = net.case(net.b.depthwise_conv2d(net.input(1, 9, 9, 1), net.data(3, 3, 1, 70), pad=(1, 1, 1, 1)))
    assert kernels_of(case) == ["conv"]
    assert assert_right(case) is not None


@pytest.mark.parametrize("quantized", [True, False], ids=["int8", "fp32"])
@pytest.mark.parametrize(("kernel", "stride", "pad"), [((3, 3), (1, 1), (1, 1, 1, 1)), ((5, 4), (2, 1), (4, 4, 0, 3))])
def test_a_large_average_is_pooled_in_regions(quantized, kernel, stride, pad):
    net = Net(Seeded("regions"), quantized)
    x = net.input(1, 261, 140, 9)
    case = net.case(net.b.avg_pool2d(x, net.zero_point(5), net.zero_point(), kernel=kernel, stride=stride, pad=pad))
    assert kernels_of(case).count("pool") == (9 if pad[2] else 6)
    assert assert_right(case, targets.runnable()[:1]) is not None
