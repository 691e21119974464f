"""Narrow laws of counts, summed term by term from one outcome down and up.

A term is an outcome's probability over that of the starting outcome, whose own term is 1. So a
p-value is (1 + the more extreme terms) / (1 + all the others), and needs no factorial.

Each term has to wait for the one before it. So many walks go side by side, each in a lane, and the
processor moves several of them at once.
"""

from math import log, log1p
from typing import Any

import numpy as np

from analysis_lib.arrays import Floats, Ints
from analysis_lib.compiled import kernel, routine
from analysis_lib.exact.counts.laws import NEGLIGIBLE, Law, ratio, read_null
from analysis_lib.nulls import EQUALLY_PROBABLE, Evidence, Table

WIDTH = 32
HUGE = 1e300  # no term is larger, so that every walk ends
Lanes = Any
"""A record with one array for each of these fields, and one element for each walk."""
FIELDS = (
    *("rate", "row", "column", "rest"),  # its `Law`
    *("k", "term"),  # the outcome that it has reached, and that outcome's term; 0 once it has ended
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
    """Fill in these cells' evidence. It is wrong where the log mass is below `LOG_TINY`."""
    mean = parameters[0]
    for first in range(0, len(cells), WIDTH):
        group = cells[first : first + WIDTH]
        for j, i in enumerate(group):
            law = read_null(family, parameters, nulls[i]).law
            _start(down, j, law, outcome[i])
            _start(up, j, law, outcome[i])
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
            _start(down, j, null.law, np.floor(null.mean))
            _start(up, j, null.law, np.floor(null.mean))
        _record(down, family, -1.0, omit, terms[0])
        _record(up, family, 1.0, omit, terms[1])
        for j, i in enumerate(group):
            start[i] = end[i - 1] if i else 0  # close together, they stay in the cache
            k, last = max(down.k[j], lowest[i]), min(up.k[j], lowest[i] + most[i] - 1)
            n_below, size = int(np.floor(mean[nulls[i]]) - k), int(last - k) + 1
            at = np.uint64(start[i])
            mass = 1 / (1 + down.rare[j] + down.likelier[j] + up.rare[j] + up.likelier[j])
            for t in range(n_below):
                pmf[at + np.uint64(t)] = mass * terms[0, np.uint64(n_below - t), j]
            for t in range(size - n_below):
                pmf[at + np.uint64(n_below + t)] = mass * terms[1, t, j]
            for t in range(size):
                outcome[at + np.uint64(t)] = k + t
            end[i] = start[i] + size


@routine
def _start(lanes: Lanes, j: int, law: Law, k: float) -> None:
    lanes.rate[j], lanes.row[j], lanes.column[j], lanes.rest[j] = law[1:]
    lanes.k[j], lanes.term[j], lanes.rare[j], lanes.likelier[j] = k, 1, 0, 0


@routine
def _advance(lanes: Lanes, family: int, step: float, least: float) -> bool:
    """Take a step in each walk whose next term is at least `least`; False if there is none.

    The terms fall ever faster, so a walk leaves out less than that share of its total.
    """
    moved = False
    for j in range(WIDTH):  # with no branch, which would part the lanes
        law = Law(family, lanes.rate[j], lanes.row[j], lanes.column[j], lanes.rest[j])
        term = lanes.term[j] * ratio(law, lanes.k[j], step)
        moves = term >= least
        term = min(term if moves else 0.0, HUGE)
        rare = term if term <= 1 + EQUALLY_PROBABLE else 0.0
        lanes.k[j], lanes.term[j] = lanes.k[j] + step * moves, term
        lanes.rare[j], lanes.likelier[j] = lanes.rare[j] + rare, lanes.likelier[j] + (term - rare)
        moved |= moves
    return moved


@routine
def _record(lanes: Lanes, family: int, step: float, omit: float, terms: Floats) -> None:
    """Keep the terms of every step."""
    for t in range(len(terms)):
        for j in range(WIDTH):
            terms[t, j] = lanes.term[j]
        if not _advance(lanes, family, step, omit):
            break
