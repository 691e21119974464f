"""Settings for the unit tests, the doctests and the notebooks alike."""

import os

import pytest
from hypothesis import settings

from analysis_lib import datasets
from analysis_lib.notebook import catalogue

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # for the notebooks' kernels, two at a time
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    if datasets.find_table() is None:
        for item in items:
            if item.path.stem == catalogue.NEEDS_EXPRESSION_TABLE:
                item.add_marker(pytest.mark.skip(reason=datasets.HOW_TO_GET))
