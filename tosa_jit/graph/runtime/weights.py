"""Runs a program's setup, for the weights that the process does not hold yet."""

from collections.abc import Iterator, Sequence

import numpy as np

from tosa_jit.dtypes import Array
from tosa_jit.graph.runtime.graph_file import PIECE_BYTES, is_set_aside, release
from tosa_jit.graph.runtime.program import ARENA, FIRST_KERNEL, FOLDED, SMALL, STATUS, Code, Program, Weights
from tosa_jit.graph.runtime.status import Handler, Status
from tosa_jit.kernels.runtime import loader, store
from tosa_jit.kernels.runtime.memory import address_of, aligned
from tosa_jit.kernels.runtime.routine import Routine, scratch_pitch
from tosa_jit.kernels.runtime.steps import StepRecord

_MOST_BATCHES, _LEAST_BATCH_BYTES = 32, 1 << 20


def memory_needed(code: Code) -> int:
    """For its tensors, and then its threads' scratch memory."""
    return code.arena_bytes + code.threads * scratch_pitch(code.scratch_bytes)


def step_word(step: int, field: str) -> int:
    """Where a table has a field of a step's record."""
    return step * len(StepRecord._fields) + StepRecord._fields.index(field)


def link(
    code: Code,
    addresses: Array,
    memory: Array,
    status: Array,
    patches: Array | None = None,
    pointers: Array | None = None,
) -> Routine:
    """Each run takes the addresses of the inputs and outputs that `patches` number from `pointers`."""
    words, scratch = code.table.linked(addresses), memory[code.arena_bytes : memory_needed(code)]
    if patches is None or pointers is None:
        return Routine(words, code.length, code.threads, scratch, status)
    linked = patches * (8, 8, 1) + (address_of(words), address_of(pointers), 0)
    return Routine(words, code.length, code.threads, scratch, status, np.ascontiguousarray(linked))


def set_up(program: Program, variables: Sequence[Array], handle: Handler) -> tuple[Array, list[Array]]:
    """The address of each of the main table's symbols that all runs share, and the arrays that they point into."""
    found = [_existing(weights) for weights in program.weights]
    arrays = [
        aligned(weights.size, zeroed=True) if data is None else data
        for weights, data in zip(program.weights, found, strict=True)
    ]
    small, folded = _aligned_copy(program.small), aligned(program.folded_bytes, zeroed=True)
    kernels = [loader.address(kernel, program.target) for kernel in program.kernels]

    def addresses() -> Array:
        table = np.array([0] * FIRST_KERNEL + kernels + [*map(address_of, [*arrays, *variables])], np.int64)
        table[SMALL], table[FOLDED] = address_of(small), address_of(folded)
        return table

    missing = [number for number, data in enumerate(found) if data is None]
    unmade = set(missing)
    for number, batch in enumerate(_batches(program, missing) if program.setup.length else ()):
        _run_setup(program, addresses(), unmade, batch if number else batch | program.setup_roots, handle)
        release(next(filter(is_set_aside, found), None))
    for number in missing:
        arrays[number] = store.keep(program.weights[number].key or b"", arrays[number])
    kept = [array for weights, array in zip(program.weights, arrays, strict=True) if weights.key]
    return addresses(), [small, folded, *kept, *variables]


def _aligned_copy(data: Array) -> Array:
    copy = aligned(data.size)
    for start in range(0, data.size, PIECE_BYTES):
        copy[start : start + PIECE_BYTES] = data[start : start + PIECE_BYTES]
        release(data)
    return copy


def _existing(weights: Weights) -> Array | None:
    """A constant that runs read is copied into the store, where nothing that the caller does can change it.

    A large table stays in the model's file if that has been set aside, since runs read few of its rows.
    """
    if weights.key is None:
        return weights.data
    found = store.find(weights.key)
    if found is None and weights.data is not None:
        stays = weights.is_table and weights.size >= PIECE_BYTES and is_set_aside(weights.data)
        return store.keep(weights.key, weights.data if stays else _aligned_copy(weights.data))
    return found


def _batches(program: Program, missing: Sequence[int]) -> Iterator[set[int]]:
    """The weights to make at a time. The largest come first, as there is then most room for what they are made of."""
    sizes = {number: program.weights[number].size for number in missing}
    enough, batch, size = max(sum(sizes.values()) // _MOST_BATCHES, _LEAST_BATCH_BYTES), set[int](), 0
    for number in sorted(sizes, key=sizes.__getitem__, reverse=True):
        if size >= enough:
            yield batch
            batch, size = set(), 0
        batch.add(number)
        size += sizes[number]
    yield batch


def _run_setup(program: Program, addresses: Array, unmade: set[int], batch: set[int], handle: Handler) -> None:
    """Run the steps that some buffers need. The weights that those make leave `unmade`."""
    memory, status = aligned(memory_needed(program.setup), zeroed=True), Status(program.checks, handle)
    addresses[ARENA], addresses[STATUS] = address_of(memory), address_of(status.words)
    words, wanted = program.setup.table.words.copy(), {x for x in batch if x >= len(program.weights) or x in unmade}
    for index, step in reversed(list(enumerate(program.setup_steps))):
        if step.writes in wanted:
            wanted.update(number for number in step.reads if number >= len(program.weights) or number in unmade)
        else:
            words[step_word(index, "chunks")] = 0
    code = program.setup._replace(table=program.setup.table._replace(words=words))
    routine = link(code, addresses, memory, status.words)
    status.finish(routine, routine.advance(), call_back=lambda _: None)
    unmade -= wanted
