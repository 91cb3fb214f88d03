"""Emits `Pairing`, which orders int8 weights for the multiplication of bytes in pairs.

The places of a window rest in memory, each as a vector of its number and then vectors of the weights that it has
left. Every lane finds its own order, by conditional swaps.
"""

import functools
import operator
from collections.abc import Sequence

from tosa_jit.kernels.codegen.function import Function, Variable
from tosa_jit.kernels.codegen.vector import Vec, join
from tosa_jit.kernels.matmul import PAIRED_LANES, PAIRED_WINDOW, Pairing, PairingArgs

_MOST = 128  # in size, of the sum of a pair of weights
_REGISTER = 4 * PAIRED_LANES
_ROUNDS = 2
_MOST_EXTRA_WORDS = 3 * PAIRED_WINDOW  # each takes at least 127 from a place that started with at most 255


def _any(masks: Sequence[Vec]) -> Vec:
    return functools.reduce(operator.or_, masks)


def _clash(a: Sequence[Vec], b: Sequence[Vec]) -> Vec:
    return _any([abs(x + y) > _MOST for x, y in zip(a[1:], b[1:], strict=True)])


def _has_weight(place: Sequence[Vec]) -> Vec:
    return ~_any(place[1:]).equals(0)


def _word(values: Sequence[Vec]) -> Vec:
    return _any([(value & 255) << 8 * byte for byte, value in enumerate(values)])


class _Window:
    def __init__(self, function: Function, vectors: int) -> None:
        self.function, self.fields = function, 1 + vectors
        self.word_bytes = self.fields * _REGISTER
        self.memory = function.stack(PAIRED_WINDOW * self.word_bytes)

    def __getitem__(self, place: Vec | int) -> list[Vec]:
        start = self.memory + place * self.word_bytes
        return [start.load(k * _REGISTER, "i32", PAIRED_LANES, invariant=False) for k in range(self.fields)]

    def __setitem__(self, place: Vec | int, fields: Sequence[Vec]) -> None:
        for k, field in enumerate(fields):
            (self.memory + place * self.word_bytes).store(k * _REGISTER, field.spread(PAIRED_LANES))

    def swap(self, where: Vec, first: Vec | int, second: Vec | int) -> None:
        pairs = list(zip(self[first], self[second], strict=True))
        self[first], self[second] = [where.select(b, a) for a, b in pairs], [where.select(a, b) for a, b in pairs]

    def read(self, weights: Vec, pitch: Vec, zero: Vec) -> None:
        function = self.function
        with function.loop(function.const(PAIRED_WINDOW), 4) as first:
            columns = [(weights + first).load(pitch * k, "i32") for k in range(PAIRED_LANES * (self.fields - 1))]
            words = [join(columns[k : k + PAIRED_LANES]) for k in range(0, len(columns), PAIRED_LANES)]
            for byte in range(4):
                self[first + byte] = [(first + byte).to("i32"), *[(w << 24 - 8 * byte >> 24) - zero for w in words]]

    def match(self, places: Vec) -> None:
        """A pair that clashes trades partners with another. The clash may pass to a pair that has its turn later."""
        function, unsettled = self.function, Variable(self.function.const(1, "i1"))
        with function.loop(function.const(_ROUNDS), until=lambda: ~unsettled.get()) as turn:
            unsettled.set(function.const(0, "i1"))
            with function.loop(places, 2) as step:
                kept = turn.equals(0).select(step, places - 2 - step) + turn
                clashes = Variable(_clash(self[kept], self[kept ^ 1]))
                with function.when(clashes.get().any()):
                    with function.loop(places, until=lambda: ~clashes.get().any()) as tried:
                        other = turn.equals(0).select(places - 1 - tried, tried)
                        waits, is_own = tried + step + 2 < places, (other ^ kept) < 2
                        harmless = waits | (~is_own & ~_clash(self[kept ^ 1], self[other ^ 1]))
                        trades = clashes.get() & ~_clash(self[kept], self[other]) & harmless
                        self.swap(trades, kept ^ 1, other)
                        clashes.set(clashes.get() & ~trades)
                    unsettled.set(unsettled.get() | clashes.get().any())

    def write(self, first: Vec, target: Vec) -> Vec:
        """Write a word for four places, with as much of their weights as is safe. Return whether any is left."""
        places = [self[first + byte] for byte in range(4)]
        target.store(0, _word([place[0] for place in places]))
        for k in range(1, self.fields):
            taken: list[Vec] = []
            for a, b in (places[:2], places[2:]):
                one = a[k].max(-_MOST).min(_MOST - 1)
                taken += one, b[k].max(-_MOST - one.min(0)).min(_MOST - one.max(1))
            target.store(k * _REGISTER, _word(taken))
            for place, weight in zip(places, taken, strict=True):
                place[k] -= weight
        for byte, place in enumerate(places):
            self[first + byte] = place
        return _any([_has_weight(place) for place in places]).any()

    def gather_leftovers(self) -> Vec:
        """Bring places that still have weight to the front of the first two pairs. Return whether there are any."""
        function = self.function
        with function.loop(function.const(4), 2) as front, function.loop(function.const(PAIRED_WINDOW - 1)) as turn:
            self.swap(~_has_weight(self[front]) & _has_weight(self[turn + 1]), front, turn + 1)
        return _has_weight(self[0]).any()


def emit_pairing(function: Function, pairing: Pairing) -> None:
    args = function.record(PairingArgs, function.args)
    zero, pitch = args.zero.to("i32"), args.windows * PAIRED_WINDOW
    window, used = _Window(function, pairing.vectors), Variable(function.const(0))

    def write(first: Vec) -> Vec:
        word = used.get().min(args.room - 1)
        used.set(used.get() + 1)
        args.numbers.store(8 * word, number)
        return window.write(first, args.target + word * window.word_bytes)

    with function.loop(args.panels) as panel:
        weights = args.weights + panel * pitch * (pairing.vectors * PAIRED_LANES)
        with function.loop(args.windows) as number:
            window.read(weights + number * PAIRED_WINDOW, pitch, zero)
            places, left = args.places.load(8 * number, "i64"), Variable(function.const(0, "i1"))
            window.match(places)
            with function.loop(places, 4) as first:
                left.set(left.get() | write(first))
            with function.when(left.get()), function.loop(function.const(_MOST_EXTRA_WORDS), until=lambda: ~left.get()):
                left.set(window.gather_leftovers())
                with function.when(left.get()):
                    write(function.const(0))
        args.ends.store(8 * (panel + 1), used.get())
