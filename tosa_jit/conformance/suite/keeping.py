"""Keeps what a backend was given and what it made of it, and replaces nothing in doing so."""

import itertools
import json
import shutil
from contextlib import suppress
from pathlib import Path

from tosa_jit.conformance.suite.staging import DESC
from tosa_jit.formats.npy import scale_file

ACTUAL = "actual"  # the folder of a kept test that holds the backend's outputs


def new_folder(wanted: Path) -> Path:
    """Make the folder `wanted` or, if that exists, one with a number after its name."""
    numbered = (wanted.with_name(f"{wanted.name}-{number}") for number in itertools.count(2))
    wanted.parent.mkdir(parents=True, exist_ok=True)
    folder = wanted
    while True:
        with suppress(FileExistsError):
            folder.mkdir()
            return folder
        folder = next(numbered)


def keep(staged: Path, wanted: Path) -> Path:
    """Copy a staged test to a new folder, and return that."""
    folder = new_folder(wanted)
    shutil.copytree(staged, folder, symlinks=True, dirs_exist_ok=True)
    # Left where they are, the backend's outputs would be read as the results that the test expects.
    (folder / ACTUAL).mkdir(exist_ok=True)
    for name in json.loads((folder / DESC).read_bytes())["ofm_file"]:
        for file in filter(Path.exists, (folder / name, scale_file(folder / name))):
            file.replace(folder / ACTUAL / file.name)
    return folder
