"""Writes a job as the test folder that a backend is given."""

import json
import shutil
from collections.abc import Collection
from pathlib import Path

import numpy as np

from tosa_jit import api
from tosa_jit.blocks import scale_name, split_named
from tosa_jit.conformance.suite.executors import Job, Source
from tosa_jit.errors import FormatError, RuleError
from tosa_jit.formats.npy import read_npy, restore, scale_file, write_npy
from tosa_jit.ir import Graph

DESC, GRAPH = "desc.json", "test.tosa"


def stage(job: Job, folder: Path) -> dict[str, Path]:
    """Write the graph, every input and a description, and return where the outputs are to go."""
    sources = split_named(job.inputs)
    inputs, input_lists = _file_names(job, sources, "input")
    outputs, output_lists = _file_names(job, job.outputs, "output")
    _write_graph(job.graph, folder / GRAPH)
    for name, source in sources.items():
        _write_input(source, folder / inputs[name])
    desc = job.desc | input_lists | output_lists | {"tosa_file": GRAPH}
    desc.pop("expected_result_file", None)
    (folder / DESC).write_text(json.dumps(desc))
    return {name: folder / file for name, file in outputs.items()}


def _write_graph(graph: Graph | Path, file: Path) -> None:
    if isinstance(graph, Path) and graph.suffix == ".tosa":
        shutil.copyfile(graph, file)
        return
    try:
        api.save(graph, file)
    except RuleError as error:  # it must not be taken for the backend's refusal
        raise FormatError(f"the graph cannot be given to a backend: {error}") from None


def _write_input(source: Source, file: Path) -> None:
    array = read_npy(source, mapped=True) if isinstance(source, Path) else np.asarray(source)
    write_npy(file, restore(array, None))  # in native byte order and with true as 1, which is all that some read


def _file_names(job: Job, names: Collection[str], side: str) -> tuple[dict[str, str], dict[str, list[str]]]:
    """The file of each tensor, and the lists of a description. These leave out the scales of block-scaled tensors."""
    key, files = "ifm" if side == "input" else "ofm", {}
    if isinstance(job.graph, Graph):
        values = job.graph.inputs if side == "input" else job.graph.outputs
        unlisted = {scale_name(value.name) for value in values if value.dtype.is_block_scaled}
    else:
        unlisted = set(names) - set(job.desc.get(f"{key}_name", names))
    listed = [name for name in names if name not in unlisted]
    for index, name in enumerate(listed):
        files[name] = f"{side}-{index}.npy"
        if scale_name(name) in unlisted:
            files[scale_name(name)] = scale_file(Path(files[name])).name
    return files, {f"{key}_name": listed, f"{key}_file": [files[name] for name in listed]}
