"""Descriptions of tensors. Element `i` of each depends on the description and `i` alone."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from tosa_jit.blocks import join, scale_shape
from tosa_jit.datagen.lazy import Lazy, natural
from tosa_jit.datagen.values import Number, as_elements, every_code, inner_range, numbers, special_values
from tosa_jit.dtypes import BLOCK, Array, DType
from tosa_jit.errors import InputError
from tosa_jit.kernels.integers import ceil_div
from tosa_jit.spec.number_formats import widen

_FEW = 1 << 16  # elements that are copied sooner than a kernel starts
_RUN = 1 << 12  # elements that are worth a copy of their own


class Unscaled(Lazy):
    """A description of any type but the block-scaled ones."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.element.is_block_scaled:
            raise InputError(f"{self.element} data is described by Scaled, from its values and its scales")


@dataclass(frozen=True)
class Random(Unscaled):
    """Pseudo-random values from `low` to `high` inclusive. Either may be text, such as `"-max"` or `"max"`.

    The default range is the whole of an integer type, and -1 to 1 for floats. Floats are uniform on the number line,
    so a range such as `-max,max` gives only huge ones; with `every_magnitude`, each representable value in the range
    is equally likely instead.
    """

    seed: int = 0
    low: Any = None
    high: Any = None
    _: KW_ONLY
    every_magnitude: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        default = (-1, 1) if self.element.is_float else self.element.limits
        low, high = inner_range(_given(self.low, default[0]), _given(self.high, default[1]), self.element)
        self._settle(seed=natural("the seed", self.seed), low=low, high=high)

    def _generate(self, out: Array, threads: int | None) -> None:
        from tosa_jit.datagen import generate

        if self.element.is_mx:  # these have few values, and each in the range is equally likely
            codes = every_code(self.element)
            generate.choice(out, codes[(widen(codes) >= self.low) & (widen(codes) <= self.high)], self.seed, threads)
        else:
            generate.random(out, self.element, self.seed, self.low, self.high, self.every_magnitude, threads)


@dataclass(frozen=True)
class Choice(Unscaled):
    """Each element is one of `values`, chosen pseudo-randomly. A value that is listed twice is twice as likely."""

    values: Sequence[Number]
    seed: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        self._settle(values=numbers(self.values, self.element), seed=natural("the seed", self.seed))
        if not self.values:
            raise InputError("Choice needs at least one value")

    def _generate(self, out: Array, threads: int | None) -> None:
        from tosa_jit.datagen import generate

        generate.choice(out, as_elements(self.values, self.element), self.seed, threads)


@dataclass(frozen=True)
class Scaled(Lazy):
    """A block-scaled tensor of the 1.1 draft, from descriptions of its values and its scales."""

    values: Lazy
    scales: Lazy

    def __post_init__(self) -> None:
        super().__post_init__()
        wanted = (self.shape, self.element.unscaled), (scale_shape(self.shape), DType.FP8UE8M0)
        found = tuple((getattr(x, "shape", None), getattr(x, "element", None)) for x in (self.values, self.scales))
        if not self.element.is_block_scaled or not self.shape or self.shape[-1] % BLOCK or found != wanted:
            raise InputError(f"{self.values} and {self.scales} do not make {self.element}{list(self.shape)}")

    def _generate(self, out: Array, threads: int | None) -> None:
        out[:] = join(np.asarray(self.values), np.asarray(self.scales), self.element).reshape(-1)


def _given(value: Any, default: Any) -> Any:
    return default if value is None else value


class Periodic(Unscaled):
    """A table that is repeated to fill the tensor."""

    @abstractmethod
    def table(self) -> Array: ...

    def _generate(self, out: Array, threads: int | None) -> None:
        table = self.table()
        if out.size <= max(_FEW, len(table)):
            out[:] = np.tile(table, ceil_div(out.size, len(table)))[: out.size]
            return
        from tosa_jit.datagen import generate

        generate.repeat(out, np.tile(table, ceil_div(_RUN, len(table))), threads)


@dataclass(frozen=True)
class Fixed(Periodic):
    """The given values in C order, repeated if they are fewer than the elements."""

    values: Sequence[Number]

    def __post_init__(self) -> None:
        super().__post_init__()
        self._settle(values=numbers(self.values, self.element))
        if not min(self.size, 1) <= len(self.values) <= self.size:
            raise InputError(f"shape {list(self.shape)} has {self.size} elements, but got {len(self.values)} values")

    def table(self) -> Array:
        return as_elements(self.values, self.element)


@dataclass(frozen=True)
class Runs(Periodic):
    """Each of `values` as many times in a row as `lengths` says, repeated if that does not fill the tensor."""

    values: Sequence[Number]
    lengths: Sequence[int]

    def __post_init__(self) -> None:
        super().__post_init__()
        lengths = tuple(natural("the length of a run", length) for length in self.lengths)
        self._settle(values=numbers(self.values, self.element), lengths=lengths)
        if len(lengths) != len(self.values):
            raise InputError(f"got {len(self.values)} values, but {len(lengths)} lengths")
        if not min(self.size, 1) <= sum(lengths) <= self.size:
            raise InputError(f"shape {list(self.shape)} has {self.size} elements, but the runs have {sum(lengths)}")

    def table(self) -> Array:
        return as_elements(self.values, self.element).repeat(self.lengths)


@dataclass(frozen=True)
class Bits(Periodic):
    """Like `Fixed`, but from bit patterns, which can tell one NaN from another. Not for int4 and int48."""

    codes: Sequence[int]

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.element in (DType.INT4, DType.INT48):
            raise InputError(f"{self.element} is held in a wider type; use Fixed")
        self._settle(codes=tuple(natural("a bit pattern", code, 2**self.element.bits - 1) for code in self.codes))
        if not min(self.size, 1) <= len(self.codes) <= self.size:
            raise InputError(f"shape {list(self.shape)} has {self.size} elements, but got {len(self.codes)} patterns")

    def table(self) -> Array:
        return np.array(self.codes, f"u{self.dtype.itemsize}").view(self.dtype)


@dataclass(frozen=True)
class Constant(Periodic):
    """One value everywhere."""

    value: Any = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        self._settle(value=numbers([self.value], self.element)[0])

    def table(self) -> Array:
        return as_elements([self.value], self.element)


@dataclass(frozen=True)
class FullRange(Periodic):
    """Every value of a type of up to 16 bits, in the order of their bit patterns, beginning at the `start`th."""

    start: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        self._settle(start=natural("start", self.start))
        if self.element.bits > 16:
            raise InputError(f"FullRange lists types of up to 16 bits, not {self.element}; use Random")

    def table(self) -> Array:
        table = every_code(self.element)
        if self.element is DType.INT4:
            table = np.array([*range(8), *range(-7, 0)], self.dtype)
        return np.roll(table, -(self.start % len(table)))


@dataclass(frozen=True)
class Special(Periodic):
    """A type's special values: zeros, extremes, subnormals, infinities and NaN. `seed` chooses the first.

    Tensors with `position` 0 and 1 pair every value with every other within 441 elements. Given `low` or `high`, only
    the finite special values in that range are used, along with its ends.
    """

    seed: int = 0
    position: int = 0
    low: Any = None
    high: Any = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._settle(seed=natural("the seed", self.seed), position=natural("the position", self.position, 2**31))
        if self.low is not None or self.high is not None:
            low, high = inner_range(_given(self.low, "-max"), _given(self.high, "max"), self.element)
            self._settle(low=low, high=high)

    def table(self) -> Array:
        values = special_values(self.element)
        if self.low is not None:
            values = [value for value in values if self.low <= value <= self.high]
            values += [end for end in dict.fromkeys((self.low, self.high)) if end not in values]
        count = len(values)
        i = np.arange(count * count)
        return as_elements(values, self.element)[(i + self.position * (i // count) + self.seed % count) % count]
