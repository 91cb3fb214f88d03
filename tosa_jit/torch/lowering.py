"""From a module to a program that calls TOSA delegates, by way of `torch.export` and ExecuTorch."""

import copy
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from tempfile import TemporaryDirectory
from typing import Any

import torch
from executorch.backends.arm.quantizer import TOSAQuantizer, get_symmetric_quantization_config
from executorch.backends.arm.tosa.compile_spec import TosaCompileSpec
from executorch.backends.arm.tosa.partitioner import TOSAPartitioner
from executorch.exir import EdgeCompileConfig, to_edge_transform_and_lower
from torch import Tensor
from torch.export import ExportedProgram
from torch.fx import Node
from torch.utils._pytree import tree_map_only
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

from tosa_jit.errors import InputError
from tosa_jit.garbage import rarely_collecting

_INTEGER = "+INT+int16+int4"
_FLOAT = "+FP+bf16+fp8e4m3+fp8e5m2+fft"
# A quantizer lets these follow a convolution, a linear layer or a sum with no quantization in between.
_FUSED_ACTIVATIONS = ("aten::relu", "aten::hardtanh", "aten::clamp")


class LoweringError(InputError):
    """ExecuTorch fails on a program."""


def as_arguments(inputs: Any) -> tuple[Any, ...]:
    return tuple(inputs) if isinstance(inputs, tuple | list) else (inputs,)


def operator_name(node: Node) -> str:
    """Such as `aten::add`, for an operator of PyTorch's or ExecuTorch's. Other nodes have none."""
    if node.op != "call_function":
        return ""
    schema = getattr(node.target, "_schema", None)
    return str(schema.name if schema else getattr(node.target, "__name__", node.target))


def has_dynamic_sizes(program: ExportedProgram) -> bool:
    inputs = [node.meta.get("val") for node in program.graph.find_nodes(op="placeholder")]
    sizes = chain.from_iterable(x.shape if isinstance(x, Tensor) else [x] for x in inputs)
    return any(isinstance(size, torch.SymInt) for size in sizes)


def quantize(module: torch.nn.Module, samples: Iterable[Any], *, dynamic_shapes: Any = None) -> ExportedProgram:
    """Quantize a module to int8 with ExecuTorch's TOSA quantizer, and export it. The module does not change.

    Each sample is a tensor or a tuple of arguments. All of them calibrate, and the first is the example input.
    """
    arguments = map(as_arguments, samples)
    if (example := next(arguments, None)) is None:
        raise InputError("quantize needs at least one sample to calibrate on")
    quantizer = TOSAQuantizer(TosaCompileSpec(f"TOSA-1.0{_INTEGER}"))
    quantizer.set_global(get_symmetric_quantization_config())
    exported = export(copy.deepcopy(module), example, {}, dynamic_shapes)
    with _exporting(), torch.no_grad():
        observed = prepare_pt2e(exported.module(check_guards=False), quantizer)
        for sample in chain([example], arguments):
            observed(*sample)
        return export(convert_pt2e(observed), example, {}, dynamic_shapes)


def export(module: torch.nn.Module, args: Any, kwargs: Any, dynamic_shapes: Any = None) -> ExportedProgram:
    """`torch.export` takes a tensor that is given twice for one input, and ignores the other. So that gets a copy."""
    seen: set[int] = set()

    def distinct(tensor: Tensor) -> Tensor:
        is_repeated = id(tensor) in seen
        seen.add(id(tensor))
        return tensor.clone() if is_repeated else tensor

    with _exporting(), torch.no_grad():
        args, kwargs = tree_map_only(Tensor, distinct, (args, kwargs))
        return torch.export.export(module, args, kwargs, dynamic_shapes=dynamic_shapes)


def own_module(program: ExportedProgram) -> torch.nn.Module:
    """The program as a module that can be exported again, with a copy of its weights."""
    with _exporting():
        return copy.deepcopy(program.module())


def lower(program: ExportedProgram, spec: str | None) -> ExportedProgram:
    """The program with all that TOSA can hold in delegates. Its operators record the layers that they came from."""
    try:
        compile_spec = TosaCompileSpec(spec or _choose_spec(program))
    except ValueError as error:
        raise InputError(f"spec is {spec!r}, but must be like 'TOSA-1.0+INT+FP': {error}") from None
    try:
        with _exporting(), TemporaryDirectory() as folder:  # it records layers only if it may also write files
            compile_spec.dump_intermediate_artifacts_to(folder).dump_debug_info(TosaCompileSpec.DebugMode.TOSA)
            if has_dynamic_sizes(program) and not _is_quantized(program):
                program = program.run_decompositions(_FOR_DYNAMIC_SIZES)
            config = EdgeCompileConfig(_check_ir_validity=False)
            edge = to_edge_transform_and_lower(
                program, partitioner=[TOSAPartitioner(compile_spec)], compile_config=config
            )
    except Exception as error:  # its passes raise every kind, and wrap them in plain Exceptions
        cause: BaseException = error
        while cause.__cause__:
            cause = cause.__cause__
        reason = str(cause).strip().partition("\n")[0]
        raise LoweringError(f"ExecuTorch cannot lower the program: {type(cause).__name__}: {reason}") from error
    lowered: ExportedProgram = edge.exported_program()
    return lowered


@contextmanager
def _exporting() -> Iterator[None]:
    """Exporters make so many objects that collecting them would be much of their time. They also warn each other."""
    with rarely_collecting(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", r".*(LeafSpec|Raw SymInt value)")
        yield


def _choose_spec(program: ExportedProgram) -> str:
    """A wholly quantized program gets the integer profile alone, so that its graphs are those that an NPU gets."""
    if not _is_quantized(program):
        profiles = _FLOAT
    elif all(map(_stays_integer, program.graph.nodes)):
        profiles = _INTEGER
    else:
        profiles = _INTEGER + _FLOAT
    return f"TOSA-1.1{profiles}+cf+shape" if has_dynamic_sizes(program) else f"TOSA-1.0{profiles}+cf"


def _is_quantized(program: ExportedProgram) -> bool:
    return any(operator_name(node).startswith("quantized_decomposed::") for node in program.graph.nodes)


def _stays_integer(node: Node) -> bool:
    """Whether the node's result is no float, stands for integers, or is quantized before anything computes with it."""
    value = node.meta.get("val")
    is_float = isinstance(value, Tensor) and value.is_floating_point()
    if not is_float or operator_name(node).startswith("quantized_decomposed::dequantize"):
        return True
    readers = [user for user in node.users if user.op == "output" or isinstance(user.meta.get("val"), Tensor | list)]
    return all(operator_name(user).startswith(("quantized_decomposed::", *_FUSED_ACTIVATIONS)) for user in readers)


def _linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    y = (x.reshape(-1, weight.shape[1]) @ weight.t()).view(*x.shape[:-1], weight.shape[0])
    return y if bias is None else y + bias


def _layer_norm(
    x: Tensor, shape: list[int], weight: Tensor | None = None, bias: Tensor | None = None, eps: float = 1e-5, *_: Any
) -> Tensor:
    axes, wide = list(range(-len(shape), 0)), x.float() if x.itemsize < torch.float32.itemsize else x
    centred = wide - wide.mean(axes, keepdim=True)
    y = centred * torch.rsqrt((centred * centred).mean(axes, keepdim=True) + eps)
    y = y if weight is None else y * weight
    return (y if bias is None else y + bias).to(x.dtype)


# ExecuTorch's own lowerings of these fail on a dynamic size.
_FOR_DYNAMIC_SIZES: dict[Any, Any] = {
    torch.ops.aten.linear.default: _linear,
    torch.ops.aten.layer_norm.default: _layer_norm,
}
