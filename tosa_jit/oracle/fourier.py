"""FFT2D and RFFT2D: numpy's for finite data, else the pseudocode's direct sums, which say where NaNs end up."""

import numpy as np

from tosa_jit.dtypes import Array, Shape
from tosa_jit.ir import Node
from tosa_jit.oracle.registry import defines


def angles(shape: Shape) -> Array:
    """The angle for each `[ay, ax]`."""
    _, height, width = shape
    return np.asarray(2 * np.pi * (np.arange(height)[:, None] / height + np.arange(width) / width))


def weighted_sums(x: Array, weights: Array) -> Array:
    """`output[n, oy, ox]` is the sum of `x[n, iy, ix] * weights[iy * oy % H, ix * ox % W]`."""
    height, width = weights.shape
    if (x == x.flat[0]).all():  # as for a global bound
        return np.broadcast_to(_sums_of_constant(x.flat[0] * weights), x.shape).copy()
    if height > width:  # the tables below have H * H entries
        return weighted_sums(x.swapaxes(1, 2), weights.T).swapaxes(1, 2)
    iy, ix = np.arange(height), np.arange(width)
    ay = np.outer(iy, iy) % height
    output, columns = np.empty(x.shape), weights.T.copy()
    for ox in range(width):
        row_sums = x @ columns.take(ix * ox & (width - 1), axis=0)  # [n, iy, ay]; the width is a power of two
        output[:, :, ox] = row_sums[:, iy, ay].sum(-1)
    return output


def _sums_of_constant(terms: Array) -> Array:
    """As `i` runs over an axis of length `n`, `i * o % n` visits each multiple of `gcd(o, n)` that many times."""
    (ys, y_of), (xs, x_of) = (np.unique(np.gcd(np.arange(n), n), return_inverse=True) for n in terms.shape)
    sums = np.array([[y * x * terms[::y, ::x].sum() for x in xs] for y in ys])
    return np.asarray(sums[np.ix_(y_of, x_of)])


def _sums_of_nonzero_terms(x: Array, weights: Array) -> Array:
    """`weighted_sums`, but an infinity or NaN whose weight is zero is skipped."""
    output = weighted_sums(np.where(np.isfinite(x), x, 0), weights)
    for special, found in ((np.inf, x == np.inf), (-np.inf, x == -np.inf), (np.nan, np.isnan(x))):
        for sign in (1, -1) if found.any() else ():
            output[weighted_sums(found * 1.0, (weights * sign > 0) * 1.0) > 0] += sign * special
    return output


def real_sines(shape: Shape) -> Array:
    """RFFT2D's sines: exactly zero where both angles are multiples of pi."""
    _, height, width = shape
    on_axis = (2 * np.arange(height)[:, None] % height == 0) & (2 * np.arange(width) % width == 0)
    return np.where(on_axis, 0, np.sin(angles(shape)))


@defines("FFT2D")
def fft(node: Node, real: Array, imag: Array) -> tuple[Array, Array]:
    if np.isfinite(real).all() and np.isfinite(imag).all():
        z = np.fft.ifft2(real + 1j * imag, norm="forward") if node.attrs["inverse"] else np.fft.fft2(real + 1j * imag)
        return z.real, z.imag
    angle = angles(real.shape) * (-1 if node.attrs["inverse"] else 1)
    cos, sin = np.cos(angle), np.sin(angle)
    return weighted_sums(real, cos) + weighted_sums(imag, sin), weighted_sums(imag, cos) - weighted_sums(real, sin)


@defines("RFFT2D")
def rfft(node: Node, x: Array) -> tuple[Array, Array]:
    if np.isfinite(x).all():
        z = np.fft.rfft2(x)
        return z.real, z.imag
    kept = x.shape[2] // 2 + 1
    real, imag = weighted_sums(x, np.cos(angles(x.shape))), _sums_of_nonzero_terms(x, -real_sines(x.shape))
    return real[..., :kept], imag[..., :kept]
