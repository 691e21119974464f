"""Poisson, binomial and hypergeometric nulls."""

from functools import cached_property

import numpy as np

from analysis_lib import limits
from analysis_lib.arrays import Floats, Ints, blocks, for_each
from analysis_lib.exact.counts import loops
from analysis_lib.nulls import EQUALLY_PROBABLE, SIDES, Alternative, Evidence, Nulls, Table


class CountNulls(Nulls):
    """`parameters` has a column for each null: its mean, its sd, and what defines it."""

    def __init__(self, family: int, parameters: list[Floats], low: Floats, high: Floats) -> None:
        self.family, self.parameters, self.low, self.high = family, np.array(parameters), low, high
        self.mean, self.sd = self.parameters[:2]
        self.approximate = np.zeros(len(low), bool)

    @classmethod
    def poisson(cls, mu: Floats) -> "CountNulls":
        low, high = np.zeros(len(mu)), np.where(mu > 0, np.inf, 0)
        return cls(loops.POISSON, [mu, np.sqrt(mu), mu], low, high)

    @classmethod
    def binomial(cls, p: Floats, n: Floats) -> "CountNulls":
        mean = n * p
        parameters = [mean, np.sqrt(mean * (1 - p)), n, p]
        return cls(loops.BINOMIAL, parameters, n * (p == 1), n * (p > 0))

    @classmethod
    def hypergeometric(cls, row: Floats, column: Floats, total: Floats) -> "CountNulls":
        """The top left entry of a 2x2 table, given its first row, first column and total."""
        low, high = np.maximum(column - (total - row), 0), np.minimum(row, column)
        mean = np.clip(row * column / np.maximum(total, 1), low, high)
        variance = mean * (total - row) * (total - column) / np.maximum(total * (total - 1), 1)
        parameters = [mean, np.sqrt(variance), row, column, total]
        return cls(loops.HYPERGEOMETRIC, parameters, low, high)

    @cached_property
    def _bulk(self) -> tuple[Floats, Floats]:
        """The first and last outcomes that matter: by Bernstein's inequality, 1e-18 lies beyond."""
        half = 14 + np.sqrt(196 + 84 * self.sd**2)
        first, last = np.ceil(self.mean - half), np.floor(self.mean + half)
        return np.maximum(first, self.low), np.minimum(last, self.high)

    @cached_property
    def size(self) -> Floats:  # type: ignore[override]
        return self._bulk[1] - self._bulk[0] + 1

    @property
    def one_support(self) -> bool:
        return bool((self.low == self.low[0]).all() and (self.high == self.high[0]).all())

    def evaluate(self, null: Ints, outcome: Floats, alternative: Alternative) -> Evidence:
        side, found = SIDES[alternative], np.empty((3, len(null)))

        def judge(at: slice) -> None:
            evidence = Evidence(*found[:, at])
            loops.evaluate(self.family, self.parameters, null[at], outcome[at], side, evidence)

        for_each(judge, blocks(len(null), size=int(np.clip(len(null) // 8, 2**11, 2**15))))
        return Evidence(*found)

    def tabulate(self, nulls: Ints, omit: float) -> Table:
        """If `omit` is 0, only an endless tail is cut."""
        first, last = (end[nulls] for end in self._bulk)
        if omit < 1e-18:
            high = self.high[nulls]
            first, last = self.low[nulls], np.where(high < np.inf, high, last)
            most = (last - first).max() + 1
            limits.refuse_beyond(limits.MAX_SHARED_SUPPORT, most, "outcomes in a support")
        table = Table.with_room(last - first + 1)
        loops.tabulate(self.family, self.parameters, nulls, first, float(omit), table)
        return table

    def log_ratio(self, null: Ints, outcome: Floats) -> Floats:
        """Each entry of the table against its expectation. An empty entry counts as a half."""
        log_ratio, varies = np.zeros(len(null)), self.sd[null] > 0
        mean, _, *given = self.parameters[:, null[varies]]
        entries = [(1, 0.0)]  # each is base + sign * outcome
        if self.family == loops.BINOMIAL:
            entries += [(-1, given[0])]
        elif self.family == loops.HYPERGEOMETRIC:
            row, column, total = given
            entries += [(-1, row), (-1, column), (1, total - row - column)]
        for sign, base in entries:
            expected = np.maximum(base + sign * mean, 1e-300)
            seen = np.maximum(base + sign * outcome[varies], np.minimum(expected, 1) / 2)
            log_ratio[varies] += sign * (np.log(seen) - np.log(expected))
        return log_ratio

    def log_min_p(self, alternative: Alternative) -> Floats:
        """The mass of an end of the support; if two-sided, of the rarer end, or of both if tied."""
        if self.family == loops.POISSON:
            return -self.mean if alternative == "less" else np.where(self.sd > 0, -np.inf, 0)
        nulls, ends = np.arange(len(self.sd)), (self.low, self.high)
        at_low, at_high = (self.evaluate(nulls, end, "less").log_mass for end in ends)
        if alternative != "two-sided":
            return at_low if alternative == "less" else at_high
        rarer, gap = np.minimum(at_low, at_high), np.abs(at_low - at_high)
        return np.minimum(rarer + (gap <= EQUALLY_PROBABLE) * (np.log(2) + gap / 2), 0)
