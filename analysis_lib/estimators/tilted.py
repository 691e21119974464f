"""The default estimator: local fdr from tilted kernels, and a q-value that is checked twice."""

import numpy as np

from analysis_lib.arrays import Floats, blocks
from analysis_lib.cells import Cells
from analysis_lib.estimators import pi0, tilted_prior, two_groups
from analysis_lib.estimators.estimate import Estimate
from analysis_lib.estimators.tilted_prior import TiltedPrior
from analysis_lib.estimators.working_nulls import WorkingNulls, working_nulls
from analysis_lib.exact.count_nulls import CountNulls

SIGNAL = {"two-sided": [0, 1, 1], "greater": [0, 1, 0], "less": [0, 0, 1]}
import os
SLACK = float(os.environ.get('SL',.2))
EXTRA = float(os.environ.get('EX',0))
FL=os.environ.get('FL','p')


def estimate(cells: Cells) -> Estimate:
    is_count = isinstance(cells.nulls, CountNulls)
    if not (cells.nulls.sd > 0).any():
        ones = np.ones(len(cells.count))
        return Estimate(1.0, ones, ones, 0 * ones if is_count else None)
    working = working_nulls(cells)
    informative = working.atom >= 0
    counts = np.bincount(working.atom[informative], cells.count[informative], len(working.pmf))
    counts = counts.astype(float)
    prior, posterior, observed = tilted_prior.fit(working, counts)

    signal = np.array(SIGNAL[cells.alternative], float)
    null_odds = posterior @ (1 - signal) / np.maximum(posterior @ signal, 1e-250)
    if cells.alternative != "two-sided":
        null_odds[working.score * (signal[1] - signal[2]) <= 0] = 1e250
    lfdr = null_odds / (1 + null_odds)
    qvalue = np.ones(len(counts))
    qvalue[counts > 0] = _qvalues(working, counts, null_odds, lfdr)
    share_null = float(counts @ lfdr / counts.sum())
    return Estimate(
        share_null if cells.alternative == "two-sided" else _prior_null_share(prior, signal),
        np.maximum(np.where(informative, qvalue[working.atom], 1), {'p':cells.pvalue,'t':np.exp(cells.log_tail),'n':0}[FL]),
        np.where(informative, lfdr[working.atom], 1),
        _shrunken_effects(cells, working, counts, prior, observed) if is_count else None,
        converged=prior.converged,
        iterations=prior.iterations,
        fit=prior,
    )


def _prior_null_share(prior: TiltedPrior, signal: Floats) -> float:
    return float((1 - signal) @ tilted_prior.sign_members(prior.theta) @ prior.weights)


def _qvalues(working: WorkingNulls, counts: Floats, null_odds: Floats, lfdr: Floats) -> Floats:
    """Rank by the local fdr, estimate each cutoff's false discoveries twice, and take the larger.

    The mean local fdr trusts the fitted model. Equations (4) and (6) trust only the nulls, but
    overlook that the ranking was fitted to these same tests, which matters when few are rejected.
    """
    seen = counts > 0
    score = null_odds[seen]
    rejected = two_groups.total_up_to(score, score, counts[seen])
    by_model = two_groups.total_up_to(score, score, (counts * lfdr)[seen])
    null_tests = _null_tests(working, counts, null_odds)
    by_nulls = two_groups.total_up_to(score, null_odds, null_tests[working.null] * working.pmf)
    by_model /= 1 + SLACK * rejected / (rejected + 30)
    by_nulls *= 1 + EXTRA
    return two_groups.qvalues(score, np.maximum(by_model, by_nulls) / rejected)


def _null_tests(working: WorkingNulls, counts: Floats, null_odds: Floats) -> Floats:
    """How many of each null's tests are truly null, going by their least suspicious outcomes."""
    order = np.lexsort((null_odds, working.null))
    odds, pmf = null_odds[order], working.pmf[order]
    up_to = np.cumsum(pmf)
    up_to -= (up_to - pmf)[working.first][working.null]
    new = np.append(True, odds[1:] > odds[:-1] * (1 + two_groups.SAME_RANK))
    new[working.first] = True
    weight = pi0.null_weight((up_to - pmf)[new], up_to[np.append(new[1:], True)])
    weighted = np.add.reduceat(weight[np.cumsum(new) - 1] * counts[order], working.first)
    tests = np.add.reduceat(counts, working.first)
    weighted += 2 * tests / tests.sum()
    return weighted * min(tests.sum() / weighted.sum(), 1)


def _shrunken_effects(
    cells: Cells, working: WorkingNulls, counts: Floats, prior: TiltedPrior, observed: Floats
) -> Floats:
    """The posterior mean of theta, kept between 0 and the sample's own estimate.

    Each theta stands for the interval around it, or precise estimates would snap to the grid.
    """
    assert isinstance(cells.nulls, CountNulls)
    effect = np.zeros(len(cells.count))
    informative = np.flatnonzero(working.atom >= 0)
    row_of_atom = np.cumsum(counts > 0) - 1
    adjustment = prior.adjustment_at(working.reach) @ tilted_prior.sign_members(prior.theta)
    spread = (prior.theta * (tilted_prior.SPACING - 1)) ** 2
    for block in blocks(len(informative), len(prior.theta)):
        cell = informative[block]
        atom = working.atom[cell]
        raw, variance = cells.nulls.log_effect(cells.null[cell], cells.outcome[cell])
        posterior = observed[row_of_atom[atom]] * adjustment[working.null[atom]] * prior.weights
        trust = spread / (spread + variance[:, None])
        within = prior.theta + trust * (raw[:, None] - prior.theta)
        mean = (posterior * within).sum(axis=1) / posterior.sum(axis=1)
        effect[cell] = np.clip(mean, np.minimum(raw, 0), np.maximum(raw, 0))
    return effect
