"""A job, which is a graph with its inputs, and how an executor of jobs may fail."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

from tosa_jit import api
from tosa_jit.blocks import ports, split_named
from tosa_jit.datagen import Lazy
from tosa_jit.dtypes import Array
from tosa_jit.errors import InputError, RuleError, TosaError
from tosa_jit.formats.npy import read_npy
from tosa_jit.ir import Graph, Value

Source: TypeAlias = Array | Lazy | Path


@dataclass(frozen=True)
class Job:
    """A graph to run. `desc` is the test's own `desc.json`, if it has one."""

    graph: Graph | Path
    inputs: Mapping[str, Source]
    outputs: list[str]
    level: str = "none"
    desc: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, graph: Graph, inputs: Sequence[Source]) -> "Job":
        """The job that gives all of a graph's outputs. `inputs` are in the graph's order."""
        named = {value.name: data for value, data in zip(graph.inputs, inputs, strict=True)}
        return cls(graph, named, list(dict.fromkeys(value.name for value in ports(graph.outputs))))

    def load(self) -> Graph:
        return api.load(self.graph)

    def data(self, graph: Graph) -> list[Array | Lazy]:
        """The inputs in the graph's order, with files read. A block-scaled one comes as two."""
        return list(map(self.read, ports(graph.inputs)))

    def read(self, port: Value) -> Array | Lazy:
        source: Source | None = self._sources.get(port.name)
        if source is None:
            raise InputError(f"the test has no data for the input '{port.name}'; it has {list(self.inputs)}")
        return read_npy(source, port.dtype) if isinstance(source, Path) else source

    @functools.cached_property
    def _sources(self) -> dict[str, Source]:
        return split_named(self.inputs)


Executor: TypeAlias = Callable[[Job], dict[str, Array]]  # it gives the outputs by name


class CommandError(TosaError):
    """A backend crashed, or ended without readable results."""


class NoAnswerError(CommandError):
    """A backend gave no answer in time."""


class RefusalError(RuleError):
    """A backend ended by itself with a status other than 0."""


class UnsupportedError(TosaError):
    """A backend said that it does not support the job."""


@dataclass(frozen=True)
class Own:
    """tosa_jit."""

    threads: int | None = None

    def __call__(self, job: Job) -> dict[str, Array]:
        from tosa_jit.graph.runtime.status import always_raise

        graph = job.load()
        model = api.compile(graph, threads=self.threads, level=job.level, on_unpredictable=always_raise)
        outputs: dict[str, Array] = model.run(job.data(graph))
        return outputs
