"""What a rank test can be asked later: its effect sizes, and its result under shuffled labels."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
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
        sizes = np.empty((len(tests), len(self.samples.amounts(slice(1)).zeros)), np.intp)
        self._fill(sizes, lambda block: self._totals(block)[0], rows)
        design, example = distinct(*sizes[rows].T)
        distance = critical_distances(sizes[rows[example]], self.samples.paired)[design]
        offsets = np.zeros((len(tests), 2))
        offsets[rows] = np.outer(distance, [-1, 1])
        return self._quantiles(offsets, rows)[rows].T

    def log2_ratio(self, tests: Tests) -> Floats:
        def of_block(rows: Rows) -> Floats:
            sizes, sums = self._totals(rows)
            n_x, n_y = sizes[:, ::2], sizes[:, 1::2]
            with np.errstate(divide="ignore", invalid="ignore"):
                # A stratum's means count by n_x n_y / (n + 1), as its differences do in the test.
                x, y = sums[:, ::2] * n_y / (n_x + n_y + 1), sums[:, 1::2] * n_x / (n_x + n_y + 1)
                return np.log2(x.sum(axis=1) / y.sum(axis=1))

        values, found = self.samples.values, np.full(len(tests), np.nan)
        negative = np.nanmin(values.data if sparse.issparse(values) else values, initial=0) < 0
        return found if negative else self._fill(found, of_block, None)

    def shuffled(self, tests: Tests, times: int, rng: np.random.Generator) -> Iterator[Cells]:
        # Shuffles share most of their nulls, so they are tested together.
        shuffles = [self.samples.shuffled(rng) for _ in range(times)]
        together, cell_of_row = rank_cells(*shuffles, alternative=tests.alternative)
        return (together.recounted(cell[cell >= 0]) for cell in np.split(cell_of_row, times))

    def _totals(self, rows: Rows) -> tuple[Floats, Floats]:
        """How many values each row has in each part, and their sum."""
        values, edges, zeros = self.samples.amounts(rows)
        parts = sparse.csc_array((np.ones(edges[-1]), np.arange(edges[-1]), edges))
        present = ~np.isnan(values)
        return present @ parts + zeros, np.where(present, values, 0) @ parts

    def _quantiles(self, offsets: Floats, wanted: Ints | None) -> Floats:
        def of_block(rows: Rows) -> Floats:
            return shift_quantiles(*self.samples.sorted(rows), self.samples.paired, offsets[rows])

        return self._fill(np.empty_like(offsets), of_block, wanted)

    def _fill(self, found: NDArray, of_block: Callable, wanted: Ints | None) -> NDArray:
        """Fill in the wanted rows, or all of them, a block at a time."""

        def fill(rows: Rows) -> None:
            found[rows] = of_block(rows)

        for_each(fill, self.samples.row_blocks(wanted))
        return found
