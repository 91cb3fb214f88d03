"""ExecuTorch's files, its test runner, and PyTorch's tensors as inputs."""

import os
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from support.modules import Embedding, Function, Swapping, convolution, lowered, on_reference_model
from torch import randn
from torch.export import Dim, export
from torch.testing import assert_close

import tosa_jit
from tosa_jit import Builder, DType, FormatError, InputError
from tosa_jit.graph.quantization import Quantization, dequantize, quantize


def pte(program, spec="TOSA-1.0+FP", **config):
    from executorch.exir import ExecutorchBackendConfig

    return lowered(program, spec).to_executorch(ExecutorchBackendConfig(**config)).buffer


def run(data, *inputs, **options):
    return [torch.from_numpy(array) for array in tosa_jit.execute(data, inputs, **options).values()]


@pytest.fixture(scope="module")
def swapping():
    return pte(export(Swapping(), (randn(2, 3), randn(2, 3))))


def test_a_pte_has_the_programs_order(swapping, cli):
    a, b = randn(2, 3), randn(2, 3)
    assert_close(run(swapping, a, b), [b.relu() * 2 - a, a.exp()])
    assert_close(run(swapping, b, a, entry="forward/0"), run(swapping, a, b))
    Path("model.pte").write_bytes(swapping)
    cli("convert", "model.pte", "model.mlir")
    assert_close(run("model.mlir", a, b), run(swapping, a, b))


def test_a_pte_has_the_programs_layout_and_dynamic_sizes():
    module, x = convolution(), randn(2, 3, 8, 6).to(memory_format=torch.channels_last)
    data = pte(export(module, (x,), dynamic_shapes=({0: Dim("batch", max=8)},)), extract_delegate_segments=False)
    x = randn(3, 3, 8, 6)
    assert_close(run(data, x), [module(x)])


def test_a_quantized_pte_takes_and_gives_floats():
    inputs = randn(2, 3), randn(2, 3) * 5
    program = tosa_jit.torch.quantize(Swapping(), [inputs])
    first, second = on_reference_model(lowered(program, "TOSA-1.0+INT"), *inputs)
    assert_close(run(pte(program, "TOSA-1.0+INT"), *inputs), [first, second["exp"]], atol=0, rtol=0)


def test_a_pte_with_other_operators_names_them():
    data = pte(export(Embedding(), (torch.tensor([[1, 2]]),)))
    with pytest.raises(FormatError, match=r"aten::embedding\.out outside TOSA"):
        tosa_jit.load(data)
    assert tosa_jit.load(data, entry="forward/0").inputs[0].shape == (1, 2, 4)
    for entry in ("backward", "forward/1"):
        with pytest.raises(FormatError, match="has no"):
            tosa_jit.load(data, entry=entry)


@pytest.mark.parametrize(("backend", "said"), [("VgfBackend", "Vulkan"), ("EthosUBackend", "Ethos-U")])
def test_a_program_for_another_backend_is_named(backend, said):
    manager = lowered(export(torch.nn.ReLU(), (randn(2),)), "TOSA-1.0+FP")
    manager.exported_program().graph_module.lowered_module_0._backend_id = backend
    with pytest.raises(FormatError, match=f"for {said}.*TOSAPartitioner"):
        tosa_jit.torch.compile(manager)
    with pytest.raises(FormatError, match=f"for {said}.*TOSAPartitioner"):
        tosa_jit.load(manager.to_executorch().buffer)


def test_a_damaged_pte_is_a_format_error():
    x = randn(2, 3)
    data = pte(tosa_jit.torch.quantize(Function(torch.sigmoid), [x]), "TOSA-1.0+INT")
    for size in range(8, len(data) - 8, 29):
        with pytest.raises(FormatError):
            tosa_jit.load(data[:size])
    refused = 0
    for at in range(8, data.rindex(b"TOSA")):
        for byte in (0, 0xFF):
            try:
                graph = tosa_jit.load(data[:at] + bytes([byte]) + data[at + 1 :])
            except FormatError:
                refused += 1
            else:
                assert isinstance(tosa_jit.validate(graph), list)
    assert refused > 100


@pytest.mark.parametrize(("dtype", "zero_point"), [(torch.int8, -3), (torch.uint8, 200), (torch.int16, 0)])
def test_quantization_rounds_as_pytorch_does(dtype, zero_point):
    parameters = Quantization(0.0137, zero_point, torch.iinfo(dtype).min, torch.iinfo(dtype).max)
    x = torch.cat([torch.arange(-600, 600) * (parameters.scale / 2), randn(1000) * 300, torch.tensor([np.inf])])
    b = Builder()
    q = quantize(b, b.input("x", DType.FP32, x.shape), parameters, DType[f"INT{8 * dtype.itemsize}"])
    found = run(b.build([q, dequantize(b, q, parameters)]), x)
    expected = torch.ops.quantized_decomposed.quantize_per_tensor(x, *parameters, dtype)
    assert torch.equal(found[0].view(dtype), expected)
    assert torch.equal(found[1], torch.ops.quantized_decomposed.dequantize_per_tensor(expected, *parameters, dtype))


def test_dynamic_shapes_run_under_executorchs_dispatch(monkeypatch):
    for name in ("tosa_reference_model", "tosa_tools.tosa_reference_model"):
        monkeypatch.setitem(sys.modules, name, None)  # so that the test's end undoes install()
    monkeypatch.setenv("PATH", os.environ["PATH"])
    tosa_jit.reference_model.install()
    module = Function(lambda x: (x @ x.transpose(1, 2)).softmax(-1))
    program = export(module, (randn(2, 3, 4),), dynamic_shapes=(({1: Dim("length", max=9)},),))
    manager = lowered(program, "TOSA-1.1+FP+shape")
    for x in (randn(2, 3, 4), randn(2, 5, 4)):
        assert_close(on_reference_model(manager, x), module(x))


@pytest.mark.parametrize(
    ("dtype", "tensor"),
    [
        (DType.BF16, randn(3, 2).bfloat16().T.requires_grad_()),
        (DType.FP32, randn(2, 3).bfloat16()),
        (DType.FP8E4M3, randn(2, 3).to(torch.float8_e4m3fn)),
        (DType.FP8E5M2, randn(2, 3).to(torch.float8_e5m2)),
        (DType.FP32, randn(2, 3, requires_grad=True) * 2),
        (DType.FP32, randn(2, 3, dtype=torch.complex64).conj().imag),
        (DType.INT32, torch.arange(6).view(2, 3)),
    ],
)
def test_tensors_are_accepted_as_users_hold_them(dtype, tensor):
    b = Builder()
    graph = b.build(b.identity(b.input("x", dtype, (None, 3)), name="y"))
    assert tosa_jit.execute(graph, [tensor])["y"].astype(float).tolist() == tensor.double().tolist()


@pytest.mark.parametrize("tensor", [randn(2).to_sparse(), randn(2, device="meta"), randn(2).double()])
def test_other_tensors_are_refused(tensor):
    b = Builder()
    with pytest.raises(InputError, match="input 'x'"):
        tosa_jit.execute(b.build(b.abs(b.input("x", DType.FP32, (2,)))), [tensor])
