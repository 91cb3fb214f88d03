"""`python -m perf COMMAND`."""

import argparse
import sys
from importlib import import_module

from tosa_jit import TosaError

COMMANDS = ["models", "hub", "networks", "operators", "cliffs", "tokens", "startup", "compare", "chart"]


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m perf", description="Time tosa_jit. See perf/README.md.")
    commands = parser.add_subparsers(required=True)
    for name in COMMANDS:
        module = import_module(f"perf.{name}")
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.add_arguments(command)
        command.set_defaults(main=module.main)
    args = parser.parse_args()
    try:
        return int(args.main(args))
    except (OSError, TosaError) as error:
        raise SystemExit(str(error)) from None


if __name__ == "__main__":
    sys.exit(main())
