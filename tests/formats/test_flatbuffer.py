import json
import re

import numpy as np
import pytest
from support.files import SUFFIXES, adder, arm_tool, outline, reloaded, results, stateful
from support.shared import ZOO, needs_shared
from support.verdicts import ARM_BIN, needs_arm, run_arm, write_test

import tosa_jit
from tosa_jit import Builder, DType, FormatError, InvalidGraphError, LimitError, TosaError
from tosa_jit.blocks import join
from tosa_jit.formats import flatbuffer_writer, schema
from tosa_jit.formats.limits import MAX_NESTING
from tosa_jit.formats.to_document import from_graph
from tosa_jit.graph.validate.version import lowest_version
from tosa_jit.ir import Version

STORED = [dtype for dtype in DType if dtype not in (DType.FP64, DType.SHAPE)]


def encoded(document):
    return b"".join(flatbuffer_writer.encode(document))


def edited(graph, edit):
    """The graph's flatbuffer, after `edit` has changed its main block."""
    document = from_graph(graph)
    edit(document["regions"][0]["blocks"][0])
    return encoded(document)


def constant(array, dtype):
    b = Builder()
    return b.build(b.const(array, dtype, name="c"))


@needs_arm
def test_the_schema_table_agrees_with_arms_schema():
    text = re.sub("//.*", "", (ARM_BIN / "tosa.fbs").read_text())
    bodies = dict(re.findall(r"(?:table|enum|union) (\w+)[^{]*\{([^}]*)\}", text))
    for table, fields in schema.TABLES.items():
        theirs = [pair for pair in re.findall(r"(\w+)\s*:\s*([\w\[\]]+)", bodies[table]) if pair[0] != "force_align"]
        ours = [(name, kind) for name, kind in fields.items() if name != "attribute_type"]
        ours = [
            (name, {"uint64": "ulong" if name != "features" else kind, "union": "Attribute"}.get(kind, kind))
            for name, kind in ours
        ]
        assert theirs[: len(ours)] == ours
        assert len(theirs) == len(ours)
    bodies["AttributeType"] = "NONE," + bodies["Attribute"]
    for enum, names in schema.ENUMS.items():
        assert re.findall(r"[A-Z]\w*", bodies[enum]) == list(names.values())


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("count", [1, 5, 301])
@pytest.mark.parametrize("dtype", STORED, ids=str)
def test_constants_keep_every_bit(dtype, count, suffix, tmp_path):
    rng = np.random.default_rng(count)
    if dtype.is_block_scaled:
        values = rng.integers(0, 1 << dtype.bits, (count, 32), np.uint8).view(dtype.unscaled.numpy)
        data = join(values, rng.integers(0, 256, (count, 1), np.uint8).view(DType.FP8UE8M0.numpy), dtype)
    elif dtype.is_float:
        data = rng.integers(0, 1 << min(dtype.bits, 8), count * dtype.numpy.itemsize, np.uint8).view(dtype.numpy)
    else:
        data = np.resize([*dtype.limits, *rng.integers(*dtype.limits, count, endpoint=True)], count)
    graph = constant(data, dtype)
    assert outline(reloaded(graph, tmp_path / f"c{suffix}")) == outline(graph)


@pytest.mark.parametrize(
    ("dtype", "values", "packed"),
    [(DType.INT4, [1, -2, 3], "e103"), (DType.INT48, [-2], "feffffffffff"), (DType.BOOL, [True, False], "0100")],
)
def test_packing(dtype, values, packed):
    (tensor,) = from_graph(constant(values, dtype))["regions"][0]["blocks"][0]["tensors"]
    assert tensor["data"].hex() == packed


@needs_arm
def test_the_reference_model_runs_what_we_write(tmp_path):
    done = run_arm("tosa_reference_model", write_test(tmp_path, stateful(), [np.float32([1, 2])]))
    assert done.returncode == 0, done.stderr
    assert np.load(tmp_path / "out0.npy").tolist() == [9, 12]


@needs_arm
@pytest.mark.parametrize("strict", [[], ["--strict-json"], ["--defaults-json"]])
def test_json_goes_through_flatc_both_ways(strict, tmp_path):
    graph, fbs = stateful(), ARM_BIN / "tosa.fbs"
    tosa_jit.save(graph, tmp_path / "g.json")
    arm_tool("flatc", "-b", "-o", tmp_path, fbs, tmp_path / "g.json")
    arm_tool("flatc", "--json", *strict, "-o", tmp_path / "back", fbs, "--", tmp_path / "g.tosa")
    assert (
        outline(tosa_jit.load(tmp_path / "g.tosa"))
        == outline(tosa_jit.load(tmp_path / "back/g.json"))
        == outline(graph)
    )


def test_json_may_be_as_loose_as_flatc_allows(tmp_path):
    text = """{ version: {_major: 1, _minor: 0, _patch: 0,}, // a comment
      regions: [{name: "main", blocks: [{ /* and, another] */
        operators: [{op: CONST, outputs: ["a, ] // b"]}],
        tensors: [{name: "a, ] // b", type: INT8, shape: [2,], data: [255, 7, ]}], outputs: ["a, ] // b"]}]}]}"""
    (tmp_path / "g.json").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    graph = tosa_jit.load(tmp_path / "g.json")
    assert (graph.outputs[0].name, results(graph)) == ("a, ] // b", [[-1, 7]])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"shape"', '"shpae"', r"tensors\[0\].shpae is no field of TosaTensor"),
        ("[3]", '"3"', r"tensors\[0\].shape must be of type \[int32\]"),
        ("[1, 0, 0", "[256, 0, 0", "from 0 to 255"),
        ('"ADD"', '"PLUS"', r"operators\[1\].op must be of type Op"),
        ('"regions": [', '"regions": [[', r"line \d+: not JSON"),
        ('"regions": [', '"regions": ' + "[" * 100_000, "not a TOSA graph"),
    ],
    ids=lambda text: text[:12],
)
def test_bad_json_names_the_place(old, new, message, tmp_path):
    path = tmp_path / "g.json"
    tosa_jit.save(adder(), path)
    path.write_text(path.read_text().replace(old, new, 1))
    with pytest.raises(FormatError, match=f"g.json: .*{message}"):
        tosa_jit.load(path)


@pytest.mark.parametrize("suffix", [".tosa", ".json"])
@pytest.mark.parametrize("version", [Version(0, 80), Version(2, 0), Version(1, 2)], ids=str)
def test_other_versions_are_refused_by_name(version, suffix, tmp_path):
    graph = adder()
    graph.version = version
    with pytest.raises(FormatError, match=f"is TOSA {version}, but only 1.0 and the 1.1 draft"):
        reloaded(graph, tmp_path / f"g{suffix}")


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_the_lowest_version_is_written(suffix, tmp_path):
    graph = adder()
    graph.version = Version(1, 1, 0, True)
    assert reloaded(graph, tmp_path / f"g{suffix}").version == Version(1, 0)
    graph = constant([1], DType.INT64)
    graph.version = Version(1, 0)
    assert reloaded(graph, tmp_path / f"g{suffix}").version == Version(1, 1, 0, True)


@pytest.mark.parametrize(
    ("edit", "error", "message"),
    [
        (lambda block: block["operators"][1].update(op=999), FormatError, "999 'y' is no TOSA operator"),
        (lambda block: block["operators"][1].update(op="CONCAT"), InvalidGraphError, "needs a ConcatAttribute"),
        (lambda block: block["operators"][1].update(inputs=["x", "y"]), InvalidGraphError, "on its own result"),
        (lambda block: block["tensors"][0].update(type=19), FormatError, "'x' has the unknown element type 19; TOSA 1"),
        (lambda block: block["tensors"][0].update(scale_type="FP16"), FormatError, "'x' has i32 values with FP16"),
        (lambda block: block["tensors"][1].update(data=bytes(11)), FormatError, "has 11 bytes of data, but .* 12"),
        (lambda block: block["tensors"][1].update(offset=1 << 40, size=12), FormatError, "truncated file"),
        (lambda block: block["tensors"].append(block["tensors"][0]), InvalidGraphError, "'x' is declared twice"),
        (lambda block: block["tensors"].pop(), InvalidGraphError, "'y' writes a tensor that is not declared"),
    ],
)
def test_faults_are_named(edit, error, message):
    with pytest.raises(error, match=message):
        tosa_jit.load(edited(adder(), edit))


def test_an_undeclared_operand_is_left_for_the_validator():
    graph = tosa_jit.load(edited(adder(), lambda block: block["operators"][1]["inputs"].append("extra")))
    assert [problem.rule for problem in tosa_jit.validate(graph)] == ["value_undefined", "operand_count"]


def test_longer_data_is_read_as_far_as_the_shape_asks():
    data = edited(adder(), lambda block: block["tensors"][1].update(data=np.int32([7, 8, 9, 10]).tobytes()))
    assert results(tosa_jit.load(data), [0, 0, 0]) == [[7, 8, 9]]


def test_operators_are_sorted_and_variable_accesses_keep_their_order():
    def constants_last(block):
        block["operators"].sort(key=lambda operator: operator["op"] in ("CONST", "CONST_SHAPE", "ADD"))

    assert results(tosa_jit.load(edited(stateful(), constants_last)), [1, 2]) == [[9, 12]]


@pytest.mark.parametrize("style", ["identity", "named operators", "direct"])
def test_each_way_of_writing_variables(style):
    def restyle(block):
        read, add, write, _ = operators = block["operators"]
        if style == "named operators":
            read["op"], write["op"] = "VARIABLE_READ", "VARIABLE_WRITE"
            operators.insert(0, read | {"op": "VARIABLE", "inputs": [], "outputs": ["v"]})
        elif style == "direct":
            block.update(operators=[add | {"inputs": ["v", "x"], "outputs": ["v"]}], outputs=["v"])

    b = Builder()
    b.variable("v", DType.FP32, (1,), [10])
    b.variable_write(b.add(b.variable_read(name="v"), b.input("x", DType.FP32, (1,))), name="v")
    graph = tosa_jit.load(edited(b.build(b.variable_read(name="v")), restyle))
    assert [node.op for node in graph.nodes] == ["VARIABLE_READ", "ADD", "VARIABLE_WRITE", "VARIABLE_READ"]
    assert results(graph, [5]) == [[15]]


def test_constants_are_views_of_bytes_but_not_of_a_mutable_buffer():
    data = encoded(from_graph(adder()))
    assert np.shares_memory(tosa_jit.load(data).nodes[0].outputs[0].data, np.frombuffer(data, np.uint8))
    buffer = bytearray(data)
    graph = tosa_jit.load(buffer)
    buffer[:] = bytes(len(buffer))
    assert results(graph, [0, 0, 0]) == [[1, 2, 3]]


def test_large_constants_go_after_the_buffer(monkeypatch, tmp_path):
    monkeypatch.setattr(flatbuffer_writer, "MAX_INLINE_BYTES", 1000)
    b = Builder()
    arrays = [np.arange(start, start + 801).astype(np.int8) for start in (1, 2, 3)]
    graph = b.build([b.slice(b.const(array), [800], [1]) for array in arrays])
    assert results(reloaded(graph, tmp_path / "g.tosa")) == [[33], [34], [35]]
    data = (tmp_path / "g.tosa").read_bytes()
    assert data.endswith(arrays[-1].tobytes())
    with pytest.raises(FormatError, match="truncated file"):
        tosa_jit.load(data[:-1])


def test_no_truncation_is_read_as_another_graph():
    data, refused = encoded(from_graph(stateful())), 0
    for length in range(len(data)):
        try:
            assert outline(tosa_jit.load(data[:length])) == outline(stateful())
        except TosaError:
            refused += 1
    assert refused >= len(data) - 4  # the last string's terminator and padding say nothing


def chain(depth, following):
    """A file in which region i is a COND_IF with the branches `following(i)`."""
    document = from_graph(stateful())
    main, leaf = document["regions"][0]["blocks"][0], document["regions"][-1]
    cond_if = next(operator for operator in main["operators"] if operator["op"] == "COND_IF")
    document["regions"] = [leaf | {"name": "leaf"}, leaf | {"name": str(depth)}]
    for index in range(depth):
        branches = dict(zip(["then_graph", "else_graph"], map(str, following(index)), strict=True))
        block = main | {"operators": [cond_if | {"attribute": branches}]}
        document["regions"].append({"name": str(index), "blocks": [block]})
    return encoded(document)


@pytest.mark.parametrize(
    ("depth", "following", "error", "message"),
    [
        (MAX_NESTING + 1, lambda i: (i + 1, "leaf"), LimitError, "nest deeper"),
        (50, lambda i: (i + 1, i + 1), LimitError, "expand the file"),
        (2, lambda i: (1 - i, "leaf"), InvalidGraphError, "contains itself"),
        (1, lambda i: ("gone", "leaf"), InvalidGraphError, "missing sub-graph 'gone'"),
    ],
)
def test_subgraphs_cannot_run_away(depth, following, error, message):
    with pytest.raises(error, match=message):
        tosa_jit.load(chain(depth, following), entry="0")


def test_a_failed_save_changes_nothing(tmp_path):
    path = tmp_path / "g.json"
    tosa_jit.save(adder(), path)
    before, graph = path.read_bytes(), adder()
    graph.inputs[0].shape = (1 << 31,)
    with pytest.raises(FormatError, match="32 bits"):
        tosa_jit.save(graph, path)
    with pytest.raises(FormatError, match=r"must be \.tosa, \.json or \.mlir"):
        tosa_jit.save(adder(), tmp_path / "g.onnx")
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], before)
    assert json.loads(before)["version"]["_major"] == 1


@needs_shared
@pytest.mark.parametrize("folder", ZOO, ids=lambda folder: folder.name)
def test_the_zoo_survives_mlir_and_flatbuffer(folder, tmp_path):
    graph = tosa_jit.load(folder / "model.tosa")
    graph.version = lowest_version(graph)  # one model has int64 indices, yet states 1.0
    assert outline(reloaded(reloaded(graph, tmp_path / "m.mlir"), tmp_path / "m.tosa")) == outline(graph)
    if ARM_BIN:
        arm_tool("tosa-opt", tmp_path / "m.mlir", "-o", tmp_path / "opt.mlir")
        assert outline(tosa_jit.load(tmp_path / "opt.mlir")) == outline(graph)
    for path in tmp_path.iterdir():
        path.unlink()
