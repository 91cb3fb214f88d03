"""Reads a folder of models as jobs."""

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from perf.checks import unequal, unlike
from perf.engines import RUNTIMES, Array, Job
from perf.options import chosen

_SHARE_OF_AGREEMENT = 0.95  # of the correlation that about.json records for a quantized twin


def jobs(zoo: Path, only: Sequence[str]) -> Iterator[Job]:
    names = sorted(path.parent.name for path in zoo.glob("*/model.tosa"))
    if not names:
        raise SystemExit(f"{zoo} holds no NAME/model.tosa; give the zoo's folder with --zoo")
    return (_job(zoo.resolve() / name) for name in chosen(names, only))


def targets(zoo: Path) -> dict[str, float]:
    """The last column of the table in the zoo's README: our speed over the best runtime's."""
    text = readme.read_text() if (readme := zoo / "README.md").exists() else ""
    return {name: float(x) for name, x in re.findall(r"^\| (\w+) \|.*\| ([\d.]+)[^|]*\|$", text, re.MULTILINE)}


def _arrays(folder: Path, stem: str) -> list[Array]:
    return [np.load(folder / f"{stem}_{index}.npy") for index, _ in enumerate(folder.glob(f"{stem}_*.npy"))]


def _job(folder: Path) -> Job:
    about = json.loads((folder / "about.json").read_text())
    inputs, expected = _arrays(folder, "input"), _arrays(folder, "precise") or _arrays(folder, "expected")
    twin, twin_inputs = next(folder.glob("twin.*"), None), inputs
    if twin and twin.suffix == ".onnx" and "input_quantization" in about:
        pairs = zip(inputs, about["input_quantization"], strict=True)
        twin_inputs = [(x.astype(np.float32) - q["zero_point"]) * q["scale"] for x, q in pairs]

    def check(engine: str, outputs: Sequence[Array]) -> str | None:
        if engine in RUNTIMES and inputs[0].dtype.kind != "f":
            return unlike(outputs, expected, _SHARE_OF_AGREEMENT * about["twin_agreement"]["correlation"])
        return unequal(outputs, expected)

    return Job(folder.name, folder / "model.tosa", inputs, check, about["macs"], twin, twin_inputs)
