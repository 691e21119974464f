"""Each test's place in its null, and what the nulls lead us to expect there.

On each side, the one-sided p-values up to `ZONE / sides` form the *zone*, where rejections are
made. Those up to twice that form the *shoulder*. The rest is the *centre*. F(t) is a null's chance
of a one-sided p-value of at most t, and c its chance of the centre.
"""

from functools import reduce
from operator import iadd
from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable

from analysis_lib.arrays import SAME_RANK, THREADS, Bools, Floats, Ints, batches, for_each
from analysis_lib.cells import Cells
from analysis_lib.compiled import kernel
from analysis_lib.nulls import NARROW, Table

IN_ZONE, ON_SHOULDER, CENTRE = range(3)
ZONE = 0.1  # of both sides together
LEAST_CENTRE = 1 - 2 * ZONE  # no null has a smaller c
SAME = 1 + SAME_RANK  # probabilities this close differ only by round-off
OMITTED = 1e-12  # from each tail of a tabulated null

# Sums of F are kept on a grid of 2^7 points to each doubling of t, from 2^-40 to 2^-3. Positive
# floats sort as their bits do, so a point is a float's exponent and the first 7 of its 52 digits.
_DROPPED_BITS = 52 - 7
_LOWEST = int(np.float64(2.0**-40).view(np.int64)) >> _DROPPED_BITS
_GRID_POINTS = (40 - 3) * 2**7


class Sums(NamedTuple):
    """Sums of F(t) over groups of tests, each divided by the null chance of being in the group."""

    everywhere: Floats
    off_zones: Floats
    in_centre: Floats
    off_shoulders: Floats
    """Divided by c, like the centre's, since it must bound the sum over any centre."""


class Regions(NamedTuple):
    side: Ints
    """Of each cell, as a position in `Cells.sides`."""
    p: Floats
    """Each cell's one-sided p-value on that side."""
    region: Ints
    reaches: Bools
    """Whether each null has a chance of a zone. Only those count towards the next two."""
    expected: Floats
    """How many tests the zone and the shoulder of each side would hold, if all were null."""
    least_c: float
    tabulated: Floats
    """The `Sums` over narrow nulls, by side and grid point."""
    slopes: Floats
    """The `Sums` over wide nulls, divided by t."""

    def sums(self, side: Ints, t: Floats) -> Sums:
        """Upper bounds, since each t is rounded up to the grid."""
        narrow = self.tabulated[side, _grid_point((t * SAME * SAME).view(np.int64))]
        return Sums(*(narrow + t[:, None] * self.slopes).T)


def regions(cells: Cells) -> Regions:
    nulls, sides = cells.nulls, np.array(cells.sides)
    zone = ZONE / len(sides)
    side, p = cells.one_sided_pvalues()
    region = np.add(p > zone * SAME, p > 2 * zone * SAME, dtype=np.intp)

    # A null may be written out only if no outcome chose it, and its p-values follow its tails.
    usable, varies = nulls.fixed_in_advance and cells.ordered_by_tails, nulls.sd > 0
    wide = varies & (nulls.size > NARROW) if usable else varies
    of_wide = np.flatnonzero(wide[cells.null])
    wide_tests = np.bincount(region[of_wide], cells.count[of_wide], 3).astype(float)
    slopes = np.array(_weights(wide_tests, 1 - ZONE, LEAST_CENTRE))
    narrow, reaches = batches(np.flatnonzero(varies & ~wide), nulls.size), wide.copy()

    def walk(part: int) -> tuple[Floats, Floats, float]:
        jumps = np.zeros((len(sides) * _GRID_POINTS, len(Sums._fields)))
        expected, least_c = np.zeros((2, len(sides))), 1.0
        for batch in narrow[part::THREADS]:
            table, at = nulls.tabulate(batch, OMITTED), np.searchsorted(cells.null, batch[0])
            given = batch, table, (table.end - table.start).max(), sides, zone
            placed = cells.null[at:], region[at:], cells.count[at:]
            least_c = min(least_c, _walk_tails(*given, placed, reaches, expected, jumps))
        return jumps, expected, least_c

    parts = range(min(len(narrow) or 1, THREADS))
    jumps, expected, least_c = zip(*for_each(walk, parts), strict=True)
    tabulated = reduce(iadd, jumps).reshape(len(sides), _GRID_POINTS, -1).cumsum(axis=1)
    in_all = sum(expected) + zone * wide_tests.sum()
    least_of_all = min(*least_c, LEAST_CENTRE if wide.any() else 1.0)
    return Regions(side, p, region, reaches, in_all, least_of_all, tabulated, slopes)


@register_jitable
def _weights(tests: Floats, off_zones: float, c: float) -> tuple:
    """What multiplies a null's F in each of the `Sums`, given how many tests it has where."""
    zoned, shouldered, central = tests[IN_ZONE], tests[ON_SHOULDER], tests[CENTRE]
    outside = shouldered + central
    return zoned + outside, outside / off_zones, central / c, (zoned + central) / c


@register_jitable
def _grid_point(bits: Ints | np.int64) -> Ints:
    """From a float's leading bits, since a search would take longer than all the rest."""
    return np.maximum((bits >> _DROPPED_BITS) - _LOWEST, 0)


@kernel
def _walk_tails(
    nulls: Ints, table: Table, longest: int, sides: Ints, zone: float, placed: tuple,
    reaches: Bools, expected: Floats, jumps: Floats,
) -> float:  # fmt: skip
    """Walk into each null from its ends, which gives its chances and the jumps of its F.

    `placed` is the null, region and count of each cell. Adds to the last three arguments, and
    returns the least c.
    """
    (start, end, _, pmf), (null_of, region, count) = table, placed
    places, masses = np.empty(longest, np.intp), np.empty(longest)  # of one null's jumps
    in_zone, up_to_centre, tests = np.empty(len(sides)), np.empty(len(sides)), np.empty(3)
    cell, least_c = 0, 1.0
    for j, null in enumerate(nulls):
        tests[IN_ZONE] = tests[ON_SHOULDER] = tests[CENTRE] = 0
        while cell < len(count) and null_of[cell] <= null:
            tests[region[cell]] += count[cell] * (null_of[cell] == null)
            cell += 1
        off_zones, c, n = 1.0, 1.0, np.uint64(0)
        for s, side in enumerate(sides):
            at, tail = end[j] - 1 if side > 0 else start[j], 0.0
            while tail + pmf[np.uint64(at)] <= zone * SAME:
                masses[n], tail, at = pmf[np.uint64(at)], tail + pmf[np.uint64(at)], at - side
                places[n] = s * _GRID_POINTS + _grid_point(np.float64(tail * SAME).view(np.int64))
                n += np.uint64(1)
            in_zone[s], off_zones = tail, off_zones - tail
            reaches[null] |= tail > 0
            while tail + pmf[np.uint64(at)] <= 2 * zone * SAME:
                tail, at = tail + pmf[np.uint64(at)], at - side
            up_to_centre[s], c = tail, c - tail
        weights = _weights(tests, off_zones, c)
        for i in range(n):
            place, mass = np.uint64(places[i]), masses[i]
            for group in range(len(weights)):
                jumps[place, group] += weights[group] * mass
        if reaches[null]:
            least_c, its_tests = min(least_c, c), weights[0]
            for s in range(len(sides)):
                expected[IN_ZONE, s] += its_tests * in_zone[s]
                expected[ON_SHOULDER, s] += its_tests * (up_to_centre[s] - in_zone[s])
    return least_c
