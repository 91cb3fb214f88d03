"""Fuses the records of a plan, so that what passes between them need not reach memory. No result changes by a bit.

A map becomes the epilogue of the tile whose sums it reads. A product widens its own weights, and needless
copies go.
"""

from collections import Counter
from collections.abc import Sequence
from typing import cast

from tosa_jit.graph.plan.copies import without_copies
from tosa_jit.graph.plan.expr import load
from tosa_jit.graph.plan.narrow import Widenings
from tosa_jit.graph.plan.records import (
    Branch,
    Computation,
    Epilogue,
    Loop,
    Map,
    Plan,
    Record,
    Windowed,
    count_uses,
    reads,
    walk,
    writes,
)
from tosa_jit.graph.plan.views import Buffer, allocate
from tosa_jit.graph.plan.writer import natural_order


def fuse(plan: Plan) -> Plan:
    uses = count_uses(plan)
    setup = cast(tuple[Computation, ...], _join_epilogues(plan.setup, uses))
    widenings = Widenings(setup)

    def fuse_block(records: Sequence[Record]) -> tuple[Record, ...]:
        return _join_epilogues([fuse_inside(record) for record in records], uses)

    def fuse_inside(record: Record) -> Record:
        if isinstance(record, Branch):
            return record._replace(then=fuse_block(record.then), otherwise=fuse_block(record.otherwise))
        if isinstance(record, Loop):
            return record._replace(test=fuse_block(record.test), body=fuse_block(record.body))
        return widenings.narrowed(record)

    plan = plan._replace(setup=setup, main=fuse_block(plan.main))
    return without_copies(_without_bypassed(plan, widenings.bypassed))


def _without_bypassed(plan: Plan, buffers: set[Buffer]) -> Plan:
    """Drop the records of the setup that write any of these buffers for no one."""
    if not buffers:
        return plan
    uses = count_uses(plan)
    unread = {buffer for buffer in buffers if uses[buffer] == 1}
    return plan._replace(setup=tuple([record for record in plan.setup if unread.isdisjoint(writes(record))]))


def _join_epilogues(records: Sequence[Record], uses: Counter[Buffer]) -> tuple[Record, ...]:
    """Make each map that alone reads some sums their epilogue. The pair runs in the map's place."""
    fused: list[Record | None] = []
    last_write: dict[Buffer, int] = {}
    for record in records:
        following: list[Record] = [record]
        if isinstance(record, Map):
            private = [last_write[buffer] for buffer in reads(record) if uses[buffer] == 2 and buffer in last_write]
            for place in sorted(set(private), reverse=True):
                producer = fused[place]
                if not isinstance(producer, Windowed) or producer.epilogue:
                    continue
                can_wait = all(last_write.get(x, -1) < place and x is not record.target.buffer for x in reads(producer))
                if can_wait and (joined := _with_epilogue(producer, record)):
                    fused[place], following = None, joined
                    break
        for added in following:
            last_write.update((buffer, len(fused)) for inner in walk([added]) for buffer in writes(inner))
            fused.append(added)
    return tuple([record for record in fused if record])


def _with_epilogue(producer: Windowed, reader: Map) -> list[Record]:
    """The records that stand for both; none unless the map reads each sum once, in a way that strides can express."""
    target, expr, sums = reader.target, reader.expr, producer.sums
    readings = {(node.op, node.detail) for node in expr.nodes() if getattr(node.detail, "buffer", None) is sums.buffer}
    if reader.moved_by or len(readings) != 1:
        return []
    ((op, view),) = readings
    seen = view.expand(target.shape)
    order = seen.memory_order
    if op != "load" or seen.offset or seen.size != sums.size or not seen.permute(order).is_dense:
        return []
    after: list[Record] = []
    natural = allocate(target.lane, target.shape, natural_order(expr, target.shape))
    if natural.crosses(target):  # a tile would store an element at a time, so a transposing copy follows it
        storage = sums.buffer.storage
        target = allocate(target.lane, target.shape, natural.memory_order, storage, (expr.low, expr.high))
        after.append(reader._replace(expr=load(target)))
    moved = {v: v.expand(target.shape).permute(order).try_reshape(sums.shape) for v in (target, *expr.views())}
    if None in moved.values():
        return []
    epilogue = Epilogue(moved[target] or target, expr.map_views(lambda v: moved[v] or v))
    sources = tuple(dict.fromkeys(producer.sources + reader.sources))
    return [producer._replace(epilogue=epilogue, sources=sources), *after]
