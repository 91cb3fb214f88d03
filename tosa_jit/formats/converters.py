"""Turn TFLite files and MLIR bytecode into MLIR text, with their makers' own programs."""

import os
import shutil
import subprocess
import sysconfig
from typing import NamedTuple

from tosa_jit.errors import FormatError
from tosa_jit.extras import install_advice
from tosa_jit.ir import Graph, Origin

_SHOWN_CHARACTERS = 4000  # an error may quote a whole constant


class Converter(NamedTuple):
    """A program that reads a file from stdin and prints MLIR text, and the extra that installs it."""

    reads: str
    program: str
    arguments: tuple[str, ...]
    extra: str

    def convert(self, data: bytes) -> bytes:
        # The second folder serves an environment that is not activated.
        folders = os.pathsep.join([*os.get_exec_path(), sysconfig.get_path("scripts")])
        program = shutil.which(self.program, path=folders)
        if program is None:
            raise FormatError(
                f"this is {self.reads}, which is read through {self.program}; {install_advice(self.extra)}"
            )
        try:
            done = subprocess.run([program, *self.arguments], input=data, capture_output=True, check=False)
        except OSError as error:
            raise FormatError(f"{program} cannot be started: {error.strerror}") from None
        if done.returncode:
            said = done.stderr.decode(errors="replace").strip()[:_SHOWN_CHARACTERS]
            raise FormatError(
                f"this is {self.reads}, and {self.program} failed on it with status {done.returncode}:\n{said}"
            )
        return done.stdout


CONVERTERS = {
    "tflite": Converter("a TFLite model", "tosa-converter-for-tflite", ("--text", "--emit-debug-info", "-"), "tflite"),
    "bytecode": Converter(
        "MLIR bytecode",
        "tosa-opt",
        ("--allow-unregistered-dialect", "--mlir-print-op-generic", "--mlir-print-debuginfo", "-"),
        "mlir",
    ),
}


def name_tflite_tensors(graph: Graph) -> None:
    """Give the last result of each TFLite layer the name that TFLite has for it, which is the layer's origin."""
    last_of_layer = {}
    for node in graph.nodes:
        if node.origin and node.origin.name:
            node.origin = Origin(node.origin.name)  # its place is only the converter's stdin
            if node.inputs and len(node.outputs) == 1:
                last_of_layer[node.origin.name] = node.outputs[0]
    taken = {value.name for value in graph.inputs + graph.outputs}
    for name, value in last_of_layer.items():
        if name not in taken and name != graph.name and value not in graph.outputs:
            value.name = name
