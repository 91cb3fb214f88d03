"""Export pretrained networks from Hugging Face, and time them beside ONNX Runtime and OpenVINO."""

import argparse
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

from perf import models, options, zoo
from perf.engines import OURS, cache_folder
from perf.hub.catalog import NETWORKS
from perf.race import ROOT

_EXPORT_NEEDS = ("executorch", "transformers", "onnxscript", "onnxruntime", "sklearn", "PIL")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    about_folder = "where the exports are kept (default: %(default)s)"
    parser.add_argument("--folder", type=Path, default=cache_folder() / "hub", metavar="DIR", help=about_folder)
    options.add_engines(parser, [OURS, "onnxruntime", "openvino"])
    options.add_timing(parser, rounds=7, seconds=0.25)


def main(args: argparse.Namespace) -> int:
    folders = [args.folder.resolve() / name for name in options.chosen(NETWORKS, args.only)]
    missing = [folder for folder in folders if not folder.exists()]
    if missing and (lacking := [module for module in _EXPORT_NEEDS if not find_spec(module)]):
        raise SystemExit(f'exporting needs {", ".join(lacking)}: pip install -e ".[hub]", in an environment of its own')
    for count, folder in enumerate(missing, 1):
        print(f"Exporting {folder.name} ({count} of {len(missing)}), which takes minutes", file=sys.stderr)
        _export(folder)
    ready = [folder for folder in folders if folder.exists()]
    status = models.run(args, map(zoo.read_job, ready), targets={}, mean_targets={}) if ready else 0
    return status or int(ready != folders)


def _export(folder: Path) -> None:
    """In a process of its own, which gives its gigabytes back. What the exporters print is kept only if they fail."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    command, log = [sys.executable, "-m", "perf.hub.export", folder.name, str(folder)], folder.with_suffix(".log")
    with log.open("wb") as file:
        status = subprocess.run(command, cwd=ROOT, stdout=file, stderr=file).returncode
    if status:
        print(f"{folder.name} is left out: its export ended with status {status}; see {log}", file=sys.stderr)
    else:
        log.unlink()
