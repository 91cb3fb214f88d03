"""A module's own arguments as the flat inputs of its program, checked against what it was exported for."""

import inspect
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch._export.utils import _check_input_constraints_for_graph
from torch.export import ExportedProgram
from torch.utils import _pytree as pytree

from tosa_jit.dtypes import DType
from tosa_jit.errors import InputError
from tosa_jit.graph.inputs import as_array, conform
from tosa_jit.ir import Value
from tosa_jit.torch.delegate import to_tensor
from tosa_jit.torch.structures import flattener

_TYPES = {getattr(torch, dtype.numpy.name, None): dtype for dtype in DType if not dtype.is_mx}
_TYPES |= {torch.int8: DType.INT8, torch.int64: DType.INT64}  # which other types are carried in too
_KEYWORDS: Any = pytree.SequenceKey(1)  # in the pair of args and kwargs


class Arguments:
    """With `module`, any parameter may be given by position. Without it, only those that the example gave so."""

    def __init__(self, program: ExportedProgram, module: torch.nn.Module | None) -> None:
        self._spec = program.call_spec.in_spec
        positional, keyword = self._spec.children()
        signature = program.module_call_graph[0].signature
        names = (signature and signature.forward_arg_names) or [f"input_{i}" for i in range(positional.num_children)]
        self._names = [*names[: positional.num_children], *keyword.context]
        specs = [*positional.children(), *keyword.children()]
        self._flatteners = dict(zip(self._names, map(flattener, specs), strict=True))
        self._by_position = self._names[: positional.num_children]
        if module is not None and keyword.context:
            parameters = inspect.signature(module.forward).parameters.values()
            declared = [x.name for x in parameters if x.kind in (x.POSITIONAL_ONLY, x.POSITIONAL_OR_KEYWORD)]
            self._by_position += declared[positional.num_children :]
        self._is_flat = not keyword.context and all(spec.is_leaf() for spec in specs)

        count = self._spec.num_leaves
        self._nodes = program.graph.find_nodes(op="placeholder")[-count:] if count else []
        self._ranges = program.range_constraints
        # What tracing assumed beyond the ranges, such as that a size is even.
        self._guards = getattr(program.module(), "_guards_fn", None) if program._guards_code else None
        examples = [node.meta.get("val") for node in self._nodes]
        self._dtypes = [x.dtype if isinstance(x, Tensor) else None for x in examples]

    def flatten(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
        """The inputs in the program's order, each tensor of the right type, on the CPU and with no gradient."""
        is_usual = self._is_flat and not kwargs and len(args) == len(self._names)
        inputs = list(args) if is_usual else self._leaves(args, kwargs)
        for place, dtype in enumerate(self._dtypes):
            x = inputs[place]
            is_ready = type(x) is Tensor and x.dtype is dtype and x.is_cpu and not (x.requires_grad or x.is_neg())
            if dtype and not is_ready:
                inputs[place] = _converted(x, dtype, self._nodes[place].name)
        return inputs

    def unflatten(self, inputs: Sequence[Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        args, kwargs = pytree.tree_unflatten(inputs, self._spec)
        return args, kwargs

    def _leaves(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
        given = dict(zip(self._by_position, args, strict=False)) | kwargs
        if len(given) != len(args) + len(kwargs) or given.keys() != self._flatteners.keys():
            found = f"{len(args)} by position" + "".join(f", {name}" for name in kwargs)
            raise InputError(f"the module was compiled for the arguments ({', '.join(self._names)}), but got {found}")
        leaves: list[Any] = []
        for name, flatten in self._flatteners.items():
            try:
                leaves += flatten(given[name])
            except ValueError as error:
                raise InputError(f"argument '{name}' has another structure than its example: {error}") from None
        return leaves

    def check(self, inputs: Sequence[Any]) -> None:
        """Raise unless the shapes, and the arguments that are no tensors, are ones that the program is right for."""
        paths = []
        for node, x in zip(self._nodes, inputs, strict=True):
            if node.meta.get("val") is None and x is not None:
                raise InputError(f"input '{node.name}' was None in the example, so the program would ignore it")
            paths.append(((_KEYWORDS, pytree.MappingKey(node.name)), x))
        try:
            _check_input_constraints_for_graph(self._nodes, paths, self._ranges)
            if self._guards:
                self._guards(*inputs)
        except (AssertionError, RuntimeError) as error:
            raise InputError(f"the inputs do not fit the exported program: {error}") from None


def _converted(given: Any, dtype: torch.dtype, name: str) -> Tensor:
    if isinstance(given, Tensor) and given.dtype is dtype:
        return given.detach().cpu().resolve_neg()
    what = f"input '{name}'"
    array = as_array(given, what)
    if dtype not in _TYPES:
        raise InputError(f"{what} must be a tensor of {dtype}, but is {array.dtype}; convert it with .to({dtype})")
    return to_tensor(conform(given, Value(name, _TYPES[dtype], array.shape), what).copy(), dtype)
