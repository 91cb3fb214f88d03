"""Time one token through a large matrix of each type of weights, beside merely reading memory."""

import argparse
import statistics
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

import tosa_jit
from perf import options
from perf.engines import Array
from perf.report import finish, number, print_table, progress
from perf.worker import median_seconds
from tosa_jit import Builder, DType
from tosa_jit.dtypes import BLOCK
from tosa_jit.ir import Graph

_DEPTH = 4096
_READING = "reading alone"


class _Kind(NamedTuple):
    bytes_each: float  # as the kernels keep a weight
    build: Callable[[Array], tuple[Graph, list[Array]]]  # from int8[channels, 1, 1, depth]


def _product(dtype: DType, weights: Callable[[Builder, Array], object], codes: Array) -> tuple[Graph, list[Array]]:
    b, x = Builder(), np.ones((1, 1, 1, _DEPTH), dtype.numpy)
    return b.build(b.conv2d(b.input("x", dtype, x.shape), weights(b, codes))), [x]


def _plain(dtype: DType, codes: Array) -> tuple[Graph, list[Array]]:
    """A third is exact in no narrower float."""
    return _product(
        dtype, lambda _, codes: (codes / np.float32(3) if dtype.is_float else codes).astype(dtype.numpy), codes
    )


def _int4(b: Builder, codes: Array) -> object:
    return b.const(codes >> 4, DType.INT4)


def _dequantized(b: Builder, codes: Array) -> object:
    scales = np.linspace(1, 2, len(codes), dtype=np.float32).reshape(-1, 1, 1, 1)
    return b.mul(b.cast(b.const(codes), dtype=DType.FP32), scales)


def _in_blocks(dtype: DType, codes: Array) -> tuple[Graph, list[Array]]:
    b, values = Builder(), (codes & 7).reshape(1, -1, _DEPTH).view(dtype.numpy)
    scales = (codes[..., ::BLOCK] & 7 | 120).reshape(1, -1, _DEPTH // BLOCK).view(DType.FP8UE8M0.numpy)
    x = [values[:, :1], scales[:, :1]]
    given = b.input("x", dtype, x[0].shape), b.input("scales", DType.FP8UE8M0, x[1].shape)
    return b.build(b.matmul_t_block_scaled(*given, b.const(values, dtype), b.const(scales, DType.FP8UE8M0))), x


def _reading(codes: Array) -> tuple[Graph, list[Array]]:
    b, x = Builder(), codes.reshape(-1, _DEPTH).astype(np.int32)
    return b.build(b.reduce_max(b.input("x", DType.INT32, x.shape), axis=1)), [x]


_KINDS = {
    _READING: _Kind(4, _reading),
    **{x.label: _Kind(x.bits / 8, partial(_plain, x)) for x in (DType.FP32, DType.BF16, DType.FP16, DType.FP8E4M3)},
    "int8": _Kind(1, partial(_plain, DType.INT8)),
    "int4": _Kind(0.5, partial(_product, DType.INT8, _int4)),
    "int8, CAST and MUL": _Kind(1, partial(_product, DType.FP32, _dequantized)),
    **{
        f"{x.label} in blocks": _Kind(1 + 4 / BLOCK, partial(_in_blocks, x))
        for x in (DType.MXINT8, DType.FP8E4M3, DType.FP4E2M1)
    },
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_timing(parser, rounds=9, seconds=0.02)
    parser.add_argument("--channels", type=options.positive(int), default=49152, help="default: %(default)s")


def main(args: argparse.Namespace) -> int:
    codes = np.random.default_rng(0).integers(-128, 128, (args.channels, 1, 1, _DEPTH), np.int8)
    calls = {}
    for name in dict.fromkeys([_READING, *options.chosen(_KINDS, args.only)]):
        progress(name)
        graph, inputs = _KINDS[name].build(codes)
        calls[name] = partial(tosa_jit.compile(graph, threads=args.threads).run, inputs)
    rounds = [{name: median_seconds(call, args.seconds) for name, call in calls.items()} for _ in range(args.rounds)]
    seconds = {name: statistics.median(each[name] for each in rounds) for name in calls}
    rates = {name: codes.size * _KINDS[name].bytes_each / taken for name, taken in seconds.items()}
    print(f"One token through {_DEPTH} x {args.channels} weights on {args.threads} threads")
    print_table(
        [
            {
                "weights": name,
                "ms": number(seconds[name], 1e3),
                "GB/s": number(rate, 1e-9),
                "of reading": number(rate / rates[_READING], 100, "%"),
            }
            for name, rate in rates.items()
        ]
    )
    return finish(args, [{"name": name, "seconds": seconds[name], "bytes_a_second": rates[name]} for name in calls])
