"""The growing list of steps, and what they use."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from tosa_jit.dtypes import Array
from tosa_jit.graph.tensor.expr import Site
from tosa_jit.graph.tensor.views import NUMPY, Buffer, View
from tosa_jit.kernels import abi
from tosa_jit.kernels.bodies import Driver
from tosa_jit.kernels.isa import Isa
from tosa_jit.kernels.runtime.plan import Plan, Ref
from tosa_jit.kernels.runtime.pool import address_of, aligned

_CYCLES_PER_THREAD = 1500  # handing a step to a thread costs about this much
_CYCLES_PER_CHUNK = 10_000  # a stolen chunk drags its data between cores, so small steps get one for each thread
_CHUNKS_PER_THREAD = 8


class Note(NamedTuple):
    """What a step does, for profiles."""

    kind: str
    sources: tuple[str, ...]  # the operators that the step computes
    macs: int = 0
    traffic: int = 0  # bytes of the tensors read and written
    operand: str = ""  # the lane type that the multiplications take


class Steps:
    """Steps that run together, with the buffers and the scratch memory that they use."""

    def __init__(self) -> None:
        self.steps: list[abi.Step] = []
        self.notes: list[Note] = []
        self.lives: dict[Buffer, list[int]] = {}  # the first and last step that uses each buffer
        self.uses: dict[int, set[Buffer]] = {}  # by step
        self.scratch_bytes = 0


class Program:
    """Two lists of steps: `setup` runs once, on constants, and `main` on every call."""

    def __init__(self, isa: Isa, threads: int) -> None:
        self.isa, self.threads = isa, threads
        self.setup, self.main = Steps(), Steps()
        self.current = self.main
        self.status = Buffer(0)  # the failure flag, then a flag and a value for each site
        self.sites: list[Site] = []
        self.sources: tuple[str, ...] = ()

    @contextmanager
    def once(self, wanted: bool = True) -> Iterator[None]:
        """Add the steps of this block to the setup, if `wanted`."""
        before = self.current
        self.current = self.setup if wanted else before
        try:
            yield
        finally:
            self.current = before

    def address(self, view: View) -> Ref:
        """The address of a view's first element, for the step that is added next."""
        index = len(self.current.steps)
        self.current.lives.setdefault(view.buffer, [index, index])[1] = index
        self.current.uses.setdefault(index, set()).add(view.buffer)
        return Ref(view.buffer, view.offset)

    def evaluate(self, view: View) -> Array:
        """Run the setup steps that a view depends on, now, and return its elements."""
        needed, steps = {view.buffer}, []
        for index in reversed(range(len(self.setup.steps))):
            used = self.setup.uses.get(index, set())
            if any(buffer in needed and buffer.data is None for buffer in used):
                needed |= used
                steps.append(self.setup.steps[index])
        self.status.size = 16 * (len(self.sites) + 1)
        homes = {b: aligned(b.size, zeroed=True) if b.data is None else b.data for b in (*needed, self.status)}
        plan, index = Plan(steps[::-1], self.isa, self.setup.scratch_bytes, lambda b: address_of(homes[b])), 0
        while index < plan.count:
            index = plan.advance(index)
        return np.ndarray(view.shape, NUMPY[view.lane], homes[view.buffer], view.offset, view.strides)

    def site(self, site: Site) -> Ref:
        self.sites.append(site)
        return Ref(self.status, 16 * len(self.sites))

    def sharers(self, cycles: float) -> int:
        return max(1, min(self.threads, int(cycles) // _CYCLES_PER_THREAD))

    def chunks_wanted(self, cycles: float) -> int:
        sharers = self.sharers(cycles)
        return (
            1 if sharers == 1 else sharers * min(-(-int(cycles) // (sharers * _CYCLES_PER_CHUNK)), _CHUNKS_PER_THREAD)
        )

    def add(self, driver: str, args: Sequence[abi.Word], chunks: int, cycles: float, note: Note, scratch: int) -> None:
        kernel = Driver("tosa_jit.kernels.drivers", driver)
        step = abi.Step(kernel, args, chunks, min(self.sharers(cycles), chunks), min(int(cycles) + 100, 1 << 40))
        self.current.steps.append(step)
        self.current.notes.append(note)
        self.current.scratch_bytes = max(self.current.scratch_bytes, scratch)

    def control(self, action: int, condition: View | None = None, target: int = 0) -> int:
        """Add a control step and return its index."""
        self.main.steps.append(abi.Step(0, self.address(condition) if condition else 0, action, target, 100))
        self.main.notes.append(Note("control", self.sources))
        return len(self.main.steps) - 1

    def land(self, jump: int) -> None:
        """Make an earlier jump lead to the next step."""
        self.main.steps[jump] = self.main.steps[jump]._replace(threads=len(self.main.steps))
