"""The choice of instruction set, on CPUs of every kind."""

import llvmlite.binding as llvm
import pytest

from tosa_jit.errors import InputError
from tosa_jit.kernels import targets

CAPS = ("", "avx512", "avxvnni", "avx2", "neon", "portable")


@pytest.mark.parametrize(
    ("features", "chosen"),
    [
        (targets.AVX512.needs, "avx512 avx512 avx2 avx2 portable portable"),
        ((*targets.AVX512.needs, "avxvnni"), "avx512 avx512 avxvnni avx2 portable portable"),
        (targets.AVX_VNNI.needs, "avxvnni avxvnni avxvnni avx2 portable portable"),
        (set(targets.AVX512.needs) - {"avx512vnni"}, "avx2 avx2 avx2 avx2 portable portable"),
        (("avx", "f16c"), "portable portable portable portable portable portable"),
        (targets.NEON.needs, "neon neon neon neon neon portable"),
        (targets.I8MM.needs, "i8mm i8mm i8mm i8mm neon portable"),
        (("neon",), "portable portable portable portable portable portable"),
    ],
)
def test_a_cap_gives_the_best_path_that_it_and_the_cpu_allow(monkeypatch, features, chosen):
    monkeypatch.setattr(targets, "host_features", lambda: frozenset(features))
    for cap, name in zip(CAPS, chosen.split(), strict=True):
        monkeypatch.setenv("TOSA_JIT_ISA", cap)
        assert targets.current().name == name


def test_an_unknown_cap_is_refused(monkeypatch):
    monkeypatch.setenv("TOSA_JIT_ISA", "sve")
    with pytest.raises(InputError, match="'sve'; expected one of avx512, avxvnni, avx2, i8mm, neon, portable"):
        targets.current()


@pytest.mark.parametrize("has_dot_product", [False, True])
@pytest.mark.parametrize("triple", ["aarch64-unknown-linux-gnu", "arm64-apple-darwin"])
def test_the_dot_product_is_found_though_llvm_does_not_report_it(monkeypatch, triple, has_dot_product):
    monkeypatch.setattr(llvm, "get_process_triple", lambda: triple)
    monkeypatch.setattr(llvm, "get_host_cpu_features", llvm.FeatureMap)
    monkeypatch.setitem(targets._multiarray_umath.__cpu_features__, "ASIMDDP", has_dot_product)
    assert targets.host_features.__wrapped__().issuperset(targets.NEON.needs) == has_dot_product
