"""The body that measures how fast a core can multiply. `bodies.Peak` is its contract."""

from tosa_jit.kernels import abi
from tosa_jit.kernels.bodies import Peak
from tosa_jit.kernels.function import Body, Variable


def emit(body: Body, peak: Peak) -> None:
    lane, size = peak.operand if peak.operand[0] == "f" else "i32", body.isa.vector_bytes
    lanes, scratch = size // abi.ITEMSIZE[lane], body.frame + abi.FRAME_BYTES
    sums = [Variable(body.load(scratch, k * size, lane, lanes, fixed=False)) for k in range(peak.sums)]
    with body.loop(body.next_word()) as turn:
        factor = body.load(scratch, (turn & 1) * size, lane, lanes, fixed=False)
        for total, other in zip(sums, [total.get() for total in sums[1:] + sums[:1]], strict=True):
            if peak.operand == "u8":  # the products are distinct, so that none is shared
                total.set(total.get().dot_paired(factor.view("i8"), other.view("i8"), 0))
            else:
                total.set(total.get().dot(factor, other, peak.operand))
    for k, total in enumerate(sums):
        body.store(scratch, k * size, total.get())
