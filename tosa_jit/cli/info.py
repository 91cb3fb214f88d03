"""`tosa-jit info`."""

import argparse
import json
import math
from collections import Counter
from typing import TYPE_CHECKING, Any

from tosa_jit.cli import SUCCESS, printable
from tosa_jit.cli.arguments import add_json, add_model

if TYPE_CHECKING:
    from tosa_jit.ir import Node, Value

# For each operator that multiplies and accumulates: the axes of its second operand that one element of its output
# sums over. TRANSPOSE_CONV2D scatters, so its count is for one element of its input.
_TAPS = {
    "CONV2D": slice(1, None),
    "CONV3D": slice(1, None),
    "DEPTHWISE_CONV2D": slice(2),
    "MATMUL": slice(-2, -1),
    "TRANSPOSE_CONV2D": slice(3),
    "MATMUL_T": slice(-1, None),
    "MATMUL_T_BLOCK_SCALED": slice(-1, None),
    "CONV2D_BLOCK_SCALED": slice(1, None),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model(parser)
    add_json(parser)


def main(args: argparse.Namespace) -> int:
    from tosa_jit import api
    from tosa_jit.formats.packing import packed_size
    from tosa_jit.spec import OPERATORS

    graph = api.load(args.model, entry=args.entry)
    nodes = [node for node in graph.walk() if node.op in OPERATORS]
    not_tosa = dict(Counter(node.op for node in graph.walk() if node.op not in OPERATORS).most_common())
    counts = [count_macs(node) for node in nodes if node.op in _TAPS]
    macs = None if None in counts else sum(filter(None, counts))
    constants = [value for node in nodes if node.op == "CONST" for value in node.outputs]
    constant_bytes = sum(packed_size(value.dtype, value.size) for value in constants)
    operators = dict(Counter(node.op for node in nodes).most_common())
    tensors = {"inputs": graph.inputs, "outputs": graph.outputs, "variables": list(graph.variables.values())}
    if args.json:
        facts = {"file": graph.source, "version": str(graph.version)}
        sides = {side: [*map(_as_json, values)] for side, values in tensors.items()}
        totals = {"operators": operators, "not_tosa": not_tosa, "macs": macs, "constant_bytes": constant_bytes}
        print(json.dumps(facts | sides | totals))
        return SUCCESS
    lines = [f"{graph.source}: TOSA {graph.version}"]
    lines += [f"{side[:-1]:<10} {value.name}  {value.type}" for side, values in tensors.items() for value in values]
    lines.append(f"MACs       {'unknown until the shapes are' if macs is None else f'{macs:,}'}")
    lines += [f"constants  {constant_bytes:,} bytes", f"operators  {len(nodes):,}"]
    lines += [f"{count:>10,} {op}" for op, count in operators.items()]
    if not_tosa:
        lines.append(f"not TOSA   {sum(not_tosa.values()):,}")
        lines += [f"{count:>10,} {op}" for op, count in not_tosa.items()]
    print("\n".join(map(printable, lines)))
    return SUCCESS


def count_macs(node: "Node") -> int | None:
    """The multiply-accumulates of a convolution or MATMUL, or None if its shapes do not tell."""
    second = 2 if node.op.endswith("_BLOCK_SCALED") else 1
    if len(node.inputs) <= second or not node.outputs:
        return None
    each, weight = node.inputs[0] if node.op == "TRANSPOSE_CONV2D" else node.outputs[0], node.inputs[second]
    return each.size * math.prod(weight.shape[_TAPS[node.op]]) if each.is_static and weight.is_static else None


def _as_json(value: "Value") -> dict[str, Any]:
    shape = None if value.unranked else [None if size < 0 else size for size in value.shape]
    return {"name": value.name, "dtype": str(value.dtype), "shape": shape}
