"""Nulls that the user supplies: as a table, or as a function that gives the log pmf."""

from collections.abc import Callable

import numpy as np
import scipy  # its subpackages load when they are first used

from analysis_lib import limits
from analysis_lib.arrays import Floats, Ints, batches, blocks, ranges
from analysis_lib.exact.totals import log_pvalues
from analysis_lib.nulls import EQUALLY_PROBABLE, Alternative, Evidence, Nulls, Table

LOG_NEGLIGIBLE = -42  # of a tail that is left out, relative to the least probable statistic
WRITTEN_WHOLE = 2000  # outcomes; a support this small is never cut
WRITTEN_TAIL = 2**14  # outcomes from the median; further out, a tail is summed as a series
SUMMED_TERMS = 1024  # of such a series; what remains is smooth or negligible


class ListedNulls(Nulls):
    """Nulls that are written out, with one entry per outcome, sorted by null and then outcome."""

    def __init__(self, null: Ints, outcome: Floats, log_pmf: Floats) -> None:
        self.null, self.outcome, self.log_pmf, pmf = null, outcome, log_pmf, np.exp(log_pmf)
        self.pmf, self.start = pmf, np.append(0, np.cumsum(np.bincount(null)))
        self.size = np.diff(self.start).astype(float)
        self.mean = np.bincount(null, pmf * outcome).astype(float)
        variance = np.bincount(null, pmf * (outcome - self.mean[null]) ** 2)
        self.sd, self.approximate = (
            np.sqrt(variance) * (self.size > 1),
            np.zeros(len(variance), bool),
        )
        # Bell-shaped: in every pmf that varies, the last rise comes before the first fall. An end
        # that is too likely to be anyone's tail counts as a rise or a fall of its own.
        slope = np.diff(log_pmf) * (np.diff(null) == 0)
        rises, falls = (np.flatnonzero(way * slope > EQUALLY_PROBABLE) for way in (1, -1))
        last_rise = np.where(pmf[self.start[:-1]] > 0.1, -1, np.inf)
        first_fall = np.where(pmf[self.start[1:] - 1] > 0.1, len(pmf), -np.inf)
        last_rise[null[rises]], first_fall[null[falls[::-1]]] = rises, falls[::-1]
        self.bell_shaped = bool((last_rise < first_fall)[self.sd > 0].all())

    @property
    def one_support(self) -> bool:
        return len(self.mean) == 1

    def tabulate(self, nulls: Ints, omit: float) -> Table:
        return Table(self.start[nulls], self.start[nulls + 1], self.outcome, self.pmf)

    def log_mass(self, null: Ints, outcome: Floats) -> Floats:
        return self.log_pmf[np.searchsorted(self.outcome, outcome)]  # of the only null

    def log_total(self, null: Ints, x: Floats, log_mass: Floats, how: Alternative) -> Floats:
        """The total of the outcomes that are as extreme as each x."""
        found = np.empty(len(null))
        for batch in batches(np.arange(len(self.mean)), np.diff(self.start)):
            ends = [batch[0], batch[-1] + 1]
            at, cells = slice(*self.start[ends]), slice(*np.searchsorted(null, ends))
            # The statistics join the table as entries that have a place in its order but no mass.
            found[cells] = log_pvalues(
                np.append(self.null[at], null[cells]) - batch[0],
                np.append(self.outcome[at], x[cells]),
                np.append(self.log_pmf[at], np.full_like(x[cells], -np.inf)),
                np.append(self.log_pmf[at], log_mass[cells]),
                how,
            )[at.stop - at.start :]
        return found

    def evaluate(self, null: Ints, outcome: Floats, alternative: Alternative) -> Evidence:
        log_mass, log_tail = self.log_mass(null, outcome), np.empty(len(null))
        up = outcome > self.mean[null]
        log_tail[up] = self.log_total(null[up], outcome[up], log_mass[up], "greater")
        log_tail[~up] = self.log_total(null[~up], outcome[~up], log_mass[~up], "less")
        return Evidence(self.log_total(null, outcome, log_mass, alternative), log_tail, log_mass)

    def log_min_p(self, alternative: Alternative) -> Floats:
        end = self.outcome[self.start[:-1] if alternative == "less" else self.start[1:] - 1]
        rarest = np.minimum.reduceat(self.log_pmf, self.start[:-1])
        return self.log_total(np.arange(len(end)), end, rarest, alternative)


class IntegerNulls(ListedNulls):
    """Nulls on the whole numbers, written out until their tails are negligible or long.

    `log_f(null, x)` is the log pmf, and `rarest` its least value at each null's statistics.
    """

    def __init__(
        self,
        log_f: Callable[..., Floats],
        low: Floats,
        high: Floats,
        median: Floats,
        rarest: Floats,
    ) -> None:
        first, last, log_beyond = _window(log_f, low, high, median, rarest)
        self.log_f, self.high, self.last = log_f, high, last
        self.is_cut = {"less": first > low, "greater": last < high}
        self.is_cut["two-sided"] = self.is_cut["less"] | self.is_cut["greater"]
        self.tail_is_summed = log_beyond > rarest + LOG_NEGLIGIBLE
        heavy = log_beyond > LOG_NEGLIGIBLE

        null, outcome = ranges(first, last + 1)
        log_pmf = np.hstack([[], *(log_f(null[at], outcome[at]) for at in blocks(len(null)))])
        if (np.bincount(null, np.exp(log_pmf))[~heavy] < 1 - 1e-6).any():
            raise ValueError("This null has gaps or far modes. Give it as a pair (support, pmf).")
        possible = log_pmf > -np.inf
        super().__init__(null[possible], outcome[possible], log_pmf[possible])
        # The methods choose by `size`, so it must not grow with the statistics as the table does.
        self.size = np.bincount(null, log_pmf > LOG_NEGLIGIBLE).astype(float)
        # A heavy tail cannot be tabulated, and may have no mean. The median divides its sides.
        self.size[heavy], self.mean[heavy] = np.inf, median[heavy]

    def log_mass(self, null: Ints, outcome: Floats) -> Floats:
        return self.log_f(null, outcome)

    def log_min_p(self, alternative: Alternative) -> Floats:
        return np.where(self.is_cut[alternative], -np.inf, super().log_min_p(alternative))

    def log_total(self, null: Ints, x: Floats, log_mass: Floats, how: Alternative) -> Floats:
        found, last = super().log_total(null, x, log_mass, how), self.last[null]
        if how == "less":
            at = self.tail_is_summed[null] & (x > last)
            found[at] = np.log1p(-np.exp(self._log_upper(null[at], x[at] + 1)))
            return found
        at = self.tail_is_summed[null]
        start = np.maximum(x[at], last[at] + 1)
        if how == "two-sided":
            start = self._first_as_rare(null[at], last[at], log_mass[at] + EQUALLY_PROBABLE)
        found[at] = np.minimum(np.logaddexp(found[at], self._log_upper(null[at], start)), 0)
        return found

    def _first_as_rare(self, null: Ints, common: Floats, log_level: Floats) -> Floats:
        """By bisection, since the pmf falls from `common` on."""
        stride = np.ones(len(null))
        while (likelier := self.log_f(null, common + stride) > log_level).any():
            stride[likelier] *= 2
        while (stride := np.floor(stride / 2)).any():
            common = common + stride * (self.log_f(null, common + stride) > log_level)
        return common + 1

    def _log_upper(self, null: Ints, start: Floats) -> Floats:
        """log P(X >= start), as a sum and then an integral over the logarithm of the distance."""

        def log_integrand(log_distance: Floats, null: Floats, start: Floats) -> Floats:
            whole, fraction = np.divmod(np.exp(log_distance), 1)
            here, after = (self.log_f(null.astype(int), start + whole + j) for j in (0, 1))
            return np.nan_to_num(here + fraction * (after - here), nan=-1e300) + log_distance

        tails, which = np.unique([null, start], axis=1, return_inverse=True)
        found, near = np.empty(tails.shape[1]), SUMMED_TERMS - 0.5
        for at in blocks(len(found), SUMMED_TERMS):
            null, start = tails[0, at].astype(int), tails[1, at].astype(float)
            log_terms = self.log_f(null[:, None], start[:, None] + np.arange(SUMMED_TERMS))
            ends = np.log(near), np.log(np.clip(self.high[null] - start + 0.5, near, 1e200))
            rest = scipy.integrate.tanhsinh(
                log_integrand, *ends, args=(null, start), log=True, minlevel=7, maxlevel=7
            )
            found[at] = np.logaddexp(np.logaddexp.reduce(log_terms, axis=1), rest.integral.real)
        return found[which.ravel()]


def _window(
    log_f: Callable[..., Floats], low: Floats, high: Floats, median: Floats, rarest: Floats
) -> tuple[Floats, Floats, Floats]:
    """The first and last outcomes to write out, and roughly the log probability above them."""
    nulls, radius = np.arange(len(median)), np.where(high - low <= WRITTEN_WHOLE, np.inf, 8)
    while True:
        first, last = np.maximum(median - radius, low), np.minimum(median + radius, high)
        length = last - first + 1
        limits.refuse_beyond(limits.MAX_SUPPORT, length.max(initial=0), "outcomes in a null")
        limits.refuse_beyond(limits.MAX_TABULATED, length.sum(), "outcomes in all the nulls")
        below = np.where(first > low, log_f(nulls, first) + np.log(length), -np.inf)
        above = np.where(last < high, log_f(nulls, last) + np.log(length), -np.inf)
        # Once the lower tail is covered, so is the mode, and the pmf only falls from `last`.
        may_be_summed = (radius > WRITTEN_TAIL) & (high - low > limits.MAX_SUPPORT)
        left_out = np.where(may_be_summed, below, np.maximum(below, above))
        must_grow = left_out > rarest + LOG_NEGLIGIBLE
        if not must_grow.any():
            return first, last, above
        radius[must_grow] = np.ceil(1.5 * radius[must_grow])
