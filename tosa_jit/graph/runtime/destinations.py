"""The arrays that a caller passes as `out`.

Steps write straight into one where nothing that they still read can change by it. Otherwise the output is computed
elsewhere, and copied when the run has succeeded.
"""

from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

import numpy as np

from tosa_jit.dtypes import Array
from tosa_jit.errors import InputError
from tosa_jit.graph.runtime.program import Binding, Program
from tosa_jit.kernels.runtime.memory import address_of

_Span: TypeAlias = tuple[int, int, int]  # the addresses at which a dense array starts and ends, and its port's number


class Destinations:
    """Those of one program. Its ports are numbered from the first input to the last output."""

    def __init__(self, program: Program) -> None:
        self._ports, self._input_count = program.inputs + program.outputs, len(program.inputs)
        self._numbers = {port.value.name: number for number, port in enumerate(program.outputs, self._input_count)}
        self._updates = {(update.input, update.output) for update in program.updates}

    def direct(self, out: Any, inputs: Mapping[int, Array]) -> dict[int, Array]:
        """Check `out`, and return the arrays that steps may write to. `inputs` are the dense ones that they read."""
        arrays = self._checked(out)
        dense = {number: array for number, array in arrays.items() if array.flags.c_contiguous}
        for number in arrays.keys() - dense.keys():
            self._require_apart(number, arrays)
        direct = {number: array for number, array in dense.items() if self._ports[number].offset is None}
        spans = [((start := address_of(x)), start + x.nbytes, number) for number, x in {**inputs, **dense}.items()]
        for first, second, is_same in _overlaps(spans):
            if first >= self._input_count:
                raise self._overlap_error(first, second)
            if not is_same or (first, second) not in self._updates:
                direct.pop(second, None)
        return direct

    def _checked(self, out: Any) -> dict[int, Array]:
        if type(out) is not dict and not isinstance(out, Mapping):
            raise InputError(f"out must map the names of outputs to arrays, but is {type(out).__name__}")
        arrays = {}
        for name, array in out.items():
            if (number := self._numbers.get(name)) is None:
                raise InputError(f"out names {name!r}, but the outputs are {', '.join(map(repr, self._numbers))}")
            if fault := _fault(array, self._ports[number]):
                raise InputError(f"out[{name!r}] {fault}")
            arrays[number] = array
        return arrays

    def _require_apart(self, number: int, arrays: Mapping[int, Array]) -> None:
        """For a strided array, which may lie between another's elements."""
        array = arrays[number]
        if _may_overlap_itself(array):
            name = self._ports[number].value.name
            raise InputError(f"out[{name!r}] has the strides {list(array.strides)}, so its elements may share memory")
        for other in arrays:
            if other != number and np.shares_memory(array, arrays[other]):
                raise self._overlap_error(number, other)

    def _overlap_error(self, *numbers: int) -> InputError:
        first, second = (self._ports[number].value.name for number in sorted(numbers))
        return InputError(f"out[{first!r}] and out[{second!r}] share memory, so one would overwrite the other")


def _fault(array: Any, port: Binding) -> str | None:
    if not isinstance(array, np.ndarray):
        return f"must be a numpy array, but is {type(array).__name__}"
    if array.dtype != port.dtype or array.shape != port.value.shape:
        return f"must be {port.dtype}{list(port.value.shape)}, but is {array.dtype}{list(array.shape)}"
    return None if array.flags.writeable else "is read-only"


def _may_overlap_itself(array: Array) -> bool:
    """Slices and transposes never do: each of their axes steps over all those with shorter strides."""
    reach = array.itemsize
    for stride, size in sorted(zip(map(abs, array.strides), array.shape, strict=True)):
        if size > 1 and stride < reach:
            return True
        reach += stride * (size - 1)
    return False


def _overlaps(spans: list[_Span]) -> Iterator[tuple[int, int, bool]]:
    """Yield the numbers of each two that overlap, the lower first, and whether they start together."""
    spans.sort()
    for place, (start, end, number) in enumerate(spans, 1):
        while place < len(spans) and spans[place][0] < end:
            other_start, _, other = spans[place]
            yield min(number, other), max(number, other), start == other_start
            place += 1


def deliver(results: dict[str, Array], out: Mapping[str, Array]) -> dict[str, Array]:
    """Copy the results that were computed elsewhere. Each array of `out` then stands for its result."""
    for name, array in out.items():
        if results[name] is not array:
            np.copyto(array, results[name])
            results[name] = array
    return results
