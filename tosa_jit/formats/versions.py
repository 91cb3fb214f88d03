"""Which versions of TOSA a file may be stamped with."""

from tosa_jit.errors import FormatError
from tosa_jit.formats.schema import MXFP_FEATURE, UNSIGNED_CAST_FEATURE, Document
from tosa_jit.ir import Version

SUPPORTED = ((1, 0), (1, 1))
SCHEMA_RELEASE = 2026, 11  # of tosa-tools, whose reading of the draft we follow
READABLE = f"TOSA 1.0 and the 1.1 draft of tosa-tools {SCHEMA_RELEASE[0]}.{SCHEMA_RELEASE[1]} are read"
_KNOWN_FEATURES = 1 | MXFP_FEATURE | UNSIGNED_CAST_FEATURE  # the schema gives bit 0 no meaning


def check_version(stamp: Document | None) -> Version:
    """The version in a document's `version` table, if it is supported."""
    if stamp is None:
        raise FormatError("the file states no TOSA version")
    # Early schemas had other defaults, so a field left out of an old file reads as -1.
    major, minor, patch = (max(stamp[part], 0) for part in ("_major", "_minor", "_patch"))
    if (major, minor) not in SUPPORTED:
        advice = "; export the model again with a TOSA 1.0 converter" if major < 1 else ""
        raise FormatError(f"the file is TOSA {major}.{minor}.{patch}, but only 1.0 and the 1.1 draft are read{advice}")
    return Version(major, minor, patch, stamp["_draft"])


def check_compatibility(stamp: Document | None) -> None:
    """Refuse a file whose `compatibility` table says that a reader of our schema would misread it."""
    reader = stamp and stamp["min_reader_version"]
    if reader and (reader["_major"], reader["_minor"]) > SCHEMA_RELEASE:
        raise FormatError(f"the file needs the schema of tosa-tools {reader['_major']}.{reader['_minor']}; {READABLE}")
    if stamp and (unknown := stamp["features"] & ~_KNOWN_FEATURES):
        raise FormatError(f"the file needs feature {unknown.bit_length() - 1} of a newer schema; {READABLE}")
