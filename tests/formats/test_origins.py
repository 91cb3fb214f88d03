"""What exporters say an operator came from is kept, shown and written again."""

import json

import numpy as np
import pytest
from support.files import SUFFIXES, adder, arm_tool, from_text, reloaded, reprinted, stateful
from support.verdicts import needs_arm

import tosa_jit
from tosa_jit import InvalidGraphError, UnpredictableError
from tosa_jit.ir import Location, Origin

LIBRARY = "/usr/lib/python3/site-packages/torch/nn/modules/conv.py"


def located(loc, result="i32"):
    return f"""#early = loc("net.py":3:1 to 4:7)
    func.func @main(%x: tensor<i32> loc("x")) -> tensor<{result}> {{
      %y = tosa.add %x, %x : (tensor<i32>, tensor<i32>) -> tensor<{result}> loc({loc})
      return %y : tensor<{result}>
    }}
    #name = loc("dense_1")
    #late = loc(fused[#name, #early])"""


@pytest.mark.parametrize(
    ("loc", "shown"),
    [
        ("unknown", "None"),
        ('"net.py":9:4', "net.py:9:4"),
        ('"net.py":9', "net.py:9"),
        ('"a \\22b\\22 \\C3\\A9"', 'a "b" é'),
        ('"conv"(#early)', "conv at net.py:3:1"),
        ("#late", "dense_1 at net.py:3:1"),
        ('fused<"meta">["a", "b"("x.py":1:2), "a"]', "a;b at x.py:1:2"),
        (f'callsite("{LIBRARY}":565:0 at #early)', "net.py:3:1"),
        (f'"{"n" * 150}"', "n" * 100 + "..."),
    ],
)
def test_every_kind_of_mlir_location(loc, shown):
    for text in (located(loc), reprinted(located(loc))):
        assert str(from_text(text).nodes[0].origin) == shown


def test_aliases_cannot_grow_a_name_without_end():
    chain = "".join(f'\n#l{n + 1} = loc(fused[#l{n}, "{n}"(#l{n})])' for n in range(200))
    assert len(from_text(located("#l200") + '\n#l0 = loc("seed")' + chain).nodes[0].origin.name) <= 300


def test_errors_name_the_origin():
    with pytest.raises(InvalidGraphError, match=r"test\.mlir:3:12: ADD 'output_0' \(from dense_1 at net\.py:3:1\)"):
        tosa_jit.compile(from_text(located("#late", result="f32")))
    with pytest.raises(UnpredictableError, match=r"\(from dense_1 at net\.py:3:1\)"):
        tosa_jit.execute(from_text(located("#late")), [np.int32(2**30)])


def test_the_operators_of_an_upgrade_share_the_origin():
    text = located('"old"').replace("tosa.add", "tosa.mul")
    assert [(node.op, node.origin.name) for node in from_text(text).nodes] == [("CONST", "old"), ("MUL", "old")]


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_every_format_keeps_origins(suffix, tmp_path):
    graph, kinds = (
        stateful(),
        [Origin('"é"\n'), Origin("", Location("C:\\a.py", 2, 0)), Origin("n", Location("f", 1, 5))],
    )
    for index, node in enumerate(graph.walk()):
        node.origin = kinds[index % 3]
    found = reloaded(graph, tmp_path / f"g{suffix}")
    assert [node.origin for node in found.walk()] == [node.origin for node in graph.walk()]


def executorch_record(*modules):
    trace = ['File "/home/net.py", line 9, in forward', "    return self.features(x)", f'  File "{LIBRARY}", line 565']
    torch = {"stack_trace": trace, "nn_module_stack": {f"L__self__{path}": [path, "Class"] for path in modules}}
    return json.dumps({"event_id": 1, "aten_info": {"node_name": "aten_add_tensor"}, "torch_info": torch})


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        (executorch_record("", "features", "features.0"), "features.0 at /home/net.py:9"),
        (executorch_record(""), "aten_add_tensor at /home/net.py:9"),
        ('{"torch_info": 3}', "None"),
        ("loc(unknown)", "None"),
        ("layer 7", "layer 7"),
    ],
)
def test_the_records_that_flatbuffers_hold(text, shown, tmp_path):
    tosa_jit.save(adder(), path := tmp_path / "g.json")
    document = json.loads(path.read_text())
    document["regions"][0]["blocks"][0]["operators"][-1]["location"] = {"text": text}
    path.write_text(json.dumps(document))
    assert str(tosa_jit.load(path).nodes[-1].origin) == shown


@needs_arm
def test_origins_pass_through_arms_tools(tmp_path):
    graph = from_text(located("#late"))
    tosa_jit.save(graph, tmp_path / "ours.mlir")
    tosa_jit.save(graph, tmp_path / "ours.tosa")
    arm_tool("tosa-translate", "--serialize", tmp_path / "ours.mlir", "-o", tmp_path / "theirs.tosa")
    options = "--deserialize", "--mlir-print-debuginfo"
    arm_tool("tosa-translate", *options, tmp_path / "ours.tosa", "-o", tmp_path / "theirs.mlir")
    for name in ("theirs.tosa", "theirs.mlir"):
        assert tosa_jit.load(tmp_path / name).nodes[0].origin == graph.nodes[0].origin
