"""Compares the bits of another CPU with this machine's: `compare.py COMMAND...`, where COMMAND starts its Python.

The other Python runs the cases twice: first it compiles them, and then a second process takes them from the cache.
"""

import os
import pickle
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path[:0] = [str(ROOT), str(ROOT / "tests")]

from support import samples  # noqa: E402

import tosa_jit  # noqa: E402
from tosa_jit.kernels import targets  # noqa: E402


def compare(command):
    folders = [ROOT.parent / "shared" / "zoo" / name for name in samples.SMALL_MODELS]
    cases = [(folder.name, samples.model(folder)) for folder in folders if folder.is_dir()]
    cases += [*samples.corners(), *samples.operators(), *samples.graphs(10)]
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "cases.pickle")
        file.write_bytes(pickle.dumps([(name, case, samples.outcome(case)) for name, case in cases]))
        environment = os.environ | {"TOSA_JIT_CACHE_DIR": folder}
        runs = ([*command, __file__, phase, file] for phase in ("--compiling", "--cached"))
        return any(subprocess.run(run, env=environment).returncode for run in runs)


def replay(phase, file):
    cases = pickle.loads(Path(file).read_bytes())
    faults = [f"{name} differs" for name, case, expected in cases if samples.outcome(case, threads=2) != expected]
    first = cases[0][1]
    if not any(step.seconds for step in tosa_jit.compile(first.graph).profile(first.inputs, 0)):
        faults.append("the clock stands still")
    if phase == "--cached" and "numba" in sys.modules:
        faults.append("Numba was imported")
    print(f"{targets.current().name}, {phase[2:]}: {len(cases)} cases, {len(faults)} faults", *faults, sep="\n  ")
    return bool(faults)


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    sys.exit(replay(*sys.argv[1:]) if sys.argv[1] in ("--compiling", "--cached") else compare(sys.argv[1:]))
