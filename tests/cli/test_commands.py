import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support.files import SUFFIXES, adder, outline, stateful
from support.shared import SHARED, needs_shared

import tosa_jit
from tosa_jit import Builder, DType
from tosa_jit.cli import COMMANDS, main
from tosa_jit.ir import Version

LEVEL_OPTIONS = "--split-input-file --verify-diagnostics --checks level"
RANK_7 = """func.func @main(%x: tensor<1x1x1x1x1x1x1xf32>) {
  %y = tosa.abs %x : (tensor<1x1x1x1x1x1x1xf32>) -> tensor<1x1x1x1x1x1x1xf32>
  return
}
"""


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Runs a command line in a folder of samples, and returns its status and all that it printed."""
    monkeypatch.chdir(tmp_path)
    b = Builder()
    graph = b.build(b.sub(b.input("a", DType.INT32, (2,)), b.input("b=c", DType.INT32, (2,)), name="../diff"))
    tosa_jit.save(graph, "sub.tosa")
    np.save("big.npy", np.int32([10, 20]))
    np.save("small.npy", np.int32([1, 2]))

    def run(line):
        status = main(line.split())
        return status, "".join(capsys.readouterr())

    return run


@pytest.mark.parametrize(
    "inputs",
    ["big.npy small.npy", "b=c=small.npy a=big.npy", "small.npy --threads 1 a=big.npy", "named.npz", "plain.npz"],
)
def test_run_takes_inputs_by_position_by_name_or_in_an_archive(cli, inputs):
    np.savez("named.npz", **{"b=c": np.load("small.npy"), "a": np.load("big.npy")})
    np.savez_compressed("plain.npz", np.load("big.npy"), np.load("small.npy"))
    assert cli(f"run sub.tosa {inputs}") == (0, "../diff: int32[2] = 9 18\n")
    status, text = cli(f"run sub.tosa -o out/deep {inputs} --json")
    (output,) = json.loads(text)["outputs"]
    assert (status, Path(output["file"]).parent, np.load(output["file"]).tolist()) == (0, Path("out/deep"), [9, 18])


def test_a_seed_fills_the_missing_inputs_reproducibly(cli):
    runs = [cli(f"run sub.tosa {line}") for line in ("--seed 1", "--seed 1", "--seed 2", "big.npy --seed 1")]
    assert runs[0] == runs[1]
    assert {status for status, _ in runs} == {0}
    assert len({text for _, text in runs} - {"../diff: int32[2] = 0 0\n"}) == 3


@pytest.mark.parametrize(
    ("line", "status", "words"),
    [
        ("gone.tosa", 2, ["gone.tosa", "No such file"]),
        ("cut.tosa", 2, ["cut.tosa", "truncated"]),
        ("big.npy", 2, ["big.npy", "not a TOSA flatbuffer", "NUMPY"]),
        ("old.tosa", 2, ["old.tosa", "0.80", "1.0"]),
        ("broken.tosa --seed 0", 1, ["broken.tosa", "ADD 'y'", "i32[4]", "[3]"]),
        ("sub.tosa big.npy", 2, ["sub.tosa", "has 2", "'b=c' i32[2]", "--seed"]),
        ("sub.tosa big.npy big.npy big.npy", 2, ["3 inputs", "has 2"]),
        ("sub.tosa big.npy long.npy", 2, ["long.npy", "'b=c'", "i32[2]", "[3]"]),
        ("sub.tosa wide.npy big.npy", 2, ["wide.npy", "'a'", "int32", "int64"]),
        ("sub.tosa z=big.npy", 2, ["'z'", "'a' i32[2]"]),
        ("sub.tosa a=big.npy a=small.npy", 2, ["'a' is given twice"]),
        ("sub.tosa big.npy gone.npy", 2, ["gone.npy", "No such file"]),
        ("sub.tosa big.npy sub.tosa", 2, ["sub.tosa", "not an npy file"]),
        ("sub.tosa least.npy big.npy", 1, ["sub.tosa", "SUB", "result_overflows"]),
        ("sub.tosa --seed -1", 2, ["--seed is -1"]),
        ("sub.tosa --seed 0 --threads 0", 2, ["threads"]),
    ],
)
def test_bad_input_gets_one_error_and_leaves_no_output(cli, line, status, words):
    Path("cut.tosa").write_bytes(Path("sub.tosa").read_bytes()[:100])
    old, broken = adder(), adder()
    old.version, broken.outputs[0].shape = Version(0, 80), (4,)
    tosa_jit.save(old, "old.tosa")
    tosa_jit.save(broken, "broken.tosa")
    for name, array in {
        "long": np.int32([1, 2, 3]),
        "wide": np.int64([1, 2**31]),
        "least": np.int32([-(2**31), 0]),
    }.items():
        np.save(name, array)
    found, text = cli(f"run {line} -o out")
    assert (found, text.count("\n"), [word for word in words if word not in text]) == (status, 1, []), text
    assert not Path("out").exists()


def test_an_output_never_replaces_an_input(cli):
    tosa_jit.save(adder(), "add.tosa")
    np.save("y.npy", np.int32([1, 1, 1]))
    status, text = cli(f"run add.tosa {Path('y.npy').absolute()} -o .")
    assert (status, "would replace the input" in text, np.load("y.npy").tolist()) == (2, True, [1, 1, 1])


def test_names_cannot_drive_the_terminal(cli):
    graph = adder()
    graph.inputs[0].name = "\x1b[2J"
    tosa_jit.save(graph, "g.tosa")
    for line in ("info g.tosa", "run g.tosa"):
        assert "\\x1b[2J" in cli(line)[1]


def test_info(cli):
    b = Builder()
    x = b.conv2d(b.input("x", DType.FP32, (1, 5, 5, 2)), np.ones((4, 3, 3, 2), np.float32))
    x = b.depthwise_conv2d(x, np.ones((2, 2, 4, 2), np.float32))
    x = b.transpose_conv2d(x, np.ones((3, 2, 2, 8), np.float32), stride=(2, 2))
    tosa_jit.save(b.build(b.matmul(b.reshape(x, [1, 16, 3]), np.ones((1, 3, 5), np.float32), name="y")), "g.tosa")
    facts = json.loads(cli("info g.tosa --json")[1])
    assert facts["macs"] == 36 * 18 + 32 * 4 + 32 * 12 + 80 * 3
    assert (facts["version"], facts["operators"]["MATMUL"]) == ("1.0.0", 1)
    assert facts["outputs"] == [{"name": "y", "dtype": "fp32", "shape": [1, 16, 5]}]
    assert "input      x  fp32[1,5,5,2]\n" in cli("info g.tosa")[1]


def test_demo(cli):
    status, text = cli("demo --json")
    facts = json.loads(text)
    assert (status, facts["equal"]) == (0, True)
    assert len(set(facts["scores"])) > 5


def test_usage(cli):
    assert [cli(line)[0] for line in ("", "nonsense", "run", "--help", "--version")] == [2, 2, 2, 0, 0]
    for name in COMMANDS:
        status, text = cli(f"{name} --help")
        assert (status, text.startswith(f"usage: tosa-jit {name}")) == (0, True)


@pytest.mark.parametrize("source", SUFFIXES)
@pytest.mark.parametrize("target", SUFFIXES)
def test_convert_goes_in_every_direction(cli, source, target):
    tosa_jit.save(stateful(), f"in{source}")
    assert cli(f"convert in{source} out{target}") == (0, "")
    assert outline(tosa_jit.load(f"out{target}")) == outline(stateful())


def test_convert_writes_nothing_if_a_later_chunk_is_bad(cli):
    Path("in.mlir").write_text(f"{RANK_7}// -----\n{RANK_7.replace('%x :', '%x ;')}")
    status, text = cli("convert --split-input-file in.mlir out.mlir")
    assert (status, "in.mlir:7:20: expected ':'" in text, Path("out.mlir").exists()) == (2, True, False)


@needs_shared
def test_converting_llvms_2020_tests_twice_changes_nothing(cli):
    assert cli(f"convert --split-input-file {SHARED}/seeds/ops.mlir once.mlir") == (0, "")
    assert cli("convert --split-input-file once.mlir twice.mlir") == (0, "")
    assert Path("once.mlir").read_text() == Path("twice.mlir").read_text()
    assert Path("once.mlir").read_text().count('"func.func"') == 69


def test_validate_reports_problems_and_needs(cli):
    tosa_jit.save(stateful(), "g.json")
    Path("rank.mlir").write_text(RANK_7)
    assert cli("validate g.json") == (
        0,
        "g.json: valid; needs TOSA 1.0.0, PRO-FP, EXT-VARIABLE, EXT-CONTROLFLOW, level 8k\n",
    )
    assert cli("validate g.json --profile pro_fp --extension variable,controlflow")[0] == 0
    assert cli("validate g.json --profile pro_fp --extension variable")[0] == 1
    assert [cli(f"validate rank.mlir {flags}")[0] for flags in ("", "--level none", "--checks types,rules")] == [
        1,
        0,
        0,
    ]
    assert cli("validate rank.mlir --checks style")[0] == 2
    status, text = cli("validate gone.tosa rank.mlir --json")
    gone, rank = json.loads(text)
    ((problem,), needs) = rank["graphs"][0]["problems"], rank["graphs"][0]["needs"]
    assert (status, len(gone["errors"]), needs["level"]) == (2, 1, "none")
    assert (problem["rule"], problem["location"]) == ("max_rank", {"file": "rank.mlir", "line": 2, "column": 8})


@pytest.mark.parametrize(
    ("line", "comment", "status"),
    [
        (0, "expected-error@+1 {{rank(shape) <= MAX_RANK}}", 0),
        (0, "expected-error @below {{MAX_RANK}}", 0),
        (1, "expected-error {{MAX_RANK}}", 0),
        (1, "expected-error-re {{has rank {{[0-9]+}} > 6}}", 0),
        (2, "expected-error@above {{MAX_RANK}}", 0),
        (2, "expected-error@-1 {{MAX_KERNEL}}", 1),
        (0, "expected-error {{MAX_RANK}}", 1),
        (1, "expected-warning {{MAX_RANK}}", 1),
        (1, "", 1),
    ],
)
def test_expectations(cli, line, comment, status):
    lines = RANK_7.splitlines()
    lines[line] += f" // {comment}"
    Path("t.mlir").write_bytes("\r\n".join(["// nothing here", "// -----", *lines]).encode())
    assert cli(f"validate {LEVEL_OPTIONS} t.mlir")[0] == status


@needs_shared
def test_llvms_level_checks(cli):
    path = SHARED / "seeds/level_check.mlir"
    assert cli(f"validate {LEVEL_OPTIONS} {path}") == (0, f"{path}: 139 expectations, all met\n")
    lines = path.read_text().splitlines(keepends=True)
    for copies in (0, 2):
        Path("t.mlir").write_text("".join(line * (copies if "expected-error" in line else 1) for line in lines))
        status, text = cli(f"validate {LEVEL_OPTIONS} t.mlir")
        assert (status, text.splitlines()[-1]) == (1, f"t.mlir: {139 * copies} expectations, 139 mismatches")


def test_only_running_imports_the_compiler(cli):
    script = """if True:
        import runpy, sys
        for line in ["convert sub.tosa g.mlir", "convert g.mlir g.json", "validate g.mlir g.json", "info g.mlir"]:
            sys.argv[1:] = line.split()
            try:
                runpy.run_module("tosa_jit")
            except SystemExit as stop:
                assert stop.code == 0
        assert not {"numba", "llvmlite"} & set(sys.modules)
    """
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
