"""Runs a model on a stream of samples, here or on a cluster."""

import functools
import itertools
import operator
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from os import PathLike
from typing import Any, NamedTuple, NoReturn, Protocol, TypeAlias

import numpy as np

from tosa_jit.dtypes import Array
from tosa_jit.errors import InputError, TosaError
from tosa_jit.graph.inputs import in_order
from tosa_jit.ir import DYNAMIC, Graph, Value
from tosa_jit.progress import on_terminal, progress_bar

_BATCH_SAMPLES, _BATCH_BYTES = 256, 4 << 20


class Runnable(Protocol):
    """What this module needs of a `Model`."""

    @property
    def graph(self) -> Graph: ...

    @property
    def inputs(self) -> Sequence[Value]: ...

    @property
    def outputs(self) -> Sequence[Value]: ...

    def run(self, inputs: Any) -> dict[str, Array]: ...

    def __getstate__(self) -> tuple[Graph, Mapping[str, Any], list[Array]]: ...


class Sample(NamedTuple):
    """Inputs that are read when their turn comes. `load` is given the graph's inputs, and may raise a TosaError."""

    name: str
    load: Callable[[Sequence[Value]], Any]


@dataclass(frozen=True)
class FailedSample:
    """Stands for the outputs of a sample that could not be run. It is false, and asking it for outputs raises."""

    index: int
    name: str
    error: TosaError

    def __bool__(self) -> bool:
        return False

    def __getitem__(self, name: str = "") -> NoReturn:
        self.error.add_note(f"in sample {self.name}")
        raise self.error

    keys = values = items = __iter__ = __getitem__

    def __str__(self) -> str:
        return f"sample {self.name}: {self.error}"


Outcome: TypeAlias = dict[str, Array] | FailedSample


def _lacks_batch_axis(rank: int, value: Value) -> bool:
    return rank + 1 == len(value.shape) and value.shape[0] in (1, DYNAMIC)


def with_batch_axis(array: Array, value: Value) -> Array:
    """A sample may leave out an input's leading axis of size 1."""
    return array[None] if _lacks_batch_axis(array.ndim, value) else array


def _inputs(sample: Any, declared: Sequence[Value]) -> Any:
    if isinstance(sample, np.ndarray | np.generic) and len(declared) == 1:
        return [with_batch_axis(np.asarray(sample), declared[0])]
    if isinstance(sample, Sample):
        return sample.load(declared)
    return sample if len(declared) != 1 or isinstance(sample, Mapping | Sequence) else [sample]


def _name(sample: Any, index: int) -> str:
    return sample.name if isinstance(sample, Sample) else str(index)


def map_samples(
    model: Runnable, samples: Iterable[Any], start: int, scheduler: Any, progress: bool
) -> Generator[Outcome, None, None]:
    if isinstance(samples, str | bytes | PathLike | Mapping) or not isinstance(samples, Iterable):
        hint = "; wrap a path in tosa_jit.Dataset" * isinstance(samples, str | PathLike)
        raise InputError(f"map takes an iterable of samples, not {type(samples).__name__}{hint}")
    if not isinstance(start, int | np.integer) or start < 0:
        raise InputError(f"start is {start!r}; expected the number of samples to skip")
    if scheduler is not None and model.graph.variables:
        raise InputError("a graph with variables carries state from sample to sample, so it cannot use a scheduler")
    if isinstance(samples, np.ndarray) and not samples.ndim:
        raise InputError("an array of samples needs a leading sample axis")
    stacked = isinstance(samples, np.ndarray) and len(model.inputs) == 1 and not samples.dtype.hasobject
    if isinstance(samples, np.ndarray) and stacked and _lacks_batch_axis(samples.ndim - 1, model.inputs[0]):
        samples = samples[:, None]
    numbered = enumerate(itertools.islice(samples, start, None) if start else samples, start)
    outcomes = _here(model, numbered, stacked) if scheduler is None else _on_cluster(model, numbered, scheduler)
    if progress and on_terminal():
        return _shown(outcomes, max(operator.length_hint(samples) - start, 0) or None)
    return outcomes


def _here(model: Runnable, numbered: Iterable[tuple[int, Any]], stacked: bool) -> Generator[Outcome, None, None]:
    run, declared = model.run, model.inputs
    for index, sample in numbered:
        try:
            yield run([sample] if stacked else sample if type(sample) is list else _inputs(sample, declared))
        except TosaError as error:
            yield FailedSample(index, _name(sample, index), error)


def _shown(outcomes: Generator[Outcome, None, None], total: int | None) -> Generator[Outcome, None, None]:
    failed = 0
    with closing(outcomes), progress_bar(total) as advance:
        for outcome in outcomes:
            failed += type(outcome) is FailedSample
            advance(failed)
            yield outcome


class _Parcel(NamedTuple):
    """A sample on its way to a worker: its inputs, or the error that reading them gave."""

    number: int
    name: str
    inputs: list[Any] | TosaError


def _on_cluster(model: Runnable, numbered: Iterable[tuple[int, Any]], scheduler: Any) -> Generator[Outcome, None, None]:
    from tosa_jit.cluster import run_batches

    def lost(parcel: _Parcel, reason: str) -> Outcome:
        return FailedSample(parcel.number, parcel.name, TosaError(reason))

    graph, options, _ = model.__getstate__()
    compile: Callable[..., Runnable] = type(model)
    prepare = functools.partial(_prepare, functools.partial(compile, graph, **options), options["threads"])
    return run_batches(scheduler, prepare, _batches(model, numbered), lost)


def _batches(model: Runnable, numbered: Iterable[tuple[int, Any]]) -> Iterator[list[_Parcel]]:
    """Batches grow from one sample, so that a small data set is shared out too."""
    output_bytes = sum(abs(value.size) * value.dtype.numpy.itemsize for value in model.outputs)
    batch, size = list[_Parcel](), 0
    for count, (index, sample) in enumerate(numbered):
        inputs: list[Any] | TosaError
        try:
            given = in_order(_inputs(sample, model.inputs), model.inputs)
            inputs = [x.copy() if isinstance(x, np.ndarray) else x for x in given]  # the source may reuse its buffer
            size += output_bytes + sum(getattr(x, "nbytes", 0) for x in inputs)
        except TosaError as error:
            inputs = error
        batch.append(_Parcel(index, _name(sample, index), inputs))
        if size >= _BATCH_BYTES or len(batch) >= min(_BATCH_SAMPLES, count // 8):
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _prepare(
    compile: Callable[..., Runnable], threads: int | None, worker_threads: int
) -> Callable[[list[_Parcel]], Iterator[Outcome]]:
    model = compile(threads=threads or worker_threads)

    def run(parcel: _Parcel) -> Outcome:
        try:
            if isinstance(parcel.inputs, TosaError):
                raise parcel.inputs
            return model.run(parcel.inputs)
        except TosaError as error:
            return FailedSample(parcel.number, parcel.name, error)

    return lambda batch: (run(parcel) for parcel in batch)
