"""A fast, conformant executor of Arm TOSA operator graphs."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tosa_jit.errors import (
    FormatError,
    InputError,
    InvalidGraphError,
    LimitError,
    TosaError,
    UnpredictableError,
    UnpredictableWarning,
)

if TYPE_CHECKING:
    from tosa_jit import ops, reference_model
    from tosa_jit import torch as torch
    from tosa_jit.api import compile, execute, load, save, validate
    from tosa_jit.dtypes import DType
    from tosa_jit.formats.dataset import Dataset
    from tosa_jit.graph.builder import Builder
    from tosa_jit.graph.model import Model
    from tosa_jit.graph.samples import FailedSample
    from tosa_jit.ir import Graph

__all__ = [
    "Builder",
    "DType",
    "Dataset",
    "FailedSample",
    "FormatError",
    "Graph",
    "InputError",
    "InvalidGraphError",
    "LimitError",
    "Model",
    "TosaError",
    "UnpredictableError",
    "UnpredictableWarning",
    "compile",
    "execute",
    "load",
    "ops",
    "reference_model",
    "save",
    "validate",
]

_MODULES = ("ops", "reference_model", "torch")  # `import *` leaves out the last, which needs an extra
_HOMES = {
    "Builder": "graph.builder",
    "DType": "dtypes",
    "Dataset": "formats.dataset",
    "FailedSample": "graph.samples",
    "Graph": "ir",
    "Model": "graph.model",
}


def __getattr__(name: str) -> Any:
    """Import a public name on first use, so that `tosa-jit --help` loads no numpy."""
    if name in _MODULES:
        return import_module(f"{__name__}.{name}")
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    found = globals()[name] = getattr(import_module(f"{__name__}.{_HOMES.get(name, 'api')}"), name)
    return found


def __dir__() -> list[str]:
    return __all__
