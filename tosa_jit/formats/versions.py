"""Which versions of TOSA a file may be stamped with."""

from tosa_jit.errors import FormatError
from tosa_jit.formats.schema import Document
from tosa_jit.ir import Version

SUPPORTED = ((1, 0), (1, 1))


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
