"""Arm's generator and test runner, from `tosa-tools`. Each is called as a command."""

import json
import os
import subprocess
import sysconfig
from collections.abc import Sequence
from importlib.metadata import distribution
from pathlib import Path
from xml.etree import ElementTree

TOSA_VERSION = "1.0.2"
TOOLS_VERSION = "2026.11.0"  # another release makes other tests
_ROOT = Path(__file__).resolve().parents[1]
_PLUG_IN = "cts.system_under_test"
_SHOWN_CHARACTERS = 2000  # of the output of a tool that fails


class ToolError(Exception):
    """One of Arm's commands ended early."""


def operators() -> list[str]:
    """Those that have tests. The generator's table gives a version only for operators that came after 1.0."""
    table = distribution("tosa-tools").locate_file("tosa_tools/conformance/cts-config_v1.0.json").read_text()
    entries = json.loads(table)
    return sorted(name for name, entry in entries.items() if "generation" in entry and "from_version" not in entry)


def generate(operator: str, scratch: Path, jobs: int) -> list[Path]:
    """Write the operator's official tests, for every profile and extension, and give their folders."""
    selection = ["--tosa-version", TOSA_VERSION, "--operators", operator, "--extension", "all"]
    folders = ["--build-directory", scratch / "build", "--output-directory", scratch / "suite"]
    _call("tosa_verif_conformance_generator", *selection, *folders, "--output-type", "binary", "--jobs", jobs)
    tests = sorted(file.parent for file in (scratch / "suite").rglob("desc.json"))
    if not tests:
        raise ToolError("the generator made no tests")
    return tests


def judge(tests: Sequence[Path], scratch: Path, jobs: int) -> dict[str, str]:
    """The reason for each test that does not pass, by its name.

    The runner gets precise results from the reference model, runs tosa_jit, and asks `tosa_verify` for a verdict.
    """
    listing, report = scratch / "tests.txt", scratch / "report.xml"
    listing.write_text("\n".join(map(str, tests)))
    files = ["--test-list", listing, "--xunit-file", report]
    _call("tosa_verif_run_tests", "--sut-module", _PLUG_IN, *files, "--jobs", jobs)
    failures = {test.name: "the runner gave no verdict" for test in tests}
    for case in ElementTree.parse(report).iterfind(f"testsuite[@name='{_PLUG_IN}']/testcase"):
        name = Path(case.attrib["name"]).name
        if len(case):  # it has a child that says `failure` or `skipped`
            failures[name] = " ".join((case[0].text or case[0].tag).split())
        else:
            del failures[name]
    return failures


def _call(tool: str, *arguments: object) -> None:
    """The PATH holds only this environment's commands: on a fatal error the reference model would start gdb."""
    scripts = sysconfig.get_path("scripts")
    modules = os.pathsep.join(filter(None, [str(_ROOT), os.environ.get("PYTHONPATH")]))
    environment = os.environ | {"PATH": scripts, "PYTHONPATH": modules}
    command = list(map(str, [Path(scripts, tool), *arguments]))
    done = subprocess.run(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace")
    if done.returncode:
        raise ToolError(f"{tool} ended with status {done.returncode}:\n{done.stdout[-_SHOWN_CHARACTERS:]}")
