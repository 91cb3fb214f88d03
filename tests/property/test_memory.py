"""The placement of buffers in the arena."""

from unittest import mock

from hypothesis import given
from hypothesis import strategies as st
from support.properties import examples

from tosa_jit.graph.plan.views import Buffer
from tosa_jit.graph.schedule import memory
from tosa_jit.graph.schedule.memory import Life


@examples(100)
@given(
    st.lists(st.tuples(st.integers(1, 5000), st.integers(0, 19), st.integers(0, 19)), max_size=300),
    st.booleans(),
    st.sampled_from([3, 256]),
)
def test_buffers_that_are_live_together_never_overlap(uses, looped, crowd):
    lives = {Buffer(size): Life(*sorted(ends)) for size, *ends in uses}
    with mock.patch.object(memory, "_MOST_NEIGHBOURS", crowd):
        arena = memory.place(lives, [Life(5, 14)] * looped)
    for moment in range(20):
        again = looped and 5 <= moment <= 14
        live = [b for b, (first, last) in lives.items() if first <= moment <= last or (again and first < 5 <= last)]
        spans = sorted((arena.offsets[buffer], arena.offsets[buffer] + buffer.size) for buffer in live)
        assert all(
            end <= following for (_, end), (following, _) in zip(spans, [*spans[1:], (arena.size, 0)], strict=False)
        )
