"""What the functions of an exported model do, called from this process."""

import ctypes
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import samples
from support.exported import Failed, Library, needs, pointers
from support.modes import flushing, needs_modes
from support.workflow import counting, doubling, running_sum

import tosa_jit
from tosa_jit import Builder, DType
from tosa_jit.kernels.runtime.memory import aligned

pytestmark = needs("cc")
LARGE = 5000  # elements: the steps use such a tensor where the caller has it


def same_bits(found, expected):
    return [array.tobytes() for array in found] == [array.tobytes() for array in expected.values()]


@pytest.fixture(scope="module")
def doubler(tmp_path_factory):
    return Library(doubling((LARGE,)), tmp_path_factory.mktemp("doubler"))


@pytest.fixture(scope="module")
def summer(tmp_path_factory):
    return Library(running_sum(), tmp_path_factory.mktemp("summer"))


@pytest.mark.parametrize("case", [pytest.param(case, id=name) for name, case in samples.graphs(3)])
def test_a_random_graph_gives_the_outcome_of_execute(case, tmp_path):
    library = Library(case.graph, tmp_path)
    try:
        expected = tosa_jit.execute(case.graph, case.inputs)
    except tosa_jit.UnpredictableError as error:
        with pytest.raises(Failed, match=error.rule):
            library.run(library.arena(), case.inputs)
    else:
        assert same_bits(library.run(library.arena(), case.inputs), expected)


def test_a_loop_runs_past_the_schedulers_pauses(tmp_path):
    library = Library(counting(), tmp_path)
    assert library.run(library.arena(), np.int32([0, 1, 3_000_000])) == [3_000_000]


def test_each_arena_has_its_own_variables_and_init_resets_them(summer):
    first, second, ones = summer.arena(), summer.arena(), [np.float32([1, 1])]
    assert [summer.run(arena, ones)[0].tolist() for arena in (first, first, second)] == [[6, 7], [7, 8], [6, 7]]
    summer.call("init", first)
    assert summer.run(first, ones)[0].tolist() == [6, 7]


@needs_modes
def test_the_callers_float_mode_changes_nothing(summer):
    arena, tiny = summer.arena(), np.float32([1e-40, 1e-40])
    inputs = [[np.float32([-5, 0])], [tiny]]
    with flushing(round_up=True):
        found = [summer.run(arena, given)[0] for given in inputs]
    assert found[1].tobytes() == np.float32([1e-40, 6]).tobytes()


def test_arenas_run_at_once(doubler):
    def work(number):
        arena, x = doubler.arena(), np.arange(LARGE, dtype=np.int32) + number
        return all((doubler.run(arena, [x])[0] == 2 * x).all() for _ in range(200))

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(work, range(4)))


def test_a_failed_require_has_pythons_message_and_spoils_no_later_run(doubler):
    arena, x = doubler.arena(), np.full(LARGE, 2**30, np.int32)
    with pytest.raises(tosa_jit.UnpredictableError) as in_python:
        tosa_jit.execute(doubling((LARGE,)), [x])
    for _ in range(2):
        with pytest.raises(Failed) as in_c:
            doubler.run(arena, [x])
        assert str(in_c.value) == f"REQUIRE_FAILED: {in_python.value}"
    assert (doubler.run(arena, [x // 4])[0] == 2**29).all()


def test_a_rule_that_only_warns_leaves_whole_outputs(tmp_path):
    b = Builder()
    library = Library(b.build(b.pow(b.input("x", DType.FP32, (2,)), np.float32([2]))), tmp_path)
    arena, outputs = library.arena(), [np.zeros(2, np.float32)]
    with pytest.raises(Failed, match=r"REQUIRE_WARNING: .* is -1\.5\. "):
        library.run(arena, np.float32([[-1.5, 2]]), outputs)
    assert outputs[0].tolist() == [2.25, 4]
    assert library.run(arena, np.float32([[3, 2]]))[0].tolist() == [9, 4]


def test_an_arena_that_is_not_ready_is_refused(doubler, summer):
    copy, misaligned = aligned(doubler.arena_bytes), aligned(doubler.arena_bytes + 8)[8:]
    copy[:] = doubler.arena()
    for arena in (None, misaligned, aligned(doubler.arena_bytes, zeroed=True), copy, summer.arena()):
        with pytest.raises(Failed, match="BAD_ARENA: the arena is"):
            doubler.run(arena, [np.zeros(LARGE, np.int32)])
    for arena in (None, misaligned):
        with pytest.raises(Failed, match="BAD_ARENA"):
            doubler.call("init", arena)


def test_null_and_overlapping_tensors_are_refused(doubler):
    arena, memory = doubler.arena(), np.zeros(2 * LARGE, np.int32)
    for inputs, outputs, place in (
        (None, pointers([memory]), "input 0, 'x'"),
        (pointers([memory]), pointers([None]), "output 0, 'y'"),
        (pointers([memory]), pointers([memory[LARGE - 1 :]]), "output 0, 'y'"),
    ):
        with pytest.raises(Failed, match=f"BAD_TENSOR: {place}"):
            doubler.call("run", arena, inputs, outputs)
    doubler.call("run", arena, pointers([memory]), pointers([memory[LARGE:]]))


def test_int4_and_int48_inputs_must_be_in_range(tmp_path):
    b = Builder()
    library = Library(b.build([b.identity(b.input(str(t), t, (2,))) for t in (DType.INT4, DType.INT48)]), tmp_path)
    arena, narrow, wide = library.arena(), np.int8([-8, 7]), np.int64([-(2**47), 2**47 - 1])
    assert [array.tolist() for array in library.run(arena, [narrow, wide])] == [narrow.tolist(), wide.tolist()]
    with pytest.raises(Failed, match=r"BAD_TENSOR: input 'i4' must be i4\[2\], but holds -9"):
        library.run(arena, [narrow - 1, wide])
    with pytest.raises(Failed, match=f"input 'i48' .* holds {2**47}"):
        library.run(arena, [narrow, wide + 1])


def test_shapes_settle_a_dynamic_graph(tmp_path):
    b = Builder()
    x, shape = b.input("x", DType.INT8, (None, 3)), b.input("shape", DType.SHAPE, (2,))
    graph = b.build(b.reverse(b.reshape(x, shape), axis=1))
    with pytest.raises(tosa_jit.InputError, match="give its elements with --shape shape="):
        Library(graph, tmp_path, shapes={"x": (2, 3)})
    library = Library(graph, tmp_path, shapes={"x": (2, 3), "shape": (3, 2)})
    assert "#define NET_INPUTS 1" in library.header and '"i8[3,2]"' in library.header
    found = library.run(library.arena(), [np.arange(6, dtype=np.int8)], [np.zeros(6, np.int8)])
    assert found[0].tolist() == [1, 0, 3, 2, 5, 4]


def test_a_custom_function_cannot_run_its_own_arena(tmp_path):
    b = Builder()
    x = b.input("x", DType.INT8, (1,))
    attributes = {"domain_name": "d", "operator_name": "o", "implementation_attrs": b""}
    library = Library(b.build(b.custom([x], outputs=[(DType.INT8, (1,))], **attributes)), tmp_path)
    arena = library.arena()

    @ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)
    def again(user, _call):
        return library.code.net_run(ctypes.c_void_p(user), None, None)

    with pytest.raises(Failed, match="CUSTOM_FAILED: the graph has CUSTOM operators"):
        library.run(arena, [np.int8([1])])
    library.call("set_custom", arena, again, ctypes.c_void_p(arena.ctypes.data))
    with pytest.raises(Failed, match=r"CUSTOM_FAILED: the function for CUSTOM .* returned 5"):
        library.run(arena, [np.int8([1])])
