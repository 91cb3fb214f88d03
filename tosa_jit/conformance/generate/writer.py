"""Write a test as a folder in Arm's layout, and turn a lazy folder into a full one.

A lazy test stores no tensors. Its larger constants are inputs of its graph, described with `input_type` CONSTANT;
`materialize` makes them constants again.
"""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tosa_jit import api
from tosa_jit.blocks import parts, scale_name, split
from tosa_jit.conformance.accuracy import compliance, graph_references
from tosa_jit.conformance.construct.case import MAX_STORED, Case
from tosa_jit.conformance.generate.ownership import CHECKSUMS, checksum_list, checksums, extending, new_test_folder
from tosa_jit.conformance.generate.recipes import Test
from tosa_jit.conformance.suite.constants import STAND_IN, demote
from tosa_jit.conformance.suite.folder import LEVEL_8K_TAG, UNPREDICTABLE_TAG, Folder, bounds_file
from tosa_jit.conformance.suite.staging import DESC, GRAPH
from tosa_jit.conformance.target import arm_requirements
from tosa_jit.conformance.verifier import MODES_WITH_BOUNDS, Reference
from tosa_jit.datagen import Fixed, Lazy, to_metadata
from tosa_jit.datagen.metadata import PREFIX
from tosa_jit.errors import InputError
from tosa_jit.formats.files import create_files, write_files
from tosa_jit.formats.graph_files import encode_graph
from tosa_jit.formats.npy import scale_file, write_npy
from tosa_jit.ir import Graph, Node, Value
from tosa_jit.spec import OPERATORS
from tosa_jit.spec.number_formats import widen

MARKER = "tosa-jit-suite.json"
_SCHEMA = "1.2"  # of Arm's test descriptions


def check_folder(root: Path) -> None:
    """`root` must be new, empty or a suite's folder already."""
    if root.exists() and not root.is_dir():
        raise InputError(f"{root} is not a folder")
    if root.exists() and not (root / MARKER).is_file() and (other := next(root.iterdir(), None)):
        raise InputError(f"{root} holds other files, such as {other.name}; name a new or empty folder")


def claim_folder(root: Path) -> None:
    check_folder(root)
    root.mkdir(parents=True, exist_ok=True)
    if not (root / MARKER).exists():
        write_files({root / MARKER: [b'{"generator": "tosa-jit"}\n']})


def write_tests(
    parent: Path, tests: Sequence[Test], *, lazy: bool = False, cpp: bool = False, described: bool = True
) -> None:
    """Give each test a folder of its name. Without `described`, the inputs are arrays that exist only as files.

    Lazy tests pass through each stage together, which keeps the stage's code in the CPU's caches.
    """
    for batch in [tests] if lazy else [[test] for test in tests]:
        contents = [_contents(test, lazy, described) for test in batch]
        graphs = [b"".join(encode_graph(each.graph, ".tosa")) for each in contents]
        texts = [_text_files(test.name, each.desc, cpp) for test, each in zip(batch, contents, strict=True)]
        for test, each, graph, text_files in zip(batch, contents, graphs, texts, strict=True):
            folder, files = parent / test.name, {GRAPH: graph, **text_files}
            with new_test_folder(folder):
                if not lazy:
                    _write_arrays(folder, each.desc, test.case.inputs, each.references)
                create_files(folder, {CHECKSUMS: checksum_list(files, {} if lazy else checksums(folder))} | files)


def _text_files(name: str, desc: Mapping[str, Any], cpp: bool) -> dict[str, bytes]:
    """The description comes last, since it makes the folder a test."""
    files = {f"meta_{key}.cpp": _cpp(name, key, value) for key, value in desc["meta"].items()} if cpp else {}
    return files | {DESC: _json(desc)}


class _Contents(NamedTuple):
    graph: Graph  # as it is stored
    desc: dict[str, Any]
    references: dict[str, Reference]  # none for a lazy or negative test


def _contents(test: Test, lazy: bool, described: bool) -> _Contents:
    case, graph = test.case, test.case.graph
    data = dict(zip(graph.inputs, case.inputs, strict=True))
    constants = _large_constants(graph)
    meta: dict[str, Any] = {}
    rules: dict[str, Any] = {}
    references = {} if lazy or test.rule else graph_references(graph, case.inputs, case.test_set)
    if described:
        meta["data_gen"] = {"version": _SCHEMA, "tensors": dict(_descriptions(graph, data, constants))}
    if not test.rule:
        rules = _rules(case) if described else {name: reference.rule for name, reference in references.items()}
        meta["compliance"] = {"version": _SCHEMA, "tensors": rules}
    has_bounds = any(rule["mode"] in MODES_WITH_BOUNDS for rule in rules.values())
    requirements = arm_requirements(graph) | {"bounds_file_required": has_bounds}
    if lazy and constants:
        graph = _promoted(graph, constants)
    outputs = list(dict.fromkeys(value.name for value in graph.outputs))
    desc: dict[str, Any] = {
        "tosa_file": GRAPH,
        **_input_lists(graph),
        "ofm_name": outputs,
        "ofm_file": [f"result-{index}.npy" for index in range(len(outputs))],
        "expected_failure": test.rule is not None,
        **({"expected_failure_desc": test.rule} if test.rule else {}),
        "tag": [LEVEL_8K_TAG] + [UNPREDICTABLE_TAG] * test.unpredictable,
        "version": _SCHEMA,
        "meta": meta,
        "test_requirements": requirements,
    }
    return _Contents(graph, desc, references)


def _write_arrays(folder: Path, desc: Mapping[str, Any], inputs: list[Any], references: dict[str, Reference]) -> None:
    for file, array in zip(desc["ifm_file"], inputs, strict=True):
        for path, part in zip((folder / file, scale_file(folder / file)), split(array), strict=False):
            write_npy(path, np.asarray(part))
    for name, file in zip(desc["ofm_name"], desc["ofm_file"], strict=True) if references else ():
        _write_result(folder / file, references[name])
        if scale_name(name) in references.keys() - desc["ofm_name"]:
            _write_result(scale_file(folder / file), references[scale_name(name)])


def _json(desc: Mapping[str, Any]) -> bytes:
    return f"{json.dumps(desc, check_circular=False)}\n".encode()


def _cpp(name: str, key: str, value: Any) -> bytes:
    symbol = f"json_{'tdg' if key == 'data_gen' else 'tvf'}_config_{re.sub(r'[^A-Za-z0-9]', '_', name)}"
    return f"// meta.{key} of the test {name}\nconst char* {symbol} = {json.dumps(json.dumps(value))};\n".encode()


def _input_lists(graph: Graph) -> dict[str, list[str]]:
    names = [value.name for value in graph.inputs]
    return {"ifm_name": names, "ifm_file": [f"input-{index}.npy" for index in range(len(names))]}


def _write_result(file: Path, reference: Reference) -> None:
    """Bounds come first, since a result without them would be judged by other ones. Any that are there stay."""
    if reference.bound is not None and not bounds_file(file).exists():
        write_npy(bounds_file(file), reference.bound)
    write_npy(file, reference.value)


def _is_large(data: Any) -> bool:
    return data is not None and data.size > MAX_STORED and isinstance(data, Lazy)


def _large_constants(graph: Graph) -> dict[Value, str]:
    """The described constants that a lazy test takes as inputs, each with the name of that input."""
    values = [x for node in graph.nodes for x in node.outputs if _is_large(x.data)]
    fixed = {
        value
        for node in (graph.nodes if values else ())
        for operand, value in zip(OPERATORS[node.op].inputs, node.inputs, strict=False)
        if operand.constant
    }
    return {value: value.name + STAND_IN * (value in graph.outputs) for value in values if value not in fixed}


def _descriptions(graph: Graph, data: Mapping[Value, Any], constants: Mapping[Value, str]) -> Iterator[tuple[str, Any]]:
    uses = {value: (node.op, index) for node in graph.nodes for index, value in enumerate(node.inputs)}
    for value in (*data, *constants):
        named = replace(value, name=constants[value]) if value in constants else value
        for part, lazy in zip(parts(named), split(data.get(value, value.data)), strict=True):
            if not isinstance(lazy, Lazy):
                flat = lazy.reshape(-1)
                is_splat = flat.tobytes() == flat[:1].tobytes() * flat.size
                lazy = Fixed(lazy.shape, part.dtype, widen(flat[:1] if is_splat else flat).tolist())
            entry = to_metadata(lazy, *uses.get(value, ("CONST", 0)), constant=value in constants)
            yield part.name, entry


def _rules(case: Case) -> dict[str, Any]:
    """The rule for each output. One operator, perhaps between RESHAPEs, seldom needs an evaluation to find them."""
    graph = case.graph
    nodes = [node for node in graph.nodes if node.inputs and node.op != "RESHAPE"] or graph.nodes[-1:]
    sources = {value: node for node in graph.nodes for value in node.outputs}
    is_scaled = any(value.dtype.is_block_scaled for value in graph.outputs)
    if not is_scaled and all(_is_exact(sources.get(value)) for value in graph.outputs):
        return {x.name: {"mode": "EXACT", "data_type": x.dtype.name, "shape": list(x.shape)} for x in graph.outputs}
    if len(nodes) > 1 or graph.variables or nodes[0].subgraphs or is_scaled:
        return {name: found.rule for name, found in graph_references(graph, case.inputs, case.test_set).items()}
    data = dict(zip(graph.inputs, case.inputs, strict=True))
    rules = compliance(nodes[0], [data.get(value, value.data) for value in nodes[0].inputs], case.test_set)
    return {value.name: rule | {"shape": list(value.shape)} for value, rule in zip(graph.outputs, rules, strict=True)}


def _is_exact(node: Node | None) -> bool:
    """Whether the node is a variable's read or control flow, with a rule that does not depend on the data."""
    if node is not None and node.op == "COND_IF":
        return not any(value.dtype.is_float for value in node.outputs)
    return node is not None and node.op in ("VARIABLE_READ", "WHILE_LOOP")


def _promoted(graph: Graph, constants: Mapping[Value, str]) -> Graph:
    inputs = {value: replace(value, name=name, data=None) for value, name in constants.items()}
    results = {value: replace(value, data=None) for value in constants if value in graph.outputs}
    nodes = [
        replace(node, inputs=[inputs.get(value, value) for value in node.inputs])
        for node in graph.nodes
        if constants.keys().isdisjoint(node.outputs)
    ]
    nodes += [Node("IDENTITY", [inputs[value]], [result]) for value, result in results.items()]
    outputs = [results.get(value, value) for value in graph.outputs]
    return replace(graph, inputs=[*graph.inputs, *inputs.values()], outputs=outputs, nodes=nodes)


def materialize(test: Folder) -> bool:
    """Write the inputs and results that a test lacks, and return whether it lacked any."""
    job, desc = test.job, test.desc
    missing = {name: source for name, source in job.inputs.items() if not isinstance(source, Path)}
    wanted = {} if test.expected_error else test.result_files
    results = {name: file for name, file in wanted.items() if not file.exists()}
    references = {file: test.reference(name) for name, file in results.items()}
    described = desc.at("meta", {}).at("data_gen", {}).at("tensors", {}).value
    constants = {
        name: source
        for name, source in missing.items()
        if described[name].get("input_type") == "CONSTANT" and described[name]["generator"].startswith(PREFIX)
    }
    if not missing and not results:
        return False
    with extending(test.desc_file.parent):
        for name in missing.keys() - constants.keys():
            write_npy(test.input_files[name], np.asarray(missing[name]))
        for file, reference in references.items():
            _write_result(file, reference)
        if constants:
            _store_constants(test, constants)
    return True


def _store_constants(test: Folder, constants: Mapping[str, Any]) -> None:
    """Turn the inputs that stand for constants into constants, in the test's graph and in its description."""
    desc = test.desc
    path = desc.at("tosa_file").path()
    graph = api.load(path)
    demote(graph, constants)
    kept = {
        name: file
        for name, file in zip(desc.at("ifm_name").value, desc.at("ifm_file").value, strict=True)
        if name not in constants
    }
    changed = desc.value | {"ifm_name": list(kept), "ifm_file": list(kept.values())}
    write_files({path: encode_graph(graph, path.suffix), test.desc_file: [_json(changed)]})
