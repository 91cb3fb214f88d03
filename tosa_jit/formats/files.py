"""Read files, and write them so that a failure leaves what was there before."""

import errno
import io
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, TypeAlias

from tosa_jit.errors import FormatError, InputError

Chunks: TypeAlias = Iterable[bytes | bytearray | memoryview]
_CREATE = os.O_WRONLY | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0)


@contextmanager
def open_file(path: Path) -> Iterator[BinaryIO]:
    """A file to read and seek in, even if `path` is a pipe."""
    try:
        with path.open("rb") as file:
            yield file if file.seekable() else io.BytesIO(file.read())
    except OSError as error:  # Windows would call a folder "Permission denied"
        reason = os.strerror(errno.EISDIR) if os.path.isdir(path) else error.strerror  # noqa: PTH112 - it never raises
        raise FormatError(f"{path}: cannot be read: {reason}") from None


def read_file(path: Path) -> bytes:
    with open_file(path) as file:
        return file.read()


def to_text(data: bytes) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise FormatError(f"not UTF-8 text: byte {error.start} is {error.object[error.start]:#04x}") from None


def refuse_to_replace(sources: Iterable[Path], targets: Iterable[Path]) -> None:
    """Raise if a file that is about to be written is, under any name, one that the job has read."""
    read = [source for source in sources if source.is_file()]
    for target in filter(Path.exists, targets):
        for source in filter(target.samefile, read):
            raise InputError(f"writing {target} would replace the input {source}; choose another place for it")


def write_files(contents: Mapping[Path, Chunks]) -> None:
    """Write each file beside its target, and rename them only once all are complete."""
    drafts: dict[Path, Path] = {}
    try:
        for path, chunks in contents.items():
            draft = path
            if path.is_file() or not path.exists():  # a device or pipe is written to, not replaced
                target = path.resolve() if path.is_symlink() else path
                draft = target.with_name(f".tosa-jit-{os.urandom(8).hex()}.tmp")
                drafts[draft] = target
            with draft.open("wb") as file:
                if draft != path and path.exists():
                    if not os.access(path, os.W_OK):  # a rename would ignore the file's protection
                        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
                    draft.chmod(path.stat().st_mode)
                file.writelines(chunks)
        for draft, path in drafts.items():
            draft.replace(path)
    except OSError as error:
        raise _unwritable(path, error) from None
    finally:
        for draft in drafts:
            if draft.exists():
                draft.unlink()


def create_files(folder: Path, contents: Mapping[str, bytes]) -> None:
    """Write small files that do not exist yet, in order and in three system calls each. One that fails is removed."""
    for name, data in contents.items():
        path = f"{folder}{os.sep}{name}"
        try:
            handle = os.open(path, _CREATE, 0o666)
            try:
                while data:
                    data = data[os.write(handle, data) :]
            finally:
                os.close(handle)
                if data:
                    Path(path).unlink()
        except OSError as error:
            raise _unwritable(path, error) from None


def _unwritable(path: Path | str, error: OSError) -> FormatError:
    return FormatError(f"{path}: cannot be written: {error.strerror}")
