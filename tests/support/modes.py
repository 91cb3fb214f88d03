"""What a caller may leave behind: another floating-point mode, and bools whose bytes are not 0 or 1."""

import contextlib
import ctypes
import platform
import sys

import numpy as np
import pytest

# For glibc's fenv_t: which 32-bit word is the control register, and its bits for flushing and for rounding up.
_CONTROL = {"x86_64": (7, 0x8040, 0x4000), "aarch64": (0, 1 << 24, 1 << 22)}
_CAN_SET = sys.platform == "win32" or (sys.platform == "linux" and platform.machine() in _CONTROL)
needs_modes = pytest.mark.skipif(not _CAN_SET, reason="needs Windows, or Linux on x86-64 or Arm")


@contextlib.contextmanager
def flushing(round_up=False):
    """Set FTZ and DAZ on this thread, as `torch.set_flush_denormal(True)` does, and see that they stay set."""
    if not _CAN_SET:
        yield
        return
    with (_on_windows if sys.platform == "win32" else _on_linux)(round_up) as is_set:
        assert np.float32(1e-38) * np.float32(0.5) == 0
        yield
        assert is_set(), "the caller's mode was changed"


@contextlib.contextmanager
def _on_linux(round_up):
    library, (word, flush, upward) = ctypes.CDLL(None), _CONTROL[platform.machine()]
    saved, mode, bits = (ctypes.c_uint32 * 16)(), (ctypes.c_uint32 * 16)(), flush | upward * round_up
    library.fegetenv(saved)
    mode[:] = saved
    mode[word] |= bits
    library.fesetenv(mode)

    def is_set():
        library.fegetenv(mode)
        return mode[word] & bits == bits

    try:
        yield is_set
    finally:
        library.fesetenv(saved)


@contextlib.contextmanager
def _on_windows(round_up):
    control = ctypes.CDLL("ucrtbase")._controlfp
    fields, bits = 0x3000300, 0x1000000 | 0x200 * round_up  # _MCW_DN and _MCW_RC; _DN_FLUSH and _RC_UP
    saved = control(0, 0)
    control(bits, fields)
    try:
        yield lambda: control(0, 0) & fields == bits
    finally:
        control(saved, fields)


def wide_true(array):
    """The same array with 255 for true, as Pillow gives."""
    is_bool = isinstance(array, np.ndarray) and array.dtype == bool
    return np.asarray(array.astype(np.uint8) * np.uint8(255)).view(bool) if is_bool else array


@contextlib.contextmanager
def wide_true_constants(graph):
    values = [*graph.variables.values(), *(value for node in graph.walk() for value in node.outputs)]
    before = {value: value.data for value in values}
    for value, data in before.items():
        value.data = wide_true(data)
    try:
        yield
    finally:
        for value, data in before.items():
            value.data = data
