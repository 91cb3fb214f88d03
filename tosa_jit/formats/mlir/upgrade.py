"""Upgrade the older spellings of TOSA's MLIR dialect to those of TOSA 1.0. No other module knows them.

An operation that cannot be upgraded stays as it was written, with a `fault`.
"""

import math
from collections import defaultdict
from collections.abc import Callable
from fractions import Fraction

from tosa_jit.formats.mlir import attributes, elements
from tosa_jit.formats.mlir.leftovers import cut_leftovers, cut_resize_border
from tosa_jit.formats.mlir.rewrite import NoMeaning, Rewrite, int_array, shape, signless, tensor
from tosa_jit.formats.mlir.syntax import (
    INDEX,
    Dense,
    Element,
    Fault,
    Number,
    Operation,
    Region,
    ShapeType,
    Ssa,
    Tensor,
    index_constant,
)
from tosa_jit.ir import DYNAMIC

_RENAMED = {
    "tosa.div": "tosa.intdiv",
    "tosa.int_div": "tosa.intdiv",
    "tosa.reduce_prod": "tosa.reduce_product",
    "tosa.variable.read": "tosa.variable_read",
    "tosa.variable.write": "tosa.variable_write",
}
_RENAMED_ATTRIBUTES = {
    "tosa.const": {"value": "values"},
    "tosa.const_shape": {"value": "values"},
    "tosa.custom": {"identifier": "operator_name", "config": "domain_name"},
    "tosa.variable": {"name": "sym_name"},
}
_ACCUMULATORS = {"i8": "i32", "i16": "i48", "f8E4M3FN": "f16", "f8E5M2": "f16"}
_I8, _I16, _I32, _I64, _F32 = map(Element.of, ["i8", "i16", "i32", "i64", "f32"])
_MAX_SCALE_NUMERATOR = 1 << 11

_Rule = Callable[[Rewrite], None]
_RULES: dict[str, list[_Rule]] = defaultdict(list)


def upgrade(module: Operation) -> None:
    absorbed: set[Ssa] = set()
    (body,) = module.regions
    _upgrade_region(body, {}, absorbed, any(map(_is_old, body.walk())))
    if absorbed:
        unused = absorbed - {value for op in body.walk() for value in op.operands}
        for region in [body, *(region for op in body.walk() for region in op.regions)]:
            region.operations = [op for op in region.operations if unused.isdisjoint(op.results)]


def _is_old(op: Operation) -> bool:
    """Whether an operation has a spelling that MLIR dropped on its way to TOSA 1.0."""
    if (operator := attributes.OPERATORS_BY_NAME.get(op.name)) is None:
        return op.name in _RENAMED or op.name in _RULES
    lacks_operands = len(op.operands) < sum(not (operand.variadic or operand.scales) for operand in operator.inputs)
    return lacks_operands or "value" in op.attrs or "min_int" in op.attrs or isinstance(op.attrs.get("kernel"), list)


def _upgrade_region(region: Region, constants: dict[Ssa, Dense], absorbed: set[Ssa], in_old_text: bool) -> None:
    upgraded = []
    for op in region.operations:
        for inner in op.regions:
            _upgrade_region(inner, constants, absorbed, in_old_text)
        if op.name in _RENAMED:
            op.spelling, op.name = op.name.removeprefix("tosa."), _RENAMED[op.name]
        elif op.name == "arith.constant" and all(isinstance(value.type, Tensor) for value in op.results):
            op.name = "tosa.const"
        for old, new in _RENAMED_ATTRIBUTES.get(op.name, {}).items():
            if old in op.attrs:
                op.attrs.setdefault(new, op.attrs.pop(old))
        if op.name in ("tosa.const", "tosa.const_shape") and isinstance(op.attrs.get("values"), Dense):
            constants.update(dict.fromkeys(op.results, op.attrs["values"]))
        upgraded += _rewritten(op, constants, absorbed, in_old_text) if op.name in _RULES else [op]
    region.operations = upgraded


def _rewritten(op: Operation, constants: dict[Ssa, Dense], absorbed: set[Ssa], in_old_text: bool) -> list[Operation]:
    r = Rewrite(op, constants, in_old_text)
    try:
        for rule in _RULES[op.name]:
            rule(r)
    except NoMeaning as error:
        op.fault = error.fault
    except ValueError as error:
        op.fault = Fault("attribute_invalid", str(error))
    if op.fault:
        return [op]
    r.op.attrs.pop("quantization_info", None)
    absorbed.update(r.absorbed)
    return [*r.before, r.op, *r.after]


def _upgrades(*names: str) -> Callable[[_Rule], _Rule]:
    """Register a rule. Those for one operation run in this file's order, and leave today's spelling alone."""

    def register(rule: _Rule) -> _Rule:
        for name in names:
            _RULES[f"tosa.{name}"].append(rule)
        return rule

    return register


@_upgrades("conv2d", "conv3d", "depthwise_conv2d")
def _convolution_leftovers(r: Rewrite) -> None:
    if r.has(3):
        cut_leftovers(r)


@_upgrades("avg_pool2d", "max_pool2d")
def _pool_leftovers(r: Rewrite) -> None:
    """MAX_POOL2D is spelled as it always was, so only the text around it tells its age."""
    if r.has(1) and r.in_old_text:
        cut_leftovers(r)


@_upgrades("fully_connected")
def _fully_connected(r: Rewrite) -> None:
    """[N, IC] by weights [OC, IC] is a 1x1 convolution."""
    if not r.has(3):
        raise NoMeaning("operand_count", "it takes input, weight and bias, and gives one result")
    x, weight, bias = r.op.operands
    (n, ic), (oc, depth) = shape(x, 2), shape(weight, 2)
    r.op.name = "tosa.conv2d"
    r.op.operands = [r.reshaped(x, (n, 1, 1, ic)), r.reshaped(weight, (oc, 1, 1, depth)), bias]
    r.op.attrs |= {"pad": int_array(0, 0, 0, 0), "stride": int_array(1, 1), "dilation": int_array(1, 1)}
    rows, columns = shape(r.op.results[0], 2)
    r.compute_as((rows, 1, 1, columns))


@_upgrades("conv2d", "conv3d", "depthwise_conv2d", "transpose_conv2d", "fully_connected")
def _convolution(r: Rewrite) -> None:
    if r.has(3):
        x, weight, _ = r.op.operands
        r.op.operands += [r.zero_point("input_zp", x), r.zero_point("weight_zp", weight)]
        r.op.attrs.setdefault("acc_type", Element.of(_ACCUMULATORS.get(signless(x).storage, "f32")))


@_upgrades("transpose_conv2d")
def _transpose_conv2d(r: Rewrite) -> None:
    """`out_pad` once held only the rows and columns cut from the top and left; `out_shape` implied the rest."""
    attrs = r.op.attrs
    dilation = attributes.integers(attrs.pop("dilation", []))
    if set(dilation) - {1}:
        raise NoMeaning("attribute_unknown", f"dilation is {list(dilation)}, but TRANSPOSE_CONV2D has no dilation")
    out_shape = attributes.integers(attrs.pop("out_shape", []))
    if r.has(5) and len(cut := attributes.integers(attrs.get("out_pad"))) == 2:
        sizes = [shape(r.op.operands[0], 4), shape(r.op.operands[1], 4), shape(r.op.results[0], 4)]
        sizes[2] = out_shape if DYNAMIC in sizes[2][1:3] and len(out_shape) == 4 else sizes[2]
        stride, pads = attributes.integers(attrs.get("stride")), []
        if len(stride) != 2 or any(DYNAMIC in each[1:3] for each in sizes):
            raise NoMeaning("shape_unknown", "an out_pad of two values needs two strides and static heights and widths")
        for axis in (0, 1):
            size, kernel, out = (each[axis + 1] for each in sizes)
            pads += [-cut[axis], out + cut[axis] - (size - 1) * stride[axis] - kernel]
        attrs["out_pad"] = int_array(*pads)


@_upgrades("avg_pool2d", "negate")
def _unary_zero_points(r: Rewrite) -> None:
    if r.has(1):
        x = r.op.operands[0]
        name = "input1_zp" if "input1_zp" in r.op.attrs else "input_zp"
        r.op.operands += [r.zero_point(name, x), r.zero_point("output_zp", r.op.results[0])]
        if r.op.name == "tosa.avg_pool2d":
            storage = signless(x).storage
            accumulator = _I32 if storage.startswith("i") else Element.of(_ACCUMULATORS.get(storage, "f32"))
            r.op.attrs.setdefault("acc_type", accumulator)


@_upgrades("matmul")
def _matmul(r: Rewrite) -> None:
    if r.has(2):
        a, b = r.op.operands
        if len(tensor(a).shape or ()) == len(tensor(b).shape or ()) == 2:
            r.op.operands = [r.reshaped(value, (1, *shape(value))) for value in (a, b)]
            r.compute_as((1, *shape(r.op.results[0], 2)))
        r.op.operands += [r.zero_point("a_zp", a), r.zero_point("b_zp", b)]


@_upgrades("reluN")
def _relu(r: Rewrite) -> None:
    r.op.name = "tosa.clamp"
    r.op.attrs |= {"min_int": Number("0", _I64), "min_fp": Number("0.0", _F32)}


@_upgrades("clamp", "reluN")
def _clamp(r: Rewrite) -> None:
    """There were bounds for integers and for floats, which could exceed the range of the type."""
    attrs = r.op.attrs
    old: dict[str, object] = {
        name: attrs.pop(name) for name in ("min_int", "max_int", "min_fp", "max_fp") if name in attrs
    }
    if not old or not r.has(1):
        return
    element = tensor(r.op.operands[0]).element
    layout = elements.layout_of(element.storage)
    for side in ("min", "max"):
        if layout and layout.dtype.is_float:
            bound = attributes.number(old.get(f"{side}_fp"), element)
        else:
            low, high = layout.dtype.limits if layout else (0, 0)
            bound = min(max(attributes.integer(old.get(f"{side}_int")), low), high)
        attrs.setdefault(f"{side}_val", attributes.number_attribute(bound, element))


@_upgrades("identityn")
def _identityn(r: Rewrite) -> None:
    op = r.op
    if not op.operands or len(op.operands) != len(op.results):
        raise NoMeaning("operand_count", "it must have one result for each operand")
    *r.before, r.op = (r.derived("tosa.identity", [x], y) for x, y in zip(op.operands, op.results, strict=True))


@_upgrades(*(name[5:] for name, operator in attributes.OPERATORS_BY_NAME.items() if operator.family == "broadcast"))
def _equalise_ranks(r: Rewrite) -> None:
    """Operands of lower rank were given leading sizes of 1."""
    values = r.op.operands[: 3 if r.op.name == "tosa.select" else 2]
    shapes = [getattr(value.type, "shape", None) for value in values]
    rank = max((len(sizes) for sizes in shapes if sizes is not None), default=0)
    for index, sizes in enumerate(shapes):
        if sizes is not None and len(sizes) < rank:
            r.op.operands[index] = r.reshaped(values[index], (1,) * (rank - len(sizes)) + sizes)
            r.forbid_today("rank_mismatch", f"%{values[index].name} has rank {len(sizes)}, but another has rank {rank}")


@_upgrades("mul")
def _mul(r: Rewrite) -> None:
    if r.has(2):
        r.op.operands.append(r.constant("shift", [attributes.integer(r.op.attrs.pop("shift", Number("0")))], _I8))


@_upgrades("pad")
def _pad(r: Rewrite) -> None:
    operands = r.op.operands
    if r.has(2):
        operands.append(r.zero_point("input_zp", operands[0]))
    if r.has(3) and tensor(operands[2]).shape == ():
        operands[2] = r.reshaped(operands[2], (1,))
        if isinstance(operands[1].type, ShapeType):
            r.forbid_today("rank_out_of_range", "pad_const has rank 0, but must have rank 1")


@_upgrades("reshape", "slice", "tile")
def _shape_attributes(r: Rewrite) -> None:
    if r.has(1):
        names = {"tosa.reshape": ["new_shape"], "tosa.slice": ["start", "size"], "tosa.tile": ["multiples"]}
        r.op.operands += map(r.shape_from_attribute, names[r.op.name])


@_upgrades("pad", "reshape", "tile")
def _shape_tensors(r: Rewrite) -> None:
    operands = r.op.operands
    if len(operands) > 1 and not isinstance(operands[1].type, ShapeType):
        role = attributes.OPERATORS_BY_NAME[r.op.name].inputs[1].name
        operands[1] = r.constant(role, r.absorb(operands[1], role), INDEX)


@_upgrades("reshape", "slice")
def _inferred_sizes(r: Rewrite) -> None:
    """MLIR lets -1 stand for a size that follows from the input. TOSA does not, so it is filled in where it can be."""
    is_slice = r.op.name == "tosa.slice"
    if not r.has(2 + is_slice) or any(value not in r.constants for value in r.op.operands[1:]):
        return
    source, last = tensor(r.op.operands[0]).shape, r.op.operands[-1]
    sizes = attributes.integers(r.constants[last])
    if DYNAMIC not in sizes or source is None:
        return
    if is_slice:
        starts = attributes.integers(r.constants[r.op.operands[1]])
        rest = [DYNAMIC if size == DYNAMIC else size - start for size, start in zip(source, starts, strict=False)]
    elif DYNAMIC not in source and sizes.count(DYNAMIC) == 1 and 0 not in sizes:
        rest = [math.prod(source) // -math.prod(sizes)] * len(sizes)
    else:
        return
    filled = tuple(other if size == DYNAMIC else size for size, other in zip(sizes, rest, strict=False))
    if len(filled) == len(sizes) and filled != sizes:
        if not r.before:  # the sizes are in today's spelling, in which LLVM's validator refuses -1
            r.op.liberty = Fault("size_inferred", f"the sizes are {list(sizes)}, but TOSA has no size of -1")
        r.absorbed.append(last)
        r.op.operands[-1] = r.constant("sizes", filled, INDEX)


@_upgrades("transpose")
def _transpose(r: Rewrite) -> None:
    if r.has(2):
        r.op.attrs["perms"] = int_array(*r.absorb(r.op.operands.pop(), "perms"))


@_upgrades("resize")
def _resize(r: Rewrite) -> None:
    if r.has(1):
        if "scale" not in r.op.attrs:
            _resize_by_stride(r)
        cut_resize_border(r)
        r.op.operands += map(r.shape_from_attribute, ["scale", "offset", "border"])


def _resize_by_stride(r: Rewrite) -> None:
    """Output row y read input row (y * stride + offset) / 2**shift, or y * stride_fp + offset_fp."""
    attrs = r.op.attrs
    size, stride, offset = (attributes.integers(attrs.pop(name, None)) for name in ("output_size", "stride", "offset"))
    shift = attributes.integer(attrs.pop("shift", None))
    stride_fp, offset_fp = (attrs.pop(name, []) for name in ("stride_fp", "offset_fp"))
    source = shape(r.op.operands[0], 4)[1:3]
    if any(stride):
        if not 0 <= shift < 32:
            raise NoMeaning("attribute_invalid", f"shift is {shift}, but must be from 0 to 31")
        units = [1 << shift] * 2
    else:
        steps, starts = _fractions(stride_fp), _fractions(offset_fp)
        units = [math.lcm(a.denominator, b.denominator) for a, b in zip(steps, starts, strict=False)]
        stride, offset = (tuple(int(a * b) for a, b in zip(each, units, strict=False)) for each in (steps, starts))
    if DYNAMIC in source or any(len(pair) != 2 for pair in (size, stride, offset)):
        raise NoMeaning("shape_unknown", "it needs a static input, and two values in each of its attributes")
    border = [(size[i] - 1) * stride[i] + offset[i] - (source[i] - 1) * units[i] for i in (0, 1)]
    attrs |= {"scale": int_array(units[0], stride[0], units[1], stride[1]), "offset": int_array(*offset)}
    attrs["border"] = int_array(*border)


def _fractions(attr: object) -> list[Fraction]:
    """The ratios of small integers that these fp32 numbers were rounded from."""
    numbers = [attributes.number(item, _F32) for item in attr] if isinstance(attr, list) else []
    ratios = [Fraction(number).limit_denominator(_MAX_SCALE_NUMERATOR) for number in filter(math.isfinite, numbers)]
    if len(ratios) != len(numbers) or any(abs(a - b) > abs(a) / 2**22 for a, b in zip(ratios, numbers, strict=True)):
        raise NoMeaning("attribute_invalid", f"{numbers} are not ratios of integers up to {_MAX_SCALE_NUMERATOR}")
    return ratios


@_upgrades("rescale")
def _rescale(r: Rewrite) -> None:
    op, attrs = r.op, r.op.attrs
    if not op.operands or len(op.results) != 1:
        return
    if r.has(1):
        wide = attributes.flag(attrs.get("scale32"))
        for name, element in (("multiplier", _I32 if wide else _I16), ("shift", _I8)):
            op.operands.append(r.constant(name, attributes.integers(attrs.pop(name, None)), element))
    if r.has(3):
        op.operands += [r.zero_point("input_zp", op.operands[0]), r.zero_point("output_zp", op.results[0])]
    if "double_round" in attrs:
        # The flag meant nothing without scale32, and TOSA 1.0 forbids that pair.
        double = attributes.flag(attrs.pop("double_round")) and attributes.flag(attrs.get("scale32"))
        attrs.setdefault("rounding_mode", b"DOUBLE_ROUND" if double else b"SINGLE_ROUND")
    for name, value in (("input_unsigned", op.operands[0]), ("output_unsigned", op.results[0])):
        if tensor(value).element.storage.startswith("u"):
            attrs[name] = True


@_upgrades("cond_if", "while_loop")
def _outer_values(r: Rewrite) -> None:
    """Regions could use the values around them."""
    for region in r.op.regions:
        inner = list(region.walk())
        own = {value for op in inner for value in op.results}
        own.update(region.arguments, *(each.arguments for op in inner for each in op.regions))
        if outer := next((value for op in inner for value in op.operands if value not in own), None):
            r.forbid_today("region_not_isolated", f"a region uses %{outer.name}, but must take it as an argument")
        elif r.op.name == "tosa.cond_if" and r.op.operands[1:] and not region.arguments:
            r.forbid_today("region_not_isolated", "a region has no arguments, but needs one for each input")


@_upgrades("variable")
def _variable(r: Rewrite) -> None:
    """One tensor type became an element type and `var_shape`."""
    declared = r.op.attrs.get("type")
    if isinstance(declared, Tensor):
        if declared.shape is None:
            raise NoMeaning("variable_dynamic", f"it is {declared}, but needs a fixed shape")
        r.op.attrs |= {"type": declared.element, "var_shape": index_constant(declared.shape)}
