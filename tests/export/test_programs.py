"""Exports in C, C++ and SystemVerilog programs, on this CPU and on emulated ones."""

import numpy as np
import pytest
from support import samples
from support.exported import (
    EXAMPLES,
    STRICT,
    assert_example_agrees,
    call,
    example_files,
    link_example,
    needs,
    on_x86_linux,
)
from support.shared import SHARED, needs_shared
from support.workflow import doubling

import tosa_jit
from tosa_jit import Builder, DType
from tosa_jit.cli.demo_network import network
from tosa_jit.conformance.construct import Case
from tosa_jit.export import export
from tosa_jit.kernels import targets

pytestmark = needs("cc")
ODD_NAME = 'a"b\\ */ ??/ %s%n\né'

TWO_MODELS = r"""
#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include "twice.h"
#include "odd.h"

static int is_positive(void *user, const tosa_jit_call *call) {
    const tosa_jit_tensor *x = call->inputs, *y = call->outputs;
    assert(!strcmp(call->domain_name, "acme") && !strcmp(call->operator_name, "is_positive"));
    assert(call->attribute_bytes == 2 && !memcmp(call->attributes, "\0\7", 2));
    assert(call->input_count == 1 && call->output_count == 1 && x->bytes == 16 && y->bytes == 4);
    assert(!strcmp(x->type, "i32") && x->rank == 2 && x->shape[0] == 1 && x->shape[1] == 4);
    for (int k = 0; k < 4; k++) ((char *)y->data)[k] = ((int32_t *)x->data)[k] > 0 ? 64 : 0;
    ++*(int *)user;
    return 0;
}

int main(void) {
    void *first = aligned_alloc(64, TWICE_ARENA_BYTES), *second = aligned_alloc(64, ODD_ARENA_BYTES);
    int32_t x[] = {1, -2, 3, 0}, doubled[4];
    char flags[4];
    int calls = 0;
    const void *inputs[] = {x, doubled};
    void *outputs[] = {doubled, flags};
    assert(!twice_init(first) && !odd_init(second) && !odd_set_custom(second, is_positive, &calls));
    assert(!twice_run(first, inputs, outputs) && !odd_run(second, inputs + 1, outputs + 1));
    assert(calls == 1 && !memcmp(flags, "\0\1\0\1", 4));
    printf("%s|%s", odd_input_names[0], odd_message(second, odd_run(second, NULL, outputs)));
}
"""


@pytest.fixture(scope="module")
def demo():
    rng = np.random.default_rng(0)
    graph = network(rng)
    return Case(graph, [rng.integers(-128, 128, graph.inputs[0].shape, np.int8)])


@needs_shared
@pytest.mark.parametrize("name", ["tflite_kws_int8", "executorch_mobilenet_v2_fp32"])
def test_a_real_model_gives_the_bits_of_execute(name, tmp_path):
    assert_example_agrees(samples.model(SHARED / "zoo" / name), tmp_path)


@pytest.mark.parametrize("isa", targets.runnable())
def test_each_instruction_set_of_this_machine(isa, tmp_path, monkeypatch):
    monkeypatch.setenv("TOSA_JIT_ISA", isa)
    assert_example_agrees(dict(samples.corners())["pointwise i8"], tmp_path)
    assert f"({isa})" in (tmp_path / "net.h").read_text()


@needs("c++")
def test_two_models_and_a_custom_operator_in_c_and_cpp(tmp_path):
    b = Builder()
    attributes = {"domain_name": "acme", "operator_name": "is_positive", "implementation_attrs": b"\0\7"}
    (flags,) = b.custom([b.input(ODD_NAME, DType.INT32, (1, 4))], outputs=[(DType.BOOL, (1, 4))], **attributes)
    export(b.build(b.logical_not(flags)), tmp_path, name="odd")
    export(doubling(), tmp_path, name="twice")
    for compiler, source in ((["cc", "-std=c11"], "main.c"), (["c++", "-std=c++17"], "main.cpp")):
        (tmp_path / source).write_text(TWO_MODELS)
        call(*compiler, *STRICT, tmp_path / source, *tmp_path.glob("*.o"), "-lm", "-o", tmp_path / "main")
        escaped = ODD_NAME.replace("\n", r"\n")
        assert call(tmp_path / "main") == f"{ODD_NAME}|input 0, '{escaped}', is a null pointer"


@on_x86_linux
@needs("valgrind")
@pytest.mark.skipif(targets.AVX2.name not in targets.runnable(), reason="needs AVX2")
def test_valgrind_finds_nothing(demo, tmp_path):
    assert_example_agrees(demo, tmp_path, "x86-64-v3", launcher=["valgrind", "--error-exitcode=9", "--leak-check=full"])


@on_x86_linux
@needs("qemu-x86_64", "qemu-aarch64", "aarch64-linux-gnu-gcc")
@pytest.mark.parametrize(
    ("cpu", "first_cpu", "compiler", "qemu", "new", "old"),
    [
        ("aarch64", "armv8-a", ["aarch64-linux-gnu-gcc", "-static"], "qemu-aarch64", "neoverse-n1", "cortex-a53"),
        ("x86-64-v3", "x86-64", ["cc"], "qemu-x86_64", "Haswell", "core2duo"),
    ],
    ids=["arm", "x86"],
)
def test_another_cpu_gives_the_same_bits_or_a_status(demo, tmp_path, cpu, first_cpu, compiler, qemu, new, old):
    assert_example_agrees(demo, tmp_path, cpu, compiler, [qemu, "-cpu", new])
    files = example_files(tmp_path, demo.inputs, 1)
    assert "net needs a CPU with" in call(qemu, "-cpu", old, tmp_path / "main", *files, status=1)
    assert_example_agrees(dict(samples.corners())["pointwise fp32"], tmp_path, first_cpu, compiler, [qemu, "-cpu", old])


def test_a_graph_may_have_no_input(tmp_path):
    b = Builder()
    export(b.build(b.const(np.int8([1, 2]))), tmp_path)
    call(link_example(tmp_path), tmp_path / "out.bin")
    assert (tmp_path / "out.bin").read_bytes() == b"\1\2"


@needs("verilator", "make", "c++")
def test_the_systemverilog_testbench(demo, cli, tmp_path):
    (x,), (y,) = demo.graph.inputs, demo.graph.outputs
    tosa_jit.save(demo.graph, "model.tosa")
    cli("export", "model.tosa", "-o", "net")
    for seed in (1, 2):
        cli("run", "model.tosa", "--seed", seed, "--tensor", x.name, "--format", "readmemh", "-o", seed)
    sources = [*(EXAMPLES / "systemverilog").iterdir(), *(tmp_path / "net").glob("*.o")]
    sizes = [f"-GINPUT_BYTES={x.size}", f"-GOUTPUT_BYTES={y.size * y.dtype.numpy.itemsize}"]
    call("verilator", "--binary", "--top-module", "testbench", "-CFLAGS", f"-I{tmp_path}/net", *sizes, *sources)
    simulate = ["obj_dir/Vtestbench", f"+stimulus=1/{x.name}.hex"]
    assert "PASS" in call(*simulate, f"+observed=1/{y.name}.hex")
    assert "but should be" in call(*simulate, f"+observed=2/{y.name}.hex", status=-6)
