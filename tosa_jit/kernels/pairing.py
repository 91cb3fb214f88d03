"""The body that orders int8 weights for the multiplication of bytes in pairs. `bodies.Pairing` is its contract.

The places of a window rest in memory, each as a vector of its number and then vectors of the weights that it has
left. Every lane finds its own order, by conditional swaps.
"""

import functools
import operator
from collections.abc import Sequence

from tosa_jit.kernels.bodies import PAIRED_LANES, PAIRED_WINDOW, Pairing
from tosa_jit.kernels.function import Body, Variable
from tosa_jit.kernels.simd import Vec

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
    def __init__(self, body: Body, vectors: int) -> None:
        self.body, self.fields = body, 1 + vectors
        self.word_bytes = self.fields * _REGISTER
        self.memory = body.stack(PAIRED_WINDOW * self.word_bytes)

    def __getitem__(self, place: Vec | int) -> list[Vec]:
        start = self.memory + place * self.word_bytes
        return [self.body.load(start, k * _REGISTER, "i32", PAIRED_LANES, fixed=False) for k in range(self.fields)]

    def __setitem__(self, place: Vec | int, fields: Sequence[Vec]) -> None:
        for k, field in enumerate(fields):
            self.body.store(self.memory + place * self.word_bytes, k * _REGISTER, field.spread(PAIRED_LANES))

    def swap(self, where: Vec, first: Vec | int, second: Vec | int) -> None:
        pairs = list(zip(self[first], self[second], strict=True))
        self[first], self[second] = [where.select(b, a) for a, b in pairs], [where.select(a, b) for a, b in pairs]

    def read(self, weights: Vec, pitch: Vec, zero: Vec) -> None:
        body = self.body
        with body.loop(body.const(PAIRED_WINDOW), 4) as first:
            columns = [body.load(weights + first, pitch * k, "i32") for k in range(PAIRED_LANES * (self.fields - 1))]
            words = [body.join(columns[k : k + PAIRED_LANES]) for k in range(0, len(columns), PAIRED_LANES)]
            for byte in range(4):
                self[first + byte] = [(first + byte).to("i32"), *[(w << 24 - 8 * byte >> 24) - zero for w in words]]

    def match(self, places: Vec) -> None:
        """A pair that clashes trades partners with another. The clash may pass to a pair that has its turn later."""
        body, unsettled = self.body, Variable(self.body.const(1, "i1"))
        with body.loop(body.const(_ROUNDS), until=lambda: ~unsettled.get()) as turn:
            unsettled.set(body.const(0, "i1"))
            with body.loop(places, 2) as step:
                kept = turn.equals(0).select(step, places - 2 - step) + turn
                clashes = Variable(_clash(self[kept], self[kept ^ 1]))
                with body.when(clashes.get().any()):
                    with body.loop(places, until=lambda: ~clashes.get().any()) as tried:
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
        self.body.store(target, 0, _word([place[0] for place in places]))
        for k in range(1, self.fields):
            taken: list[Vec] = []
            for a, b in (places[:2], places[2:]):
                one = a[k].max(-_MOST).min(_MOST - 1)
                taken += one, b[k].max(-_MOST - one.min(0)).min(_MOST - one.max(1))
            self.body.store(target, k * _REGISTER, _word(taken))
            for place, weight in zip(places, taken, strict=True):
                place[k] -= weight
        for byte, place in enumerate(places):
            self[first + byte] = place
        return _any([_has_weight(place) for place in places]).any()

    def gather_leftovers(self) -> Vec:
        """Bring places that still have weight to the front of the first two pairs. Return whether there are any."""
        body = self.body
        with body.loop(body.const(4), 2) as front, body.loop(body.const(PAIRED_WINDOW - 1)) as turn:
            self.swap(~_has_weight(self[front]) & _has_weight(self[turn + 1]), front, turn + 1)
        return _has_weight(self[0]).any()


def emit(body: Body, pairing: Pairing) -> None:
    weights, panels, windows, places, room, target, numbers, ends = body.next_words(8)
    zero, pitch = body.next_word("i32"), windows * PAIRED_WINDOW
    window, used = _Window(body, pairing.vectors), Variable(body.const(0))

    def write(first: Vec) -> Vec:
        word = used.get().min(room - 1)
        used.set(used.get() + 1)
        body.store(numbers, 8 * word, number)
        return window.write(first, target + word * window.word_bytes)

    with body.loop(panels) as panel:
        with body.loop(windows) as number:
            window.read(
                weights + panel * pitch * (pairing.vectors * PAIRED_LANES) + number * PAIRED_WINDOW, pitch, zero
            )
            count, left = body.load(places, 8 * number, "i64"), Variable(body.const(0, "i1"))
            window.match(count)
            with body.loop(count, 4) as first:
                left.set(left.get() | write(first))
            with body.when(left.get()), body.loop(body.const(_MOST_EXTRA_WORDS), until=lambda: ~left.get()):
                left.set(window.gather_leftovers())
                with body.when(left.get()):
                    write(body.const(0))
        body.store(ends, 8 * (panel + 1), used.get())
