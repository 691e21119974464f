"""Efron's local fdr, with the defaults of R's locfdr: a method for continuous z-scores.

The mixture density is a Poisson regression of the histogram on a natural spline. The null is
N(0, 1), or a normal fitted by maximum likelihood to the central part.
"""

from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.special import ndtr, ndtri

from analysis_lib.arrays import Floats, Ints
from analysis_lib.cells import Cells
from analysis_lib.estimators import two_groups
from analysis_lib.estimators.estimate import Estimate
from analysis_lib.exact.arguments import check_choice
from analysis_lib.exact.rank_nulls import RankNulls

Null = Literal["empirical", "theoretical"]
BREAKS = 120
DEGREES_OF_FREEDOM = 7
WIDEST = 12  # further out, z-scores join the end bins, or the centre would fit in one bin


@dataclass(frozen=True)
class EfronFit:
    """Arrays have one entry per histogram bin. `f0` and `f` sum to 1."""

    mean: float
    sd: float
    p0: float
    """The share of nulls as fitted, which can exceed 1."""
    z: Floats
    counts: Floats
    f0: Floats
    f: Floats
    lfdr: Floats


def estimate(cells: Cells, *, null: Null = "empirical") -> Estimate:
    check_choice("null", null, get_args(Null))
    z = np.clip(z_scores(cells), -WIDEST, WIDEST)
    varies = cells.nulls.sd[cells.null] > 0
    seen, weight = z[varies], cells.count[varies]
    if len(np.unique(seen.round(6))) <= DEGREES_OF_FREEDOM + 1:
        raise ValueError(
            f"Efron's method needs more than {DEGREES_OF_FREEDOM + 1} distinct z-scores for its "
            "spline. Use method='tilted'."
        )
    if cells.count[varies & (cells.log_mass > np.log(0.5) + 1e-9)].sum() > weight.sum() / 3:
        raise ValueError(
            "Many of these tests have one outcome that is more likely than not, so their z-scores "
            "are nothing like the normal ones that Efron's method needs. Use method='tilted'."
        )
    edges = np.linspace(seen.min(), seen.max(), BREAKS)
    centres = (edges[1:] + edges[:-1]) / 2
    # As in R, a bin includes its right edge; lattice values do fall on the edges.
    bins = np.searchsorted(edges[1:-1] + 1e-9, seen)
    counts = np.bincount(bins, weight, len(centres)).astype(float)
    f, iterations, converged = _spline_density(centres, counts)
    low, median, high = _quantiles(seen, weight, [0.25, 0.5, 0.75])

    if null == "empirical":
        mean, sd, p0 = _empirical_null(seen, weight, median, (high - low) / (2 * ndtri(0.75)))
    else:
        mean, sd = 0.0, 1.0
    f0 = np.exp(-(((centres - mean) / sd) ** 2) / 2)
    f0 /= f0.sum()
    if null == "theoretical":
        half_bin = (edges[1] - edges[0]) / 2
        central = (centres > low) & (centres < high)
        central = central if central.any() else np.abs(centres - median) <= 1.001 * half_bin
        p0 = float(f[central].sum() / f0[central].sum())

    by_bin = two_groups.local_fdr(p0, f0, f)
    peak = centres[f.argmax()] if null == "theoretical" else mean
    left, right = (
        np.flatnonzero((by_bin == 1) & side) for side in (centres <= peak, centres >= peak)
    )
    if len(left) and len(right):
        by_bin[left[0] : right[-1]] = 1
    by_tail = two_groups.tail_fdr(p0, f0, f, centres > mean)
    lfdr, qvalue = (np.where(varies, np.interp(z, centres, v), 1) for v in (by_bin, by_tail))
    fit = EfronFit(mean, sd, p0, centres, counts, f0, f, by_bin)
    return Estimate(min(p0, 1), qvalue, lfdr, converged=converged, iterations=iterations, fit=fit)


def z_scores(cells: Cells) -> Floats:
    """The standardised statistic where its null is like a normal; elsewhere, the normal score."""
    standardised, score = cells.standardised, cells.normal_score
    central = np.abs(score) < 2
    bell_shaped = np.abs(standardised - score)[central].max(initial=0) < 0.15
    return standardised if isinstance(cells.nulls, RankNulls) or bell_shaped else score


def _quantiles(values: Floats, weight: Ints, levels: list[float]) -> Floats:
    return np.quantile(values, levels, weights=weight, method="inverted_cdf")


def _spline_density(centres: Floats, counts: Floats) -> tuple[Floats, int, bool]:
    """Poisson regression by iteratively reweighted least squares."""
    knots = np.linspace(centres[0], centres[-1], DEGREES_OF_FREEDOM + 1)
    basis = CubicSpline(knots, np.eye(len(knots)), bc_type="natural")(centres)
    log_fitted = np.log(counts + counts.mean())
    iterations, converged = 0, False
    while iterations < 100 and not converged:
        fitted = np.exp(log_fitted)
        weighted = basis.T * fitted
        ridge = 1e-9 * np.eye(len(knots))  # a run of empty bins has no finite optimum
        target = weighted @ log_fitted + basis.T @ (counts - fitted)
        change = basis @ np.linalg.solve(weighted @ basis + ridge, target) - log_fitted
        log_fitted += change / max(change.max() / 4, 1)
        iterations, converged = iterations + 1, bool(fitted @ change**2 < 1e-10)
    fitted = np.exp(log_fitted)
    return fitted / fitted.sum(), iterations, converged


def _empirical_null(z: Floats, weight: Ints, mean: float, sd: float) -> tuple[float, float, float]:
    """Fit a truncated normal to the central z-scores, then again around that fit."""
    width = 4.3 * np.exp(-0.26 * np.log10(weight.sum()))
    for _ in range(2):
        low, high = mean - width * sd, mean + width * sd
        inside = (low <= z) & (z <= high)
        mean, sd = _truncated_normal(z[inside], weight[inside], low, high)
    covered = ndtr((high - mean) / sd) - ndtr((low - mean) / sd)
    return mean, sd, float(weight[inside].sum() / weight.sum() / covered)


def _truncated_normal(z: Floats, weight: Ints, low: float, high: float) -> tuple[float, float]:
    """Maximum likelihood, by Newton's method in the natural parameters."""
    natural = np.zeros(2)
    if len(z) > 1 and np.ptp(z) > 1e-9:
        centre, half = (high + low) / 2, (high - low) / 2
        powers = np.array([_NODES, _NODES**2])
        observed = [np.average(((z - centre) / half) ** k, weights=weight) for k in (1, 2)]
        for _ in range(25):
            exponent = natural @ powers
            pmf = _WEIGHTS * np.exp(exponent - exponent.max())
            spread = np.cov(powers, aweights=pmf, bias=True) + 1e-12 * np.eye(2)
            step = np.linalg.solve(spread, observed - powers @ pmf / pmf.sum())
            natural += step
            if np.abs(step).max() < 1e-8 and natural[1] < 0:
                variance = -1 / (2 * natural[1])
                return centre + half * natural[0] * variance, half * np.sqrt(variance)
    raise ValueError(
        "No normal fits the central z-scores, so Efron's empirical null does not exist here. "
        "Use null='theoretical' or method='tilted'."
    )


_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(48)
