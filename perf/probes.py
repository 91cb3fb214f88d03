"""Measurements that need a fresh process: `python -m perf.probes NAME THREADS ARGUMENT` prints JSON."""

import json
import re
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

import tosa_jit
from tosa_jit import Builder, DType, Graph


def chain(count: int) -> Graph:
    """About so many operators, constants included: residual blocks, each with weights of its own."""
    b, rng = Builder(), np.random.default_rng(0)
    x = b.input("x", DType.FP32, (1, 4, 4, 8))
    while len(b.nodes) < count:
        y = b.clamp(b.conv2d(x, rng.normal(0, 0.1, (8, 1, 1, 8)).astype(np.float32)), min_val=0, max_val=6)
        x = b.tanh(b.sub(b.add(x, y), b.reduce_max(y, axis=3)))
    return b.build(x)


def _peak_bytes() -> int | None:
    """Linux's own figure for this program; `ru_maxrss` would start from that of its parent."""
    status = Path("/proc/self/status")
    found = re.search(r"VmHWM:\s*(\d+) kB", status.read_text()) if status.exists() else None
    return int(found[1]) * 1024 if found else None


def growth(threads: int, file: str) -> dict[str, Any]:
    """The CPU time and memory that loading and compiling a chain take, once its kernels are loaded."""
    tosa_jit.compile(chain(100), threads=threads)
    before, start = _peak_bytes(), time.process_time()
    tosa_jit.compile(file, threads=threads)
    seconds, after = time.process_time() - start, _peak_bytes()
    return {"seconds": seconds, "bytes": after - before if after and before else None}


def idle(threads: int, file: str) -> float:
    """The share of a core that the process uses from 0.1 s after a run."""
    model = tosa_jit.compile(file, threads=threads)
    model.run([np.zeros(x.shape, x.dtype.numpy) for x in model.inputs])
    time.sleep(0.1)
    start = time.process_time()
    time.sleep(0.5)
    return (time.process_time() - start) / 0.5


if __name__ == "__main__":
    print(json.dumps({"growth": growth, "idle": idle}[sys.argv[1]](int(sys.argv[2]), sys.argv[3])))
