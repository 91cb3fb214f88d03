"""Plans, steps and their times as users see them."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from support.properties import assert_same_bits
from support.workflow import counting, doubling, running_sum

import tosa_jit
from tosa_jit import Builder, DType, cli
from tosa_jit.conformance.construct import Seeded, Style, graph_case
from tosa_jit.graph.plan.printer import describe
from tosa_jit.graph.runtime.executor import Arenas, Executor
from tosa_jit.graph.runtime.status import always_raise
from tosa_jit.graph.schedule.assemble import assemble
from tosa_jit.graph.schedule.step import Machine
from tosa_jit.graph.schedule.walk import schedule
from tosa_jit.kernels import targets

WEIGHTS, BIAS = np.ones((4, 2, 2, 8), np.float32), np.zeros(4, np.float32)


def cases():
    return [graph_case(Seeded("graph", seed), Style(max_elements=1024, dynamic=10)) for seed in range(12)]


def test_a_step_shows_its_operators_shapes_tile_blocks_buffers_and_checks():
    b = Builder()
    sums = b.conv2d(b.input("x", DType.INT8, (1, 30, 30, 8)), np.ones((64, 2, 2, 8), np.int8), name="c")
    text = tosa_jit.compile(b.build(b.add(sums, b.input("z", DType.INT32, sums.shape), name="y")), threads=2).explain()
    assert "1 step for" in text and "step 0  conv" in text
    for expected in (
        "CONV2D 'c'",
        "'x' i8[1,1,30,30,8]",
        "taps 2x2",
        "pixels x",
        "on 2 threads",
        "result_overflows in ADD 'y'",
    ):
        assert expected in text
    assert "'x': 7.0 KiB, in the arena at 0" in text and "'y': 210.2 KiB, the caller's" in text


def test_control_flow_variables_and_assembly(tmp_path, capsys):
    assert "go to step" in tosa_jit.compile(counting()).explain()
    assert "of state" in tosa_jit.compile(running_sum()).explain()
    tosa_jit.save(counting(), file := tmp_path / "m.tosa")
    assert cli.main(["explain", str(file), "--assembly"]) == 0
    assert "MapTile:" in (text := capsys.readouterr().out) and "as in step" in text
    assert cli.main(["explain", str(file), "--plan"]) == 0
    assert "leave unless" in capsys.readouterr().out


def test_a_dynamic_graph_is_explained_for_given_inputs(tmp_path, capsys):
    tosa_jit.save(doubling((None, 4)), file := tmp_path / "m.tosa")
    assert cli.main(["explain", str(file)]) == 2
    assert "needs inputs" in capsys.readouterr().err
    np.save(tmp_path / "x.npy", np.ones((7, 4), np.int32))
    assert cli.main(["explain", str(file), str(tmp_path / "x.npy")]) == 0
    assert "i32[7,4]" in capsys.readouterr().out


def test_the_plan_is_the_same_on_every_target(monkeypatch):
    for case in cases():
        texts = set()
        for name in targets.runnable():
            monkeypatch.setenv("TOSA_JIT_ISA", name)
            model = tosa_jit.compile(case.graph, custom=case.custom)
            texts.add(describe(model.plan(case.inputs)))
        assert len(texts) == 1
        assert model.explain(case.inputs).count("\nstep ") == len(model.schedule(case.inputs).main)


def test_a_plan_can_be_saved_and_then_scheduled_for_another_machine():
    for case in [case.materialised() for case in cases() if not case.graph.variables]:
        model = tosa_jit.compile(case.graph, custom=case.custom)
        plan = pickle.loads(pickle.dumps(model.plan(case.inputs)))
        program = assemble(schedule(plan, Machine(targets.PORTABLE, 3)), None)
        found = Arenas().run(Executor(program, "the plan", {}, case.custom, always_raise), case.inputs)
        assert_same_bits(found, model.run(case.inputs), "from the saved plan")


def test_the_copy_to_an_output_is_a_step_of_its_own():
    b = Builder()
    y = b.tanh(b.input("x", DType.FP32, (90, 90)), name="t")
    timings = tosa_jit.compile(b.build([y, b.reverse(y, axis=0, name="r")])).profile([np.ones((90, 90), np.float32)], 0)
    assert [timing.step.record.sources for timing in timings] == [("TANH 't'",), ("the copy to output 'r'",)]


def test_profile_names_the_operators_of_each_step(tmp_path, capsys):
    b = Builder()
    x = b.input("x", DType.FP32, (1, 6, 5, 8))
    tosa_jit.save(
        b.build(
            b.max_pool2d(
                b.tanh(b.conv2d(x, WEIGHTS, BIAS, name="c"), name="t"),
                kernel=(2, 2),
                stride=(1, 1),
                pad=(0,) * 4,
                name="p",
            )
        ),
        tmp_path / "m.tosa",
    )
    command = ["profile", str(tmp_path / "m.tosa"), "--seconds", "0.01"]
    assert cli.main([*command, "--json", "--trace", str(tmp_path / "trace.json")]) == 0
    report = json.loads(capsys.readouterr().out)
    first, second = report["steps"]
    assert {(x["kernel"], x["steps"], x["us"]) for x in report["kernels"]} == {
        (x["kernel"], 1, x["us"]) for x in (first, second)
    }
    assert (first["kernel"], first["operators"]) == ("conv", ["CONV2D 'c'", "TANH 't'"])
    assert (second["kernel"], second["operators"]) == ("pool", ["MAX_POOL2D 'p'"])
    assert first["gmacs"] * first["us"] * 1e3 == pytest.approx(5 * 4 * 4 * 32)
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert [(event["ts"], event["dur"]) for event in events] == [(0, first["us"]), (first["us"], second["us"])]
    assert cli.main(command) == 0
    assert "CONV2D 'c', TANH 't'" in capsys.readouterr().out


@pytest.mark.skipif("avx2" not in targets.runnable(), reason="the page shows AVX2")
def test_the_architecture_page_shows_real_output(tmp_path, monkeypatch, capsys):
    page = (Path(__file__).parents[3] / "docs/architecture.md").read_text()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TOSA_JIT_ISA", "avx2")
    exec(page.split("```python\n")[1].split("```")[0], {})
    for options in (["--plan"], ["--threads", "2"]):
        assert cli.main(["explain", "conv.tosa", *options]) == 0
        assert f"```text\n{capsys.readouterr().out}```" in page
