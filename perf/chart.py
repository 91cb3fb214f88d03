"""Draw the JSON of `models` or `networks` as a chart."""

import argparse
import io
import json
from pathlib import Path
from typing import Any

from perf.engines import OURS
from perf.report import number
from tosa_jit.formats.files import write_files

_STYLES = {
    "litert": ("LiteRT", "#0072b2", "o"),
    "onnxruntime": ("ONNX Runtime", "#009e73", "s"),
    "openvino": ("OpenVINO", "#d55e00", "D"),
    "iree": ("IREE", "#cc79a7", "^"),
    "reference": ("TOSA reference model", "#555555", "x"),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("results", type=Path, metavar="JSON")
    parser.add_argument("output", type=Path, metavar="IMAGE", help="an .svg or .png file")


def main(args: argparse.Namespace) -> int:
    try:
        import matplotlib
    except ImportError:
        raise SystemExit("the chart needs matplotlib: install the perf extra") from None
    image = io.BytesIO()
    try:
        document = json.loads(args.results.read_bytes())
        if not isinstance(document, dict) or not document.get("means"):
            raise ValueError("it is not the JSON of `models` or `networks` with tosa_jit and another engine")
        with matplotlib.rc_context({"svg.hashsalt": OURS, "text.parse_math": False, "font.size": 9}):
            _draw(document).savefig(image, format=args.output.suffix[1:], dpi=120, metadata={"Date": None})
    except (OSError, ValueError) as error:
        raise SystemExit(f"cannot draw {args.results} as {args.output}: {error}") from None
    write_files({args.output: [image.getvalue()]})
    return 0


def _draw(document: dict[str, Any]) -> Any:
    from matplotlib.figure import Figure
    from matplotlib.ticker import LogLocator, NullFormatter

    rows = [row for row in document["rows"] if OURS in row["seconds"]]
    figure = Figure(figsize=(8.5, 1.6 + 0.27 * len(rows)), layout="constrained")
    axes = figure.subplots()
    axes.axvline(1, color="black", linewidth=1.2, label=OURS)
    for engine, (label, color, marker) in _STYLES.items():
        times = [(row["seconds"], place) for place, row in enumerate(rows) if engine in row["seconds"]]
        if points := [(seconds[engine] / seconds[OURS], place) for seconds, place in times]:
            axes.scatter(*zip(*points, strict=True), label=label, color=color, marker=marker, s=30, zorder=3)
    axes.set(xscale="log", xlabel=f"Time over {OURS}'s: right of the line, {OURS} is faster")
    axes.set_xlim(left=min(axes.get_xlim()[0], 0.8))
    axes.xaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), minor_formatter=NullFormatter())
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.set_yticks(range(len(rows)), [f"{row['name']}  ({number(row['seconds'][OURS], 1e3)} ms)" for row in rows])
    axes.set_ylim(len(rows) - 0.5, -0.5)
    axes.grid(color="#e4e4e4")
    axes.spines[:].set_visible(False)
    axes.tick_params(which="both", length=0)
    machine, threads = document["machine"], document["settings"]["threads"]
    figure.suptitle(f"One inference on {threads} threads ({machine['cpu']}, {machine['isa']})")
    figure.legend(loc="outside lower center", ncols=6, frameon=False)
    return figure
