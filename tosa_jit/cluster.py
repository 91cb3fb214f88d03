"""Runs batches of work on a Dask cluster, and gives the results back in order."""

import contextlib
import itertools
import pickle
import threading
import traceback
import uuid
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from typing import Any, NamedTuple, TypeAlias, TypeVar

from tosa_jit.errors import InputError
from tosa_jit.extras import install_advice

try:
    import cloudpickle
    import distributed
except ImportError:
    raise InputError(f"a scheduler needs Dask; {install_advice('cluster')}") from None

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
Prepare: TypeAlias = Callable[[int], Callable[[list[_Item]], Iterable[_Result]]]

_WAIT_SECONDS = 30
_BATCHES_PER_THREAD = 3
_BATCHES_BETWEEN_COUNTS = 16  # of the workers, which may come and go
_preparing = threading.Lock()


class _Job(distributed.WorkerPlugin):
    """What every batch needs. The scheduler hands it to each worker, including those that join later."""

    def __init__(self, prepare: bytes) -> None:
        self.prepare = prepare
        self.work: Callable[[list[Any]], Iterable[Any]] | None = None


class _Answer(NamedTuple):
    """The results of a batch, as far as it got, and what it then raised.

    The error travels as a value, so that it cannot be taken for a failure of the cluster.
    """

    results: list[Any]
    error: BaseException | None = None

    def replay(self) -> Iterator[Any]:
        yield from self.results
        if self.error is not None:
            raise self.error


def _run_batch(job: str, items: bytes) -> _Answer:
    worker = distributed.get_worker()
    plugin: Any = worker.plugins[job]
    with _preparing:
        plugin.work = plugin.work or pickle.loads(plugin.prepare)(worker.state.nthreads)
    batch, results = pickle.loads(items), list[Any]()
    try:
        results.extend(plugin.work(batch))
    except BaseException as error:
        return _Answer(results, _portable(error))
    return _Answer(results)


def _portable(error: BaseException) -> BaseException:
    """The error with its traceback as a note, or a RuntimeError that quotes it if it does not survive pickling."""
    where = "On a worker:\n" + "".join(traceback.format_tb(error.__traceback__))
    try:
        error = pickle.loads(cloudpickle.dumps(error))
    except Exception:
        error = RuntimeError(f"{type(error).__name__}: {error}")
    error.add_note(where)
    return error


@contextlib.contextmanager
def _connected(scheduler: Any) -> Iterator[Any]:
    with contextlib.ExitStack() as stack:
        try:
            client = scheduler
            if not isinstance(scheduler, distributed.Client):
                if not scheduler:  # Dask would start a cluster of its own
                    raise ValueError("the address is empty")
                client = stack.enter_context(distributed.Client(scheduler, set_as_default=False))
        except (OSError, TypeError, ValueError) as error:
            raise InputError(f"the scheduler {scheduler!r} cannot be reached: {error}") from None
        _await_worker(client, scheduler)
        yield client


def _await_worker(client: Any, scheduler: Any) -> None:
    try:
        client.wait_for_workers(1, _WAIT_SECONDS)
    except TimeoutError:
        raise InputError(f"the scheduler {scheduler!r} has had no worker for {_WAIT_SECONDS} s") from None


@contextlib.contextmanager
def _talking(scheduler: Any) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise InputError(f"the cluster at {scheduler!r} lacks this version of tosa_jit: {error}") from None
    except (OSError, RuntimeError, distributed.CancelledError) as error:
        raise InputError(f"the cluster at {scheduler!r} failed: {error}") from error


class _Dispatcher:
    """Sends the batches of one job to the workers, and fetches their answers."""

    def __init__(self, client: Any, scheduler: Any) -> None:
        self.client, self.scheduler = client, scheduler
        self.job = f"tosa-jit-{uuid.uuid4().hex}"
        self.running: deque[tuple[list[Any], Any]] = deque()  # each batch with its future, the oldest first
        self._numbers = itertools.count()

    def submit(self, batch: list[Any]) -> None:
        with _talking(self.scheduler):
            key = f"{self.job}-{next(self._numbers)}"
            self.running.append((batch, self.client.submit(_run_batch, self.job, cloudpickle.dumps(batch), key=key)))

    def fetch(self) -> tuple[list[Any], _Answer | None]:
        """The oldest batch and its answer, which is None if Dask gave up because its workers kept dying."""
        batch, future = self.running[0]
        answer = None
        with _talking(self.scheduler), contextlib.suppress(distributed.KilledWorker):
            while answer is None:
                try:
                    answer = future.result(_WAIT_SECONDS)
                except TimeoutError:
                    if future.status == "error" and isinstance(future.exception(), TimeoutError):
                        raise  # not the end of our wait, but a failure to prepare
                    _await_worker(self.client, self.scheduler)
        self.running.popleft()
        future.release()
        return batch, answer

    def oldest(self, lost: Callable[[Any, str], Any]) -> Iterator[Any]:
        """The results of the oldest batch, or of all that are running if workers died.

        Dask blames every batch that was on a worker when it died. So once all have ended, the items of those that
        were given up run one at a time, and only one that kills workers alone is lost.
        """
        fetched = [self.fetch()]
        if fetched[0][1] is None:
            fetched += [self.fetch() for _ in range(len(self.running))]
        for batch, answer in fetched:
            if answer is not None:
                yield from answer.replay()
                continue
            for item in batch:
                self.submit([item])
                _, alone = self.fetch()
                yield from [lost(item, "every worker that took it died")] if alone is None else alone.replay()

    def close(self) -> None:
        """Take the job off the cluster. Dask would wait for ever on a worker that has gone silent, so we do not."""

        def withdraw() -> None:
            with contextlib.suppress(Exception):  # a failure to tidy up must not hide why the run ended
                self.client.cancel([future for _, future in self.running])
                self.client.unregister_worker_plugin(self.job)

        if self.client.status == "running":
            with contextlib.suppress(RuntimeError):  # Python is exiting, and starts no more threads
                thread = threading.Thread(target=withdraw, name="tosa_jit-withdraw", daemon=True)
                thread.start()
                thread.join(_WAIT_SECONDS)


def run_batches(
    scheduler: Any,
    prepare: Prepare[_Item, _Result],
    batches: Iterable[list[_Item]],
    lost: Callable[[_Item, str], _Result],
) -> Generator[_Result, None, None]:
    """Yield the result of each item. `scheduler` is an address or a `distributed.Client`.

    Each worker calls `prepare(its thread count)` once, for the function that turns a batch into its results. What
    that function raises is raised here, after the results that it gave. The batches of a worker that dies run
    elsewhere; `lost` stands in for the result of an item that keeps killing workers.
    """
    with _connected(scheduler) as client:
        dispatcher = _Dispatcher(client, scheduler)
        try:
            with _talking(scheduler):
                client.register_plugin(_Job(cloudpickle.dumps(prepare)), name=dispatcher.job)
            for index, batch in enumerate(batches):
                if index % _BATCHES_BETWEEN_COUNTS == 0:
                    with _talking(scheduler):
                        window = _BATCHES_PER_THREAD * max(sum(client.nthreads().values()), 1)
                dispatcher.submit(batch)
                while len(dispatcher.running) > window:
                    yield from dispatcher.oldest(lost)
            while dispatcher.running:
                yield from dispatcher.oldest(lost)
        finally:
            dispatcher.close()
