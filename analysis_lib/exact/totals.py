"""P-values from nulls that are written out, outcome by outcome."""

import numpy as np

from analysis_lib.arrays import Floats, Ints
from analysis_lib.compiled import kernel
from analysis_lib.nulls import EQUALLY_PROBABLE, Alternative


def log_pvalues(
    null: Ints, outcome: Floats, log_pmf: Floats, typicality: Floats, alternative: Alternative
) -> Floats:
    """For each entry, the log total probability of those of its null that are as extreme.

    `null` numbers the nulls from 0. Two-sided, the lower the `typicality`, the more extreme.
    """
    if alternative == "two-sided":
        key, tolerance = typicality, EQUALLY_PROBABLE
    else:
        key, tolerance = outcome if alternative == "less" else -outcome, 0.0
    totals = np.full(null.max(initial=0) + 1, -np.inf)
    return _running_totals(np.argsort(key), null, key, log_pmf, tolerance, totals)


@kernel
def _running_totals(
    order: Ints, null: Ints, key: Floats, log_pmf: Floats, tolerance: float, totals: Floats
) -> Floats:
    log_p, added = log_pmf.copy(), 0
    for i in order:
        while added < len(order) and key[order[added]] <= key[i] + tolerance:
            j = order[added]
            totals[null[j]] = np.logaddexp(totals[null[j]], log_pmf[j])
            added += 1
        log_p[i] = min(totals[null[i]], 0.0)
    return log_p
