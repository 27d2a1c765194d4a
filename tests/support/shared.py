"""Public data and reference values, which live beside the checkout and not in it."""

from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SHARED = ROOT.parent / "shared"


def shared(name):
    """The path of a shared file. Call it inside a test, which it skips if the file is absent."""
    path = SHARED / name
    if not path.exists():
        pytest.skip(f"needs ../shared/{name} beside the checkout")
    return path
