"""Stands in for `tosa_tools.tosa_reference_model`, the Python binding of Arm's reference model."""

import functools
import os
import shutil
import sys
import threading
from collections.abc import Mapping, Sequence
from contextlib import nullcontext, suppress
from enum import Enum
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import numpy as np

from tosa_jit import api
from tosa_jit.dtypes import Array, DType
from tosa_jit.errors import FormatError, InputError, InvalidGraphError, TosaError, UnpredictableError
from tosa_jit.graph.inputs import as_array
from tosa_jit.graph.model import Model
from tosa_jit.graph.runtime.status import always_raise
from tosa_jit.graph.validate import check, validate
from tosa_jit.ir import Graph, Value
from tosa_jit.kernels.runtime.floatmode import default_float_mode
from tosa_jit.spec.number_formats import widen

__all__ = ["GraphStatus", "ThreadingPolicy", "install", "run"]

LEVELS = {"NONE": "none", "EIGHTK": "8k"}
_RAW_TYPES = (DType.BF16, DType.FP8E4M3, DType.FP8E5M2)  # the binding returns these as void
_KEPT_MODELS = 8
# The reference model calls a run valid that breaks only these. We give its status, and log the rule.
UNCHECKED_RULES = ("cast_of_nan", "variable_unwritten")


class _Numbered(Enum):
    def __int__(self) -> int:
        return int(self.value)

    __index__ = __int__


class GraphStatus(_Numbered):
    TOSA_VALID = 0
    TOSA_UNPREDICTABLE = 1
    TOSA_ERROR = 2


class ThreadingPolicy(_Numbered):
    """Accepted and without effect: it concerns OpenMP, which tosa_jit does not use."""

    AUTOMATIC = 0
    INHERIT = 1


def install() -> None:
    """Make later imports of Arm's binding, under its new or its old name, give this module."""
    _find_infer_shapes()
    for name in ("tosa_reference_model", "tosa_tools.tosa_reference_model"):
        sys.modules[name] = sys.modules[__name__]
    if package := sys.modules.get("tosa_tools"):
        vars(package)["tosa_reference_model"] = sys.modules[__name__]


def _find_infer_shapes() -> None:
    """For dynamic shapes ExecuTorch first runs `infer_shapes`, which tosa-tools holds but does not put on the PATH."""
    if shutil.which("infer_shapes") is None:
        for site in sys.path:
            for folder in (Path(site, "tosa_tools", "bin"), Path(site, "bin")):
                if folder.is_absolute() and shutil.which("infer_shapes", path=folder):
                    os.environ["PATH"] = os.pathsep.join([*os.get_exec_path(), str(folder)])
                    return


def pytest_configure() -> None:
    """`pytest -p tosa_jit.reference_model` switches a test suite without editing it."""
    install()


def run(
    tosa_binary: bytes | bytearray | str,
    inputs: Sequence[Array],
    *,
    inst_id: int = 0,
    debug_filename: str | None = None,
    is_unbuffered: bool = False,
    debug_mode: str | None = None,
    verbosity: str = "NONE",
    dump_intermediates: int = 0,
    initialize_variable_tensor_from_numpy: int = 0,
    fp_format: str = "0.5",
    precise_mode: int = 0,
    bounds_mode: bool = False,
    tosa_level: str = "NONE",
    threading_policy: ThreadingPolicy = ThreadingPolicy.AUTOMATIC,
) -> tuple[list[Array], GraphStatus]:
    """Run a flatbuffer on inputs in its order, and return its outputs and status.

    Each broken rule goes to `debug_filename` or stderr, and an unpredictable run still gives outputs. An unreadable
    graph or unfit inputs raise ValueError. The last few graphs stay compiled, but each call has fresh variables.
    """
    if tosa_level not in LEVELS:
        raise ValueError("tosa_level must be NONE or EIGHTK")
    data = tosa_binary.encode() if isinstance(tosa_binary, str) else bytes(tosa_binary)
    request = _Request(inputs, bool(initialize_variable_tensor_from_numpy), bool(dump_intermediates), bounds_mode)
    with Path(debug_filename).open("w", encoding="utf-8") if debug_filename else nullcontext(sys.stderr) as log:
        try:
            model, found, failures = _run_to_the_end(data, LEVELS[tosa_level], bool(precise_mode), request)
            if debug_mode and verbosity != "NONE":
                log_operators(model.graph, log)
            if dump_intermediates:
                log_tensors(found, fp_format, log)
        except (FormatError, InputError) as error:
            culprit = "inputs" if isinstance(error, InputError) else "TOSA graph"
            raise ValueError(f"Invalid {culprit}: {error}") from error
        except TosaError as error:
            print(error, file=log)
            is_unpredictable = isinstance(error, UnpredictableError)
            return [], GraphStatus.TOSA_UNPREDICTABLE if is_unpredictable else GraphStatus.TOSA_ERROR
        log.writelines(f"{message}\n" for message in dict.fromkeys(map(str, failures)))
    is_valid = all(failure.rule in UNCHECKED_RULES for failure in failures)
    status = GraphStatus.TOSA_VALID if is_valid else GraphStatus.TOSA_UNPREDICTABLE
    return [_returned(found[value.name]) for value in model.outputs], status


class _Request(NamedTuple):
    inputs: Sequence[Array]
    zeroes_variables: bool  # the binding would read them from files, but has no argument for those
    traces: bool
    wants_bounds: bool


def _run_to_the_end(
    data: bytes, level: str, precise: bool, request: _Request
) -> tuple[Model, dict[str, Array], list[UnpredictableError]]:
    """The model, its results and the rules that failed. If one does, a second model runs on past it."""
    try:
        model, lock = _compiled(data, level, precise)
        with lock:
            return model, _evaluate(model, request), []
    except UnpredictableError as error:
        if error.rule == "max_log2_size":  # its outputs would take gigabytes
            raise
        failures = [error]
    model = api.compile(data, precise=precise, on_unpredictable=failures.append)
    return model, _evaluate(model, request), failures


def _evaluate(model: Model, request: _Request) -> dict[str, Array]:
    """Run with fresh variables. In precise mode, bounds take the place of the outputs that have them."""
    if len(request.inputs) != len(model.inputs):
        raise InputError(f"the graph has {len(model.inputs)} inputs, but {len(request.inputs)} were given")
    pairs = zip(request.inputs, model.inputs, strict=True)
    arrays = [_reinterpreted(array, value, model.precise) for array, value in pairs]
    model.reset_variables()
    for name, value in model.graph.variables.items() if request.zeroes_variables else ():
        model.set_variable(name, np.zeros(value.shape, value.dtype.numpy))
    bounds = model.bounds(arrays) if request.wants_bounds and model.precise else {}
    return (model.trace if request.traces else model.run)(arrays) | bounds


def check_errors_first(graph: Graph, level: str) -> None:
    """Raise what the reference model calls an error, so that no exceeded limit hides it."""
    if level == "none":
        return
    with suppress(UnpredictableError):
        check(graph)
    for problem in validate(graph, level, checks=["level"]):
        if problem.rule == "max_rank":  # the specification lets an unpredictable graph give an error
            raise InvalidGraphError(str(problem), problem.rule)


@functools.lru_cache(_KEPT_MODELS)
def _compiled(data: bytes, level: str, precise: bool) -> tuple[Model, Any]:
    graph = api.load(data)
    check_errors_first(graph, level)
    model = Model(graph, level=level, precise=precise, on_unpredictable=always_raise)
    return model, threading.Lock() if graph.variables else nullcontext()


def _reinterpreted(given: Array, value: Value, precise: bool) -> Array:
    """The binding takes any array of the right number of bytes as the input's bits, and no other."""
    array, dtype = as_array(given, f"input '{value.name}'"), value.dtype.numpy
    if precise and array.dtype == value.dtype.precise.numpy != dtype:
        return array
    fits = array.nbytes == value.size * dtype.itemsize if value.is_static else array.itemsize == dtype.itemsize
    if not fits or array.dtype.hasobject:
        raise InputError(f"input '{value.name}' is {value.type}, but {array.dtype}{list(array.shape)} was given")
    if array.dtype != dtype:
        native = np.ascontiguousarray(array, None if array.dtype.isnative else array.dtype.newbyteorder())
        return native.reshape(-1).view(dtype).reshape(value.shape if value.is_static else array.shape)
    return array.reshape(value.shape) if value.is_static else array


def _returned(array: Array) -> Array:
    return array.view(f"V{array.itemsize}") if any(array.dtype == dtype.numpy for dtype in _RAW_TYPES) else array


def log_operators(graph: Graph, log: TextIO) -> None:
    for node in graph.walk():
        print(f"{node} reads {', '.join(f'{x.name!r} {x.type}' for x in node.inputs) or 'nothing'}", file=log)


@default_float_mode()
def log_tensors(tensors: Mapping[str, Array], fp_format: str, log: TextIO) -> None:
    """Print tensors in full, one line for each run along the last axis."""
    pattern = f"%{fp_format}f"
    try:
        pattern % 0.0
    except (TypeError, ValueError):
        raise InputError(f"fp_format is {fp_format!r}; expected a width and precision such as 0.5") from None
    for name, array in tensors.items():
        print(f"Name: {name} DType={array.dtype} Rank={array.ndim} Shape={list(array.shape)}", file=log)
        exact = array.dtype.kind in "bi"
        rows = widen(array).reshape(-1, max((1, *array.shape)[-1], 1))
        line = f"[ {'  '.join(['%d' if exact else pattern] * rows.shape[1])} ]\n"
        log.writelines(line % tuple(row.tolist()) for row in rows)
