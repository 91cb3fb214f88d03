"""Names that must not repeat."""

from collections.abc import Callable


class UniqueNames:
    """Hands out each name once; a repeat gets a number. Names with the same `key` count as repeats."""

    def __init__(self, key: Callable[[str], str] = str) -> None:
        self._key = key
        self._taken: set[str] = set()
        self._repeats: dict[str, int] = {}

    def __contains__(self, name: str) -> bool:
        return self._key(name) in self._taken

    def claim(self, wanted: str) -> str:
        name = wanted
        while (key := self._key(name)) in self._taken:
            self._repeats[wanted] = self._repeats.get(wanted, 0) + 1
            name = f"{wanted}_{self._repeats[wanted]}"
        self._taken.add(key)
        return name
