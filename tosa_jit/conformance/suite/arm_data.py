"""The data of Arm's lazy tests, which only Arm's own library defines."""

import ctypes
import functools
import json
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from tosa_jit.datagen import Lazy
from tosa_jit.dtypes import Array, DType
from tosa_jit.errors import InputError
from tosa_jit.formats.packing import packed_size, unpack


@functools.cache
def _generate_function() -> Any:
    package = find_spec("tosa_tools")
    for folder in (package and package.submodule_search_locations) or ():
        for file in Path(folder).glob("tosa_reference_model/*tosa_reference_generate_lib*"):
            function = ctypes.CDLL(str(file)).tgd_generate_data
            function.argtypes = ctypes.c_char_p, ctypes.c_char_p, ctypes.c_char_p, ctypes.c_size_t
            function.restype = ctypes.c_bool
            return function
    raise InputError("this lazy test uses Arm's data generators, which only Arm's library defines: install tosa-tools")


@dataclass(frozen=True)
class ArmData(Lazy):
    """Tensor `name` of `config`, a test's `meta.data_gen`."""

    name: str
    config: dict[str, Any]

    def _generate(self, out: Array, threads: int | None) -> None:
        stored = DType.INT32 if self.element is DType.SHAPE else self.element
        buffer = ctypes.create_string_buffer(packed_size(stored, self.size))
        if not _generate_function()(json.dumps(self.config).encode(), self.name.encode(), buffer, len(buffer)):
            raise InputError(f"Arm's library cannot generate the tensor '{self.name}'")
        out[:] = unpack(memoryview(buffer), stored, out.shape, self.name)
