"""Public data that may not be redistributed is read from a folder beside the checkout."""

from pathlib import Path

import pytest

SHARED = Path(__file__).parents[2] / "shared"


def shared(path):
    if not (SHARED / path).exists():
        pytest.skip(f"../shared/{path} is absent: the reference data is not part of this repository")
    return SHARED / path
