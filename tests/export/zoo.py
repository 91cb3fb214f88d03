"""Exports models, and compares each program's bits with those of `execute`: `zoo.py CHECK FOLDER...`.

A folder holds `model.tosa` and `input_*.npy`. The checks are `speed`, which also times the program against
`Model.run` on one thread, `valgrind`, and `aarch64` or `aarch64-i8mm` under QEMU.
"""

import os
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from support import samples
from support.exported import assert_example_agrees, call, example_files

import tosa_jit

CHECKS = {
    "speed": {},
    "valgrind": {"cpu": "x86-64-v3", "launcher": ["valgrind", "--error-exitcode=9", "--leak-check=full"]},
    "aarch64-i8mm": {
        "cpu": "aarch64-i8mm",
        "compiler": ["aarch64-linux-gnu-gcc", "-static"],
        "launcher": ["qemu-aarch64"],
    },
    "aarch64": {"cpu": "aarch64", "compiler": ["aarch64-linux-gnu-gcc", "-static"], "launcher": ["qemu-aarch64"]},
}
ROUNDS, SECONDS = 8, 0.05

TIMER = r"""
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include "net.h"
static double now(void) { struct timespec t; clock_gettime(CLOCK_MONOTONIC, &t); return t.tv_sec + 1e-9 * t.tv_nsec; }
int main(int argc, char **argv) {
    void *in[NET_INPUTS], *out[NET_OUTPUTS], *arena = aligned_alloc(64, NET_ARENA_BYTES);
    for (int k = 0; k < NET_INPUTS; k++)
        if (!fread(in[k] = malloc(net_input_bytes[k]), net_input_bytes[k], 1, fopen(argv[2 + k], "rb"))) return 1;
    for (int k = 0; k < NET_OUTPUTS; k++) out[k] = malloc(net_output_bytes[k]);
    if (net_init(arena) || net_run(arena, (const void **)in, out)) return 1;
    double best = 1e9;
    for (double end = now() + atof(argv[1]), began; (began = now()) < end;) {
        net_run(arena, (const void **)in, out);
        double taken = now() - began;
        if (taken < best) best = taken;
    }
    printf("%.9f", best);
}
"""


@contextmanager
def undisturbed():
    """Stay on one core, and take it from all ordinary processes if that is allowed. Children inherit both."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(cores)])
    with suppress(PermissionError):
        os.sched_setscheduler(0, os.SCHED_RR, os.sched_param(1))
    try:
        yield
    finally:
        os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))
        os.sched_setaffinity(0, cores)


def best_run(model, inputs):
    best, end = float("inf"), time.perf_counter() + SECONDS
    while (began := time.perf_counter()) < end:
        model.run(inputs)
        best = min(best, time.perf_counter() - began)
    return best


def compare_speed(case, folder):
    (folder / "timer.c").write_text(TIMER)
    call("cc", "-O2", folder / "timer.c", *folder.glob("*.o"), "-lm", "-o", folder / "timer")
    model, files = tosa_jit.compile(case.graph, threads=1), example_files(folder, case.inputs, 0)
    with undisturbed():
        rounds = [(best_run(model, case.inputs), float(call(folder / "timer", SECONDS, *files))) for _ in range(ROUNDS)]
    in_python, exported = map(min, zip(*rounds, strict=True))
    return (
        f"; Python {1e3 * in_python:.4f} ms, exported {1e3 * exported:.4f} ms, {in_python / exported:.0%} of the speed"
    )


if __name__ == "__main__":
    if len(sys.argv) < 3 or sys.argv[1] not in CHECKS:
        sys.exit(__doc__)
    for source in map(Path, sys.argv[2:]):
        with tempfile.TemporaryDirectory() as scratch:
            case = samples.model(source)
            assert_example_agrees(case, Path(scratch), **CHECKS[sys.argv[1]])
            timing = compare_speed(case, Path(scratch)) if sys.argv[1] == "speed" else ""
        print(f"{source.name}: the same bits{timing}", flush=True)
