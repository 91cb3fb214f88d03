"""Nested arguments and results, to and from flat lists. PyTorch's pytrees do this too, but slowly for a KV cache."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any


def flattener(spec: Any) -> Callable[[Any], list[Any]]:
    """A function that lists the leaves of a structure, and raises ValueError if it is not that of the tree spec."""
    if spec.is_leaf():
        return lambda leaf: [leaf]
    kind, parts = spec.type, [flattener(child) for child in spec.children()]
    holds_only_leaves = all(child.is_leaf() for child in spec.children())

    def flatten(tree: Any) -> list[Any]:
        if kind not in (list, tuple) or type(tree) not in (list, tuple) or len(tree) != len(parts):
            return list(spec.flatten_up_to(tree))
        if holds_only_leaves:
            return list(tree)
        return [leaf for part, item in zip(parts, tree, strict=False) for leaf in part(item)]

    return flatten


def unflattener(spec: Any) -> Callable[[Iterator[Any]], Any]:
    """A function that makes the structure of the tree spec from the next leaves."""
    if spec.is_leaf():
        return next
    kind, count = spec.type, spec.num_leaves
    if kind not in (list, tuple):
        return lambda leaves: spec.unflatten(list(islice(leaves, count)))
    if all(child.is_leaf() for child in spec.children()):
        return lambda leaves: kind(islice(leaves, count))
    parts = [unflattener(child) for child in spec.children()]
    return lambda leaves: kind([part(leaves) for part in parts])
