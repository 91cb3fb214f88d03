"""The executors that tests run on: tosa_jit itself, or someone else's command."""

import contextlib
import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from tosa_jit import api
from tosa_jit.blocks import ports, scale_name, split_named
from tosa_jit.datagen import Lazy
from tosa_jit.dtypes import Array
from tosa_jit.errors import InputError, RuleError, TosaError
from tosa_jit.formats.npy import read_npy, scale_file, write_npy
from tosa_jit.ir import Graph

Source: TypeAlias = Array | Lazy | Path
_SHOWN_BYTES = 400  # of a failing command's output


@dataclass(frozen=True)
class Job:
    """A graph to run. `desc` is the test's own `desc.json`, if it has one."""

    graph: Graph | Path
    inputs: Mapping[str, Source]
    outputs: list[str]
    level: str = "none"
    desc: dict[str, Any] = field(default_factory=dict)

    def load(self) -> Graph:
        return api.load(self.graph)

    def data(self, graph: Graph) -> list[Array | Lazy]:
        """The inputs in the graph's order, with files read. A block-scaled one comes as two."""
        inputs, declared = split_named(self.inputs), ports(graph.inputs)
        if missing := [value.name for value in declared if value.name not in inputs]:
            raise InputError(f"the test has no data for the input '{missing[0]}'; it has {list(self.inputs)}")
        sources = ((inputs[value.name], value.dtype) for value in declared)
        return [read_npy(source, dtype) if isinstance(source, Path) else source for source, dtype in sources]


class CommandError(TosaError):
    """A command crashed or gave no answer in time."""


class RefusalError(RuleError):
    """A command ended by itself with a status other than 0."""


@dataclass(frozen=True)
class Own:
    """tosa_jit."""

    threads: int | None = None

    def __call__(self, job: Job) -> dict[str, Array]:
        graph = job.load()
        model = api.compile(graph, threads=self.threads, level=job.level)
        outputs: dict[str, Array] = model.run(job.data(graph))
        return outputs


class Command:
    """A program that is given `{desc}`, a test's `desc.json`, and writes each of its `ofm_file`s into `{out}`.

    It runs without a shell, on a copy of the test that has every input as a file and no results.
    """

    def __init__(self, line: str, timeout: float = 120) -> None:
        try:
            self.words, self.timeout = shlex.split(line), timeout
        except ValueError as error:
            raise InputError(f"the command {line!r} cannot be split into words: {error}") from None
        if not any("{desc}" in word for word in self.words):
            raise InputError(f"the command {line!r} must contain {{desc}}, and may contain {{out}}")
        if not shutil.which(self.words[0]):
            raise InputError(f"the command's program {self.words[0]!r} is not found, or is not executable")

    def __call__(self, job: Job) -> dict[str, Array]:
        with tempfile.TemporaryDirectory(prefix="tosa-jit-") as scratch:
            folder = Path(scratch)
            files = _stage(job, folder)
            places = {"{desc}": str(folder / "desc.json"), "{out}": scratch}
            self._run([re.sub(r"\{desc\}|\{out\}", lambda found: places[found[0]], word) for word in self.words])
            if missing := [name for name, file in files.items() if not file.exists()]:
                raise CommandError(f"the command wrote no {files[missing[0]].name} for the output '{missing[0]}'")
            return {name: read_npy(file) for name, file in files.items()}

    def _run(self, words: list[str]) -> None:
        with tempfile.TemporaryFile() as log:
            process = subprocess.Popen(words, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True)
            try:
                status = process.wait(self.timeout)
            except subprocess.TimeoutExpired:
                raise CommandError(f"the command gave no answer in {self.timeout:g} s") from None
            finally:
                _end(process)
            log.seek(max(0, log.seek(0, os.SEEK_END) - _SHOWN_BYTES))
            said = " ".join(log.read().decode(errors="replace").split())
        if not 0 <= status < 126:  # shells report what they cannot run, and signals, from 126 on
            raise CommandError(f"the command crashed, with {ending(status)}: {said}".removesuffix(": "))
        if status:
            raise RefusalError(f"the command ended with {ending(status)}: {said}".removesuffix(": "))


Executor: TypeAlias = Own | Command


def ending(status: int) -> str:
    return f"status {status}" if status >= 0 else f"signal {-status} ({signal.strsignal(-status)})"


def _end(process: subprocess.Popen[bytes]) -> None:
    """End a command and whatever it has started."""
    if hasattr(os, "killpg"):
        with contextlib.suppress(OSError):
            os.killpg(process.pid, signal.SIGKILL)
    process.kill()
    process.wait()


def _file_names(job: Job, names: Collection[str], side: str) -> tuple[dict[str, str], dict[str, list[str]]]:
    """The file of each tensor, and the lists of a description. These leave out the scales of block-scaled tensors."""
    key, files = "ifm" if side == "input" else "ofm", {}
    if isinstance(job.graph, Graph):
        values = job.graph.inputs if side == "input" else job.graph.outputs
        unlisted = {scale_name(value.name) for value in values if value.dtype.is_block_scaled}
    else:
        unlisted = set(names) - set(job.desc.get(f"{key}_name", names))
    listed = [name for name in names if name not in unlisted]
    for index, name in enumerate(listed):
        files[name] = f"{side}-{index}.npy"
        if scale_name(name) in unlisted:
            files[scale_name(name)] = scale_file(Path(files[name])).name
    return files, {f"{key}_name": listed, f"{key}_file": [files[name] for name in listed]}


def _stage(job: Job, folder: Path) -> dict[str, Path]:
    """Write a job as a test folder, and return where its outputs are to go."""
    sources = split_named(job.inputs)
    inputs, input_lists = _file_names(job, sources, "input")
    outputs, output_lists = _file_names(job, job.outputs, "output")
    if isinstance(job.graph, Path) and job.graph.suffix == ".tosa":
        shutil.copyfile(job.graph, folder / "test.tosa")
    else:
        api.save(job.graph, folder / "test.tosa")
    for name, source in sources.items():
        if isinstance(source, Path):
            shutil.copyfile(source, folder / inputs[name])
        else:
            write_npy(folder / inputs[name], np.asarray(source))
    (folder / "desc.json").write_text(json.dumps(job.desc | input_lists | output_lists | {"tosa_file": "test.tosa"}))
    return {name: folder / file for name, file in outputs.items()}
