"""Discrete BH: the step-up procedure of Döhler, Durand and Roquain (2018).

It controls the FDR for independent tests, using F_i(t), the null probability that p-value i is
at most t. The proof needs only an upper bound on F_i, and t is one: we use it for the nulls that
cannot be tabulated, and for the widest ones once the others fill the budget.
"""

import numpy as np

from analysis_lib.arrays import SAME_RANK, Bools, Floats, Ints, batches, for_each, in_sorted_order
from analysis_lib.cells import Cells
from analysis_lib.compiled import kernel
from analysis_lib.estimators.estimate import Estimate
from analysis_lib.exact.totals import log_pvalues

MOST_EACH, MOST_IN_ALL = 100_000, 10_000_000  # outcomes that are tabulated
NEGLIGIBLE = 1e-14  # a probability whose share of sum F_i cannot show


def estimate(cells: Cells) -> Estimate:
    tabulated = _narrowest(cells.nulls.size)
    tests = cells.tests_per_null
    bounded = cells.m - tests[tabulated].sum()  # how many tests have F(t) = t
    t, null, mass = _attainable(cells, tabulated)
    summed_odds = _summed_odds(null, mass, tests)
    total_odds = summed_odds[1:] + bounded * t / (1 - t)

    order = np.argsort(cells.pvalue)
    p, rank = cells.pvalue[order], np.cumsum(cells.count[order])
    reached = np.searchsorted(t, p * (1 + SAME_RANK), "right")

    def rejects(alpha: float) -> Bools:
        alpha *= 1 + SAME_RANK
        # tau_m: the largest t at which the mean of F / (1 - F) is at most alpha.
        allowed = np.searchsorted(total_odds, alpha * cells.m, "right")
        tau_m = t[allowed] * (1 - SAME_RANK) if allowed < len(t) else 1 - SAME_RANK
        allowed = np.searchsorted(t, tau_m)
        spare = alpha * cells.m - summed_odds[allowed]
        tau_m = min(tau_m, spare / (spare + bounded)) if bounded else tau_m

        # Step up while the sum of F(p) / (1 - F(tau_m)) is at most alpha times the rank.
        weight = tests / (1 - np.bincount(null[:allowed], mass[:allowed], len(tests)))
        running = np.append(0, np.cumsum(weight.take(null[:allowed]) * mass[:allowed]))
        bound = running[np.minimum(reached, allowed)] + bounded * p / (1 - tau_m)
        passes = (p <= tau_m) & (bound <= alpha * rank)
        return cells.pvalue <= p[passes].max(initial=-1) * (1 + SAME_RANK)

    return Estimate(1.0, rejects=rejects)


def _narrowest(size: Floats) -> Ints:
    """As many nulls as the budget allows. Those of one size are taken or left together."""
    ascending = np.sort(size)
    too_wide = ascending[np.cumsum(ascending) > MOST_IN_ALL].min(initial=MOST_EACH + 1)
    return np.flatnonzero(size < too_wide)


def _attainable(cells: Cells, tabulated: Ints) -> tuple[Floats, Ints, Floats]:
    """The p-values below 1 of these nulls' outcomes, ascending, with their nulls and masses."""
    nulls = cells.nulls

    def of_batch(batch: Ints) -> tuple[Floats, Ints, Floats]:
        local, outcome, mass = nulls.tabulate(batch, NEGLIGIBLE).entries()
        kept = mass > NEGLIGIBLE
        local, outcome, mass, null = local[kept], outcome[kept], mass[kept], batch[local[kept]]
        log_mass = np.log(mass)
        typicality = -abs(outcome - nulls.mean[null]) if nulls.two_sided_by_distance else log_mass
        p = np.exp(log_pvalues(local, outcome, log_mass, typicality, cells.alternative))
        kept = p < 1 - SAME_RANK
        return p[kept], null[kept], mass[kept]

    if len(tabulated) == 0:
        return np.zeros(0), tabulated, np.zeros(0)
    groups = batches(tabulated, nulls.size)
    p, null, mass = map(np.concatenate, zip(*for_each(of_batch, groups), strict=True))
    order, p = in_sorted_order(p)
    return p, null[order], mass[order]


@kernel
def _summed_odds(null: Ints, mass: Floats, tests: Floats) -> Floats:
    """The sum of F / (1 - F) over the tests: at 0, and then after each attainable p-value."""
    total, left = np.zeros(len(null) + 1), np.ones(len(tests))  # left is 1 - F
    for j, i in enumerate(null):
        total[j + 1] = total[j] + tests[i] * mass[j] / (left[i] * (left[i] - mass[j]))
        left[i] -= mass[j]
    return total
