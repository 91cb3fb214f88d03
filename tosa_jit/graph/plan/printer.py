"""Records as text."""

import math
from collections.abc import Iterable, Iterator

from tosa_jit.graph.plan.checks import Check
from tosa_jit.graph.plan.expr import Expr
from tosa_jit.graph.plan.records import (
    Branch,
    Computation,
    Custom,
    FftPass,
    Loop,
    Map,
    Plan,
    Pool,
    Record,
    Reduce,
    TransposeConv,
    Windowed,
    target_of,
)
from tosa_jit.graph.plan.views import Buffer, Storage, View
from tosa_jit.graph.plan.windows import Slides

_PREFIXES = {Storage.CONSTANT: "const", Storage.FOLDED: "folded", Storage.STATE: "state", Storage.POSITIONS: "index"}
_LONGEST_LINE = 96  # of an expression


def expressions(record: Computation) -> list[Expr]:
    """What a record computes for each element that it stores."""
    if isinstance(record, Map):
        return [record.expr, record.moved_by] if record.moved_by else [record.expr]
    if isinstance(record, Reduce):
        return [record.expr]
    return [record.epilogue.expr] if isinstance(record, Windowed) and record.epilogue else []


def checks(record: Computation) -> list[Check]:
    """Those that range analysis could not remove."""
    found = [node.detail for expr in expressions(record) for node in expr.nodes() if node.op == "check"]
    return list(dict.fromkeys(found + ([record.overflow] if isinstance(record, Reduce) and record.overflow else [])))


class Printer:
    """Names each buffer when it first appears."""

    def __init__(self, plan: Plan) -> None:
        self.names = {port.view.buffer: f"'{port.value.name}'" for port in plan.inputs + plan.outputs}

    def name(self, buffer: Buffer) -> str:
        return self.names.setdefault(buffer, f"{_PREFIXES.get(buffer.storage, 't')}{len(self.names)}")

    def view(self, view: View) -> str:
        """Axes that only repeat elements are shown with size 1."""
        sizes = [size if stride else 1 for size, stride in zip(view.shape, view.strides, strict=True)]
        return f"{self.name(view.buffer)} {view.lane}[{','.join(map(str, sizes))}]"

    def records(self, records: Iterable[Record], indent: str = "") -> Iterator[str]:
        for record in records:
            if isinstance(record, Branch):
                yield f"{indent}if {self.view(record.condition)}:"
                yield from self.records(record.then, indent + "  ")
                yield f"{indent}else:"
                yield from self.records(record.otherwise, indent + "  ")
            elif isinstance(record, Loop):
                yield f"{indent}loop:"
                yield from self.records(record.test, indent + "  ")
                yield f"{indent}  leave unless {self.view(record.condition)}"
                yield from self.records(record.body, indent + "  ")
            elif isinstance(record, Custom):
                yield indent + self.custom(record)
            else:
                yield from (indent + line for line in self.computation(record))

    def custom(self, record: Custom) -> str:
        inputs, outputs = (", ".join(self.view(port.view) for port in side) for side in (record.inputs, record.outputs))
        return f"{outputs} = call {record.key!r} on {inputs}"

    def computation(self, record: Computation) -> list[str]:
        if isinstance(record, FftPass):
            targets, inputs = (", ".join(map(self.view, side)) for side in (record.targets, record.inputs))
            return [f"{targets} = FFT pass of {inputs}"]
        target = self.view(target_of(record))
        if isinstance(record, Map):
            place = f" moved by {self.expr(record.moved_by)[-1]}" if record.moved_by else ""
            return self._assignment(target + place, record.expr)
        if isinstance(record, Reduce):
            return self._assignment(target, record.expr, f"{record.reducer} along axis {record.axis} of ")
        sums = f"{self.view(record.sums)} = {self._window(record)}"
        return [sums, *self._assignment(target, record.epilogue.expr)] if record.epilogue else [sums]

    def _assignment(self, target: str, expr: Expr, prefix: str = "") -> list[str]:
        *earlier, last = self.expr(expr)
        return [*earlier, f"{target} = {prefix}{last}"]

    def _window(self, record: Windowed) -> str:
        if isinstance(record, TransposeConv):
            return f"{len(record.phases)} phases, such as {self._window(record.phases[0].contraction)}"
        operands = self.view(record.input.view)
        if isinstance(record, Pool):
            return f"{record.combine} of {operands}{_geometry(record.slides)}"
        return f"{operands} x {self.view(record.weights.view)}{_geometry(record.slides)}"

    def expr(self, expr: Expr) -> list[str]:
        """Lines that name what is used twice or is long, and then the expression itself."""
        nodes, lines = expr.nodes(), list[str]()
        uses = dict.fromkeys(nodes, 0)
        for node in nodes:
            for arg in node.args:
                uses[arg] += 1
        texts: dict[Expr, str] = {}
        for node in nodes:
            text = self._node(node, [texts[arg] for arg in node.args])
            if node.args and node is not expr and (uses[node] > 1 or len(text) > _LONGEST_LINE // 2):
                lines.append(f"v{len(lines)} = {text}")
                text = f"v{len(lines) - 1}"
            texts[node] = text
        return [*lines, texts[expr]]

    def _node(self, node: Expr, operands: list[str]) -> str:
        if node.is_constant:
            return f"{node.detail:g}" if isinstance(node.detail, float) else str(node.detail)
        if isinstance(node.detail, View):
            operands = [self.name(node.detail.buffer), *operands]
        elif node.detail is not None:
            operands = [*operands, node.detail.rule if node.op == "check" else str(node.detail)]
        return operands[0] if node.op == "load" else f"{node.op}({', '.join(operands)})"


def _geometry(slides: Slides) -> str:
    used = slides if slides.deep.taps > 1 or slides.deep.outputs > 1 else slides[1:]
    fields = {name: [getattr(slide, name) for slide in used] for name in ("taps", "stride", "dilation", "pad")}
    shown = {name: sizes for name, sizes in fields.items() if (any(sizes) if name == "pad" else math.prod(sizes) > 1)}
    return "".join(f", {name} {'x'.join(map(str, sizes))}" for name, sizes in shown.items())


def describe(plan: Plan) -> str:
    printer = Printer(plan)
    return "\n".join(["setup:", *printer.records(plan.setup, "  "), "main:", *printer.records(plan.main, "  ")])
