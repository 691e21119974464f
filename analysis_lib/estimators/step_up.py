"""Benjamini and Hochberg's procedure, and Storey's adaptive version of it."""

from analysis_lib.arrays import Floats
from analysis_lib.cells import Cells
from analysis_lib.estimators import two_groups
from analysis_lib.estimators.estimate import Estimate
from analysis_lib.estimators.pi0 import from_weights
from analysis_lib.exact.arguments import check_share


def bh(cells: Cells) -> Estimate:
    return Estimate(1.0, _adjusted(cells, 1.0))


def storey(cells: Cells, *, pi0: float | None = None) -> Estimate:
    """BH at the level alpha / pi0, with pi0 from the p-values above 1/2."""
    if pi0 is None:
        pi0 = from_weights(2 * int(cells.count[cells.pvalue > 0.5].sum()), cells.m)
    check_share("pi0", pi0)
    return Estimate(pi0, _adjusted(cells, pi0))


def _adjusted(cells: Cells, pi0: float) -> Floats:
    """Equations (4) and (6) on the regions {p <= t}, taking F0 to be t."""
    p = cells.pvalue
    mass = two_groups.total_up_to(p, p, cells.count) / cells.m
    return two_groups.qvalues(p, two_groups.bayesian_fdr(pi0, p, mass))
