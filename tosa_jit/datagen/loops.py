"""The generators' Numba kernels. Each fills one chunk, and needs nothing from the chunks before it.

They use only integers and correctly rounded fp64 operations, so their bits are the same on every machine.
Each stage is a plain loop over a block on the stack, which Numba turns into vector code.
"""

from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from tosa_jit.datagen.generate import CHUNK, MAGNITUDES, UNIFORM, DotProductArgs, Output, RandomArgs, RepeatArgs
from tosa_jit.kernels.codegen.intrinsics import inline, record, words

_GOLDEN, _MIX_1, _MIX_2 = map(np.uint64, (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB))
_LOW_32 = np.uint64(0xFFFFFFFF)
_BLOCK = 256


def _type_block(_: Any, kind: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, _args: Any) -> Any:
        return cgutils.alloca_once(builder, context.get_data_type(kind.instance_type), _BLOCK)

    return types.CPointer(kind.instance_type)(kind), generate


def _type_pointer(_: Any, kind: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.inttoptr(args[1], context.get_value_type(signature.return_type))

    return types.CPointer(kind.instance_type)(kind, types.int64), generate


_block = intrinsic(_type_block)  # _block(np.int64) is room for _BLOCK elements in the caller's frame
_pointer = intrinsic(_type_pointer)


@inline
def _float(bits: int) -> Any:
    return np.int64(bits).view(np.float64)


@inline
def _bits(value: float) -> Any:
    return np.float64(value).view(np.int64)


@inline
def _copy(target: Any, bits: Any, count: int) -> None:
    for j in range(count):
        target[j] = bits[j]


@inline
def _store(out: Output, start: int, bits: Any) -> None:
    """Write the low bytes of a block to the output from element `start` on, stopping at its end."""
    address, count = out.data + start * out.itemsize, min(_BLOCK, out.size - start)
    if out.itemsize == 1:
        _copy(_pointer(np.int8, address), bits, count)
    elif out.itemsize == 2:
        _copy(_pointer(np.int16, address), bits, count)
    elif out.itemsize == 4:
        _copy(_pointer(np.int32, address), bits, count)
    else:
        _copy(_pointer(np.int64, address), bits, count)


@inline
def _rounded(out: Output, value: float) -> Any:
    """The bits of a value within the type's range. Adding `magic` leaves its size in units of the last place."""
    exponent = max(_bits(abs(value)) >> 52, out.least_exponent)
    magic = (exponent + 52 - out.fraction_bits) << 52
    magnitude = _bits(abs(value) + _float(magic)) - magic + ((exponent - out.least_exponent) << out.fraction_bits)
    return magnitude | ((_bits(value) >> 63) & out.sign)


@inline
def _store_floats(out: Output, start: int, values: Any, bits: Any) -> None:
    """Round a block of fp64 values and write them as `_store` does. `bits` is room for another block."""
    if out.itemsize == 4:
        _copy(_pointer(np.float32, out.data + start * 4), values, min(_BLOCK, out.size - start))
        return
    for j in range(_BLOCK):
        bits[j] = _rounded(out, values[j])
    _store(out, start, bits)


@inline
def _chunk_blocks(out: Output, chunk: int) -> range:
    return range(chunk * CHUNK, min(out.size, (chunk + 1) * CHUNK), _BLOCK)


@inline
def _mix(z: Any) -> Any:
    """SplitMix64's output function."""
    z = (z ^ (z >> np.uint64(30))) * _MIX_1
    z = (z ^ (z >> np.uint64(27))) * _MIX_2
    return z ^ (z >> np.uint64(31))


@inline
def _high_product(a: Any, b: Any) -> Any:
    """The upper half of a 128-bit product, from products of 32 bits, which have vector instructions."""
    half = np.uint64(32)
    middle = (a >> half) * (b & _LOW_32) + (((a & _LOW_32) * (b & _LOW_32)) >> half)
    return (a >> half) * (b >> half) + (middle >> half) + (((a & _LOW_32) * (b >> half) + (middle & _LOW_32)) >> half)


def repeat(address: int, chunk: int, _frame: int) -> int:
    args = record(RepeatArgs, address, 0)
    out = record(Output, args.output, 0)
    start, end = chunk * CHUNK, min(out.size, (chunk + 1) * CHUNK)
    while start < end:
        entry = start % args.length
        count = min(args.length - entry, end - start)
        target, source = out.data + start * out.itemsize, args.table + entry * out.itemsize
        _copy(_pointer(np.int8, target), _pointer(np.int8, source), count * out.itemsize)
        start += count
    return 0


def random(address: int, chunk: int, _frame: int) -> int:
    args = record(RandomArgs, address, 0)
    out, key = record(Output, args.output, 0), _mix(np.uint64(args.seed))
    counters, bits, values = _block(np.uint64), _block(np.int64), _block(np.float64)
    low, high, span = _float(args.low), _float(args.high), np.uint64(args.span)
    for j in range(_BLOCK):
        counters[j] = key + np.uint64(chunk * CHUNK + j + 1) * _GOLDEN
    for start in _chunk_blocks(out, chunk):
        for j in range(_BLOCK):
            bits[j] = _mix(counters[j])
            counters[j] += np.uint64(_BLOCK) * _GOLDEN
        if args.kind == UNIFORM:
            for j in range(_BLOCK):
                unit = _float(np.int64(np.uint64(bits[j]) >> np.uint64(12)) | _bits(1.0)) - 1
                value = low * (1 - unit) + high * unit
                value = low if value < low else value
                values[j] = high if value > high else value
            _store_floats(out, start, values, bits)
            continue
        for j in range(_BLOCK):
            bits[j] = _high_product(np.uint64(bits[j]), span) + np.uint64(args.low)
        if args.kind == MAGNITUDES:
            for j in range(_BLOCK):
                bits[j] = abs(bits[j]) | ((bits[j] >> 63) & out.sign)
        _store(out, start, bits)
    return 0


@inline
def _jump(number: int, steps: int) -> tuple[Any, Any]:
    """The factor and term that move the specification's `set_data` for set `number` on by `steps`, by squaring."""
    one = np.uint64(1)
    factor, term, multiplier, increment = one, np.uint64(0), np.uint64((8 * number + 1) * 0x705A5E75), one
    while steps:
        if steps & 1:
            factor, term = factor * multiplier, term * multiplier + increment
        multiplier, increment, steps = multiplier * multiplier, increment * multiplier + increment, steps >> 1
    return factor & _LOW_32, term & _LOW_32


@inline
def _start_states(states: Any, number: int, index: int, stride: int) -> tuple[Any, Any]:
    """Set a block of states from `index` on, and return the jump to the next block."""
    factor, term = _jump(number, index + 1)
    state = factor + term
    factor, term = _jump(number, stride)
    for j in range(_BLOCK):
        states[j], state = state, state * factor + term
    return _jump(number, stride * _BLOCK)


@inline
def _set_data(state: Any) -> Any:
    """The state's top bit is the sign. All but the last step is exact in fp32, of which a vector holds more."""
    magnitude = np.float32(np.float32(np.int32(state & 0x7FFFFFFF)) * np.float32(2.0**-31))
    return np.float64(np.int32(magnitude.view(np.int32) | (state & -0x80000000)).view(np.float32))


@inline
def _exp_of_quarter(x: float) -> float:
    """exp(x / 4) for x from -1 to 1: the C library's last bit differs between machines."""
    t = x / 4
    t2 = t * t
    t4 = t2 * t2
    low = (1 + t) + t2 * (1 / 2 + t * (1 / 6))
    middle = (1 / 24 + t * (1 / 120)) + t2 * (1 / 720 + t * (1 / 5040))
    high = (1 / 40320 + t * (1 / 362880)) + t2 * (1 / 3628800 + t * (1 / 39916800))
    return low + t4 * (middle + t4 * high)


@inline
def _eighth_power(root: float) -> float:
    root *= root
    root *= root
    return root * root


@inline
def _row_is_marked(args: DotProductArgs, row: int) -> bool:
    """Whether the row's indices are, modulo their periods, those of the `k` that the test set singles out."""
    for axis in range(args.outer_rank):
        entry = words(args.outer_axes + 32 * axis)
        if row // entry[0] % entry[1] % entry[2] != entry[3]:
            return False
    return True


@inline
def _is_live(args: DotProductArgs, a: float) -> bool:
    """In sets 0 and 4, whether this operand is the one of each pair that is not zero."""
    return (a < 0) != (args.parameter == 0)


@inline
def _test_values(args: DotProductArgs, a: Any, b: Any, values: Any) -> None:
    """`tosa_pro_fp_data` where `k` is not singled out, given the states of the values of `set_data` that it reads."""
    scale = _float(args.scale)
    if args.test_set == 1:
        for j in range(_BLOCK):
            values[j] = scale * ((-0.75 if _set_data(a[j]) < 0 else 0.75) + 0.25 * _set_data(b[j]))
    elif args.test_set == 2:
        for j in range(_BLOCK):
            values[j] = _set_data(a[j]) / scale
    elif args.test_set == 3:
        for j in range(_BLOCK):
            values[j] = _exp_of_quarter(_set_data(a[j]))
        for j in range(_BLOCK):
            values[j] = _eighth_power(values[j]) * _set_data(b[j])
    elif args.test_set == 5:
        for j in range(_BLOCK):
            values[j] = scale * _set_data(a[j])
    else:
        for j in range(_BLOCK):
            value = scale * _set_data(b[j])
            values[j] = value if _is_live(args, _set_data(a[j])) else 0.0


@inline
def _marked_value(args: DotProductArgs, a: float) -> float:
    if args.test_set == 3:
        return -16.0 if a < 0 else 16.0
    return 1.0 if args.test_set == 2 else _is_live(args, a) - 0.5


@inline
def _mark(args: DotProductArgs, start: int, a: Any, values: Any) -> None:
    """Replace the elements of a block whose `k` is singled out."""
    for row in range(start // args.row_length, (start + _BLOCK - 1) // args.row_length + 1):
        if _row_is_marked(args, row):
            offset = row * args.row_length - start
            for j in range(max(0, offset + args.first_marked), min(_BLOCK, offset + args.marked_end)):
                values[j] = _marked_value(args, _set_data(a[j]))


def dot_product(address: int, chunk: int, _frame: int) -> int:
    args = record(DotProductArgs, address, 0)
    out, a, b, bits = record(Output, args.output, 0), _block(np.int32), _block(np.int32), _block(np.int64)
    values, index, number = _block(np.float64), args.first + chunk * CHUNK, 3 * args.test_set
    if args.test_set in (0, 4):  # both operands read the same two sequences
        jump_a, jump_b = _start_states(a, number, index, 1), _start_states(b, number + 1, index, 1)
    else:
        number, stride = number + args.parameter, 2 if args.test_set in (1, 3) else 1
        jump_a = _start_states(a, number, index * stride, stride)
        jump_b = _start_states(b, number, index * stride + 1, stride)
    for start in _chunk_blocks(out, chunk):
        _test_values(args, a, b, values)
        if args.marked_end:
            _mark(args, start, a, values)
        _store_floats(out, start, values, bits)
        for j in range(_BLOCK):
            a[j] = np.uint64(a[j]) * jump_a[0] + jump_a[1]
            b[j] = np.uint64(b[j]) * jump_b[0] + jump_b[1]
    return 0
