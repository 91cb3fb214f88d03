import tracemalloc

import numpy as np
import pytest
from support.files import SUFFIXES, arm_tool, from_text, outline, reloaded, reprinted, results, stateful
from support.shared import SHARED, needs_shared
from support.verdicts import needs_arm

import tosa_jit
from tosa_jit import FormatError, InvalidGraphError, TosaError


def constant(value, kind, after=""):
    return f"""func.func @main() -> tensor<{kind}> {{
      %0 = "tosa.const"() <{{values = {value} : tensor<{kind}>}}> : () -> tensor<{kind}>
      return %0 : tensor<{kind}>
    }}{after}"""


def unary(line, source="2xf32", result="2xf32"):
    return f"""func.func @main(%x: tensor<{source}>) -> tensor<{result}> {{
      %y = {line} : (tensor<{source}>) -> tensor<{result}>
      return %y : tensor<{result}>
    }}"""


@pytest.mark.parametrize(
    "line",
    [
        '"tosa.reduce_max"(%x) <{axis = 0 : i32, nan_mode = #tosa.nan_mode<IGNORE>}>',
        '"tosa.reduce_max"(%x) {axis = 0 : i64, nan_mode = "IGNORE"}',
        "tosa.reduce_max %x {axis = 0 : i32, nan_mode = IGNORE, my.note = #my.thing<(a) -> [1, 2]>, my.flag}",
        "tosa.reduce_max %x axis(0) nan_mode<IGNORE>",
        "tosa.reduce_max // a comment\n %x\n axis(0x0)\n {nan_mode = #tosa<nan_mode IGNORE>}",
    ],
)
def test_each_syntax(line):
    text = unary(line, result="1xf32")
    assert (
        from_text(text).nodes[0].attrs == from_text(reprinted(text)).nodes[0].attrs == {"axis": 0, "nan_mode": "IGNORE"}
    )


@pytest.mark.parametrize(
    ("value", "kind", "expected"),
    [
        ("dense<[[1, -2], [0x7F, 255]]>", "2x2xi8", [[1, -2], [127, -1]]),
        ("dense<[1, // one > none\n 2]>", "2xsi16", [1, 2]),
        ("dense<-7>", "2xi48", [-7, -7]),
        ("dense<200>", "1xui8", [-56]),
        ("dense<[0xFF800000, 1.5e-1, -0.0]>", "3xf32", np.float32([-np.inf, 0.15, -0.0]).tolist()),
        ("dense<[0x7E, 2.0]>", "2xf8E4M3FN", [448, 2]),
        ('dense<"0x0100FEFF">', "2xi16", [1, -2]),
        ('dense<"0x803F">', "2xbf16", [1, 1]),
        ('dense<"0x0E07">', "2xi4", [-2, 7]),
        ('dense<"0x010001">', "3xi1", [True, False, True]),
        ('dense<"0x05">', "3xi1", [True, False, True]),
        ('dense<"0xFF">', "9xi1", [True] * 9),
        ("dense<[true, false]>", "2xi1", [True, False]),
    ],
)
def test_constants(value, kind, expected):
    text = constant(value, kind)
    assert results(from_text(text)) == results(from_text(reprinted(text))) == [expected]


RESOURCE = """
#loc1 = loc("model.py":3:1)
#start = dense<1> : tensor<1xindex>
!q = !quant.uniform<i32:f32:0, {0.5:1, 0.25, 2.0e-1:-3}>
module @net attributes {tf.versions = {producer = 1 : i32}} {
  func.func private @declared(tensor<f32>) -> tensor<f32>
  func.func @net() -> (tensor<1x!q> {tosa.tensor_name = "middle"}) {
    %w = arith.constant dense_resource<"w.0"> : tensor<3x!q> loc(#loc1)
    %one = tosa.const_shape values(#start) : () -> !tosa.shape<1> loc(callsite("f" at #loc2))
    %y = tosa.slice %w, %one, %one : (tensor<3x!q>, !tosa.shape<1>, !tosa.shape<1>) -> tensor<1x!q>
    func.return %y : tensor<1x!q>
  } loc(unknown)
}
#loc2 = loc(fused["a", "b)"])
{-# dialect_resources: { builtin: { "w.0": "0x04000000040000000500000006000000" } } #-}
"""


def test_a_constant_stored_out_of_line():
    graph = from_text(RESOURCE)
    assert (graph.outputs[0].name, results(graph)) == ("middle", [[5]])
    assert results(from_text(reprinted(RESOURCE))) == [[5]]
    assert "tf.versions = {producer = 1 : i32}" in reprinted(RESOURCE)


def test_an_elided_constant_stops_only_running_and_saving(tmp_path):
    graph = from_text(RESOURCE.replace('dense_resource<"w.0">', "dense_resource<__elided__>"))
    assert tosa_jit.validate(graph) == []
    for action in (results, *(lambda graph, x=x: tosa_jit.save(graph, tmp_path / f"m.{x}") for x in ("tosa", "mlir"))):
        with pytest.raises(FormatError, match="does not hold the data of dense_resource<__elided__>"):
            action(graph)
    assert not list(tmp_path.iterdir())


def test_an_unused_variable_of_type_f64_is_named(tmp_path):
    path = tmp_path / "m.mlir"
    path.write_text("tosa.variable @spare = dense<1.0> : tensor<2xf64>\n" + unary("tosa.abs %x"))
    with pytest.raises(InvalidGraphError, match=r"m\.mlir:1:1: tensor 'spare' .* 'f64'"):
        results(tosa_jit.load(path), [1, 2])


CAPTURES = """
func.func @main(%n: tensor<i32>, %step: tensor<i32>) -> tensor<i32> {
  %zero = "tosa.const"() <{values = dense<0> : tensor<i32>}> : () -> tensor<i32>
  %r = tosa.while_loop (%i = %zero) : (tensor<i32>) -> tensor<i32> {
    %more = tosa.greater %n, %i : (tensor<i32>, tensor<i32>) -> tensor<i1>
    tosa.yield %more : tensor<i1>
  } do {
  ^bb0(%i: tensor<i32>):
    %first = tosa.equal %i, %zero : (tensor<i32>, tensor<i32>) -> tensor<i1>
    %next = tosa.cond_if %first HEAD {
      %once = tosa.clz %zero : (tensor<i32>) -> tensor<i32>
      tosa.yield %once : tensor<i32>
    } else {
      %sum = tosa.add %i, %step : (tensor<i32>, tensor<i32>) -> tensor<i32>
      tosa.yield %sum : tensor<i32>
    }
    tosa.yield %next : tensor<i32>
  }
  return %r : tensor<i32>
}"""


@pytest.mark.parametrize(
    "head", ["-> (tensor<i32>)", ": tensor<i1> -> tensor<i32>", "(%a = %n) : tensor<i1> (tensor<i32>) -> tensor<i32>"]
)
def test_regions_may_use_the_values_around_them(head, tmp_path):
    graph = from_text(CAPTURES.replace("HEAD", head))
    assert results(graph, 40, 5) == results(reloaded(graph, tmp_path / "g.tosa"), 40, 5) == [42]


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_control_flow_and_variables_survive(suffix, tmp_path):
    assert outline(reloaded(stateful(), tmp_path / f"g{suffix}")) == outline(stateful())


@needs_arm
def test_arms_tools_read_our_text_and_we_read_theirs(tmp_path):
    tosa_jit.save(stateful(), tmp_path / "g.mlir")
    for flags in ([], ["--mlir-print-op-generic"], ["--mlir-print-debuginfo"]):
        assert outline(from_text(arm_tool("tosa-opt", tmp_path / "g.mlir", *flags))) == outline(stateful())
    arm_tool("tosa-translate", "--serialize", tmp_path / "g.mlir", "-o", tmp_path / "g.tosa")
    assert results(tosa_jit.load(tmp_path / "g.tosa"), [1, 2]) == [[9, 12]]


def test_the_entry_is_main_or_chosen():
    text = unary("tosa.abs %x") + unary("tosa.floor %x").replace("@main", "@other")
    assert [from_text(text, entry).nodes[0].op for entry in (None, "other")] == ["ABS", "FLOOR"]
    with pytest.raises(FormatError, match="no function is named 'main'; choose the entry from first, other"):
        from_text(text.replace("@main", "@first"))


def test_every_result_gets_a_name_of_its_own():
    graph = from_text("""
    func.func @f(%x: tensor<f32>) -> (tensor<f32>, tensor<f32>, tensor<f32>)
        attributes {tf.entry_function = {inputs = "in:0", outputs = "a,b,b"}} {
      %y = tosa.abs %x : (tensor<f32>) -> tensor<f32>
      return %y, %y, %x : tensor<f32>, tensor<f32>, tensor<f32>
    }""")
    assert [value.name for value in graph.inputs + graph.outputs] == ["in:0", "a", "b", "b_1"]
    assert results(graph, -1) == [1, 1, -1]


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize(("source", "result"), [("2xui8", "2xf32"), ("2xi8", "2xui8"), ("2xi2", "2xi8")])
def test_a_type_that_tosa_lacks_neither_runs_nor_is_saved_as_another(source, result, suffix, tmp_path):
    graph = from_text(unary("tosa.cast %x", source, result))
    with pytest.raises(InvalidGraphError, match=r"ui8|i2"):
        results(graph, [1, 1])
    with pytest.raises(InvalidGraphError, match=r"ui8|i2"):
        tosa_jit.save(graph, tmp_path / f"g{suffix}")


def test_an_error_shows_line_column_and_caret():
    with pytest.raises(FormatError) as raised:
        from_text(unary("tosa.abs %z"))
    assert str(raised.value).splitlines() == [
        "test.mlir:2:21: %z is used, but not defined before this",
        "        %y = tosa.abs %z : (tensor<2xf32>) -> tensor<2xf32>",
        "                      ^",
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (unary("sqrt %x"), "2:12: 'sqrt' is not an operation"),
        (unary("tosa.abs %x").replace("(tensor<2", "(tensor<3"), "%x is tensor<2xf32>, but is used as tensor<3xf32>"),
        (unary("tosa.abs %x").replace("%y =", "%x ="), "%x is defined twice"),
        (unary("tosa.abs %x").replace("%y =", "%y:999999999 ="), "999999999 results are named"),
        (unary("tosa.abs %x")[:-1], "expected an operation, found the end"),
        (constant("dense<[1, 2]>", "3xi8"), "2 elements, but the type has 3"),
        (constant("dense<[[1, 2, 3], [4]]>", "2x2xi8"), "not nested as"),
        (constant("dense<256>", "1xi8"), "256 does not fit 8 bits"),
        (constant("dense<1.5>", "1xi8"), "expected an integer"),
        (constant('dense<"0x010203">', "2xi16"), "3 bytes of data, but the type takes 4"),
        ("// nothing", "no function"),
        ("module {" * 100_000, "nest deeper than the limit"),
        ("#a = " + "[" * 100_000, "nest deeper than the limit"),
        ("!a = " + "tensor<" * 100_000, "nest deeper than the limit"),
        ("#a0 = 1\n" + "".join(f"#a{i + 1} = [#a{i}]\n" for i in range(1000)), "nest deeper than the limit"),
        ("#a0 = 1\n" + "".join(f"#a{i + 1} = [#a{i}, #a{i}]\n" for i in range(60)), "aliases expand"),
    ],
    ids=lambda text: text[-30:],
)
def test_bad_text_is_refused_with_its_cause(text, message):
    with pytest.raises(TosaError, match=message):
        from_text(text)


def test_crlf_and_a_byte_order_mark_change_nothing(tmp_path):
    (tmp_path / "m.mlir").write_bytes(RESOURCE.replace("\n", "\r\n").encode("utf-8-sig"))
    assert outline(tosa_jit.load(tmp_path / "m.mlir")) == outline(from_text(RESOURCE))


@pytest.mark.parametrize("name", ["m.mlir", "m.mlirbc", "m.tosa"])
def test_bytecode_is_recognised(name, tmp_path):
    (tmp_path / name).write_bytes(b"ML\xefR\x0dMLIR")
    with pytest.raises(FormatError, match=r"is MLIR bytecode.*tosa-opt"):
        tosa_jit.load(tmp_path / name)


@pytest.mark.parametrize("kind", ["536870912xf32", "2147483648xi4"])
def test_a_huge_splat_takes_no_memory(kind):
    tosa_jit.validate(from_text(constant("dense<1>", "1xi8")))
    tracemalloc.start()
    problems = tosa_jit.validate(from_text(reprinted(constant("dense<3>", kind))))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert ([problem.rule for problem in problems], peak < 1 << 20) == (["max_log2_size"], True)


@needs_shared
@pytest.mark.parametrize("path", sorted(SHARED.glob("zoo/*/*.mlir")), ids=lambda path: "/".join(path.parts[-2:]))
def test_the_zoos_text_gives_the_expected_outputs(path):
    (output,) = tosa_jit.execute(path, [np.load(path.parent / "input_0.npy")]).values()
    np.testing.assert_array_equal(output, np.load(path.parent / "expected_0.npy"), strict=True)
