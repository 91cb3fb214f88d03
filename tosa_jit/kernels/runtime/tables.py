"""Turns records into a table of words, whose addresses are filled in later."""

import array
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tosa_jit.dtypes import Array
from tosa_jit.kernels.kernel import Kernel
from tosa_jit.kernels.runtime.memory import address_of, aligned

ITSELF = 0  # the number of the symbol that stands for the table's own address


class Table(NamedTuple):
    """Each word at one of the `places` is an offset from the address of the symbol with that number."""

    words: Array
    places: Array
    symbols: Array

    def linked(self, addresses: Sequence[int] | Array) -> Array:
        """A copy of the words, given the address of each symbol. Whatever is given for ITSELF is ignored."""
        words, bases = aligned(self.words.nbytes).view(np.int64), np.array(addresses, np.int64)
        words[:], bases[ITSELF] = self.words, address_of(words)
        words[self.places] += bases[self.symbols]
        return words


class TableWriter:
    """A kernel or an array is a symbol. `locators` gives the symbol and the offset for other types of word."""

    def __init__(self, locators: Mapping[type, Callable[[Any], tuple[Hashable, int]]] | None = None) -> None:
        self.symbols: list[Any] = [None]
        self._locators, self._numbers = locators or {}, dict[Hashable, int]()
        self._words, self._places, self._place_symbols = array.array("q"), array.array("i"), array.array("i")

    def reserve(self, count: int) -> int:
        """Append so many words, and return the index of the first."""
        self._words.frombytes(bytes(8 * count))
        return len(self._words) - count

    def write(self, first: int, words: Sequence[Any]) -> None:
        """Fill reserved words in, and append the records and lists that they refer to."""
        for index, word in enumerate(words, first):
            kind = type(word)
            if kind is int or kind is bool:
                self._words[index] = word
                continue
            if locator := self._locators.get(kind):
                symbol, offset = locator(word)
                number = self._number(symbol, symbol)
            elif isinstance(word, list | tuple):
                number, offset = ITSELF, 8 * self.append(word)
            else:
                assert isinstance(word, Kernel | np.ndarray), word
                number, offset = self._number(id(word) if kind is np.ndarray else word, word), 0  # type: ignore[arg-type]
            self._words[index] = offset
            self._places.append(index)
            self._place_symbols.append(number)

    def append(self, words: Sequence[Any]) -> int:
        first = self.reserve(len(words))
        self.write(first, words)
        return first

    def _number(self, key: Hashable, symbol: Any) -> int:
        number = self._numbers.setdefault(key, len(self.symbols))
        if number == len(self.symbols):
            self.symbols.append(symbol)
        return number

    def finish(self) -> Table:
        return Table(*map(np.array, (self._words, self._places, self._place_symbols)))


def end_to_end(records: Sequence[Sequence[Any]]) -> list[Any]:
    """The words of an array of records."""
    return [word for record in records for word in record]
