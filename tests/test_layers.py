"""Imports point down the list of layers only."""

import ast
from pathlib import Path

import pytest

import tosa_jit

ROOT = Path(tosa_jit.__file__).parent
LAYERS = [
    "cli",
    "export",
    "torch",
    "ops",
    "reference_model",
    "strategies",
    "conformance",
    "api",
    "formats",
    "graph",
    "datagen",
    "kernels",
]
LAYERS += ["oracle", "spec", "cluster", "progress", "blocks", "ir", "dtypes", "errors", "extras", "garbage"]
FILES = [file for file in sorted(ROOT.rglob("*.py")) if file.parent != ROOT or not file.name.startswith("__")]


def layers_imported(file):
    for statement in ast.walk(ast.parse(file.read_text())):
        if isinstance(statement, ast.Import):
            names = [alias.name for alias in statement.names]
        elif isinstance(statement, ast.ImportFrom):
            assert not statement.level, "imports are absolute"
            names = [f"{statement.module}.{alias.name}" for alias in statement.names]
        else:
            continue
        yield from (name.split(".")[1] for name in names if name.startswith("tosa_jit."))


@pytest.mark.parametrize("layer", sorted({file.relative_to(ROOT).parts[0].removesuffix(".py") for file in FILES}))
def test_a_layer_imports_only_from_below(layer):
    allowed = set(LAYERS[LAYERS.index(layer) :])
    if layer == "kernels":
        allowed -= {"oracle", "spec", "ir"}  # kernels know nothing of graphs
    if layer in ("graph", "datagen"):
        allowed -= {"oracle"}  # which is for tests, and never a fall-back
    for file in FILES:
        if file.relative_to(ROOT).parts[0].removesuffix(".py") == layer:
            assert set(layers_imported(file)) <= allowed, file
