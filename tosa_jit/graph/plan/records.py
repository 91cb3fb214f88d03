"""The records of a plan. Each says what it reads and writes; none changes once it is made.

`sources` names the operators whose work a record does.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple, TypeAlias

from tosa_jit.dtypes import Shape
from tosa_jit.graph.plan.checks import Check
from tosa_jit.graph.plan.expr import Expr, element, load, param
from tosa_jit.graph.plan.views import Buffer, View
from tosa_jit.graph.plan.windows import Slides
from tosa_jit.ir import Value
from tosa_jit.kernels.lanes import Lane

Sources: TypeAlias = tuple[str, ...]
_ZERO = param(0, "i32")


class Map(NamedTuple):
    """Stores an expression. With `moved_by`, each element goes so many elements further on."""

    target: View
    expr: Expr
    moved_by: Expr | None
    sources: Sources


class Reduce(NamedTuple):
    """Combines the values of an expression along one axis, which has size 1 in the target.

    `order` lists the axes from the outermost loop. Whether the reduced one is innermost decides the order of terms.
    """

    target: View
    expr: Expr
    axis: int
    length: int
    order: tuple[int, ...]
    reducer: str
    overflow: Check | None
    sources: Sources

    @property
    def shape(self) -> Shape:
        """That of the expression."""
        return (*self.target.shape[: self.axis], self.length, *self.target.shape[self.axis + 1 :])


class FftPass(NamedTuple):
    """The FFT of one axis: from [batch, row, length] to [batch, frequency, row].

    Each side has a real and an imaginary part with the same strides. The input may lack the second, and the targets
    may have only the first frequencies. Unlike other computations it may write two buffers, but not in the setup.
    """

    targets: tuple[View, ...]
    inputs: tuple[View, ...]
    sources: Sources


class Factor(NamedTuple):
    """An operand of a sum. Its numbers are a template applied to its elements, less a zero point."""

    view: View
    template: Expr
    zero_point: Expr = _ZERO

    @classmethod
    def plain(cls, view: View) -> "Factor":
        return cls(view, element(view))

    def centred(self, lane: Lane) -> Expr:
        """The template for its numbers as `lane`."""
        if self.zero_point.within(0, 0):
            return self.template.to(lane)
        return (self.template.to("i16") - self.zero_point.to("i16")).to(lane)

    def numbers(self, lane: Lane) -> Expr:
        return self.centred(lane).applied_to(load(self.view))


class Epilogue(NamedTuple):
    """A map that has been fused into the record whose sums it reads. Its views have the shape of those sums."""

    target: View
    expr: Expr


class Scaling(NamedTuple):
    """Each weight is its number less an offset, times a scale. Both change only every `length` terms of the sum.

    They have the axes of the weights, with one element for each such block along the last.
    """

    length: int
    offset: Expr | None
    scale: Expr | None

    @property
    def operands(self) -> list[Expr]:
        return [expr for expr in (self.offset, self.scale) if expr]


class Contraction(NamedTuple):
    """A dense convolution or a matrix product: `bias`, plus products over the window and the input channels.

    The weights have the axes batch, output channel, depth, height, width and input channel. Padding counts as 0.
    """

    sums: View
    input: Factor
    slides: Slides
    weights: Factor
    bias: Expr
    bound: int  # of the magnitude of an integer sum, without the bias
    kernel: str  # "conv" or "matmul"
    winograd: int  # for floats, whose bits it decides: the size of Winograd's patch, or 0
    epilogue: Epilogue | None
    sources: Sources
    scaling: Scaling | None = None


class Phase(NamedTuple):
    """The outputs of a transposed convolution that lie whole strides from (`top`, `left`)."""

    top: int
    left: int
    contraction: Contraction


class TransposeConv(NamedTuple):
    """Outputs that belong to no phase are left as they are."""

    sums: View
    strides: tuple[int, int]
    phases: tuple[Phase, ...]
    epilogue: Epilogue | None
    sources: Sources


class Depthwise(NamedTuple):
    """`bias`, plus products over each channel's own window. The weights have the axes height, width and channel."""

    sums: View
    input: Factor
    slides: Slides
    weights: Factor
    bias: Expr
    bound: int
    epilogue: Epilogue | None
    sources: Sources


class Pool(NamedTuple):
    """Combines the numbers in each channel's own window. Padding is left out."""

    sums: View
    input: Factor
    slides: Slides
    combine: str
    epilogue: Epilogue | None
    sources: Sources


class Branch(NamedTuple):
    condition: View
    then: tuple["Record", ...]
    otherwise: tuple["Record", ...]
    sources: Sources


class Loop(NamedTuple):
    """Runs `test`, and then `body` and `test` again while the condition holds."""

    test: tuple["Record", ...]
    condition: View
    body: tuple["Record", ...]
    sources: Sources


class Port(NamedTuple):
    """A tensor that Python reads or writes. Its view is dense, and fills its buffer."""

    value: Value  # with no data
    view: View


class Custom(NamedTuple):
    """Calls the user's function for `key`, which is a domain and a name."""

    key: tuple[str, str]
    attributes: bytes
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    sources: Sources


Windowed: TypeAlias = Contraction | TransposeConv | Depthwise | Pool
Computation: TypeAlias = Map | Reduce | FftPass | Windowed
Record: TypeAlias = Computation | Branch | Loop | Custom


class Plan(NamedTuple):
    """`setup` computes the folded buffers, once. `main` runs on every call."""

    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    setup: tuple[Computation, ...]
    main: tuple[Record, ...]


def target_of(record: Computation) -> View:
    if isinstance(record, FftPass):
        return record.targets[0]
    if isinstance(record, Map | Reduce):
        return record.target
    return record.epilogue.target if record.epilogue else record.sums


def walk(records: Iterable[Record]) -> Iterator[Record]:
    """Yield every record, each followed by those inside it."""
    for record in records:
        yield record
        if isinstance(record, Branch):
            yield from walk(record.then + record.otherwise)
        elif isinstance(record, Loop):
            yield from walk(record.test + record.body)


def count_uses(plan: Plan) -> Counter[Buffer]:
    """How many records and outputs use each buffer."""
    uses = Counter(port.view.buffer for port in plan.outputs)
    for record in walk(plan.setup + plan.main):
        uses.update({*reads(record), *writes(record)})
    return uses


def writes(record: Record) -> list[Buffer]:
    """What a record writes itself, leaving out the records inside it."""
    if isinstance(record, Branch | Loop):
        return []
    if isinstance(record, FftPass):
        return [view.buffer for view in record.targets]
    return [port.view.buffer for port in record.outputs] if isinstance(record, Custom) else [target_of(record).buffer]


def reads(record: Record) -> list[Buffer]:
    """What a record reads itself. A buffer may come more than once."""
    if isinstance(record, Map):
        return record.expr.buffers() + (record.moved_by.buffers() if record.moved_by else [])
    if isinstance(record, Reduce):
        return record.expr.buffers()
    if isinstance(record, FftPass):
        return [view.buffer for view in record.inputs]
    if isinstance(record, Branch | Loop):
        return [record.condition.buffer]
    if isinstance(record, Custom):
        return [port.view.buffer for port in record.inputs]
    epilogue = record.epilogue.expr.buffers() if record.epilogue else []
    return _operands(record) + [buffer for buffer in epilogue if buffer is not record.sums.buffer]


def _operands(record: Windowed) -> list[Buffer]:
    if isinstance(record, TransposeConv):
        return [buffer for phase in record.phases for buffer in _operands(phase.contraction)]
    factors = [record.input] if isinstance(record, Pool) else [record.input, record.weights]
    buffers = [buffer for factor in factors for buffer in (factor.view.buffer, *factor.zero_point.buffers())]
    if isinstance(record, Contraction) and record.scaling:
        buffers += [buffer for expr in record.scaling.operands for buffer in expr.buffers()]
    return buffers if isinstance(record, Pool) else buffers + record.bias.buffers()
