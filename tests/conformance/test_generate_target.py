"""`tosa-jit generate` for a backend that has only part of TOSA, and the requirements that tests carry."""

import json

import pytest

from tosa_jit import DType
from tosa_jit.cli import main
from tosa_jit.conformance.suite.executors import Own
from tosa_jit.conformance.suite.runner import find_tests
from tosa_jit.conformance.target import Target, read_target


@pytest.fixture
def generate(tmp_path):
    """Run the command, with a target file of this text if one is given. Return the tests."""

    def run(line, target=None):
        words = ["generate", str(tmp_path / "suite"), "--lazy", *line.split()]
        if target is not None:
            (tmp_path / "target.toml").write_text(target)
            words += ["--target", str(tmp_path / "target.toml")]
        assert main(words) == 0
        return list(find_tests([tmp_path / "suite"]))

    return run


def requirements(test):
    return test.desc.value["test_requirements"]


def test_a_profile_gets_its_tests_and_no_others(generate):
    tests = generate("--profile pro_int --extension int16 --per-op 8")
    target = Target(profiles=("PRO-INT",), extensions=("EXT-INT16",))
    assert all(target.supports(test.graph) for test in tests if not test.expected_error)
    assert all("tosa-pro-int" in requirements(test)["profiles_supported"] for test in tests)
    assert {name for test in tests for name in requirements(test)["extensions_required"]} == {"tosa-ext-int16"}
    counts = {
        op: sum(test.desc_file.parent.parent.name == op for test in tests) for op in ("rescale", "exp", "cond_if")
    }
    assert counts == {"rescale": 8, "exp": 0, "cond_if": 0}


def test_a_target_file_chooses_operators_and_types_and_gets_constant_weights(generate, tmp_path):
    text = 'operators = ["conv2d", "abs"]\ntypes = ["i8", "i32"]\nconstant_weights = true'
    anyhow = len(generate("", text.replace("true", "false")))
    tests = generate("", text)
    assert len(tests) >= anyhow - 2  # a negative test may break what makes it fit
    target = read_target(tmp_path / "target.toml")
    assert {test.desc_file.parent.parent.name for test in tests} == {"conv2d", "abs", "const"}
    assert all(target.supports(test.graph) for test in tests if not test.expected_error)
    assert [test.name for test in tests[::8] if test.run(Own(1))] == []


@pytest.mark.parametrize(("level", "exceeds"), [("8k", True), ("none", False)])
def test_only_a_target_with_a_level_must_refuse_what_exceeds_it(generate, level, exceeds):
    names = [test.name for test in generate("--ops abs", f'level = "{level}"')]
    assert any("_reached_" in name for name in names)
    assert any("_exceeded_" in name for name in names) == exceeds


@pytest.mark.parametrize("profile", ["pro_int", "pro_fp"])
def test_each_profile_alone_gets_loops_and_branches(generate, profile):
    tests = generate(f"--ops while_loop,cond_if --profile {profile} --extension controlflow")
    assert {test.graph.nodes[-1].op for test in tests if "_EDGE_" in test.name} == {"WHILE_LOOP", "COND_IF"}


def test_a_target_of_the_draft_gets_the_drafts_rows(generate):
    tests = generate("--ops abs", 'version = "1.1"')
    assert DType.INT64 in {test.graph.inputs[0].dtype for test in tests if not test.expected_error}


def test_a_config_selects_among_the_tests_that_fit(generate, tmp_path):
    entry = {"generation": {"all": {"generator_args": [[]], "no_negative_tests": True}}}
    selection = {"default": {"permutes": ["type"], "preselected": [{"type": "bf16"}]}}
    (tmp_path / "config.json").write_text(json.dumps({"abs": entry | {"selection": selection}}))
    tests = generate(f"--config {tmp_path / 'config.json'} --profile pro_fp")
    assert sorted(str(test.graph.inputs[0].dtype) for test in tests) == ["fp16", "fp32"]


def test_a_target_without_the_operator_is_an_error_that_says_so(tmp_path, capsys):
    assert main(["generate", str(tmp_path / "suite"), "--ops", "exp", "--profile", "pro_int"]) == 2
    assert "exp: no tests: the target lacks it" in capsys.readouterr().err


def test_requirements_are_spelled_as_arms(generate):
    found = {test.desc_file.parent.name[:-9]: requirements(test) for test in generate("--ops add,exp,rescale")}
    for start, profiles, extensions, has_bounds in [
        ("add_EDGE_carries", ["tosa-pro-int", "tosa-pro-fp"], [], False),
        ("exp_EDGE_every_value_65536_bf16", ["tosa-pro-fp"], ["tosa-ext-bf16"], True),
        ("rescale_EDGE_ties_double_267_i8_outi8", ["tosa-pro-int"], ["tosa-ext-doubleround"], False),
    ]:
        wanted = {"profiles_supported": profiles, "extensions_required": extensions, "bounds_file_required": has_bounds}
        assert [each for name, each in found.items() if name.startswith(start)] == [wanted]
