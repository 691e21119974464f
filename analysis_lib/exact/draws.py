"""Sums of scores drawn without replacement: the null model behind both rank tests."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import gammaln

from analysis_lib.arrays import Bools, Floats, dot


def log_choose(n: ArrayLike, k: ArrayLike) -> Floats:
    n, k = np.asarray(n), np.asarray(k)
    return gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1)


@dataclass(frozen=True)
class Draws:
    """Sums of `drawn` scores, without replacement. A row holds `sizes[g]` copies of `scores[g]`.

    The scores are whole numbers, and ascend along a row.
    """

    sizes: Floats
    scores: Floats
    drawn: Floats

    def __getitem__(self, rows: NDArray | slice) -> "Draws":
        return Draws(self.sizes[rows], self.scores[rows], self.drawn[rows])

    @cached_property
    def pool(self) -> Floats:
        return self.sizes.sum(axis=1)

    @cached_property
    def total(self) -> Floats:
        return dot(self.sizes, self.scores)

    @property
    def mean(self) -> Floats:
        return self.total * self.drawn / self.pool

    def reflected(self, rows: Bools) -> "Draws":
        """In the given rows, the sum of what was not drawn: its upper tail is our lower one."""
        return Draws(self.sizes, self.scores, np.where(rows, self.pool - self.drawn, self.drawn))

    def _lowest(self, count: Floats) -> Floats:
        """How many of each group are among the `count` lowest scores."""
        return np.clip(count[:, None] - self._below, 0, self.sizes)

    @cached_property
    def _below(self) -> Floats:
        return np.cumsum(self.sizes, axis=1) - self.sizes

    def minimum(self) -> Floats:
        return dot(self._lowest(self.drawn), self.scores)

    def maximum(self) -> tuple[Floats, Floats]:
        """The largest possible sum, and its log probability."""
        left = self._lowest(self.pool - self.drawn)
        divided = np.arange(len(left)), (left * (self.sizes - left)).argmax(axis=1)
        log_ways = log_choose(self.sizes[divided], left[divided])
        return self.total - dot(left, self.scores), log_ways - log_choose(self.pool, self.drawn)

    @cached_property
    def gaps(self) -> Floats:
        """The distance from each occupied score down to the next one; 0 elsewhere."""
        occupied = self.sizes > 0
        previous = np.maximum.accumulate(np.where(occupied, self.scores, -1), axis=1)[:, :-1]
        return (self.scores[:, 1:] - previous) * (occupied[:, 1:] & (previous >= 0))
