"""The nulls of rank tests, one for each distinct pattern of ties."""

import math

import numpy as np

from analysis_lib.arrays import Bools, Floats, Ints, batches, blocks, for_each
from analysis_lib.compiled import kernel, routine
from analysis_lib.exact.ranks import counting, scores
from analysis_lib.exact.ranks.approximation import LOG_UNDERFLOW, tails
from analysis_lib.exact.ranks.scores import PAIRED, ROUND_OFF, Patterns, Records
from analysis_lib.nulls import NARROW, SIDES, Alternative, Evidence, Nulls, Table

MOST_KEPT = 2**22  # outcomes, in all the tables that are kept
FACTS = np.dtype(
    [(name, float) for name in ("mean", "unit", "sd", "size")]
    + [(name, float) for name in ("lowest", "log_at_lowest", "highest", "log_at_highest")]  # sums
    + [("on_lattice", bool), ("skewed", bool)],
    align=True,
)


class RankNulls(Nulls):
    """Null j is that of `mean + unit * sum`, for the sum of scores that pattern j describes."""

    two_sided_by_distance = True

    def __init__(self, patterns: Patterns, stratified: bool) -> None:
        facts = np.empty(len(patterns.start), FACTS)
        for_each(
            lambda block: _describe(patterns.of(block), stratified, facts[block]),
            blocks(len(facts), size=2048),
        )
        self.patterns, self.facts, self.unit = patterns, facts, facts["unit"]
        self.mean, self.sd, self.size = (facts[name].copy() for name in ("mean", "sd", "size"))
        self.approximate = np.isinf(self.size)  # too costly to count
        # The default method will ask for the tables of the narrow nulls again.
        narrow = self.size <= NARROW
        self._is_kept = narrow & (np.cumsum(np.where(narrow, self.size, 0)) <= MOST_KEPT)
        self._kept = Table.with_room(np.where(self._is_kept, self.size, 0))
        self._is_counted = np.zeros(len(facts), bool)

    def evaluate(self, null: Ints, outcome: Floats, alternative: Alternative) -> Evidence:
        """Look each outcome up in its null's table, or else approximate its tails."""
        found, side = np.empty((3, len(null))), SIDES[alternative]
        evidence = Evidence(*found)
        first_cell = np.append(0, np.cumsum(np.bincount(null, minlength=len(self.mean))))

        def look_up(nulls: Ints) -> None:
            table = self.tabulate(nulls, 0)
            _look_up(table, nulls, self.facts, first_cell, outcome, side, evidence)

        def approximate(cells: Ints) -> None:
            found[:, cells] = self._approximate(null[cells], outcome[cells], side)

        kept, others = map(np.flatnonzero, (self._is_kept, ~self.approximate & ~self._is_kept))
        for_each(look_up, batches(others, self.size) + batches(kept, self.size))
        # Even a table fails an outcome whose tail underflows.
        left = np.flatnonzero(self.approximate[null] | (evidence.log_tail < LOG_UNDERFLOW))
        for_each(approximate, filter(len, np.array_split(left, 8)))
        return evidence

    def tabulate(self, nulls: Ints, omit: float) -> Table:
        keep = self._is_kept[nulls].all()
        table = self._kept.of(nulls) if keep else Table.with_room(self.size[nulls])
        if not self._is_counted[nulls].all():
            _count(self.patterns.of(nulls), self.facts, nulls, table)
        if keep:
            self._kept.end[nulls], self._is_counted[nulls] = table.end, True
        return table

    def _approximate(self, null: Ints, outcome: Floats, side: int) -> Evidence:
        sums = (outcome - self.mean[null]) / self.unit[null]
        sign, distance = np.where(sums > 0, 1, -1), np.abs(sums)
        log_tail, log_mass = tails(self.patterns.of(null), sign, distance)
        log_p = log_tail.copy()

        def other_tail(cells: Bools, threshold: Floats) -> Floats:
            return tails(self.patterns.of(null[cells]), -sign[cells], threshold[cells])[0]

        if side == 0:  # add the tail beyond the mirror image, which differs if the null is skewed
            skewed = self.facts["skewed"][null]
            log_p[skewed] = other_tail(skewed, distance)
            log_p = np.where(distance < ROUND_OFF, 0, np.minimum(np.logaddexp(log_tail, log_p), 0))
        else:
            log_p[sign != side] = other_tail(sign != side, -distance)
        return Evidence(log_p, log_tail, log_mass)

    def log_min_p(self, alternative: Alternative) -> Floats:
        below, above = self.facts["log_at_lowest"], self.facts["log_at_highest"]
        if alternative != "two-sided":
            return above if alternative == "greater" else below
        lead = self.facts["highest"] + self.facts["lowest"]  # how much further the top end lies
        either = np.minimum(np.logaddexp(below, above), 0)
        return np.select([lead > ROUND_OFF, lead < -ROUND_OFF], [above, below], either)

    @property
    def one_support(self) -> bool:
        on_a_grid = self.unit.min() > 0.5 / scores.FINEST
        return bool(self.patterns.numbers[0] == PAIRED or (on_a_grid and np.ptp(self.mean) == 0))


@kernel
def _describe(patterns: Patterns, stratified: bool, facts: Records) -> None:
    room = scores.room_for(patterns)
    for j, null in enumerate(facts):
        # The strata and their tie groups. Scores are weighted in units of 1 / denominator.
        strata, groups, samples, mean, denominator = scores.unpack(patterns, j, room)
        scale = 1 if stratified else samples + 1  # undoes van Elteren's weight
        null.mean, null.unit = scale * mean, scale / (2 * denominator)
        null.sd = null.unit * math.sqrt(scores.cumulants(strata, groups)[0])
        null.highest, null.log_at_highest = scores.extreme(strata, groups, 1.0)
        depth, null.log_at_lowest = scores.extreme(strata, groups, -1.0)
        null.lowest, null.skewed = -depth, False
        paired = patterns.numbers[patterns.start[j]] == PAIRED
        null.size, null.on_lattice = counting.plan(strata, groups, paired, null.highest + depth)
        for s in strata:
            null.skewed |= 2 * s.drawn != s.size


@kernel
def _count(patterns: Patterns, facts: Records, nulls: Ints, table: Table) -> None:
    room, (start, end, outcome, pmf) = scores.room_for(patterns), table
    for j, null in enumerate(nulls):
        strata, groups = scores.unpack(patterns, j, room)[:2]
        mean, unit, at = facts[null].mean, facts[null].unit, np.uint64(start[j])
        if facts[null].on_lattice:
            step, lowest = scores.lattice_step(strata, groups), facts[null].lowest
            for t, chance in enumerate(counting.count_on_lattice(strata, groups, step)):
                outcome[at], pmf[at] = mean + unit * (lowest + t * step), chance
                at += np.uint64(chance > 0)
        else:
            sums = counting.count_in_lists(strata, groups, np.nan)[0]
            for t in range(len(sums)):
                outcome[at], pmf[at], at = mean + unit * sums[t, 0], sums[t, 1], at + np.uint64(1)
        end[j] = at


@kernel
def _look_up(
    table: Table, nulls: Ints, facts: Records, first_cell: Ints, observed: Floats, side: int,
    evidence: Evidence,
) -> None:  # fmt: skip
    """Fill in the `Evidence` of these nulls' cells."""
    longest = scores.longest_range(table.start, table.end)
    below, from_here = np.empty(longest + 1), np.empty(longest + 1)
    for j, null in enumerate(nulls):
        first, end = table.start[j], table.end[j]
        outcome, pmf, n = table.outcome[first:end], table.pmf[first:end], end - first
        mean, round_off = facts[null].mean, ROUND_OFF * facts[null].unit
        total = upper = below[0] = from_here[n] = 0.0
        for t in range(n):  # from both ends, so that both tails keep their digits
            back = np.uint64(n - 1 - t)
            total, upper = total + pmf[t], upper + pmf[back]
            below[t + 1], from_here[back] = total, upper
        for cell in range(first_cell[null], first_cell[null + 1]):
            x = observed[cell]
            at = _how_many_below(outcome, x - round_off)
            image = 2 * mean - x + (round_off if x > mean else -round_off)
            mirror = _how_many_below(outcome, image)
            less, greater = below[min(at + 1, n)], from_here[at]
            tail, far = (greater, below[mirror]) if x > mean else (less, from_here[mirror])
            p = (greater if side > 0 else less if side < 0 else tail + far) / total
            evidence.log_p[cell] = math.log(p) if p < 1 - 1e-13 else 0
            evidence.log_tail[cell] = math.log(min(tail / total, 1.0))
            evidence.log_mass[cell] = math.log(min(pmf[min(at, n - 1)], tail, total) / total)


@routine
def _how_many_below(ascending: Floats, value: float) -> int:
    """As `np.searchsorted`, which takes much longer to compile."""
    low, width = 0, len(ascending)
    while width > 1:
        half = width // 2
        low = low + half if ascending[np.uint64(low + half - 1)] < value else low
        width -= half
    return low + (ascending[low] < value)
