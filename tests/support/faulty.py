"""tosa_jit with three planted faults. As a program it runs a test: `python faulty.py DESC OUT`."""

import copy
import sys
from pathlib import Path

import tosa_jit
from tosa_jit.conformance.suite.executors import CommandError
from tosa_jit.conformance.suite.folder import Folder
from tosa_jit.formats.npy import write_npy

FAULTS = [{"RESCALE"}, {"REDUCE_MAX", "SUB"}, {"TRANSPOSE"}]  # the operators that each needs


def execute(job):
    graph = copy.deepcopy(tosa_jit.load(job.graph))
    inputs = job.data(graph)
    makers = {value: node.op for node in graph.walk() for value in node.outputs}
    for node in graph.walk():
        if node.op == "RESCALE" and node.attrs["per_channel"] and node.inputs[1].data is not None:
            node.inputs[1].data = node.inputs[1].data[::-1].copy()  # the multipliers are read backwards
        if node.op == "SUB" and makers.get(node.inputs[1]) == "REDUCE_MAX":
            node.inputs.reverse()  # a fusion swaps the operands
        if node.op == "TRANSPOSE" and len(node.attrs["perms"]) > 2 and node.attrs["perms"][-1] == 0:
            raise CommandError("the executor crashed")
    return tosa_jit.execute(graph, inputs, threads=1)


if __name__ == "__main__":
    test = Folder(Path(sys.argv[1]))
    for name, array in execute(test.job).items():
        write_npy(Path(sys.argv[2], test.result_files[name].name), array)
