"""The inputs that `--seed` makes up."""

import subprocess
import sys

import numpy as np
import pytest

import tosa_jit
from tosa_jit import Builder, DType, oracle
from tosa_jit.cli import main
from tosa_jit.cli.inputs import gather_inputs

I32 = DType.INT32
TABLE = np.arange(20, dtype=np.float32).reshape(1, 20, 1)


def embed(b, ids):
    return b.gather(TABLE, b.reshape(ids, [1, -1]))


def ids(b, dtype=I32, name="ids"):
    return b.input(name, dtype, (2, 8))


def wrapped(b):
    x = ids(b)
    return embed(b, b.select(b.greater([[0]], x), b.add(x, [[20]]), x))


def in_a_branch(b):
    inner = Builder("inner", parent=b)
    branch = inner.build(embed(inner, ids(inner)))
    return b.cond_if(b.const(True), ids(b), then_graph=branch, else_graph=branch)


NETWORKS = {
    "embedding": lambda b: embed(b, ids(b)),
    "int64 ids": lambda b: embed(b, b.cast(ids(b, DType.INT64), dtype=I32)),
    "ids cast through fp32": lambda b: embed(b, b.cast(b.cast(ids(b), dtype=DType.FP32), dtype=I32)),
    "positions": lambda b: embed(b, b.add(np.int32([[*range(8)]]), b.input("start", I32, (1, 1)))),
    "negative ids wrap": wrapped,
    "two tables": lambda b: [embed(b, x := ids(b)), b.gather(TABLE[:, :3], b.reshape(x, [1, -1]))],
    "gather_nd": lambda b: embed(b, b.reduce_sum(b.mul(b.input("at", I32, (8, 2)), [[4, 1]]), axis=1)),
    "in a branch": in_a_branch,
    "cache": lambda b: b.scatter(TABLE, b.reshape(ids(b), [1, 16]), TABLE[:, :16]),
    "divisor": lambda b: b.intdiv(b.input("x", I32, (999,)), b.input("by", I32, (999,))),
    "shift": lambda b: b.logical_left_shift(ids(b, DType.INT8), ids(b, DType.INT8, "by")),
}


def network(name):
    b = Builder()
    return b.build(NETWORKS[name](b))


@pytest.mark.parametrize("name", NETWORKS)
def test_made_up_inputs_suit_the_operators_that_read_them(name):
    graph, seen = network(name), set()
    for seed in range(4):
        inputs = [np.asarray(data) for data in gather_inputs(graph, [], seed)[0].values()]
        oracle.run(graph, inputs)  # which raises for a failed REQUIRE
        seen.add(inputs[-1].tobytes())
    assert len(seen) > 1


def test_run_and_profile_a_network_that_begins_with_an_embedding(tmp_path):
    tosa_jit.save(network("embedding"), path := tmp_path / "m.tosa")
    assert main(["profile", str(path), "--seconds", "0.01"]) == 0
    code = "import sys; from tosa_jit.cli import main; sys.exit(main() or 'tosa_jit.oracle' in sys.modules)"
    subprocess.run([sys.executable, "-c", code, "run", path, "--seed", "0"], check=True, capture_output=True)


@pytest.mark.parametrize("seconds", ["inf", "nan", "-1"])
def test_profile_refuses_a_time_that_cannot_be_measured(cli, seconds):
    assert "expected a number that is 0 or more" in cli("profile", "m.tosa", f"--seconds={seconds}", status=2)
