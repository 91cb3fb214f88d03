"""SCATTER changes a temporary, a loop's value or a variable in place, wherever nothing needs the old one."""

from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.properties import SEEDS, assert_right, examples
from support.state import SHAPE, data, loop, scramble

import tosa_jit
from tosa_jit import Builder, DType
from tosa_jit.conformance.construct import Case
from tosa_jit.graph.lower import control
from tosa_jit.graph.plan.records import Loop, Map, walk
from tosa_jit.ir import Node, Value


def whole_copies(records):
    maps = [record for record in walk(records) if isinstance(record, Map) and not record.moved_by]
    return [record for record in maps if record.expr.op == "load" and record.target.size == np.prod(SHAPE)]


@examples(4)
@given(SEEDS, st.integers(0, 8))
def test_a_loop_stores_its_rows_without_copying_the_rest(seed, turns):
    b = Builder()

    def store_row(turn, index, values):
        before = turn.gather(values[0], turn.maximum(turn.sub(index, np.int32([[1]])), np.int32([[0]])))
        return [turn.scatter(values[0], index, turn.bitwise_xor(before, data(seed, 1, 1, 32)))]

    graph = b.build(loop(b, turns, [b.input("x", DType.INT8, SHAPE)], store_row))
    assert assert_right(Case(graph, [data(seed, *SHAPE)])) is not None
    (repeated,) = (record for record in tosa_jit.compile(graph).plan().main if isinstance(record, Loop))
    assert not whole_copies(repeated.body)


@examples(4)
@given(SEEDS, st.lists(st.integers(0, 7), min_size=1, max_size=5))
def test_a_cache_in_a_variable_is_never_copied(seed, rows):
    b, expected = Builder(), data(seed, *SHAPE)
    b.variable("cache", DType.INT8, SHAPE, expected.copy())
    given = b.input("row", DType.INT32, (1, 1)), b.input("new", DType.INT8, (1, 1, 32))
    cache = b.scatter(b.variable_read(name="cache"), *given)
    b.variable_write(cache, name="cache")
    model = tosa_jit.compile(b.build({"largest": b.reduce_max(cache, axis=1)}))
    assert not whole_copies(model.plan().main)
    for turn, row in enumerate(rows):
        expected[:, row] = data(turn, 1, 32)
        largest = model.run([[[row]], expected[:, row : row + 1]])["largest"]
        assert largest.tolist() == expected.max(axis=1, keepdims=True).tolist()
        assert model.get_variable("cache").tolist() == expected.tolist()


@examples(60)
@given(st.data())
def test_whatever_needs_an_old_value_still_gets_it(drawn):
    b = Builder()
    for seed, name in enumerate("ab"):
        b.variable(name, DType.INT8, SHAPE, data(seed, *SHAPE))
    values = scramble(b, drawn.draw, [b.input("x", DType.INT8, SHAPE), b.variable_read(name="a")], depth=2)
    values += [b.variable_read(name=name) for name in "ab"]
    kept = drawn.draw(st.lists(st.sampled_from(values[:-2]), max_size=3, unique=True)) + values[-2:]
    graph = b.build([b.bitwise_not(value) for value in kept])
    assert assert_right(Case(graph, [data(2, *SHAPE)]), ["portable"]) is not None


@examples(6)
@given(SEEDS, st.booleans())
def test_a_value_and_the_variable_that_it_went_to_can_part_again(seed, changes_the_value):
    b, row = Builder(), np.int32([[seed % 8]])
    b.variable("a", DType.INT8, SHAPE, data(seed, *SHAPE))
    x, value = b.input("x", DType.INT8, SHAPE), b.scatter(b.variable_read(name="a"), row, data(0, 1, 1, 32))
    b.variable_write(value, name="a")
    if changes_the_value:
        value = b.scatter(value, row, data(1, 1, 1, 32))
    else:
        b.variable_write(x, name="a")
    graph = b.build([b.bitwise_not(value), b.variable_read(name="a")])
    assert assert_right(Case(graph, [data(2, *SHAPE)])) is not None


@examples(2)
@given(SEEDS)
def test_a_variable_that_does_not_change_is_read_where_it_is(seed):
    b = Builder()
    b.variable("a", DType.INT8, SHAPE, data(seed, *SHAPE))
    graph = b.build(b.reduce_max(b.variable_read(name="a"), axis=1))
    assert len(tosa_jit.compile(graph).plan().main) == 2  # the check that it has been written, and the reduction
    assert assert_right(Case(graph, [])) is not None


@examples(4)
@given(SEEDS, st.booleans())
def test_a_custom_function_meets_a_variable_as_the_graph_has_left_it(seed, scatters):
    b, old, seen = Builder(), data(seed, *SHAPE), []
    b.variable("a", DType.INT8, SHAPE, old)
    value, x = b.variable_read(name="a"), b.input("x", DType.INT8, (1,))
    if scatters:
        value = b.scatter(value, np.int32([[3]]), np.full((1, 1, 32), 127, np.int8))
    called = Value("called", DType.INT8, (1,))
    b.nodes.append(
        Node("CUSTOM", [x], [called], {"domain_name": "d", "operator_name": "o", "implementation_attrs": b""})
    )
    if scatters:
        b.variable_write(value, name="a")

    def meddle(inputs, _):
        seen.append(model.get_variable("a"))
        model.set_variable("a", np.zeros(SHAPE, np.int8))
        return inputs

    model = tosa_jit.compile(b.build({"y": b.bitwise_not(value), "called": called}), custom={("d", "o"): meddle})
    y = model.run([[0]])["y"]
    assert (seen[0].tolist(), y[:, :3].tolist()) == (old.tolist(), (~old)[:, :3].tolist())


@examples(4)
@given(SEEDS, st.booleans())
def test_a_loop_that_writes_a_variable_still_reads_its_old_value_on_later_turns(seed, scatters):
    b = Builder()
    b.variable("a", DType.INT8, SHAPE, data(seed, *SHAPE))
    old = b.variable_read(name="a")
    if scatters:
        old = b.scatter(old, np.int32([[3]]), data(0, 1, 1, 32))
        b.variable_write(old, name="a")

    def overwrite(turn, _, values):
        mixed = turn.bitwise_xor(turn.reverse(values[1], axis=2), values[0])
        turn.variable_write(mixed, name="a")
        return [values[0], mixed]

    graph = b.build(loop(b, 3, [old, b.input("x", DType.INT8, SHAPE)], overwrite)[1])
    assert assert_right(Case(graph, [data(2, *SHAPE)])) is not None


@examples(4)
@given(SEEDS, st.integers(0, 3))
def test_a_loop_makes_its_next_value_in_place_once_it_has_read_the_last(seed, turns):
    b = Builder()

    def spread_maximum(turn, _, values):
        return [turn.bitwise_xor(turn.reduce_max(values[0], axis=1), data(seed, *SHAPE))]

    graph = b.build(loop(b, turns, [b.input("x", DType.INT8, SHAPE)], spread_maximum))
    assert assert_right(Case(graph, [data(seed, *SHAPE)])) is not None
    (repeated,) = (record for record in tosa_jit.compile(graph).plan().main if isinstance(record, Loop))
    assert not whole_copies(repeated.body)


@pytest.mark.parametrize("turns", range(5))
def test_a_large_value_is_copied_only_after_an_odd_last_turn(turns):
    b = Builder()

    def mix(turn, _, values):
        return [turn.bitwise_xor(turn.reverse(values[0], axis=2), turn.clamp(values[0], min_val=-9, max_val=99))]

    graph = b.build(loop(b, turns, [b.input("x", DType.INT8, SHAPE)], mix))
    with mock.patch.object(control, "_LARGE_BYTES", np.prod(SHAPE)):
        assert assert_right(Case(graph, [data(turns, *SHAPE)])) is not None
        (repeated,) = (record for record in tosa_jit.compile(graph).plan().main if isinstance(record, Loop))
    assert whole_copies(repeated.body) == whole_copies(repeated.body[-1].otherwise)


@examples(20)
@given(st.data(), st.integers(0, 4))
def test_two_turns_at_a_time_may_pass_on_swap_or_view_their_values(drawn, turns):
    b = Builder()

    def shuffle(turn, _, values):
        made = [turn.reverse(values[0], axis=1), turn.bitwise_xor(*values[:2]), turn.const(data(3, *SHAPE))]
        return [(values + made)[drawn.draw(st.integers(0, 5))] for _ in values]

    graph = b.build(loop(b, turns, [b.input(name, DType.INT8, SHAPE) for name in "xyz"], shuffle))
    with mock.patch.object(control, "_LARGE_BYTES", 0):
        assert assert_right(Case(graph, [data(seed, *SHAPE) for seed in range(3)]), ["portable"]) is not None
