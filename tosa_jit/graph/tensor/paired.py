"""Packs constant int8 weights for the tile that multiplies bytes in pairs. `bodies.Pairing` explains it."""

from typing import NamedTuple

import numpy as np

from tosa_jit.dtypes import Array
from tosa_jit.graph.tensor.views import View, constant
from tosa_jit.kernels.bodies import PAIRED_LANES, PAIRED_WINDOW, Pairing
from tosa_jit.kernels.isa import AVX2
from tosa_jit.kernels.runtime.plan import run_body
from tosa_jit.kernels.runtime.pool import aligned

_SAMPLED = 256
_MOST_GROWTH = 9 / 8  # in the number of words
_MOST_MEAN = 56  # size of a weight; evenly spread ones, at 64, need a sixth more words


class Panels(NamedTuple):
    words: View
    ends: Array  # 0, and then the number of words up to the end of each panel
    windows: Array  # for each word, the number of the window of input that it reads


def pack(weights: Array, zero: int, vectors: int) -> Panels | None:
    """Pack int8[channels, runs, length] less a zero point. None if so many weights clash that i16 would be faster."""
    sample = weights.flat[:: weights.size // _SAMPLED | 1].astype(np.int16)
    if np.abs(sample - zero).sum() > _MOST_MEAN * sample.size:
        return None
    (channels, runs, length), width = weights.shape, vectors * PAIRED_LANES
    count, word_bytes = -(-channels // width), 4 * (width + PAIRED_LANES)
    places = np.array([min(left + -left % 4, PAIRED_WINDOW) for left in range(length, 0, -PAIRED_WINDOW)] * runs)
    padded, whole = np.ascontiguousarray(weights), (count - 1) * width
    if channels % width or length % PAIRED_WINDOW:
        padded = np.full((count * width, runs, length + -length % PAIRED_WINDOW), zero, np.int8)
        padded[:whole, :, :length], padded[whole:][:channels, :, :length] = weights[:whole], weights[-width:]
    room = int(count * runs * -(-length // 4) * _MOST_GROWTH) + 1
    words, windows, ends = aligned(room * word_bytes), np.empty(room, np.int64), np.zeros(count + 1, np.int64)
    run_body(Pairing(vectors), [padded, count, len(places), places, room, words, windows, ends, zero], AVX2)
    used = int(ends[-1])
    return Panels(constant(words[: used * word_bytes], "i8"), ends, windows[:used]) if used <= room else None
