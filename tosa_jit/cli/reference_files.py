"""One run of `tosa-jit-reference-model`, from its files to its files."""

import argparse
import sys
from collections import Counter
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import NamedTuple, TextIO, TypeAlias

import numpy as np

from tosa_jit import api
from tosa_jit.blocks import scale_name
from tosa_jit.conformance.suite.documents import Entry, read_document
from tosa_jit.dtypes import Array, DType
from tosa_jit.errors import InputError, UnpredictableError
from tosa_jit.formats.files import refuse_to_replace, write_files
from tosa_jit.formats.graph_files import naming
from tosa_jit.formats.npy import encode, read_loosely, scale_file
from tosa_jit.graph.inputs import in_order
from tosa_jit.graph.model import Model
from tosa_jit.graph.runtime.status import always_raise
from tosa_jit.graph.validate import check
from tosa_jit.reference_model import LEVELS, UNCHECKED_RULES, check_errors_first, log_operators, log_tensors


class TensorFile(NamedTuple):
    name: str
    path: Path


Results: TypeAlias = list[tuple[TensorFile, Array]]


class Files(NamedTuple):
    """The files of a run, from the description and the flags that override it."""

    desc: Entry
    graph: Path
    inputs: list[TensorFile]
    outputs: list[TensorFile]
    variables: list[TensorFile]


def run_files(args: argparse.Namespace) -> None:
    files = _find_files(args)
    sources = [files.graph, *([args.test_desc] if args.test_desc else [])]
    if args.logfile:
        refuse_to_replace([*sources, *(file.path for file in files.inputs + files.variables)], [args.logfile])
    with args.logfile.open("w", encoding="utf-8") if args.logfile else nullcontext(sys.stderr) as log:
        results = _run(args, files, log)
    _write(results, [*sources, *([args.logfile] if args.logfile else [])])


def _find_files(args: argparse.Namespace) -> Files:
    if not (args.test_desc or args.tosa_file):
        raise InputError("there is no graph to run: give --test_desc or --tosa_file")
    desc = read_document(args.test_desc) if args.test_desc else Entry({}, Path("desc.json"))
    source, target = (folder or desc.file.parent for folder in (args.flatbuffer_dir, args.output_dir))
    return Files(
        desc,
        graph=source / (args.tosa_file or desc.at("tosa_file").a(str)),
        inputs=_tensor_files(args, desc, "ifm", source),
        outputs=_tensor_files(args, desc, "ofm", target),
        variables=_tensor_files(args, desc, "variable", source),
    )


def _tensor_files(args: argparse.Namespace, desc: Entry, kind: str, folder: Path) -> list[TensorFile]:
    """A description, unlike a flag, cannot have a file written outside its folder."""
    names, files = getattr(args, f"{kind}_name"), getattr(args, f"{kind}_file")
    if names is None:
        names = [entry.a(str) for entry in desc.at(f"{kind}_name", []).items()]
    if files is None:
        entries = desc.at(f"{kind}_file", []).items()
        files = [x.a(str) if kind == "ifm" else x.path().relative_to(desc.file.parent) for x in entries]
    if len(names) != len(files):
        raise InputError(f"{kind}_name has {len(names)} entries, but {kind}_file has {len(files)}")
    if kind != "ofm" and (repeated := [name for name, count in Counter(names).items() if count > 1]):
        raise InputError(f"{kind}_name has {repeated[0]!r} more than once")
    return [TensorFile(name, folder / file) for name, file in zip(names, files, strict=True)]


def _run(args: argparse.Namespace, files: Files, log: TextIO) -> Results:
    graph, level = api.load(files.graph), LEVELS[args.tosa_level]
    if args.debugmask and args.loglevel != "NONE":
        log_operators(graph, log)
    with naming(files.graph):
        check_errors_first(graph, level)
        if args.validate_only or not args.eval:
            check(graph, level)
            return []
        model = Model(graph, level=level, precise=bool(args.precise_mode), on_unpredictable=partial(_on_failure, log))
    output_names = [value.name for value in graph.outputs]
    if args.output_tensors and not files.outputs:
        raise InputError(f"give --ofm_name and --ofm_file; the graph's outputs are {output_names}")
    paths = in_order(dict(files.inputs), graph.inputs)
    inputs = [read_loosely(path, value) for path, value in zip(paths, graph.inputs, strict=True)]
    _set_variables(model, dict(files.variables), bool(args.initialize_variable_tensor_from_numpy))

    with naming(files.graph):
        intermediates = [name for name, _ in files.outputs if name not in output_names]
        extra = [*(model.tensors if args.dump_intermediates else ()), *intermediates]
        wants_bounds = model.precise and (_needs_bounds(files.desc) or _has_mx(model))
        least, bounds = _bounds(model, inputs) if wants_bounds else ({}, {})
        found = (model.trace(inputs, extra) if extra else model.run(inputs)) | least
    if args.dump_intermediates:
        log_tensors(found, args.fp_format, log)
    return _results(model, files, found, bounds) if args.output_tensors else []


def _on_failure(log: TextIO, error: UnpredictableError) -> None:
    if error.rule not in UNCHECKED_RULES:
        always_raise(error)
    print(error, file=log)


def _final_value(model: Model, name: str) -> Array:
    """The reference model holds zeros in a variable that was never written."""
    try:
        return model.get_variable(name)
    except UnpredictableError:
        variable = model.graph.variables[name]
        return np.zeros(variable.shape, (variable.dtype.precise if model.precise else variable.dtype).numpy)


def _set_variables(model: Model, paths: dict[str, Path], are_read: bool) -> None:
    variables = model.graph.variables
    if unknown := paths.keys() - variables.keys():
        raise InputError(f"there is no variable {min(unknown)!r}; the graph has {list(variables) or 'none'}")
    if are_read:
        if missing := variables.keys() - paths.keys():
            raise InputError(f"variable {min(missing)!r} has no file: give --variable_name and --variable_file")
        for name, path in paths.items():
            model.set_variable(name, read_loosely(path, variables[name], model.precise))


def _results(model: Model, files: Files, found: dict[str, Array], bounds: dict[str, Array]) -> Results:
    results = [(file, _final_value(model, file.name)) for file in files.variables]
    for file in files.outputs:
        name, path = file
        if name not in found:
            raise InputError(f"tensor {name!r} has no value, since its sub-graph did not run")
        results.append((file, found[name]))
        if any(value.name == name and value.dtype.is_block_scaled for value in model.graph.outputs):
            results.append((TensorFile(scale_name(name), scale_file(path)), found[scale_name(name)]))
        if name in bounds:
            results.append((TensorFile(f"bounds of {name}", path.with_name(f"bounds_{path.name}")), bounds[name]))
    return results


def _write(results: Results, kept: list[Path]) -> None:
    """Write all of the results or none. One may replace an input, as state that goes from run to run does."""
    refuse_to_replace(kept, [file.path for file, _ in results])
    owners: dict[Path, str] = {}
    for (name, path), _ in results:
        owner = owners.setdefault(path.resolve(), name)
        if owner != name and not path.is_char_device():  # such as /dev/null
            raise InputError(f"{owner!r} and {name!r} would both be written to {path}; give each a file of its own")
    write_files({file.path: encode(array) for file, array in results})


def _needs_bounds(desc: Entry) -> bool:
    from tosa_jit.conformance.verifier import MODES_WITH_BOUNDS

    rules = desc.at("meta", {}).at("compliance", {}).at("tensors", {}).fields().values()
    required = desc.at("test_requirements", {}).at("bounds_file_required", False).a(bool)
    return required or any(rule.at("mode").value in MODES_WITH_BOUNDS for rule in rules)


def _has_mx(model: Model) -> bool:
    return any(value.dtype.is_mx for value in model.outputs)


def _bounds(model: Model, inputs: list[Array]) -> tuple[dict[str, Array], dict[str, Array]]:
    """What Arm's files hold as precise where we do not, and every output's bounds.

    That is the least result that INEXACT_ROUND allows, and MX data in fp64.
    """
    least, bounds = {}, model.bounds(inputs)
    if any(value.name not in bounds for value in model.outputs):  # the other bounds are formulas of the verifier
        from tosa_jit.conformance.accuracy import graph_references

        for name, (rule, value, bound, _) in graph_references(model.static_graph(inputs), inputs).items():
            bounds.setdefault(name, np.zeros(value.shape) if bound is None else bound)
            if rule["mode"] == "RESCALE_INEXACT" or "block_size" in rule or DType[rule["data_type"]].is_mx:
                least[name] = value
    return least, bounds
