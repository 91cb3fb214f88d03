"""A compiled module answers as the module does."""

import numpy as np
import pytest
import torch
from support.modules import Embedding, Function, Swapping, convolution, lowered, on_reference_model
from torch import nn, randn
from torch.export import Dim, export
from torch.testing import assert_close

import tosa_jit
from tosa_jit import DType, FormatError, InputError
from tosa_jit.torch import compile, quantize


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="module")
def swapping():
    return compile(Swapping(), (randn(2, 3),) * 2)  # one tensor as two examples still makes two inputs


def test_arguments_and_results_are_the_modules_own(swapping):
    a, b = randn(2, 3), randn(3, 2).T
    assert [value.name for value in swapping.models[0].inputs] == ["b", "a"]
    for found in (swapping(a, b), swapping(b=b, a=a), swapping(a, b=b)):
        assert_close(found, Swapping()(a, b))
    assert swapping.pytorch_operators == []


def test_inputs_are_converted_without_loss(swapping):
    a, b = randn(2, 3).bfloat16(), nn.Parameter(randn(2, 3))
    assert_close(swapping(a, b), Swapping()(a.float(), b.detach()))
    assert_close(swapping(a.tolist(), b.detach().numpy()), Swapping()(a.float(), b.detach()))


@pytest.mark.parametrize(
    ("args", "kwargs", "said"),
    [
        ((randn(2, 3),), {}, r"arguments \(a, b\)"),
        ((randn(2, 3),) * 3, {}, "3 by position"),
        ((randn(2, 3),) * 2, {"a": randn(2, 3)}, "arguments"),
        ((randn(2, 3), randn(1, 3)), {}, r"'b'.shape\[0\] to be equal to 2"),
        ((randn(2, 3), randn(2, 3).double()), {}, "input 'b'.*float32"),
    ],
)
def test_a_wrong_call_is_named(swapping, args, kwargs, said):
    with pytest.raises(InputError, match=said):
        swapping(*args, **kwargs)


def test_models_can_be_saved_and_traced(swapping, tmp_path):
    a, b = randn(2, 3), randn(2, 3)
    (model,), (inputs,) = swapping.models, swapping.model_inputs(a, b)
    tosa_jit.save(model.graph, tmp_path / "model.tosa")
    assert_close(torch.from_numpy([*tosa_jit.execute(tmp_path / "model.tosa", inputs).values()][1]), a.exp())
    assert any(np.array_equal(tensor, b.relu()) for tensor in model.trace(inputs).values())


def test_keywords_structures_and_constant_arguments():
    class Nested(nn.Module):
        def forward(self, pair, scale=1.0, mask=None, extra=None):
            return [(pair["x"] - pair["y"][0]) * scale + extra]

    x, y, extra = randn(3), randn(3), randn(3)
    compiled = compile(Nested(), ({"x": x, "y": [y]},), {"extra": extra, "mask": None, "scale": 2.0})
    assert_close(compiled({"y": [x], "x": y}, 2.0, None, x), [(y - x) * 2 + x])
    for scale, mask, pair, said in [
        (3.0, None, [y], "equal to 2.0"),
        (2.0, x, [y], "None"),
        (2.0, None, y, "structure"),
    ]:
        with pytest.raises(InputError, match=said):
            compiled({"x": x, "y": pair}, scale, mask, extra)


def test_a_nested_cache_goes_in_and_comes_out():
    module = Function(lambda x, cache: (x + 1, [(key - x, value * x) for key, value in cache]))
    x, cache = randn(3), [(randn(3), randn(3)) for _ in range(2)]
    compiled = compile(module, (x, cache))
    y, new_cache = compiled(x, cache)
    assert_close((y, new_cache), module(x, cache))
    assert (type(new_cache), type(new_cache[0])) == (list, tuple)
    with pytest.raises(InputError, match="structure"):
        compiled(x, cache[:1])


def test_operators_outside_tosa_run_in_pytorch_and_are_listed():
    module, ids = Embedding(), torch.tensor([[4, 9, 0]])
    compiled, expected = compile(module, torch.tensor([[1, 2, 3]])), module(ids)
    nn.init.zeros_(module.table.weight)
    assert_close(compiled(ids), expected)
    assert compiled.pytorch_operators == ["aten::embedding", "aten::argmax"]
    assert compiled.models[0].graph.nodes[-1].origin.name == "linear"


def test_ids_that_fit_are_accepted_for_int32():
    module, ids = Embedding(), torch.tensor([[4, 9, 0]])
    compiled = compile(module, ids.int())
    assert "aten::embedding" not in compiled.pytorch_operators
    assert_close(compiled(ids), module(ids))
    with pytest.raises(InputError, match="cannot hold"):
        compiled(ids + 2**32)


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_the_layout_of_the_example_and_of_a_call_may_differ(layout):
    module, x = convolution(), randn(2, 3, 8, 6)
    compiled = compile(module, x.to(memory_format=layout))
    for given in (x, x.to(memory_format=torch.channels_last)):
        assert_close(compiled(given), module(x))


def test_scalars_bools_bf16_and_transposed_examples():
    module = Function(lambda s, x, h: ((x * s).sum(), x.T > 0, h + h, x + 1))
    inputs = torch.tensor(2.0), randn(3, 3).T, randn(4).bfloat16()
    assert_close(compile(module, inputs)(*inputs), module(*inputs))


def test_buffers_and_inputs_are_written():
    class Accumulating(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("total", torch.ones(3))

        def forward(self, x):
            self.total.add_(x)
            x.mul_(2)
            return self.total

    module, x = Accumulating(), torch.ones(3)
    compiled = compile(module, x)
    assert [y.tolist() for y in (compiled(x), compiled(x))] == [[2] * 3, [4] * 3]
    assert (x.tolist(), module.total.tolist()) == ([4] * 3, [1] * 3)


@pytest.mark.parametrize("spec", [None, "TOSA-1.0+FP"])
def test_branches(spec):
    module = Function(lambda x: torch.cond(x.sum() > 0, lambda x: x.exp(), lambda x: x.abs(), [x]))
    compiled = compile(module, torch.ones(3), spec=spec)
    for x in (torch.ones(3), -torch.ones(3)):
        assert_close(compiled(x), module(x))
    assert compiled.pytorch_operators == (["cond"] if spec else [])


def test_a_quantized_program_gives_the_reference_models_bits():
    module, x = convolution(), randn(4, 3, 8, 8)
    program = quantize(module, x.split(1))
    manager = lowered(program, "TOSA-1.0+INT")
    x = x[:1] * 2  # some of it saturates
    expected = on_reference_model(manager, x)
    compiled = [compile(program), compile(manager), compile(manager.exported_program())]
    for each in [*compiled, compile(manager.to_executorch())]:
        assert torch.equal(each(x), expected)
        assert (each.models[0].inputs[0].dtype, each.pytorch_operators) == (DType.INT8, [])
    assert_close(compiled[0](x / 2), module(x / 2), atol=0.05, rtol=0)


def test_a_module_that_is_one_delegate():
    from executorch.backends.arm.tosa.compile_spec import TosaCompileSpec
    from executorch.exir import to_edge
    from executorch.exir.backend.backend_api import to_backend

    module, x = Function(torch.sub), (randn(3), randn(3))
    edge = to_edge(export(module, x)).exported_program()
    compiled = compile(to_backend("TOSABackend", edge, TosaCompileSpec("TOSA-1.0+FP")._to_list()), x)
    assert_close(compiled(*x), [module(*x)])


def test_a_partly_quantized_program_stays_in_tosa():
    from executorch.backends.arm.quantizer import TOSAQuantizer, get_symmetric_quantization_config
    from executorch.backends.arm.tosa.compile_spec import TosaCompileSpec
    from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

    x, quantizer = randn(3, 4), TOSAQuantizer(TosaCompileSpec("TOSA-1.0+INT+FP"))
    quantizer.set_module_type(nn.Linear, get_symmetric_quantization_config())
    observed = prepare_pt2e(export(nn.Sequential(nn.Linear(4, 5), nn.Sigmoid()), (x,)).module(), quantizer)
    observed(x)
    module = convert_pt2e(observed)
    compiled = compile(module, x)
    assert compiled.pytorch_operators == []
    assert_close(compiled(x), module(x), atol=0.01, rtol=0)


def test_dynamic_sizes_are_lowered_once():
    module = nn.Sequential(nn.Linear(4, 6), nn.LayerNorm(6))
    compiled = compile(export(module, (randn(2, 3, 4),), dynamic_shapes=({1: Dim("length", max=9)},)))
    assert compiled.models[0].inputs[0].shape == (2, -1, 4)
    for length in (1, 3, 9):
        x = randn(2, length, 4)
        assert_close(compiled(x), module(x))
    with pytest.raises(InputError, match="<= 9"):
        compiled(randn(2, 10, 4))


def test_dynamic_sizes_that_executorch_cannot_lower_still_run():
    class Attention(nn.Module):
        def __init__(self):
            super().__init__()
            self.table = nn.Embedding(10, 4)
            self.register_buffer("calls", torch.zeros(1))

        def forward(self, ids):
            self.calls.add_(1)
            x = self.table(ids).view(1, ids.shape[1], 2, 2).transpose(1, 2)
            return nn.functional.scaled_dot_product_attention(x, x, x) + self.calls

    module = Attention()
    with pytest.warns(UserWarning, match="each new set of input shapes"):
        compiled = compile(module, torch.tensor([[1, 2, 3]]), dynamic_shapes=({1: Dim("length", max=9)},))
    for ids in ([4, 5, 6], [7, 8], [3, 2, 1]):
        assert_close(compiled(torch.tensor([ids])), module(torch.tensor([ids])))


def test_a_size_that_tracing_ruled_out_is_refused():
    module = Function(lambda x: x.exp() if x.shape[0] != 5 else x)
    compiled = compile(export(module, (randn(4),), dynamic_shapes=(({0: Dim.DYNAMIC},),)))
    assert compiled(randn(6)).shape == (6,)
    with pytest.raises(InputError, match="!= 5"):
        compiled(randn(5))


def test_what_cannot_be_compiled_is_named():
    from executorch.exir import to_edge

    program = export(nn.ReLU(), (randn(2),))
    with pytest.raises(InputError, match="example inputs"):
        compile(nn.ReLU())
    with pytest.raises(InputError, match="got str"):
        compile("model.pte")
    with pytest.raises(InputError, match="spec is 'int8'"):
        compile(program, spec="int8")
    with pytest.raises(FormatError, match="no TOSA delegate"):
        compile(to_edge(program))
