"""Reduce a failing case to few operators and small tensors, in few runs of the executor under test."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import replace
from itertools import accumulate, pairwise

from tosa_jit.conformance.construct import Case, Seeded, Style, graph_case, operator_case
from tosa_jit.conformance.crop import Focus, croppable_sizes, cropped
from tosa_jit.conformance.parts import own_operators, part, right_values
from tosa_jit.errors import RuleError
from tosa_jit.graph.validate.node import row_of
from tosa_jit.ir import Node
from tosa_jit.spec import OPERATORS

Fails = Callable[[Case], bool]
_LOOKALIKES = [size for size in (2, 8, 32, 128) for _ in range(4)]  # the most elements of each
_PIECES = (4, 8, 16)  # into how many runs of operators a graph is divided, to try it without each
_SEAM_GROWTH = (0, 1, 4)  # steps along the tensors by which the operators around a cut are widened, try by try
_LEEWAY = 0.25  # the share of a piece by which a cut may move
_CROPPING_RUNS = 12
_STRIDES = 4  # how many sizes in a row are tried for one that suits a window's stride


def weight(case: Case) -> tuple[int, int]:
    """What shrinking lessens: the number of operators, then of elements."""
    values = [*case.graph.inputs, *(value for node in case.graph.walk() for value in node.outputs)]
    return len(case.operators), sum(value.size for value in values)


def shrink(case: Case, fails: Fails) -> Case:
    """A case no larger than `case` for which `fails` still holds. It may have other data and attributes."""
    case = fewer_operators(case, fails)
    for smaller in _lookalikes(case):
        if weight(smaller)[1] < weight(case)[1] and fails(smaller):
            case = min(case, fewer_operators(smaller, fails), key=weight)
            break
    return smaller_tensors(case, fails)


def fewer_operators(case: Case, fails: Fails) -> Case:
    """A part of `case` for which `fails` still holds."""
    tried: set[Hashable] = set()
    while smaller := next(filter(fails, _parts(case, tried)), None):
        case = smaller
    return case


def _parts(case: Case, tried: set[Hashable]) -> Iterator[Case]:
    """Parts that have not been tried, and then the insides of loops and branches."""
    nodes = own_operators(case.graph)
    for chosen in _subsets(nodes):
        key = tuple(tuple(node.outputs) for node in chosen)  # a part has copies of the nodes, but the same results
        if 0 < len(chosen) < len(nodes) and key not in tried:
            tried.add(key)
            yield from _if_defined(part(case, chosen))
    for node in nodes:
        for inner in node.subgraphs:
            operands = node.inputs[len(node.inputs) - len(inner.inputs) :]
            arrays = right_values(case, operands)
            inside = Case(replace(inner, variables=case.graph.variables), [arrays[value] for value in operands])
            yield from _if_defined(part(inside, own_operators(inner)), is_in_doubt=True)


def _if_defined(case: Case, is_in_doubt: bool = False) -> Iterator[Case]:
    """A part computes what the whole did, unless it reads variables or is of a branch that was not taken."""
    try:
        if is_in_doubt or case.graph.variables:
            right_values(case, case.graph.outputs)
    except RuleError:
        return
    if case.graph.outputs:
        yield case


def _subsets(nodes: list[Node]) -> Iterator[list[Node]]:
    """The likeliest first: a fault is in one half, or else in operators that the cut between the halves has parted."""
    _, cut, _ = _cuts(nodes, 2)
    first, second = nodes[:cut], nodes[cut:]
    yield first
    yield second
    seam = _neighbours(first, second) | _neighbours(second, first)
    for steps in _SEAM_GROWTH:
        for _ in range(steps):
            seam |= _neighbours(nodes, list(seam))
        if len(seam) <= 0.75 * len(nodes):
            yield [node for node in nodes if node in seam]
    for pieces in _PIECES:
        for start, stop in pairwise(_cuts(nodes, pieces)):
            yield nodes[:start] + nodes[stop:]


def _cuts(nodes: list[Node], pieces: int) -> list[int]:
    """The ends of nearly equal pieces. Each cut moves a little, to where the fewest bits cross it.

    That is between layers, where backends do not fuse and the types are ones that they take as inputs.
    """
    last_use = {value: index for index, node in enumerate(nodes) for value in node.inputs}
    change = [0] * (len(nodes) + 1)
    for index, node in enumerate(nodes):
        for value in node.outputs:
            change[index + 1] += value.size * value.dtype.bits
            change[last_use.get(value, index) + 1] -= value.size * value.dtype.bits
    crossing, leeway = list(accumulate(change)), int(len(nodes) / pieces * _LEEWAY)

    def narrowest(even: int) -> int:
        return min(range(even - leeway, even + leeway + 1), key=lambda cut: (crossing[cut], abs(cut - even)))

    return [0, *(narrowest(len(nodes) * index // pieces) for index in range(1, pieces)), len(nodes)]


def _neighbours(nodes: list[Node], others: list[Node]) -> set[Node]:
    """Those of `nodes` that give a tensor to one of the `others`, or take one."""
    read = {value for node in others for value in node.inputs}
    written = {value for node in others for value in node.outputs}
    return {node for node in nodes if not (read.isdisjoint(node.outputs) and written.isdisjoint(node.inputs))}


def smaller_tensors(case: Case, fails: Fails, focus: Callable[[], Focus | None] = lambda: None) -> Case:
    """`case` with its axes cropped while `fails` holds. `focus` gives a wrong element of the last case that failed.

    Each size is first cut to the least that is valid. If that passes, the powers of two above it are bisected.
    """
    runs = 0
    for size in croppable_sizes(case):
        whole, centre = case, focus()
        crops = _crops(whole, size, centre)
        passing, failing, index = -1, len(crops), 0
        while passing + 1 < failing and runs < _CROPPING_RUNS:
            runs += 1
            if fails(crops[index]):
                case, failing = crops[index], index
            else:
                passing = index
            index = (passing + failing + 1) // 2
    return case


def _crops(case: Case, size: int, focus: Focus | None) -> list[Case]:
    """Valid crops of the axes of one size, from the smallest up, each about twice the last."""
    crops = []
    for least in (1 << power for power in range((size - 1).bit_length())):
        sizes = range(least, min(least + _STRIDES, 2 * least, size))
        crop = next(filter(None, (cropped(case, size, new, focus) for new in sizes)), None)
        if crop and weight(crop) < weight(case):
            crops.append(crop)
    return crops


def _lookalikes(case: Case) -> Iterator[Case]:
    """Small cases of the same operators and types."""
    nodes = case.operators
    for attempt, size in enumerate(_LOOKALIKES if nodes and case.graph.inputs else ()):
        choices, style = Seeded(attempt), Style(max_elements=size)
        operator = OPERATORS[nodes[0].op]
        if len(nodes) == 1 and (row := row_of(nodes[0], operator)):
            yield operator_case(choices, operator, row, style).materialised()
        else:
            yield graph_case(choices, style, 3, {node.op for node in nodes}, [case.graph.inputs[0].dtype])
