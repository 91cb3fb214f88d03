"""Attention, norms and runs of layers, which go a band of rows at a time."""

from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import samples
from support.guards import run_guarded
from support.layers import Net
from support.properties import SEEDS, assert_right, assert_same_bits, examples, run, steps_of

import tosa_jit
from tosa_jit import DType
from tosa_jit.conformance.construct import Case, Seeded, Style, graph_case
from tosa_jit.graph.plan.records import Contraction
from tosa_jit.graph.schedule.group import choice
from tosa_jit.graph.schedule.group.bands import rows_backwards
from tosa_jit.kernels import targets


def softmax(net, x):
    b, axis = net.b, x.rank - 1
    if not net.quantized:
        exponentials = b.exp(b.sub(x, b.reduce_max(x, axis=axis)))
        return b.mul(exponentials, b.reciprocal(b.reduce_sum(exponentials, axis=axis)))
    below = b.sub(*(b.cast(part, dtype=DType.INT32) for part in (x, b.reduce_max(x, axis=axis))))
    exponentials = b.cast(b.table(b.cast(below, dtype=DType.INT8), net.data(256) // 2 + 64), dtype=DType.INT32)
    total = b.maximum(b.reduce_sum(exponentials, axis=axis), np.ones((1,) * x.rank, np.int32))
    return b.cast(b.intdiv(b.mul(exponentials, np.full((1,) * x.rank, 1000, np.int32)), total), dtype=DType.INT8)


def attention(net, heads, queries, keys, depth, mask=None):
    """With heads cut from the channels and put back, as converters write it."""
    b = net.b
    q, k, v = (b.transpose(net.input(rows, heads, depth), perms=(1, 0, 2)) for rows in (queries, keys, keys))

    def product(left, right):
        sums = b.matmul(left, right, net.zero_point(), net.zero_point())
        return net.rescale(sums, DType.INT8, 40) if net.quantized else sums

    scores = product(q, b.transpose(k, perms=(0, 2, 1)))
    if mask:
        shape = (1, queries if "rows" in mask else 1, keys)
        scores = net.add(scores, net.input(*shape) if "input" in mask else b.const(net.data(*shape)))
    b.transpose(product(softmax(net, scores), v), perms=(1, 0, 2))
    return net.case(*[node.outputs[0] for node in b.nodes if node.inputs])


def any_segments(choices, whole=False):
    """In place of those that cost least: each group as long as it can be, or else of any length; any size of band."""

    def segments(pipeline, machine):
        end, chosen = len(pipeline.flows), []
        while end:
            most = len(list(rows_backwards(pipeline.flows, end, range(1))))
            count = most if whole else choices.pick([most, most, choices.integer(1, most)])
            rows = pipeline.flows[end - 1].rows
            size = choices.pick([choices.integer(1, rows), choices.integer(max(rows // 4, 1), (rows + 1) // 2)])
            chosen.insert(0, choice.Segment(end - count, end, size * (count > 1)))
            end -= count
        return chosen

    return mock.patch.object(choice, "segments", segments)


def no_groups():
    return mock.patch("tosa_jit.graph.schedule.walk.pipelines", lambda records, uses: records)


def groups_of(case, **options):
    return [step.record for step in steps_of(case, **options) if step.kernel == "group"]


def assert_one_group_with_the_same_bits(case, kept):
    """Every tensor is an output of the case. `kept` of them are outputs of the fused graph too."""
    with no_groups():
        outputs, fused = assert_right(case, targets.runnable()[:1]), case.keeping(kept)
    assert_same_bits(run(fused, threads=2), outputs, "as the costs decide, and apart")
    with any_segments(Seeded("bands", len(case.inputs[0].flat)), whole=True):
        for name, threads in zip(targets.runnable(), (2, 1, 7, 3, 2), strict=False):
            assert_same_bits(run(fused, name, threads=threads), outputs, f"fused on {name} and apart")
        assert_same_bits(run_guarded(fused.graph, fused.inputs, True, 2), outputs, "between guards")
        return max(groups_of(fused), key=lambda group: len(group.records))


@examples(14)
@given(SEEDS, st.booleans(), st.sampled_from([None, "input", "input rows", "constant rows"]), st.booleans())
def test_attention_is_one_group(seed, quantized, mask, keeps_a_middle_tensor):
    choices = Seeded("attention", seed)
    sizes = [choices.integer(*bounds) for bounds in ((1, 4), (48, 150), (90, 300), (5, 40))]
    case = attention(Net(choices, quantized), *sizes, mask)
    outputs = case.graph.outputs
    group = assert_one_group_with_the_same_bits(case, outputs[-1:] + outputs[-5:-4] * keeps_a_middle_tensor)
    assert sum(isinstance(stage, Contraction) for stage in group.records) == 2
    assert group.private


@examples(8)
@given(SEEDS, st.integers(70, 300), st.sampled_from([(1000,), (3, 333)]))
def test_a_norm_is_one_group(seed, rows, shape):
    net = Net(Seeded("norm", seed), quantized=False)
    b, x = net.b, net.input(rows, *shape)
    share = np.full((1,) * x.rank, 1 / shape[-1], np.float32)
    centred = b.sub(x, b.mul(b.reduce_sum(x, axis=x.rank - 1), share))
    spread = b.rsqrt(b.mul(b.reduce_sum(b.mul(centred, centred), axis=x.rank - 1), share))
    b.mul(b.mul(centred, spread), net.data(*[1] * len(shape), shape[-1]))
    case = net.case(*[node.outputs[0] for node in b.nodes if node.inputs])
    assert len(assert_one_group_with_the_same_bits(case, case.graph.outputs[-1:]).records) == 6


@examples(6)
@given(SEEDS, st.sampled_from(["reverse", "transpose", "reduce"]))
def test_a_stage_that_reads_other_rows_ends_the_group(seed, how):
    net = Net(Seeded("across", seed), quantized=False)
    b, y = net.b, softmax(net, net.input(260, 260))
    other = {
        "reverse": b.reverse(y, axis=0),
        "transpose": b.transpose(y, perms=(1, 0)),
        "reduce": b.reduce_max(y, axis=0),
    }
    b.add(y, other[how])
    case = net.case(*[node.outputs[0] for node in b.nodes if node.inputs])
    group = assert_one_group_with_the_same_bits(case, case.graph.outputs[-1:])
    assert not any(name.startswith("ADD") for name in group.sources)


@examples(3)
@given(st.integers(500, 1000))
def test_the_memory_of_attention_grows_in_line_with_the_sequence(length):
    def arena_bytes(rows):
        case = attention(Net(Seeded("long"), quantized=False), 2, rows, rows, 16)
        return tosa_jit.compile(case.keeping(case.graph.outputs[-1:]).graph, threads=2).executor([]).arena_bytes

    assert arena_bytes(8 * length) < 9 * arena_bytes(length)


def inverted_residual(net, x, stride=1, kernel=3, dilation=1):
    """Expand, depthwise and project."""
    wide = net.activate(net.convolve(x, 3 * x.shape[3], (1, 1)))
    wide = net.activate(net.convolve(wide, 0, (kernel, kernel), stride, dilation, depthwise=True))
    narrow = net.activate(net.convolve(wide, x.shape[3], (1, 1)))
    return net.add(narrow, x) if narrow.shape == x.shape else narrow


def grouped_convolution(net, x, groups, stride=1):
    """As converters write it. The activation comes before the parts are joined, or after."""
    b, each, is_early = net.b, x.shape[3] // groups, net.choices.pick([True, False])
    window = {"pad": (1, (1 - x.shape[1]) % stride + 1, 1, (1 - x.shape[2]) % stride + 1), "stride": (stride, stride)}
    slices = [b.slice(x, [0, 0, 0, each * k], [*x.shape[:3], each]) for k in range(groups)]
    parts = [b.conv2d(part, net.weights(each, 3, 3, each), **window) for part in slices]
    joined = b.concat([net.activate(part) if is_early else part for part in parts], axis=3)
    return joined if is_early else net.activate(joined)


def any_layer(net, x):
    choices, b = net.choices, net.b
    kind, stride = choices.pick(["block", "block", "conv", "pool", "shortcut", "grouped"]), choices.pick([1, 1, 2])
    if kind == "block":
        return inverted_residual(net, x, stride, choices.pick([3, 3, 5, 2]), choices.pick([1, 1, 2]))
    if kind == "conv":
        return net.activate(net.convolve(x, choices.pick([5, 16]), choices.pick([(3, 2), (1, 3), (4, 1)]), stride))
    if kind == "grouped":
        return grouped_convolution(net, x, 2, stride)
    if kind == "pool":
        window = {"kernel": (3, 2), "stride": (1, 1), "pad": (1, 1, 1, 0)}
        return choices.pick([b.max_pool2d(x, **window), b.avg_pool2d(x, net.zero_point(), net.zero_point(), **window)])
    return net.add(b.max_pool2d(x, kernel=(2, 1), stride=(1, 1), pad=(0, 1, 0, 0)), x)


@pytest.mark.parametrize("quantized", [True, False], ids=["int8", "fp32"])
@examples(10)
@given(seed=SEEDS)
def test_layers_give_the_same_bits_in_any_groups_and_bands(quantized, seed):
    choices = Seeded("layers", seed)
    net, size = Net(choices, quantized), choices.integer
    height, width = choices.pick([(size(6, 40), size(1, 12)), (size(6, 40), 8), (1, size(20, 60))])
    tensors = [inverted_residual(net, net.input(choices.pick([1, 1, 3]), height, width, choices.pick([4, 16])))]
    for _ in range(size(1, 3)):
        tensors.append(any_layer(net, tensors[-1]))
    case = net.case(*dict.fromkeys([choices.pick(tensors), tensors[-1]]))
    with no_groups():
        outputs = run(case)
        if quantized:
            assert assert_right(case, targets.runnable()[:1]) is not None
    for whole, name in ((True, None), (False, choices.pick(targets.runnable()))):
        with any_segments(choices, whole):
            assert_same_bits(run(case, name, threads=3), outputs, f"in groups on {name} and apart")
            assert not whole or max(len(group.records) for group in groups_of(case)) >= 2 + (height > 1)
    with any_segments(choices):
        assert_same_bits(run_guarded(case.graph, case.inputs, True, 2), outputs, "between guards")


@pytest.mark.parametrize("quantized", [True, False], ids=["int8", "fp32"])
def test_the_costs_keep_the_wide_tensors_of_a_block_out_of_memory(quantized):
    net = Net(Seeded("block"), quantized)
    (group,) = groups_of(net.case(inverted_residual(net, net.input(1, 56, 56, 32))), threads=2)
    assert (len(group.records), len(group.private)) == (3, 2)


@pytest.mark.parametrize("quantized", [True, False], ids=["int8", "fp32"])
@examples(4)
@given(seed=SEEDS)
def test_a_grouped_convolution_is_one_step(quantized, seed):
    choices = Seeded("grouped", seed)
    net, groups = Net(choices, quantized), choices.pick([2, 8, 32])
    case = net.case(grouped_convolution(net, net.input(1, 28, 28, 4 * groups), groups, choices.pick([1, 2])))
    assert groups == 2 or [step.kernel for step in steps_of(case, threads=2)] == ["group"]
    with no_groups():
        outputs = assert_right(case, targets.runnable()[:1]) if quantized else run(case)
    assert_same_bits(run(case, threads=2), outputs, "as one step and apart")


def test_a_band_checks_the_rows_that_no_window_reads():
    b, data = tosa_jit.Builder(), np.ones((1, 9, 8, 16), np.int32)
    data[0, 3, 5, 2] = 0
    quotients = b.cast(b.intdiv(np.int32([[[[7]]]]), b.input("x", DType.INT32, data.shape)), dtype=DType.INT8)
    case = Case(b.build(b.max_pool2d(quotients, kernel=(1, 1), stride=(2, 1), pad=(0, 0, 0, 0))), [data])
    with any_segments(Seeded("unread"), whole=True):
        assert groups_of(case)
        with pytest.raises(tosa_jit.UnpredictableError, match="division_by_zero"):
            run(case)


@examples(4)
@given(SEEDS, st.booleans())
def test_a_concat_of_many_narrow_tensors_is_one_step(seed, quantized):
    net = Net(Seeded("concat", seed), quantized)
    parts = [net.input(40, 101, net.choices.integer(2, 6)) for _ in range(12)]
    case = net.case(net.b.concat(parts, axis=2))
    assert [step.kernel for step in steps_of(case, threads=2)] == ["group"]
    assert assert_right(case) is not None


ROW_OPS = {"CONV2D", "DEPTHWISE_CONV2D", "MATMUL", "MAX_POOL2D", "AVG_POOL2D", "REDUCE_MAX", "REDUCE_SUM", "ARGMAX"}
ROW_OPS |= {"RESCALE", "ADD", "MUL", "TABLE", "PAD", "RESHAPE", "TRANSPOSE", "SLICE", "CONCAT", "REVERSE", "GATHER"}


@examples(40)
@given(SEEDS, st.sampled_from([DType.INT8, DType.FP32, DType.FP16]))
def test_any_graph_gives_the_same_bits_in_any_groups(seed, dtype):
    choices = Seeded("any", seed)
    case = graph_case(choices, Style(max_elements=3000), ops=ROW_OPS, dtypes=[dtype]).materialised()
    used = {value for node in case.graph.nodes for value in node.inputs}
    case = case.keeping([value for value in case.graph.outputs if value not in used or choices.integer(0, 4) == 0])
    with no_groups():
        apart = samples.outcome(case)
    with any_segments(choices):
        assert samples.outcome(case, threads=3) == apart
