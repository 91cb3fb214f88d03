"""The source of every decision. The least answer is the simplest, which is what lets Hypothesis shrink a case."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TypeVar

T = TypeVar("T")


class Choices(ABC):
    @abstractmethod
    def integer(self, low: int, high: int) -> int:
        """A number from `low` to `high` inclusive."""

    def pick(self, options: Sequence[T]) -> T:
        return options[self.integer(0, len(options) - 1)]

    def chance(self, percent: int) -> bool:
        return percent > 0 and self.integer(0, 99) >= 100 - percent

    def seed(self) -> int:
        return self.integer(0, 2**31 - 1)

    def shuffled(self, items: Sequence[T]) -> list[T]:
        left = list(items)
        return [left.pop(self.integer(0, len(left) - 1)) for _ in items]

    def fork(self) -> "Seeded":
        """A source for many decisions that cost this one a single choice."""
        return Seeded(self.seed())


class Seeded(Choices):
    """Choices that depend on `key` alone, on any machine and any Python (SplitMix64 from a hash of the key)."""

    def __init__(self, *key: object) -> None:
        self._state = int.from_bytes(hashlib.blake2b(repr(key).encode(), digest_size=8).digest(), "little")

    def integer(self, low: int, high: int) -> int:
        mask = 2**64 - 1
        bits = self._state = (self._state + 0x9E3779B97F4A7C15) & mask
        bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9 & mask
        bits = (bits ^ bits >> 27) * 0x94D049BB133111EB & mask
        return low + (bits ^ bits >> 31) % (high - low + 1)
