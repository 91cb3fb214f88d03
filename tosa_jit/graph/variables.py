"""The state of a graph's variables, which outlives a run."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tosa_jit.dtypes import Array, plain_bools
from tosa_jit.errors import InputError, UnpredictableError
from tosa_jit.graph.capacity import allocating, require_memory
from tosa_jit.graph.inputs import conform
from tosa_jit.ir import Value
from tosa_jit.kernels.lanes import LINE_BYTES
from tosa_jit.kernels.runtime.floatmode import default_float_mode
from tosa_jit.kernels.runtime.memory import aligned

VALUE_OFFSET = LINE_BYTES  # a variable's memory starts with the byte that says whether it has been written


class Variable(NamedTuple):
    memory: Array
    written: Array
    value: Array

    @classmethod
    def unwritten(cls, declared: Value, precise: bool) -> "Variable":
        dtype, what = (declared.dtype.precise if precise else declared.dtype).numpy, f"variable '{declared.name}'"
        require_memory(declared.size * dtype.itemsize, what)
        with allocating(what):
            memory = aligned(VALUE_OFFSET + declared.size * dtype.itemsize, zeroed=True)
        return cls(memory, memory[:1].view(bool).reshape(()), memory[VALUE_OFFSET:].view(dtype).reshape(declared.shape))


class Variables:
    def __init__(self, declared: Mapping[str, Value], precise: bool) -> None:
        self._declared, self._precise = declared, precise
        self.by_name = {name: Variable.unwritten(value, precise) for name, value in declared.items()}
        self.reset()

    def _find(self, name: str) -> Variable:
        if name not in self.by_name:
            raise InputError(f"there is no variable {name!r}; the graph has {list(self.by_name) or 'none'}")
        return self.by_name[name]

    def get(self, name: str) -> Array:
        if not self._find(name).written:
            raise UnpredictableError(f"variable '{name}' has not been written yet", "variable_unwritten")
        return self._find(name).value.copy()

    def set(self, name: str, array: Any) -> None:
        _, written, value = self._find(name)
        value[...] = plain_bools(conform(array, self._declared[name], f"variable '{name}'", self._precise))
        written[...] = True

    @default_float_mode()
    def reset(self) -> None:
        for name, (_, written, value) in self.by_name.items():
            initial = self._declared[name].data
            written[...] = initial is not None
            if initial is not None:
                value[...] = plain_bools(np.asarray(initial))

    def saved(self) -> list[Array]:
        return [part.copy() for part in self._parts()]

    def restore(self, saved: Sequence[Array]) -> None:
        for part, contents in zip(self._parts(), saved, strict=True):
            part[...] = contents

    def _parts(self) -> list[Array]:
        return [part for variable in self.by_name.values() for part in (variable.value, variable.written)]
