"""Attention, softmax and norms, which run a band of rows at a time."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from support.guards import run_guarded
from support.layers import Net
from support.properties import SEEDS, assert_right, assert_same_bits, examples, run, steps_of

import tosa_jit
from tosa_jit import DType
from tosa_jit.conformance.construct import Seeded
from tosa_jit.graph.plan.records import Contraction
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


def assert_one_group_with_the_same_bits(case, kept):
    """Every tensor is an output of the case. `kept` of them are outputs of the fused graph too."""
    outputs, fused = assert_right(case, targets.runnable()[:1]), case.keeping(kept)
    for name, threads in zip(targets.runnable(), (2, 1, 7, 3, 2), strict=False):
        assert_same_bits(run(fused, name, threads=threads), outputs, f"fused on {name} and apart")
    assert_same_bits(run_guarded(fused.graph, fused.inputs, True, 2), outputs, "between guards")
    (group,) = (step.record for step in steps_of(fused) if step.kernel == "group")
    return group


@examples(14)
@given(SEEDS, st.booleans(), st.sampled_from([None, "input", "input rows", "constant rows"]), st.booleans())
def test_attention_is_one_group(seed, quantized, mask, keeps_a_middle_tensor):
    choices = Seeded("attention", seed)
    sizes = [choices.integer(*bounds) for bounds in ((1, 4), (48, 150), (90, 300), (5, 40))]
    case = attention(Net(choices, quantized), *sizes, mask)
    outputs = case.graph.outputs
    group = assert_one_group_with_the_same_bits(case, outputs[-1:] + outputs[-5:-4] * keeps_a_middle_tensor)
    assert sum(isinstance(stage, Contraction) for stage in group.stages) == 2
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
    assert len(assert_one_group_with_the_same_bits(case, case.graph.outputs[-1:]).stages) == 6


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
