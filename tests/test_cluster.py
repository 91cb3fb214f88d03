"""Data sets and suites on a real Dask scheduler and two worker processes, all on loopback."""

import contextlib
import gc
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from support.workflow import assert_same, doubling

import tosa_jit
from tosa_jit import Builder, DType
from tosa_jit.cli.demo_network import network

distributed = pytest.importorskip("distributed")
LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


class Cluster:
    def __init__(self, folder):
        self.folder, self.processes = folder, []

    def start(self, *arguments):
        command = [sys.executable, "-m", "dask", *arguments, *LOOPBACK]
        with (self.folder / "log").open("a") as log:
            self.processes.append(subprocess.Popen(command, cwd=self.folder, stdout=log, stderr=log))

    def add_worker(self, threads=1):
        self.start("worker", self.address, f"--nthreads={threads}", "--no-nanny", f"--local-directory={self.folder}")


@contextlib.contextmanager
def started(folder, workers, threads=1):
    cluster = Cluster(folder)
    try:
        file, deadline = cluster.folder / "scheduler.json", time.monotonic() + 60
        cluster.start("scheduler", "--port=0", f"--scheduler-file={file}")
        while not (file.exists() and file.read_text().rstrip().endswith("}")):
            assert time.monotonic() < deadline, (cluster.folder / "log").read_text()
            time.sleep(0.05)
        cluster.address = json.loads(file.read_text())["address"]
        for _ in range(workers):
            cluster.add_worker(threads)
        with distributed.Client(cluster.address, set_as_default=False) as cluster.client:
            cluster.client.wait_for_workers(workers, 120)
            yield cluster
    finally:
        for process in cluster.processes:
            process.kill()
            process.wait()


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with started(tmp_path_factory.mktemp("dask"), workers=2) as cluster:
        yield cluster


@pytest.fixture(scope="module", autouse=True)
def collected():
    """Dask's abandoned tasks log a traceback when they are collected. Inside a later `ast.parse`, that breaks it."""
    yield
    gc.collect()


def calling(function):
    """A model whose output y is the two numbers that `function` makes of its one input."""
    b = Builder()
    x, names = b.input("x", DType.INT32, (1,)), {"operator_name": "call", "domain_name": "test"}
    graph = b.build(b.custom([x], outputs=[(DType.INT32, (2,))], implementation_attrs=b"", name="y", **names))
    return tosa_jit.compile(graph, custom={("test", "call"): lambda inputs, _: [np.int32(function(inputs[0][0]))]})


def test_both_workers_take_part_and_each_compiles_once(cluster):
    calls = []  # each copy of the model has a list of its own

    def who(_):
        calls.append(time.sleep(0.002))
        return os.getpid(), len(calls)

    model = calling(who)
    found = np.array([x["y"] for x in model.map(np.zeros((300, 1), np.int32), scheduler=cluster.client)])
    assert set(found[:, 0]) == {process.pid for process in cluster.processes[1:]}
    assert len(np.unique(found, axis=0)) == 300  # a second compile would count from 1 again


@pytest.mark.parametrize("error", [TimeoutError, OSError, ImportError, RuntimeError, KeyError, SystemExit])
def test_an_error_of_a_custom_function_arrives_as_without_a_cluster(cluster, error):
    def fail_at_45(x):
        if x == 45:
            raise error("mine")
        return x, x

    def outcome(scheduler):
        seen = []
        try:
            for outputs in calling(fail_at_45).map(np.arange(60, dtype=np.int32)[:, None], scheduler=scheduler):
                seen.append(outputs["y"][0] if outputs else str(outputs))
        except BaseException as raised:
            seen.append(repr(raised))
        return seen

    remote = outcome(cluster.client)
    assert remote == outcome(None) and remote[:45] == list(range(45)) and "mine" in remote[45]


def test_a_sample_that_kills_workers_fails_alone(tmp_path, monkeypatch):
    monkeypatch.setenv("DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES", "0")  # so that it costs two workers, not eight
    with started(tmp_path, workers=3, threads=4) as cluster:
        model = calling(lambda x: os._exit(1) if x == 45 else (x, x))
        outputs = model.map(np.arange(80, dtype=np.int32)[:, None], scheduler=cluster.client)
        assert [found["y"][0] if found else None for found in outputs] == [*range(45), None, *range(46, 80)]


def test_the_command_runs_a_data_set_and_reports_bad_samples(cli, cluster):
    samples = np.arange(400, dtype=np.int32).reshape(-1, 4)
    samples[37] = 2**30
    np.save("data.npy", samples)
    tosa_jit.save(doubling(), "m.tosa")
    line = "run", "m.tosa", "--dataset", "data.npy", "-o"
    said = cli(*line, "remote", "--scheduler", cluster.address, status=1)
    assert said == cli(*line, "local", status=1) and "FAIL sample 37" in said
    remote, local = ({x.name: x.read_bytes() for x in Path(side).iterdir()} for side in ("remote", "local"))
    assert remote == local and len(local) == 99


def test_the_command_runs_a_suite(cli, cluster):
    for index in range(4):
        folder = Path("suite", str(index))
        folder.mkdir(parents=True)
        tosa_jit.save(doubling(), folder / "g.tosa")
        np.save(folder / "x.npy", np.full((1, 4), index, np.int32))
        np.save(folder / "y.npy", np.full((1, 4), 2 * index + (index == 2), np.int32))
        files = {"ifm_name": ["x"], "ifm_file": ["x.npy"], "ofm_name": ["y"], "ofm_file": ["y.npy"]}
        (folder / "desc.json").write_text(json.dumps(files | {"tosa_file": "g.tosa"}))
    said = cli("test", "suite", "--scheduler", cluster.address, status=1)
    assert said == cli("test", "suite", status=1) and "3 passed, 1 failed" in said


@pytest.mark.skipif(not hasattr(signal, "SIGSTOP"), reason="needs SIGSTOP")
def test_a_finished_run_does_not_wait_for_a_worker_that_has_gone_silent(cluster, monkeypatch):
    outputs = tosa_jit.compile(doubling()).map(np.ones((1, 4), np.int32), scheduler=cluster.address)
    assert next(outputs)["y"].tolist() == [[2] * 4]
    monkeypatch.setattr("tosa_jit.cluster._WAIT_SECONDS", 1)
    cluster.processes[1].send_signal(signal.SIGSTOP)
    try:
        assert list(outputs) == []
    finally:
        cluster.processes[1].send_signal(signal.SIGCONT)


def test_results_equal_the_local_ones_when_a_worker_is_killed(cluster):
    rng = np.random.default_rng(0)
    model = tosa_jit.compile(network(rng))
    samples = rng.integers(-128, 128, (1500, *model.inputs[0].shape), np.int8)
    outputs = zip(model.map(samples, scheduler=cluster.address), model.map(samples), strict=True)
    for index, (remote, local) in enumerate(outputs):
        if index == 100:
            cluster.processes[1].kill()
        assert_same(remote, local)
    assert len(cluster.client.nthreads()) == 1


def test_a_run_ends_with_an_error_once_no_worker_is_left(cluster, monkeypatch):
    monkeypatch.setattr("tosa_jit.cluster._WAIT_SECONDS", 1)
    outputs = tosa_jit.compile(doubling()).map(np.zeros((1000, 4), np.int32), scheduler=cluster.client)
    assert next(outputs)
    for worker in cluster.processes[1:]:
        worker.kill()
    with pytest.raises(tosa_jit.InputError, match="no worker"):
        list(outputs)
