"""How reports put counts, long lists and numbers."""

import math
from collections.abc import Sequence
from typing import Any


def counted(number: int, noun: str, plural: str = "") -> str:
    """Such as `1 step` or `2 steps`."""
    return f"{number} {noun if number == 1 else plural or f'{noun}s'}"


def some(items: Sequence[str], most: int = 5) -> str:
    """The first few items, and how many more there are."""
    return ", ".join(items[:most]) + (f" and {len(items) - most} more" if len(items) > most else "")


def for_json(value: Any) -> Any:
    """JSON has no infinity or NaN, so those become text."""
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value
