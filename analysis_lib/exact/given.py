"""Tests of any statistic whose null distribution the user supplies."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.special import ndtri_exp

from analysis_lib import limits
from analysis_lib.arrays import Bools, Floats, Ints, distinct, similar_sized
from analysis_lib.cells import Tests, in_place
from analysis_lib.exact import arguments, counts
from analysis_lib.exact.nulls import Alternative, Nulls, Table, pick

LOG_NEGLIGIBLE = -42  # of a tail that is left out, relative to the least probable statistic
WRITTEN_WHOLE = 2000  # outcomes; a support this small is never cut
OUTSIDE = "Each statistic must lie in the null's support"


class GivenNulls(Nulls):
    """Nulls that were written out when they were given."""

    def __init__(self, written: list[Table], bounded: tuple[Bools, Bools]) -> None:
        self.written, self.bounded = written, bounded
        self.mean, self.sd, self.table_size = np.zeros((3, len(bounded[0])))
        for table in written:
            possible = np.isfinite(table.log_pmf)
            pmf, outcome = np.exp(table.log_pmf), np.where(possible, table.outcome, 0)
            mean = (pmf * outcome).sum(axis=1)
            sd = np.sqrt((pmf * (outcome - mean[:, None]) ** 2).sum(axis=1))
            size = possible.sum(axis=1)
            self.mean[table.nulls], self.table_size[table.nulls] = mean, size
            self.sd[table.nulls] = sd * (size > 1)
        self.reach = (self.sd > 0).astype(float)

    def tables(self, nulls: Ints) -> Iterator[Table]:
        return pick(self.written, nulls, len(self.mean))

    def normal_scores(self, table: Table, alternative: Alternative) -> Floats:
        """With several modes, a two-sided test's rare outcomes are not only the ends."""
        scores, log_pmf = super().normal_scores(table, alternative), table.log_pmf
        left, right = (
            np.maximum.accumulate(log_pmf[:, ::way], axis=1)[:, ::way] for way in (1, -1)
        )
        has_valley = (np.isfinite(log_pmf) & (log_pmf + 1 < np.minimum(left, right))).any(axis=1)
        if alternative == "two-sided" and has_valley.any():
            by_rarity = np.copysign(
                ndtri_exp(self.log_pvalues(table, alternative) - np.log(2)), scores
            )
            scores[has_valley] = by_rarity[has_valley]
        return scores

    def log_min_p(self, alternative: Alternative) -> Floats:
        smallest = np.zeros(len(self.mean))
        for table in self.written:
            log_p, possible = self.log_pvalues(table, alternative), np.isfinite(table.log_pmf)
            smallest[table.nulls] = np.min(log_p, axis=1, where=possible, initial=0)
        below, above = self.bounded
        bounded = {"less": below, "greater": above, "two-sided": below & above}[alternative]
        return np.where(bounded, smallest, -np.inf)


def from_null(x: ArrayLike, null: Any, alternative: Alternative = "two-sided") -> Tests:
    """Test each statistic in `x` against a null distribution that you supply.

    Parameters
    ----------
    x
        One statistic per hypothesis. NaN marks a row that cannot be tested.
    null
        A pair (support, pmf), or a frozen discrete scipy distribution. The latter may have one
        value of each parameter per hypothesis.
    alternative
        Two-sided p-values total the outcomes that are no more probable than the observed one.

    Examples
    --------
    Of 199 permutations, b were at least as extreme as the data. Under the null, b is uniform.

    >>> import analysis_lib as al
    >>> from scipy.stats import randint
    >>> al.from_null([0, 4, 199], randint(0, 200), alternative="less").pvalue
    array([0.005, 0.025, 1.   ])
    """
    arguments.check_alternative(alternative)
    if hasattr(null, "xk"):  # scipy's rv_discrete(values=...)
        null = null.xk, null.pk
    if isinstance(null, tuple | list) and len(null) == 2:
        return _from_pmf(x, *_checked_pmf(*null), alternative)
    if hasattr(null, "dist") and hasattr(null, "logpmf"):
        return _from_scipy(x, null, alternative)
    raise TypeError(
        "null must be a pair (support, pmf) or a frozen discrete scipy distribution, "
        f"such as scipy.stats.binom(10, 0.5), not {type(null).__name__}."
    )


def _checked_pmf(support: ArrayLike, pmf: ArrayLike) -> tuple[Floats, Floats]:
    support, pmf = arguments.numbers("The support", support), arguments.numbers("The pmf", pmf)
    if support.ndim != 1 or support.shape != pmf.shape:
        raise ValueError(
            "The support and the pmf must be vectors of one length, "
            f"but their shapes are {support.shape} and {pmf.shape}."
        )
    limits.refuse_beyond(limits.MAX_SUPPORT, len(support), "outcomes in the null's support")
    order = np.argsort(support)
    support, pmf = support[order].astype(float), pmf[order].astype(float)
    if not np.isfinite(support).all() or (np.diff(support) == 0).any():
        raise ValueError("The support must list finite values, each of them once.")
    if not (pmf >= 0).all():
        raise ValueError("The pmf must not have negative or missing values.")
    if abs(pmf.sum() - 1) > 1e-6:
        raise ValueError(f"The pmf must sum to 1, but it sums to {pmf.sum():.8g}.")
    return support[pmf > 0], pmf[pmf > 0] / pmf.sum()


def _from_pmf(x: ArrayLike, support: Floats, pmf: Floats, alternative: Alternative) -> Tests:
    (x,), complete, index = arguments.columns(x=x)
    value, example = distinct(x)
    nearest = np.searchsorted((support[1:] + support[:-1]) / 2, x[example])
    tolerance = 1e-6 * np.diff(support).min(initial=1)
    inside = np.abs(support[nearest] - x[example]) <= tolerance
    if not inside.all():
        rule = f"{OUTSIDE} ({len(support):,} values from {support[0]:g} to {support[-1]:g})"
        arguments.require(inside[value], x, complete, index, rule)
    table = Table(np.zeros(1, np.intp), support[None], np.log(pmf)[None])
    nulls = GivenNulls([table], (np.ones(1, bool), np.ones(1, bool)))
    null = np.zeros(len(example), np.intp)
    return Tests.collect(
        "from_null", nulls, null, support[nearest], complete, index, alternative, value
    )


def _from_scipy(x: ArrayLike, frozen: Any, alternative: Alternative) -> Tests:
    family = frozen.dist
    names = [*(family.shapes or "").replace(",", " ").split(), "loc"]
    given = {"loc": 0, **dict(zip(names, frozen.args, strict=False)), **frozen.kwds}
    if hasattr(family, "xk"):
        return from_null(x, (family.xk + given["loc"], family.pk), alternative)
    if family.name == "poisson_binom":  # its one parameter is a vector for all the rows
        support = np.arange(frozen.support()[0], frozen.support()[1] + 1)
        return from_null(x, (support, frozen.pmf(support)), alternative)
    (x, *values), complete, index = arguments.columns(x=x, **{name: given[name] for name in names})
    x = np.where(np.isclose(x, np.rint(x), rtol=0, atol=1e-9), np.rint(x), x)
    null, example = distinct(*values)
    parameters = [value[example] for value in values]
    if np.isnan(family.support(*parameters)).any():
        raise ValueError(f"The null's parameters are not valid for scipy.stats.{family.name}.")
    cell, cell_example = distinct(null, x)
    cell_null = null[cell_example]
    log_pmf = family.logpmf(x[cell_example], *(value[cell_null] for value in parameters))
    arguments.require(
        np.isfinite(log_pmf)[cell],
        x,
        complete,
        index,
        f"{OUTSIDE}, with a probability that scipy can compute",
    )
    if family.name in _COUNT_TESTS and complete.any() and not parameters[-1].any():
        tests = _COUNT_TESTS[family.name](x, *values[:-1], alternative)
        return Tests("from_null", tests.cells, in_place(tests.cell_of_row, complete), index)
    observed = pd.DataFrame({"x": x[cell_example], "log_pmf": log_pmf}).groupby(cell_null)
    ends = observed.x.min().to_numpy(), observed.x.max().to_numpy()
    nulls = _tabulate(family, parameters, ends, observed.log_pmf.min().to_numpy())
    return Tests.collect("from_null", nulls, null, x, complete, index, alternative)


_COUNT_TESTS: dict[str, Any] = {
    "poisson": counts.poisson,
    "binom": counts.binomial,
    "hypergeom": lambda a, total, row, column, alternative: counts.fisher(
        a, row - a, column - a, total - row - column + a, alternative
    ),
}


def _tabulate(
    family: Any, parameters: list[NDArray], observed: tuple[NDArray, NDArray], rarest: Floats
) -> GivenNulls:
    """Write each null out, far enough that what is left cannot change an observed p-value."""
    support = np.broadcast_arrays(*family.support(*parameters), rarest)[:2]
    median = family.median(*parameters)
    ends = []
    for step, seen, limit in zip((-1, 1), observed, support, strict=True):
        distance = np.maximum(step * (seen - median), 1)
        distance = np.where(support[1] - support[0] <= WRITTEN_WHOLE, WRITTEN_WHOLE, distance)
        while True:
            end = median + step * np.minimum(distance, step * (limit - median))
            with np.errstate(divide="ignore"):
                rest = family.logpmf(end, *parameters) + np.log(distance)
            short = (end != limit) & (rest > rarest + LOG_NEGLIGIBLE)
            if not short.any() or distance.max(initial=0) > limits.MAX_SUPPORT:
                break
            distance[short] = np.ceil(1.5 * distance[short])
        ends.append(end)
    first, size = ends[0], ends[1] - ends[0] + 1
    limits.refuse_beyond(limits.MAX_SUPPORT, size.max(initial=0), "outcomes in the null's support")
    limits.refuse_beyond(limits.MAX_TABULATED, size.sum(), "outcomes in all the nulls' supports")
    written = []
    for null in similar_sized(size):
        outcome = first[null, None] + np.arange(size[null].max())
        log_pmf = family.logpmf(outcome, *(value[null, None] for value in parameters))
        beyond = outcome > ends[1][null, None]
        outcome[beyond], log_pmf[beyond] = np.inf, -np.inf
        written.append(Table(null, outcome, log_pmf))
    return GivenNulls(written, (ends[0] == support[0], ends[1] == support[1]))
