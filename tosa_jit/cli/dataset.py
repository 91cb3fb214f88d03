"""`tosa-jit run --dataset`."""

import argparse
import contextlib
import json
from collections import Counter, deque
from collections.abc import Callable, Iterator

from tosa_jit import api
from tosa_jit.cli import FINDING, SUCCESS, printable
from tosa_jit.cli.run import describe
from tosa_jit.errors import InputError, TosaError
from tosa_jit.formats.dataset import Dataset
from tosa_jit.formats.files import read_file
from tosa_jit.formats.graph_files import naming, parse_graph
from tosa_jit.formats.results import Results
from tosa_jit.graph.model import Model
from tosa_jit.graph.samples import FailedSample, Outcome, Sample
from tosa_jit.progress import progress_bar


def run_dataset(args: argparse.Namespace) -> int:
    dataset, folder = Dataset(args.dataset), args.output_dir
    if folder and folder.is_dir() and folder.samefile(args.dataset):
        raise InputError(f"-o {folder} is the data set's own folder; results would mix with its samples")
    with naming(args.model):
        data = read_file(args.model)  # only once: it may be a pipe, or change meanwhile
    graph = parse_graph(data, args.model, args.entry)
    model = api.compile(graph, threads=args.threads, precise=args.precise, on_unpredictable=args.on_unpredictable)
    results = Results(folder, dataset, (x.name for x in model.outputs), _recipe(args, data)) if folder else None
    with progress_bar(len(dataset)) as advance:
        run = _Run(model, results, advance, as_json=args.json)
        outcomes = model.map(run.unfinished(dataset), scheduler=args.scheduler, progress=False)
        with contextlib.closing(outcomes):
            for outcome in outcomes:
                run.record(outcome)
    if results:
        results.discard_leftovers()
    summary = "{computed} computed, {kept} kept from an earlier run, {failed} failed".format_map(run.counts)
    print(json.dumps({**run.counts, "failures": run.failures}) if args.json else summary)
    return FINDING if run.counts["failed"] else SUCCESS


def _recipe(args: argparse.Namespace, model_file: bytes) -> bytes:
    """All that decides a result besides its inputs. Stored results hold its digest, so a default adds nothing to it."""
    settings = [args.entry, args.precise]
    if args.on_unpredictable != "raise":
        settings.append(args.on_unpredictable)
    return repr(tuple(settings)).encode() + model_file


class _Run:
    """Hands out the samples that have no result yet, and records their outcomes, which come back in the same order."""

    def __init__(self, model: Model, results: Results | None, advance: Callable[[int], None], as_json: bool) -> None:
        self._model, self._results, self._advance, self._as_json = model, results, advance, as_json
        self._begun: deque[tuple[str, bytes]] = deque()  # each sample's name and stamp
        self.counts = Counter(computed=0, kept=0, failed=0)
        self.failures: list[dict[str, str]] = []  # for --json

    def unfinished(self, dataset: Dataset) -> Iterator[Sample]:
        for sample, stamp in map(self._stamped, dataset):
            if self._is_finished(sample.name, stamp):
                self._count("kept")
            else:
                self._begun.append((sample.name, stamp))
                yield sample

    def _stamped(self, sample: Sample) -> tuple[Sample, bytes]:
        """The sample, which need not be read again, and the stamp of its result if that is to be written."""
        if self._results:
            with contextlib.suppress(TosaError):  # the run meets it again, and reports it in its place
                inputs = sample.load(self._model.inputs)
                return Sample(sample.name, lambda _: inputs), self._results.stamp(inputs)
        return sample, b""

    def _is_finished(self, name: str, stamp: bytes) -> bool:
        """Variables carry state from one sample to the next, so with them every sample has to run again."""
        if not self._results or not stamp or self._model.graph.variables:
            return False
        return self._results.stamp_of(name) == stamp

    def record(self, outcome: Outcome) -> None:
        name, stamp = self._begun.popleft()
        if isinstance(outcome, FailedSample):
            self._record_failure(name, outcome)
            return
        if self._results:
            self._results.write(name, outcome, stamp)
        elif not self._as_json:
            print("\n".join(describe(f"{name} {output}", array) for output, array in outcome.items()))
        self._count("computed")

    def _record_failure(self, name: str, failure: FailedSample) -> None:
        if self._results:
            self._results.discard(name)
        if self._as_json:
            self.failures.append({"sample": name, "error": str(failure.error)})
        else:
            print(printable(f"FAIL {failure}"), flush=True)
        self._count("failed")

    def _count(self, fate: str) -> None:
        self.counts[fate] += 1
        self._advance(self.counts["failed"])
