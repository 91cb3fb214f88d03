"""`tosa-jit export`."""

import argparse
from pathlib import Path

from tosa_jit.cli import SUCCESS, printable
from tosa_jit.cli.arguments import add_model
from tosa_jit.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model(parser)
    parser.add_argument("-o", "--output-dir", metavar="DIR", type=Path, required=True, help="where the files go")
    parser.add_argument("--name", default="net", help="the C identifier that starts every name; default: net")
    cpus = "native (the default), x86-64, x86-64-v3, aarch64, aarch64-i8mm, or armv8-a for Arm without the dot product"
    parser.add_argument("--cpu", default="native", help=cpus)
    shape = "the shape of a dynamic input, or the elements of an input that decides shapes"
    parser.add_argument("--shape", metavar="INPUT=N,N,...", type=_shape, action="append", default=[], help=shape)


def _shape(argument: str) -> tuple[str, list[int]]:
    name, equals, sizes = argument.rpartition("=")
    try:
        if equals:
            return name, [int(size) for size in sizes.replace("x", ",").split(",")] if sizes else []
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"expected a name and whole numbers, such as image=1,224,224,3, not {argument!r}")


def main(args: argparse.Namespace) -> int:
    from tosa_jit.export import export

    shapes = dict(args.shape)
    for name, sizes in args.shape:
        if sizes != shapes[name]:
            raise InputError(f"--shape gives '{name}' both {sizes} and {shapes[name]}")
    for path in export(args.model, args.output_dir, name=args.name, cpu=args.cpu, shapes=shapes, entry=args.entry):
        print(printable(f"{path}: {path.stat().st_size:,} bytes"))
    return SUCCESS
