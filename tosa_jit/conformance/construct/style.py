"""What kind of cases to build."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any

from tosa_jit.dtypes import DType, Shape


@dataclass(frozen=True, repr=False)
class Style:
    """Sizes and liberties of a case. Percentages are the chance of each liberty.

    shape, ranks, sizes  the first operand's shape, or else the ranks and the least and greatest size to choose from
    max_elements         roughly the largest tensor, where sizes are left to choose
    long                 one size is near 65,537
    floats               the least and greatest float datum, as numbers or "-max" and "max"
    oversize             windows, strides and padding may be far larger than networks have them
    constants            how many of CONCAT's inputs are constants
    dynamic              a compile-time constant arrives as an input instead (EXT-DYNAMIC)
    undefined            data and parameters may break a REQUIRE
    dtypes               the types that control flow and CUSTOM carry
    draft                cases may use what the 1.1 draft adds
    fixed                arguments that are given and not chosen, by name
    """

    shape: Shape | None = None
    ranks: tuple[int, ...] = (1, 2, 3, 4, 0, 5, 6)
    sizes: tuple[int, int] | None = None
    max_elements: int = 4096
    long: bool = False
    floats: tuple[str, str] | None = None
    oversize: bool = False
    max_dilation: int = 3
    max_batch: int | None = None
    max_resize: int = 16383
    constants: int | None = None
    dynamic: int = 0
    undefined: int = 0
    dtypes: tuple[DType, ...] | None = None
    draft: bool = False
    fixed: Mapping[str, Any] = field(default_factory=dict)

    @cached_property
    def _text(self) -> str:
        return f"Style({', '.join(f'{item.name}={getattr(self, item.name)!r}' for item in fields(self))})"

    def __repr__(self) -> str:
        """The digest in each test's name reads this, and many tests share a style."""
        return self._text
