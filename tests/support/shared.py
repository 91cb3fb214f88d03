"""The folder of models and samples beside the checkout. Tests that need it skip when it is missing."""

from pathlib import Path

import pytest

SHARED = Path(__file__).resolve().parents[3] / "shared"
ZOO = sorted(path.parent for path in SHARED.glob("zoo/*/model.tosa"))

needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="needs ../shared")
