"""Each TOSA operator as a function on arrays, with the names and defaults of `Builder`.

>>> from tosa_jit import ops
>>> ops.clamp(ops.add([1.0, 5.0], [2.0, 3.0]), min_val=0, max_val=6)
array([3., 6.], dtype=float32)
"""

from tosa_jit.ops import functions
from tosa_jit.ops.functions import *  # noqa: F403

__all__ = []
__all__ += functions.__all__
