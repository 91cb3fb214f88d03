"""`tosa-jit run --dataset`."""

import argparse
import contextlib
import json
from collections import Counter, deque
from collections.abc import Iterator
from typing import Any

from tosa_jit import api
from tosa_jit.cli import FINDING, SUCCESS, printable
from tosa_jit.cli.run import describe
from tosa_jit.errors import InputError, TosaError
from tosa_jit.formats.dataset import Dataset
from tosa_jit.formats.files import read_file
from tosa_jit.formats.graph_files import naming, parse_graph
from tosa_jit.formats.results import Results
from tosa_jit.graph.samples import FailedSample, Sample
from tosa_jit.progress import progress_bar


def run_dataset(args: argparse.Namespace) -> int:
    dataset, folder = Dataset(args.dataset), args.output_dir
    if folder and folder.is_dir() and folder.samefile(args.dataset):
        raise InputError(f"-o {folder} is the data set's own folder; results would mix with its samples")
    with naming(args.model):
        data = read_file(args.model)  # only once: it may be a pipe, or change meanwhile
    graph = parse_graph(data, args.model, args.entry)
    model = api.compile(graph, threads=args.threads, precise=args.precise, on_unpredictable=args.on_unpredictable)
    results = None
    if folder:
        settings = args.entry, args.precise, *["warn"] * (args.on_unpredictable == "warn")
        recipe = repr(settings).encode() + data
        results = Results(folder, dataset, (value.name for value in model.outputs), recipe)
    counts = Counter(computed=0, kept=0, failed=0)
    failures: list[dict[str, Any]] = []
    begun: deque[tuple[str, bytes]] = deque()

    def unfinished() -> Iterator[Sample]:
        for sample in dataset:
            stamp = b""
            with contextlib.suppress(TosaError):  # the run meets it again, and reports it in its place
                if results:
                    inputs = sample.load(model.inputs)
                    stamp, sample = results.stamp(inputs), Sample(sample.name, lambda _, found=inputs: found)  # type: ignore[misc]
            # Variables carry state from one sample to the next, so then every sample has to run again.
            if results and stamp and not model.graph.variables and results.stamp_of(sample.name) == stamp:
                counts["kept"] += 1
                advance(counts["failed"])
            else:
                begun.append((sample.name, stamp))
                yield sample

    outcomes = model.map(unfinished(), scheduler=args.scheduler, progress=False)
    with progress_bar(len(dataset)) as advance, contextlib.closing(outcomes):
        for outcome in outcomes:
            name, stamp = begun.popleft()
            counts["failed" if isinstance(outcome, FailedSample) else "computed"] += 1
            if isinstance(outcome, FailedSample):
                if results:
                    results.discard(name)
                if args.json:
                    failures.append({"sample": name, "error": str(outcome.error)})
                else:
                    print(printable(f"FAIL {outcome}"), flush=True)
            elif results:
                results.write(name, outcome, stamp)
            elif not args.json:
                print("\n".join(describe(f"{name} {output}", array) for output, array in outcome.items()))
            advance(counts["failed"])
    if results:
        results.discard_leftovers()
    summary = "{computed} computed, {kept} kept from an earlier run, {failed} failed".format_map(counts)
    print(json.dumps({**counts, "failures": failures}) if args.json else summary)
    return FINDING if counts["failed"] else SUCCESS
