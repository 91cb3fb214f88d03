"""Tell the files that the generator wrote from the user's, so that only its own are ever deleted.

Each test folder lists the checksums of the files that it was given. A file that is not listed, or has changed since,
is the user's.
"""

import json
import shutil
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from tosa_jit.conformance.suite.staging import DESC
from tosa_jit.errors import InputError
from tosa_jit.formats.files import read_file, write_files

CHECKSUMS = "checksums.json"


def checksum_list(contents: Mapping[str, bytes], written: Mapping[str, int]) -> bytes:
    """The file CHECKSUMS for a folder that has the files `written` and is about to get `contents`."""
    return json.dumps({**written, **{name: zlib.crc32(data) for name, data in contents.items()}}).encode()


def checksums(folder: Path) -> dict[str, int]:
    """Of the files as they are now. Anything that is not a plain file gets a value that no file has."""
    return {
        file.name: zlib.crc32(read_file(file)) if file.is_file() and not file.is_symlink() else -1
        for file in sorted(folder.iterdir())
        if file.name != CHECKSUMS
    }


def users_file(folder: Path) -> Path | None:
    """The first file in a test's folder that the generator did not write as it is, if there is one."""
    if folder.is_symlink():
        return folder
    try:
        listed = dict(json.loads((folder / CHECKSUMS).read_bytes()))
    except (OSError, ValueError, TypeError):
        return next(folder.iterdir(), None)
    return next((folder / name for name, found in checksums(folder).items() if listed.get(name) != found), None)


@contextmanager
def extending(folder: Path) -> Iterator[None]:
    """Count what is written meanwhile as the generator's, if all of the test was before."""
    is_own = users_file(folder) is None
    try:
        yield
    finally:
        if is_own:
            write_files({folder / CHECKSUMS: [checksum_list({}, checksums(folder))]})


def check_replaceable(folder: Path) -> None:
    if other := users_file(folder):
        raise InputError(
            f"{other} is not as {CHECKSUMS} lists it, so its test is not replaced; move it away or name a new folder"
        )


def earlier_tests(root: Path, is_replaced: Callable[[str], bool]) -> list[Path]:
    """The tests in those folders of a suite whose names are chosen. Raises unless all of them may be deleted."""
    parents = [parent for parent in sorted(root.glob("*")) if parent.is_dir() and is_replaced(parent.name)]
    tests = [test for parent in parents for test in sorted(parent.iterdir()) if test.is_dir()]
    for test in tests:
        check_replaceable(test)
    return tests


def delete_test(folder: Path) -> None:
    """Delete a folder that has passed `check_replaceable`. After an interruption, what is left passes it again."""
    for file in sorted(folder.iterdir(), key=lambda file: (file.name != DESC, file.name == CHECKSUMS)):
        file.unlink()
    folder.rmdir()


@contextmanager
def new_test_folder(folder: Path) -> Iterator[None]:
    """Make an empty folder, in place of an earlier form of the test, and take it away again if filling it fails."""
    try:
        folder.mkdir(parents=True)
    except FileExistsError:
        check_replaceable(folder)
        delete_test(folder)
        folder.mkdir()
    try:
        yield
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise
