"""A test folder to attach to a bug report: a case in Arm's layout, with its graph as MLIR text too."""

import tempfile
from collections.abc import Mapping
from pathlib import Path

from tosa_jit.conformance.construct import Case
from tosa_jit.conformance.generate.ownership import CHECKSUMS, checksum_list, users_file
from tosa_jit.conformance.generate.recipes import Test
from tosa_jit.conformance.generate.writer import write_tests
from tosa_jit.errors import InputError
from tosa_jit.formats.files import read_file, write_files
from tosa_jit.formats.graph_files import encode_graph
from tosa_jit.formats.npy import make_folder

MLIR = "test.mlir"


class Attachment:
    """The folder must be new or empty, or hold an earlier test of ours that is unchanged and is not the `source`."""

    def __init__(self, folder: Path, source: Path) -> None:
        self._folder, self._files = folder, set[str]()
        if not folder.exists():
            return
        if not folder.is_dir():
            raise InputError(f"{folder} is not a folder")
        if other := users_file(folder.resolve()):
            raise InputError(f"{folder} holds other files, such as {other.name}; name a new or empty folder")
        if source.resolve().parent == folder.resolve():
            raise InputError(f"{folder} holds the model itself, which would be replaced; name a new or empty folder")
        self._files = {file.name for file in folder.iterdir()}

    def write(self, case: Case, further_files: Mapping[str, bytes]) -> None:
        """Replace the test. The earlier one stays until all of the new one is on the disk."""
        with tempfile.TemporaryDirectory(prefix="tosa-jit-") as scratch:
            write_tests(Path(scratch), [Test("test", "", case, {})], described=False)
            files = {file.name: read_file(file) for file in Path(scratch, "test").iterdir() if file.name != CHECKSUMS}
        files |= {MLIR: b"".join(encode_graph(case.graph, ".mlir")), **further_files}
        files[CHECKSUMS] = checksum_list(files, {})
        make_folder(self._folder)
        self._files |= files.keys()
        write_files({self._folder / name: [data] for name, data in files.items()})
        for name in self._files - files.keys():
            (self._folder / name).unlink(missing_ok=True)
        self._files = set(files)
