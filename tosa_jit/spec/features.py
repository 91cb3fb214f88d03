"""Profiles, extensions, versions and levels: the ways in which an implementation may be less than the whole of TOSA."""

from functools import cache
from typing import NamedTuple, TypeAlias

from tosa_jit.ir import Version

V1_0 = Version(1, 0)
V1_1 = Version(1, 1, draft=True)

PROFILES = ("PRO-INT", "PRO-FP")
_INT, _FP = PROFILES[:1], PROFILES[1:]

# Each extension, with the profiles of which it needs one.
EXTENSIONS: dict[str, tuple[str, ...]] = {
    "EXT-INT16": _INT,
    "EXT-INT4": _INT,
    "EXT-BF16": _FP,
    "EXT-FP8E4M3": _FP,
    "EXT-FP8E5M2": _FP,
    "EXT-FFT": _FP,
    "EXT-VARIABLE": PROFILES,
    "EXT-CONTROLFLOW": PROFILES,
    "EXT-DYNAMIC": PROFILES,
    "EXT-DOUBLEROUND": _INT,
    "EXT-INEXACTROUND": _INT,
    "EXT-INT64": PROFILES,  # this and the rest are the draft's
    "EXT-SHAPE": PROFILES,
    "EXT-MX-COMMON": _FP,
    "EXT-MX-FP4E2M1": _FP,
    "EXT-MX-FP6E2M3": _FP,
    "EXT-MX-FP6E3M2": _FP,
    "EXT-MX-FP8E4M3": _FP,
    "EXT-MX-FP8E5M2": _FP,
    "EXT-MX-INT8": _FP,
    "EXT-MXFP-CONV": _FP,
}

# Alternatives, each a set of profiles and extensions that must all be present.
Needs: TypeAlias = tuple[frozenset[str], ...]


@cache
def parse_needs(text: str) -> Needs:
    """Read `"INT|FP"` (either profile) or `"BF16&FP8E4M3"` (both extensions)."""
    return tuple(frozenset(map(feature_name, choice.split("&"))) for choice in text.split("|"))


def describe_needs(needs: Needs) -> str:
    return " or ".join(" and ".join(sorted(choice, key=[*PROFILES, *EXTENSIONS].index)) for choice in needs)


def feature_name(text: str) -> str:
    """The specification's name of a profile or extension, from any of `pro_int`, `int16` or `EXT-INT16`."""
    name = text.upper().replace("_", "-")
    for known in (name, f"PRO-{name}", f"EXT-{name}"):
        if known in PROFILES or known in EXTENSIONS:
            return known
    raise KeyError(text)


class Level(NamedTuple):
    """The limits of a level, under the specification's names."""

    name: str
    MAX_RANK: int
    MAX_KERNEL: int
    MAX_STRIDE: int
    MAX_SCALE: int
    MAX_LOG2_SIZE: int
    MAX_NESTING: int
    MAX_TENSOR_LIST_SIZE: int
    MAX_SHAPE_LEN: int


# Smallest first.
LEVELS = {
    "8k": Level("8k", 6, 8192, 8192, 256, 31, 6, 64, 16),
    "none": Level("none", 32, 2**31 - 1, 2**31 - 1, 2048, 63, 256, 256, 64),
}
