"""What a rank test can be asked later: its effect sizes, and its result under shuffled labels."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from analysis_lib.arrays import Floats, Ints, distinct, for_each
from analysis_lib.cells import Cells, Observations, Tests
from analysis_lib.exact.ranks.matrices import Rows
from analysis_lib.exact.ranks.patterns import Samples, rank_cells
from analysis_lib.exact.ranks.shifts import critical_distances, shift_quantiles


@dataclass(frozen=True)
class RankEffects(Observations):
    samples: Samples

    def estimate(self, tests: Tests) -> Floats:
        return self._quantiles(np.zeros((len(tests), 1)), None)[:, 0]

    def interval(self, tests: Tests, rows: Ints) -> Floats:
        sizes = self._totals[0][rows].astype(np.intp)
        design, example = distinct(*sizes.T)
        distance = critical_distances(sizes[example], self.samples.paired)[design]
        offsets = np.zeros((len(tests), 2))
        offsets[rows] = np.outer(distance, [-1, 1])
        return self._quantiles(offsets, rows)[rows].T

    def log2_ratio(self, tests: Tests) -> Floats:
        values = self.samples.values
        sizes, sums = self._totals
        n_x, n_y = sizes[:, ::2], sizes[:, 1::2]
        with np.errstate(divide="ignore", invalid="ignore"):
            if ((values.data if sparse.issparse(values) else values) < 0).any():
                return np.full(len(tests), np.nan)
            # Each stratum's means count by n_x n_y / (n + 1), as its differences do in the test.
            x, y = sums[:, ::2] * n_y / (n_x + n_y + 1), sums[:, 1::2] * n_x / (n_x + n_y + 1)
            return np.log2(x.sum(axis=1) / y.sum(axis=1))

    def shuffled(self, tests: Tests, times: int, rng: np.random.Generator) -> Iterator[Cells]:
        # Shuffles share most of their nulls, so they are tested together.
        shuffles = [self.samples.shuffled(rng) for _ in range(times)]
        together, cell_of_row = rank_cells(*shuffles, alternative=tests.alternative)
        return (together.recounted(cell[cell >= 0]) for cell in np.split(cell_of_row, times))

    @cached_property
    def _totals(self) -> Floats:
        """How many values each row has in each part, and their sum."""
        samples = self.samples
        totals = np.empty((2, samples.values.shape[0], len(samples.amounts(slice(1)).zeros)))

        def add_up(rows: Rows) -> None:
            values, edges, zeros = samples.amounts(rows)
            parts = sparse.csc_array((np.ones(edges[-1]), np.arange(edges[-1]), edges))
            present = ~np.isnan(values)
            totals[:, rows] = present @ parts + zeros, np.where(present, values, 0) @ parts

        for_each(add_up, samples.row_blocks())
        return totals

    def _quantiles(self, offsets: Floats, wanted: Ints | None) -> Floats:
        samples, found = self.samples, np.empty_like(offsets)

        def select(rows: Rows) -> None:
            found[rows] = shift_quantiles(*samples.sorted(rows), samples.paired, offsets[rows])

        for_each(select, samples.row_blocks(wanted))
        return found
