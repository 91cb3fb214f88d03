"""Reads the inputs that a command line names."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from tosa_jit.blocks import ports
from tosa_jit.dtypes import Array, DType
from tosa_jit.errors import InputError
from tosa_jit.formats.graph_files import naming
from tosa_jit.formats.npy import read_npy, read_npz, restore
from tosa_jit.ir import Graph, Value

if TYPE_CHECKING:
    from tosa_jit.graph.domains import Domain


@contextmanager
def citing(file: str | Path | None, origins: Mapping[str, Path]) -> Iterator[None]:
    """Name the model's file in any error, and an input's file in an error about that input."""
    try:
        with naming(file):
            yield
    except InputError as error:
        files = [f"'{name}' is from {origin}" for name, origin in origins.items() if f"'{name}'" in str(error)]
        raise InputError(f"{error} ({'; '.join(files)})" if files else str(error)) from None


def gather_inputs(graph: Graph, arguments: list[str], seed: int | None) -> tuple[dict[str, Any], dict[str, Path]]:
    """Every input of the graph by name, and the file of each that has one."""
    return gather_for(ports(graph.inputs), arguments, seed, lambda: graph, graph.source)


def gather_for(
    values: Sequence[Value], arguments: list[str], seed: int | None, graph: Callable[[], Graph], file: str | Path | None
) -> tuple[dict[str, Any], dict[str, Path]]:
    """The same for the inputs of a model. Its graph is needed only to make up integers."""
    declared = {value.name: value for value in values}
    listing = ", ".join(f"'{value.name}' {value.type}" for value in declared.values()) or "none"
    found = [item for argument in arguments for item in _read(argument, declared)]
    names = [name for name, _, _ in found]
    free = [name for name in declared if name not in names]
    inputs: dict[str, Any] = {}
    origins: dict[str, Path] = {}
    with naming(file):
        for name, path, array in found:
            if name is None and not free:
                raise InputError(f"{len(found)} inputs were given, but the graph has {len(declared)}: {listing}")
            name = free.pop(0) if name is None else name
            if name not in declared:
                raise InputError(f"{path} is given as '{name}', but the graph's inputs are {listing}")
            if name in inputs:
                raise InputError(f"input '{name}' is given twice, by {origins[name]} and by {path}")
            inputs[name], origins[name] = restore(array, declared[name].dtype), path
        if free and seed is None:
            missing = ", ".join(f"'{name}' {declared[name].type}" for name in free)
            raise InputError(
                f"{len(found)} inputs were given, but the graph has {len(declared)}; give {missing}, or use --seed N"
            )
        if seed is not None:
            if not 0 <= seed < 1 << 32:
                raise InputError(f"--seed is {seed}, but must be from 0 to {(1 << 32) - 1}")
            domains = _domains(graph()) if any(declared[name].dtype.is_int for name in free) else {}
            for index, value in enumerate(declared.values()):
                if value.name not in inputs:
                    inputs[value.name] = _generated(value, seed << 32 | index, domains.get(value.name))
    return inputs, origins


def _read(argument: str, declared: dict[str, Value]) -> list[tuple[str | None, Path, Array]]:
    """The arrays of one argument, each with its name if it has one. Both names and paths may hold `=`."""
    name = max((name for name in declared if argument.startswith(f"{name}=")), key=len, default=None)
    if name is None and "=" in argument and not Path(argument).exists():
        name = argument.partition("=")[0]
    path = Path(argument if name is None else argument[len(name) + 1 :])
    if name is not None or path.suffix.lower() != ".npz":
        return [(name, path, read_npy(path))]
    # np.savez names positional arrays arr_0, arr_1 and so on.
    return [
        (None if key == f"arr_{index}" and key not in declared else key, path, array)
        for index, (key, array) in enumerate(read_npz(path).items())
    ]


def _domains(graph: Graph) -> dict[str, "Domain"]:
    from tosa_jit.graph.domains import DEMANDING, input_domains
    from tosa_jit.graph.validate import check

    if not any(node.op in DEMANDING for node in graph.walk()):
        return {}
    check(graph)
    return {value.name: domain for value, domain in input_domains(graph).items() if value.dtype.is_int}


def _generated(value: Value, seed: int, domain: "Domain | None") -> Any:
    from tosa_jit.datagen import Random

    if not value.is_static or value.dtype is DType.SHAPE:
        raise InputError(f"input '{value.name}' is {value.type}, which a seed does not settle; give it as a file")
    if domain and domain.distinct:  # neighbours in a count differ
        start = int(np.asarray(Random((), value.dtype, seed, domain.low, domain.high)))
        count = (start + np.arange(value.size)) % (domain.high - domain.low + 1) + domain.low
        return count.astype(value.dtype.numpy).reshape(value.shape)
    if domain:
        return Random(value.shape, value.dtype, seed, domain.low, domain.high)
    # Over their whole range, wide integers would overflow in nearly every graph.
    bounds = DType.INT8.limits if value.dtype.is_int and value.dtype.bits > 16 else ()
    return Random(value.shape, value.dtype, seed, *bounds)
