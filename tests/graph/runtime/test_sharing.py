"""One copy of the weights, an arena for each caller, and programs from the cache."""

import contextlib
import gc
import pickle
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.workflow import assert_same, finish, running_sum, start_python

import tosa_jit
from tosa_jit import Builder, DType
from tosa_jit.graph.runtime import executor, programs, weights
from tosa_jit.kernels.runtime import cache, store

MIB = 1 << 20


def network(rows, seed=0, layers=4):
    """1 MiB of weights in each layer."""
    b, random = Builder(), np.random.default_rng(seed)
    x = b.input("x", DType.FP32, (1, rows, 512))
    for _ in range(layers):
        x = b.tanh(b.matmul(x, random.normal(0, 0.05, (1, 512, 512)).astype(np.float32)))
    return b.build({"y": x})


def data(rows):
    return [np.random.default_rng(rows).normal(size=(1, rows, 512)).astype(np.float32)]


@contextlib.contextmanager
def measuring():
    """Gives a function for the bytes that are held now, and the most that have been."""
    tracemalloc.start()
    try:
        yield lambda: (gc.collect(), tracemalloc.get_traced_memory())[1]
    finally:
        tracemalloc.stop()


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    """Kernels are loaded by now, so this holds programs only."""
    for rows in (1, 3, 9):
        tosa_jit.execute(network(rows), data(rows))
    monkeypatch.setenv("TOSA_JIT_CACHE_DIR", str(tmp_path / "cache"))
    return cache.folder()


def test_a_new_length_packs_nothing_again(monkeypatch):
    model, missing, run_setup = tosa_jit.compile(network(None, seed=1)), [], weights._run_setup
    monkeypatch.setattr(weights, "_run_setup", lambda *args: (missing.append(len(args[2])), run_setup(*args)))
    for rows in (9, 1, 2, 30, 64):
        assert_same(model.run(data(rows)), tosa_jit.execute(network(rows, seed=1), data(rows), threads=1))
    assert missing == [4, 3, 2, 1] + [0] * 9


def test_two_files_of_one_network_hold_one_copy_of_its_weights(tmp_path, own_cache):
    for rows in (9, 1):
        tosa_jit.save(network(rows, seed=2), tmp_path / f"{rows}.tosa")
    with measuring() as held:
        models = [tosa_jit.compile(tmp_path / f"{rows}.tosa") for rows in (9, 1)]
        assert 4 * MIB < held()[0] < 5 * MIB
        del models
        assert held()[0] < MIB


def test_equal_constants_are_stored_once():
    b, table = Builder(), np.random.default_rng(3).normal(size=(1, 512, 512)).astype(np.float32)
    x, rows = b.input("x", DType.FP32, (1, 9, 512)), b.input("rows", DType.INT32, (1, 9))
    for _ in range(3):
        x = b.add(b.matmul(x, table.copy()), b.gather(table.copy(), rows))
    before = set(store._entries)
    model = tosa_jit.compile(b.build(x))
    assert [store._entries[key].size for key in set(store._entries) - before] == [MIB, MIB]  # as it is, and packed
    assert model.run([*data(9), np.zeros((1, 9), np.int32)])


def test_changing_a_constant_later_changes_no_model():
    b, values = Builder(), np.arange(5000, dtype=np.float32)
    graph = b.build(b.add(b.input("x", DType.FP32, (5000,)), values, name="y"))
    first = tosa_jit.compile(graph)
    graph.nodes[0].outputs[0].data = values + 1
    second = tosa_jit.compile(graph)
    graph.nodes[0].outputs[0].data[:] = -1
    assert [model.run([np.zeros(5000, np.float32)])["y"][7] for model in (first, second)] == [7, 8]


@pytest.mark.parametrize("suffix", [".tosa", ".mlir"])
@pytest.mark.parametrize("rows", [3, None])
def test_a_model_outlives_its_file(tmp_path, own_cache, suffix, rows):
    tosa_jit.save(network(rows, layers=2), file := tmp_path / f"m{suffix}")
    (expected,) = tosa_jit.execute(network(3, layers=2), data(3)).values()
    for _ in ("compiled", "from the cache"):
        saved, model = file.read_bytes(), tosa_jit.compile(file)
        with file.open("r+b") as opened:
            opened.write(bytes(len(saved) // 2))
            opened.truncate()
        for outputs in (model.run(data(3)), model.trace(data(3)), pickle.loads(pickle.dumps(model)).run(data(3))):
            np.testing.assert_array_equal(next(iter(outputs.values())), expected)
        file.write_bytes(saved)


def test_a_cached_program_needs_no_graph_and_belongs_to_its_bytes_and_options(tmp_path, own_cache, monkeypatch):
    tosa_jit.save(network(3), file := tmp_path / "m.tosa")
    expected, compiled, keep = tosa_jit.execute(file, data(3)), [], programs.Programs._keep
    monkeypatch.setattr(programs.Programs, "_keep", lambda *args: (compiled.append(True), keep(*args)))
    assert sum(entry.stat().st_size for entry in own_cache.iterdir()) < MIB // 10
    assert_same(tosa_jit.execute(file.read_bytes(), data(3)), expected)
    assert not compiled
    tosa_jit.compile(file, threads=5)
    tosa_jit.compile(file, level="8k")
    tosa_jit.save(network(3, seed=9), file)
    assert_same(tosa_jit.execute(file, data(3)), tosa_jit.execute(network(3, seed=9), data(3)))
    assert len(compiled) == 4


def test_a_damaged_program_is_compiled_again(tmp_path, own_cache):
    tosa_jit.save(network(3), file := tmp_path / "m.tosa")
    expected = tosa_jit.execute(file, data(3))
    (entry,) = own_cache.iterdir()
    entry.write_bytes(entry.read_bytes()[:-9] + b"\xff" * 9)
    assert_same(tosa_jit.execute(file, data(3)), expected)


def test_a_later_process_imports_no_compiler(tmp_path):
    tosa_jit.save(network(3), file := tmp_path / "m.tosa")
    np.save(x := tmp_path / "x.npy", data(3)[0])
    script = """
        import sys
        from tosa_jit.cli import main
        assert main(["run", *sys.argv[1:]]) == 0
        print(any(name.startswith(("tosa_jit.spec", "tosa_jit.graph.lower", "numba")) for name in sys.modules))
    """
    finish(start_python(script, file, x))
    assert finish(start_python(script, file, x)).endswith("False\n")


def test_two_callers_run_one_model_at_once(monkeypatch):
    model, together, run = tosa_jit.compile(network(9), threads=1), threading.Barrier(2), executor.Runner.run
    inputs = [[data(9)[0] * scale] for scale in range(20)]
    expected = [model.run(given) for given in inputs]
    monkeypatch.setattr(executor.Runner, "run", lambda *args: (together.wait(60), run(*args))[1])
    with ThreadPoolExecutor(2) as pool:
        for found, right in zip(pool.map(model.run, inputs), expected, strict=True):
            assert_same(found, right)
    assert len(model._arenas._idle) == 2


def test_callers_of_a_model_with_variables_take_turns():
    model = tosa_jit.compile(running_sum())
    with ThreadPoolExecutor(4) as pool:
        totals = [outputs["y"][0] for outputs in pool.map(model.run, [[np.ones(2, np.float32)]] * 400)]
    assert sorted(totals) == list(range(6, 406))


def test_memory_is_reused_beside_a_crowd_of_live_scalars():
    b = Builder()
    x, seed = b.input("x", DType.FP32, (1024, 1024)), b.input("seed", DType.FP32, (1, 2))
    scalars = [b.reduce_sum(b.add(seed, np.float32([[k]])), axis=1) for k in range(260)]
    for scalar in scalars[:40]:
        x = b.add(b.reverse(b.mul(x, scalar), axis=0), scalar)
    model = tosa_jit.compile(b.build([x, *scalars]))
    assert model.executor([]).arena_bytes < 10 * MIB


@pytest.mark.parametrize("op", ["AVG_POOL2D", "ARGMAX"])
def test_compiling_needs_no_table_for_each_element(op):
    b = Builder()
    if op == "ARGMAX":
        graph = b.build(b.argmax(b.input("x", DType.FP32, (50_000_000,)), axis=0))
    else:
        x = b.input("x", DType.INT8, (1, 2900, 2900, 1))
        graph = b.build(b.avg_pool2d(x, kernel=(3, 3), stride=(1, 1), pad=(1, 1, 1, 1)))
    tosa_jit.compile(graph)  # its kernels
    with measuring() as held:
        tosa_jit.compile(graph)
        assert held()[1] < MIB


def test_constant_weights_that_a_loop_passes_on_are_packed_once():
    b = Builder()
    values = [
        b.input("n", DType.INT32, ()),
        b.input("x", DType.FP32, (1, 3, 64)),
        b.const(np.eye(64, dtype=np.float32)[None] * 2),
    ]
    cond, body = Builder("cond", parent=b), Builder("body", parent=b)
    (n, _, _), (left, x, w) = (
        [part.input(f"in{k}", v.dtype, v.shape) for k, v in enumerate(values)] for part in (cond, body)
    )
    turn = body.build([body.sub(left, np.int32(1)), body.matmul(x, w), w])
    model = tosa_jit.compile(
        b.build(b.while_loop(values, cond_graph=cond.build(cond.greater(n, np.int32(0))), body_graph=turn)[1])
    )
    (product,) = (step for step in model.schedule().main if getattr(step, "kernel", "") == "matmul")
    assert product.args.product.weights.buffer.is_fixed
    assert (next(iter(model.run([np.int32(5), np.ones((1, 3, 64), np.float32)]).values())) == 32).all()
