"""Runs a lowered program on flat inputs: its delegates on tosa_jit, and whatever lies between them in PyTorch."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from operator import attrgetter
from typing import Any

import torch
from torch import Tensor
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind
from torch.fx import GraphModule, Interpreter, Node

from tosa_jit.dtypes import Array
from tosa_jit.formats.pte import require_tosa
from tosa_jit.graph.quantization import Quantization
from tosa_jit.torch.delegate import Delegate
from tosa_jit.torch.lowering import operator_name

_CALL_DELEGATE = "executorch_call_delegate"
_QUANTIZE, _DEQUANTIZE = "quantized_decomposed::quantize_per_tensor", "quantized_decomposed::dequantize_per_tensor"
_BOOKKEEPING = ("getitem", "alloc")


def backends(program: ExportedProgram) -> list[str]:
    """The backend of each of the program's delegates."""
    return [getattr(module, node.args[0].target).backend_id for module, node in _calls(program.graph_module)]


def _calls(module: GraphModule) -> Iterator[tuple[GraphModule, Any]]:
    for inner in module.modules():
        if isinstance(inner, GraphModule):
            yield from ((inner, node) for node in inner.graph.nodes if operator_name(node) == _CALL_DELEGATE)


class Runner:
    """It has its own copy of the weights and buffers that the delegates do not hold, so the program does not change.

    `buffers` holds those that the program writes to, by name. Runners of one module share it.
    """

    def __init__(self, program: ExportedProgram, options: Mapping[str, Any], buffers: dict[str, Tensor]) -> None:
        if found := backends(program):
            require_tosa(found)
        self.delegates: list[Delegate] = []
        self.pytorch_operators: list[str] = []
        self._options = options
        self._module = self._rebuilt(program.graph_module)
        self._forward = self._module.forward  # calling a module costs microseconds

        signature, stored = program.graph_signature, {**program.constants, **program.state_dict}
        names = [spec.target or spec.arg.name for spec in signature.input_specs]
        # The new values of the buffers and inputs that the module writes to come before its results.
        written = [str(spec.target) for spec in signature.output_specs if spec.kind is not OutputKind.USER_OUTPUT]
        self._written = [names.index(name) for name in written]
        self._state = []
        for name, spec in zip(names, signature.input_specs, strict=True):
            if spec.kind is not InputKind.USER_INPUT:
                value = _own_copy(stored[name])
                self._state.append(buffers.setdefault(name, value) if name in written else value)

    def __call__(self, inputs: Sequence[Any]) -> Sequence[Any]:
        outputs: Sequence[Any] = self._forward(*self._state, *inputs)
        if not self._written:
            return outputs
        arguments = [*self._state, *inputs]
        outputs = [_own_copy(x) if any(x is argument for argument in arguments) else x for x in outputs]
        for place, value in zip(self._written, outputs, strict=False):
            arguments[place].copy_(value)
        return outputs[len(self._written) :]

    def model_inputs(self, inputs: Sequence[Any]) -> list[list[Array]]:
        """What each delegate of the outermost graph is given. No buffer changes."""
        interpreter = Interpreter(self._module, garbage_collect_values=False)
        interpreter.run(*map(_own_copy, self._state), *inputs)
        calls = [node for node in self._module.graph.nodes if node.op == "call_method"]
        arguments = [interpreter.fetch_args_kwargs_from_env(call)[0] for call in calls]
        return [delegate.arrays(tensors) for delegate, *tensors in arguments]

    def _rebuilt(self, module: GraphModule) -> GraphModule:
        """A copy of a graph, or of a branch or loop in it, that calls `Delegate`s."""
        graph = copy.deepcopy(module.graph)
        attributes = {node.target: attrgetter(node.target)(module) for node in graph.find_nodes(op="get_attr")}
        for node in list(graph.nodes):
            if operator_name(node) == _CALL_DELEGATE:
                name = node.args[0].target
                attributes[name] = self._replace_call(node, attributes[name])
                self.delegates.append(attributes[name])
        for node in graph.nodes:
            name = operator_name(node)
            if name and name not in _BOOKKEEPING and isinstance(node.meta.get("val"), Tensor | tuple | list):
                self.pytorch_operators.append(name)
        for name, inner in attributes.items():
            if isinstance(inner, GraphModule):
                attributes[name] = self._rebuilt(inner)
        return GraphModule(attributes, graph)

    def _replace_call(self, call: Any, lowered: Any) -> Delegate:
        """Make `call` one of `Delegate.run`, which takes over the quantization around it."""
        attribute, *arguments = call.args
        quantized, dequantized, absorbed = {}, {}, []
        for place, node in enumerate(arguments):
            if found := _quantization(node, _QUANTIZE):
                quantized[place], arguments[place] = found, node.args[0]
                absorbed.append(node)
        for item in call.users:
            found_in_users = {_quantization(user, _DEQUANTIZE) for user in item.users}
            if len(found_in_users) == 1 and (found := found_in_users.pop()):
                dequantized[item.args[1]] = found
                for user in list(item.users):
                    user.replace_all_uses_with(item)
                    absorbed.append(user)
        with call.graph.inserting_before(call):
            call.replace_all_uses_with(call.graph.call_method("run", (attribute, *arguments)))
        for node in dict.fromkeys([call, *absorbed]):
            if not node.users:
                call.graph.erase_node(node)
        return Delegate(lowered, quantized, dequantized, self._options)


def _quantization(node: Any, name: str) -> Quantization | None:
    """The parameters of a node, if it is that conversion between fp32 and integers, with constant parameters."""
    if operator_name(node) != name or any(isinstance(argument, Node) for argument in node.args[1:5]):
        return None
    source, *parameters = node.args[:5]
    floats = source if name == _QUANTIZE else node
    return Quantization(*parameters) if floats.meta["val"].dtype is torch.float32 else None


def _own_copy(value: Any) -> Any:
    return value.detach().clone() if isinstance(value, Tensor) else value
