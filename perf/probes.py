"""Measurements that need a fresh process: `python -m perf.probes NAME THREADS ARGUMENT` prints JSON."""

import ctypes
import gc
import json
import sys
import time
import timeit
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

import tosa_jit
from perf.memory import peak_bytes, resident_bytes
from tosa_jit import Builder, DType, Graph, Model


def chain(count: int) -> Graph:
    """About so many operators, constants included: residual blocks, each with weights of its own."""
    b, rng = Builder(), np.random.default_rng(0)
    x = b.input("x", DType.FP32, (1, 4, 4, 8))
    while len(b.nodes) < count:
        y = b.clamp(b.conv2d(x, rng.normal(0, 0.1, (8, 1, 1, 8)).astype(np.float32)), min_val=0, max_val=6)
        x = b.tanh(b.sub(b.add(x, y), b.reduce_max(y, axis=3)))
    return b.build(x)


def growth(threads: int, file: str) -> dict[str, Any]:
    """The CPU time and memory that loading and compiling a chain take, once its kernels are loaded."""
    tosa_jit.compile(chain(100), threads=threads)
    before, start = peak_bytes(), time.process_time()
    tosa_jit.compile(tosa_jit.load(file), threads=threads)  # a Graph, for which no program is cached
    seconds, after = time.process_time() - start, peak_bytes()
    return {"seconds": seconds, "bytes": after - before if after and before else None}


def idle(threads: int, file: str) -> float:
    """The share of a core that the process uses from 0.1 s after a run."""
    model = tosa_jit.compile(file, threads=threads)
    model.run(_zeros(model))
    time.sleep(0.1)
    start = time.process_time()
    time.sleep(0.5)
    return (time.process_time() - start) / 0.5


def _zeros(model: Model) -> list[Any]:
    return [np.zeros(x.shape, x.dtype.numpy) for x in model.inputs]


def ops(threads: int, _: str) -> float:
    """The seconds that a repeated call of a function of `tosa_jit.ops` takes more than a run of the same graph."""
    from tosa_jit.ops import conv2d

    b, arrays = Builder(), [np.ones(shape, np.float32) for shape in ((1, 8, 8, 4), (4, 3, 3, 4), (4,))]
    operands = [b.input(f"x{k}", DType.FP32, array.shape) for k, array in enumerate(arrays)]
    model = tosa_jit.compile(b.build(b.conv2d(*operands, pad=(1, 1, 1, 1))), threads=threads)
    calls = lambda: conv2d(*arrays, pad=(1, 1, 1, 1)), lambda: model.run(arrays)
    function, run = (min(timeit.repeat(call, number=200, repeat=20)) / 200 for call in calls)
    return function - run


def callers(threads: int, file: str) -> float:
    """How many more runs so many callers get from a model of one thread than one caller does."""
    model = tosa_jit.compile(file, threads=1)
    inputs = _zeros(model)

    def runs_in(seconds: float) -> int:
        end, count = time.perf_counter() + seconds, 0
        while time.perf_counter() < end:
            model.run(inputs)
            count += 1
        return count

    with ThreadPoolExecutor(threads) as pool:
        return float(np.median([sum(pool.map(runs_in, [0.1] * threads)) / runs_in(0.1) for _ in range(7)]))


def memory(threads: int, file: str) -> dict[str, Any]:
    """The bytes that a model adds to the process, once its kernels are loaded, and those that it must hold."""

    def resident() -> int | None:
        gc.collect()
        getattr(ctypes.CDLL(None), "malloc_trim", int)(0)
        return resident_bytes()

    tosa_jit.execute(file, _zeros(tosa_jit.compile(file, threads=threads)), threads=threads)
    before = resident()
    model = tosa_jit.compile(file, threads=threads)
    outputs = sum(array.nbytes for array in model.run(_zeros(model)).values())  # the model keeps their memory
    after = resident()
    constants = {
        np.asarray(x.data).tobytes() for node in model.graph.walk() for x in node.outputs if x.data is not None
    }
    transformed = [
        step.args.product.weights for step in model.schedule().main if getattr(step, "kernel", "") == "winograd"
    ]
    return {
        "held": after - before if after and before else None,
        "weights": sum(map(len, constants)),
        "arena": model.executor([]).arena_bytes + outputs,
        "winograd": sum(view.buffer.size for view in transformed),
    }


if __name__ == "__main__":
    probe = {probe.__name__: probe for probe in (growth, idle, ops, callers, memory)}[sys.argv[1]]
    print(json.dumps(probe(int(sys.argv[2]), sys.argv[3])))
