"""The on-disk cache of object code and programs. It is disposable: whatever goes wrong with it costs only time."""

import contextlib
import functools
import hashlib
import os
import tempfile
from pathlib import Path

MAX_BYTES = 256 << 20
_TRIM_ONE_IN = 64  # entries are named by hashes, so a name decides which writes pay for a scan of the folder
_LARGE_BYTES = 1 << 20  # a write of so much always does
_DIGEST_BYTES, NAME_LENGTH = 32, 40


def _user() -> str:
    """Windows has no user numbers, but each user has a home of their own."""
    if hasattr(os, "geteuid"):
        return str(os.geteuid())
    return hashlib.sha256(os.fsencode(Path.home())).hexdigest()[:16]


def folder() -> Path | None:
    """Return the cache folder, unless it cannot be made or someone else could put code into it."""
    try:
        chosen = os.environ.get("TOSA_JIT_CACHE_DIR")
        root = chosen or Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "tosa_jit")
        path = Path(root, f"kernels-{_user()}")
        path.mkdir(0o700, parents=True, exist_ok=True)
        status = path.stat()
    except (OSError, RuntimeError):
        return None
    return path if _is_private(status) else None


@functools.cache
def source_digest(package: str) -> bytes:
    """Of the sources of one of tosa_jit's packages, or with "." of its own modules. What they make is named by it."""
    digest = hashlib.sha256()
    for parent, folders, files in os.walk(Path(__file__).parents[2] / package):
        folders[:] = [] if package == "." else sorted(set(folders) - {"__pycache__"})
        for name in sorted(name for name in files if name.endswith(".py")):
            with open(f"{parent}/{name}", "rb", buffering=0) as file:  # noqa: PTH123 - a Path for each costs as much again
                digest.update(file.read())
    return digest.digest()


def sources_are_unchanged(*packages: str) -> bool:
    """After an upgrade under a running process, an entry could come from other sources than its name says."""
    return all(source_digest(package) == source_digest.__wrapped__(package) for package in set(packages))


def _is_private(status: os.stat_result) -> bool:
    return not hasattr(os, "geteuid") or (status.st_uid == os.geteuid() and not status.st_mode & 0o022)


def _digest(name: str, code: bytes) -> bytes:
    return hashlib.sha256(name.encode() + code).digest()


def read(name: str) -> bytes | None:
    """Return an entry's code if it is there and whole."""
    if (path := folder()) is None:
        return None
    try:
        with (path / f"{name}.o").open("rb") as file:
            entry = file.read() if _is_private(os.fstat(file.fileno())) else b""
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
        if int(name, 16) % _TRIM_ONE_IN == 0 or len(code) > _LARGE_BYTES:
            trim(path, MAX_BYTES)


def trim(path: Path, limit: int) -> None:
    """Delete the entries that were used longest ago until the rest fit in `limit` bytes."""
    entries = [(file.stat(), file) for file in path.glob("*.o")]
    for status, file in sorted(entries, key=lambda entry: -max(entry[0].st_atime, entry[0].st_mtime)):
        limit -= status.st_size
        if limit < 0:
            file.unlink(missing_ok=True)
