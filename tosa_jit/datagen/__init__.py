"""Lazy tensors: small descriptions of data that give the same bits on every machine and in every release."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tosa_jit.datagen.lazy import Lazy

if TYPE_CHECKING:
    from tosa_jit.datagen.descriptions import Bits, Choice, Constant, Fixed, FullRange, Random, Runs, Scaled, Special
    from tosa_jit.datagen.dot_product import DotProduct, dot_product_inputs, kernel_size
    from tosa_jit.datagen.metadata import from_metadata, to_metadata

__all__ = [
    "Bits",
    "Choice",
    "Constant",
    "DotProduct",
    "Fixed",
    "FullRange",
    "Lazy",
    "Random",
    "Runs",
    "Scaled",
    "Special",
    "dot_product_inputs",
    "from_metadata",
    "kernel_size",
    "to_metadata",
]


def __getattr__(name: str) -> Any:
    """Import a name on first use, so that a run without lazy data does not load the generators."""
    if name in __all__:
        for home in ("descriptions", "dot_product", "metadata"):
            if found := getattr(import_module(f"{__name__}.{home}"), name, None):
                globals()[name] = found
                return found
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
