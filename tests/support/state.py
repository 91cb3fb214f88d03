"""Graphs that carry values through SCATTER, loops and variables."""

import itertools

import numpy as np
from hypothesis import strategies as st

from tosa_jit import Builder, DType

SHAPE, NUMBERS = (1, 8, 32), itertools.count()


def data(seed, *shape):
    return np.random.default_rng(seed).integers(-99, 99, shape).astype(np.int8)


def loop(b, turns, values, body):
    """`body(builder, turn, values)` gives the next values."""
    test, turn = (Builder(f"graph{next(NUMBERS)}", parent=b) for _ in range(2))
    (count, *_), (index, *carried) = (
        [inner.input("i", DType.INT32, (1, 1)), *(inner.input(f"v{k}", DType.INT8, SHAPE) for k in range(len(values)))]
        for inner in (test, turn)
    )
    going = test.build(test.greater(np.int32([[turns]]), count))
    results = [turn.add(index, np.int32([[1]])), *body(turn, index, carried)]
    return b.while_loop([b.const(np.int32([[0]])), *values], cond_graph=going, body_graph=turn.build(results))[1:]


def scramble(b, draw, values, depth):
    """Add operators that read and change any of the values so far, and so make the old ones live or not."""
    values, any_of = list(values), lambda: values[-1 - draw(st.integers(0, len(values) - 1))]

    def body(turn, _, old):
        kept = draw(st.integers(0, len(old) - 1))
        return old[:kept] + scramble(turn, draw, old, depth - 1)[kept - len(old) :]

    kinds = ["scatter", "scatter", "scatter", "add", "read", "write", "write"] + ["loop"] * depth
    for kind in draw(st.lists(st.sampled_from(kinds), min_size=1, max_size=8)):
        name, row = draw(st.sampled_from("aab")), np.int32([[draw(st.integers(0, 7))]])
        if kind == "scatter":
            new = b.slice(any_of(), (0, 3, 0), (1, 1, 32)) if draw(st.booleans()) else data(row.item(), 1, 1, 32)
            values.append(b.scatter(any_of(), row, new))
        elif kind == "add":
            values.append(b.bitwise_xor(any_of(), any_of()))
        elif kind == "read":
            values.append(b.variable_read(name=name))
        elif kind == "write":
            b.variable_write(any_of(), name=name)
        else:
            carried = [any_of() for _ in range(draw(st.integers(1, 2)))]
            values += loop(b, 2, carried, body)
    return values
