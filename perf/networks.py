"""Time networks outside the zoo, in fp32 and int8, beside ONNX Runtime and OpenVINO."""

import argparse
import tempfile
from collections.abc import Callable, Iterator, Sequence
from importlib.util import find_spec
from pathlib import Path

import numpy as np

import tosa_jit
from perf import models, options
from perf.architectures import INPUT_SHAPES
from perf.checks import unequal, unlike
from perf.engines import OURS, RUNTIMES, Array, Job
from perf.layers import Net, Tensor, for_twin
from perf.report import count_macs
from tosa_jit import oracle

_NETWORKS = {f"{write.__name__}_{kind}": (write, kind == "int8") for write in INPUT_SHAPES for kind in ("fp32", "int8")}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    engines = [OURS, "onnxruntime", "openvino"]
    options.add_engines(parser, [*engines, "reference", "iree"], engines)
    options.add_timing(parser, rounds=7, seconds=0.06)


def main(args: argparse.Namespace) -> int:
    if not find_spec("onnx"):
        print("There are no twins for the runtimes: onnx is not installed")
    return models.run(args, jobs(args.only), dict.fromkeys(_NETWORKS, 1), mean_targets={})


def jobs(only: Sequence[str]) -> Iterator[Job]:
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.chosen(_NETWORKS, only):
            yield _job(Path(scratch, f"{name}.tosa"), *_NETWORKS[name])


def _job(file: Path, write: Callable[[Net, Tensor], Tensor], quantized: bool) -> Job:
    sample = np.random.default_rng(1).uniform(-1, 1, INPUT_SHAPES[write]).astype(np.float32)
    net = Net()
    y = write(net, net.input(sample.shape))
    if quantized:  # the same layers again, with the range that each tensor has in fp32
        net = Net(list(oracle.run(net.tosa.b.build(net.tosa.results), [sample]).values()))
        y = write(net, x := net.input(sample.shape))
        sample = (sample / x.real.scale + x.real.zero).round().clip(-128, 127).astype(np.int8)
    graph = net.tosa.b.build(y.real.value)
    tosa_jit.save(graph, file)
    expected = list(oracle.run(graph, [sample]).values())
    if twin := file.with_suffix(".onnx") if find_spec("onnx") else None:
        twin.write_bytes(net.twin(for_twin(sample), y))

    def check(engine: str, outputs: Sequence[Array]) -> str | None:
        if engine not in RUNTIMES:
            return unequal(outputs, expected)
        wanted = list(map(for_twin, expected))
        return unlike(outputs, wanted, 0.99) if quantized else unequal(outputs, wanted)

    return Job(file.stem, file, [sample], check, count_macs(graph), twin, [for_twin(sample)])
