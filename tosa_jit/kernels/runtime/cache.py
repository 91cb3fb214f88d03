"""The on-disk cache of object code. It is disposable: whatever goes wrong with it costs only time."""

import contextlib
import hashlib
import os
import tempfile
from pathlib import Path

MAX_BYTES = 256 << 20
_TRIM_ONE_IN = 64  # entries are named by hashes, so a name decides which writes pay for a scan of the folder
_DIGEST_BYTES = 32


def folder() -> Path | None:
    """Return the cache folder, unless it cannot be made or someone else could put code into it."""
    try:
        chosen = os.environ.get("TOSA_JIT_CACHE_DIR")
        root = chosen or Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "tosa_jit")
        user = os.geteuid() if hasattr(os, "geteuid") else None
        path = Path(root, f"kernels-{user or 0}")
        path.mkdir(0o700, parents=True, exist_ok=True)
        status = path.stat()
    except (OSError, RuntimeError):
        return None
    return path if user is None or (status.st_uid == user and not status.st_mode & 0o022) else None


def _digest(name: str, code: bytes) -> bytes:
    return hashlib.sha256(name.encode() + code).digest()


def read(name: str) -> bytes | None:
    """Return an entry's code if it is there and whole."""
    try:
        entry = (path / f"{name}.o").read_bytes() if (path := folder()) else b""
    except OSError:
        return None
    code = entry[_DIGEST_BYTES:]
    return code if entry[:_DIGEST_BYTES] == _digest(name, code) else None


def write(name: str, code: bytes) -> None:
    """Store an entry, whose name is hexadecimal, atomically."""
    if (path := folder()) is None:
        return
    with contextlib.suppress(OSError):
        handle, partial = tempfile.mkstemp(".o", dir=path)
        try:
            with os.fdopen(handle, "wb") as file:
                file.write(_digest(name, code) + code)
            Path(partial).replace(path / f"{name}.o")
        finally:
            Path(partial).unlink(missing_ok=True)
        if int(name, 16) % _TRIM_ONE_IN == 0:
            trim(path, MAX_BYTES)


def trim(path: Path, limit: int) -> None:
    """Delete the entries that were used longest ago until the rest fit in `limit` bytes."""
    entries = [(file.stat(), file) for file in path.glob("*.o")]
    for status, file in sorted(entries, key=lambda entry: -max(entry[0].st_atime, entry[0].st_mtime)):
        limit -= status.st_size
        if limit < 0:
            file.unlink(missing_ok=True)
