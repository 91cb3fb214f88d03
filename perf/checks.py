"""What is wrong with an engine's outputs, or None."""

from collections.abc import Sequence

import numpy as np

from perf.engines import Array


def unequal(found: Sequence[Array], expected: Sequence[Array], tolerance: float = 1e-4) -> str | None:
    """Integers must be equal, and floats within `tolerance` of the largest expected value."""
    if (shapes := [x.shape for x in found]) != [x.shape for x in expected]:
        return f"the shapes are {shapes}, not {[x.shape for x in expected]}"
    for actual, wanted in zip(found, expected, strict=True):
        if wanted.dtype.kind in "biu":
            if wrong := np.count_nonzero(actual != wanted):
                return f"{wrong} of {wanted.size} elements differ"
        elif actual.tobytes() != wanted.tobytes():
            exact = wanted.astype(np.float64)
            error, limit = np.abs(actual.astype(np.float64) - exact).max(), tolerance * np.abs(exact).max()
            if not error <= limit:
                return f"the error is {error:.3g}, above {limit:.3g}"
    return None


def correlation(a: Array, b: Array) -> float:
    return float(np.corrcoef(a.ravel(), b.ravel())[0, 1])


def unlike(found: Sequence[Array], expected: Sequence[Array], least: float) -> str | None:
    """For quantized twins, which round in their own way: the correlation must be at least `least`."""
    if (sizes := [x.size for x in found]) != [x.size for x in expected]:
        return f"the sizes are {sizes}, not {[x.size for x in expected]}"
    for actual, wanted in zip(found, expected, strict=True):
        if actual.dtype == np.uint8 and wanted.dtype == np.int8:
            wanted = wanted.view(np.uint8)
        if not (found_correlation := correlation(actual, wanted)) >= least:
            return f"the correlation is {found_correlation:.3f}, below {least:.3f}"
    return None
