"""Rules of the back end's layout that no single import shows."""

import ast
import graphlib
import re
from pathlib import Path

import tosa_jit

ROOT = Path(tosa_jit.__file__).parent
MODULES = {
    ".".join(file.relative_to(ROOT.parent).with_suffix("").parts).removesuffix(".__init__"): file
    for folder in ("graph", "kernels")
    for file in (ROOT / folder).rglob("*.py")
}


def imports(module):
    """Those of the back end, including the ones inside functions and those only for type checking."""
    statements = [x for x in ast.walk(ast.parse(MODULES[module].read_text())) if isinstance(x, ast.ImportFrom)]
    names = [(f"{x.module}.{alias.name}", x.module) for x in statements for alias in x.names]
    return {name if name in MODULES else parent for name, parent in names} & MODULES.keys()


def test_no_imports_form_a_circle():
    order = list(graphlib.TopologicalSorter({module: imports(module) for module in MODULES}).static_order())
    assert len(order) == len(MODULES)


def test_lowering_and_the_plan_know_no_cpu():
    for module in MODULES:
        if module.startswith(("tosa_jit.graph.lower", "tosa_jit.graph.plan", "tosa_jit.graph.passes")):
            assert not [name for name in imports(module) if ".targets" in name or ".schedule" in name], module


def test_only_the_targets_name_an_instruction_set():
    named = re.compile(r"avx|neon|x86|aarch64|\barm64|vnni|f16c", re.IGNORECASE)
    assert not [
        module for module, file in MODULES.items() if ".targets" not in module and named.search(file.read_text())
    ]
