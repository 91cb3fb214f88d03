"""Print the faults that a suite misses, and the share that it catches."""

import argparse
import random
from collections import defaultdict
from pathlib import Path

from support.faults import CATALOGUE, PLANTINGS, caught_by
from tosa_jit.conformance.suite.runner import find_tests

parser = argparse.ArgumentParser(prog="python -m support.faults", description=__doc__)
parser.add_argument("suite", type=Path, help="a folder of tests, Arm's or tosa_jit's")
parser.add_argument("--sample", type=int, metavar="N", help="only N of its tests, chosen at random")
parser.add_argument("--seed", type=int, default=0, help="of that choice")
args = parser.parse_args()

tests = list(find_tests([args.suite]))
if args.sample:
    tests = random.Random(args.seed).sample(tests, args.sample)
count = len(tests)
caught = caught_by((tests.pop() for _ in range(count)), PLANTINGS)  # a test keeps its results while it lives
missed = defaultdict(list)
for planting in PLANTINGS:
    if planting not in caught:
        missed[planting.fault].append(f"{planting.op} {planting.row}")
for name, places in missed.items():
    print(f"{name}: {', '.join(places)}")
print(f"{count} tests; of {len(CATALOGUE)} faults, they catch")
print(f"  {len({planting.fault for planting in caught})} in some operator and type row")
print(f"  {len(CATALOGUE) - len(missed)} in every one that can have it")
print(f"  {len(caught)} of {len(PLANTINGS)} when each row counts alone")
