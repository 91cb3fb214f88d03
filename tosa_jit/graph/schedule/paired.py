"""Packs constant int8 weights for the tile that multiplies bytes in pairs. `matmul.Pairing` explains it."""

from typing import NamedTuple

import numpy as np

from tosa_jit.dtypes import Array
from tosa_jit.graph.plan.views import Buffer, Storage, View, dense
from tosa_jit.kernels.integers import ceil_div, round_up
from tosa_jit.kernels.matmul import PAIRED_LANES, PAIRED_WINDOW, Pairing, PairingArgs
from tosa_jit.kernels.runtime import store
from tosa_jit.kernels.runtime.memory import aligned
from tosa_jit.kernels.runtime.routine import repeated, single_step
from tosa_jit.kernels.targets import Target

_SAMPLED = 256
_MOST_GROWTH = 9 / 8  # in the number of words
_MOST_MEAN = 56  # size of a weight; evenly spread ones, at 64, need a sixth more words


class Panels(NamedTuple):
    words: View
    word_bytes: int
    ends: Array  # 0, and then the number of words up to the end of each panel
    windows: Array  # for each word, the number of the window of input that it reads


def pack(weights: Array, zero: int, vectors: int, target: Target) -> Panels | None:
    """Pack int8[channels, runs, length] less a zero point. None if so many weights clash that i16 would be faster.

    The step needs to know how long each panel is, so this cannot wait for the setup.
    """
    sample = weights.flat[:: weights.size // _SAMPLED | 1].astype(np.int16)
    if np.abs(sample - zero).sum() > _MOST_MEAN * sample.size:
        return None
    weights, width = np.ascontiguousarray(weights), vectors * PAIRED_LANES
    key = store.digest(repr(("paired", weights.shape, zero, vectors)).encode(), weights)
    if (packed := store.find(key)) is None:
        if (packed := _pair(weights, zero, vectors, target)) is None:
            return None
        packed = store.keep(key, packed)
    word_bytes, ends = _word_bytes(vectors), packed.view(np.int64)[-1 - ceil_div(len(weights), width) :].copy()
    used = int(ends[-1])
    words = dense(Buffer(packed.size, Storage.CONSTANT, data=packed, key=key), "i8", (used * word_bytes,))
    return Panels(words, word_bytes, ends, packed[words.size :].view(np.int64)[:used])


def _word_bytes(vectors: int) -> int:
    return 4 * PAIRED_LANES * (1 + vectors)


def _pair(weights: Array, zero: int, vectors: int, target: Target) -> Array | None:
    """The bytes of the words, their windows and the ends of the panels, one after the other."""
    (channels, runs, length), width = weights.shape, vectors * PAIRED_LANES
    count, padded = ceil_div(channels, width), weights
    if channels % width or length % PAIRED_WINDOW:
        padded, whole = (
            np.full((count * width, runs, round_up(length, PAIRED_WINDOW)), zero, np.int8),
            (count - 1) * width,
        )
        padded[:whole, :, :length], padded[whole:][:channels, :, :length] = weights[:whole], weights[-width:]
    places = np.array(
        [min(round_up(left, 4), PAIRED_WINDOW) for left in range(length, 0, -PAIRED_WINDOW)] * runs, np.int64
    )
    room = int(count * runs * ceil_div(length, 4) * _MOST_GROWTH) + 1
    words, windows, ends = aligned(room * _word_bytes(vectors)), np.empty(room, np.int64), np.zeros(count + 1, np.int64)
    args = PairingArgs(padded, count, len(places), places, room, words, windows, ends, zero)
    single_step(repeated(Pairing(vectors), args), target).advance()
    if (used := int(ends[-1])) > room:
        return None
    parts = [words[: used * _word_bytes(vectors)], windows[:used].view(np.uint8), ends.view(np.uint8)]
    return np.concatenate(parts, out=aligned(sum(part.size for part in parts)))
