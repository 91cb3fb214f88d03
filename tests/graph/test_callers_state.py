"""Results owe nothing to the caller's floating-point mode, or to which byte stands for true."""

import ml_dtypes
import numpy as np
import pytest
from support.modes import flushing, needs_modes
from support.workflow import finish, start_python

import tosa_jit
from tosa_jit import Builder, DType
from tosa_jit.kernels import targets

BYTES = np.arange(256, dtype=np.uint8)


def bool_from(way, b):
    """A tensor of all 256 bytes that enters by one way, and the inputs that go with it."""
    if way == "input":
        return b.input("x", DType.BOOL, (256,)), [BYTES.view(bool)]
    if way == "constant":
        value = b.const(np.zeros(256, bool))
        value.data = BYTES.view(bool)
        return value, []
    return b.custom([], operator_name="f", domain_name="d", outputs=[(DType.BOOL, (256,))])[0], []


@pytest.mark.parametrize("way", ["input", "constant", "custom"])
def test_any_byte_but_zero_is_true(way):
    b = Builder()
    x, inputs = bool_from(way, b)
    outputs = b.identity(x), b.logical_not(x), b.cast(x, dtype=DType.INT8), b.logical_xor(x, np.ones(256, bool))
    outputs += (b.reduce_all(b.slice(x, [1], [255]), axis=0),)
    model = tosa_jit.compile(b.build(outputs), custom={("d", "f"): lambda *_: [BYTES.view(bool)]})
    true, false = [0] + [1] * 255, [1] + [0] * 255
    assert [y.view(np.uint8).tolist() for y in model.run(inputs).values()] == [true, false, true, false, [1]]


@pytest.mark.parametrize("name", targets.runnable())
@pytest.mark.parametrize("dtype", [DType.FP4E2M1, DType.FP6E2M3, DType.FP6E3M2], ids=str)
def test_a_float_of_less_than_a_byte_has_the_value_that_numpy_shows(dtype, name, monkeypatch):
    monkeypatch.setenv("TOSA_JIT_ISA", name)
    b, codes = Builder(), BYTES.view(dtype.numpy).reshape(8, 32)
    scales = np.ones((8, 1), ml_dtypes.float8_e8m0fnu)
    graph = b.build(b.cast_from_block_scaled(b.input("x", dtype, (8, 32)), scales, dtype=DType.FP32, name="y"))
    assert tosa_jit.execute(graph, [codes])["y"].tobytes() == codes.astype(np.float32).tobytes()


@needs_modes
@pytest.mark.parametrize("precise", [False, True])
def test_subnormals_are_kept_under_a_caller_that_flushes(precise):
    b, tiny = Builder(), np.full(100_000, 1e-40, np.float32)
    b.variable("v", DType.FP32, (1,), tiny[:1])
    x = b.input("x", DType.FP32, tiny.shape)
    graph = b.build([b.add(x, x), b.add(x, tiny[:1]), b.add(x, b.variable_read(name="v"))])
    with flushing(round_up=True):
        outputs = tosa_jit.execute(graph, [tiny], threads=2, precise=precise)
    assert all((found == 2 * float(tiny[0])).all() for found in outputs.values())


@needs_modes
def test_workers_and_kernels_that_start_under_flushing_keep_subnormals(tmp_path):
    script = """
        import numpy as np, tosa_jit
        from support.modes import flushing
        b, tiny = tosa_jit.Builder(), np.full(1_000_000, 1e-40, np.float32)
        x = b.input("x", tosa_jit.DType.FP32, tiny.shape)
        graph = b.build(b.add(x, x, name="y"))
        with flushing():
            model = tosa_jit.compile(graph, threads=2)
            model.run([tiny])
        assert all((model.run([tiny])["y"] == tiny + tiny).all() for _ in range(50))
    """
    finish(start_python(script, TOSA_JIT_CACHE_DIR=tmp_path))


def test_a_custom_function_can_read_the_variables_of_its_model_but_not_run_it():
    b, seen = Builder(), []
    b.variable("v", DType.INT8, (1,), [7])
    (y,) = b.custom([b.variable_read(name="v")], operator_name="f", domain_name="d", outputs=[(DType.INT8, (1,))])

    def function(inputs, _):
        seen.append(model.get_variable("v").tolist())
        with pytest.raises(tosa_jit.InputError, match="CUSTOM function cannot run"):
            model.run()
        return inputs

    model = tosa_jit.compile(b.build({"y": y}), custom={("d", "f"): function})
    assert (model.run()["y"].tolist(), seen) == ([7], [[7]])
