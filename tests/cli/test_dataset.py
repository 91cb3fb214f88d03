"""`Model.map`, `Dataset` and `tosa-jit run --dataset`."""

import hashlib
import itertools
import json
import os
import pickle
import signal
import time
import tracemalloc
import zipfile
from pathlib import Path

import numpy as np
import pytest
from support.workflow import doubling, finish, running_sum, start_python

import tosa_jit
from tosa_jit import Builder, Dataset, DType, FormatError, InputError, UnpredictableError

SAMPLES = np.arange(48, dtype=np.int32).reshape(12, 4)


def folder_of(save):
    def store(path, samples):
        path.mkdir()
        for index, sample in enumerate(samples):
            save(path / str(index), sample)
        return path

    return store


def file_of(save, suffix):
    return lambda path, samples: save(path.with_suffix(suffix), samples) or path.with_suffix(suffix)


STORES = {
    "npy folder": folder_of(np.save),
    "npz folder": folder_of(lambda path, x: np.savez(path, label=3, x=x[None])),
    "array": file_of(np.save, ".npy"),
    "array with batch axis": file_of(lambda path, x: np.save(path, x[:, None]), ".npy"),
    "big-endian fortran array": file_of(lambda path, x: np.save(path, np.asfortranarray(x.astype(">i4"))), ".npy"),
    "archive": file_of(lambda path, x: np.savez_compressed(path, x=x, label=np.zeros(len(x))), ".npz"),
    "fortran archive": file_of(lambda path, x: np.savez(path, np.asfortranarray(x)), ".npz"),
}


def run(cli, *arguments, status=0):
    return json.loads(cli("run", "m.tosa", "--json", "-o", "out", "--dataset", *arguments, status=status))


def stored():
    return [
        np.load(file)["y"].ravel().tolist() for file in sorted(Path("out").glob("*.npz"), key=lambda x: int(x.stem))
    ]


@pytest.mark.parametrize("store", STORES)
def test_every_layout_gives_the_same_results_in_order(cli, tmp_path, store):
    path = STORES[store](tmp_path / "data", SAMPLES)
    outputs = tosa_jit.compile(doubling()).map(Dataset(path))
    assert [found["y"][0].tolist() for found in outputs] == (2 * SAMPLES).tolist()
    tosa_jit.save(doubling(), "m.tosa")
    assert run(cli, path)["computed"] == 12
    assert stored() == (2 * SAMPLES).tolist()


def test_a_bad_sample_is_reported_in_its_place():
    x = SAMPLES[:1]
    samples = [x, [x << 29], {"x": x}, x.astype("f4"), (x,), None]
    outputs = list(tosa_jit.compile(doubling()).map(samples, start=1))
    assert [found["y"].tolist() if found else found.index for found in outputs] == [
        1,
        [[0, 2, 4, 6]],
        3,
        [[0, 2, 4, 6]],
        5,
    ]
    with pytest.raises(UnpredictableError):
        outputs[0]["y"]
    with pytest.raises(InputError, match="Dataset"):
        tosa_jit.compile(doubling()).map("folder")


def test_map_reads_only_as_far_as_it_has_given():
    counter = itertools.count()
    outputs = tosa_jit.compile(doubling()).map(np.full((1, 4), n, np.int32) for n in counter)
    assert [found["y"][0, 0] for found in itertools.islice(outputs, 3)] == [0, 2, 4]
    assert next(counter) == 3


@pytest.mark.parametrize("store", ["array", "archive"])
def test_memory_does_not_grow_with_the_data_set(tmp_path, store):
    path, model = (
        STORES[store](tmp_path / "data", np.ones((500, 16384), np.int32)),
        tosa_jit.compile(doubling((16384,))),
    )
    tracemalloc.start()
    try:
        assert sum(found["y"][-1] for found in model.map(Dataset(path))) == 1000
        assert tracemalloc.get_traced_memory()[1] < 2 << 20  # of 32 MB
    finally:
        tracemalloc.stop()


def test_a_second_run_computes_only_what_is_missing_or_stale(cli, tmp_path):
    tosa_jit.save(doubling(), "m.tosa")
    data = STORES["npy folder"](tmp_path / "data", SAMPLES)
    run(cli, data)
    (data / "3.npy").write_bytes(b"damaged")
    np.save(data / "4.npy", SAMPLES[4] << 26)
    report = run(cli, data, status=1)
    assert ([x["sample"] for x in report["failures"]], report["kept"], len(stored())) == (["3", "4"], 10, 10)
    np.save(data / "3.npy", SAMPLES[3])
    np.save(data / "4.npy", SAMPLES[4])
    Path("out/5.npz").write_bytes(Path("out/5.npz").read_bytes()[:-9])
    assert run(cli, data) == {"computed": 3, "kept": 9, "failed": 0, "failures": []}
    assert stored() == (2 * SAMPLES).tolist()
    tosa_jit.save(negating(), "m.tosa")
    assert run(cli, data)["kept"] == 0
    assert stored() == (-SAMPLES).tolist()
    assert "own folder" in cli("run", "m.tosa", "--dataset", data, "-o", data, status=2)


def negating():
    b = Builder()
    return b.build(b.negate(b.input("x", DType.INT32, (4,)), name="y"))


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs /dev/fd")
def test_a_model_from_a_pipe_is_told_from_another(cli):
    np.save("data.npy", SAMPLES)
    for graph, kept, expected in [(doubling((4,)), 0, 2), (negating(), 0, -1), (negating(), 12, -1)]:
        tosa_jit.save(graph, "m.tosa")
        reader, writer = os.pipe()
        os.write(writer, Path("m.tosa").read_bytes())
        os.close(writer)
        assert f" {kept} kept" in cli("run", f"/dev/fd/{reader}", "--dataset", "data.npy", "-o", "out")
        os.close(reader)
        assert stored() == (expected * SAMPLES).tolist()


@pytest.mark.parametrize("store", ["array", "npy folder"])
def test_a_file_of_the_user_stops_the_run_before_anything_is_written(cli, tmp_path, store):
    tosa_jit.save(doubling(), "m.tosa")
    data, own = STORES[store](tmp_path / "data", SAMPLES[:5]), Path("out/3.npz")
    own.parent.mkdir()
    np.savez(own, mine=7)
    assert str(own) in cli("run", "m.tosa", "--dataset", data, "-o", "out", status=2)
    assert list(own.parent.iterdir()) == [own] and np.load(own)["mine"] == 7


def test_a_result_that_serves_as_the_data_set_is_not_replaced(cli):
    tosa_jit.save(doubling(), "m.tosa")
    np.save("data.npy", SAMPLES[:1])
    run(cli, "data.npy")
    assert "would replace the input" in cli("run", "m.tosa", "--dataset", "out/0.npz", "-o", "out", status=2)


@pytest.mark.parametrize(("before", "after"), [(10, 11), (11, 10), (9, 4)])
def test_a_stacked_set_that_changes_its_size_leaves_no_old_result(cli, before, after):
    for graph, count in [(doubling((4,)), before), (negating(), after)]:
        tosa_jit.save(graph, "m.tosa")
        np.save("data.npy", SAMPLES[:count])
        run(cli, "data.npy")
    assert stored() == (-SAMPLES[:after]).tolist()


def test_only_the_results_of_samples_that_are_gone_are_deleted(cli):
    tosa_jit.save(doubling(), "m.tosa")
    for file in map(Path, ["one/a.npy", "one/b.npy", "two/c.npy"]):
        file.parent.mkdir(exist_ok=True)
        np.save(file, SAMPLES[0])
        run(cli, file.parent)
    Path("out/best.npz").write_bytes(Path("out/b.npz").read_bytes())
    np.savez("out/7.npz", mine=7)
    Path("one/b.npy").unlink()
    run(cli, "one")
    np.save("data.npy", SAMPLES[:1])
    run(cli, "data.npy")
    assert sorted(file.stem for file in Path("out").iterdir()) == ["0", "7", "a", "best", "c"]


def test_results_without_an_owner_are_kept_and_cleared_away(cli):
    """The first release stored the stamp alone."""
    tosa_jit.save(doubling(), "m.tosa")
    Path("out").mkdir()
    for index, x in enumerate(SAMPLES[:3, None]):
        stamped = b"(None, False)" + Path("m.tosa").read_bytes() + b"('<i4', (1, 4))" + x.tobytes()
        np.savez(f"out/{index}.npz", y=2 * x)
        with zipfile.ZipFile(f"out/{index}.npz", "a") as archive:
            archive.comment = b"tosa-jit " + hashlib.sha256(stamped).hexdigest().encode()
    np.save("data.npy", SAMPLES[:2])
    assert run(cli, "data.npy")["kept"] == 2
    assert stored() == (2 * SAMPLES[:2]).tolist()


@pytest.mark.parametrize("store", ["npy folder", "npz folder", "array", "archive", "fortran archive"])
def test_fp8e5m2_is_read_as_numpy_saves_it(tmp_path, store):
    b, samples = Builder(), SAMPLES.astype(DType.FP8E5M2.numpy)
    model = tosa_jit.compile(b.build(b.identity(b.input("x", DType.FP8E5M2, (1, 4)), name="y")))
    outputs = model.map(Dataset(STORES[store](tmp_path / "data", samples)))
    assert b"".join(found["y"].tobytes() for found in outputs) == samples.tobytes()


def test_a_killed_run_resumes(cli):
    samples = np.arange(12_000, dtype=np.int32).reshape(-1, 4)
    tosa_jit.save(doubling(), "m.tosa")
    np.save("data.npy", samples)
    process = start_python(
        "from tosa_jit.cli import main; main()", "run", "m.tosa", "--dataset", "data.npy", "-o", "out"
    )
    while process.poll() is None and not Path("out/0010.npz").exists():
        time.sleep(0.002)
    process.kill()
    finish(process, 1 if os.name == "nt" else -signal.SIGKILL)
    report = run(cli, "data.npy")
    assert report["kept"] > 10 and report["computed"] == len(samples) - report["kept"] > 0
    assert stored() == (2 * samples).tolist()


def test_state_passes_from_sample_to_sample_even_on_resuming(cli):
    tosa_jit.save(running_sum(), "m.tosa")
    np.save("data.npy", np.ones((3, 2), "f4"))
    run(cli, "data.npy")
    Path("out/2.npz").unlink()
    run(cli, "data.npy")
    assert stored() == [[6, 7], [7, 8], [8, 9]]
    with pytest.raises(InputError, match="variables"):
        tosa_jit.compile("m.tosa").map([], scheduler=object())


@pytest.mark.parametrize("content", [b"", b"text", "short", "scalar", "objects", "folder"])
def test_an_unreadable_data_set_is_named(tmp_path, content):
    path = tmp_path / "data.npy"
    if content == "folder":
        path.mkdir()
    else:
        np.save(path, {"scalar": 1, "objects": np.array([{}])}.get(content, SAMPLES))
        if content not in ("scalar", "objects"):
            path.write_bytes(path.read_bytes()[:-1] if content == "short" else content)
    with pytest.raises(FormatError, match=r"data\.npy"):
        Dataset(path)


def test_a_terminal_gets_a_progress_bar():
    reader, writer = pytest.importorskip("pty").openpty()
    code = """
        import sys, numpy as np, tosa_jit
        from support.workflow import doubling
        sys.stderr = open(sys.argv[1], "w")
        list(tosa_jit.compile(doubling()).map(np.zeros((7, 4), np.int32)))
    """
    try:
        finish(start_python(code, os.ttyname(writer), TERM="xterm"))
        os.write(writer, b"the end")
        shown = b""
        while not shown.endswith(b"the end"):
            shown += os.read(reader, 1 << 16)
        assert b"7/7" in shown
    finally:
        os.close(reader)
        os.close(writer)


def test_a_model_pickles_with_its_options_and_variables():
    model = tosa_jit.compile(running_sum(), threads=3, precise=True)
    model.run([np.float32([1, 1])])
    copy = pickle.loads(pickle.dumps(model))
    found = copy.run([np.float32([1, 1])])["y"]
    assert (found.tolist(), found.dtype, copy.threads) == ([7, 8], np.float64, 3)
    assert model.get_variable("total").tolist() == [6, 7]
