import os

import ml_dtypes
import numpy as np
import pytest

from tosa_jit import DType, FormatError
from tosa_jit.formats.files import write_files
from tosa_jit.formats.npy import read_npy, read_npz, write_arrays, write_npy


@pytest.mark.parametrize("dtype", [dtype for dtype in DType if not dtype.is_mx], ids=str)
@pytest.mark.parametrize("shape", [(), (2, 3)])
def test_every_type_is_stored_as_arms_tools_store_it(dtype, shape, tmp_path):
    array, path = np.resize(np.arange(1, 7).astype(dtype.numpy), shape).T, tmp_path / "a.npy"
    write_npy(path, array)
    stored = {DType.BF16: "V2", DType.FP8E4M3: "V1", DType.FP8E5M2: "u1"}.get(dtype, dtype.numpy)
    assert np.load(path).dtype == stored
    found = read_npy(path, dtype)
    assert (found.dtype, found.tolist()) == (dtype.numpy, array.tolist())


@pytest.mark.parametrize("dtype", [dtype for dtype in DType if dtype.is_mx and not dtype.is_block_scaled], ids=str)
@pytest.mark.parametrize("shape", [(), (2, 3), (2, 64)])
def test_mx_types_are_packed_in_whole_blocks(dtype, shape, tmp_path):
    array, path = np.resize(np.arange(1, 16, dtype=np.uint8), shape).view(dtype.numpy), tmp_path / "a.npy"
    write_npy(path, array)
    assert np.load(path).shape == ((2, 8 * dtype.bits) if shape == (2, 64) else shape)
    found = read_npy(path, dtype)
    assert (found.dtype, found.shape, found.tobytes()) == (dtype.numpy, shape, array.tobytes())


@pytest.mark.parametrize(
    ("array", "dtype", "expected"),
    [
        (np.array([1, -2], ">i4"), DType.INT32, np.int32),
        (np.array([1, -2], ml_dtypes.int4), DType.INT4, np.int8),
        (np.array([1, -2], np.int16), DType.BF16, np.int16),  # for the model to refuse
    ],
)
def test_values_are_never_changed(array, dtype, expected, tmp_path):
    np.save(tmp_path / "a.npy", array)
    found = read_npy(tmp_path / "a.npy", dtype)
    assert (found.dtype, found.tolist()) == (expected, [1, -2])


@pytest.mark.parametrize("mapped", [False, True])
def test_a_large_array_is_written_as_numpy_writes_it_and_refused_if_cut_short(tmp_path, mapped):
    array, ours, theirs = np.arange(1 << 20).reshape(4, -1).T, tmp_path / "ours.npy", tmp_path / "theirs.npy"
    write_npy(ours, array)
    np.save(theirs, array.copy())
    assert ours.read_bytes() == theirs.read_bytes()
    np.testing.assert_array_equal(read_npy(ours, mapped=mapped), array)
    theirs.write_bytes(ours.read_bytes()[:-1])
    with pytest.raises(FormatError, match="unreadable npy file"):
        read_npy(theirs, mapped=mapped)


def test_nothing_is_unpickled(tmp_path):
    np.save(tmp_path / "a.npy", np.array([{}]))
    np.savez(tmp_path / "a.npz", x=np.array([{}]))
    for read, name in ((read_npy, "a.npy"), (read_npz, "a.npz")):
        with pytest.raises(FormatError, match=f"{name}: .*Object arrays"):
            read(tmp_path / name)


def test_every_truncation_is_refused(tmp_path):
    path = tmp_path / "a.npy"
    write_npy(path, np.arange(3))
    data = path.read_bytes()
    for length in range(len(data)):
        path.write_bytes(data[:length])
        with pytest.raises(FormatError, match=r"a\.npy: "):
            read_npy(path)


def test_names_stay_inside_the_folder_and_apart(tmp_path):
    names = ["../up", "/root", "a/b", "a_b", "A_B", "..", "", "-rf", "nul\0", "é" * 300, "é" * 301]
    paths = write_arrays(tmp_path / "out", {name: np.array(index) for index, name in enumerate(names)})
    assert sorted(tmp_path.rglob("*.npy")) == sorted((tmp_path / "out").iterdir()) == sorted(paths.values())
    assert [int(np.load(paths[name])) for name in names] == list(range(len(names)))


def test_one_failure_writes_no_file(tmp_path):
    (tmp_path / "a.npy").write_text("old")
    (tmp_path / "b.npy").mkdir()
    with pytest.raises(FormatError, match=r"b\.npy: cannot be written"):
        write_arrays(tmp_path, {"a": np.arange(3), "b": np.arange(3)})
    assert (tmp_path / "a.npy").read_text() == "old"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.npy", "b.npy"]


def test_a_protected_file_is_not_replaced(tmp_path, monkeypatch):
    monkeypatch.setattr("os.access", lambda path, mode: path.stat().st_mode & 0o200)  # as for a user who is not root
    (path := tmp_path / "golden").touch(0o444)
    with pytest.raises(FormatError, match="golden: cannot be written"):
        write_files({path: [b"new"]})
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b""]


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX permissions")
def test_a_replaced_file_keeps_its_link_and_permissions(tmp_path):
    real, link = tmp_path / "real", tmp_path / "link"
    real.touch(0o600)
    link.symlink_to(real)
    write_files({link: [b"new"]})
    assert (link.is_symlink(), real.read_bytes(), real.stat().st_mode & 0o777) == (True, b"new", 0o600)
