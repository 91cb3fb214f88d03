"""Times contenders in interleaved rounds. Each has a process, which is stopped except during its own turn."""

import os
import pickle
import signal
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any, Self

from perf.engines import IREE_FLAGS, OURS, PACKAGES, RUNTIMES, Contender, Job
from perf.memory import peak_bytes

ROOT = Path(__file__).resolve().parents[1]
_SMALL_MACS = 20e6  # below this a runtime gets its better time of one thread and all


class Worker:
    """The process of one contender, which runs `perf.worker`."""

    def __init__(self, who: Contender) -> None:
        command = [sys.executable, "-m", "perf.worker", *map(str, who)]
        threads = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], str(who.threads))
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        # In a group of its own, a stopped worker is hung up if we die.
        self.process: Any = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            cwd=ROOT,
            env=os.environ | threads,
            process_group=0,
        )

    def ask(self, request: Any) -> Any:
        """Raises RuntimeError if the engine fails or its process dies."""
        self.process.send_signal(signal.SIGCONT)
        try:
            pickle.dump(request, self.process.stdin)
            self.process.stdin.flush()
            reply = pickle.load(self.process.stdout)
        except (EOFError, BrokenPipeError, pickle.UnpicklingError):
            status = self.process.wait()
            self._log.seek(0)
            last = " ".join(self._log.read().decode(errors="replace").split())[-160:]
            raise RuntimeError(f"the process ended with status {status}: {last}") from None
        self.process.send_signal(signal.SIGSTOP)
        if isinstance(reply, RuntimeError):
            raise reply
        return reply

    def close(self) -> None:
        if self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGKILL)  # with any compiler that it started
        with suppress(BrokenPipeError), self._log, self.process:
            pass


@dataclass
class Result:
    """Each round's median seconds for those who ran the job rightly, and the reason for those who did not.

    A runtime whose twin disagrees is timed all the same and named in `doubts`. Without VNNI the runtimes' int8 sums
    saturate, and to leave them out would flatter us.

    `peak_bytes` are those of each whole process, so they include any earlier job of the same track.
    """

    rounds: dict[Contender, list[float]] = field(default_factory=dict)
    failures: dict[Contender, str] = field(default_factory=dict)
    doubts: dict[str, str] = field(default_factory=dict)
    peak_bytes: dict[Contender, int | None] = field(default_factory=dict)

    def fastest(self) -> dict[str, Contender]:
        """For each engine, the contender with the best median round."""
        slowest_first = sorted(self.rounds, key=lambda who: statistics.median(self.rounds[who]), reverse=True)
        return {who.engine: who for who in slowest_first}

    def seconds(self) -> dict[str, float]:
        return {engine: statistics.median(self.rounds[who]) for engine, who in self.fastest().items()}

    def failed(self) -> dict[str, str]:
        """The engines of which no contender has a time."""
        return {who.engine: reason for who, reason in self.failures.items() if who.engine not in self.seconds()}


class Track:
    """Where contenders race: `rounds` turns of `seconds` each. It keeps their processes from one job to the next."""

    def __init__(self, rounds: int, seconds: float) -> None:
        self.rounds, self.seconds = rounds, seconds
        self._workers: dict[Contender, Worker] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for worker in self._workers.values():
            worker.close()

    def _ask(self, who: Contender, request: Any) -> Any:
        if who not in self._workers:
            self._workers[who] = Worker(who)
        try:
            return self._workers[who].ask(request)
        except RuntimeError:
            if self._workers[who].process.poll() is not None:
                self._workers.pop(who).close()
            raise

    def prepare(self, who: Contender, job: Job) -> Any:
        """Load the job in the contender's process, and give the outputs of one run."""
        return self._ask(who, replace(job, check=_unchecked))

    def race(self, job: Job, contenders: Sequence[Contender]) -> Result:
        result = Result()
        for who in contenders:
            try:
                if fault := job.check(who.engine, self.prepare(who, job)):
                    if who.engine not in RUNTIMES:
                        raise RuntimeError(f"wrong output: {fault}")
                    result.doubts[who.engine] = fault
                result.rounds[who] = []
            except RuntimeError as error:
                result.failures[who] = str(error)
        for turn in range(self.rounds):
            for who in list(result.rounds)[:: -1 if turn % 2 else 1]:
                try:
                    result.rounds[who].append(self._ask(who, self.seconds))
                except RuntimeError as error:
                    result.failures[who] = str(error)
                    del result.rounds[who]
        result.peak_bytes = {who: peak_bytes(self._workers[who].process.pid) for who in result.rounds}
        return result


def _unchecked(*_: object) -> None:
    """Stands in for a job's check, which stays in this process."""


def fill_caches(job: Job, entrants: Sequence[Contender]) -> None:
    """Run tosa_jit once in a process that then ends, or Numba's compiler would count in a later one's memory."""
    with Track(rounds=0, seconds=0) as track, suppress(RuntimeError):  # the race reports a failure
        for who in entrants:
            if who.engine == OURS:
                track.prepare(who, job)


def installed(engines: Sequence[str]) -> dict[str, str]:
    """The version of each engine that is there. The others are reported."""
    found = {}
    for engine in engines:
        package = PACKAGES.get(engine, "numpy")
        try:
            found[engine] = version(package)
        except PackageNotFoundError:
            print(f"{engine} is skipped: {package} is not installed", file=sys.stderr)
    return found


def contenders(job: Job, engines: Sequence[str], threads: int) -> list[Contender]:
    """Every way in which these engines can run the job."""
    readers = {".tflite": ("litert", "openvino"), ".onnx": ("onnxruntime", "openvino")}
    found = []
    for engine in engines:
        if engine == "iree":
            found += [Contender(engine, threads, flags) for flags in IREE_FLAGS]
        elif engine not in RUNTIMES:
            found.append(Contender(engine, threads))
        elif job.twin and engine in readers[job.twin.suffix]:
            found += [Contender(engine, count) for count in {threads, 1 if job.macs < _SMALL_MACS else threads}]
    return found
