"""Links exported models, into a program or into this process."""

import ctypes
import platform
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tosa_jit
from tosa_jit.blocks import ports
from tosa_jit.export import export
from tosa_jit.export.records import Status
from tosa_jit.kernels.runtime.memory import aligned

EXAMPLES = Path(__file__).parents[2] / "examples"
STRICT = ("-Wall", "-Wextra", "-pedantic", "-Werror")
on_x86_linux = pytest.mark.skipif((sys.platform, platform.machine()) != ("linux", "x86_64"), reason="needs x86 Linux")


def needs(*programs):
    missing = [program for program in programs if not shutil.which(program)]
    return pytest.mark.skipif(bool(missing) or sys.platform == "win32", reason=f"needs {', '.join(programs)} on POSIX")


def call(*command, status=0):
    """Run a program, check its status and return what it printed."""
    done = subprocess.run([*map(str, command)], capture_output=True, text=True, errors="replace", timeout=900)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


def link_example(folder, compiler=("cc",)):
    """The program in examples/c, for the model that was exported there."""
    call(*compiler, *STRICT, "-I", folder, EXAMPLES / "c/main.c", *folder.glob("*.o"), "-lm", "-o", folder / "main")
    return folder / "main"


def example_files(folder, inputs, output_count):
    """Write the inputs, and return the arguments of that program."""
    paths = [folder / f"{number}.bin" for number in range(len(inputs) + output_count)]
    for path, array in zip(paths, inputs, strict=False):
        path.write_bytes(array.tobytes())
    return paths


def assert_example_agrees(case, folder, cpu="native", compiler=("cc",), launcher=()):
    export(case.graph, folder, cpu=cpu)
    expected = [array.tobytes() for array in tosa_jit.execute(case.graph, case.inputs).values()]
    paths = example_files(folder, case.inputs, len(expected))
    call(*launcher, link_example(folder, compiler), *paths)
    assert [path.read_bytes() for path in paths[len(case.inputs) :]] == expected


class Failed(Exception):
    def __init__(self, status, message):
        super().__init__(f"{Status(status).name}: {message}")


def pointers(arrays):
    return (ctypes.c_void_p * len(arrays))(*[None if array is None else array.ctypes.data for array in arrays])


class Library:
    """An exported model as a shared library."""

    def __init__(self, graph, folder, **options):
        header, *objects = export(graph, folder, **options)
        call("cc", "-shared", *objects, "-lm", "-o", folder / "net.so")
        self.header, self.outputs = header.read_text(), ports(graph.outputs)
        self.code = ctypes.CDLL(str(folder / "net.so"))
        self.code.net_message.restype = ctypes.c_char_p
        self.arena_bytes = int(re.search(r"NET_ARENA_BYTES (\d+)", self.header)[1])

    def call(self, function, arena, *arguments):
        address = None if arena is None else ctypes.c_void_p(arena.ctypes.data)
        if status := getattr(self.code, f"net_{function}")(address, *arguments):
            raise Failed(status, self.code.net_message(address, status).decode())

    def arena(self):
        memory = aligned(self.arena_bytes)
        memory[:] = 0xA5
        self.call("init", memory)
        return memory

    def run(self, arena, inputs, outputs=None):
        inputs = [np.array(array, order="C") for array in inputs]
        outputs = outputs or [np.zeros(value.shape, value.dtype.numpy) for value in self.outputs]
        self.call("run", arena, pointers(inputs), pointers(outputs))
        return outputs
