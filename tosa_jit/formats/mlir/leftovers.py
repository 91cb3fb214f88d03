"""Older MLIR let a stride leave rows over, and dropped them. TOSA 1.0 refuses that, so they are cut beforehand."""

from tosa_jit.formats.mlir import attributes
from tosa_jit.formats.mlir.rewrite import Rewrite, int_array, tensor
from tosa_jit.ir import DYNAMIC

# The axes of a convolution's weights that hold its window.
_WINDOW_AXES = {"tosa.conv2d": slice(1, 3), "tosa.conv3d": slice(1, 4), "tosa.depthwise_conv2d": slice(0, 2)}


def cut_leftovers(r: Rewrite) -> None:
    """Take what no window reads from the padding at the end of each axis, and then from the input.

    Attributes that make no sense are left for the validator to name.
    """
    attrs, x = r.op.attrs, r.op.operands[0]
    if not {"pad", "stride"} <= attrs.keys():
        return
    pad, strides = list(attributes.integers(attrs["pad"])), attributes.integers(attrs["stride"])
    sizes, extents = list(tensor(x).shape or ()), _extents(r)
    if not len(pad) == 2 * len(strides) == 2 * len(extents) == 2 * (len(sizes) - 2):
        return
    for axis, (stride, extent) in enumerate(zip(strides, extents, strict=True)):
        size, before, after = sizes[axis + 1], pad[2 * axis], pad[2 * axis + 1]
        travel = size + before + after - extent
        if min(size, stride, extent) < 1 or min(travel, before, after) < 0:
            continue
        of_padding = min(travel % stride, after)
        of_input = travel % stride - of_padding
        if of_input < size:
            pad[2 * axis + 1], sizes[axis + 1] = after - of_padding, size - of_input
    attrs["pad"] = int_array(*pad)
    if tuple(sizes) != tensor(x).shape:
        r.op.operands[0] = r.cropped(x, tuple(sizes))


def _extents(r: Rewrite) -> list[int]:
    """The size of the window along each axis, dilation included."""
    if r.op.name not in _WINDOW_AXES:
        return list(attributes.integers(r.op.attrs.get("kernel", [])))
    taps = (tensor(r.op.operands[1]).shape or ())[_WINDOW_AXES[r.op.name]]
    pairs = zip(taps, attributes.integers(r.op.attrs.get("dilation", [])), strict=False)
    return [DYNAMIC if count == DYNAMIC else (count - 1) * step + 1 for count, step in pairs]


def cut_resize_border(r: Rewrite) -> None:
    """Take from RESIZE's border the fraction of an output row that it would end in."""
    attrs, sizes = r.op.attrs, (tensor(r.op.operands[0]).shape or ())[1:3]
    scale, offset, border = (list(attributes.integers(attrs.get(name))) for name in ("scale", "offset", "border"))
    if (len(sizes), len(scale), len(offset), len(border)) != (2, 4, 2, 2):
        return
    for axis, (size, numerator, denominator) in enumerate(zip(sizes, scale[::2], scale[1::2], strict=True)):
        if size != DYNAMIC and denominator > 0:
            border[axis] -= ((size - 1) * numerator - offset[axis] + border[axis]) % denominator
    attrs["border"] = int_array(*border)
