"""`python -m perf.hub.export NAME FOLDER` downloads one network, and writes it as a model that `perf.zoo` reads."""

import json
import os
import sys
from collections.abc import Iterator, Sequence
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.export import ExportedProgram

import tosa_jit.torch
from perf.checks import correlation
from perf.engines import Array
from perf.hub import tasks
from perf.hub.catalog import NETWORKS, Network
from perf.report import count_macs
from tosa_jit import oracle
from tosa_jit.garbage import rarely_collecting
from tosa_jit.torch.lowering import export, lower, operator_name

_EXPORTERS = ("torch", "executorch", "transformers", "onnxruntime")
_CONVERSIONS = ("quantized_decomposed::quantize_per_tensor", "quantized_decomposed::dequantize_per_tensor")


class Port(NamedTuple):
    """An input or an output of the TOSA graph. `place` is that among the module's arguments or results."""

    place: int
    quantization: dict[str, float]


class Lowered(NamedTuple):
    """The graph as ExecuTorch wrote it. It has an order of its own for the inputs, and for the outputs."""

    flatbuffer: bytes
    inputs: list[Port]
    outputs: list[Port]


def _unconverted(node: Any) -> tuple[Any, dict[str, float]]:
    """The node that this one quantizes or dequantizes, with the parameters. Any other node stands for itself."""
    if operator_name(node) not in _CONVERSIONS:
        return node, {}
    source, scale, zero_point = node.args[:3]
    return source, {"scale": scale, "zero_point": zero_point}


def _lower(program: ExportedProgram) -> Lowered:
    lowered = lower(program, spec=None)
    names = [name for name in map(operator_name, lowered.graph.nodes) if name not in ("", "getitem", *_CONVERSIONS)]
    if names != ["executorch_call_delegate"]:
        raise SystemExit(f"ExecuTorch did not make one TOSA graph of the network, but {', '.join(names)}")
    (call,) = lowered.graph.find_nodes(op="call_function", target=torch.ops.higher_order.executorch_call_delegate)
    delegate, *arguments = call.args
    parameters = lowered.graph_signature.user_inputs
    inputs = [Port(parameters.index(node.name), quantization) for node, quantization in map(_unconverted, arguments)]
    outputs = {}
    for place, result in enumerate(lowered.graph.output_node().args[0]):
        getitem, quantization = _unconverted(result)
        outputs[getitem.args[1]] = Port(place, quantization)
    flatbuffer = getattr(lowered.graph_module, delegate.target).processed_bytes
    return Lowered(flatbuffer, inputs, [outputs[index] for index in sorted(outputs)])


def _quantized(array: Array, scale: float | None = None, zero_point: float = 0) -> Array:
    return array if scale is None else (np.rint(array / scale) + zero_point).clip(-128, 127).astype(np.int8)


class _Twin(nn.Module):
    """The module with the TOSA graph's order of inputs and outputs, and with every input in fp32."""

    def __init__(self, module: nn.Module, example: Sequence[Tensor], lowered: Lowered) -> None:
        super().__init__()
        self.module, self.inputs, self.outputs = module, lowered.inputs, lowered.outputs
        self.dtypes = [x.dtype if x.is_floating_point() else torch.int64 for x in example]

    def forward(self, *inputs: Tensor) -> list[Tensor]:
        by_place = {port.place: x for port, x in zip(self.inputs, inputs, strict=True)}
        results = self.module(*(by_place[place].to(dtype) for place, dtype in enumerate(self.dtypes)))
        return [results[port.place] for port in self.outputs]


class _Calibration:
    """Samples in the form in which ONNX Runtime's quantizer reads them."""

    def __init__(self, feeds: Sequence[dict[str, Tensor]]) -> None:
        self._feeds: Iterator[Any] = ({name: x.numpy() for name, x in feed.items()} for feed in feeds)

    def get_next(self) -> dict[str, Array] | None:
        return next(self._feeds, None)


def _write_twin(file: Path, task: tasks.Task, lowered: Lowered, is_int8: bool) -> None:
    """An int8 twin is quantized by ONNX Runtime's own tool, so its results are close to the graph's but not equal."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read at import
    from onnxruntime.quantization import QuantType, quantize_static

    names = [list(task.samples[0])[port.place] for port in lowered.inputs]
    feeds = [{name: sample[name].float() for name in names} for sample in task.samples]
    twin = _Twin(task.module, list(task.samples[0].values()), lowered).eval()
    torch.onnx.export(twin, tuple(feeds[0].values()), file, input_names=names, external_data=False, verbose=False)
    if is_int8:
        quantize_static(file, file, _Calibration(feeds), per_channel=True, activation_type=QuantType.QUInt8)


def _in_fp64(module: nn.Module, sample: Sequence[Tensor], outputs: Sequence[Port]) -> list[Array]:
    """The module stays in fp64."""
    results = module.double()(*(x.double() if x.is_floating_point() else x for x in sample))
    return [results[port.place].contiguous().numpy() for port in outputs]


def _likely_agreement(quantized: Sequence[Array], precise: Sequence[Array]) -> float:
    """The correlation of two quantized networks that are each as far from the float one, with independent errors."""
    return min(map(correlation, quantized, precise)) ** 2


def _save(folder: Path, stem: str, arrays: Sequence[Array]) -> None:
    for index, array in enumerate(arrays):
        np.save(folder / f"{stem}_{index}.npy", array)


def write(folder: Path, network: Network, task: tasks.Task) -> None:
    module, samples = task.module.eval(), [tuple(sample.values()) for sample in task.samples]
    lowered = _lower(tosa_jit.torch.quantize(module, samples) if network.is_int8 else export(module, samples[0], {}))
    (folder / "model.tosa").write_bytes(lowered.flatbuffer)
    _write_twin(folder / "twin.onnx", task, lowered, network.is_int8)

    graph = tosa_jit.load(lowered.flatbuffer)
    inputs = [_quantized(samples[0][port.place].numpy(), **port.quantization) for port in lowered.inputs]
    _save(folder, "input", inputs)
    names, precise = list(task.samples[0]), _in_fp64(module, samples[0], lowered.outputs)
    about = {
        "source": network.source,
        "exported_with": {package: version(package) for package in _EXPORTERS},
        "macs": count_macs(graph),
        "inputs": [{"name": names[port.place], **port.quantization} for port in lowered.inputs],
    }
    if network.is_int8:
        expected = list(oracle.run(graph, inputs).values())
        _save(folder, "expected", expected)
        about["twin_agreement"] = {"correlation": _likely_agreement(expected, precise)}
    else:
        _save(folder, "precise", precise)
    (folder / "about.json").write_text(json.dumps(about, indent=1))


def main(name: str, folder: Path) -> None:
    """The folder appears only once it is complete."""
    network = NETWORKS[name]
    with torch.no_grad(), rarely_collecting(), TemporaryDirectory(dir=folder.parent, prefix=".partial-") as scratch:
        (draft := Path(scratch, name)).mkdir()
        write(draft, network, getattr(tasks, network.task)(network.source))
        draft.rename(folder)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
