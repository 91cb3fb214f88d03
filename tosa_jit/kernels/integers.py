"""Arithmetic on sizes."""


def ceil_div(number: int, divisor: int) -> int:
    return -(-number // divisor)


def round_up(number: int, unit: int) -> int:
    return ceil_div(number, unit) * unit


def even_share(total: int, most: int) -> int:
    """The size of the largest part, when `total` is cut evenly into as few parts of at most `most` as can be."""
    return ceil_div(total, ceil_div(total, most))


def floor_power_of_two(number: int) -> int:
    return 1 << (number.bit_length() - 1)


def ceil_power_of_two(number: int) -> int:
    return 1 << (number - 1).bit_length()


def powers_of_two(most: int) -> list[int]:
    """From 1 up to `most`."""
    return [1 << exponent for exponent in range(most.bit_length())]
