"""JSON and TOML documents whose every fault is reported with its file and place."""

import json
import tomllib
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, NoReturn, TypeVar

from tosa_jit.errors import FormatError, InputError
from tosa_jit.formats.files import read_file, to_text
from tosa_jit.formats.graph_files import naming

T = TypeVar("T")
_KINDS = {dict: "an object", list: "a list", str: "a string", bool: "true or false", int: "an integer"}


class Entry(NamedTuple):
    """A value in a file, and the keys that lead to it."""

    value: Any
    file: Path
    place: str = ""

    def fail(self, problem: str) -> NoReturn:
        raise FormatError(f"{self.file}: {self.place or 'the top level'}: {problem}")

    def _shown(self) -> str:
        return json.dumps(self.value, default=str)[:60]

    def a(self, kind: type[T]) -> T:
        """The value, which must be of this kind."""
        if type(self.value) is not kind:
            self.fail(f"expected {_KINDS[kind]}, found {self._shown()}")
        return self.value

    def real(self) -> float:
        if type(self.value) not in (int, float) or not abs(self.value) <= 1e308:
            self.fail(f"expected a finite number, found {self._shown()}")
        return float(self.value)

    def has(self, key: str) -> bool:
        return key in self.a(dict)

    def at(self, key: str, default: Any = None) -> "Entry":
        """The entry under `key`, which must be there unless it has a default."""
        if default is None and not self.has(key):
            self.fail(f"the key '{key}' is missing")
        return Entry(self.a(dict).get(key, default), self.file, f"{self.place}.{key}" if self.place else key)

    def fields(self) -> dict[str, "Entry"]:
        return {key: self.at(key) for key in self.a(dict)}

    def items(self) -> list["Entry"]:
        return [Entry(item, self.file, f"{self.place}[{index}]") for index, item in enumerate(self.a(list))]

    def allow(self, keys: Collection[str], what: str = "key") -> None:
        for key in self.a(dict):
            if key not in keys:
                self.fail(f"unknown {what} '{key}'; expected {', '.join(keys) or 'none'}")

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Give an InputError this entry's place."""
        try:
            yield
        except InputError as error:
            self.fail(str(error))

    def path(self, root: Path | None = None) -> Path:
        """The file that this entry names, which must lie in or below the document's folder, or else `root`."""
        name = Path(self.a(str))
        file = self.file.parent / name
        is_relative = bool(name.parts) and not name.anchor and "\0" not in self.value
        if not is_relative or (".." in name.parts and not (root and file.resolve().is_relative_to(root.resolve()))):
            self.fail(f"{self.value!r} is not a file inside the folder {root or self.file.parent}")
        return file


def read_document(path: Path) -> Entry:
    return _read(path, json.loads, "JSON")


def read_toml(path: Path) -> Entry:
    return _read(path, tomllib.loads, "TOML")


def _read(path: Path, parse: Callable[[str], Any], language: str) -> Entry:
    with naming(path):
        try:
            return Entry(parse(to_text(read_file(path))), path)
        except (ValueError, RecursionError) as error:
            raise FormatError(f"not {language}: {error}") from None
