"""The verdict on a backend's outputs for one graph. Lazy tests, stored tests, case files and fuzzing all get it here.

An output is first held to its reference. Where that fails, the specification may still allow it in two ways: the
backend flushes subnormal inputs, or the graph has several operators and each has used the error that it is allowed.
"""

import copy
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from tosa_jit.blocks import join_ports, parts, ports, scale_name
from tosa_jit.conformance import accuracy, divergence
from tosa_jit.conformance.target import working_nodes
from tosa_jit.conformance.verifier import Failure, Reference, Rule, verify
from tosa_jit.dtypes import Array, DType
from tosa_jit.errors import RuleError
from tosa_jit.formats.npy import restore
from tosa_jit.ir import Graph, Value
from tosa_jit.spec.number_formats import narrow


class Judge:
    """`read_inputs` gives an array for each input of the graph. It is called only if the verdict needs them."""

    def __init__(self, graph: Graph, read_inputs: Callable[[], Sequence[Array]], test_set: int | None = None) -> None:
        self.graph, self._read_inputs, self._test_set = graph, read_inputs, test_set

    @functools.cached_property
    def _inputs(self) -> Sequence[Array]:
        return self._read_inputs()

    @functools.cached_property
    def references(self) -> dict[str, Reference]:
        """The oracle's reference for each output."""
        return accuracy.graph_references(self.graph, self._inputs, self._test_set)

    def rule(self, name: str) -> Rule:
        """The rule for an output. The oracle cannot run CUSTOM, so a graph that has one must give its stored result."""
        if all(node.op != "CUSTOM" for node in self.graph.walk()):
            return self.references[name].rule
        types = {value.name: value.dtype for value in ports(self.graph.outputs)}
        return {"mode": "EXACT", "data_type": types[name].name}

    def failure(self, name: str, outputs: Mapping[str, Array]) -> Failure | None:
        """Why the output `name` is wrong by the oracle's reference, if it is."""
        reference = self.references[name]
        failure = verify_output(name, outputs, reference)
        if failure and not self.excuses(name, outputs, reference):
            return failure
        return self.table_failure(name, outputs[name], reference)

    def excuses(self, name: str, outputs: Mapping[str, Array], reference: Reference) -> bool:
        """Whether the specification allows an output that fails `reference`, which may be a stored one."""
        dtype = DType[reference.rule["data_type"]]
        if (outputs[name].dtype, outputs[name].shape) != (dtype.numpy, reference.value.shape):
            return False
        if any(not verify_output(name, outputs, flushed) for flushed in self._flushed(name, reference)):
            return True
        if not self._rounds_in_steps() or _without_shape(reference) != _without_shape(self.references[name]):
            return False
        # A stored result that the specification does not allow is the user's own demand, and stands.
        stored, derived = (narrow(found.value, dtype) for found in (reference, self.references[name]))
        if stored.tobytes() != derived.tobytes() and not self._follows_in_steps(name, {name: stored}):
            return False
        return self._follows_in_steps(name, outputs)

    def table_failure(self, name: str, actual: Array, reference: Reference) -> Failure | None:
        """Hold an operator that reads an input or a constant to its table of results for zeros and infinities."""
        for node in filter(accuracy.has_table, self.graph.nodes):
            operand = node.inputs[0]
            if node.outputs[0].name == name and (operand.data is not None or operand in self.graph.inputs):
                data = self._inputs[self.graph.inputs.index(operand)] if operand.data is None else operand.data
                return accuracy.table_failure(np.asarray(data), actual, reference.value)
        return None

    def _flushed(self, name: str, reference: Reference) -> Iterator[Reference]:
        """The reference as it is for each kind of flushing backend. Elements that flushing leaves alone stay."""
        for found in self._references_when_flushing:
            plain, flushed = self.references[name].value, found[name]
            if plain.shape == reference.value.shape:
                is_same = (plain == flushed.value) | ((plain != plain) & (flushed.value != flushed.value))
                value = np.where(is_same, reference.value.astype(plain.dtype), flushed.value)
                bound = reference.bound if flushed.bound is None else flushed.bound
                yield Reference(reference.rule, value, bound, flushed.scale)

    @functools.cached_property
    def _references_when_flushing(self) -> list[dict[str, Reference]]:
        graph, found = copy.deepcopy(self.graph), []
        values = [*graph.variables.values(), *(value for node in graph.walk() for value in node.outputs)]
        constants = [value for value in values if value.data is not None]
        for arrays in accuracy.flushings([*self._inputs, *(np.asarray(value.data) for value in constants)]):
            inputs = arrays[: len(self._inputs)]
            for value, array in zip(constants, arrays[len(inputs) :], strict=True):
                value.data = array
            try:
                found.append(accuracy.graph_references(graph, inputs, self._test_set))
            except RuleError:
                continue  # flushing leaves the result undefined, which is no excuse
        return found

    def _rounds_in_steps(self) -> bool:
        nodes = [node for node in working_nodes(self.graph.walk()) if node.op not in ("RESHAPE", "IDENTITY")]
        return len(nodes) > 1 and any(map(accuracy.may_round, nodes))

    def _follows_in_steps(self, name: str, outputs: Mapping[str, Array]) -> bool:
        """Whether the output follows from the inputs and earlier outputs, with each operator within its own bound."""

        def dumped(value: Value) -> Array | None:
            if value not in self.graph.outputs or any(part.name not in outputs for part in parts(value)):
                return None
            arrays = {part: restore(outputs[part.name], part.dtype) for part in parts(value)}
            return join_ports(list(arrays.values()), [value])[0] if all(map(_fits, arrays.values(), arrays)) else None

        for verdict in divergence.judge(self.graph, self._inputs, dumped):
            is_scale = verdict.value.dtype.is_block_scaled and name == scale_name(verdict.value.name)
            if name == verdict.value.name or is_scale:
                return verdict.is_right
        return False


def verify_output(name: str, outputs: Mapping[str, Array], reference: Reference) -> Failure | None:
    """Hold one output to its reference alone. Values of blocks are judged under their scales, if those are there."""
    return verify(outputs[name], reference, outputs.get(reference.rule.get("scale_tensor_name", "")))


def _without_shape(reference: Reference) -> dict[str, object]:
    return reference.rule | {"shape": None}


def _fits(array: Array, value: Value) -> bool:
    return array.dtype == value.dtype.numpy and (array.shape == value.shape or not value.is_static)
