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

from analysis_lib.arrays import SAME_RANK, THREADS, Floats, Ints, batches, for_each, tally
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
    chance: Floats
    """Of the zone and of the shoulder, by side and null."""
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
    tests = tally(cells.null, region, cells.count, (len(nulls.sd), 3))

    # A null may be written out only if no outcome chose it, and its p-values follow its tails.
    usable, varies = nulls.fixed_in_advance and cells.ordered_by_tails, nulls.sd > 0
    wide = varies & (nulls.size > NARROW) if usable else varies
    slopes = _weights(wide.astype(float) @ tests, 1 - ZONE, LEAST_CENTRE)
    chance = np.empty((2, len(sides), len(wide)))
    chance[:] = zone * wide
    narrow = batches(np.flatnonzero(varies & ~wide), nulls.size)

    def jumps_in(part: int) -> Floats:
        jumps = np.zeros((len(sides) * _GRID_POINTS, len(Sums._fields)))
        for batch in narrow[part::THREADS]:
            table = nulls.tabulate(batch, OMITTED)
            _walk_tails(
                batch, table, (table.end - table.start).max(), sides, zone, tests, chance, jumps
            )
        return jumps

    jumps = reduce(iadd, for_each(jumps_in, range(min(len(narrow) or 1, THREADS))))
    tabulated = jumps.reshape(len(sides), _GRID_POINTS, -1).cumsum(axis=1)
    return Regions(side, p, region, chance, tabulated, np.array(slopes))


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
    nulls: Ints, table: Table, longest: int, sides: Ints, zone: float, tests: Floats,
    chance: Floats, jumps: Floats,
) -> None:  # fmt: skip
    """Walk into each null from its ends. That gives its chances, and the jumps of its F."""
    start, end, _, pmf = table
    places, masses = np.empty(longest, np.intp), np.empty(longest)  # of one null's jumps
    for j, null in enumerate(nulls):
        off_zones, c, n = 1.0, 1.0, np.uint64(0)
        for s, side in enumerate(sides):
            at, tail = end[j] - 1 if side > 0 else start[j], 0.0
            while tail + pmf[np.uint64(at)] <= zone * SAME:
                masses[n], tail, at = pmf[np.uint64(at)], tail + pmf[np.uint64(at)], at - side
                places[n] = s * _GRID_POINTS + _grid_point(np.float64(tail * SAME).view(np.int64))
                n += np.uint64(1)
            chance[IN_ZONE, s, null] = in_zone = tail
            while tail + pmf[np.uint64(at)] <= 2 * zone * SAME:
                tail, at = tail + pmf[np.uint64(at)], at - side
            chance[ON_SHOULDER, s, null] = tail - in_zone
            off_zones, c = off_zones - in_zone, c - tail
        weights = _weights(tests[null], off_zones, c)
        for i in range(n):
            place, mass = np.uint64(places[i]), masses[i]
            for group in range(len(weights)):
                jumps[place, group] += weights[group] * mass
