"""Compiles a graph ahead of time, to a C header and object files that run without Python.

`image` lays the graph's program out in an arena and a block of constants. `loops` holds the code that fills an arena
in and runs it, `objects` compiles that and the kernels, and `header` declares the result.
"""

import contextlib
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from tosa_jit import api
from tosa_jit.dtypes import Array, DType
from tosa_jit.errors import InputError
from tosa_jit.export.header import header
from tosa_jit.export.image import lay_out
from tosa_jit.export.objects import entry_object, kernel_object, weight_object
from tosa_jit.formats.files import Chunks, write_files
from tosa_jit.formats.graph_files import naming
from tosa_jit.formats.npy import file_stem, make_folder
from tosa_jit.graph.infer import deciding_inputs, is_static, specialise
from tosa_jit.graph.runtime.compiler import Compiler
from tosa_jit.graph.validate import check
from tosa_jit.ir import Graph, Value
from tosa_jit.kernels.runtime.floatmode import default_float_mode
from tosa_jit.kernels.targets.cpus import NATIVE, find_cpu

Shapes = Mapping[str, Sequence[int]]
_C_IDENTIFIER = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")


@default_float_mode()
def export(
    graph: api.GraphLike,
    folder: str | os.PathLike[str],
    *,
    name: str = "net",
    cpu: str = NATIVE,
    shapes: Shapes | None = None,
    entry: str | None = None,
) -> list[Path]:
    """Write `NAME.h` and the object files into a folder, all or none, and return their paths.

    `shapes` has the shape of each input whose own is dynamic, and the elements of each input that decides shapes.
    """
    if not _C_IDENTIFIER.fullmatch(name):
        raise InputError(f"the name {name!r} is no C identifier: use letters, digits and _, and no digit first")
    if file_stem(name) != name:
        raise InputError(f"the name {name!r} is too long for a file, or is that of a device")
    chosen, graph = find_cpu(cpu), api.load(graph, entry=entry)
    with naming(graph.source):
        check(graph)
        static, fixed = _with_shapes(graph, shapes or {})
        program = Compiler(chosen.stand_in(), threads=1, precise=False).program(static)
        image = lay_out(program, static.variables, fixed)
    files: dict[str, Chunks] = {
        f"{name}.h": [header(name, chosen, image).encode()],
        f"{name}.o": [entry_object(name, chosen, len(image.kernels))],
        f"{name}.kernels.o": [kernel_object(name, chosen, image.kernels)],
        f"{name}.weights.o": weight_object(name, chosen, image.constants),
    }
    return _write(Path(folder), files)


def _with_shapes(graph: Graph, shapes: Shapes) -> tuple[Graph, dict[str, Array]]:
    """A static graph, and the elements of the inputs that decided its shapes."""
    declared = {value.name: value for value in graph.inputs}
    for name in shapes:
        if name not in declared:
            listing = ", ".join(f"'{value.name}' {value.type}" for value in declared.values()) or "none"
            raise InputError(f"a shape is given for {name!r}, but the graph's inputs are {listing}")
    if not shapes and is_static(graph):
        return graph, {}
    deciding = deciding_inputs(graph)
    examples = {value: _example(value, shapes.get(value.name), value in deciding) for value in graph.inputs}
    static = specialise(graph, list(examples.values()))
    return static, {value.name: examples[value].astype(value.dtype.numpy) for value in deciding}


def _example(value: Value, numbers: Sequence[int] | None, decides: bool) -> Array:
    """An array that settles an input's shape, or its elements too if they decide other shapes."""
    what = f"input '{value.name}' is {value.type}"
    if numbers is None and decides:
        raise InputError(f"{what}, and decides shapes: give its elements with --shape {value.name}=N,N,...")
    if numbers is None and not value.is_static:
        raise InputError(f"{what}: give its shape with --shape {value.name}=N,N,...")
    try:
        if decides:
            elements = np.array(numbers, DType.SHAPE.numpy)
            return elements.reshape(value.shape) if value.is_static else elements
        return np.broadcast_to(np.False_, value.shape if numbers is None else numbers)
    except (ValueError, OverflowError):
        raise InputError(f"{what}, which {list(numbers or ())} does not fit") from None


def _write(folder: Path, files: Mapping[str, Chunks]) -> list[Path]:
    """A failure also takes away the folders that were made for the files."""
    contents = {folder / name: chunks for name, chunks in files.items()}
    missing = [path for path in (folder, *folder.parents) if not os.path.lexists(path)]
    try:
        make_folder(folder)
        write_files(contents)
    except BaseException:
        for path in missing:
            with contextlib.suppress(OSError):
                path.rmdir()
        raise
    return list(contents)
