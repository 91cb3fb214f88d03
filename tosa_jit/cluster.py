"""Runs batches of work on a Dask cluster, and gives the results back in order."""

import contextlib
import pickle
import threading
import uuid
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from typing import Any, TypeAlias, TypeVar

from tosa_jit.errors import InputError

try:
    import cloudpickle
    import distributed
except ImportError:
    raise InputError("a scheduler needs Dask: install tosa_jit's `cluster` extra, or dask[distributed]") from None

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
Prepare: TypeAlias = Callable[[int], Callable[[list[_Item]], list[_Result]]]

_WAIT_SECONDS = 30
_BATCHES_PER_THREAD = 3
_BATCHES_BETWEEN_COUNTS = 16  # of the workers, which may come and go
_preparing = threading.Lock()


class _Job(distributed.WorkerPlugin):
    """What every batch needs. The scheduler hands it to each worker, including those that join later."""

    def __init__(self, prepare: bytes) -> None:
        self.prepare = prepare
        self.work: Callable[[list[Any]], list[Any]] | None = None


def _run_batch(job: str, items: bytes) -> list[Any]:
    worker = distributed.get_worker()
    plugin: Any = worker.plugins[job]
    with _preparing:
        plugin.work = plugin.work or pickle.loads(plugin.prepare)(worker.state.nthreads)
    return list(plugin.work(pickle.loads(items)))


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


def run_batches(
    scheduler: Any,
    prepare: Prepare[_Item, _Result],
    batches: Iterable[list[_Item]],
    lost: Callable[[_Item, str], _Result],
) -> Generator[_Result, None, None]:
    """Yield the result of each item. `scheduler` is an address or a `distributed.Client`.

    Each worker calls `prepare(its thread count)` once, for the function that turns a batch into its results. The
    batches of a worker that dies run elsewhere; `lost` stands in for the results of one that keeps killing workers.
    """
    job = f"tosa-jit-{uuid.uuid4().hex}"
    running: deque[tuple[list[_Item], Any]] = deque()

    def oldest() -> list[_Result]:
        batch, future = running.popleft()
        try:
            with _talking(scheduler):
                while True:
                    with contextlib.suppress(TimeoutError):
                        return list(future.result(_WAIT_SECONDS))
                    _await_worker(client, scheduler)
        except distributed.KilledWorker:
            return [lost(item, "every worker that took its batch died") for item in batch]

    with _connected(scheduler) as client:
        try:
            with _talking(scheduler):
                client.register_plugin(_Job(cloudpickle.dumps(prepare)), name=job)
            for index, batch in enumerate(batches):
                with _talking(scheduler):
                    if index % _BATCHES_BETWEEN_COUNTS == 0:
                        window = _BATCHES_PER_THREAD * max(sum(client.nthreads().values()), 1)
                    future = client.submit(_run_batch, job, cloudpickle.dumps(batch), key=f"{job}-{index}")
                running.append((batch, future))
                while len(running) > window:
                    yield from oldest()
            while running:
                yield from oldest()
        finally:
            if client.status == "running":
                with contextlib.suppress(Exception):  # a failure to tidy up must not hide why the run ended
                    client.cancel([future for _, future in running])
                    client.unregister_worker_plugin(job)
