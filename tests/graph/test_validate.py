"""The validator: structure, targets, levels, partial knowledge and graphs that are broken at random."""

import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from support.shared import ZOO, needs_shared

import tosa_jit
from tosa_jit import Builder, DType, InputError, InvalidGraphError, TosaError, UnpredictableError, oracle
from tosa_jit.conformance.construct import Seeded, Style, graph_case, operator_case
from tosa_jit.graph.infer import is_static, specialise
from tosa_jit.graph.validate import check, requirements, validate
from tosa_jit.ir import Graph, Location, Node, Value, Version
from tosa_jit.spec import OPERATORS
from tosa_jit.spec.manual import GRAPH_RULES

I8, I32, F32 = DType.INT8, DType.INT32, DType.FP32


def rules(graph, *level, **target):
    return [problem.rule for problem in validate(graph, *level, **target)]


def single(op, inputs, output, **attrs):
    """A graph of one node that nothing has checked."""
    constants = [
        Node("CONST_SHAPE" if x.dtype is DType.SHAPE else "CONST", [], [x]) for x in inputs if x.data is not None
    ]
    return Graph([x for x in inputs if x.data is None], [output], [*constants, Node(op, inputs, [output], attrs)])


def shape(*sizes):
    return Value("shape", DType.SHAPE, (len(sizes),), np.array(sizes, np.int64))


def sample():
    b = Builder()
    b.variable("v", F32, (2,), 0)
    total = b.add(b.input("x", F32, (2,)), [1, 2], name="sum")
    b.variable_write(total, name="v")
    return b.build(b.maximum(total, b.variable_read(name="v"), name="y"))


def convolution(dtype=I8, size=8, **attrs):
    b = Builder()
    return b.build(b.conv2d(b.input("x", dtype, (1, size, size, 3)), np.ones((4, 3, 3, 3)), **attrs, name="y"))


BREAKAGES = [
    ("operator_unknown", lambda g: setattr(g.nodes[1], "op", "PLUS")),
    ("operand_count", lambda g: g.nodes[1].inputs.pop()),
    ("attribute_missing", lambda g: g.nodes[-1].attrs.clear()),
    ("attribute_unknown", lambda g: g.nodes[1].attrs.update(axis=0)),
    ("attribute_invalid", lambda g: g.nodes[-1].attrs.update(nan_mode="UNKNOWN")),
    ("element_type_illegal", lambda g: setattr(g.inputs[0], "dtype", DType.FP64)),
    ("types_unsupported", lambda g: g.variables.update(w=Value("w", I32, (1,)))),
    ("dimension_below_one", lambda g: setattr(g.inputs[0], "shape", (0,))),
    ("dimension_below_one", lambda g: setattr(g.inputs[0], "shape", (-2,))),
    ("shape_invalid", lambda g: setattr(g.inputs[0], "shape", (2.0,))),
    ("shape_invalid", lambda g: setattr(g.inputs[0], "shape", (10**5000,))),
    ("value_undefined", lambda g: g.nodes.reverse()),
    ("value_undefined", lambda g: g.outputs.append(Value("ghost", F32, ()))),
    ("value_redefined", lambda g: g.nodes.append(g.nodes[1])),
    ("name_repeated", lambda g: g.inputs.append(Value("x", F32, ()))),
    ("constant_data", lambda g: setattr(g.nodes[0].outputs[0], "data", None)),
    ("constant_data", lambda g: setattr(g.nodes[0].outputs[0], "data", np.zeros(1, np.float32))),
    ("constant_data", lambda g: setattr(g.nodes[0].outputs[0], "data", np.zeros(2, np.float16))),
    ("constant_data", lambda g: setattr(g.outputs[0], "data", np.zeros(2, np.float32))),
    ("constant_data", lambda g: g.nodes.append(Node("CONST", [], [Value("c", DType.INT4, (1,), np.int8([8]))]))),
    ("variable_undeclared", lambda g: g.variables.clear()),
    ("variable_mismatch", lambda g: g.variables.update(v=Value("v", F32, (3,)))),
    ("variable_dynamic", lambda g: g.variables.update(v=Value("v", F32, (-1,)))),
    ("malformed", lambda g: g.nodes.append("ADD")),
]


@pytest.mark.parametrize(("rule", "damage"), BREAKAGES, ids=[rule for rule, _ in BREAKAGES])
def test_structure(rule, damage):
    graph = sample()
    damage(graph)
    with pytest.raises(InvalidGraphError) as raised:
        check(graph)
    assert raised.value.rule == rule
    assert rule in GRAPH_RULES


def test_a_message_has_the_place_the_rule_and_the_arithmetic():
    graph = convolution()
    graph.nodes[-1].attrs["stride"] = (2, 1)
    graph.nodes[-1].location = Location("stem.mlir", 14, 8)
    (problem,) = validate(graph)
    assert str(problem).startswith(
        "stem.mlir:14:8: CONV2D 'y' breaks ERROR_IF rule stride_not_exact: height 8 + padding 0"
    )
    assert "- window 3 = 5 and the stride is 2" in str(problem)
    assert json.loads(json.dumps(problem.as_json()))["location"]["line"] == 14


def test_every_problem_is_reported_and_classes_can_be_chosen():
    graph = convolution(F32)
    node = graph.nodes[-1]
    node.inputs[3].data = np.float32([1])
    node.attrs.update(acc_type=I32, stride=(9000, 0))
    assert rules(graph) == ["types_unsupported", "input_zero_point", "stride_below_one", "max_stride"]
    assert rules(graph, checks=["level"]) == ["max_stride"]
    assert rules(graph, "none", checks="types,level") == ["types_unsupported"]


def test_profiles_extensions_and_versions():
    b = Builder()
    x = b.input("x", DType.INT16, (4,))
    y = b.rescale(x, b.input("multiplier", I32, (1,)), 31, dtype=I8, rounding_mode="double_round")
    graph = b.build([b.cast(y, dtype=DType.BF16), b.argmax(y, axis=0, dtype=DType.INT64)])
    needed = requirements(graph)
    assert needed.profiles == ("PRO-INT", "PRO-FP")
    assert needed.extensions == ("EXT-BF16", "EXT-DYNAMIC", "EXT-DOUBLEROUND", "EXT-INT64")
    assert needed.version == graph.version == Version(1, 1, draft=True)
    assert rules(graph, profiles=needed.profiles, extensions=needed.extensions) == []
    for left_out in needed.extensions:
        assert rules(graph, extensions=set(needed.extensions) - {left_out}) == ["extension_missing"]
    assert rules(graph, profiles=["pro_int"], extensions=needed.extensions) == ["profile_missing"]
    assert rules(graph, version=Version(1, 0)) == ["version_too_old"]
    check(replace(graph, version=Version(1, 0)))


def test_one_profile_is_enough_where_either_will_do():
    b = Builder()
    x = b.input("x", I32, (2,))
    assert requirements(b.build(b.cast(b.add(x, x), dtype=F32))).profiles == ("PRO-FP",)


@pytest.mark.parametrize(
    "options", [{"level": "9k"}, {"profiles": ["bf16"]}, {"extensions": ["x"]}, {"checks": ["all"]}]
)
def test_unknown_options_are_named(options):
    with pytest.raises(InputError, match="choose from"):
        validate(sample(), **options)


def test_the_size_limit_is_in_bytes_and_costs_no_memory():
    for size, expected in ((2**29 - 1, []), (2**29, ["max_log2_size"])):
        splat = Value("c", F32, (size,), np.broadcast_to(np.float32(1), (size,)))
        assert rules(Graph([], [splat], [Node("CONST", [], [splat])])) == expected
    huge = Value("x", F32, (2**31, 2**31))
    with pytest.raises(UnpredictableError) as raised:
        check(single("ABS", [huge], replace(huge, name="y")))
    assert raised.value.rule == "max_log2_size"


def test_a_graph_that_contains_itself_is_refused():
    flag = Value("flag", DType.BOOL, ())
    graph = Graph([flag], [], [])
    graph.nodes.append(Node("COND_IF", [flag, flag], [], {"then_graph": graph, "else_graph": graph}))
    assert rules(graph, "none") == ["max_nesting"]


def test_a_sub_graph_cannot_read_the_graph_around_it():
    graph = operator_case(Seeded(0), OPERATORS["COND_IF"], OPERATORS["COND_IF"].rows[0], Style()).graph
    graph.nodes[-1].attrs["else_graph"].outputs[0] = graph.inputs[0]
    assert rules(graph) == ["value_undefined"]


@pytest.mark.parametrize(
    ("left", "right", "result", "expected"),
    [
        ((-1, 3), (2, 1), (2, 3), []),
        ((-1, 3), (1, 1), (7, 3), []),
        ((-1, 3), (2, 1), (5, 3), ["output_shape_mismatch"]),
        ((-1, 3), (-1, 4), (-1, -1), ["broadcast_mismatch"]),
        ((-1,), (-1, -1), (-1, -1), ["rank_mismatch"]),
        (None, (2, 3), (2, 3), []),
    ],
)
def test_dynamic_shapes_are_checked_as_far_as_is_known(left, right, result, expected):
    x = Value("x", F32, left or (), unranked=left is None)
    graph = single("ADD", [x, Value("y", F32, right)], Value("z", F32, result))
    assert rules(graph, "none") == expected
    assert not is_static(graph)


def test_specialise_binds_shapes_and_checks_what_was_unknown():
    b = Builder()
    y = b.reshape(b.input("x", F32, (None, 6)), b.input("shape", DType.SHAPE, (2,)))
    graph = b.build(b.tile(y, (2, 1)))
    static = specialise(graph, [np.zeros((2, 6)), np.array([3, 4])])
    assert (static.outputs[0].shape, static.inputs[1].data.tolist()) == ((6, 4), [3, 4])
    assert is_static(static)
    assert graph.outputs[0].shape == (-1, -1)
    with pytest.raises(InvalidGraphError, match="element_count_mismatch"):
        specialise(graph, [np.zeros((2, 6)), np.array([3, 5])])
    for inputs in ([np.zeros((2, 5)), np.array([5, 2])], [np.zeros((0, 6)), np.array([1, 1])], [np.zeros((2, 6))]):
        with pytest.raises(InputError):
            specialise(graph, inputs)


def test_an_inferred_size_must_be_positive():
    x, y = Value("x", F32, (1, -1, 2, 1)), Value("y", F32, (), unranked=True)
    graph = single("RESIZE", [x, shape(1, 1, 1, 1), shape(2, 0), shape(0, 0)], y, mode="NEAREST")
    assert specialise(graph, [np.zeros((1, 3, 2, 1))]).outputs[0].shape == (1, 1, 2, 1)
    with pytest.raises(InvalidGraphError, match="dimension_below_one"):
        specialise(graph, [np.zeros((1, 1, 2, 1))])


def damage_at_random(c, graph):
    node = c.pick(list(graph.walk()))
    value = c.pick(node.inputs + node.outputs)
    number = c.pick((0, 1, 2, 3, -1, -2, 5, 2**31, 2**62))
    match c.integer(0, 8):
        case 0 if value.shape:
            axis = c.integer(0, value.rank - 1)
            value.shape = (*value.shape[:axis], number, *value.shape[axis + 1 :])
        case 1:
            value.shape = c.pick((value.shape[1:], (*value.shape, 1), ()))
        case 2:
            value.dtype = c.pick(list(DType))
        case 3 if value.data is not None and value.size:
            value.data = np.array(value.data)
            value.data.flat[c.integer(0, value.data.size - 1)] = min(number, 100)
        case 4 if node.attrs:
            name = c.pick(list(node.attrs))
            old = node.attrs[name]
            near = (*old[1:], number) if isinstance(old, tuple) else number
            node.attrs[name] = c.pick((near, near, near, None, (), "PROPAGATE", 1.5, True, [1, 1], graph))
        case 5 if node.inputs:
            node.inputs[c.integer(0, len(node.inputs) - 1)] = c.pick(c.pick(graph.nodes).outputs or [value])
        case 6:
            node.op = c.pick(list(OPERATORS))
        case 7:
            value.shape, value.unranked = (), True
        case _:
            node.inputs = c.shuffled(node.inputs)[c.integer(0, 1) :]


@pytest.mark.parametrize("op", [*OPERATORS, "graph"])
def test_a_damaged_graph_is_refused_or_can_be_run(op):
    for seed in range(30):
        c, style = Seeded(op, seed), Style(max_elements=32, dynamic=20)
        case = (
            graph_case(c, style, 2)
            if op == "graph"
            else operator_case(c, OPERATORS[op], c.pick(OPERATORS[op].rows), style)
        )
        graph, given = case.materialised().graph, dict(zip(case.graph.inputs, case.inputs, strict=True))
        damage_at_random(c, graph)
        problems = validate(graph, "none")
        try:
            check(graph)
        except TosaError as error:
            assert error.rule in [problem.rule for problem in problems]
            continue
        if any(x.size > 10**6 for x in graph.inputs) or any(
            node.subgraphs or node.op == "CUSTOM" for node in graph.nodes
        ):
            continue  # a damaged loop may never end, and CUSTOM may return anything
        shapes = [x.shape if x.is_static else given[x].shape for x in graph.inputs]
        inputs = [
            np.resize(given[x], sizes).astype(x.dtype.numpy) for x, sizes in zip(graph.inputs, shapes, strict=True)
        ]
        try:
            static = specialise(graph, inputs)
            arrays = oracle.trace(static, inputs)
        except TosaError:
            continue
        assert all(array.shape == value.shape for value, array in arrays.items())


@needs_shared
@pytest.mark.parametrize("folder", ZOO, ids=lambda folder: folder.name)
def test_the_zoo_is_valid(folder):
    assert rules(tosa_jit.load(folder / "model.tosa"), version=Version(1, 1)) == []


def test_building_and_validating_need_no_compiler():
    code = "import sys, tosa_jit as t; b = t.Builder(); t.validate(b.build(b.abs(b.input('x', t.DType.FP32, [1]))))"
    subprocess.run([sys.executable, "-c", f"{code}; assert not {{'numba', 'llvmlite'}} & set(sys.modules)"], check=True)
