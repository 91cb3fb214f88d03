"""The process of one contender. It answers pickled requests: a job to prepare, or seconds for which to time it."""

import os
import pickle
import statistics
import sys
from collections.abc import Callable
from time import perf_counter
from typing import Any

from perf.engines import LOADERS, OURS, Contender, Job

_BATCH_SECONDS = 1e-4  # quicker calls are timed in batches, so that reading the clock does not count


def median_seconds(call: Callable[[], Any], seconds: float) -> float:
    """The median time of a call, over about so long. The first only warms up, unless it takes all the time."""
    start = perf_counter()
    call()
    if (first := perf_counter() - start) > seconds:
        return first
    times, batch, end = [first], 1, perf_counter() + seconds
    while (start := perf_counter()) < end or len(times) == 1:
        for _ in range(batch):
            call()
        times.append((perf_counter() - start) / batch)
        batch = max(1, int(_BATCH_SECONDS / times[-1]))
    return statistics.median(times[1:])


def main() -> None:
    who = Contender(sys.argv[1], int(sys.argv[2]), sys.argv[3])
    if who.engine == OURS and who.variant:
        sys.path.insert(0, who.variant)
    requests, replies = os.fdopen(0, "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # engines print
    while requests.peek(1):
        request = pickle.load(requests)
        try:
            if isinstance(request, Job):
                runner = LOADERS[who.engine](request, who)
                reply: Any = runner.outputs(runner.call())
            else:
                reply = median_seconds(runner.call, request)
        except Exception as error:
            reply = RuntimeError(f"{type(error).__name__}: {' '.join(str(error).split())[:160]}")
        pickle.dump(reply, replies)
        replies.flush()


if __name__ == "__main__":
    main()
