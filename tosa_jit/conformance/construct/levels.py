"""Valid cases that reach a limit of level 8K, or exceed it by the least amount."""

from dataclasses import replace
from typing import Any

from tosa_jit.conformance.construct.steps import FAMILIES, leading
from tosa_jit.conformance.construct.style import Style
from tosa_jit.kernels.integers import ceil_power_of_two
from tosa_jit.spec import LEVELS, Limit, Operator
from tosa_jit.spec.declare import ANY_RANK
from tosa_jit.spec.view import changed

_8K = LEVELS["8k"]
_TINY = Style(ranks=(1,), sizes=(1, 2))


def _window(operator: Operator, limit: Limit, size: int) -> Style:
    """An image of one row, or one longer where the limit needs it, and otherwise the plainest window."""
    axes = operator.inputs[0].min_rank - 2
    ones = (1,) * axes
    fixed: dict[str, Any] = {"kernel": ones, "stride": ones, "dilation": ones, "pad": (0,) * 2 * axes, "channels": 2}
    axis = axes - 1 - ("KH" in limit.subject) - 2 * ("KD" in limit.subject)
    length = 1
    if limit.subject == "stride":
        fixed["stride"] = changed(ones, axis, size)
        length = 2 if operator.family == "transpose_convolution" else size + 1
    elif limit.subject == "pad" and operator.family != "pool":
        fixed["pad"] = (*fixed["pad"][1:], size)
    else:
        fixed["kernel"] = changed(ones, axis, size)
        length = 1 if operator.family == "transpose_convolution" else size
    return replace(_TINY, shape=(1, *changed(ones, axis, length), 2), fixed=fixed)


def _reaching(operator: Operator, limit: Limit, size: int) -> Style:
    match operator.family:
        case "fourier":
            side = ceil_power_of_two(size)
            shape = (1, side, 1) if limit.subject == "H" else (1, 1, side)
            return replace(_TINY, shape=shape, fixed={"local_bound": False})
        case "resize":
            scale = (size, 1, 1, 1) if "_y_" in limit.subject else (1, 1, size, 1)
            return replace(_TINY, shape=(1, 2, 2, 1), fixed={"scale": scale, "border": (0, 0)})
        case "pool" | "convolution" | "transpose_convolution":
            return _window(operator, limit, size)
    return replace(_TINY, fixed={"count": size - (operator.family == "while_loop"), "depth": 1})


def level_styles(operator: Operator, beyond: bool) -> dict[str, Style]:
    """A style for each limit that the operator can meet alone, by a name for that limit."""
    found = {}
    if operator.family in FAMILIES and leading(operator).max_rank == ANY_RANK:
        found["rank"] = replace(_TINY, ranks=(_8K.MAX_RANK + beyond,))
    if operator.family in ("cond_if", "while_loop"):
        found["nesting"] = replace(_TINY, fixed={"count": 1, "depth": _8K.MAX_NESTING + beyond})
    for limit in operator.limits:
        if _can_be_met_alone(operator, limit):
            found[_name_of(limit)] = _reaching(operator, limit, getattr(_8K, limit.limit) + beyond)
    return found


def _can_be_met_alone(operator: Operator, limit: Limit) -> bool:
    """A pooling's padding is below its kernel. A constructed list of outputs or of shapes has another limit too."""
    is_tied = (limit.subject, operator.family) in (("pad", "pool"), ("input", "shape"))
    return not is_tied and not limit.subject.startswith("output")


def _name_of(limit: Limit) -> str:
    """`scale_y_n` for `scale_y_n/scale_y_d`, `kh` for `dilation_y * KH`, and `length` for `length(input)`."""
    return limit.subject.split("/")[0].split(" * ")[-1].split("(")[0].lower()
