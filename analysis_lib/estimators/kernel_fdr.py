"""Daya and Escalante's estimator: Algorithms 1 and 2 with the Dirac or the Aitken kernel."""

from dataclasses import dataclass
from numbers import Integral
from typing import get_args

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from analysis_lib.arguments import check_choice, check_share
from analysis_lib.arrays import Floats, Ints
from analysis_lib.cells import Cells
from analysis_lib.estimators import cross_validation, em, kernels, shared_null, two_groups
from analysis_lib.estimators.cross_validation import Criterion
from analysis_lib.estimators.estimate import Estimate

MOST_FOLDS = 100


@dataclass(frozen=True)
class KernelFit:
    """The fitted mixture, with one array entry per outcome of the shared support."""

    h: float
    support: Floats
    counts: Ints
    f0: Floats
    f1: Floats
    f: Floats
    lfdr: Floats
    cv: pd.DataFrame | None
    """Algorithm 2's curve under both criteria, by bandwidth; None if h was given."""


def estimate(
    kernel: str,
    cells: Cells,
    *,
    pi0: float | None = None,
    h: float | None = None,
    criterion: Criterion = "printed",
    folds: int = 5,
    grid: ArrayLike | None = None,
    seed: int = 0,
) -> Estimate:
    check_choice("criterion", criterion, get_args(Criterion))
    if not isinstance(folds, Integral) or not 2 <= folds <= MOST_FOLDS:
        raise ValueError(f"folds must be a whole number from 2 to {MOST_FOLDS}, not {folds!r}.")
    if not isinstance(seed, Integral) or seed < 0:
        raise ValueError(f"seed must be a whole number from 0, not {seed!r}.")
    shared = shared_null.share(cells)
    support, f0, counts, position = shared
    if pi0 is None:
        pi0 = shared_null.estimate_pi0(shared)
    check_share("pi0", pi0)
    cv = None
    if h is None and (cells.m < 2 or len(support) < 2):
        h = 0.0  # nothing to hold out, or nowhere to smooth to
    elif h is None:
        grid = kernels.bandwidths(kernel, len(support)) if grid is None else grid
        grid = np.atleast_1d(np.asarray(grid, float))
        if len(grid) == 0:
            raise ValueError("grid must hold at least one bandwidth.")
        for value in grid:
            _check_bandwidth(kernel, value, len(support))
        cv = cross_validation.curve(
            counts, f0, pi0, kernels.KERNELS[kernel], grid, min(folds, cells.m), seed
        )
        h = float(cv[criterion].idxmax())
    _check_bandwidth(kernel, h, len(support))

    step, converged = em.fit(counts.astype(float), f0, pi0, kernels.KERNELS[kernel](h, len(f0)))
    lfdr = two_groups.local_fdr(pi0, f0, step.f)
    qvalue = two_groups.tail_fdr(pi0, f0, step.f, support > support @ f0 + 1e-9)[position]
    fit = KernelFit(h, support, counts, f0, step.f1, step.f, lfdr, cv)
    return Estimate(
        pi0, qvalue, lfdr[position], converged=converged, iterations=step.iteration, fit=fit
    )


def _check_bandwidth(kernel: str, h: float, c: int) -> None:
    check_share("h", h, zero_allowed=True)
    if kernel == "dirac" and h == 1 and c > 1:
        raise ValueError("h must be below 1 for the Dirac kernel, or no outcome keeps any weight.")
