"""Seeded cases that reach every kind of kernel, and their outcomes in a form that two machines can compare."""

import hashlib
from collections import Counter

import numpy as np

import tosa_jit
from tosa_jit import Builder, DType
from tosa_jit.conformance.construct import Case, Seeded, Style, graph_case, operator_case
from tosa_jit.conformance.construct.steps import FAMILIES
from tosa_jit.spec import OPERATORS

SMALL_MODELS = ("tflite_anomaly_int8", "tflite_kws_int8", "tflite_resnet8_int8", "tflite_vww_int8")


def outcome(case, **options):
    """A digest of each output's bits, NaN payloads aside; or the rule that the case breaks."""
    try:
        outputs = tosa_jit.execute(case.graph, case.inputs, custom=case.custom, **options)
    except tosa_jit.UnpredictableError as error:
        return error.rule
    with np.errstate(invalid="ignore"):
        return {
            name: hashlib.sha256((y != y).tobytes() + y[y == y].tobytes()).hexdigest()[:16]
            for name, y in outputs.items()
        }


def model(folder):
    return Case(tosa_jit.load(folder / "model.tosa"), [np.load(file) for file in sorted(folder.glob("input_*.npy"))])


def draft_sample(operator, every=False):
    """The draft's rows: all, or a few, each with types that the others have least."""
    left, seen, chosen = Seeded(operator.name).shuffled(operator.rows[len(operator.stable) :]), Counter(), []
    while left and (every or len(chosen) < (6 if "CAST" in operator.name else 2)):
        chosen.append(left.pop(min(range(len(left)), key=lambda k: sum(seen[x] for x in left[k].types.values()))))
        seen.update(chosen[-1].types.values())
    return chosen


def operators(every_row=False):
    """Each operator that computes, in one of its type rows or in all, by name."""
    for name, operator in OPERATORS.items():
        if operator.family in FAMILIES:
            for row in (*operator.stable, *draft_sample(operator)) if every_row else [Seeded(name).pick(operator.rows)]:
                style = Style(max_elements=4096, ranks=(2, 3), sizes=(3, 70) if "CONV" not in name else (3, 12))
                yield f"{name} {row}", operator_case(Seeded(name, str(row)), operator, row, style).materialised()


def graphs(count):
    for seed in range(count):
        yield f"graph {seed}", graph_case(Seeded("sample", seed), Style(max_elements=4096, undefined=10)).materialised()


def _random(dtype, *shape):
    random = np.random.default_rng(shape)
    return (random.normal(size=shape) if dtype.is_float else random.integers(-128, 128, shape)).astype(dtype.numpy)


def _single(op, dtype, x, /, *constants, **attrs):
    b = Builder()
    y = b.op(op, b.input("x", dtype, x.shape), *[b.const(array) for array in constants], **attrs)
    return Case(b.build({"y": y}), [x])


def _convolution(op, dtype, kernel, channels, weight_zp=0, stride=1):
    total, acc_type = (dtype, DType.FP32) if dtype.is_float else (DType.INT32,) * 2
    shape = (kernel, kernel, channels, 1) if "DEPTHWISE" in op else (channels, kernel, kernel, channels)
    zero_points = (np.array([0 if dtype.is_float else value], dtype.numpy) for value in (-7, weight_zp))
    attrs = {"pad": (kernel // 2,) * 4, "stride": (stride,) * 2, "dilation": (1, 1), "local_bound": False}
    x, w = _random(dtype, 1, 15 + stride, 15 + stride, channels), _random(dtype, *shape)
    return _single(op, dtype, x, w, _random(total, channels), *zero_points, acc_type=acc_type, **attrs)


def corners():
    """What random cases reach too seldom: whole tiles, every byte of a table, every code of a narrow float."""
    for dtype in (DType.INT8, DType.FP32):
        yield f"pointwise {dtype}", _convolution("CONV2D", dtype, 1, 67)
        yield f"3x3 {dtype}", _convolution("CONV2D", dtype, 3, 64, weight_zp=3)
        yield f"deep {dtype}", _single("CONV2D", dtype, _random(dtype, 1, 5, 5, 4200), _random(dtype, 20, 1, 1, 4200))
    yield (
        "few channels",
        _single("CONV2D", DType.INT8, _random(DType.INT8, 1, 9, 9, 16), _random(DType.INT8, 6, 3, 3, 16)),
    )
    b, x = Builder(), _random(DType.FP32, 1, 1, 256)
    weights = b.mul(b.cast(b.const(_random(DType.INT8, 1, 256, 260)), dtype=DType.FP32), _random(DType.FP32, 1, 1, 260))
    yield "scaled weights", Case(b.build({"y": b.matmul(b.input("x", DType.FP32, x.shape), weights)}), [x])
    b, x = Builder(), _random(DType.INT16, 1, 9, 9, 67) * np.int16(255)
    y = b.conv2d(b.input("x", DType.INT16, x.shape), _random(DType.INT8, 67, 1, 1, 67))
    yield "pointwise int16", Case(b.build({"y": y}), [x])
    for dtype in (DType.INT8, DType.FP16, DType.FP32):
        for window in ((3, 40, 0, 1), (3, 70, 0, 2), (5, 9, 0, 2), (3, 40, 3, 1), (13, 20, 0, 1), (5, 5, 3, 2)):
            yield f"depthwise {dtype} {window}", _convolution("DEPTHWISE_CONV2D", dtype, *window)
    yield "whole lines", _single("TRANSPOSE", DType.INT8, _random(DType.INT8, 1024, 70), perms=(1, 0))
    for dtype in (DType.INT8, DType.INT16, DType.FP32):
        for columns in (3, 70):
            yield f"transpose {dtype} {columns}", _single("TRANSPOSE", dtype, _random(dtype, columns, 67), perms=(1, 0))
    for size in (5, 9, 17, 33, 300):
        x = np.arange(size * 256).astype(np.int8).reshape(256, size)
        b = Builder()  # a slice keeps the rows apart, so that each size has its own number of lanes
        rows = b.slice(b.input("x", DType.INT8, x.shape), (0, 0), (256, size - 1))
        yield f"table {size}", Case(b.build({"y": b.table(rows, b.const(_random(DType.INT8, 256)))}), [x])
    for dtype in (DType.FP16, DType.BF16, DType.FP8E4M3, DType.FP8E5M2):
        codes = np.arange(1 << 8 * dtype.numpy.itemsize).astype(f"u{dtype.numpy.itemsize}").view(dtype.numpy)
        ties = (np.arange(1 << 20, dtype=np.uint32)[::7] << 12).view(np.float32)
        yield f"from {dtype}", _single("CAST", dtype, codes, dtype=DType.FP32)
        yield f"to {dtype}", _single("CAST", DType.FP32, ties, dtype=dtype)
    anything = np.random.default_rng(0).integers(0, 1 << 32, 999, np.uint32).view(np.float32)
    for op in ("EXP", "LOG", "TANH", "SIGMOID", "ERF", "SIN", "RSQRT", "FLOOR", "CEIL"):
        yield op, _single(op, DType.FP32, np.concatenate([anything, 4 * _random(DType.FP32, 999)]))
    b, signal = Builder(), _random(DType.FP32, 2, 32, 64)
    yield "RFFT2D", Case(b.build(b.rfft2d(b.input("x", DType.FP32, signal.shape), local_bound=False)), [signal])
    yield "overflow", _single("ABS", DType.INT32, np.int32([*range(99), -(1 << 31)]))
