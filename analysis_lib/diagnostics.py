"""Whether the bulk of the tests looks like their nulls. Every FDR method assumes that it does."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from analysis_lib.cells import Tests
from analysis_lib.estimators.working_nulls import working_nulls
from analysis_lib.exact.count_nulls import CountNulls

COARSEST = 0.3  # a null with a likelier outcome than this is too coarse to show a misfit
FEWEST = 30
# A count null assumes a variance, which is often wrong. A rank null assumes very little.
LEAST_CENTRAL_COUNTS, LEAST_CENTRAL_OTHER = 0.38, 0.25
MOST_ON_ONE_SIDE = 0.75


def null_positions(tests: Tests) -> pd.DataFrame:
    """Where the observed outcomes lie in their nulls: from probability `below` to `up_to`.

    Spread evenly over that interval, a null test is uniform however discrete it is.
    """
    if not (tests.cells.nulls.sd > 0).any():
        return pd.DataFrame(columns=["tests", "below", "up_to", "coarseness"], dtype=float)
    working = working_nulls(tests.cells)
    up_to = np.minimum(working.running_total(working.pmf), 1)
    positions = {
        "tests": working.spread,
        "below": np.maximum(up_to - working.pmf, 0),
        "up_to": up_to,
        "coarseness": np.maximum.reduceat(working.pmf, working.first)[working.null],
    }
    return pd.DataFrame(positions)[working.seen]


def count_below(positions: pd.DataFrame, probability: float) -> float:
    """How many tests lie below this quantile of their null, counting a straddling one in part."""
    width = np.maximum(positions.up_to - positions.below, 1e-100)
    return float(positions.tests @ np.clip((probability - positions.below) / width, 0, 1))


@dataclass(frozen=True)
class NullFit:
    """Shares of the tests that are fine enough to judge. Each is 1/2 if all of them are null."""

    judged: int
    central: float
    """The share between its null's quartiles."""
    above: float
    """The share above its null's median."""
    too_wide: bool
    shifted: bool

    @property
    def fits(self) -> bool:
        return not (self.too_wide or self.shifted)


def null_fit(tests: Tests) -> NullFit:
    positions = null_positions(tests)
    positions = positions[positions.coarseness <= COARSEST]
    judged = round(positions.tests.sum())
    if judged < FEWEST:
        return NullFit(judged, np.nan, np.nan, False, False)
    lower, median, upper = (count_below(positions, q) / judged for q in (0.25, 0.5, 0.75))
    central, above = upper - lower, 1 - median
    margin = 1 / np.sqrt(judged)  # two standard errors
    is_count = isinstance(tests.cells.nulls, CountNulls)
    least_central = LEAST_CENTRAL_COUNTS if is_count else LEAST_CENTRAL_OTHER
    shifted = max(above, 1 - above) - margin > MOST_ON_ONE_SIDE
    too_wide = central + margin < least_central and not shifted
    return NullFit(judged, central, above, bool(too_wide), bool(shifted))
