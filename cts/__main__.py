"""Make Arm's conformance suite with Arm's generator, run tosa_jit on it, and have Arm's verifier judge the results."""

import argparse
import hashlib
import json
import os
import shutil
import sys
from importlib.metadata import distributions, version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from cts import arm
from tosa_jit import TosaError
from tosa_jit.formats.files import write_files
from tosa_jit.kernels import targets
from tosa_jit.kernels.runtime.cache import source_digest

_BATCH = 100  # tests that are judged and then deleted; the results of one operator can fill 20 GB
_INTERRUPTED = 130  # the shell's exit status for Ctrl-C


class Verdicts(NamedTuple):
    """`failures` gives the reason for each test that did not pass, by the test's name."""

    passed: int
    failures: dict[str, str]


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m cts", description=__doc__, epilog="See cts/README.md.")
    add = parser.add_argument
    add("operators", nargs="*", type=str.lower, metavar="OPERATOR", help="such as add or conv2d (default: all)")
    add("--folder", type=Path, default=Path("build/cts"), metavar="DIR", help="for the results (default: %(default)s)")
    add("-j", "--jobs", type=int, default=os.cpu_count(), metavar="N", help="tests at once (default: %(default)s)")
    args = parser.parse_args()
    if args.jobs < 1:
        parser.error(f"--jobs must be at least 1, but is {args.jobs}")
    if arm.TOOLS_VERSION not in [found.version for found in distributions(name="tosa-tools")]:
        parser.error(f'the suite needs Linux and tosa-tools {arm.TOOLS_VERSION}: pip install -e ".[cts]"')
    known = arm.operators()
    if unknown := [name for name in args.operators if name not in known]:
        parser.error(f"the suite has no tests of {', '.join(unknown)}. Its operators are {', '.join(known)}")
    args.operators = list(dict.fromkeys(args.operators)) or known
    return args


def _fingerprint() -> str:
    """Stands for what is being judged: the source of tosa_jit, the libraries under it and the instruction set."""
    facts = [source_digest(""), targets.current().name, *map(version, ("numba", "llvmlite", "numpy"))]
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]


def _test(operator: str, folder: Path, jobs: int) -> Verdicts:
    """Make the operator's tests and run them. Those that fail are kept."""
    failures: dict[str, str] = {}
    with TemporaryDirectory(dir=folder) as scratch:
        tests = arm.generate(operator, Path(scratch), jobs)
        for start in range(0, len(tests), _BATCH):
            batch = tests[start : start + _BATCH]
            failures |= arm.judge(batch, Path(scratch), jobs)
            for test in batch:
                if test.name in failures:
                    shutil.copytree(test, folder / "failed" / test.name, dirs_exist_ok=True)
                shutil.rmtree(test)
    return Verdicts(len(tests) - len(failures), failures)


def _verdicts(operator: str, folder: Path, jobs: int) -> Verdicts:
    """An operator whose tests have all passed is on record, and is not tested again."""
    record = folder / f"{operator}.json"
    if record.exists():
        return Verdicts(**json.loads(record.read_bytes()))
    verdicts = _test(operator, folder, jobs)
    if not verdicts.failures:
        write_files({record: [json.dumps(verdicts._asdict()).encode()]})
    return verdicts


def main() -> int:
    args = _parse_arguments()
    folder = args.folder.resolve() / _fingerprint()
    folder.mkdir(parents=True, exist_ok=True)
    print(f"Testing against TOSA {arm.TOSA_VERSION}. The results, and any tests that fail, are kept in {folder}")
    passed, failed, unfinished = 0, 0, []
    for count, operator in enumerate(args.operators, 1):
        print(f"[{count}/{len(args.operators)}] {operator}: ", end="", flush=True)
        try:
            verdicts = _verdicts(operator, folder, args.jobs)
        except arm.ToolError as error:
            print(error)
            unfinished.append(operator)
            continue
        print(f"{verdicts.passed} passed, {len(verdicts.failures)} failed")
        for name, reason in verdicts.failures.items():
            print(f"  {name}: {reason}")
        passed, failed = passed + verdicts.passed, failed + len(verdicts.failures)
    missing = f"; no verdicts for {', '.join(unfinished)}" if unfinished else ""
    print(f"{passed:,} of {passed + failed:,} tests passed{missing}")
    return int(bool(failed or unfinished))


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (OSError, TosaError) as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        print("\nStopped. The same command goes on from this operator.", file=sys.stderr)
        sys.exit(_INTERRUPTED)
