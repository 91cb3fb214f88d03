"""IREE on this machine's CPU, as a backend: `--command examples/iree/backend.py:run`.

It needs `pip install iree-base-compiler iree-base-runtime`.
"""

import subprocess
import sys

import iree.runtime as rt
import numpy as np
from iree.compiler.tools.binaries import find_tool

import tosa_jit

COMPILE = [
    find_tool("iree-compile"),
    "--iree-input-type=tosa",
    "--iree-hal-target-device=local",
    "--iree-hal-local-target-device-backends=llvm-cpu",
    "--iree-llvmcpu-target-cpu=generic",
    "--mlir-disable-threading",
]
CONFIG = rt.Config("local-sync")


def run(model, inputs):
    """`model` is the path of a .tosa file in a scratch folder, and `inputs` has an array for each input by name."""
    graph, text, module = tosa_jit.load(model), model.with_suffix(".mlir"), model.with_suffix(".vmfb")
    tosa_jit.save(graph, text)
    status = subprocess.run([*COMPILE, text, "-o", module]).returncode
    if status:
        sys.exit(status if status > 0 else 128 - status)  # a death by a signal is a crash, as a shell reports it
    loaded = rt.load_vm_module(rt.VmModule.copy_buffer(CONFIG.vm_instance, module.read_bytes()), CONFIG)
    results = loaded[graph.name](*(inputs[value.name] for value in graph.inputs))
    results = results if isinstance(results, tuple | list) else [results]
    return [as_array(result, value.dtype) for result, value in zip(results, graph.outputs, strict=True)]


def as_array(result, dtype):
    array = np.array(result)
    if dtype is tosa_jit.DType.INT48:  # IREE leaves the upper 16 bits zero
        return (array << 16) >> 16
    return array
