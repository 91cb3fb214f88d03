"""Finds what an object file needs from outside. Code generation adds calls that the IR does not show."""

import struct
from collections.abc import Iterator

_ELF_SYMBOL_TABLE, _MACH_O_SYMBOL_TABLE = 2, 2  # the types of that section and that load command
_MACH_O_UNDEFINED, _COFF_EXTERNAL = 1, 2
_COFF_SYMBOL_BYTES = 18


def undefined_symbols(code: bytes) -> set[str]:
    """The C names that a 64-bit little-endian ELF, Mach-O or COFF object uses and does not define."""
    read = {b"\x7fELF": _elf, b"\xcf\xfa\xed\xfe": _mach_o}.get(code[:4], _coff)
    return set(read(code)) - {"", "_GLOBAL_OFFSET_TABLE_"}


def _text(code: bytes, start: int) -> str:
    return code[start : code.index(0, start)].decode()


def _elf(code: bytes) -> Iterator[str]:
    first, header_bytes, count = struct.unpack_from("<Q10xHH", code, 0x28)
    sections = [struct.unpack_from("<4xI16xQQI", code, first + k * header_bytes) for k in range(count)]
    for kind, start, size, names_section in sections:
        if kind == _ELF_SYMBOL_TABLE:
            names = sections[names_section][1]
            for name, section in struct.iter_unpack("<I2xH16x", code[start : start + size]):
                if not section:
                    yield _text(code, names + name)


def _mach_o(code: bytes) -> Iterator[str]:
    (commands,), position = struct.unpack_from("<I", code, 16), 32
    for _ in range(commands):
        kind, size = struct.unpack_from("<II", code, position)
        if kind == _MACH_O_SYMBOL_TABLE:
            start, count, names = struct.unpack_from("<III", code, position + 8)
            for name, flags in struct.iter_unpack("<IB11x", code[start : start + 16 * count]):
                if flags == _MACH_O_UNDEFINED:
                    yield _text(code, names + name).removeprefix("_")
        position += size


def _coff(code: bytes) -> Iterator[str]:
    position, count = struct.unpack_from("<II", code, 8)
    names = position + count * _COFF_SYMBOL_BYTES
    while position < names:
        name, section, storage, extra = struct.unpack_from("<8s4xh2xBB", code, position)
        if not section and storage == _COFF_EXTERNAL:
            is_short = any(name[:4])
            yield name.rstrip(b"\0").decode() if is_short else _text(code, names + int.from_bytes(name[4:], "little"))
        position += (1 + extra) * _COFF_SYMBOL_BYTES
