"""The tests' nulls in the one form that tilted kernels are fitted on: short lists of atoms.

A null with few outcomes is listed as it is. A wide one is as good as continuous, so its tests
move to normal scores, on a fine grid that all nulls of about its width share. That keeps the
fit small for any number of tests and any size of count.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtr, ndtri

from analysis_lib.arrays import Floats, Ints, distinct
from analysis_lib.cells import Cells
from analysis_lib.exact.count_nulls import CountNulls
from analysis_lib.exact.nulls import Table

MOST_ATOMS = 1_000_000
WIDEST_COUNT_SD = 30
RAREST = -42  # log probability; anything rarer is read as the last atom that is kept
Z_STEP, Z_END = 0.01, 9
REACH_STEP = 0.15  # relative
POOLING_STEP = 0.02  # in null standard deviations


@dataclass(frozen=True)
class WorkingNulls:
    """Atoms are listed null by null. A kernel multiplies `pmf` by exp(theta * score)."""

    null: Ints  # of each atom
    score: Floats
    pmf: Floats
    reach: Floats  # of each null: about the standard deviation of its scores
    atom: Ints  # of each cell; -1 where the null has one outcome, and so says nothing

    @cached_property
    def first(self) -> Ints:
        return np.flatnonzero(np.diff(self.null, prepend=-1))


def working_nulls(cells: Cells) -> WorkingNulls:
    nulls = cells.nulls
    eligible = nulls.sd > 0
    null, outcome = cells.null, cells.outcome
    if isinstance(nulls, CountNulls):
        eligible &= nulls.sd <= WIDEST_COUNT_SD
        if nulls.table_size[eligible].sum() > MOST_ATOMS:
            stand_in = _stand_ins(nulls, eligible)
            null = stand_in[cells.null]
            outcome = outcome - nulls.low[cells.null] + nulls.low[null]
            eligible &= stand_in == np.arange(len(stand_in))

    parts: list[tuple[Ints, Floats, Floats, Floats]] = []
    atom, listed = np.full(len(null), -1), 0
    order = np.argsort(null, kind="stable")
    for table in nulls.tables(nulls.narrowest(MOST_ATOMS, eligible)):
        cell, row = table.members(null[order])
        cell = order[cell]
        kept = table.log_pmf > RAREST
        size = kept.sum(axis=1)
        before = (np.cumsum(kept, axis=1) - kept)[row, table.locate(row, outcome[cell])]
        atom[cell] = listed + (np.cumsum(size) - size)[row] + np.minimum(before, size[row] - 1)
        scores = _scores(cells, table)
        parts.append((size, scores[kept], np.exp(table.log_pmf[kept]), nulls.reach[table.nulls]))
        listed += size.sum()

    wide = np.flatnonzero((atom < 0) & (nulls.sd[cells.null] > 0))
    if len(wide):
        log_reach = np.rint(np.log(nulls.reach[cells.null[wide]]) / REACH_STEP)
        kind, example = distinct(log_reach)
        reach = np.exp(REACH_STEP * log_reach[example])
        edges = np.linspace(-Z_END, Z_END, round(2 * Z_END / Z_STEP) + 1)
        z = (edges[1:] + edges[:-1]) / 2
        pmf = ndtr(Z_STEP / 2 - np.abs(z)) - ndtr(-Z_STEP / 2 - np.abs(z))
        # The whole tail, not the mid-p, so that whatever discreteness is left errs towards the null.
        position = np.searchsorted(edges[1:-1], cells.outward(cells.log_tail)[wide])
        atom[wide] = listed + kind * len(z) + position
        size = np.full(len(reach), len(z))
        parts.append((size, np.outer(reach, z).ravel(), np.tile(pmf, len(reach)), reach))

    size, score, pmf, reach = map(np.concatenate, zip(*parts, strict=True))
    return WorkingNulls(np.repeat(np.arange(len(size)), size), score, pmf, reach, atom)


def _scores(cells: Cells, table: Table) -> Floats:
    """Counts are tilted as they are, which gives their exact alternatives.

    For other statistics no alternative is exact, and a shift in the normal score is a good
    model whatever the shape of the null.
    """
    if isinstance(cells.nulls, CountNulls):
        return table.outcome - cells.nulls.mean[table.nulls, None]
    half = np.exp(table.log_pmf) / 2
    lower, upper = np.exp(table.log_lower) - half, np.exp(table.log_upper) - half
    z = np.where(lower < upper, 1, -1) * ndtri(np.clip(np.minimum(lower, upper), 1e-300, 0.5))
    return z * cells.nulls.reach[table.nulls, None]


def _stand_ins(nulls: CountNulls, eligible: np.ndarray) -> Ints:
    """For each null, the middle one of those that are nearly the same."""
    alike = np.flatnonzero(eligible)
    sd, low = nulls.sd[alike], nulls.low[alike]
    kind, _ = distinct(
        np.rint(2 * np.log(sd) / POOLING_STEP).astype(np.intp),
        np.rint((nulls.mean[alike] - low) / sd / POOLING_STEP),
        np.minimum(nulls.high[alike] - low, 8),
    )
    size = np.bincount(kind)
    middle = np.argsort(kind, kind="stable")[np.cumsum(size) - (size + 1) // 2]
    stand_in = np.arange(len(eligible))
    stand_in[alike] = alike[middle][kind]
    return stand_in
