"""One run of `tosa-jit-reference-model`, from its files to its files."""

import argparse
from pathlib import Path
from typing import TextIO

import numpy as np

from tosa_jit.blocks import scale_name
from tosa_jit.conformance.suite.documents import Entry, read_document
from tosa_jit.conformance.suite.executors import Job
from tosa_jit.dtypes import Array, DType
from tosa_jit.errors import InputError
from tosa_jit.formats.files import write_files
from tosa_jit.formats.graph_files import naming
from tosa_jit.formats.npy import encode, read_loosely, scale_file
from tosa_jit.graph.inputs import in_order
from tosa_jit.graph.model import Model
from tosa_jit.graph.validate import check
from tosa_jit.reference_model import LEVELS, log_operators, log_tensors


def run_files(args: argparse.Namespace, log: TextIO) -> None:
    if not (args.test_desc or args.tosa_file):
        raise InputError("there is no graph to run: give --test_desc or --tosa_file")
    desc = read_document(args.test_desc) if args.test_desc else Entry({}, Path("desc.json"))
    source, target = (folder or desc.file.parent for folder in (args.flatbuffer_dir, args.output_dir))
    graph_file = source / (args.tosa_file or desc.at("tosa_file").a(str))
    graph, level = Job(graph_file, {}, []).load(), LEVELS[args.tosa_level]
    if args.debugmask and args.loglevel != "NONE":
        log_operators(graph, log)
    with naming(graph_file):
        if args.validate_only or not args.eval:
            check(graph, level)
            return
        model = Model(graph, level=level, precise=bool(args.precise_mode))
    variables, outputs = _files(args, desc, "variable", source), _files(args, desc, "ofm", target)
    if args.output_tensors and not outputs:
        raise InputError(f"give --ofm_name and --ofm_file; the graph's outputs are {[x.name for x in graph.outputs]}")
    if unknown := variables.keys() - graph.variables.keys():
        raise InputError(f"there is no variable {min(unknown)!r}; the graph has {list(graph.variables) or 'none'}")
    files = in_order(_files(args, desc, "ifm", source), graph.inputs)
    inputs = [read_loosely(file, value) for file, value in zip(files, graph.inputs, strict=True)]
    if args.initialize_variable_tensor_from_numpy:
        if missing := graph.variables.keys() - variables.keys():
            raise InputError(f"variable {min(missing)!r} has no file: give --variable_name and --variable_file")
        for name, file in variables.items():
            model.set_variable(name, read_loosely(file, graph.variables[name], model.precise))

    with naming(graph_file):
        extra = [*(model.tensors if args.dump_intermediates else ()), *outputs.keys() - {x.name for x in graph.outputs}]
        least, bounds = (
            _bounds(model, inputs) if model.precise and (_needs_bounds(desc) or _has_mx(model)) else ({}, {})
        )
        found = (model.trace(inputs, extra) if extra else model.run(inputs)) | least
    if args.dump_intermediates:
        log_tensors(found, args.fp_format, log)
    written = {file: model.get_variable(name) for name, file in variables.items()}
    for name, file in outputs.items() if args.output_tensors else ():
        if name not in found:
            raise InputError(f"tensor {name!r} has no value, since its sub-graph did not run")
        written[file] = found[name]
        if any(value.name == name and value.dtype.is_block_scaled for value in graph.outputs):
            written[scale_file(file)] = found[scale_name(name)]
        if name in bounds:
            written[file.with_name(f"bounds_{file.name}")] = bounds[name]
    write_files({file: encode(array) for file, array in written.items()})


def _files(args: argparse.Namespace, desc: Entry, kind: str, folder: Path) -> dict[str, Path]:
    """The file of each tensor. A description, unlike a flag, cannot have a file written outside its folder."""
    names, files = getattr(args, f"{kind}_name"), getattr(args, f"{kind}_file")
    if names is None:
        names = [entry.a(str) for entry in desc.at(f"{kind}_name", []).items()]
    if files is None:
        entries = desc.at(f"{kind}_file", []).items()
        files = [x.a(str) if kind == "ifm" else x.path().relative_to(desc.file.parent) for x in entries]
    if len(names) != len(files):
        raise InputError(f"{kind}_name has {len(names)} entries, but {kind}_file has {len(files)}")
    return {name: folder / file for name, file in zip(names, files, strict=True)}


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

        for name, (rule, value, bound, _) in graph_references(model.executor(inputs).graph, inputs).items():
            bounds.setdefault(name, np.zeros(value.shape) if bound is None else bound)
            if rule["mode"] == "RESCALE_INEXACT" or "block_size" in rule or DType[rule["data_type"]].is_mx:
                least[name] = value
    return least, bounds
