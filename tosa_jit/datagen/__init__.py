"""Lazy tensors: small descriptions of data that give the same bits on every machine and in every release."""

from tosa_jit.datagen.descriptions import Constant, Fixed, FullRange, Lazy, Random, Scaled, Special
from tosa_jit.datagen.dot_product import DotProduct, dot_product_inputs, kernel_size
from tosa_jit.datagen.metadata import from_metadata, to_metadata

__all__ = [
    "Constant",
    "DotProduct",
    "Fixed",
    "FullRange",
    "Lazy",
    "Random",
    "Scaled",
    "Special",
    "dot_product_inputs",
    "from_metadata",
    "kernel_size",
    "to_metadata",
]
