import re

import numpy as np
import pytest
from support.files import SUFFIXES, adder, from_text, reloaded, stateful

import tosa_jit
from tosa_jit import FormatError, InputError, InvalidGraphError, UnpredictableError

DYNAMIC = """
func.func @main(%x: tensor<?x3xi32>) -> tensor<*xi32> {
  %tail = "tosa.slice"(%x) {start = array<i64: 1, 0>, size = array<i64: -1, -1>} : (tensor<?x3xi32>) -> tensor<?x3xi32>
  %flat = "tosa.reshape"(%tail) {new_shape = array<i64: -1>} : (tensor<?x3xi32>) -> tensor<?xi32>
  %y = tosa.add %flat, %flat : (tensor<?xi32>, tensor<?xi32>) -> tensor<*xi32>
  return %y : tensor<*xi32>
}"""


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_graph_may_be_a_graph_a_path_or_bytes(suffix, tmp_path):
    path = tmp_path / f"g{suffix}"
    tosa_jit.save(stateful(), path)
    for graph in [stateful(), path, str(path), *([path.read_bytes()] if suffix == ".tosa" else [])]:
        assert tosa_jit.execute(graph, {"x": np.float32([1, 2])})["y"].tolist() == [9, 12]
        assert tosa_jit.validate(graph) == []


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_dynamic_shapes_follow_the_inputs(suffix, tmp_path):
    model = tosa_jit.compile(reloaded(from_text(DYNAMIC), tmp_path / f"g{suffix}"))
    inputs = [np.arange(3 * rows, dtype=np.int32).reshape(rows, 3) for rows in (2, 4, 2)]
    for x in inputs:
        assert model.run([x])["output_0"].tolist() == (2 * x[1:]).ravel().tolist()
    assert model.executor(inputs[:1]) is model.executor(inputs[2:]) is not model.executor(inputs[1:2])


def test_errors_name_the_file_once_and_keep_their_rule(tmp_path):
    path, graph = tmp_path / "g.tosa", adder()
    tosa_jit.save(graph, path)
    with pytest.raises(UnpredictableError, match=f"^{re.escape(str(path))}: ADD") as overflow:
        tosa_jit.execute(path, [np.full(3, 2**31 - 1, np.int32)])
    graph.outputs[0].shape = (4,)
    tosa_jit.save(graph, path)
    with pytest.raises(InvalidGraphError, match=f"^{re.escape(str(path))}: ADD") as invalid:
        tosa_jit.execute(path, [])
    assert (overflow.value.rule, invalid.value.rule) == ("result_overflows", "output_shape_mismatch")


def test_what_is_no_graph(tmp_path):
    with pytest.raises(InputError, match="but is int"):
        tosa_jit.load(3)
    with pytest.raises(FormatError, match="cannot be read: Is a directory"):
        tosa_jit.load(tmp_path)
    with pytest.raises(FormatError, match="it is empty"):
        tosa_jit.load(b"")
