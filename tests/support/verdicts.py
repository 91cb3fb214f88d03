"""Arm's reference model and verifier as second opinions, and results at the very edge of what a rule allows."""

import json
import os
import subprocess
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

import tosa_jit
from tosa_jit.blocks import split
from tosa_jit.conformance.verifier import verify
from tosa_jit.formats.npy import write_npy

_PACKAGE = find_spec("tosa_tools")
ARM_BIN = _PACKAGE and Path(next(iter(_PACKAGE.submodule_search_locations)), "bin")
needs_arm = pytest.mark.skipif(not ARM_BIN, reason="needs tosa-tools")


def run_arm(tool, folder, *options):
    """An empty PATH keeps the tool from starting gdb."""
    command = [ARM_BIN / tool, f"--test_desc={folder / 'desc.json'}", *options]
    return subprocess.run(command, env={"PATH": os.devnull}, capture_output=True, errors="replace", timeout=60)


def write_test(folder, graph, inputs, **extra):
    """Write a test folder that has inputs and no results."""
    folder.mkdir(parents=True, exist_ok=True)
    tosa_jit.save(graph, folder / "test.tosa")
    for index, data in enumerate(inputs):
        for end, part in zip(("", "_scale"), split(data), strict=False):
            write_npy(folder / f"in{index}{end}.npy", np.asarray(part))
    desc = {
        "tosa_file": "test.tosa",
        "ifm_name": [value.name for value in graph.inputs],
        "ifm_file": [f"in{index}.npy" for index in range(len(graph.inputs))],
        "ofm_name": [value.name for value in graph.outputs],
        "ofm_file": [f"out{index}.npy" for index in range(len(graph.outputs))],
    }
    (folder / "desc.json").write_text(json.dumps(desc | extra))
    return folder


def arm_accepts(folder, actual, reference):
    desc = {"tosa_file": "", "ifm_name": [], "ifm_file": [], "ofm_name": ["y"], "ofm_file": ["y.npy"]}
    meta = {"compliance": {"version": "1.2", "tensors": {"y": reference.rule}}}
    (folder / "desc.json").write_text(json.dumps(desc | {"version": "1.2", "meta": meta}))
    arrays = {"imp": actual, "ref": reference.value, "bnd": reference.bound}
    options = []
    for kind, array in arrays.items():
        if array is not None:
            write_npy(folder / f"{kind}.npy", array)
            options.append(f"--{kind}_result_file={folder / kind}.npy")
    done = run_arm("tosa_verify", folder, *options)
    assert done.returncode in (0, 2), done.stdout + done.stderr
    return done.returncode == 0


def edge(right, reference, index, direction):
    """Move one element of an accepted result up or down: return the last result accepted and the first refused.

    Either may be missing, where the element is NaN or the rule allows every value in that direction.
    """
    bits, is_float = f"u{right.itemsize}", right.dtype.kind not in "iub"
    sign = 1 << (8 * right.itemsize - 1)
    if right.dtype == bool:
        start, end = int(right.flat[index]), int(direction > 0)
    elif is_float:
        if np.isnan(right.flat[index]):
            return []
        word = int(right.reshape(-1).view(bits)[index])
        top = np.array(448 if "e4m3" in right.dtype.name else np.inf, right.dtype)
        start, end = sign - word if word >= sign else word, direction * int(top.view(bits))
    else:
        start, end = int(right.flat[index]), direction * (min(sign, 1 << 47) - 1)

    def moved(step):
        result = right.copy()
        if is_float:
            result.reshape(-1).view(bits)[index] = step if step >= 0 else sign - step
        else:
            result.flat[index] = step
        return result

    if not verify(moved(end), reference):
        return [moved(end)]
    while abs(end - start) > 1:
        middle = (start + end) // 2
        start, end = (start, middle) if verify(moved(middle), reference) else (middle, end)
    return [moved(start), moved(end)]
