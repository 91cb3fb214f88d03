"""`compile`, and the callable that it returns."""

import threading
import warnings
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.export import ExportedProgram

from tosa_jit.dtypes import Array
from tosa_jit.errors import InputError
from tosa_jit.formats.pte import require_tosa
from tosa_jit.graph.model import Model
from tosa_jit.torch.arguments import Arguments
from tosa_jit.torch.lowering import LoweringError, as_arguments, export, has_dynamic_sizes, lower, own_module
from tosa_jit.torch.runner import Runner, backends
from tosa_jit.torch.structures import unflattener

_KEPT_SHAPES, _KEPT_LOWERINGS = 256, 16


def compile(
    source: Any,
    example_inputs: Any = None,
    example_kwargs: Mapping[str, Any] | None = None,
    *,
    dynamic_shapes: Any = None,
    spec: str | None = None,
    **options: Any,
) -> "CompiledModule":
    """Make a callable that runs a PyTorch module through TOSA.

    `source` is a module, an `ExportedProgram`, or the program or manager that ExecuTorch's `TOSAPartitioner` gave.
    A module needs `example_inputs`, a tensor or a tuple; they, `example_kwargs` and `dynamic_shapes` go to
    `torch.export.export`. `spec`, such as `"TOSA-1.0+INT+FP"`, overrides the choice of profiles. The options are
    those of `tosa_jit.compile`.
    """
    has_examples = example_inputs is not None or example_kwargs is not None
    if isinstance(source, torch.nn.Module):
        if not has_examples:
            raise InputError("a module needs example inputs: tosa_jit.torch.compile(module, (x, ...))")
        args = () if example_inputs is None else as_arguments(example_inputs)
        return CompiledModule(export(source, args, dict(example_kwargs or {}), dynamic_shapes), spec, options, source)
    if hasattr(source, "exported_program"):
        source = source.exported_program()
        require_tosa(backends(source))
    if not isinstance(source, ExportedProgram):
        raise InputError(
            f"expected a module, an exported program or a lowered one, but got {type(source).__name__}; "
            "files, such as a .pte, go to tosa_jit.compile"
        )
    if dynamic_shapes is not None:
        raise InputError("an exported program has its shapes already; give dynamic_shapes to torch.export.export")
    return CompiledModule(source, spec, options, None)


class CompiledModule:
    """Takes the module's arguments and returns its results, without gradients. Buffers keep their state."""

    def __init__(
        self, program: ExportedProgram, spec: str | None, options: Mapping[str, Any], module: torch.nn.Module | None
    ) -> None:
        self._spec, self._options, self._lock = spec, options, threading.Lock()
        self._arguments, self._unflatten = Arguments(program, module), unflattener(program.call_spec.out_spec)
        self._runners: dict[Hashable, Runner] = {}  # by the shapes that have passed the check
        self._unlowered: torch.nn.Module | None = None  # the module, if it must be lowered for each set of shapes
        self._buffers: dict[str, Tensor] = {}
        try:
            self._runner = Runner(program if backends(program) else lower(program, spec), options, self._buffers)
        except LoweringError as error:
            if not has_dynamic_sizes(program) or not program.example_inputs:
                raise
            message = f"{error}. It will be lowered for each new set of input shapes instead, which is slow."
            warnings.warn(message, stacklevel=3)
            self._unlowered = own_module(program)
            self._runner_for(self._arguments.flatten(*program.example_inputs))

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        inputs = self._arguments.flatten(args, kwargs)
        return self._unflatten(iter(self._runner_for(inputs)(inputs)))

    @property
    def models(self) -> list[Model]:
        """The compiled TOSA graphs, in the order in which they run. Each has its `graph`."""
        return [delegate.model for delegate in self._runner.delegates]

    @property
    def pytorch_operators(self) -> list[str]:
        """The operators that stay outside TOSA and run in PyTorch, such as `aten::embedding`, once for each use."""
        return list(self._runner.pytorch_operators)

    def model_inputs(self, *args: Any, **kwargs: Any) -> list[list[Array]]:
        """What each of `models` is given for these arguments, ready for its `run` or `trace`. No buffer changes."""
        inputs = self._arguments.flatten(args, kwargs)
        return self._runner_for(inputs).model_inputs(inputs)

    def __repr__(self) -> str:
        outside = ", ".join(dict.fromkeys(self.pytorch_operators)) or "nothing"
        return f"<CompiledModule, TOSA graphs: {len(self.models)}, in PyTorch: {outside}>"

    def _runner_for(self, inputs: Sequence[Any]) -> Runner:
        key = tuple([x.shape if type(x) is Tensor else repr(x) for x in inputs])
        runner = self._runners.get(key)
        if runner is None:
            self._arguments.check(inputs)
            with self._lock:
                runner = self._runners[key] = self._lowered_for(inputs) if self._unlowered else self._runner
                if len(self._runners) > (_KEPT_LOWERINGS if self._unlowered else _KEPT_SHAPES):
                    del self._runners[next(iter(self._runners))]
        self._runner = runner
        return runner

    def _lowered_for(self, inputs: Sequence[Any]) -> Runner:
        assert self._unlowered is not None
        program = export(self._unlowered, *self._arguments.unflatten(inputs))
        return Runner(lower(program, self._spec), self._options, self._buffers)
