"""`tosa-jit-reference-model`: the flags, files and exit statuses of Arm's `tosa_reference_model`."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from tosa_jit.cli import guarded, print_version
from tosa_jit.errors import InputError, UnpredictableError

_UNPREDICTABLE, _ERROR = 1, 2
_LISTS = {
    "ifm_name": "input tensors",
    "ifm_file": "their .npy files",
    "ofm_name": "output or intermediate tensors",
    "ofm_file": "their .npy files",
    "variable_name": "variables",
    "variable_file": "their .npy files, which are updated in place",
}
_SWITCHES = {
    "eval": (1, "evaluate the graph"),
    "validate_only": (0, "check the graph, and read no inputs"),
    "output_tensors": (1, "write the outputs"),
    "dump_intermediates": (0, "print the result of every operator to the log"),
    "precise_mode": (0, "compute floats in fp64, and write the bounds files that the test needs"),
    "initialize_variable_tensor_from_numpy": (0, "read the variables from their files"),
}
_REFUSED = {
    "custom_op_lib_path": "give CUSTOM operators as Python functions, with tosa_jit.compile(custom=...)",
    "input_tensor_file": "use --ifm_name and --ifm_file",
}
_SHORT = {"precise_mode": ["-p"], "input_tensor_file": ["-i"]}


def _parser() -> argparse.ArgumentParser:
    about = "Run a TOSA graph as Arm's tosa_reference_model does. Exit status: 0 valid, 1 unpredictable, 2 error."
    parser = argparse.ArgumentParser("tosa-jit-reference-model", description=about, allow_abbrev=False)
    add = parser.add_argument
    add("--test_desc", type=Path, metavar="FILE", help="a test's desc.json; the other flags override it")
    add("--tosa_file", metavar="FILE", help="the graph: .tosa, .json or .mlir")
    add("--flatbuffer_dir", type=Path, metavar="DIR", help="of graph, inputs and variables (default: of --test_desc)")
    add("--output_dir", type=Path, metavar="DIR", help="of the outputs (default: of --test_desc)")
    for name, meaning in _LISTS.items():
        add(f"--{name}", type=lambda text: text.split(",") if text else [], metavar="A,B", help=meaning)
    for name, (default, meaning) in _SWITCHES.items():
        add(*_SHORT.get(name, ()), f"--{name}", type=int, default=default, metavar="0|1", help=f"{meaning} ({default})")
    add("--tosa_level", choices=("NONE", "EIGHTK"), default="NONE", help="the level to check")
    add("--fp_format", default="0.5", metavar="W.P", help="printf's width and precision for dumped floats")
    add("-l", "--loglevel", choices=("NONE", "INFO", "IFACE", "LOW", "MED", "HIGH"), default="NONE")
    add("-d", "--debugmask", metavar="MASK", help="with a --loglevel, log the operators")
    add("-o", "--logfile", type=Path, metavar="FILE", help="default: stderr")
    add("--operator_fbs", metavar="FILE", help="not needed: the schema is built in")
    add("--terminate_early", nargs="?", metavar="BOOL", help="not needed: a failed REQUIRE always ends the run")
    add("-v", "--version", action="store_true", help="print the version")
    for name, advice in _REFUSED.items():
        add(*_SHORT.get(name, ()), f"--{name}", metavar="PATH", help=f"refused: {advice}")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    return guarded(_run, argv, lambda error: _UNPREDICTABLE if isinstance(error, UnpredictableError) else _ERROR)


def _run(argv: list[str]) -> int:
    args = _parser().parse_args(argv)
    for name, advice in _REFUSED.items():
        if getattr(args, name) is not None:
            raise InputError(f"--{name} is not supported; {advice}")
    if args.version:
        return print_version()
    from tosa_jit.cli.reference_files import run_files

    run_files(args)
    return 0
