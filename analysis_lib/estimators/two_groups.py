"""Equations (1) to (7) of the slides: error rates, and the two-group model."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from analysis_lib.arrays import Bools, Floats


def outcome_table(rejected: ArrayLike, non_null: ArrayLike) -> pd.DataFrame:
    """The slides' table of U, V (true nulls) and T, S (false nulls), with its totals."""
    cell = 2 * np.asarray(non_null, bool) + np.asarray(rejected, bool)
    counts = np.bincount(cell, minlength=4).reshape(2, 2)
    table = pd.DataFrame(counts, ["True null", "False null"], ["Not rejected", "Rejected"])
    table["Total"] = table.sum(axis=1)
    table.loc["Total"] = table.sum()
    return table


def false_discovery_proportion(rejected: ArrayLike, non_null: ArrayLike) -> float:
    """V / max(R, 1). Equation (1) defines the FDR as its expectation."""
    rejected, non_null = np.asarray(rejected, bool), np.asarray(non_null, bool)
    return float((rejected & ~non_null).sum() / max(rejected.sum(), 1))


def power(rejected: ArrayLike, non_null: ArrayLike) -> float:
    """S / (m - m0): the share of the false nulls that was found."""
    rejected, non_null = np.asarray(rejected, bool), np.asarray(non_null, bool)
    return float((rejected & non_null).sum() / max(non_null.sum(), 1))


def mixture(pi0: float, f0: Floats, f1: Floats) -> Floats:
    """Equation (2): f = pi0 f0 + (1 - pi0) f1."""
    return pi0 * f0 + (1 - pi0) * f1


def bayesian_fdr(pi0: float, null_mass: ArrayLike, mass: ArrayLike) -> Floats:
    """Equations (3) and (4): FDR(R) = P(null | x in R) = pi0 F0(R) / F(R)."""
    return pi0 * np.asarray(null_mass) / np.asarray(mass)


def local_fdr(pi0: float, f0: Floats, f: Floats) -> Floats:
    """Equation (5), or (7) if f is an estimate: fdr(x) = pi0 f0(x) / f(x), at most 1."""
    null_part = pi0 * f0
    below_one = f > null_part
    return np.divide(null_part, f, out=np.ones(below_one.shape), where=below_one)


def tail_fdr(pi0: float, f0: Floats, f: Floats, above: Bools) -> Floats:
    """Equation (4) for tails of an ordered support: at each outcome, the best tail that holds it.

    The outcomes marked `above` belong to upper tails, and the others to lower tails.
    """
    fdr = np.ones(len(f))
    for side in (np.flatnonzero(~above), np.flatnonzero(above)[::-1]):
        of_tail = bayesian_fdr(pi0, np.cumsum(f0[side]), np.maximum(np.cumsum(f[side]), 1e-300))
        fdr[side] = np.minimum.accumulate(of_tail[::-1])[::-1]
    return np.minimum(fdr, 1)


def empirical_mass(in_region: ArrayLike) -> float:
    """Equation (6): the share of the statistics that lie in the region."""
    return float(np.mean(np.asarray(in_region, bool)))
