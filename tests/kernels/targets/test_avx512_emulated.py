"""The AVX-512 path on a host without it: its machine code in an emulator, and the assembly of its tiles."""

import platform
import re
import sys
from importlib.util import find_spec

import pytest
from support import bochs, samples
from support.shared import SHARED, needs_shared

from tosa_jit.graph.schedule import matmul
from tosa_jit.kernels import targets
from tosa_jit.kernels.matmul import MatmulTile
from tosa_jit.kernels.runtime import compiler, loader

pytestmark = pytest.mark.skipif((sys.platform, platform.machine()) != ("linux", "x86_64"), reason="needs x86-64 Linux")
emulated = pytest.mark.skipif(
    not find_spec("bochscpu") or "avx2" not in targets.runnable() or "avx512" in targets.runnable(),
    reason="needs bochscpu-python, and a host with AVX2 but not AVX-512",
)


def assert_same_outcomes(cases, cpu, **options):
    cases = dict(cases)
    expected = {name: samples.outcome(case, **options) for name, case in cases.items()}
    with bochs.emulating(cpu):
        assert targets.current().name == "avx512"
        assert {name: samples.outcome(case, **options) for name, case in cases.items()} == expected
        return [kernel for kernel, target in loader._loaded if target.name == "avx512"]


@emulated
@pytest.mark.parametrize("cpu", ["znver5", "cascadelake"])
def test_every_microkernel_gives_the_bits_of_avx2(cpu):
    """Cascade Lake has no VBMI."""
    assert_same_outcomes(samples.corners(), cpu)
    precise = [(name, case) for name, case in samples.corners() if name in ("pointwise fp32", "EXP")]
    kernels = assert_same_outcomes(precise, cpu, precise=True)
    assert {type(kernel).__name__ for kernel in kernels} == {
        "MapTile",
        "ReduceTile",
        "TransposeTile",
        "MatmulTile",
        "DepthwiseTile",
        "RowPacker",
        "WinogradTransform",
        "FftTile",
    }
    assert {kernel.operand for kernel in kernels if type(kernel) is MatmulTile} == {"i8", "i16", "f32", "f64"}


@emulated
def test_every_operator_gives_the_bits_of_avx2():
    assert_same_outcomes(samples.operators(), "icelake-server")


@emulated
@needs_shared
@pytest.mark.parametrize("name", samples.SMALL_MODELS)
def test_a_model_gives_the_bits_of_avx2(name):
    assert_same_outcomes([(name, samples.model(SHARED / "zoo" / name))], "znver5")


@pytest.mark.parametrize("cpu", ["znver5", "icelake-server"])
@pytest.mark.parametrize(("operand", "product"), [("i8", "vpdpbusd"), ("i16", "vpdpwssd"), ("f32", r"vfmadd\d+ps")])
def test_tiles_stay_in_whole_registers(cpu, operand, product):
    shapes = [(vectors, pixels) for vectors in (1, 2, 3, 4) for pixels in (64, 2, 1)]
    for tile in [
        x for v, pixels in shapes for x in matmul.tiles(MatmulTile(operand, 0, v), pixels, 256, targets.AVX512)
    ]:
        with bochs.compiling_for(cpu):
            assembly = compiler.assembly(tile, targets.AVX512)
        loops = re.findall(r"^(\.LBB\w+):\n((?:\t.*\n)*?)\tj\w+\t\1$", assembly, re.MULTILINE)
        (innermost,) = (text for _, text in loops if re.search(product, text))
        assert len(re.findall(rf"{product}\t.*%zmm", innermost)) == tile.rows * tile.panels * tile.vectors, innermost
        assert "%rsp" not in innermost, innermost
