"""Faults in addressing: broadcasts, the layout operators, GATHER and SCATTER, control flow and variables."""

import numpy as np

from support.faults.planting import ALL_FLOATS, fault
from support.faults.rounding import rounded, saturate, through_fp32, unsigned, wrap
from tosa_jit import DType
from tosa_jit.spec.number_formats import normal_max, normal_min

BINARY = (
    "ADD SUB MUL INTDIV POW MAXIMUM MINIMUM EQUAL GREATER GREATER_EQUAL BITWISE_AND BITWISE_OR BITWISE_XOR "
    "LOGICAL_AND LOGICAL_OR LOGICAL_XOR ARITHMETIC_RIGHT_SHIFT LOGICAL_LEFT_SHIFT LOGICAL_RIGHT_SHIFT SELECT"
)
UNARY = "ABS NEGATE BITWISE_NOT LOGICAL_NOT CLZ CLAMP TABLE CAST RESCALE CEIL FLOOR EXP LOG RECIPROCAL RSQRT TANH"
LAYOUT = "CONCAT PAD RESHAPE REVERSE SLICE TILE TRANSPOSE IDENTITY GATHER SCATTER"


def broadcast_operands(s):
    """The operands that are broadcast against each other."""
    return s.operands[: 3 if s.op == "SELECT" else 2]


@fault(f"{BINARY} {UNARY} {LAYOUT}")
def element_index_wraps_at_16_bits(s):
    size = s.node.outputs[0].size
    return np.ravel(s.right)[np.arange(size) % 2**16].reshape(s.node.outputs[0].shape) if size > 2**16 else None


@fault(f"{BINARY} {UNARY} {LAYOUT}")
def last_partial_vector_unwritten(s):
    shape, size = s.node.outputs[0].shape, s.node.outputs[0].size
    if size < 64:
        return None
    return np.where(np.arange(size).reshape(shape) < size // 64 * 64, s.right, np.zeros((), s.right.dtype))


@fault(BINARY)
def broadcast_repeats_the_flat_operand(s):
    return s.result(*(np.resize(x, s.node.outputs[0].shape) for x in broadcast_operands(s)))


@fault(BINARY)
def first_operand_is_never_broadcast(s):
    shape = s.node.outputs[0].shape
    return s.result(np.resize(s.x, shape)) if s.x.shape != shape else None


@fault("SUB INTDIV POW GREATER GREATER_EQUAL")
def operands_swapped_to_put_the_broadcast_one_second(s):
    return s.result(s.y, s.x) if s.x.size < s.y.size else None


@fault(BINARY)
def broadcast_handles_four_axes_only(s):
    return s.result(None, np.broadcast_to(s.y[:1], s.y.shape)) if s.y.ndim > 4 else None


@fault(f"{LAYOUT} SELECT", "i32")
def integers_moved_as_floats(s):
    return saturate(through_fp32(s.right), 32)


@fault(f"{LAYOUT} SELECT", ALL_FLOATS)
def moved_nan_becomes_zero(s):
    return np.where(np.isnan(s.right), 0, s.right)


@fault(LAYOUT, "fp16 bf16 fp32 fp8e5m2")
def moved_infinity_saturates(s):
    return np.clip(s.right, -normal_max(s.target), normal_max(s.target))


@fault(LAYOUT, "fp8e4m3 fp8e5m2")
def moved_fp8_subnormals_flushed(s):
    return np.where(np.abs(s.right) < normal_min(s.target), 0, s.right)


@fault(LAYOUT, "i8 i16")
def moved_through_a_symmetric_clamp(s):
    return np.maximum(s.right, s.target.limits[0] + 1)


@fault("IDENTITY CONST", to="i48")
def wide_integers_stored_in_32_bits(s):
    return wrap(np.asarray(s.right), 32)


@fault("IDENTITY CONST", to="i4")
def nibbles_swapped(s):
    flat = np.ravel(s.right)
    return flat[np.minimum(np.arange(flat.size) ^ 1, flat.size - 1)].reshape(s.node.outputs[0].shape)


@fault("PAD")
def pad_constant_ignored(s):
    return s.result(None, None, np.zeros_like(s.operands[2]))


@fault("PAD", "i16 i32")
def pad_constant_has_half_its_bits(s):
    return s.result(None, None, wrap(s.operands[2], s.target.bits // 2))


@fault("PAD", "fp32")
def pad_constant_rounded_to_bf16(s):
    return s.result(None, None, rounded(s.operands[2], DType.BF16))


@fault("PAD")
def pad_sides_swapped(s):
    return s.result(None, s.y.reshape(-1, 2)[:, ::-1].ravel())


@fault("PAD")
def pad_amount_has_8_bits(s):
    before, after = s.y[::2], s.y[1::2]
    return s.result(None, np.stack([before % 256, after + before - before % 256], 1).ravel())


@fault("CONCAT")
def concat_always_along_the_first_axis(s):
    return np.concatenate([x.ravel() for x in s.operands]).reshape(s.node.outputs[0].shape)


@fault("CONCAT")
def concat_offsets_assume_equal_parts(s):
    output, step = np.zeros_like(s.right), s.x.shape[s.axis]
    along = np.moveaxis(output, s.axis, 0)
    for index, x in enumerate(s.operands):
        room = along[index * step : index * step + x.shape[s.axis]]
        room[...] = np.moveaxis(x, s.axis, 0)[: len(room)]
    return output


@fault("CONCAT")
def concat_takes_eight_inputs(s):
    return np.concatenate(s.operands[:8], s.axis)


@fault("RESHAPE")
def reshape_in_channels_first_order(s):
    return np.moveaxis(s.x, -1, 1).reshape(s.y) if s.x.ndim == 4 else None


@fault("REVERSE")
def reverse_within_vectors_only(s):
    length = s.x.shape[s.axis]
    return s.x.take(np.concatenate([np.arange(k, min(k + 32, length))[::-1] for k in range(0, length, 32)]), s.axis)


@fault("REVERSE")
def reverse_also_reverses_inner_axes(s):
    return np.flip(s.x, tuple(range(s.axis, s.x.ndim)))


@fault("SLICE")
def slice_start_aligned_down(s):
    return s.result(None, np.append(s.y[:-1], s.y[-1] // 4 * 4))


@fault("SLICE", bits=(8, 16))
def slice_start_is_narrow(s, bits):
    return s.result(None, s.y % 2**bits)


@fault("TILE")
def tile_repeats_each_element(s):
    y = s.x
    for axis, times in enumerate(s.y):
        y = y.repeat(times, axis)
    return y


@fault("TILE")
def tile_count_has_8_bits(s):
    return s.result(None, (s.y - 1) % 256 + 1)


@fault("TRANSPOSE")
def transpose_by_the_inverse_permutation(s):
    return s.x.transpose(np.argsort(s.perms)).reshape(s.node.outputs[0].shape)


@fault("TRANSPOSE")
def transpose_that_keeps_the_shape_dropped(s):
    return s.x if s.x.shape == s.node.outputs[0].shape else None


@fault("TRANSPOSE")
def transpose_leaves_out_ragged_tiles(s):
    y = s.right.copy()
    if y.ndim < 2 or s.perms[-1] == y.ndim - 1 or min(y.shape[-1], s.x.shape[-1]) < 16:
        return None
    y[..., y.shape[-1] // 16 * 16 :] = 0
    return y


@fault("GATHER SCATTER", bits=(8, 15, 16))
def row_index_is_narrow(s, bits):
    index, batch = unsigned(s.y, bits), np.arange(len(s.x))[:, None]
    if s.op == "GATHER":
        return s.x[batch, index]
    output = s.x.copy()
    output[batch, index] = s.operands[2]
    return output


@fault("GATHER SCATTER")
def all_batches_use_the_first_indices(s):
    return s.result(None, np.broadcast_to(s.y[:1], s.y.shape))


@fault("GATHER")
def last_row_is_out_of_reach(s):
    return s.result(None, np.minimum(s.y, max(s.x.shape[1] - 2, 0)))


@fault("SCATTER")
def scatter_does_not_copy_the_other_rows(s):
    return s.result(np.zeros_like(s.x))


@fault("SCATTER")
def scatter_sorts_its_indices(s):
    return s.result(None, np.sort(s.y, 1))


@fault("COND_IF", branch=("then_graph", "else_graph"))
def one_branch_always_taken(s, branch):
    return s.machine.call(s.node.attrs[branch], s.stored[1:])


def looped(s, most=None, tested_first=True):
    values, turns = s.stored, 0
    while (turns == 0 and not tested_first) or (turns != most and s.machine.call(s.cond_graph, values)[0].item()):
        values, turns = s.machine.call(s.body_graph, values), turns + 1
    return values


@fault("WHILE_LOOP")
def loop_tests_after_the_body(s):
    return looped(s, tested_first=False)


@fault("WHILE_LOOP", most=(1, 255))
def loop_stops_early(s, most):
    return looped(s, most)


@fault("WHILE_LOOP")
def loop_values_updated_one_by_one(s):
    """A body that swaps two values then loses one."""
    values, body = list(s.stored), s.body_graph
    for _ in range(1000):
        if not s.machine.call(s.cond_graph, values)[0].item():
            break
        results = s.machine.call(body, values)
        for index, output in enumerate(body.outputs):
            values[index] = values[body.inputs.index(output)] if output in body.inputs else results[index]
    return values


@fault("VARIABLE_WRITE")
def variable_write_lost(s):
    s.machine.variables.setdefault(s.name, np.zeros_like(s.stored[0]))
    return []


@fault("VARIABLE_READ")
def second_read_merged_with_the_first(s):
    return s.machine.variables.setdefault(f"{s.name} as first read", s.machine.variables[s.name])
