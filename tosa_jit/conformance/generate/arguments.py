"""The generator's arguments, as the command line and a config file's `generator_args` both spell them."""

import argparse
import re
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from tosa_jit.errors import InputError

_MAX_SIZE = 2**31 - 1


def _integers(text: str, least: int, count: int | None = None) -> tuple[int, ...]:
    try:
        numbers = tuple(int(item) for item in text.split(",")) if text else ()
    except ValueError:
        numbers = (least - 1,)
    if count not in (None, len(numbers)) or not all(least <= number <= _MAX_SIZE for number in numbers):
        kind = "an integer" if count == 1 else f"{count or 'a list of'} integers with commas between,"
        raise argparse.ArgumentTypeError(f"expected {kind} from {least} to {_MAX_SIZE}, found '{text}'")
    return numbers


def at_least(least: int) -> Callable[[str], int]:
    return lambda text: _integers(text, least, 1)[0]


def _shape(text: str) -> tuple[int, ...]:
    return _integers(text, 1)


def size_range(text: str) -> tuple[int, int]:
    low, high = _integers(text, 1, 2)
    if low > high:
        raise argparse.ArgumentTypeError(f"the range '{text}' is empty")
    return low, high


def _float_range(text: str) -> tuple[str, str]:
    try:
        low, high = (end.strip() for end in text.split(","))
        if float(low.replace("max", "inf")) < float(high.replace("max", "inf")):
            return low, high
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"expected LOW,HIGH with LOW below HIGH, such as -2,2 or -max,max; found '{text}'")


def _dtype(text: str) -> Any:
    from tosa_jit.datagen.values import element_type

    try:
        return element_type(text.upper() if text.startswith(("int", "bool")) else text)
    except InputError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except (re.error, RecursionError, OverflowError) as error:
        raise argparse.ArgumentTypeError(f"'{text}' is no regular expression: {error}") from None


def add_generator_arguments(parser: argparse.ArgumentParser) -> None:
    """Every default is None, so that the command line can override a config file flag by flag."""
    # Let "-max,max" be a value. argparse would take it for a flag, as it does all but plain negative numbers.
    parser._negative_number_matcher = re.compile(r"^-(max|\d|\.\d)")
    add = parser.add_argument_group("generator arguments").add_argument
    add("--target-dtype", action="append", type=_dtype, metavar="TYPE", help="a type of the first operand; repeatable")
    add("--target-rank", action="append", type=at_least(0), metavar="N", help="its rank; repeatable")
    add("--target-shape", action="append", type=_shape, metavar="A,B", help="its shape; repeatable")
    add("--fp-values-range", type=_float_range, metavar="LOW,HIGH", help="the range of float data, such as -max,max")
    add("--tensor-dim-range", type=size_range, metavar="LOW,HIGH", help="the range of sizes that are left to choose")
    add("--num-rand-permutations", type=at_least(1), metavar="N", help="sets of arguments for each shape and type")
    add("--allow-pooling-and-conv-oversizes", action="store_true", default=None, help="also large kernels and strides")
    add("--draft", action="store_true", default=None, help="also the operators and types of the TOSA 1.1 draft")
    add("--filter", type=pattern, metavar="REGEX", help="only operators whose lower-case name begins with a match")
    add("--max-conv-dilation", type=at_least(1), metavar="N", help="default: 3")
    add("--num-const-inputs-concat", type=at_least(0), metavar="N", help="how many of CONCAT's inputs are constants")
    add("--max-batch-size", type=at_least(1), metavar="N", help="for shapes that are left to choose; default: 3")
    add("--max-resize-output-dim", type=at_least(1), metavar="N", help="RESIZE's greatest output height and width")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(message)


def parse_generator_arguments(words: Sequence[str], overrides: argparse.Namespace | None = None) -> argparse.Namespace:
    parser = _Parser(add_help=False, allow_abbrev=False)
    add_generator_arguments(parser)
    parsed = parser.parse_args(words)
    for name in vars(parsed):
        if (value := getattr(overrides, name, None)) is not None:
            setattr(parsed, name, value)
    return parsed
