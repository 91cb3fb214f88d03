"""What `validate` reports although a run does not refuse it beforehand, and what the draft relaxes."""

import numpy as np
import pytest
from support.files import from_text, results

import tosa_jit
from tosa_jit import Builder, DType, UnpredictableError
from tosa_jit.graph.validate import requirements
from tosa_jit.ir import Version

I32, F32, DRAFT = DType.INT32, DType.FP32, Version(1, 1, draft=True)
LEAST = -(2**31)


def rules(graph, **target):
    return [problem.rule for problem in tosa_jit.validate(graph, **target)]


def built(make, dtype=I32, shape=(2,)):
    b = Builder()
    return b.build(make(b, b.input("x", dtype, shape)))


def ones(graph):
    return [np.ones(value.shape, value.dtype.numpy) for value in graph.inputs]


def rows(make):
    return built(make, F32, (1, 3, 1))


def scatter(b, x, indices):
    return b.scatter(x, indices, np.ones((1, indices.shape[1], 1), np.float32))


# A graph around a constant, a constant that breaks the rule, and its neighbour that does not.
DECIDED = [
    ("division_by_zero", lambda c: built(lambda b, x: b.intdiv(x, np.int32(c))), [3, 0], [3, -1]),
    ("shift_out_of_range", lambda c: built(lambda b, x: b.logical_left_shift(x, np.int32(c))), [32], [31]),
    ("shift_out_of_range", lambda c: built(lambda b, x: b.logical_right_shift(x, np.int8(c)), DType.INT8), [8], [7]),
    ("shift_out_of_range", lambda c: built(lambda b, x: b.arithmetic_right_shift(x, np.int32(c))), [-1], [0]),
    ("index_out_of_range", lambda c: rows(lambda b, x: b.gather(x, np.int32(c))), [[0, 3]], [[0, 2]]),
    ("index_out_of_range", lambda c: rows(lambda b, x: b.row_gather(x, np.int32(c), [2])), [[2]], [[1]]),
    ("index_out_of_range", lambda c: rows(lambda b, x: scatter(b, x, np.int32(c))), [[-1]], [[0]]),
    ("index_repeated", lambda c: rows(lambda b, x: scatter(b, x, np.int32(c))), [[1, 0, 1]], [[1, 0, 2]]),
    (
        "index_repeated",
        lambda c: built(lambda b, x: scatter(b, b.const(np.ones((1, c, 1), "f4")), x), I32, (1, 2)),
        1,
        None,
    ),
    ("pow_domain", lambda c: built(lambda b, x: b.pow(np.float32(c), x), F32), [-2], [2]),
    ("pow_domain", lambda c: built(lambda b, x: b.pow(x, np.float32(c)), F32), [np.inf], [2]),
    ("cast_of_nan", lambda c: built(lambda b, x: b.cast(b.const(np.float32(c)), dtype=I32)), [np.nan], [np.inf]),
    ("result_overflows", lambda c: built(lambda b, x: b.abs(b.const(np.int32(c)))), LEAST, LEAST + 1),
    ("result_overflows", lambda c: built(lambda b, x: b.add(b.const(np.int64(c)), [2**62])), [2**62], [2**62 - 1]),
    ("result_overflows", lambda c: built(lambda b, x: b.sub(b.const(np.int32(c)), [1])), [LEAST], [LEAST + 1]),
    ("result_overflows", lambda c: built(lambda b, x: b.intdiv(b.const(np.int32([LEAST])), c)), [-1], [1]),
]


@pytest.mark.parametrize(("rule", "graph_of", "bad", "good"), DECIDED, ids=[case[0] for case in DECIDED])
def test_validate_foresees_what_constants_decide(rule, graph_of, bad, good):
    graph = graph_of(bad)
    assert rules(graph) == [rule]
    with pytest.raises(UnpredictableError):
        results(graph, *ones(graph))
    if good is not None:
        assert rules(graph_of(good)) == []
        results(graph_of(good), *ones(graph))


def sized(operator, sizes, source, result):
    """Text in today's spelling, whose last shape operand is `sizes`."""
    shape = '"tosa.const_shape"() <{{values = dense<{}> : tensor<1xindex>}}> : () -> !tosa.shape<1>'
    operands = ["%start", "%sizes"] if operator == "slice" else ["%sizes"]
    types = ", ".join([f"tensor<{source}xf32>", *["!tosa.shape<1>"] * len(operands)])
    return f"""func.func @main(%x: tensor<{source}xf32>) -> tensor<{result}xf32> {{
      %start = {shape.format(0)}
      %sizes = {shape.format(sizes)}
      %y = tosa.{operator} %x, {", ".join(operands)} : ({types}) -> tensor<{result}xf32>
      return %y : tensor<{result}xf32>
    }}"""


@pytest.mark.parametrize("operator", ["reshape", "slice"])
@pytest.mark.parametrize("size", ["2", "?"])
def test_a_size_of_minus_one_is_reported_and_runs(operator, size):
    graph = from_text(sized(operator, -1, size, size))
    assert rules(graph) == ["size_inferred"]
    assert tosa_jit.execute(graph, [np.float32([1, 2])])["output_0"].tolist() == [1, 2]
    assert rules(from_text(sized(operator, 2, size, 2))) == []


@pytest.mark.parametrize(
    ("head", "used", "expected"),
    [
        ("(%a = %x) : tensor<i1> (tensor<f32>)", "%a", []),
        ("(%a = %x) : tensor<i1> (tensor<f32>)", "%x", ["region_not_isolated"]),
        (": tensor<i1>", "%x", ["region_not_isolated"]),
    ],
)
def test_a_region_that_uses_an_outer_value_is_reported_and_runs(head, used, expected):
    branch = f"{{ tosa.yield {used} : tensor<f32> }}"
    graph = from_text(f"""func.func @main(%c: tensor<i1>, %x: tensor<f32>) -> tensor<f32> {{
      %y = tosa.cond_if %c {head} -> tensor<f32> {branch} else {branch}
      return %y : tensor<f32>
    }}""")
    assert (rules(graph), results(graph, True, 3)) == (expected, [3])


def test_a_shape_as_an_input_or_output_is_reported_and_runs():
    b = Builder()
    graph = b.build(b.reshape(b.input("x", F32, (2,)), b.input("shape", DType.SHAPE, (2,)), name="y"))
    assert rules(graph) == ["interface_not_tensor"]
    assert tosa_jit.execute(graph, [np.float32([1, 2]), [2, 1]])["y"].tolist() == [[1], [2]]
    assert rules(built(lambda b, x: b.dim(x, axis=0))) == ["interface_not_tensor"]


@pytest.mark.parametrize("op", ["gather", "scatter"])
@pytest.mark.parametrize(("index", "expected"), [(np.int32, ["types_unsupported"]), (np.int64, [])])
def test_int64_with_narrow_indices_is_reported_and_runs(op, index, expected):
    rest = [np.int64([[[1]]])] * (op == "scatter")
    graph = built(lambda b, x: getattr(b, op)(x, index([[0]]), *rest, name="y"), DType.INT64, (1, 1, 1))
    assert (rules(graph), requirements(graph).version) == (expected, DRAFT)
    assert tosa_jit.execute(graph, ones(graph))["y"].tolist() == [[[1]]]


@pytest.mark.parametrize("dtype", [DType.INT8, DType.INT16, I32], ids=str)
@pytest.mark.parametrize(
    "move",
    [
        lambda b, x: b.gather(x, np.int32([[0]])),
        lambda b, x: b.scatter(x, np.int32([[0]]), x),
        lambda b, x: b.reshape(x, [1]),
    ],
)
def test_the_draft_moves_integers_under_pro_fp(move, dtype):
    graph = built(move, dtype, (1, 1, 1))
    assert rules(graph, profiles=["pro_fp"], version=DRAFT) == []
    assert rules(graph, profiles=["pro_fp"]) == ["profile_missing"]
