"""RESIZE."""

from collections.abc import Callable
from typing import Any, NamedTuple

from tosa_jit.dtypes import Shape
from tosa_jit.spec.common import shape_operand
from tosa_jit.spec.declare import Attribute, Edit, Limit, Operand, Operator, Rule
from tosa_jit.spec.features import V1_1
from tosa_jit.spec.layout import set_each
from tosa_jit.spec.type_rows import rows
from tosa_jit.spec.view import View, elements, grown

MAX_IMAGE = 16383
MAX_NUMERATOR = 1 << 11


class _Axis(NamedTuple):
    size: int
    numerator: int
    denominator: int
    offset: int
    border: int

    @property
    def travel(self) -> int:
        return (self.size - 1) * self.numerator - self.offset + self.border


def _axes(n: View) -> list[_Axis]:
    scale = elements(n.scale)
    return list(map(_Axis, (n.IH, n.IW), scale[::2], scale[1::2], elements(n.offset), elements(n.border)))


def _resized(n: View) -> Shape:
    return (n.N, *(axis.travel // axis.denominator + 1 for axis in _axes(n)), n.C)


def _found(n: View) -> str:
    return (
        f"input is {n.input.type}, scale is {elements(n.scale)}, offset is {elements(n.offset)}"
        f" and border is {elements(n.border)}"
    )


def _rule(name: str, demand: str, when: Callable[[_Axis], Any], provoke: Callable[[View], list[Edit]]) -> Rule:
    return Rule(name, demand, lambda n: any(map(when, _axes(n))), _found, provoke)


def _outside(name: str, *values: Callable[[int], int]) -> Callable[[View], list[Edit]]:
    """Set an element of `name` to each of `values`, which are functions of that axis's numerator."""

    def edits(n: View, value: Callable[[int], int]) -> list[Edit]:
        return set_each(n, name, lambda index: value(_axes(n)[index].numerator))

    return lambda n: [edit for value in values for edit in edits(n, value)]


def _ratio(axis: int) -> Limit:
    def measure(n: View) -> list[int]:
        scale = _axes(n)[axis]
        return [scale.numerator // scale.denominator] if scale.denominator > 0 else []

    return Limit("scale_{0}_n/scale_{0}_d".format("yx"[axis]), "MAX_SCALE", measure)


RESIZE = Operator(
    "RESIZE",
    "resize",
    [
        Operand("input", "in_t", "N,IH,IW,C"),
        shape_operand("scale", "4"),
        shape_operand("offset", "2"),
        shape_operand("border", "2"),
    ],
    [Operand("output", "out_t", "N,OH,OW,C")],
    rows(
        "in_t out_t",
        {"INT": "i8 i32, i8 i8", "INT16": "i16 i48, i16 i16", "FP": "fp16 fp16, fp32 fp32", "BF16": "bf16 bf16"},
    ),
    [Attribute("mode", str, choices={"NEAREST": None, "BILINEAR": None})],
    shape=_resized,
    error_if=[
        Rule(
            "mode_type_mismatch",
            "integer BILINEAR widens the type and NEAREST keeps it",
            when=lambda n: n.input.dtype.is_int and (n.mode == "BILINEAR") == (n.input.dtype is n.output.dtype),
            found="mode is {n.mode} from {n.input.dtype} to {n.output.dtype}",
            provoke=lambda n: [{"mode": "NEAREST"}, {"mode": "BILINEAR"}],
            blocks=False,
        ),
        Rule(
            "block_scaled_bilinear",
            "block-scaled data can only be resized with NEAREST",
            when=lambda n: n.input.dtype.is_block_scaled and n.mode == "BILINEAR",
            found="mode is {n.mode} and input is {n.input.type}",
            provoke=lambda n: [{"mode": "BILINEAR"}],
            blocks=False,
            since=V1_1,
        ),
        _rule(
            "scale_below_one",
            "every element of scale must be at least 1",
            lambda axis: axis.numerator < 1 or axis.denominator < 1,
            lambda n: set_each(n, "scale", lambda index: 0),
        ),
        _rule(
            "scale_numerator_too_large",
            f"a numerator of scale must be at most {MAX_NUMERATOR}",
            lambda axis: axis.numerator > MAX_NUMERATOR,
            lambda n: set_each(n, "scale", lambda index: MAX_NUMERATOR + 1),
        ),
        _rule(
            "scale_denominator_too_large",
            "a denominator of scale must be less than 16 times its numerator",
            lambda axis: axis.denominator >= 16 * axis.numerator,
            lambda n: set_each(n, "scale", lambda index: 16 * _axes(n)[index // 2].numerator),
        ),
        _rule(
            "offset_out_of_range",
            "offset must be at least -1 times the numerator and less than 16 times",
            lambda axis: axis.offset < -axis.numerator or axis.offset >= 16 * axis.numerator,
            _outside("offset", lambda unit: -unit - 1, lambda unit: 16 * unit),
        ),
        _rule(
            "border_out_of_range",
            "border must be at least -16 times the numerator and less than the numerator",
            lambda axis: axis.border < -16 * axis.numerator or axis.border >= axis.numerator,
            _outside("border", lambda unit: -16 * unit - 1, lambda unit: unit),
        ),
        _rule(
            "image_too_large",
            f"height and width of input and output must be at most {MAX_IMAGE}",
            lambda axis: axis.size > MAX_IMAGE or axis.travel // axis.denominator >= MAX_IMAGE,
            lambda n: [{"input": grown(n.input, axis, MAX_IMAGE + 1 - n.input.shape[axis])} for axis in (1, 2)],
        ),
        _rule(
            "scale_not_exact",
            "the denominator must divide (size - 1) * numerator - offset + border",
            lambda axis: axis.travel % axis.denominator,
            lambda n: set_each(n, "border", lambda index: elements(n.border)[index] - 1),
        ),
    ],
    limits=[_ratio(0), _ratio(1)],
)

OPERATORS = [RESIZE]
