"""Several stages that pass bands of rows to each other through one thread's cache.

A chunk is one band of one batch entry. Each stage is an ordinary step that has been scheduled for a single band, so
any kernel can be one. A thread copies their table of arguments into its scratch memory, and points it at each band in
turn. What only the stages use lives in that scratch memory too. Bands that meet padding have tables of their own.
"""

from typing import NamedTuple

from tosa_jit.kernels.kernel import Address, LoopNest


class Stage(NamedTuple):
    """The table starts with one for each stage."""

    nest: Address
    args: Address
    chunks: int
    counter: int  # the number of the one that a profile books its time to


class Fixup(NamedTuple):
    """The word at `place` in a thread's table is the template's, plus an address and the distance to the band."""

    place: int
    address: Address  # 0 for the thread's frame
    batch_bytes: int = 0
    row_bytes: int = 0


class Table(NamedTuple):
    template: Address  # of its words, which a thread keeps right after its frame
    words: int
    fixups: Address  # `Fixup` records, end to end. Those that move with the band come first.
    moving_fixups: int
    all_fixups: int
    batch_stages: int  # so many come first, and run once for each batch entry, such as the packing of keys
    all_stages: int
    stage_frame: int  # byte offset of the frame that the stages use


class Band(NamedTuple):
    table: int  # its number
    row: int  # from the band that the table was made for


class GroupArgs(NamedTuple):
    tables: Address  # `Table` records, end to end
    bands: Address  # likewise a `Band` for each one of a batch entry
    band_count: int


GROUP = LoopNest(f"{__name__}.loops", "group")
