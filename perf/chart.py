"""Draw the JSON of `models`, `hub` or `networks` as a chart, with a panel for each file."""

import argparse
import io
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from perf.engines import OURS
from perf.models import BEST
from perf.report import Row, number
from tosa_jit.formats.files import write_files

Results = dict[str, Any]

_STYLES = {
    "litert": ("LiteRT", "#0072b2", "o"),
    "onnxruntime": ("ONNX Runtime", "#009e73", "s"),
    "openvino": ("OpenVINO", "#d55e00", "D"),
    "iree": ("IREE", "#cc79a7", "^"),
    "reference": ("TOSA reference model", "#555555", "x"),
}
_WIDTH, _ROW_HEIGHT, _PANEL_MARGIN, _MARGIN = 8.5, 0.25, 0.6, 0.9  # in inches
_LEFTMOST = 0.8  # of the axis, unless an engine lies further left
_NARROW_AXIS = 6  # an axis that ends below this ratio gets more ticks


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("results", nargs="+", type=Path, metavar="JSON")
    parser.add_argument("output", type=_image_file, metavar="IMAGE", help="an .svg or .png file")
    parser.add_argument("--titles", nargs="+", metavar="TEXT", help="one for each panel (default: the files' names)")


def _image_file(text: str) -> Path:
    if Path(text).suffix.lower() not in (".svg", ".png"):
        raise argparse.ArgumentTypeError(f"must end in .svg or .png, but is {text}")
    return Path(text)


def main(args: argparse.Namespace) -> int:
    try:
        import matplotlib
    except ImportError:
        raise SystemExit("the chart needs matplotlib: install the perf or the hub extra") from None
    titles = args.titles or [file.stem for file in args.results]
    if len(titles) != len(args.results):
        raise SystemExit(f"--titles has {len(titles)} entries for {len(args.results)} files")
    panels, image = list(map(_read, args.results)), io.BytesIO()
    with matplotlib.rc_context({"svg.hashsalt": OURS, "text.parse_math": False, "font.size": 9}):
        _draw(panels, titles).savefig(image, format=args.output.suffix[1:], dpi=120, metadata={"Date": None})
    write_files({args.output: [image.getvalue()]})
    return 0


def _read(file: Path) -> Results:
    try:
        results = json.loads(file.read_bytes())
    except ValueError as error:
        raise SystemExit(f"{file} is not JSON: {error}") from None
    if not isinstance(results, dict) or not results.get("means"):
        raise SystemExit(f"{file} is not the JSON of `models`, `hub` or `networks` with {OURS} and another engine")
    return results | {"rows": [row for row in results["rows"] if OURS in row["seconds"]]}


def _draw(panels: Sequence[Results], titles: Sequence[str]) -> Any:
    from matplotlib.figure import Figure

    heights = [_ROW_HEIGHT * len(results["rows"]) for results in panels]
    figure = Figure(figsize=(_WIDTH, sum(heights) + _PANEL_MARGIN * len(panels) + _MARGIN), layout="constrained")
    marks: dict[str, Any] = {}  # by label, so that the legend has each once
    grid = figure.subplots(len(panels), squeeze=False, sharex=True, height_ratios=heights)
    for (axes,), results, title in zip(grid, panels, titles, strict=True):
        _draw_panel(axes, results["rows"])
        axes.set_title(title, loc="left", fontweight="bold")
        if mean := results["means"].get(BEST):
            axes.set_title(f"Speed over the {BEST} (geometric mean {mean:.2f}x)", loc="right", x=1.06, fontsize=9)
        marks |= {mark.get_label(): mark for mark in axes.get_legend_handles_labels()[0]}
    _scale(axes)
    figure.suptitle(f"One inference on {'; '.join(dict.fromkeys(map(_setting, panels)))}")
    figure.legend(handles=list(marks.values()), loc="outside lower center", ncols=len(marks), frameon=False)
    return figure


def _setting(results: Results) -> str:
    return f"{results['settings']['threads']} threads ({results['machine']['cpu']}, {results['machine']['isa']})"


def _draw_panel(axes: Any, rows: Sequence[Row]) -> None:
    """Ratios near 1 are hard to read on this scale, so the one that matters most also stands on the right."""
    axes.axvline(1, color="black", linewidth=1.2, label=OURS)
    for engine, (label, color, marker) in _STYLES.items():
        times = [(row["seconds"], place) for place, row in enumerate(rows) if engine in row["seconds"]]
        if points := [(seconds[engine] / seconds[OURS], place) for seconds, place in times]:
            axes.scatter(*zip(*points, strict=True), label=label, color=color, marker=marker, s=30, zorder=3)
    axes.set_yticks(range(len(rows)), [f"{row['name']}  ({number(row['seconds'][OURS], 1e3)} ms)" for row in rows])
    axes.set_ylim(len(rows) - 0.5, -0.5)
    axes.grid(color="#e4e4e4")
    speedups = axes.secondary_yaxis("right")
    speedups.set_yticks(range(len(rows)), [f"{x:.2f}x" if (x := row["speedup"][BEST]) else "" for row in rows])
    for part in (axes, speedups):
        part.spines[:].set_visible(False)
        part.tick_params(which="both", length=0)


def _scale(axes: Any) -> None:
    """Of the time axis, which the panels share."""
    from matplotlib.ticker import LogLocator, NullLocator

    axes.set(xscale="log", xlabel=f"Time over {OURS}'s: right of the line, {OURS} is faster")
    _, rightmost = axes.set_xlim(left=min(axes.get_xlim()[0], _LEFTMOST))
    ticks = (1, 1.2, 1.5, 2, 3, 5, 8) if rightmost < _NARROW_AXIS else (1, 2, 5)
    axes.xaxis.set(major_locator=LogLocator(subs=ticks), minor_locator=NullLocator(), major_formatter="{x:g}x")
