"""The default estimator: local fdr from tilted kernels, and a q-value that is checked twice."""

from functools import partial

import numpy as np

from analysis_lib.arrays import Floats, blocks, snap
from analysis_lib.cells import Cells
from analysis_lib.estimators import pi0, tilted_prior, two_groups
from analysis_lib.estimators.estimate import Estimate
from analysis_lib.estimators.tilted_prior import TiltedPrior
from analysis_lib.estimators.working_nulls import WorkingNulls, working_nulls
from analysis_lib.exact.count_nulls import CountNulls

SIGNAL = {"two-sided": [0, 1, 1], "greater": [0, 1, 0], "less": [0, 0, 1]}
# One hidden factor that moves all rows together looks just like a study with few nulls.
LEAST_PI0 = 0.6
NEVER = 1e250  # the odds on the null where an outcome cannot be a discovery
# Set on simulated designs, and checked by benchmarks/calibration.py. With R rejections:
MARGIN = 0.4  # the estimate from the nulls is raised by the share 0.4 / sqrt(R),
MODEL_SLACK, MANY = 0.3, 30  # and the model's is lowered, by up to 1.3 times once R is past 30.


def estimate(cells: Cells) -> Estimate:
    is_count = isinstance(cells.nulls, CountNulls)
    if not (cells.nulls.sd > 0).any():
        ones = np.ones(len(cells.count))
        return Estimate(1.0, ones, ones, partial(np.zeros_like, ones) if is_count else None)
    working = working_nulls(cells)
    prior, posterior, mirrored, observed = tilted_prior.fit(working, log_ratios=is_count)

    signal = np.array(SIGNAL[cells.alternative], float)
    null_odds = _null_odds(posterior, signal)
    if cells.alternative == "two-sided":
        either_way = np.minimum(null_odds, _null_odds(mirrored, signal))
    else:
        null_odds[working.score * (signal[1] - signal[2]) <= 0] = NEVER
        either_way = null_odds
    lfdr = null_odds / (1 + null_odds)
    null_tests = _null_tests(working, null_odds)
    qvalue = _qvalues(working, null_odds, either_way, null_tests)
    informative = working.atom >= 0
    # Where most tests are non-null, the prior alone would carry in rows with no evidence of their
    # own, even at p = 1. A discovery's own one-sided mid-p value must be within the level,
    # and its p-value within four times the level.
    own_tail = snap(np.clip(np.exp(cells.log_mid_tail), cells.pvalue / 4, cells.pvalue))
    return Estimate(
        float(min(null_tests.sum() / working.tests.sum(), 1)),
        np.where(informative, np.maximum(qvalue[working.atom], own_tail), 1),
        np.where(informative, lfdr[working.atom], 1),
        partial(_shrunken_effects, cells, working, prior, observed) if is_count else None,
        converged=prior.converged,
        iterations=prior.iterations,
        fit=prior,
    )


def _null_odds(posterior: Floats, signal: Floats) -> Floats:
    return posterior @ (1 - signal) / np.maximum(posterior @ signal, 1e-200)


def _qvalues(
    working: WorkingNulls, null_odds: Floats, either_way: Floats, null_tests: Floats
) -> Floats:
    """Rank by the local fdr, estimate each cutoff's false discoveries twice, and take the larger.

    Equations (4) and (6) trust only the nulls, but overlook that the ranking was fitted to these
    same tests, which matters when few are rejected. The mean local fdr guards against that.
    """
    seen = working.counts > 0
    score, counts = null_odds[seen], working.counts[seen]
    rejected = two_groups.total_up_to(score, score, counts)
    expected = null_tests[working.null] * working.pmf
    by_nulls = two_groups.total_up_to(score, null_odds, expected)
    # A lone rejection chose its own side, and pays for both. Many have earned theirs.
    by_nulls += (two_groups.total_up_to(score, either_way, expected) - by_nulls) / rejected
    by_nulls *= 1 + MARGIN / np.sqrt(rejected)
    by_nulls *= max(LEAST_PI0 * counts.sum() / null_tests.sum(), 1)
    by_model = two_groups.total_up_to(score, score, counts * score / (1 + score))
    by_model /= 1 + MODEL_SLACK * rejected / (rejected + MANY)
    qvalue = np.ones(len(seen))
    qvalue[seen] = two_groups.qvalues(score, np.maximum(by_model, by_nulls) / rejected)
    return qvalue


def _null_tests(working: WorkingNulls, null_odds: Floats) -> Floats:
    """How many of each null's tests are truly null, going by its least suspicious outcomes."""
    order = np.lexsort((null_odds, working.null))
    odds, pmf, tests = null_odds[order], working.pmf[order], working.tests
    up_to = working.running_total(pmf)
    new = np.append(True, odds[1:] > odds[:-1] * (1 + two_groups.SAME_RANK))
    new[working.first] = True
    weight = pi0.null_weight((up_to - pmf)[new], up_to[np.append(new[1:], True)])
    weight = weight[np.cumsum(new) - 1]
    weighted = np.add.reduceat(weight * working.spread[order], working.first)
    weighted += 2 * tests / tests.sum()
    return weighted * min(tests.sum() / weighted.sum(), 1)


def _shrunken_effects(
    cells: Cells, working: WorkingNulls, prior: TiltedPrior, observed: Floats
) -> Floats:
    """The posterior mean of theta, kept between 0 and the sample's own estimate.

    Each theta stands for the interval around it, or precise estimates would snap to the grid.
    """
    assert isinstance(cells.nulls, CountNulls)
    effect = np.zeros(len(cells.count))
    informative = np.flatnonzero(working.atom >= 0)
    row_of_atom = np.cumsum(working.seen) - 1
    adjustment = prior.adjustment_at(working.reach) @ tilted_prior.sign_members(prior.theta)
    spread = (prior.theta * (tilted_prior.SPACING - 1)) ** 2
    for block in blocks(len(informative), len(prior.theta)):
        cell = informative[block]
        atom = working.atom[cell]
        raw, variance = cells.nulls.log_effect(cells.null[cell], cells.outcome[cell])
        posterior = observed[row_of_atom[atom]] * adjustment[working.null[atom]] * prior.weights
        # Far out, the fit only knows that the effect is large, so the sample's estimate decides.
        width = spread + (raw**2 * (np.abs(cells.normal_score[cell]) > 7))[:, None]
        trust = width / (width + variance[:, None])
        within = prior.theta + trust * (raw[:, None] - prior.theta)
        mean = (posterior * within).sum(axis=1) / posterior.sum(axis=1)
        effect[cell] = np.clip(mean, np.minimum(raw, 0), np.maximum(raw, 0))
    return effect
