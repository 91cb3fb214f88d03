"""A compiled graph as plain data. It holds no address, so it can be saved, and linked any number of times."""

from typing import Any, NamedTuple

import numpy as np

from tosa_jit.dtypes import Array
from tosa_jit.graph.plan.checks import Check
from tosa_jit.ir import Value
from tosa_jit.kernels.kernel import Kernel
from tosa_jit.kernels.runtime.tables import Table
from tosa_jit.kernels.targets import Target

# The first symbols of a program's tables, after `tables.ITSELF`. Its kernels, weights and variables follow, in order.
ARENA = 1  # the tensors of one run
STATUS = 2  # a `Failure` for each check, the first of which stands for them all
SMALL = 3  # the small constants
FOLDED = 4  # the results of the setup that are not shared
FIRST_KERNEL = 5


class Code(NamedTuple):
    """Steps that run together. The table starts with their records."""

    table: Table
    length: int
    threads: int
    arena_bytes: int
    scratch_bytes: int


class Weights(NamedTuple):
    """A large constant, or a large result of the setup. One with a key is kept in the process's store."""

    key: bytes | None  # None for a constant that only the setup reads
    size: int
    data: Array | None  # None if the setup computes it
    is_table: bool = False  # whether runs pick rows from it, as from an embedding


class SetupStep(NamedTuple):
    """The buffers of a step, by number. The numbers of the weights come first."""

    writes: int
    reads: tuple[int, ...]


class Binding(NamedTuple):
    """Where a tensor is exchanged with Python."""

    value: Value
    dtype: np.dtype[Any]
    offset: int | None  # in the arena; None for a large input or output, which steps use where the caller has it


class Callback(NamedTuple):
    """A CUSTOM operator."""

    operator: str
    key: tuple[str, str]
    attributes: bytes
    inputs: tuple[Binding, ...]
    outputs: tuple[Binding, ...]


class Update(NamedTuple):
    """A large output that starts as a copy of a large input, which is not read once the output is changed.

    Both are numbered among the inputs and then the outputs. Where they are one array, `step` need not run.
    """

    input: int
    output: int
    step: int
    chunks: int  # of that step


class Program(NamedTuple):
    target: Target
    threads: int
    inputs: tuple[Binding, ...]
    outputs: tuple[Binding, ...]
    kernels: tuple[Kernel, ...]
    small: Array
    weights: tuple[Weights, ...]
    variables: tuple[str, ...]
    setup: Code
    setup_steps: tuple[SetupStep, ...]
    setup_roots: frozenset[int]  # the buffers that the setup makes even if every one of the weights is in the store
    folded_bytes: int
    main: Code
    patches: Array  # rows of a word of the main table, the number of an input or output, and an offset from that
    updates: tuple[Update, ...]
    callbacks: dict[int, Callback]  # by the step that follows their RETURN
    checks: tuple[Check, ...]
    unsigned_inputs: frozenset[str] = frozenset()
