"""The records that exported code reads. Each field is one 64-bit word."""

from enum import IntEnum
from typing import NamedTuple

from tosa_jit.kernels.kernel import Address, LoopNest

# The numbers of the symbols that addresses are relative to. The kernels follow, in order.
ARENA, CONSTANTS, FIRST_KERNEL = range(3)


class Status(IntEnum):
    """What the exported functions return. The header gives them the same names."""

    OK = 0
    REQUIRE_FAILED = 1
    REQUIRE_WARNING = 2
    CUSTOM_FAILED = 3
    BAD_TENSOR = 4
    BAD_ARENA = 5
    UNSUPPORTED_CPU = 6


class Contents(NamedTuple):
    """The start of the constants. Its tables are given by their offsets from there."""

    arena_bytes: int
    words: int  # what the arena starts with
    word_count: int
    relocations: int
    relocation_count: int


class Relocation(NamedTuple):
    """The arena's word number `place` gains the address of a symbol."""

    place: int
    symbol: int


class Root(NamedTuple):
    """The start of an arena."""

    owner: int  # says that the arena is initialised for this model, at this address, and not in use
    custom: int  # the caller's function for CUSTOM operators
    user: int  # its first argument
    message: Address  # the text of the last failure
    message_bytes: int
    scheduler: Address
    routine: Address
    ports: Address  # the inputs, and then the outputs
    input_count: int
    port_count: int
    variables: Address  # a `Copy` of each initial value
    variable_count: int
    fixed: Address  # a `Copy` of each input that was settled by the export
    fixed_count: int
    checks: Address
    check_count: int
    callbacks: Address  # for each step, the address of the `Callback` that comes before it; 0 if no step has one
    no_function: Address  # the `Message` for a run with no function to call


class Copy(NamedTuple):
    target: Address
    source: Address
    size: int


class Message(NamedTuple):
    """The text before and after a number."""

    before: Address
    after: Address
    shows_float: int = 0


class Check(NamedTuple):
    status: int
    message: Address


class Port(NamedTuple):
    """A tensor that is exchanged with the caller."""

    data: Address  # in the arena; 0 if the steps use it where the caller has it
    size: int
    pointer: Address  # of the word from which the steps are then patched
    bits: int  # 1 for bool, 4 and 48 for the integers that are narrower than their storage, and else 0
    misplaced: Address  # the `Message` for a null pointer or an overlap
    out_of_range: Address


class Tensor(NamedTuple):
    """The header's `tosa_jit_tensor`."""

    data: Address
    size: int
    type: Address
    rank: int
    shape: Address


class Call(NamedTuple):
    """The header's `tosa_jit_call`."""

    domain: Address
    name: Address
    attributes: Address
    attribute_bytes: int
    input_count: int
    inputs: Address
    output_count: int
    outputs: Address


class Callback(NamedTuple):
    call: Address
    results: Address  # a `Port` for each output
    failed: Address  # the `Message` for a function that returns anything but 0


INITIALISE = LoopNest("tosa_jit.export.loops", "initialise")
RUN_ONCE = LoopNest("tosa_jit.export.loops", "run_once")
