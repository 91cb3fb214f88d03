"""What `diff`, `reduce` and `extract` share: a network with its inputs, tolerances, and the names in reports."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from tosa_jit.cli.arguments import not_negative
from tosa_jit.cli.wording import counted

if TYPE_CHECKING:
    from tosa_jit.conformance.construct import Case
    from tosa_jit.conformance.divergence import Verdict
    from tosa_jit.dtypes import Array
    from tosa_jit.ir import Graph

_OUTLINED = 12  # operators


def add_test_folder(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="DIR", help="the test folder to write")


def add_tolerance(parser: argparse.ArgumentParser) -> None:
    absolute = "accept this much more error in each element than the specification permits"
    parser.add_argument("--atol", type=not_negative, default=0.0, metavar="X", help=absolute)
    parser.add_argument("--rtol", type=not_negative, default=0.0, metavar="X", help="and this share of its magnitude")


def load_case(args: argparse.Namespace) -> tuple["Graph", list["Array"]]:
    """The checked graph, made static, and an array for each of its inputs."""
    from tosa_jit import api
    from tosa_jit.blocks import join_ports, ports
    from tosa_jit.cli.inputs import citing, gather_inputs
    from tosa_jit.dtypes import plain_bools
    from tosa_jit.graph.capacity import require_tensors
    from tosa_jit.graph.infer import is_static, specialise
    from tosa_jit.graph.inputs import conform, in_order, read_as_unsigned
    from tosa_jit.graph.validate import check

    graph = api.load(args.model, entry=args.entry)
    named, origins = gather_inputs(graph, args.inputs, args.seed)
    with citing(graph.source, origins):
        check(graph)
        given = in_order(named, ports(graph.inputs))
        graph = graph if is_static(graph) else specialise(graph, given)
        require_tensors(graph, precise=True)
        unsigned = read_as_unsigned(graph)
        pairs = zip(given, ports(graph.inputs), strict=True)
        inputs = [conform(x, value, f"input '{value.name}'", unsigned=value in unsigned) for x, value in pairs]
    return graph, join_ports(list(map(plain_bools, inputs)), graph.inputs)


def subject(verdict: "Verdict") -> str:
    """The operator of a judged tensor. A result other than its first is named too."""
    node, name = verdict.node, verdict.value.name
    if node is None:
        return f"input '{name}'"
    return str(node) if verdict.value is node.outputs[0] else f"{node}, result '{name}'"


def size_of(case: "Case") -> str:
    from tosa_jit.conformance.shrink import weight

    operators, elements = weight(case)
    return f"{counted(operators, 'operator')}, {elements:,} elements"


def outline(case: "Case") -> list[str]:
    """A line for each input and output, and for the first few operators."""
    nodes = case.operators
    return [
        *(f"  input '{value.name}' {value.type}" for value in case.graph.inputs),
        *(f"  {node}" for node in nodes[:_OUTLINED]),
        *([f"  and {len(nodes) - _OUTLINED} more operators"] if nodes[_OUTLINED:] else []),
        *(f"  output '{value.name}' {value.type}" for value in case.graph.outputs),
    ]
