"""The mixture of tilted nulls, fitted to the tests.

Kernel j of test i is its own null, tilted: f0_i(x) exp(theta_j x) / M_i(theta_j). The weights of
the kernels are a prior on the effect theta, and theta = 0 is the null itself.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from analysis_lib.arrays import BLOCK, Floats, Ints
from analysis_lib.estimators.mixture_weights import fit_weights
from analysis_lib.estimators.working_nulls import WorkingNulls

NULL_PSEUDO_COUNT = 10.0  # against one, shared by all the other kernels
SPACING = 1.35  # the ratio of neighbouring thetas
MOST_THETAS = 40  # of each sign
KNOTS = 10
LEAST_NULL_ODDS = 0.5  # in the prior, at any knot
SIGNAL_PSEUDO_COUNT = 10.0  # holds each knot's share of signal near the overall share


@dataclass(frozen=True)
class TiltedPrior:
    theta: Floats
    weights: Floats
    knots: Floats
    """Null standard deviations, at which the shares of up and down effects are adjusted."""
    adjustment: Floats
    """[knot, (null, up, down)]: the factor on the weights of that sign."""
    iterations: int
    converged: bool

    def adjustment_at(self, reach: Floats) -> Floats:
        return np.array([np.interp(reach, self.knots, factor) for factor in self.adjustment.T]).T


class Fitted(NamedTuple):
    prior: TiltedPrior
    posterior: Floats
    """[atom, (null, up, down)], up to a factor for each atom."""
    mirrored: Floats
    """The same, had the prior's effects gone the other way."""
    likelihood: Floats
    """[observed atom, kernel], relative to the null."""


def fit(working: WorkingNulls, log_ratios: bool) -> Fitted:
    narrow, low, high, wide = np.quantile(
        working.reach, [0.05, 0.02, 0.995, 0.98], weights=working.tests, method="inverted_cdf"
    )
    theta = _grid(narrow, wide, log_ratios)
    ratio = likelihood_ratios(working, theta)
    seen = working.seen
    observed, counts = ratio[seen], working.spread[seen]
    pseudo_counts = np.where(theta == 0, NULL_PSEUDO_COUNT, 1 / (len(theta) - 1))
    weights, iterations, converged = fit_weights(observed, counts, pseudo_counts)
    by_sign = ratio @ (sign_members(theta) * weights).T
    mirrored = np.append(weights[0], np.roll(weights[1:], len(theta) // 2))
    by_mirror = ratio @ (sign_members(theta) * mirrored).T

    # An effect changes a test's total count too, so the total says something about its prior.
    shares = sign_members(theta) @ weights
    knots = np.linspace(low, high, KNOTS if high > 1.25 * low else 1)
    adjustment = np.ones((len(knots), 3))
    reach, likelihood = working.reach[working.null[seen]], by_sign[seen] / shares
    pseudo_counts = shares * SIGNAL_PSEUDO_COUNT / min(shares[1:].sum(), 0.5)
    for knot, hat in enumerate(np.eye(len(knots)) if len(knots) > 1 else []):
        share = counts * np.interp(reach, knots, hat)
        near = share > 0
        fitted, _, done = fit_weights(likelihood[near], share[near], pseudo_counts, shares)
        adjustment[knot], converged = fitted / shares, converged and done
    # Where a fit leaves no nulls, every outcome would outrank strong evidence elsewhere.
    signal = adjustment[:, 1:] @ shares[1:]
    adjustment[:, 0] = np.maximum(adjustment[:, 0], LEAST_NULL_ODDS * signal / shares[0])
    prior = TiltedPrior(theta, weights, knots, adjustment, iterations, converged)
    local = prior.adjustment_at(working.reach)[working.null]
    return Fitted(prior, by_sign * local, by_mirror * local[:, [0, 2, 1]], observed)


def sign_members(theta: Floats) -> Floats:
    """Rows that pick out the null, the positive and the negative thetas."""
    return np.array([theta == 0, theta > 0, theta < 0], float)


def _grid(narrow: float, wide: float, log_ratios: bool) -> Floats:
    """From one standard deviation of a wide null, to eight of a narrow one.

    A smaller theta could not be told from 0, and would take weight that belongs to the null.
    """
    smallest, largest = 1 / wide, 8 / narrow
    if log_ratios:  # rare events have a tiny sd, but no ratio of interest is beyond exp(12)
        smallest, largest = min(smallest, 2), min(largest, 12)
    points = min(int(np.log(largest / smallest) / np.log(SPACING)) + 2, MOST_THETAS)
    positive = np.geomspace(smallest, largest, points)
    return np.concatenate([[0], positive, -positive])


def likelihood_ratios(working: WorkingNulls, theta: Floats) -> Floats:
    """[atom, j]: exp(theta_j x) / M(theta_j)."""
    ratio = np.empty((len(working.pmf), len(theta)))
    edges: Ints = np.append(working.first, len(ratio))
    # Measured from the end that the tilt favours, no exponent is positive.
    ends = np.where(theta > 0, 1, 0)
    extremes = working.score[np.array([edges[:-1], edges[1:] - 1]).T]
    batches = np.unique(np.searchsorted(edges, np.arange(0, len(ratio), BLOCK // len(theta))))
    for start, stop in zip(batches, [*batches[1:], len(edges) - 1], strict=True):
        if start == stop:
            continue
        atoms, size = slice(edges[start], edges[stop]), np.diff(edges[start : stop + 1])
        tilted = np.multiply.outer(working.score[atoms], theta, out=ratio[atoms])
        tilted -= np.repeat(extremes[start:stop, ends] * theta, size, axis=0)
        np.exp(np.maximum(tilted, -200, out=tilted), out=tilted)
        normaliser = np.add.reduceat(
            tilted * working.pmf[atoms, None], edges[start:stop] - atoms.start
        )
        tilted *= np.repeat(1 / normaliser, size, axis=0)
    return ratio
