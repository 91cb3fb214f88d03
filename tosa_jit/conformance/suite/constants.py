"""Turns the inputs that stand for a lazy test's constants back into constants."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tosa_jit.blocks import join_ports, parts
from tosa_jit.errors import FormatError
from tosa_jit.ir import Graph, Node

STAND_IN = ".data"  # ends the name of the input that stands for a constant that is itself an output


def demote(graph: Graph, arrays: Mapping[str, Any]) -> None:
    """Replace each input that `arrays` names with a constant of that data, in place."""
    for value in [value for value in graph.inputs if value.name in arrays]:
        graph.inputs.remove(value)
        found = {part: np.asarray(arrays.get(part.name)) for part in parts(value)}
        if any((array.shape, array.dtype) != (part.shape, part.dtype.numpy) for part, array in found.items()):
            raise FormatError(f"{graph.source}: the description of '{value.name}' does not fit its type, {value.type}")
        (array,) = join_ports(list(found.values()), [value])
        if value.name.endswith(STAND_IN) and len(graph.nodes) == 1:
            (value,) = graph.nodes.pop().outputs
        value.data = array
        graph.nodes.insert(0, Node("CONST", [], [value]))
