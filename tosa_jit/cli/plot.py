"""The chart of `tosa-jit diff --plot`."""

import io
import math
import textwrap
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from tosa_jit.cli import printable
from tosa_jit.cli.judging import subject
from tosa_jit.conformance.divergence import Verdict
from tosa_jit.errors import InputError
from tosa_jit.extras import install_advice
from tosa_jit.formats.files import read_file, write_files

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SOFTWARE = "tosa-jit diff"  # marks a PNG as ours
_MOST_LABELS, _LABEL_LENGTH, _TITLE_LENGTH = 60, 44, 90
_LEAST, _GREATEST = 1e-10, 1e2  # relative errors beyond these are drawn at them


def check_plot(path: Path, is_named: bool) -> None:
    """A file that the user did not name is replaced only if it is an earlier chart."""
    if path.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError(f"--plot {path}: the suffix must be .png, .svg or .pdf")
    if find_spec("matplotlib") is None:
        raise InputError(f"--plot needs matplotlib; {install_advice('plot')}")
    if not is_named and path.exists() and _SOFTWARE.encode() not in read_file(path):
        raise InputError(f"{path} exists and is not a chart of ours; name a file, as in --plot errors.png")


def draw(verdicts: Sequence[Verdict], path: Path, model: str) -> None:
    from matplotlib.figure import Figure

    figure = Figure((12, 7), layout="constrained")
    axes = figure.subplots()
    _draw_errors(axes, verdicts)
    _name_operators(axes, verdicts)
    axes.set_title(printable(f"{model}: {_headline(verdicts)}"), parse_math=False)
    figure.legend(loc="outside lower center", ncols=4, frameon=False)
    image, kind = io.BytesIO(), path.suffix[1:].lower()
    figure.savefig(image, format=kind, dpi=120, metadata={"Software": _SOFTWARE} if kind == "png" else None)
    write_files({path: [image.getbuffer()]})


def _headline(verdicts: Sequence[Verdict]) -> str:
    if first := next((verdict for verdict in verdicts if verdict.failure), None):
        return f"first divergence at {textwrap.fill(subject(first), _TITLE_LENGTH, max_lines=2)}"
    return "no tensor diverges" + (", but some are undecided" if any(x.undecided for x in verdicts) else "")


def _draw_errors(axes: "Axes", verdicts: Sequence[Verdict]) -> None:
    """Each error is a share of its own tensor, so layers of any scale and type compare. Zero has a row of its own."""
    errors = np.array([[x.own.relative_error for x in verdicts], [x.total.relative_error for x in verdicts]])
    shown = np.clip(errors[errors > 0], _LEAST, _GREATEST)
    lowest = math.floor(math.log10(shown.min(initial=1e-2)))
    highest = math.ceil(math.log10(shown.max(initial=1)))
    own, total = np.log10(np.where(errors > 0, np.clip(errors, _LEAST, _GREATEST), 10.0 ** (lowest - 1)))
    axes.plot(total, color="0.6", linewidth=1, label="with inherited error")
    axes.plot(own, ".", color="tab:blue", label="own error")
    if failed := [index for index, verdict in enumerate(verdicts) if verdict.failure]:
        axes.plot(failed, own[failed], "x", color="tab:red", markersize=9, label="diverges")
    if undecided := [index for index, verdict in enumerate(verdicts) if verdict.undecided]:
        axes.plot(undecided, own[undecided], "s", color="tab:orange", fillstyle="none", label="undecided")
    powers = range(lowest, highest + 1)
    rows, limits = [lowest - 1, *powers], (lowest - 1.3, highest + 0.3)
    axes.set_yticks(rows, ["0", *(f"$10^{{{power}}}$" for power in powers)])
    axes.set(ylim=limits, ylabel="RMS error / RMS of the tensor")
    axes.grid(axis="y", color="0.92")
    decibels = axes.secondary_yaxis("right")
    decibels.set_yticks(rows, ["exact", *(str(-20 * power) for power in powers)])
    decibels.set_ylabel("SQNR (dB)")


def _name_operators(axes: "Axes", verdicts: Sequence[Verdict]) -> None:
    """Label evenly spaced tensors, among them the first that diverges."""
    step = math.ceil(len(verdicts) / _MOST_LABELS)
    first = next((index for index, verdict in enumerate(verdicts) if verdict.failure), 0)
    labelled = range(first % step, len(verdicts), step)
    axes.set_xticks(labelled, [_label(verdicts[index]) for index in labelled], rotation=90, size=7, parse_math=False)
    for index, label in zip(labelled, axes.get_xticklabels(), strict=True):
        label.set_color("tab:red" if verdicts[index].failure else "black")


def _label(verdict: Verdict) -> str:
    """The operator, and the end of its layer's name or else of its result's."""
    node = verdict.node
    operator = node.op if node else "input"
    name = node.origin.name if node and node.origin and node.origin.name else verdict.value.name
    room = _LABEL_LENGTH - len(operator)
    return printable(f"{operator} {name if len(name) <= room else '…' + name[1 - room :]}")
