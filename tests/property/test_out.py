"""An output may be written into an input's array. A cache then has only its new rows written, in its own layout."""

import math
from unittest import mock

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from support.properties import SEEDS, assert_right, assert_same_bits, examples
from support.state import SHAPE, data, scramble

import tosa_jit
from tosa_jit import Builder, DType, oracle
from tosa_jit.conformance.construct import Case
from tosa_jit.graph.plan.records import Map, reads
from tosa_jit.graph.runtime.executor import Runner
from tosa_jit.graph.schedule import assemble


@examples(12)
@given(SEEDS, st.permutations([2, 3, 24, 160]), st.integers(1, 2))
def test_a_cache_is_scattered_into_between_transposes_with_one_straight_copy_or_none(seed, shape, count):
    b, axis, size = Builder(), shape.index(24), math.prod(shape)
    order = [axis, *[other for other in range(4) if other != axis]]
    turned = b.transpose(b.input("old", DType.INT8, shape), perms=order)
    given = b.input("at", DType.INT32, (1, count)), b.input("new", DType.INT8, (1, count, size // 24))
    flat = b.scatter(b.reshape(turned, [1, 24, size // 24]), *given)
    graph = b.build({"cache": b.transpose(b.reshape(flat, turned.shape), perms=np.argsort(order))})
    at = np.random.default_rng(seed).permutation(24)[None, :count].astype(np.int32)
    inputs = [data(seed, *shape), at, data(seed + 1, *given[1].shape)]
    expected, model = assert_right(Case(graph, inputs)), tosa_jit.compile(graph)
    assert len([record for record in model.plan().main if isinstance(record, Map) and record.target.size == size]) == 1
    (update,) = model.executor(inputs).program.updates
    with mock.patch.object(Runner, "_allocate", side_effect=AssertionError):
        assert_same_bits(model.run(inputs, out={"cache": inputs[0]}), expected, "in place")
    assert model.schedule().main[update.step].target.size == size


@examples(4)
@given(SEEDS, st.permutations([2, 3, 4]))
def test_a_reshape_that_the_next_undoes_copies_nothing(seed, shape):
    b = Builder()
    turned = b.transpose(b.input("x", DType.INT8, shape), perms=[1, 0, 2])
    graph = b.build(b.bitwise_not(b.reshape(b.reshape(b.reshape(turned, [24]), [2, 12]), turned.shape)))
    assert assert_right(Case(graph, [data(seed, *shape)])) is not None
    assert len(tosa_jit.compile(graph).plan().main) == 1


@examples(6)
@given(SEEDS, st.integers(1, 3), st.integers(2, 40), st.integers(1, 70), st.booleans())
def test_a_scatter_of_every_row_reads_no_old_one(seed, batch, rows, channels, repeats):
    b, shape = Builder(), (batch, rows, channels)
    at = np.random.default_rng(seed).random(shape[:2]).argsort().astype(np.int32)
    at[-1, -1] = at[-1, 0 if repeats else -1]
    old, new = b.input("old", DType.INT8, shape), b.input("new", DType.INT8, shape)
    graph = b.build(b.scatter(old, b.input("at", DType.INT32, at.shape), new))
    assert (assert_right(Case(graph, [data(seed, *shape), data(seed + 1, *shape), at])) is None) == repeats
    plan = tosa_jit.compile(graph).plan()
    assert all(plan.inputs[0].view.buffer not in reads(record) for record in plan.main)


@examples(40)
@given(st.data())
def test_whatever_needs_an_input_gets_it_before_an_output_takes_its_place(drawn):
    b = Builder()
    for seed, name in enumerate("ab"):
        b.variable(name, DType.INT8, SHAPE, data(seed, *SHAPE))
    values = scramble(b, drawn.draw, [b.input(name, DType.INT8, SHAPE) for name in "xy"], depth=1)
    graph = b.build({name: values[-1 - drawn.draw(st.integers(0, len(values) - 1))] for name in "pq"})
    inputs = [data(2, *SHAPE), data(3, *SHAPE)]
    expected = oracle.run(graph, inputs)
    with mock.patch.object(assemble, "_COPIED_BYTES", 0):
        model = tosa_jit.compile(graph)
    found = model.run(inputs, out=dict(zip("pq", drawn.draw(st.permutations(inputs)), strict=True)))
    assert_same_bits(found, expected, "in the inputs' arrays")
