"""The resident memory of a process, as Linux counts it. Other systems give None."""

import re
from pathlib import Path


def resident_bytes() -> int | None:
    return _status_bytes("self", "VmRSS")


def peak_bytes(process: int | str = "self") -> int | None:
    """The most since the program began; `ru_maxrss` would start from the figure of its parent."""
    return _status_bytes(process, "VmHWM")


def _status_bytes(process: int | str, field: str) -> int | None:
    status = Path(f"/proc/{process}/status")
    found = re.search(rf"{field}:\s*(\d+) kB", status.read_text()) if status.exists() else None
    return int(found[1]) * 1024 if found else None
