"""Type rows: the combinations of element types that an operator takes."""

from collections.abc import Mapping
from dataclasses import dataclass

from tosa_jit.dtypes import DType
from tosa_jit.ir import Version
from tosa_jit.spec.features import V1_0, Needs, parse_needs


@dataclass(frozen=True, eq=False, slots=True)
class Row:
    """One legal combination of element types, by column name."""

    types: Mapping[str, DType]
    needs: Needs
    since: Version = V1_0

    def __str__(self) -> str:
        return "_".join(map(str, self.types.values()))


BY_LABEL = {dtype.label: dtype for dtype in DType}


def rows(columns: str, table: Mapping[str, str]) -> tuple[Row, ...]:
    """Rows of TOSA 1.0, from `rows("in_t out_t", {"INT": "i8 i32", "FP": "fp16 i32, fp32 i32"})`; see `parse_needs`."""
    return tuple(
        Row(dict(zip(columns.split(), (BY_LABEL[label] for label in row.split()), strict=True)), needs)
        for needs, text in zip(map(parse_needs, table), table.values(), strict=True)
        for row in text.split(",")
    )
