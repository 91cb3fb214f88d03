"""Backends for `--command support/backends.py:NAME`: the oracle, with a quirk each. They also take a job's graph."""

import copy
import shlex
import sys

import numpy as np

import tosa_jit
from tosa_jit import DType, oracle
from tosa_jit.conformance.accuracy import flush_subnormals
from tosa_jit.graph.validate import check


def named(function):
    return f"{__file__}:{function.__name__}"


def exiting(status):
    """A command that does nothing but end with this status."""
    return shlex.join([sys.executable, "-S", "-c", f"raise SystemExit({status})", "{desc}"])


def in_process(function):
    """The backend as an executor of jobs."""

    def execute(job):
        graph = copy.deepcopy(job.load())
        return function(graph, dict(zip(job.inputs, map(np.asarray, job.data(graph)), strict=True)))

    return execute


def right(model, inputs):
    graph = tosa_jit.load(model)
    check(graph, "8k")
    return oracle.run(graph, [inputs[value.name] for value in graph.inputs])


def flushing(model, inputs):
    """Every operator reads and gives zeros for subnormals."""
    graph = tosa_jit.load(model)
    check(graph, "8k")
    arrays = {value: inputs[value.name] for value in graph.inputs}
    for node in graph.nodes:
        results = oracle.evaluate(node, [flush_subnormals(arrays[value]) for value in node.inputs])
        arrays.update(zip(node.outputs, map(flush_subnormals, results), strict=True))
    return {value.name: arrays[value] for value in graph.outputs}


def _types(model):
    return {value.dtype for node in tosa_jit.load(model).walk() for value in node.outputs}


def two_faults(model, inputs):
    """It refuses bf16, and gets int32 wrong."""
    if DType.BF16 in _types(model):
        print(f"compiling {model}")
        raise tosa_jit.InvalidGraphError("bf16 is not implemented <script>alert(1)</script>")
    return {name: array ^ 1 if array.dtype == np.int32 else array for name, array in right(model, inputs).items()}


def without_fp16(model, inputs):
    if DType.FP16 in _types(model):
        sys.exit(77)
    return right(model, inputs)
