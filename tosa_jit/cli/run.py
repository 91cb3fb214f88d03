"""`tosa-jit run`."""

import argparse
import json
import sys
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tosa_jit.cli import SUCCESS, printable
from tosa_jit.cli.arguments import add_inputs, add_json, add_model, add_scheduler, add_threads
from tosa_jit.errors import InputError

if TYPE_CHECKING:
    from tosa_jit.dtypes import Array

_SHOWN = 8  # elements of each output


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model(parser)
    add_inputs(parser)
    written = "write each output as DIR/NAME.npy, or each sample's outputs as DIR/SAMPLE.npz"
    parser.add_argument("-o", "--output-dir", metavar="DIR", type=Path, help=written)
    formats = "how -o writes: NAME.npy (default), raw bytes as NAME.bin, or NAME.hex for Verilog's $readmemh"
    parser.add_argument("--format", choices=["npy", "raw", "readmemh"], default="npy", help=formats)
    parser.add_argument("--tensor", metavar="NAME", action="append", default=[], help="also give this tensor")
    parser.add_argument("--all-tensors", action="store_true", help="also give the result of every operator")
    samples = "run each sample in a folder of .npy or .npz files, or along the first axis of one such file"
    parser.add_argument("--dataset", metavar="PATH", type=Path, help=samples)
    add_scheduler(parser)
    parser.add_argument("--precise", action="store_true", help="compute floats in fp64")
    failures = "whether a failed REQUIRE ends the run (default), or is reported once for each rule"
    parser.add_argument("--on-unpredictable", choices=["raise", "warn"], default="raise", help=failures)
    add_threads(parser)
    add_json(parser)


def main(args: argparse.Namespace) -> int:
    with warnings.catch_warnings():
        warnings.showwarning = _show_warning
        return _run(args)


def _show_warning(message: Warning | str, *_place: Any, **_more: Any) -> None:
    print(f"tosa-jit: warning: {printable(str(message))}", file=sys.stderr)


def _run(args: argparse.Namespace) -> int:
    if args.format != "npy" and (args.dataset or not args.output_dir):
        raise InputError(f"--format {args.format} needs -o DIR, and cannot be combined with --dataset")
    if args.dataset:
        if args.inputs or args.seed is not None or args.tensor or args.all_tensors:
            raise InputError("--dataset cannot be combined with INPUT, --seed, --tensor or --all-tensors")
        from tosa_jit.cli.dataset import run_dataset

        return run_dataset(args)
    if args.scheduler is not None:
        raise InputError("--scheduler shares out the samples of a data set, so it needs --dataset")
    from tosa_jit import api
    from tosa_jit.cli.inputs import citing, gather_for
    from tosa_jit.graph.tensors import named_tensors

    options = {"threads": args.threads, "precise": args.precise, "on_unpredictable": args.on_unpredictable}
    model = api.compile(args.model, entry=args.entry, **options)
    inputs, origins = gather_for(model.inputs, args.inputs, args.seed, lambda: model.graph, args.model)
    with citing(args.model, origins):
        if traced := args.all_tensors or args.tensor:
            outputs = model.trace(inputs, [*(model.tensors if args.all_tensors else ()), *args.tensor])
        else:
            outputs = model.run(inputs)
    paths = {}
    if args.output_dir:
        among = named_tensors(model.graph) if traced else ()
        paths = _write(args, outputs, among, [args.model, *origins.values()])
    if args.json:
        print(json.dumps({"outputs": [_as_json(name, array, paths.get(name)) for name, array in outputs.items()]}))
        return SUCCESS
    for name, array in outputs.items():
        print(describe(name, array, paths.get(name)))
    return SUCCESS


def _write(
    args: argparse.Namespace, outputs: dict[str, "Array"], among: Iterable[str], sources: list[Path]
) -> dict[str, Path]:
    from tosa_jit.formats.npy import write_arrays
    from tosa_jit.formats.testbench import FORMATS

    return write_arrays(args.output_dir, outputs, among, sources, FORMATS.get(args.format))


def describe(name: str, array: "Array", path: Path | None = None) -> str:
    shown = " ".join(map(str, array.flat[:_SHOWN])) + (" ..." if array.size > _SHOWN else "")
    return printable(f"{name}: {array.dtype}{list(array.shape)} {f'-> {path}' if path else f'= {shown}'}")


def _as_json(name: str, array: "Array", path: Path | None) -> dict[str, Any]:
    return {"name": name, "dtype": str(array.dtype), "shape": array.shape, "file": path and str(path)}
