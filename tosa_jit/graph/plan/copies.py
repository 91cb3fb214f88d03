"""Removes copies of whole buffers, so that SCATTER updates a temporary, a loop's value or a variable in place.

Lowering copies whatever it is going to change. Where the original is not needed meanwhile, the two can be one buffer.
"""

import bisect
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from tosa_jit.graph.plan.expr import Expr
from tosa_jit.graph.plan.records import Branch, Custom, Loop, Map, Plan, Record, reads, walk, writes
from tosa_jit.graph.plan.views import Buffer, Storage, View


class _Place(NamedTuple):
    buffer: Buffer
    offset: int = 0


class _Copy(NamedTuple):
    """Of bytes that lie together. Its time, and those of its block, number the records in the order of `walk`."""

    source: _Place
    target: _Place
    size: int
    time: int
    block: range


class _Merger(NamedTuple):
    """A buffer moves into another, and the copies at these times are no longer needed."""

    buffer: Buffer
    home: _Place
    times: tuple[int, ...]


class _Uses:
    """The times at which each buffer is used and written, in order, and those at which CUSTOM functions run."""

    def __init__(self, plan: Plan) -> None:
        self.used: defaultdict[Buffer, list[float]] = defaultdict(list, {x.view.buffer: [-1] for x in plan.inputs})
        self.written: defaultdict[Buffer, list[float]] = defaultdict(list)
        self._callbacks: list[float] = []
        self._loops: list[tuple[range, ...]] = []  # for each time, those that it lies in, from the outermost
        loops: tuple[range, ...] = ()
        for time, record in enumerate(walk(plan.main)):
            loops = tuple([loop for loop in loops if time in loop])
            if isinstance(record, Loop):
                loops += (range(time, time + _length([record])),)
            self._loops.append(loops)
            if isinstance(record, Custom):
                self._callbacks.append(time)
            for buffer in {*reads(record), *writes(record)}:
                self.used[buffer].append(time)
            for buffer in writes(record):
                self.written[buffer].append(time)
        for port in plan.outputs:
            self.used[port.view.buffer].append(math.inf)

    def end_of_life(self, buffer: Buffer) -> float:
        """The time of its last use, or the end of a loop that makes that use again and again."""
        first, last = self.used[buffer][0], self.used[buffer][-1]
        loops = self._loops[int(last)] if 0 <= last < math.inf else ()
        return next((loop[-1] for loop in loops if loop.start > first), last)

    def next_use(self, buffer: Buffer, time: int) -> float:
        return min(_first_after(self.used[buffer], time), self._next_callback(buffer, time))

    def next_write(self, buffer: Buffer, time: int) -> float:
        return min(_first_after(self.written[buffer], time), self._next_callback(buffer, time))

    def _next_callback(self, buffer: Buffer, time: int) -> float:
        """A CUSTOM function may get or set any variable."""
        return _first_after(self._callbacks, time) if buffer.storage is Storage.STATE else math.inf


def _first_after(times: Sequence[float], time: int) -> float:
    place = bisect.bisect(times, time)
    return times[place] if place < len(times) else math.inf


def without_copies(plan: Plan) -> Plan:
    for find in (_last_uses, _round_trips, _unchanged_variables, _replacements):
        copies = list(_copies(plan.main, 0))
        if copies and (mergers := list(find(copies, _Uses(plan)))):
            homes = {merger.buffer: merger.home for merger in mergers}
            dropped = {time for merger in mergers for time in merger.times}
            plan = plan._replace(main=_Rewriter(homes, dropped).block(plan.main))
    return plan


def without_unread(plan: Plan) -> Plan:
    """Drop the maps whose readers all found a way to do without them, unless they check something."""
    records = list(walk(plan.main))
    readers = Counter([buffer for record in records for buffer in reads(record)])
    readers.update(port.view.buffer for port in plan.outputs)
    dropped = set()
    for time, record in reversed(list(enumerate(records))):
        if isinstance(record, Map) and not readers[record.target.buffer] and _only_stores(record):
            dropped.add(time)
            readers.subtract(reads(record))
    return plan._replace(main=_Rewriter({}, dropped).block(plan.main)) if dropped else plan


def _only_stores(record: Map) -> bool:
    return record.target.buffer.storage is Storage.TEMPORARY and not record.expr.checked and not record.moved_by


def copied_bytes(record: Map) -> View | None:
    """The source of a map that only copies bytes which lie together, and keeps their order."""
    if record.moved_by or record.expr.op != "load":
        return None
    target, source = record.target, record.expr.detail.expand(record.target.shape)
    return source if source.strides == target.strides and target.permute(target.memory_order).is_dense else None


def _copies(records: Sequence[Record], time: int) -> Iterator[_Copy]:
    block = range(time, time + _length(records))
    for record in records:
        if isinstance(record, Map) and (source := copied_bytes(record)):
            start, end = (_Place(view.buffer, view.offset) for view in (source, record.target))
            yield _Copy(start, end, source.footprint, time, block)
        time += 1
        for inner in _blocks(record).values():
            yield from _copies(inner, time)
            time += _length(inner)


def _length(records: Sequence[Record]) -> int:
    return sum(1 for _ in walk(records))


def _blocks(record: Record) -> dict[str, tuple[Record, ...]]:
    if isinstance(record, Branch):
        return {"then": record.then, "otherwise": record.otherwise}
    return {"test": record.test, "body": record.body} if isinstance(record, Loop) else {}


def _is_whole(place: _Place, copy: _Copy) -> bool:
    return place.buffer.storage is Storage.TEMPORARY and place.buffer.size == copy.size


def _starts_target(copy: _Copy, uses: _Uses) -> bool:
    return _is_whole(copy.target, copy) and uses.used[copy.target.buffer][0] == copy.time


def _ends_source(copy: _Copy, uses: _Uses) -> bool:
    times = uses.used[copy.source.buffer]
    return _is_whole(copy.source, copy) and times[0] >= copy.block.start and times[-1] == copy.time


def _last_uses(copies: Sequence[_Copy], uses: _Uses) -> Iterator[_Merger]:
    """A buffer that ends in a copy is made in the copy's target instead."""
    for copy in copies:
        if _ends_source(copy, uses) and _starts_target(copy, uses) and copy.target.buffer.limits is None:
            yield _Merger(copy.source.buffer, copy.target, (copy.time,))


def _replacements(copies: Sequence[_Copy], uses: _Uses) -> Iterator[_Merger]:
    """A loop's next value is made in the place of the last, if that is no longer used by then."""
    for copy in copies:
        old, new = copy.target.buffer, copy.source.buffer
        if not _ends_source(copy, uses) or not _is_whole(copy.target, copy) or _starts_target(copy, uses):
            continue
        if old.limits is None and uses.next_use(old, int(uses.used[new][0]) - 1) == copy.time:
            yield _Merger(new, copy.target, (copy.time,))


def _round_trips(copies: Sequence[_Copy], uses: _Uses) -> Iterator[_Merger]:
    """A copy that is changed and copied back, with no other use of the original while it lives, is the original."""
    by_time: dict[float, _Copy] = {copy.time: copy for copy in copies}
    last_use = {buffer: uses.end_of_life(buffer) for buffer in uses.used}
    for there in reversed(copies):
        original, spare = there.source.buffer, there.target.buffer
        back = by_time.get(uses.next_use(original, there.time))
        if not back or back != there._replace(source=there.target, target=there.source, time=back.time):
            continue
        is_final = uses.written[spare][-1] < back.time and last_use[spare] < uses.next_use(original, back.time)
        if is_final and _starts_target(there, uses) and last_use[spare] < there.block.stop and not original.limits:
            last_use[original] = max(last_use[original], last_use[spare])
            yield _Merger(spare, there.source, (there.time, back.time))


def _unchanged_variables(copies: Sequence[_Copy], uses: _Uses) -> Iterator[_Merger]:
    """A variable is read where it is, if neither it nor its copy changes while the copy lives."""
    for copy in copies:
        variable, spare = copy.source.buffer, copy.target.buffer
        if variable.storage is not Storage.STATE or not _starts_target(copy, uses):
            continue
        change = min(uses.next_write(variable, copy.time), uses.next_write(spare, copy.time), copy.block.stop)
        if uses.end_of_life(spare) < change:
            yield _Merger(spare, copy.source, (copy.time,))


class _Rewriter:
    """Moves buffers to their new homes, and drops the records at some times."""

    def __init__(self, homes: dict[Buffer, _Place], dropped: set[int]) -> None:
        self._homes, self._dropped, self._time = homes, dropped, 0

    def block(self, records: Sequence[Record]) -> tuple[Record, ...]:
        kept: list[Record] = []
        for record in records:
            is_dropped, blocks = self._time in self._dropped, _blocks(record)
            parts = [record] if blocks else list(walk([record]))
            self._time += len(parts)
            if isinstance(record, Branch | Loop):
                changes: dict[str, Any] = {name: self.block(inner) for name, inner in blocks.items()}
                kept.append(record._replace(condition=self._view(record.condition), **changes))
            elif not is_dropped:
                is_moved = any(buffer in self._homes for part in parts for buffer in (*reads(part), *writes(part)))
                kept.append(_with_views(record, self._view) if is_moved else record)
        return tuple(kept)

    def _view(self, view: View) -> View:
        home = self._home(view.buffer)
        return view._replace(buffer=home.buffer, offset=home.offset + view.offset)

    def _home(self, buffer: Buffer) -> _Place:
        """Each buffer on the way there is pointed straight at the end, so that a long chain is followed once."""
        way = []
        while buffer in self._homes:
            way.append(buffer)
            buffer = self._homes[buffer].buffer
        offset = 0
        for passed in reversed(way):
            offset += self._homes[passed].offset
            self._homes[passed] = _Place(buffer, offset)
        return _Place(buffer, offset)


def _with_views(item: Any, change: Callable[[View], View]) -> Any:
    """A record, or a part of one, with every view changed."""
    if isinstance(item, View):
        return change(item)
    if isinstance(item, Expr):
        return item.map_views(change, with_tables=True)
    if not isinstance(item, tuple):
        return item
    return getattr(item, "_make", tuple)(_with_views(part, change) for part in item)
