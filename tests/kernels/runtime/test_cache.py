"""The kernel cache: shared, damaged, unwritable, stale, private and bounded."""

import errno
import os
import shutil
import sys
import tempfile
from pathlib import Path

import pytest
from support.workflow import finish, start_python

import tosa_jit
from tosa_jit.kernels.runtime import cache

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX permissions and limits")
RUN = """
import sys, tosa_jit
from support.workflow import doubling
{}
assert tosa_jit.execute(doubling(), [[[1, 2, 3, 4]]], threads=1)["y"].tolist() == [[2, 4, 6, 8]]
print("compiled" if "tosa_jit.kernels.runtime.compiler" in sys.modules else "cached")
"""
STOP_AT_A_MISS = """
from tosa_jit.kernels.runtime import cache
cache.read = lambda name, read=cache.read: read(name) or print("missed") or sys.exit()
"""


@pytest.fixture(scope="module")
def warm(tmp_path_factory):
    """A copy of the package, and a cache that eight of its processes have filled at once."""
    root = tmp_path_factory.mktemp("warm")
    shutil.copytree(Path(tosa_jit.__file__).parent, root / "tosa_jit")
    processes = [start(root) for _ in range(8)]
    assert "compiled\n" in [finish(process) for process in processes]
    return root


@pytest.fixture
def root(warm, tmp_path):
    return shutil.copytree(warm, tmp_path / "root")


def start(root, setup=""):
    code = f"import sys; sys.path.insert(0, {str(root)!r})" + RUN.format(setup)
    return start_python(code, TOSA_JIT_CACHE_DIR=root / "cache", OPENBLAS_NUM_THREADS=1)


def quick_entries(root):
    """Those that are rebuilt without Numba."""
    return [file for file in root.glob("cache/*/*") if b"tosa_loopnest_" not in file.read_bytes()]


def test_eight_processes_leave_a_whole_and_private_cache(warm):
    assert finish(start(warm)) == "cached\n"
    assert all(len(file.stem) == 40 for file in warm.glob("cache/*/*"))
    assert sys.platform == "win32" or not any(path.stat().st_mode & 0o077 for path in (warm / "cache").rglob("*"))


@pytest.mark.parametrize(
    "damage", [lambda data: b"", lambda data: data[:-1], lambda data: data[:99] + b"?" + data[100:]]
)
def test_a_damaged_entry_is_rebuilt(root, damage):
    for file in quick_entries(root):
        file.write_bytes(damage(file.read_bytes()))
    assert [finish(start(root)) for _ in range(2)] == ["compiled\n", "cached\n"]


@posix
def test_a_full_folder_costs_only_time(root):
    for file in quick_entries(root):
        file.unlink()
    before = set(root.glob("cache/*/*"))
    assert finish(start(root, "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (9, 9))")) == "compiled\n"
    assert set(root.glob("cache/*/*")) == before


@pytest.mark.parametrize("change", ["source", "llvmlite", "cpu"])
def test_an_upgrade_or_another_cpu_finds_no_stale_code(root, change):
    assert finish(start(root, STOP_AT_A_MISS)) == "cached\n"
    if change == "source":
        with (root / "tosa_jit/kernels/codegen/vector.py").open("a") as file:
            file.write("# edited\n")
    setup = {
        "llvmlite": "import llvmlite; llvmlite.__version__ += '.1'",
        "cpu": "import llvmlite.binding as llvm; llvm.get_host_cpu_name = lambda: 'generic'",
    }
    assert finish(start(root, setup.get(change, "") + STOP_AT_A_MISS)) == "missed\n"


def test_code_compiled_during_an_upgrade_is_not_stored(root):
    for file in quick_entries(root):
        file.unlink()
    setup = "from tosa_jit.kernels.runtime import pool, steps; pool.entry_point(steps.RUN)"
    setup += "; open(pool.__file__, 'a').write('#')"
    assert finish(start(root, setup)) == "compiled\n"
    assert not quick_entries(root)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("TOSA_JIT_CACHE_DIR", str(tmp_path))
    cache.write("01", b"code")
    return cache.folder()


def test_a_read_only_folder_is_still_read(folder, monkeypatch):
    def refuse(*args, **options):  # permissions would not stop root
        raise OSError(errno.EROFS, "Read-only file system")

    monkeypatch.setattr(tempfile, "mkstemp", refuse)
    cache.write("02", b"more")
    assert (cache.read("01"), cache.read("02")) == (b"code", None)
    monkeypatch.setenv("TOSA_JIT_CACHE_DIR", str(folder / "01.o" / "below a file"))
    cache.write("01", b"code")
    assert cache.read("01") is None


@posix
@pytest.mark.parametrize("name", ["", "01.o"])
def test_what_others_could_have_written_is_not_loaded(folder, name):
    (folder / name).chmod(0o777)
    assert cache.read("01") is None


def test_the_cache_stays_bounded_and_keeps_its_newest_entries(folder, monkeypatch):
    monkeypatch.setattr(cache, "MAX_BYTES", 50_000)
    os.utime(folder / "01.o", (1, 1))
    if (folder / "01.o").stat().st_atime != 1:
        pytest.skip("needs times of access that can be set, which Wine lacks")
    (folder / "01.o").unlink()
    for index in range(1, 513):
        cache.write(f"{index:x}", bytes(1000))
        if index < 512:
            os.utime(folder / f"{index:x}.o", (index, index))
    assert sum(file.stat().st_size for file in folder.iterdir()) <= 50_000
    assert cache.read("1ff") and not cache.read("1")


def test_users_without_numbers_share_no_folder(tmp_path, monkeypatch):
    """As on Windows."""
    monkeypatch.setenv("TOSA_JIT_CACHE_DIR", str(tmp_path))
    monkeypatch.delattr(os, "geteuid", raising=False)
    folders = set()
    for home in ("/users/a", "/users/b", "/users/a"):
        monkeypatch.setenv("USERPROFILE" if sys.platform == "win32" else "HOME", home)
        folders.add(cache.folder())
    assert len(folders) == 2
