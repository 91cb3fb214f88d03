"""Orders int8 weights so that AVX2's saturating multiplication of bytes is exact.

PMADDUBSW adds two products of an unsigned input and a signed weight in 16 bits. That cannot saturate if the two
weights differ in sign or sum to at most 128 in size. A shuffle lets each lane take its inputs from a window of 16 in
any order, so nearly every large weight finds a harmless partner. What finds none goes into further words.
"""

from tosa_jit.kernels.abi import PAIRED_LANES, PAIRED_WINDOW, Pairing
from tosa_jit.kernels.runtime.native import inline, record, signed_bytes, words

_MOST = 128
_REGISTER = 4 * PAIRED_LANES
_VECTOR = PAIRED_LANES * PAIRED_WINDOW  # the weights of one vector of channels in a window


@inline
def _clash(job: Pairing, lane: int, a: int, b: int) -> bool:
    """Whether two places of the window could saturate together, in any vector of a lane."""
    left, found = words(job.left), False
    for at in range(lane * PAIRED_WINDOW, job.vectors * _VECTOR, _VECTOR):
        found |= abs(left[at + a] + left[at + b]) > _MOST
    return found


@inline
def _match(job: Pairing, lane: int, places: int) -> None:
    """Start from neighbours, and let each pair that clashes trade partners with one for which that does no harm."""
    order = words(job.order + 8 * PAIRED_WINDOW * lane)
    for k in range(PAIRED_WINDOW):
        order[k] = k
    for k in range(0, places, 2):
        a, b = order[k], order[k + 1]
        for other in range(places * _clash(job, lane, a, b)):
            c, d = order[other], order[other ^ 1]
            if other | 1 != k + 1 and not _clash(job, lane, a, c) and (other > k or not _clash(job, lane, b, d)):
                order[k + 1], order[other] = c, b
                break


@inline
def _pick_leftovers(job: Pairing) -> bool:
    """Give each lane two places that still have weight, each paired with itself. Return whether there was any."""
    left, order, found = words(job.left), words(job.order), False
    for at in range(job.vectors * _VECTOR):
        if left[at]:
            first, place, found = at % _VECTOR // PAIRED_WINDOW * PAIRED_WINDOW, at % PAIRED_WINDOW, True
            if order[first] != place:
                order[first + 2] = order[first + 3] = order[first]
            order[first + 1] = order[first] = place
    return found


@inline
def _write_word(job: Pairing, word: int, first: int) -> int:
    """Write the shuffle for four places of each lane's order, and as much of their weights as is safe. Return
    whether any is left."""
    left, order, unsafe = words(job.left), words(job.order), 0
    target = signed_bytes(job.panels + word * (1 + job.vectors) * _REGISTER)
    for byte in range(0, _REGISTER, 2):
        window = byte // 4 * PAIRED_WINDOW
        a, b = order[window + first + byte % 4], order[window + first + byte % 4 + 1]
        target[byte], target[byte + 1] = a, b
        for vector in range(job.vectors):
            at, place = vector * _VECTOR + window, (1 + vector) * _REGISTER + byte
            one = max(min(left[at + a], _MOST - 1), -_MOST)
            left[at + a] -= one
            two = max(min(left[at + b], _MOST - max(one, 1)), -_MOST - min(one, 0))
            left[at + b] -= two
            target[place], target[place + 1] = one, two
            unsafe |= left[at + a] | left[at + b]
    return unsafe


def pair(args: int, _chunk: int, _frame: int) -> int:
    """Write all panels, one after the other. If they outgrow their room, the last end stays 0."""
    job, used = record(Pairing, args, 0), 0
    weights, left, width = signed_bytes(job.weights), words(job.left), job.vectors * PAIRED_LANES
    windows = -(-job.length // PAIRED_WINDOW)
    for panel in range(-(-job.channels // width)):
        for window in range(job.runs * windows):
            run, start = window // windows, window % windows * PAIRED_WINDOW
            count = min(job.length - start, PAIRED_WINDOW)
            for at in range(width * PAIRED_WINDOW):
                left[at] = 0
            for column in range(min(width, job.channels - panel * width)):
                source = ((panel * width + column) * job.runs + run) * job.length + start
                for k in range(count):
                    left[column * PAIRED_WINDOW + k] = weights[source + k] - job.zero
            for lane in range(PAIRED_LANES):
                _match(job, lane, (count + 3) & -4)
            first = unsafe = 0
            while first < count or (unsafe and _pick_leftovers(job)):
                if used == job.room:
                    return 0
                unsafe |= _write_word(job, used, first if first < count else 0)
                words(job.windows)[used] = window
                first, used = first + 4, used + 1
        words(job.ends)[panel + 1] = used
    return 0
