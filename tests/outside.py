"""Files that the project does not ship. Tests that need one skip without it."""

import os
from pathlib import Path

import pytest


def data_file(name):
    """`name` is relative to the folder DISCRETE_FDR_DATA."""
    folder = os.environ.get("DISCRETE_FDR_DATA")
    if not folder or not Path(folder, name).exists():
        pytest.skip(f"needs {name} in the folder DISCRETE_FDR_DATA")
    return Path(folder, name)
