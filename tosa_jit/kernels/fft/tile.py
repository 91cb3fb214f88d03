"""Emits `FftTile`."""

from tosa_jit.kernels.blocks import COLUMNS, FRAME_BYTES, ROWS
from tosa_jit.kernels.codegen.function import Function, Variable, emitter
from tosa_jit.kernels.codegen.operands import Pointer
from tosa_jit.kernels.codegen.vector import Vec, join
from tosa_jit.kernels.elementwise import Access, Walk
from tosa_jit.kernels.fft import FftArgs, FftTile
from tosa_jit.kernels.lanes import LINE_BYTES
from tosa_jit.kernels.transpose.tile import zip_rounds

Complex = tuple[Vec, Vec]
_TWIDDLE_BYTES = 16


def _butterfly(values: list[Complex]) -> list[Complex]:
    """The forward DFT of 1, 2 or 4 values."""
    if len(values) == 1:
        return values
    even, odd = _butterfly(values[::2]), _butterfly(values[1::2])
    odd[1:] = [(imaginary, -real) for real, imaginary in odd[1:]]
    pairs = list(zip(even, odd, strict=True))
    return [(a + c, b + d) for (a, b), (c, d) in pairs] + [(a - c, b - d) for (a, b), (c, d) in pairs]


class _Transform:
    """Of one vector of columns. `_data` is the half of the scratch memory that holds it, and `_spare` the other."""

    def __init__(self, function: Function, tile: FftTile) -> None:
        self._function, self._tile, self._args = function, tile, function.record(FftArgs, function.args)
        scratch = function.frame + FRAME_BYTES
        self._data, self._spare = Variable(scratch), Variable(scratch + self._args.length * tile.element_bytes)
        self._twiddles = Variable(self._args.twiddles)
        # Bytes from a real part to its imaginary part.
        self._source_gap = self._args.source_imaginary - self._args.source.load(0, "i64")
        self._target_gap = self._args.target_imaginary - self._args.target.load(0, "i64")

    def _get(self, index: Vec) -> Complex:
        size, lanes = self._tile.element_bytes, self._tile.lanes
        start = self._data.get() + index * size
        return start.load(0, "f64", lanes, invariant=False), start.load(size // 2, "f64", lanes, invariant=False)

    def _put(self, half: Variable, index: Vec, part: int, value: Vec) -> None:
        size = self._tile.element_bytes
        (half.get() + index * size).store(part * size // 2, value)

    def read(self, first: Vec, source: Pointer) -> None:
        """Transpose the sequences that start at `first`."""
        tile, args = self._tile, self._args
        width = 1 if tile.is_short else tile.lanes
        with self._function.loop(args.length, width) as index:
            for part in range(1 if tile.is_real else 2):
                start = first + self._source_gap * part + index * source.itemsize
                pieces = [start.load(source.step * lane, tile.source, width) for lane in range(tile.lanes)]
                for k, vector in enumerate([join(pieces)] if tile.is_short else zip_rounds(pieces, width)):
                    self._put(self._data, index + k, part, vector.to("f64"))
                    if tile.is_real:
                        self._put(self._data, index + k, 1, self._function.const(0, "f64", tile.lanes))

    def passes(self) -> None:
        function, length = self._function, self._args.length
        if 4 in self._tile.passes:
            halvings = length.intrinsic("cttz", flags=[True])
            with function.loop(halvings - 1, 2) as shift:
                self._pass(4, function.const(1) << shift, length >> (shift + 2))
        if 2 in self._tile.passes:
            self._pass(2, length >> 1, function.const(1))

    def _pass(self, radix: int, done: Vec, rest: Vec) -> None:
        """out[s, k, j] = sum over r of in[k, r, j] * twiddle[k, r] * (-i)^(4 r s / radix), for k < done, j < rest."""
        with self._function.loop(done) as k:
            address = self._twiddles.get()
            self._twiddles.set(address + (radix - 1) * _TWIDDLE_BYTES)
            twiddles = [[address.load(r * _TWIDDLE_BYTES + x, "f64") for x in (0, 8)] for r in range(radix - 1)]
            with self._function.loop(rest) as j:
                first, *others = (self._get((k * radix + r) * rest + j) for r in range(radix))
                turned = [
                    (x.multiply_add(cos, -(y * sin)), x.multiply_add(sin, y * cos))
                    for (x, y), (cos, sin) in zip(others, twiddles, strict=True)
                ]
                for s, number in enumerate(_butterfly([first, *turned])):
                    for part, value in enumerate(number):
                        self._put(self._spare, (done * s + k) * rest + j, part, value)
        data, spare = self._data.get(), self._spare.get()
        self._data.set(spare)
        self._spare.set(data)

    def write(self, first: Vec) -> None:
        args = self._args
        with self._function.loop(args.kept) as index:
            real, imaginary = self._get(index)
            poison = real.multiply_add(0, imaginary - imaginary)  # 0, or NaN
            for part, value in enumerate((real, imaginary)):
                address = first + index * args.target_step + self._target_gap * part
                address.store(0, (value + poison).to(self._tile.target))
                address.prefetch(LINE_BYTES)  # for the next columns


@emitter(FftTile)
def _emit(function: Function, tile: FftTile) -> None:
    args = function.record(FftArgs, function.args)
    source = Pointer(function, args.source, tile.source, Access(Walk.STRIDED, True), 3)
    target = Pointer(function, args.target, tile.target, Access(Walk.DENSE, True), 3)
    plane, (rows, columns) = function.const(0), map(function.frame_word, (ROWS, COLUMNS))
    with function.loop(rows) as row, function.cover(columns, tile.lanes) as column:
        transform = _Transform(function, tile)
        transform.read(source.row(plane, row) + column * source.step, source)
        transform.passes()
        transform.write(target.row(plane, row) + column * target.step)
