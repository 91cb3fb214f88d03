"""AVG_POOL2D and MAX_POOL2D: the sum or the maximum of each channel's window, taken row by row from the left.

Pooling is a depthwise window with no weights, so its loop nest is `depthwise.DEPTHWISE` and its register tile
`depthwise.DepthwiseTile`. The tile combines padding like any other input, so padding holds a value that changes
nothing. An average is a sum whose epilogue divides.
"""

import math

from tosa_jit.kernels.lanes import LIMITS, Lane


def neutral_value(combine: str, lane: Lane) -> float:
    """What a window starts from, and what its padding holds. `combine` is "add" or a primitive for the maximum."""
    if combine == "max":
        return LIMITS[lane][0]
    return {"add": 0, "max_ignore": math.nan, "max_propagate": -math.inf}[combine]
