"""Decides whether a float convolution uses Winograd's method. That changes its bits, so no CPU has a say."""

import numpy as np

from tosa_jit.dtypes import Array
from tosa_jit.graph.lower.evaluation import Evaluator
from tosa_jit.graph.plan.expr import apply
from tosa_jit.graph.plan.records import Factor
from tosa_jit.graph.plan.views import View
from tosa_jit.graph.plan.windows import Slides, best_winograd_size

_SIZE = 2  # the outputs of any larger patch read inputs outside their windows
_RATES = 24, 24  # multiplications a cycle, of a typical core
_LEAST_NORMAL, _ROUNDING = 2.0**-126, 2.0**-24
_TRANSFORM_ROUNDINGS = 10


def winograd_size(evaluator: Evaluator, image: View, slides: Slides, weights: Factor) -> int:
    """The size of the patch, or 0 for the direct sum."""
    shape, overhang = weights.view.shape, slides.overhang(image)
    if (
        overhang > 1
        or not weights.view.buffer.is_fixed
        or not best_winograd_size(image, slides, shape[1], (_SIZE,), 4, _RATES)
    ):
        return 0
    numbers = weights.numbers("f32")
    magnitudes = numbers.like(_LEAST_NORMAL).max(apply("abs", numbers)).to("f64")
    taps = evaluator.values(magnitudes, shape, summed_axis=5)
    return _SIZE if taps is not None and _meets_bound(taps.reshape(-1, 3, 3), shape[5], overhang > 0) else 0


def _meets_bound(taps: Array, inputs: int, is_padded: bool) -> bool:
    """Whether every output meets the dot-product bound on any data. docs/numerics.md has the argument.

    `taps` has the summed magnitudes of each output channel's weights, for each tap.
    """
    if not np.isfinite(taps).all():
        return False
    rows, columns = taps[:, :, 0] + taps[:, :, 1] + taps[:, :, 2], taps[:, 0] + taps[:, 1] + taps[:, 2]
    total = (rows[:, 0] + rows[:, 1] + rows[:, 2])[:, None, None]
    sides, corners = rows[:, ::2, None] + columns[:, None, ::2], taps[:, ::2, ::2]
    terms = (2 * total + 2 * sides + 4 * corners).max((1, 2))
    inside = (total - sides + corners if is_padded else total).min((1, 2))
    roundings = inputs + _TRANSFORM_ROUNDINGS
    return bool((roundings * terms <= 18 * inputs * inside * (1 - roundings * _ROUNDING)).all())
