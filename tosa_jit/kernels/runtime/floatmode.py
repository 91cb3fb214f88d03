"""Shields Python and numpy arithmetic from the floating-point mode of the calling thread.

A caller may have asked for subnormals to be flushed, as `torch.set_flush_denormal(True)` does, or for another
direction of rounding. Kernels need no shield: the scheduler sets the default mode around each run.
"""

import contextlib
import sys
from collections.abc import Iterator

_ENVIRONMENT_BYTES = 64  # at least the size of any system's fenv_t
# Variables, so that Python does not work the probes out when it compiles this file.
_LEAST_NORMAL, _ONE, _THREE_QUARTERS_ULP = sys.float_info.min, 1.0, 0.75 * sys.float_info.epsilon


def is_default_mode() -> bool:
    """Whether this thread keeps subnormals and rounds to nearest."""
    keeps_subnormals = _LEAST_NORMAL / 2 * 2 == _LEAST_NORMAL
    return keeps_subnormals and _ONE + _THREE_QUARTERS_ULP > _ONE and -_ONE - _THREE_QUARTERS_ULP < -_ONE


@contextlib.contextmanager
def default_float_mode() -> Iterator[None]:
    """Run a block, or a decorated function, in IEEE 754's default mode, and then restore the caller's."""
    if is_default_mode():
        yield
        return
    import ctypes

    library = ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None)
    saved = ctypes.create_string_buffer(_ENVIRONMENT_BYTES)
    library.fegetenv(saved)
    try:
        if sys.platform == "win32":
            library._fpreset()
        elif sys.platform == "darwin":
            library.fesetenv(ctypes.byref(ctypes.c_char.in_dll(library, "_FE_DFL_ENV")))
        else:
            library.fesetenv(ctypes.c_void_p(-1))  # FE_DFL_ENV
        yield
    finally:
        library.fesetenv(saved)
