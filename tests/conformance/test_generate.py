"""`tosa-jit generate` and `tosa-jit materialize`."""

import json
import shutil
import subprocess
import zlib

import pytest
from support.shared import SHARED, needs_shared
from support.verdicts import needs_arm, run_arm

import tosa_jit
from tosa_jit import oracle
from tosa_jit.cli import main
from tosa_jit.conformance.construct.negative import error_if_rules
from tosa_jit.conformance.suite.executors import Own
from tosa_jit.conformance.suite.runner import find_tests
from tosa_jit.formats.npy import write_npy
from tosa_jit.graph.validate import check
from tosa_jit.spec import OPERATORS

CONFIG = SHARED / "seeds" / "conformance_config.json"


@pytest.fixture
def generate(tmp_path, capsys):
    """Run the command. Return its report and the tests by name."""

    def run(*words, folder="suite"):
        assert main(["generate", str(tmp_path / folder), "--json", *map(str, words)]) == 0, capsys.readouterr().err
        return json.loads(capsys.readouterr().out), {
            test.desc_file.parent.name: test for test in find_tests([tmp_path / folder])
        }

    return run


@pytest.fixture
def config(tmp_path):
    def write(op, words, selection=None, **generation):
        entry = {"generation": {"standard": {"generator_args": [words.split()], **generation}}}
        (tmp_path / "config.json").write_text(
            json.dumps({op: entry | ({"selection": {"default": selection}} if selection else {})})
        )
        return tmp_path / "config.json"

    return write


def contents(folder):
    return {str(file.relative_to(folder)): file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def positive(tests):
    return {
        name: tosa_jit.load(test.job.graph)
        for name, test in tests.items()
        if not any(kind in name for kind in ("ERRORIF", "LEVEL", "EDGE"))
    }


def on_oracle(job):
    graph = tosa_jit.load(job.graph)
    check(graph, job.level)
    return oracle.run(graph, job.data(graph))


def test_every_operator_gets_tests_that_the_oracle_passes(generate):
    report, tests = generate("--per-op", 4, "--lazy")
    assert report["operators"] == {name.lower(): 4 for name, op in OPERATORS.items() if name != "CUSTOM" and op.stable}
    assert report["negative"] > 40
    assert {name: failure for name, test in tests.items() if (failure := test.run(on_oracle))} == {}


@pytest.mark.parametrize(
    "words",
    [
        "--per-op 12",
        "--ops cond_if,while_loop,scatter,rescale,table --seed 1",
        "--ops conv2d,transpose_conv2d,matmul_t,const --draft --target-rank 4 --num-rand-permutations 1",
    ],
)
def test_no_lazy_test_takes_more_than_10_kb(generate, words):
    _, tests = generate("--lazy", *words.split())
    assert any("_LEVEL_" in name for name in tests)
    sizes = {name: sum(map(len, contents(test.desc_file.parent).values())) for name, test in tests.items()}
    assert {name: size for name, size in sizes.items() if size > 10_000} == {}


@pytest.mark.parametrize("seed", [2, 6, 7])
def test_a_negative_test_is_never_one_that_a_file_cannot_hold(generate, seed):
    """These seeds first draw a CLAMP of a wrong type that cannot hold its bounds."""
    _, tests = generate("--ops", "clamp", "--lazy", "--seed", seed)
    (test,) = (test for name, test in tests.items() if "types_unsupported" in name)
    assert tosa_jit.validate(test.job.graph)[0].rule == "types_unsupported"


def test_each_rule_and_limit_has_its_test(generate):
    _, tests = generate("--ops", "max_pool2d", "--lazy", "--target-dtype", "int8")
    broken = {test.desc.value.get("expected_failure_desc") for test in tests.values()}
    assert broken == {None, "max_kernel", "max_stride", *error_if_rules(OPERATORS["MAX_POOL2D"])}
    assert [failure for test in tests.values() if (failure := test.run(Own(1)))] == []


def test_a_seed_gives_the_tests_that_it_always_gave(generate):
    """Known-failures files name tests, and a name shows the shape and the arguments that were chosen."""
    _, tests = generate("--lazy", "--per-op", 4)
    assert zlib.crc32(" ".join(sorted(tests)).encode()) == 1786118367


def test_a_test_depends_on_its_name_and_the_seed_alone(generate, tmp_path):
    _, few = generate("--ops", "conv2d", "--per-op", 6, folder="few")
    _, many = generate("--ops", "add,conv2d", "--per-op", 12, folder="many")
    _, other = generate("--ops", "conv2d", "--per-op", 6, "--seed", 1, folder="other")
    shared = few.keys() & many.keys()
    assert len(shared) >= 5
    assert all(contents(few[name].desc_file.parent) == contents(many[name].desc_file.parent) for name in shared)
    assert not positive(few).keys() & positive(other).keys()


@pytest.mark.parametrize(
    "line",
    [
        "--ops const,conv2d,exp,rescale,cond_if,scatter,variable_read,fully_connected --per-op 5",
        "--ops const,matmul_t --per-op 20 --draft --target-dtype bs32_fp8ue8m0_fp8e4m3",
    ],
)
def test_materialize_gives_what_generate_writes_in_full(generate, tmp_path, capsys, line):
    words = line.split()
    (_, lazy), (_, full) = generate(*words, "--lazy", folder="lazy"), generate(*words, folder="full")
    assert not list((tmp_path / "lazy").rglob("*.npy"))
    for said in ("40 materialized, 0 already complete\n", "0 materialized, 40 already complete\n"):
        assert (main(["materialize", str(tmp_path / "lazy")]), capsys.readouterr().out) == (0, said)
    differing = {"test.tosa": None, "checksums.json": None}  # the order of the constants may differ
    for name, test in zip(lazy, find_tests([tmp_path / "lazy"]), strict=True):
        made, written = (contents(each.desc_file.parent) for each in (test, full[name]))
        assert made | differing == written | differing
        graphs = [tosa_jit.load(each.job.graph) for each in (test, full[name])]
        assert sorted(node.op for node in graphs[0].nodes) == sorted(node.op for node in graphs[1].nodes)
        assert test.run(on_oracle) is None


def test_shape_type_and_range_arguments(generate):
    words = "--target-dtype fp16 --target-dtype bf16 --target-shape 3,5 --target-shape 2,2,7 --fp-values-range -3,-1"
    _, tests = generate("--ops", "abs,add", "--filter", "^abs", *words.split())
    graphs = positive(tests)
    assert sorted(graph.inputs[0].type for graph in graphs.values()) == [
        "bf16[2,2,7]",
        "bf16[3,5]",
        "fp16[2,2,7]",
        "fp16[3,5]",
    ]
    for name, graph in graphs.items():
        (data,) = tests[name].job.data(graph)
        assert -3 <= float(data.min()) < float(data.max()) <= -1


@pytest.mark.parametrize(
    ("op", "words", "measure", "expected"),
    [
        ("abs", "--target-rank 2 --target-rank 5", lambda node: node.inputs[0].rank, {2, 5}),
        ("abs", "--tensor-dim-range 6,6", lambda node: frozenset(node.inputs[0].shape or [6]), {frozenset([6])}),
        ("conv2d", "--max-conv-dilation 1", lambda node: node.attrs["dilation"], {(1, 1)}),
        (
            "concat",
            "--num-const-inputs-concat 3 --tensor-dim-range 1,2",
            lambda node: sum(x.data is not None for x in node.inputs),
            {3},
        ),
        ("gather", "--tensor-dim-range 9,20 --max-batch-size 5", lambda node: node.inputs[0].shape[0], {5}),
        (
            "resize",
            "--target-shape 1,20,20,1 --max-resize-output-dim 9",
            lambda node: max(node.outputs[0].shape) <= 9,
            {True},
        ),
        ("max_pool2d", "", lambda node: max(node.attrs["kernel"]) > 7, {False}),
        ("max_pool2d", "--allow-pooling-and-conv-oversizes", lambda node: max(node.attrs["kernel"]) > 7, {False, True}),
    ],
)
def test_generator_arguments_are_honoured(generate, config, op, words, measure, expected):
    _, tests = generate("--config", config(op, words, no_negative_tests="true"), "--lazy")
    assert {measure(graph.nodes[-1]) for graph in positive(tests).values()} == expected
    assert len(positive(tests)) == len(tests)


def test_the_command_line_overrides_the_config(generate, config):
    path = config(
        "transpose", "--target-dtype fp32 --target-shape 2,3,4 --num-rand-permutations 2", negative_dim_range="7,7"
    )
    _, tests = generate("--config", path, "--num-rand-permutations", 5, "--lazy")
    assert len(positive(tests)) == 5
    (repeated,) = (test for name, test in tests.items() if "axis_repeated" in name)
    assert set(tosa_jit.load(repeated.job.graph).inputs[0].shape) == {7}


POOL = (
    "--target-dtype fp32 --target-dtype fp16 --target-shape 1,9,9,2 --target-shape 1,8,8,1 --num-rand-permutations 30"
)


def test_selection(generate, config):
    def chosen(**selection):
        path = config("max_pool2d", POOL, selection, no_negative_tests=True)
        report, tests = generate("--config", path, "--lazy", folder=f"suite{len(seen)}")
        seen.append(report["notes"])
        return [name.split("_")[2:-1] for name in tests]  # shape, type, kernel, stride, pad

    seen = []
    everything = chosen(all="true")
    assert len(everything) == 120
    assert sorted(test[:2] for test in chosen(permutes=["shape", "type"])) == [
        [s, t] for s in ("1x8x8x1", "1x9x9x2") for t in ("f16", "f32")
    ]
    assert [test[1] for test in chosen(permutes=["shape", "type"], params={"type": ["f16"]})] == ["f16", "f16"]
    assert {test[3] for test in chosen(params={"stride": []})} == {test[3] for test in everything}
    assert len(chosen(permutes=["pad"], sparsity={"pad": 4})) == -(-len({test[4] for test in everything}) // 4)
    assert {test[1] for test in chosen(all=True, exclude_patterns=[".*_f32_.*", "old_name"])} == {"f16"}
    assert seen[-1] == ["max_pool2d: the exclude pattern 'old_name' matches no test"]
    wanted = {"shape": "1x30x4x3", "type": "bf16", "kernel": "11x2", "stride": "st11", "pad": "pad3001"}
    assert list(wanted.values()) in chosen(preselected=[wanted, wanted | {"stride": "st41"}], permutes=["axis"])
    assert "selection by 'axis' does not apply" in seen[-1][0]
    assert "no valid TOSA 1.0 test has" in seen[-1][1]


@needs_shared
def test_arms_config(generate):
    report, tests = generate("--config", CONFIG, "--lazy")
    assert set(json.loads(CONFIG.read_text())) - set(report["operators"]) == {"dim"}
    assert {note.split()[0] for note in report["notes"]} == {"the", "dim:", "fully_connected", "resize:"}
    for start in (
        "conv2d_1x34x19x27_f32xf32_accf32_3x1_st11_pad0000_dilat11_",
        "pad_63x46_bf16_pad1010_",
        "cast_1x1x1x65533x1_f16_outi8",
    ):
        assert any(name.startswith(start) for name in tests)
    assert not any("_i8_outi16" in name for name in positive({k: v for k, v in tests.items() if k.startswith("cast")}))
    connected = next(graph for graph in positive({k: v for k, v in tests.items() if k.startswith("fully")}).values())
    assert [node.op for node in connected.nodes if node.inputs] == ["RESHAPE", "CONV2D", "RESHAPE"]


@needs_arm
def test_arms_model_runs_the_tests_and_arms_verifier_accepts_our_results(generate, tmp_path):
    _, tests = generate("--per-op", 1, "--seed", 3)
    for name, test in tests.items():
        folder = test.desc_file.parent
        assert (
            run_arm("tosa_reference_model", folder, "--tosa_level=EIGHTK", f"--output_dir={tmp_path}").returncode == 0
        ), name
        for output, array in Own(1)(test.job).items():
            write_npy(tmp_path / "ours.npy", array)
            result = test.result_files[output]
            files = {"imp": tmp_path / "ours.npy", "ref": result, "bnd": result.with_name(f"bounds_{result.name}")}
            options = [f"--{kind}_result_file={file}" for kind, file in files.items() if file.exists()]
            assert run_arm("tosa_verify", folder, f"--ofm_name={output}", *options).returncode == 0, name


@pytest.mark.skipif(not shutil.which("c++"), reason="needs a C++ compiler")
def test_the_cpp_constants_hold_the_metadata(generate, tmp_path):
    _, tests = generate("--ops", "add", "--per-op", 1, "--lazy", "--emit-cpp")
    ((name, test),) = tests.items()
    source = "".join(file.read_text() for file in test.desc_file.parent.glob("*.cpp"))
    source += 'extern "C" int puts(const char*);'
    source += f"int main() {{ puts(json_tdg_config_{name}); puts(json_tvf_config_{name}); }}"
    subprocess.run(["c++", "-xc++", "-", "-o", tmp_path / "show"], input=source, text=True, check=True)
    printed = subprocess.run([tmp_path / "show"], capture_output=True, check=True).stdout
    assert list(map(json.loads, printed.splitlines())) == list(test.desc.value["meta"].values())


def test_other_files_are_never_overwritten(generate, tmp_path, capsys):
    _, tests = generate("--ops", "abs", "--per-op", 1)
    generate("--ops", "abs", "--per-op", 1, "--lazy")
    assert not list(tmp_path.rglob("*.npy"))
    (next(iter(tests.values())).desc_file.parent / "notes.txt").write_text("mine")
    before = contents(tmp_path)
    for folder in (tmp_path / "suite", tmp_path, tmp_path / "suite" / "tosa-jit-suite.json"):
        assert main(["generate", str(folder), "--ops", "abs", "--per-op", "1"]) == 2
        assert str(folder) in capsys.readouterr().err
    assert contents(tmp_path) == before


@pytest.mark.parametrize("file", ["desc.json", "test.tosa", "input-0.npy", "result-0.npy", "../mine/desc.json"])
def test_a_file_that_the_user_wrote_stops_generate_before_it_changes_anything(generate, tmp_path, capsys, file):
    generate("--ops", "abs,clz", "--per-op", 2, "--lazy")
    mine = (min((tmp_path / "suite" / "clz").iterdir()) / file).resolve()
    mine.parent.mkdir(exist_ok=True)
    mine.write_text("mine")
    before = contents(tmp_path)
    assert main(["generate", str(tmp_path / "suite"), "--ops", "abs,clz", "--per-op", "2"]) == 2
    assert str(mine) in capsys.readouterr().err
    assert contents(tmp_path) == before


def test_no_earlier_test_of_the_chosen_operators_stays(generate, tmp_path, capsys):
    _, first = generate("--ops", "abs,conv2d", "--per-op", 5, "--lazy")
    (tmp_path / "suite" / "conv2d" / "notes.txt").write_text("mine")
    assert main(["materialize", str(tmp_path / "suite")]) == 0
    capsys.readouterr()
    words = "--ops", "conv2d", "--per-op", 2, "--seed", 1
    (report, again), (_, fresh) = generate(*words), generate(*words, folder="fresh")
    assert again.keys() == fresh.keys() | {name for name in first if name.startswith("abs")}
    assert report["notes"] == ["these tests replace 5 earlier ones"]
    report, last = generate("--per-op", 1, "--lazy", "--target-dtype", "bool")
    assert len(last) == report["tests"]
    assert (tmp_path / "suite" / "conv2d" / "notes.txt").read_text() == "mine"


def test_materialize_does_not_adopt_a_changed_test(generate, tmp_path):
    _, tests = generate("--ops", "abs", "--per-op", 1, "--lazy")
    (test,) = tests.values()
    test.desc_file.write_text(json.dumps(test.desc.value | {"tag": ["mine"]}))
    assert main(["materialize", str(tmp_path / "suite")]) == 0
    assert main(["generate", str(tmp_path / "suite"), "--ops", "abs"]) == 2
    assert "mine" in test.desc_file.read_text()


ARGS = {"generation": {"standard": {"generator_args": [[]]}}}


def with_args(*words):
    return {"abs": {"generation": {"standard": {"generator_args": [[], list(words)]}}}}


@pytest.mark.parametrize(
    ("document", "words"),
    [
        ({"abs": ARGS, "../evil": ARGS}, "../evil: there is no operator"),
        ({"abs": ARGS | {"colour": 1}}, "abs: unknown key 'colour'"),
        (with_args("--target-colour", "red"), "generator_args[1]: unrecognized arguments: --target-colour"),
        (with_args("--target-dtype", "fp31"), "generator_args[1]: argument --target-dtype: 'fp31'"),
        (with_args("--target-shape", "1,0"), "argument --target-shape"),
        (with_args("--tensor-dim-range", "9,3"), "is empty"),
        (with_args("--fp-values-range", "max,-max"), "LOW below HIGH"),
        (with_args("--filter", "("), "no regular expression"),
        (with_args(3), "generator_args[1][0]: expected a string"),
        ({"abs": ARGS | {"selection": {"default": {"permutes": ["size"]}}}}, "permutes[0]: unknown parameter 'size'"),
        ({"abs": ARGS | {"selection": {"default": {"sparsity": {"pad": 0}}}}}, "sparsity.pad: expected a positive"),
        (
            {"abs": {"generation": {"new": {"generator_args": [[]], "from_version": "v2.0.0"}}}},
            "for TOSA v2.0.0 and later",
        ),
        ([], "the top level: expected an object"),
    ],
)
def test_a_faulty_config_is_named_with_its_place_and_writes_nothing(tmp_path, capsys, document, words):
    (tmp_path / "config.json").write_text(json.dumps(document), encoding="utf-8-sig")
    assert main(["generate", str(tmp_path / "suite"), "--config", str(tmp_path / "config.json")]) == 2
    assert words in capsys.readouterr().err
    assert not (tmp_path / "suite").exists()


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("generate out --ops conv2", "did you mean conv2d?"),
        ("generate out --ops exp --target-dtype int8", "takes none of the target dtypes"),
        ("generate out --ops fft2d --target-shape 1,3,4 --per-op 2", "size_not_power_of_two"),
        ("generate out --ops conv2d --target-rank 2 --per-op 2", "the rank does not fit"),
        ("generate out --ops abs --target-shape 70000,70000 --per-op 2", "more than"),
        ("generate out --per-op 0", "--per-op"),
        ("generate out --config missing.json", "missing.json"),
        ("materialize .", "no tests"),
    ],
)
def test_faulty_command_lines(tmp_path, monkeypatch, capsys, line, words):
    monkeypatch.chdir(tmp_path)
    assert main(line.split()) == 2
    assert words in capsys.readouterr().err
    assert not list(tmp_path.iterdir())
