"""A large model's file is never in memory as a whole."""

import sys

import numpy as np
import pytest
from support.workflow import assert_same, finish, start_python

import tosa_jit
from tosa_jit import Builder, DType
from tosa_jit.graph.runtime import graph_file

MIB, WIDTH, LAYERS, WORDS = 1 << 20, 1024, 12, 8192
TOKENS = [np.int32([[5, WORDS - 1]])]


@pytest.fixture(scope="module")
def graph():
    """An embedding of 32 MiB, and 48 MiB of weights that pass through a TRANSPOSE and a MUL."""
    b, random = Builder(), np.random.default_rng(0)
    x = b.gather(random.random((1, WORDS, WIDTH), np.float32), b.input("tokens", DType.INT32, (1, 2)))
    for _ in range(LAYERS):
        weights = b.transpose(b.const(random.random((1, WIDTH, WIDTH), np.float32)), perms=[0, 2, 1])
        x = b.matmul(x, b.mul(weights, np.float32([[[2 / WIDTH]]])))
    return b.build({"y": x})


@pytest.fixture
def path(graph, tmp_path):
    tosa_jit.save(graph, tmp_path / "model.tosa")
    yield tmp_path / "model.tosa"
    (tmp_path / "model.tosa").unlink(missing_ok=True)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_loading_holds_little_more_than_the_packed_weights(path):
    tosa_jit.compile(path, threads=1)
    script = f"""if True:
        import re, tosa_jit, tosa_jit.graph.model
        def peak(): return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) << 10
        before = peak()
        tosa_jit.compile({str(path)!r}, threads=1).run([{TOKENS[0].tolist()}])
        print(peak() - before)
    """
    assert 48 * MIB < int(finish(start_python(script))) < 76 * MIB


def test_a_table_that_stays_in_the_file_outlives_the_file_and_the_model_that_read_it(graph, path):
    first = tosa_jit.compile(path)
    second = tosa_jit.compile(graph)
    assert any(map(graph_file.is_set_aside, second.executor(TOKENS)._held))
    expected = first.run(TOKENS)
    path.write_bytes(b"gone")
    del first
    assert_same(second.run(TOKENS), expected)
    del second
    assert_same(tosa_jit.execute(graph, TOKENS), expected)


def test_a_file_is_read_into_memory_where_it_cannot_be_set_aside(graph, path, monkeypatch):
    def fill_the_disk(source, target):
        target.write(source.read(MIB))
        raise OSError

    monkeypatch.setattr(graph_file.shutil, "copyfileobj", fill_the_disk)
    assert_same(tosa_jit.compile(path).run(TOKENS), tosa_jit.execute(graph, TOKENS))
