"""The process that calls a `MODULE:FUNCTION` backend.

It prints a status once the function is loaded. Then it reads requests, one JSON line each, that name a staged test and
a log file, and answers each with the status that a command would have ended with.
"""

import ctypes
import importlib
import json
import operator
import os
import sys
import traceback
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from tosa_jit.blocks import ports, scale_name, split_named
from tosa_jit.conformance.suite.staging import DESC, GRAPH
from tosa_jit.dtypes import Array
from tosa_jit.errors import TosaError
from tosa_jit.formats.graph_files import read_graph
from tosa_jit.formats.npy import read_npy, scale_file, write_npy

UNSUPPORTED_STATUS = 77  # as in Automake and Meson
_REFUSED, _BROKEN = 1, 126
_STDIN, _STDOUT, _STDERR = 0, 1, 2

BackendFunction: TypeAlias = Callable[[Path, dict[str, Array]], Any]


def serve(name: str) -> None:
    requests, answers = os.fdopen(os.dup(_STDIN)), os.fdopen(os.dup(_STDOUT), "w")
    _redirect(os.devnull, "rb", _STDIN)  # the function must reach neither pipe
    os.dup2(_STDERR, _STDOUT)
    function = _load(name)
    _flush()
    _redirect(os.devnull, "wb", _STDOUT, _STDERR)  # Windows cannot delete a file that is open
    print(0, file=answers, flush=True)
    for request in map(json.loads, requests):
        _redirect(request["log"], "wb", _STDOUT, _STDERR)
        status = _run(function, Path(request["folder"]))
        _flush()
        _redirect(os.devnull, "wb", _STDOUT, _STDERR)
        print(status, file=answers, flush=True)


def _load(name: str) -> BackendFunction:
    module, _, attribute = name.rpartition(":")
    if module.endswith(".py"):
        if not Path(module).is_file():
            sys.exit(f"there is no file {module}")
        sys.path.insert(0, str(Path(module).absolute().parent))
        module = Path(module).stem
    function: BackendFunction = operator.attrgetter(attribute)(importlib.import_module(module))
    if not callable(function):
        sys.exit(f"'{attribute}' is no function")
    return function


def _redirect(file: str, mode: str, *descriptors: int) -> None:
    with Path(file).open(mode) as stream:
        for descriptor in descriptors:
            os.dup2(stream.fileno(), descriptor)


def _flush() -> None:
    sys.stdout.flush()
    sys.stderr.flush()
    if os.name == "posix":
        ctypes.CDLL(None).fflush(None)  # what native code has printed


def _run(function: BackendFunction, folder: Path) -> int:
    desc = json.loads((folder / DESC).read_bytes())
    inputs = _read_inputs(folder, desc)
    try:
        outputs = function(folder / GRAPH, inputs)
    except SystemExit as stop:
        if isinstance(stop.code, int | None):
            return (stop.code or 0) % 256  # as a shell would see it
        print(stop.code, file=sys.stderr)
        return _REFUSED
    except Exception as error:
        traceback.print_exc()
        return UNSUPPORTED_STATUS if isinstance(error, NotImplementedError) else _REFUSED
    try:
        _write_outputs(folder, desc, outputs)
    except (TosaError, TypeError, ValueError, RuntimeError) as error:
        print(f"error: the function's result is not usable: {error}", file=sys.stderr)
        return _BROKEN
    return 0


def _read_inputs(folder: Path, desc: Mapping[str, Any]) -> dict[str, Array]:
    files = {}
    for name, file in zip(desc["ifm_name"], desc["ifm_file"], strict=True):
        files[name] = folder / file
        if (scales := scale_file(folder / file)).exists():
            files[scale_name(name)] = scales
    try:
        types = {value.name: value.dtype for value in ports(read_graph(folder / GRAPH).inputs)}
    except TosaError:
        types = {}  # the function must still get its chance to refuse the graph
    return {name: read_npy(file, types.get(name)) for name, file in files.items()}


def _write_outputs(folder: Path, desc: Mapping[str, Any], outputs: Any) -> None:
    names = desc["ofm_name"]
    if not isinstance(outputs, Mapping):
        arrays = outputs if isinstance(outputs, list | tuple) else [outputs]
        if len(arrays) != len(names):
            raise ValueError(f"expected {len(names)} arrays, found {len(arrays)}")
        outputs = dict(zip(names, arrays, strict=True))
    outputs = split_named(outputs)
    for name, file in zip(names, desc["ofm_file"], strict=True):
        for key, path in ((name, folder / file), (scale_name(name), scale_file(folder / file))):
            if key in outputs:
                array = np.asarray(outputs[key])
                if array.dtype.hasobject:
                    raise TypeError(f"expected an array for '{key}', found {type(outputs[key]).__name__}")
                write_npy(path, array)


if __name__ == "__main__":
    try:
        serve(sys.argv[1])
    except Exception:  # Python's own status would be taken for the function's refusal
        traceback.print_exc()
        sys.exit(_BROKEN)
