"""Emits the transforms of Winograd's convolution."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from tosa_jit.kernels.codegen.function import Function, Variable, emitter
from tosa_jit.kernels.codegen.vector import Vec
from tosa_jit.kernels.lanes import ITEMSIZE, is_float
from tosa_jit.kernels.winograd import SCALE, Patches, TransformArgs, WinogradTransform


class _Square(NamedTuple):
    """Vectors in memory, by row and column."""

    start: Vec
    row_bytes: Vec
    column_bytes: Vec


def _inward(d: Sequence[Vec]) -> list[Vec]:
    if len(d) == 4:
        return [d[0] - d[2], d[1] + d[2], d[2] - d[1], d[1] - d[3]]
    even, odd, outer, inner = d[2].multiply_add(-4, d[4]), d[1].multiply_add(-4, d[3]), d[4] - d[2], d[3] - d[1]
    first, last = (d[0] - d[2]).multiply_add(4, outer), inner.multiply_add(-4, d[5] - d[3])
    return [first, even + odd, even - odd, inner.multiply_add(2, outer), inner.multiply_add(-2, outer), last]


def _outward(m: Sequence[Vec]) -> list[Vec]:
    plus, minus = m[1] + m[2], m[1] - m[2]
    if len(m) == 4:
        return [m[0] + plus, minus - m[3]]
    far_plus, far_minus = m[3] + m[4], m[3] - m[4]
    last = m[5].multiply_add(2, far_minus.multiply_add(8, minus))
    return [m[0] + plus + far_plus, far_minus.multiply_add(2, minus), far_plus.multiply_add(4, plus), last]


def _unscaled(total: Vec, scale: int, gain: int) -> Vec:
    """Divide exactly: the sum has wrapped, but its odd factor has an inverse modulo 2^32."""
    twos = (scale & -scale).bit_length() - 1
    return (total * pow(scale >> twos, -1, 1 << 32)) >> (twos - gain)


@contextmanager
def _columns(function: Function, side: WinogradTransform, source: _Square) -> Iterator[tuple[Vec, list[Vec]]]:
    """Transform a square along its rows and then its columns. The block runs for each column of the result.

    Loops through memory keep the code and the spills small.
    """
    transform: Callable[[Sequence[Vec]], list[Vec]] = _inward if side.is_inward else _outward
    span, vector_bytes = side.size + 2, side.lanes * ITEMSIZE[side.lane]
    results = span if side.is_inward else side.size
    halfway = function.stack(results * span * vector_bytes)
    with function.loop(function.const(span)) as row:
        start = source.start + row * source.row_bytes
        values = [start.load(source.column_bytes * k, side.lane, side.lanes) for k in range(span)]
        for k, value in enumerate(transform(values)):
            halfway.store((row + k * span) * vector_bytes, value)
    with function.loop(function.const(results)) as column:
        offsets = [(column * span + k) * vector_bytes for k in range(span)]
        yield column, transform([halfway.load(offset, side.lane, side.lanes, invariant=False) for offset in offsets])


@emitter(WinogradTransform)
def _emit(function: Function, side: WinogradTransform) -> None:
    args, patches = function.record(TransformArgs, function.args), function.record(Patches, function.call)
    poison = Variable(function.const(0, side.lane, side.lanes))  # turns NaN with the first result that is not finite

    def finished(sums: list[Vec], offset: Vec) -> list[Vec]:
        initial = patches.initial.load(offset, side.lane, side.lanes)
        if is_float(side.lane):
            sums = [total + initial for total in sums]
            poison.set(sum(sums[1:], sums[0]).multiply_add(0, poison.get()))
            return sums
        return [_unscaled(total, SCALE[side.size], side.gain) + initial for total in sums]

    with (
        function.loop(patches.down) as y,
        function.loop(patches.across) as x,
        function.cover(patches.channels, side.lanes) as channel,
    ):
        offset = channel * ITEMSIZE[side.lane]
        corner = patches.image + (y * args.row_bytes + x * args.pixel_bytes) * side.size
        image = _Square(corner + offset, args.row_bytes, args.pixel_bytes)
        patch = patches.spectrum + (y * patches.across + x) * args.patch_bytes
        spectrum = _Square(patch + offset, args.frequency_bytes * (side.size + 2), args.frequency_bytes)
        source, target = (image, spectrum) if side.is_inward else (spectrum, image)
        with _columns(function, side, source) as (column, values):
            for row, value in enumerate(values if side.is_inward else finished(values, offset)):
                (target.start + column * target.column_bytes).store(target.row_bytes * row, value)
    if not side.is_inward and is_float(side.lane):
        with function.when(poison.get().is_nan().any()):
            patches.not_finite.store(0, function.const(1))
