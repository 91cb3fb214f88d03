"""The chart of `tosa-jit diff --plot`."""

import io
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from tosa_jit.cli import printable
from tosa_jit.conformance.divergence import Verdict
from tosa_jit.errors import InputError
from tosa_jit.formats.files import write_files


def check_plot(path: Path) -> None:
    if path.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError(f"--plot {path}: the suffix must be .png, .svg or .pdf")
    if find_spec("matplotlib") is None:
        raise InputError("--plot needs matplotlib: install it, or tosa_jit's `plot` extra")


def draw(verdicts: Sequence[Verdict], path: Path, model: str) -> None:
    from matplotlib.figure import Figure
    from matplotlib.ticker import MaxNLocator

    figure = Figure((10, 4.5), layout="constrained")
    axes = figure.subplots()
    own, total = [x.own_error for x in verdicts], [x.total_error for x in verdicts]
    axes.plot(total, color="0.6", linewidth=1, label="with inherited error")
    axes.plot(own, ".", color="tab:blue", label="the operator's own error")
    title = "every tensor is within the specification's bounds"
    if failed := [index for index, verdict in enumerate(verdicts) if verdict.failure]:
        marked = [own[index] for index in failed]
        axes.plot(failed, marked, "x", color="tab:red", markersize=9, label="outside the specification's bound")
        first = verdicts[failed[0]]
        title = f"first divergence at {first.node.op if first.node else 'input'} '{first.value.name[-50:]}'"
    least = min((error for error in own + total if error), default=1)
    axes.set_yscale("symlog", linthresh=max(least, max(total + own) * 1e-12))
    axes.set_ylim(-least / 4, max(*own, *total, least) * 3)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set(xlabel="dumped tensor, in the graph's order", ylabel="greatest absolute error")
    axes.set_title(printable(f"{model}: {title}"), parse_math=False)
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    image = io.BytesIO()
    figure.savefig(image, format=path.suffix[1:].lower(), dpi=120)
    write_files({path: [image.getbuffer()]})
