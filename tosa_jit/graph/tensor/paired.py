"""Packs constant int8 weights for the tile that multiplies bytes in pairs. `kernels.pairing` explains it."""

from typing import NamedTuple

import numpy as np

from tosa_jit.dtypes import Array
from tosa_jit.graph.tensor.views import View, constant
from tosa_jit.kernels import abi
from tosa_jit.kernels.bodies import Driver
from tosa_jit.kernels.runtime.plan import parallel
from tosa_jit.kernels.runtime.pool import aligned


class Panels(NamedTuple):
    words: View
    ends: Array  # 0, and then the number of words up to the end of each panel
    windows: Array  # for each word, the number of the window of input that it reads


def pack(weights: Array, zero: int, vectors: int) -> Panels | None:
    """Pack int8[channels, runs, length] less a zero point. None if so many weights clash that i16 would be faster."""
    (channels, runs, length), weights = weights.shape, np.ascontiguousarray(weights)
    width = vectors * abi.PAIRED_LANES
    count, word_bytes = -(-channels // width), 4 * (width + abi.PAIRED_LANES)
    room = count * runs * -(-length // 4) * 9 // 8 + 1
    words, windows, ends = aligned(room * word_bytes), np.empty(room, np.int64), np.zeros(count + 1, np.int64)
    left, order = (np.empty((lanes, abi.PAIRED_WINDOW), np.int64) for lanes in (width, abi.PAIRED_LANES))
    args = abi.Pairing(weights, zero, channels, runs, length, vectors, left, order, room, words, windows, ends)
    parallel(Driver("tosa_jit.kernels.pairing", "pair"), args, 1, 1)
    used = int(ends[-1])
    return Panels(constant(words[: used * word_bytes], "i8"), ends, windows[:used]) if used else None
