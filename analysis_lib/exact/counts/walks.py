"""Narrow laws of counts, summed term by term from one outcome down and up.

A term is an outcome's probability over that of the starting outcome, whose own term is 1. So a
p-value is (1 + the more extreme terms) / (1 + all the others), and needs no factorial.

Each term has to wait for the one before it. So many walks go side by side, each in a lane, and the
processor moves several of them at once.
"""

from math import inf, log, log1p
from typing import Any

import numpy as np

from analysis_lib.arrays import Floats, Ints
from analysis_lib.compiled import kernel, routine
from analysis_lib.exact.counts.laws import NEGLIGIBLE, Law, ratio, read_null
from analysis_lib.nulls import EQUALLY_PROBABLE, Evidence, Table

WIDTH = 32
Lanes = Any
"""A record with one array for each of these fields, and one element for each walk."""
FIELDS = (
    *("rate", "row", "column", "rest"),  # its `Law`
    *("k", "term"),  # the outcome that it has reached, and that outcome's term
    "last",  # an outcome that it must not pass; it stops at the end of the support anyway
    "rare",  # the total of its terms that are no more probable than the start, which is left out
    "likelier",  # the total of its other terms
)
LANES = np.dtype([(name, float, WIDTH) for name in FIELDS])


def idle_lanes() -> Lanes:
    """For the walks down, and for those up."""
    return np.zeros(2, LANES)


@kernel
def evaluate(
    family: int, parameters: Floats, nulls: Ints, outcome: Floats, side: int, cells: Ints,
    evidence: Evidence, down: Lanes, up: Lanes,
) -> None:  # fmt: skip
    """Fill in these cells' evidence. Where the terms overflow, the log mass is -inf."""
    mean = parameters[0]
    for first in range(0, len(cells), WIDTH):
        group = cells[first : first + WIDTH]
        for j, i in enumerate(group):
            null, k = read_null(family, parameters, nulls[i]), outcome[i]
            reach = inf if null.sd > 0 else 0.0
            _start(down, j, null.law, k, k - reach)
            _start(up, j, null.law, k, k + reach)
        while _advance(down, family, -1.0, NEGLIGIBLE):
            pass
        while _advance(up, family, 1.0, NEGLIGIBLE):
            pass
        for j, i in enumerate(group):
            below, above = down.rare[j] + down.likelier[j], up.rare[j] + up.likelier[j]
            if side == 0:
                extreme, others = down.rare[j] + up.rare[j], down.likelier[j] + up.likelier[j]
            else:
                extreme, others = (above, below) if side > 0 else (below, above)
            tail = above if outcome[i] > mean[nulls[i]] else below
            evidence.log_p[i] = -log1p(others / (1 + extreme))
            evidence.log_tail[i] = log((1 + tail) / (1 + below + above))
            evidence.log_mass[i] = -log(1 + below + above)


@kernel
def tabulate(
    family: int, parameters: Floats, nulls: Ints, lowest: Floats, most: Floats, omit: float,
    table: Table, terms: Floats, down: Lanes, up: Lanes,
) -> None:  # fmt: skip
    """Write out each null from its mean, within the `most` outcomes from `lowest` on.

    `terms` is room for those of a group of walks, by direction, step and lane.
    """
    (start, end, outcome, pmf), mean = table, parameters[0]
    for first in range(0, len(nulls), WIDTH):
        group = range(first, min(first + WIDTH, len(nulls)))
        for j, i in enumerate(group):
            null = read_null(family, parameters, nulls[i])
            _start(down, j, null.law, np.floor(null.mean), lowest[i])
            _start(up, j, null.law, np.floor(null.mean), lowest[i] + most[i] - 1)
        _record(down, family, -1.0, omit, terms[0])
        _record(up, family, 1.0, omit, terms[1])
        for j, i in enumerate(group):
            start[i] = end[i - 1] if i else 0  # close together, they stay in the cache
            at, k = np.uint64(start[i]), down.k[j]
            n_below, size = int(np.floor(mean[nulls[i]]) - k), int(up.k[j] - k) + 1
            mass = 1 / (1 + down.rare[j] + down.likelier[j] + up.rare[j] + up.likelier[j])
            for t in range(n_below):
                pmf[at + np.uint64(t)] = mass * terms[0, np.uint64(n_below - t), j]
            for t in range(size - n_below):
                pmf[at + np.uint64(n_below + t)] = mass * terms[1, t, j]
            for t in range(size):
                outcome[at + np.uint64(t)] = k + t
            end[i] = start[i] + size


@routine
def _start(lanes: Lanes, j: int, law: Law, k: float, last: float) -> None:
    lanes.rate[j], lanes.row[j], lanes.column[j], lanes.rest[j] = law[1:]
    lanes.k[j], lanes.last[j], lanes.term[j], lanes.rare[j], lanes.likelier[j] = k, last, 1, 0, 0


@routine
def _advance(lanes: Lanes, family: int, step: float, omit: float) -> bool:
    """Take a step wherever the terms ahead may exceed `omit` of the rare ones; False if nowhere.

    A branch would part the lanes, so each is computed and then kept or not.
    """
    moved = False
    for j in range(WIDTH):
        law = Law(family, lanes.rate[j], lanes.row[j], lanes.column[j], lanes.rest[j])
        fall = ratio(law, lanes.k[j], step)
        term = lanes.term[j] * fall
        moves = (lanes.k[j] != lanes.last[j]) & (fall > 0) & (lanes.term[j] < inf)
        # Once the terms fall, they fall ever faster: those ahead total at most term / (1 - fall).
        moves &= term >= omit * (1 + lanes.rare[j]) * (1 - fall)
        lanes.k[j] += step if moves else 0.0
        lanes.term[j] = term if moves else lanes.term[j]
        lanes.rare[j] += term if moves & (term <= 1 + EQUALLY_PROBABLE) else 0.0
        lanes.likelier[j] += term if moves & (term > 1 + EQUALLY_PROBABLE) else 0.0
        moved |= moves
    return moved


@routine
def _record(lanes: Lanes, family: int, step: float, omit: float, terms: Floats) -> None:
    """Keep the terms of every step. A walk that has ended repeats its last one."""
    for t in range(len(terms)):
        for j in range(WIDTH):
            terms[t, j] = lanes.term[j]
        if not _advance(lanes, family, step, omit):
            break
