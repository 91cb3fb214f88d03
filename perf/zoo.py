"""Reads a folder of models as jobs. README.md describes the files of each."""

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from perf.checks import unequal, unlike
from perf.engines import RUNTIMES, Array, Job
from perf.options import chosen

_SHARE_OF_AGREEMENT = 0.95  # of the correlation that about.json records for a quantized twin


def jobs(zoo: Path, only: Sequence[str]) -> Iterator[Job]:
    names = sorted(path.parent.name for path in zoo.glob("*/model.tosa"))
    if not names:
        raise SystemExit(f"{zoo} holds no NAME/model.tosa; give a folder of models with --zoo, or use `hub`")
    return (read_job(zoo.resolve() / name) for name in chosen(names, only))


def targets(zoo: Path) -> dict[str, float]:
    """The column "Target" of the table in the zoo's README: our speed over the best runtime's."""
    readme = zoo / "README.md"
    lines = readme.read_text(encoding="utf-8").splitlines() if readme.exists() else []
    table = [[cell.strip() for cell in line.split("|")[1:]] for line in lines if line.startswith("|")]
    if not table or "Target" not in table[0]:
        return {}
    column = table[0].index("Target")
    return {row[0]: float(number[0]) for row in table if (number := re.match(r"[\d.]+", row[column]))}


def _arrays(folder: Path, stem: str) -> list[Array]:
    return [np.load(folder / f"{stem}_{index}.npy") for index, _ in enumerate(folder.glob(f"{stem}_*.npy"))]


def read_job(folder: Path) -> Job:
    about = json.loads((folder / "about.json").read_text())
    inputs, expected = _arrays(folder, "input"), _arrays(folder, "precise") or _arrays(folder, "expected")
    described, twin = _describe_inputs(about, len(inputs)), next(folder.glob("twin.*"), None)
    twin_inputs = list(map(_as_floats, inputs, described)) if twin and twin.suffix == ".onnx" else inputs
    has_integer_outputs = all(x.dtype.kind != "f" for x in expected)
    is_quantized = inputs[0].dtype.kind != "f" and (has_integer_outputs or "twin_agreement" in about)
    least_correlation = _SHARE_OF_AGREEMENT * about.get("twin_agreement", {}).get("correlation", 1)

    def check(engine: str, outputs: Sequence[Array]) -> str | None:
        if engine in RUNTIMES and is_quantized:
            return unlike(outputs, expected, least_correlation)
        return unequal(outputs, expected)

    decodes_a_token = any(entry.get("name") == "token" for entry in described)
    return Job(folder.name, folder / "model.tosa", inputs, check, about["macs"], twin, twin_inputs, decodes_a_token)


def _describe_inputs(about: dict[str, Any], count: int) -> list[dict[str, Any]]:
    """For each input, whichever of `name`, `scale` and `zero_point` about.json gives."""
    entries = about.get("input_quantization") or about.get("inputs") or [{}] * count
    return [entry if isinstance(entry, dict) else {} for entry in entries]


def _as_floats(array: Array, described: dict[str, Any]) -> Array:
    """An ONNX twin takes every input as fp32, dequantized if it has a scale."""
    if array.dtype == np.float32:
        return array  # no copy, which would count in every engine's memory
    return (array.astype(np.float32) - described.get("zero_point", 0)) * described.get("scale", 1)
