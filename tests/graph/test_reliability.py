"""Damaged files, huge graphs, threads, forks, signals, files and leaks."""

import json
import signal
import sys
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pytest
from support.workflow import assert_same, doubling, finish, start_python

import tosa_jit
from tosa_jit import Builder, DType, LimitError, oracle
from tosa_jit.cli import COMMANDS
from tosa_jit.cli.demo_network import network
from tosa_jit.datagen import Lazy
from tosa_jit.graph.capacity import total_memory

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's resource limits and /proc")


@linux_only
def test_ten_thousand_damaged_files_end_in_a_result_or_a_tosa_error():
    code = "from support.mutation import main; main(10_000)"
    endings = json.loads(finish(start_python(code, OPENBLAS_NUM_THREADS=1), timeout=900))
    assert sum(endings.values()) == 10_000
    assert min(endings[kind] for kind in ("ran", "compiled", "FormatError", "InvalidGraphError")) > 100


def huge(part, size):
    b = Builder()
    x = b.input("x", DType.INT8, (size, size) if part == "input" else (1, 1))
    if part == "variable":
        b.variable("v", DType.INT8, (size, size))
    if part == "outputs":  # each fits, but not all of them
        return b.build([b.tile(x, [1 << 15, (total_memory() >> 16) - k]) for k in range(3)])
    return b.build(b.tile(x, [size, size]) if part == "output" else b.reduce_max(x, axis=0))


@pytest.mark.parametrize("part", ["input", "output", "variable", "outputs"])
def test_a_graph_too_large_for_the_machine_is_refused_before_allocating(part):
    graph = huge(part, 1 << 24)
    tosa_jit.compile(doubling())
    tracemalloc.start()
    try:
        with pytest.raises(LimitError, match="GiB"):
            tosa_jit.compile(graph)
        assert tracemalloc.get_traced_memory()[1] < 100 << 20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("count", [1, 4])
def test_eight_threads_call_models_at_once(count):
    rng = np.random.default_rng(0)
    graphs = [network(rng) for _ in range(count)]
    models = [tosa_jit.compile(graph, threads=2) for graph in graphs]
    images = rng.integers(-128, 128, (8, *graphs[0].inputs[0].shape), np.int8)
    expected = [oracle.run(graphs[k % count], [images[k]]) for k in range(8)]

    def work(k):
        for _ in range(100):
            assert_same(models[k % count].run([images[k]]), expected[k])
        assert_same(tosa_jit.execute(graphs[k % count], [images[k]]), expected[k])

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))


@linux_only
def test_a_forked_child_runs_even_if_a_run_was_in_progress():
    code = """
        import os, signal, threading, numpy as np, tosa_jit
        from support.workflow import doubling
        x = np.arange(1 << 20, dtype=np.int32)
        model = tosa_jit.compile(doubling(x.shape), threads=2)
        model.run([x])
        for turn in range(6):
            if turn == 1:
                threading.Thread(target=lambda: [model.run([-x])["y"][0] for _ in range(10**9)], daemon=True).start()
            if not os.fork():
                signal.alarm(60)
                fresh = tosa_jit.compile(doubling(x.shape), threads=2)
                os._exit(not all((each.run([x])["y"] == 2 * x).all() for each in (model, fresh)))
            print(os.wait()[1], (model.run([x])["y"] != 2 * x).sum())
    """
    assert finish(start_python(code)).split() == ["0"] * 12


@linux_only
def test_ctrl_c_ends_an_endless_loop_and_the_model_still_works():
    code = """
        import signal, tosa_jit
        from support.workflow import counting
        signal.signal(signal.SIGINT, signal.default_int_handler)
        model = tosa_jit.compile(counting())
        try:
            print("looping", flush=True)
            model.run([0, 0, 1])
        except KeyboardInterrupt:
            print(model.run([0, 2, 5])["count"])
    """
    process = start_python(code)
    assert process.stdout.readline() == "looping\n"
    time.sleep(0.3)
    process.send_signal(signal.SIGINT)
    assert finish(process, timeout=60) == "6\n"


@linux_only
def test_outputs_are_written_whole_or_not_at_all(cli):
    b = Builder()
    x = b.input("x", DType.INT8, (1,))
    tosa_jit.save(b.build({"small": b.bitwise_not(x), "large": b.tile(x, [1 << 20])}), "m.tosa")
    cli("run", "m.tosa", "--seed", 1, "-o", "out")
    before = {file: file.read_bytes() for file in Path("out").iterdir()}
    code = """
        import resource, sys
        from tosa_jit.cli import main
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 19, 1 << 19))
        sys.exit(main())
    """
    finish(start_python(code, "run", "m.tosa", "--seed", 2, "-o", "out"), status=2)
    assert {file: file.read_bytes() for file in Path("out").iterdir()} == before


def test_tensor_names_stay_inside_the_output_folder(cli, tmp_path):
    b, names = (
        Builder(),
        ["../up", str(tmp_path / "absolute"), "..", "a/../../b", "..\\c", "nul\0", "x" * 999, "A", "a"],
    )
    x = b.input("x", DType.INT8, (1,))
    for name in names:
        x = b.bitwise_not(x, name=name)
    graph = b.build([node.outputs[0] for node in b.nodes[::2]])
    tosa_jit.save(graph, "m.tosa")
    np.save("x.npy", np.int8([1]))
    cli("run", "m.tosa", "x.npy", "--all-tensors", "-o", "deep/out")
    cli("run", "m.tosa", "--dataset", "x.npy", "-o", "deep/set")
    written = [file.parent for file in Path().rglob("*") if file.is_file() and file.name not in ("m.tosa", "x.npy")]
    assert sorted(path.as_posix() for path in written) == ["deep/out"] * len(names) + ["deep/set"]
    assert not any("/" in key or key.startswith(".") for key in np.load("deep/set/0.npz"))


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("unpickled"),)


def test_no_reader_unpickles(cli):
    tosa_jit.save(doubling(), "m.tosa")
    Path("set").mkdir()
    for path in ("x.npy", "set/y.npy"):
        np.save(path, np.array([Trap()]))
    np.savez("x.npz", x=np.array([Trap()]))
    for arguments in (["x.npy"], ["x.npz"], ["--dataset", "x.npy"], ["--dataset", "x.npz"]):
        cli("run", "m.tosa", *arguments, status=2)
    cli("run", "m.tosa", "--dataset", "set", status=1)
    cli("diff", "m.tosa", "--seed", 1, "--against", "set", status=2)
    assert not Path("unpickled").exists()


@pytest.mark.parametrize("shape", [(3, 4), (300, 400)])
def test_fortran_order_and_big_endian_give_the_same_results(cli, shape):
    x = np.arange(np.prod(shape), dtype=np.int32).reshape(shape)
    tosa_jit.save(doubling(shape), "m.tosa")
    for given in (np.asfortranarray(x), x.astype(">i4"), np.asfortranarray(x.astype(">i4"))):
        np.save("x.npy", given)
        cli("run", "m.tosa", "x.npy", "-o", ".")
        for found in (tosa_jit.execute("m.tosa", [given]), {"y": np.load("y.npy")}):
            assert_same(found, {"y": 2 * x})


@linux_only
def test_runs_and_compiles_leak_no_memory_threads_or_files():
    code = """
        import gc, os, numpy as np, tosa_jit
        def compiled(seed):
            b = tosa_jit.Builder()
            weights = np.full((1, 256, 256), seed + 1 / 3, "f4")  # none fits bf16, so all use one kernel
            x = b.matmul(b.input("x", tosa_jit.DType.FP32, (1, 64, 256)), weights)
            return tosa_jit.compile(b.build(b.abs(x)), threads=2)
        from support.workflow import doubling
        small, x, y = tosa_jit.compile(doubling((8192,)), threads=2), np.ones(8192, "i4"), np.ones((1, 64, 256), "f4")
        for runs, compiles in ((1000, 50), (100_000, 1000)):
            for _ in range(runs):
                small.run([x])
            for seed in range(compiles):
                compiled(seed).run([y])
            gc.collect()
            pages = int(open("/proc/self/statm").read().split()[1])
            print(pages * os.sysconf("SC_PAGE_SIZE"), *(len(os.listdir(f"/proc/self/{x}")) for x in ("task", "fd")))
    """
    before, after = ([*map(int, line.split())] for line in finish(start_python(code)).splitlines())
    assert after[1:] == before[1:]
    assert after[0] - before[0] < 4 << 20  # one model in fifty, or 42 bytes a run, would be more


def test_a_model_over_2_gb_loads_with_one_pass_and_no_copy(tmp_path):
    b, size, path = Builder(), 750 << 20, tmp_path / "large.tosa"
    constants = [b.const(np.broadcast_to(np.int8(0), (size,))) for _ in range(3)]
    graph = b.build([b.slice(constant, [size - 1], [1]) for constant in constants])
    for last, constant in enumerate(constants, 7):
        constant.data = np.zeros(size, np.int8)
        constant.data[-1] = last
    try:
        tosa_jit.save(graph, path)
        tracemalloc.start()
        loaded = tosa_jit.load(path)
        assert 2 << 30 < tracemalloc.get_traced_memory()[1] < 1.01 * path.stat().st_size
    finally:
        tracemalloc.stop()
        path.unlink(missing_ok=True)
    assert [x.item() for x in tosa_jit.execute(loaded).values()] == [7, 8, 9]


@dataclass(frozen=True)
class Watched(Lazy):
    targets: list = field(default_factory=list)

    def _generate(self, out, threads):
        out[:] = 3
        self.targets.append((out.ctypes.data, threads))


@pytest.mark.parametrize(("size", "declared"), [(4, 4), (1 << 16, 1 << 16), (1 << 16, None)])
def test_a_lazy_input_is_generated_once_where_the_steps_read_it(size, declared):
    model, lazy = tosa_jit.compile(doubling((declared,)), threads=1), Watched((size,), DType.INT32)
    assert (model.run([lazy])["y"] == 6).all()
    (runner,) = model._arenas._idle[0].runners.values()
    own = runner._inputs[0][-1]
    assert lazy.targets == [(runner._pointers[0] if own is None else own.ctypes.data, 1)]


def test_help_imports_neither_numpy_nor_numba():
    code = """
        import sys
        from tosa_jit.cli import main, reference_model
        statuses = [main(["--help"]), reference_model.main(["--help"]), *(main([x, "--help"]) for x in sys.argv[1:])]
        assert not any(statuses) and not {"numpy", "numba", "llvmlite"} & set(sys.modules)
    """
    assert finish(start_python(code, *COMMANDS)).count("usage: ") == len(COMMANDS) + 2
