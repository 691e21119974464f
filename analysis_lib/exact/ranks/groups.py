"""Rank two groups of samples, within strata if there are any."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import ClassVar

import numpy as np
from scipy import sparse

from analysis_lib.arrays import BLOCK, Floats, Ints, blocks
from analysis_lib.compiled import kernel, routine
from analysis_lib.exact.ranks import matrices
from analysis_lib.exact.ranks.matrices import Matrix, Parts, Rows
from analysis_lib.exact.ranks.scores import Pattern

CLOSE = 16  # places; values this near are tied, since only round-off parts them
MISSING = 2**63 - 1  # the key that sorts last


@dataclass(frozen=True)
class Groups:
    values: Matrix
    part: Ints
    """For each column: twice its stratum's number, plus 1 if it belongs to y."""
    stratified: bool
    paired: ClassVar[bool] = False

    def rank(self, rows: Rows) -> tuple[Floats, Pattern]:
        """Each row's rank sum less its null mean, NaN if it is untestable; and its ties."""
        values, edges, zeros = self._in_parts(matrices.within_floats(self.values[rows]))
        keys = _sort_keys(values, np.repeat(np.arange(len(zeros)) % 2, np.diff(edges)))
        for first, end in pairwise(edges[::2]):
            keys[:, first:end].sort()
        return _rank_sorted(keys, edges, zeros, self.stratified)

    def batches(self, rows: Ints | None = None) -> list[Rows]:
        if not sparse.issparse(self.values):
            return matrices.batches(self.values, rows)
        # A batch is as wide as its fullest row, so it takes rows with about as many entries.
        rows = np.arange(self.values.shape[0]) if rows is None else rows
        doublings = np.frexp(np.diff(self.values.indptr)[rows])[1]
        found: list[Rows] = []
        for power in np.unique(doublings).tolist():
            alike, width = rows[doublings == power], np.minimum(self._sizes, 2**power).sum()
            found += [alike[block] for block in blocks(len(alike), width, 4 * BLOCK)]
        return found

    def shuffled(self, rng: np.random.Generator) -> "Groups":
        part, stratum = np.empty_like(self.part), self.part // 2
        part[np.lexsort([rng.random(len(part)), stratum])] = np.sort(self.part)
        return replace(self, part=part)

    def amounts(self, rows: Rows) -> Parts:
        """The values whose means are compared."""
        return self._in_parts(self.values[rows].astype(float))

    def sorted(self, rows: Rows) -> Parts:
        """The values whose differences x - y estimate the shift."""
        parts = self._in_parts(matrices.near_zero(self.values[rows]))
        for first, end in pairwise(parts.edges):
            parts.values[:, first:end].sort()
        return parts

    @cached_property
    def _sizes(self) -> Ints:
        return np.bincount(self.part, minlength=2 * (self.part.max() // 2 + 1))

    def _in_parts(self, block: Matrix) -> Parts:
        if not sparse.issparse(block):
            if (np.diff(self.part) < 0).any():
                block = block.take(np.argsort(self.part), axis=1)
            return Parts(block, np.append(0, np.cumsum(self._sizes)), np.zeros_like(self._sizes))
        listed = np.minimum(self._sizes, np.diff(block.indptr).max() + 1)
        edges = np.append(0, np.cumsum(listed))
        values = _pack(block.indptr.astype(np.intp), self.part[block.indices], block.data, edges)
        return Parts(values, edges, self._sizes - listed)


@kernel
def _sort_keys(values: Floats, in_y: Ints) -> Ints:
    """Twice each value's place among the floats (every other one), plus 1 for y.

    Sorting these is several times quicker than `argsort`, or than merging the sorted groups.
    """
    keys = np.empty(values.shape, np.int64)
    for r in range(len(values)):
        for j in range(len(in_y)):
            value = values[r, j]
            place = np.float64(abs(value)).view(np.int64) >> 1
            key = 2 * (-place if value < 0 else place) + in_y[j]
            keys[r, j] = MISSING if np.isnan(value) else key
    return keys


@kernel
def _rank_sorted(keys: Ints, edges: Ints, zeros: Ints, stratified: bool) -> tuple[Floats, Pattern]:
    """The rank sum less its mean is half the sum of sign(x - y), over every x and y."""
    centred = np.empty(len(keys))
    patterns = np.empty((len(keys), keys.shape[1] + len(edges)), np.int32)
    for r in range(len(keys)):
        at, total, testable = 0, 0.0, False
        for x in range(0, len(zeros), 2):  # each stratum's first part
            row, i = keys[r, edges[x] : edges[x + 2]], 0
            head, at, previous = at, at + 1, -MISSING
            signs = n_x = n_y = below_x = below_y = 0
            while i < len(row) and row[np.uint64(i)] != MISSING:
                key = row[np.uint64(i)]
                place, new_x, new_y, i = key >> 1, 1 - (key & 1), key & 1, i + 1
                if place == 0:  # zeros may abound, so they are taken all at once
                    new_x, new_y = _occurrences(row, 0), _occurrences(row, 1)
                    i, new_x, new_y = i - 1 + new_x + new_y, new_x + zeros[x], new_y + zeros[x + 1]
                untied = place > previous + CLOSE  # multiplying by it is quicker than a branch
                below_x, below_y = max(below_x, untied * n_x), max(below_y, untied * n_y)
                signs += new_x * below_y - new_y * below_x
                at, n_x, n_y, previous = at + untied, n_x + new_x, n_y + new_y, place
                patterns[r, np.uint64(at)] = n_x + n_y - below_x - below_y
            patterns[r, head], patterns[r, head + 1], at = n_x, at - head - 1, at + 1
            total += signs / (2 * (n_x + n_y + 1) if stratified else 2)
            testable |= n_x > 0 and n_y > 0
        centred[r], patterns[r, -1] = total if testable else np.nan, at
    return centred, patterns


@routine
def _occurrences(keys: Ints, key: int) -> int:
    count = 0
    for i in range(len(keys)):
        count += keys[i] == key
    return count


@kernel
def _pack(indptr: Ints, part: Ints, data: Floats, edges: Ints) -> Floats:
    """Sparse rows as dense ones, with the entries of each part at its start."""
    values, free = np.zeros((len(indptr) - 1, edges[-1])), np.empty(len(edges), np.intp)
    for r in range(len(values)):
        for j in range(len(edges)):
            free[j] = edges[j]
        for entry in range(indptr[r], indptr[r + 1]):
            values[r, free[part[entry]]] = data[entry]
            free[part[entry]] += 1
    return values
