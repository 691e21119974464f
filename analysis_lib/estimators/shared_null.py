"""One support and one null pmf for all the tests, as the Dirac and Aitken kernels need."""

from typing import NamedTuple

import numpy as np

from analysis_lib import limits
from analysis_lib.arrays import Floats, Ints, batches
from analysis_lib.cells import Cells
from analysis_lib.estimators import pi0

TOO_WIDE = "outcomes for one shared support (method='tilted' needs none)"


class SharedNull(NamedTuple):
    support: Floats
    f0: Floats
    counts: Ints
    position: Ints  # of each cell on the support


def share(cells: Cells) -> SharedNull:
    """Average the tests' nulls, which must differ by no more than their ties or their mean."""
    nulls, weight = cells.nulls, cells.tests_per_null / cells.m
    if not nulls.one_support:
        raise ValueError(
            "The Dirac and Aitken kernels need one support for all tests, and these tests have "
            "different supports. Use method='tilted', which gives each test its own null."
        )
    if np.isinf(nulls.size).any():
        raise ValueError(
            "The Dirac and Aitken kernels need exact nulls that can be written out, and these "
            "have too many outcomes for that. Use method='tilted'."
        )
    limits.refuse_beyond(limits.MAX_SHARED_SUPPORT, nulls.size.max(), TOO_WIDE)
    support = np.unique(cells.outcome)
    f0 = np.zeros(len(support))
    for batch in batches(np.arange(len(weight)), nulls.size):
        null, outcome, pmf = nulls.tabulate(batch, omit=0).entries()
        support, at = np.unique(np.append(support, outcome), return_inverse=True)
        limits.refuse_beyond(limits.MAX_SHARED_SUPPORT, len(support), TOO_WIDE)
        f0 = np.bincount(at, np.append(f0, pmf * weight[batch[null]])).astype(float)
    position = np.searchsorted(support, cells.outcome)
    counts = np.bincount(position, cells.count, len(support)).astype(np.intp)
    return SharedNull(support, f0, counts, position)


def estimate_pi0(shared: SharedNull) -> float:
    """From the centre of the null, whatever the alternative: f1 takes up both tails."""
    lower = np.cumsum(shared.f0)
    weight = pi0.central_weight(lower - shared.f0, lower)
    return pi0.from_weights(float(weight @ shared.counts), int(shared.counts.sum()))
