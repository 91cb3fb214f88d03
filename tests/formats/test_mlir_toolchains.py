"""MLIR as exporters leave it: casts, calls, other dialects, their names and the corners of the builtin grammar."""

import json

import numpy as np
import pytest
from support.files import arm_tool, from_text, reprinted, results
from support.verdicts import needs_arm

import tosa_jit
from tosa_jit import FormatError, InvalidGraphError, LimitError
from tosa_jit.cli import main

T = "tensor<2xf32>"


def function(name, *lines, argument=T, result=T):
    """`lines` make %y of %x. An operation without a type maps T to T."""
    body = "\n".join(line if ":" in line or "\n" in line else f"{line} : ({T}) -> {T}" for line in lines)
    head = name if "@" in name else f"@{name}"
    return f"func.func {head}(%x: {argument}) -> {result} {{\n{body}\nreturn %y : {result}\n}}\n"


NET = function("net", "%y = tosa.floor %x")


def run(text, *inputs, entry=None):
    arrays = [np.float32(x) for x in inputs or [[1.5, -2.5]]]
    return [array.tolist() for array in tosa_jit.execute(from_text(text, entry), arrays).values()]


@pytest.mark.parametrize("result", ["tensor<?xf32>", "tensor<*xf32>"])
@pytest.mark.parametrize(
    "cast",
    [
        "tensor.cast %f : {T} to {R}",
        '"tensor.cast"(%f) : ({T}) -> {R}',
        "builtin.unrealized_conversion_cast %f : {T} to {R} {{my.note}}",
    ],
)
def test_a_cast_that_forgets_sizes(cast, result):
    text = function("main", "%f = tosa.floor %x", f"%y = {cast.format(T=T, R=result)}", result=result)
    assert run(text) == run(reprinted(text)) == [[1, -3]]


def test_a_cast_that_claims_sizes_is_held_to_them():
    text = function("main", f"%y = tensor.cast %x : tensor<?xf32> to {T}", argument="tensor<?xf32>")
    assert run(text) == [[1.5, -2.5]]
    with pytest.raises(InvalidGraphError, match="output_shape_mismatch"):
        run(text, [1, 2, 3])


def test_only_a_cast_that_keeps_the_bits_is_tosa():
    quantized = "tensor<2x!quant.uniform<i8:f32, 0.5>>"
    text = function(
        "main", f"%y = quant.scast %x : {quantized} to tensor<2xi8>", argument=quantized, result="tensor<2xi8>"
    )
    assert results(from_text(text), [-3, 4]) == [[-3, 4]]
    text = function("main", f"%y = unrealized_conversion_cast %x : {T} to tensor<2xi32>", result="tensor<2xi32>")
    assert [problem.rule for problem in tosa_jit.validate(from_text(text))] == ["operator_unknown"]


DRIVER = """
#map = affine_map<(d0) -> (d0)>
"onnx.EntryPoint"() {func = @net} : () -> ()
memref.global "private" constant @table : memref<2xf32> = dense<[1.0, 2.0]> {alignment = 64 : i64}
llvm.func @puts(!llvm.ptr) -> i32
func.func private @printMemrefF32(tensor<*xf32>) attributes {llvm.emit_c_interface}
func.func @main() {
  %yes = arith.constant true
  %c0 = arith.constant 0 : index
  %x = arith.constant dense<[1.5, -2.5]> : tensor<2xf32>
  %y = call @net(%x) : (tensor<2xf32>) -> tensor<2xf32>
  %e = tensor.empty() : tensor<2xf32>
  %g = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel"]}
      ins(%y : tensor<2xf32>)  // a comment with a } and a "
      outs(%e : tensor<2xf32>) {
  ^bb0(%in: f32, %out: f32):
    linalg.yield %in : f32
  } -> tensor<2xf32> loc("driver")
  %r:2 = scf.for %i = %c0 to %c0 step %c0 iter_args(%a = %g, %b = %g) -> (tensor<2xf32>, tensor<2xf32>) {
    scf.yield %b, %a : tensor<2xf32>, tensor<2xf32>
  }
  %u = tensor.cast %r#1 : tensor<2xf32> to tensor<*xf32>
  %lanes = arith.constant dense<0.0> : vector<2xf32>
  call @printMemrefF32(%u) : (tensor<*xf32>) -> ()
  vector.print %lanes : vector<2xf32> return
}
func.func @branches(%c: i1) {
  cf.cond_br %c, ^yes, ^no
^yes:
  "cf.br"()[^no] : () -> ()
^no:
  return
}
"""


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_other_dialects_outside_the_chosen_function_are_passed_over(newline):
    for text in (DRIVER + NET, NET + DRIVER, f"module {{{DRIVER.partition('>' + chr(10))[2]}{NET}}}"):
        assert run(text.replace("\n", newline), entry="net") == [[1, -3]]


def test_the_chosen_function_must_be_tosa_to_run_or_be_saved(tmp_path):
    graph = from_text(function("main", f"%y = math.sqrt %x : {T}"))
    for action in (tosa_jit.compile, lambda graph: tosa_jit.save(graph, tmp_path / "g.tosa")):
        with pytest.raises(InvalidGraphError, match=r"test\.mlir:2:6: math\.sqrt .* TOSA"):
            action(graph)
    with pytest.raises(FormatError, match="second block"):
        from_text(DRIVER + NET, "branches")
    with pytest.raises(FormatError, match=r"'memref\.global' .* cannot be printed"):
        reprinted(DRIVER + NET)
    with pytest.raises(FormatError, match=r"no function, only util\.func"):
        from_text(NET.replace("func.func", "util.func public"))


def test_every_foreign_operation_of_the_driver_is_found():
    problems = tosa_jit.validate(from_text(DRIVER + NET), level="none")
    assert [problem.subject.op for problem in problems] == [
        *("arith.constant", "arith.constant", "tensor.empty", "linalg.generic", "scf.for"),
        *("arith.constant", "func.call", "vector.print"),
    ]
    assert "(from driver)" in str(problems[3])
    assert "no body for the function 'printMemrefF32'" in str(problems[-2])


def test_info_and_validate_list_what_is_not_tosa(tmp_path, capsys):
    lines = (
        '%a = "tfl.relu"(%x)',
        "%b = tosa.floor %a",
        f"%c = math.sqrt %b : {T}",
        "%d = tosa.clz %c",
        '%y = "tfl.relu"(%d)',
    )
    (path := tmp_path / "partly.mlir").write_text(function("main", *lines))
    assert main(["info", str(path), "--json"]) == 0
    facts = json.loads(capsys.readouterr().out)
    assert (facts["operators"], facts["not_tosa"]) == ({"FLOOR": 1, "CLZ": 1}, {"tfl.relu": 2, "math.sqrt": 1})
    assert main(["info", str(path)]) == 0 and "not TOSA   3\n         2 tfl.relu" in capsys.readouterr().out
    assert main(["validate", str(path), "--json"]) == 1
    problems = json.loads(capsys.readouterr().out)[0]["graphs"][0]["problems"]
    assert [problem["operator"] for problem in problems] == ["tfl.relu", "math.sqrt", "CLZ", "tfl.relu"]


@pytest.mark.parametrize("call", ["call @net(%x)", "func.call @net(%x) {my.note}", '"func.call"(%x) <{callee = @net}>'])
def test_a_call_runs_its_callee(call):
    text = function("main", f"%y = {call}") + NET
    assert run(text) == run(reprinted(text)) == [[1, -3]]


def test_calls_pass_constants_return_their_arguments_and_stand_in_regions():
    text = f"""
    func.func private @"scale it"(%x: {T}, %shift: tensor<1xi8>) -> ({T}, {T}) {{
      %y = tosa.mul %x, %x, %shift : ({T}, {T}, tensor<1xi8>) -> {T}
      return %y, %x : {T}, {T}
    }}
    func.func @forward(%x: {T}) -> ({T}, {T}) {{
      %zero = "tosa.const"() <{{values = dense<0> : tensor<1xi8>}}> : () -> tensor<1xi8>
      %yes = "tosa.const"() <{{values = dense<true> : tensor<i1>}}> : () -> tensor<i1>
      %a:2 = call @"scale it"(%x, %zero) : ({T}, tensor<1xi8>) -> ({T}, {T}) loc("block")
      %b = tosa.cond_if %yes : tensor<i1> -> {T} {{
        %c:2 = func.call @"scale it"(%a#0, %zero) : ({T}, tensor<1xi8>) -> ({T}, {T})
        tosa.yield %c#0 : {T}
      }} else {{
        tosa.yield %a#1 : {T}
      }}
      return %b, %a#1 : {T}, {T}
    }}"""
    graph = from_text(text)
    assert run(text, [2, 3]) == [[16, 81], [2, 3]]
    assert "EXT-DYNAMIC" not in str(tosa_jit.validate(graph, extensions=["controlflow"]))
    assert [str(node.origin) for node in graph.nodes if node.op == "MUL"] == ["block"]


def chain(length, calls):
    """Each function calls the next so many times."""
    values = ["%x", *(f"%v{index}" for index in range(calls - 1)), "%y"]
    links = (
        function(f"f{level}", *(f"{values[i + 1]} = call @f{level + 1}({values[i]})" for i in range(calls)))
        for level in range(length)
    )
    return "".join(links) + function(f"f{length}", "%y = tosa.floor %x")


def test_calls_within_the_limits():
    assert len(from_text(chain(10, 2)).nodes) == 1024
    assert len(from_text(chain(64, 1)).nodes) == 1


@pytest.mark.parametrize(
    ("text", "error", "message"),
    [
        (function("main", "%y = call @main(%x)"), FormatError, r"recursive \(@main -> @main\)"),
        (chain(3, 1).replace("call @f3", "call @f1").replace("@f0", "@main"), FormatError, "@f1 -> @f2 -> @f1"),
        (chain(60, 2), LimitError, "past the limit of 250,000"),
        (chain(2000, 1), LimitError, "nest deeper than the limit of 64"),
        (function("main", "%y = call @net(%x)") + NET.replace("2x", "?x"), FormatError, "this call has the type"),
    ],
    ids=["itself", "in a circle", "growth", "depth", "type"],
)
def test_calls_that_are_refused(text, error, message):
    with pytest.raises(error, match=message):
        from_text(text)


@pytest.mark.parametrize(
    "head",
    [
        f'(%x: {T} {{onnx.name = "left"}}) -> ({T} {{onnx.name = "sum"}})',
        f'(%x: {T}) -> {T} attributes {{input_names = ["left"], output_names = ["sum"]}}',
    ],
)
def test_onnx_mlirs_names(head):
    graph = from_text(f"""func.func @main_graph{head} {{
      %y = tosa.abs %x : ({T}) -> {T}
      return %y : {T}
    }}
    "onnx.EntryPoint"() <{{func = @main_graph}}> : () -> ()""")
    assert [value.name for value in graph.inputs + graph.outputs] == ["left", "sum"]


SIGNATURE = f"!unary = ({T}) -> {T}\n"
GRAMMAR = {
    "encoding": NET.replace("f32>", 'f32, "nhwc">'),
    "aliased encoding": "#e = {order = affine_map<(d0) -> (d0)>}\n" + NET.replace("f32>", "f32, #e>"),
    "aliased signature": SIGNATURE + function("net", '%y = "tosa.floor"(%x) : !unary'),
    "aliased function type": f"""{SIGNATURE}"func.func"() <{{sym_name = "net", function_type = !unary}}> ({{
        ^bb0(%x: {T}):
          %y = "tosa.floor"(%x) : !unary
          "func.return"(%y) : ({T}) -> ()
        }}) : () -> ()""",
    **{
        attr: function("net", f"%y = tosa.floor %x {{my.note = {attr}}} : ({T}) -> {T}")
        for attr in [
            "distinct[0]<>",
            "[distinct[1]<42 : i32>, unit]",
            "affine_set<(d0)[s0] : (d0 - s0 >= 0, d0 <= 4, d0 == 1)>",
            "strided<[?, 1], offset: ?>",
            "dense<(1.0, 2.0)> : tensor<complex<f32>>",
            'dense<["a>", "b"]> : tensor<2x!my.string>',
            "sparse<[[0]], [1.0]> : vector<2xf32>",
            "array<i1: true, false>",
            '@a::@"b c"',
            "(i32, tuple<f16, none>) -> (() -> vector<[4]xi1>)",
            "memref<?x4xf32, strided<[4, 1]>, 1>",
            'loc("a":1:2)',
            '"text" : i32',
            "- 1 : si7",
            "0x7FC00000 : f32",
            "1.e+5",
            '{"odd key" = {}}',
        ]
    },
}


@pytest.mark.parametrize("name", GRAMMAR)
def test_the_builtin_grammar(name):
    assert results(from_text(GRAMMAR[name]), [1.5, -2.5]) == results(from_text(reprinted(GRAMMAR[name])), [1.5, -2.5])
    assert results(from_text(GRAMMAR[name]), [1.5, -2.5]) == [[1, -3]]


@needs_arm
def test_llvm_reads_the_same_grammar_and_what_we_print_of_it(tmp_path):
    chunks = [*GRAMMAR.values(), *map(reprinted, GRAMMAR.values())]
    (tmp_path / "all.mlir").write_text("\n// -----\n".join(chunks))
    printed = arm_tool("tosa-opt", "--allow-unregistered-dialect", "--split-input-file", tmp_path / "all.mlir")
    assert printed.count("tosa.floor") == len(chunks)


def sparse(body, kind):
    constant = f'%y = "tosa.const"() <{{values = sparse<{body}> : tensor<{kind}>}}> : () -> tensor<{kind}>'
    return from_text(function("main", constant, result=f"tensor<{kind}>")).outputs[0].data.tolist()


@pytest.mark.parametrize(
    ("body", "kind", "expected"),
    [
        ("[[0, 1], [1, 0]], [1.5, -2.0]", "2x2xf32", [[0, 1.5], [-2, 0]]),
        ("[[0, 0], [1, 1]], 7", "2x2xi8", [[7, 0], [0, 7]]),
        ("1, 7", "2x2xi8", [[0, 0], [0, 7]]),
        ("[2, 0, 2], [1, 2, 3]", "3xi32", [2, 0, 1]),
        ('[[0], [2]], "0x0100FEFF"', "3xi16", [1, 0, -2]),
        ("[[1]], [true]", "2xi1", [False, True]),
        ("", "2xf16", [0, 0]),
    ],
)
def test_sparse_constants(body, kind, expected):
    assert sparse(body, kind) == expected


@pytest.mark.parametrize("body", ["[[2]], [1]", "[[-1]], [1]", "[[0], [1]], [1, 2, 3]", "[[0]]"])
def test_a_bad_sparse_constant_is_refused(body):
    with pytest.raises(FormatError, match="bad constant of type tensor<2xi8>"):
        sparse(body, "2xi8")


def test_a_module_of_variables_alone(tmp_path, capsys):
    (path := tmp_path / "m.mlir").write_text("module { tosa.variable @v = dense<1.0> : tensor<2xf64> }")
    with pytest.raises(InvalidGraphError, match="'f64'"):
        tosa_jit.execute(path)
    assert main(["validate", str(path)]) == 1 and "'f64'" in capsys.readouterr().out
    path.write_text(path.read_text().replace("f64", "f32"))
    assert main(["validate", str(path)]) == 0
    with pytest.raises(FormatError, match="holds no function"):
        tosa_jit.execute(path)
