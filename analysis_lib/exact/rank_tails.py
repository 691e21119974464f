"""Tail probabilities of rank sums that are too costly to count.

A saddlepoint approximation is accurate far into the tail if the distribution is smooth. Large
tie groups make it lumpy: with forty non-zeros among a thousand values, the sum moves in steps of
hundreds of ranks. So we estimate the error that the lumps cause. Where it matters and one tie
group dominates, we condition on how many were drawn from it, and approximate each case afresh.
Where none dominates, we invert the characteristic function.
"""

import numpy as np

from analysis_lib.arrays import Bools, Floats, Ints, blocks, dot
from analysis_lib.exact.draws import Draws, log_choose
from analysis_lib.exact.inversion import inverted
from analysis_lib.exact.saddlepoint import Saddlepoint, saddlepoint

TOLERANCE = 0.03  # the relative error from lumps that one case may have
SHARED_TOLERANCE = 0.01  # the error that the minor cases of one split may add together
LOG_SMALLEST_REFINED = np.log(1e-9)
FEW_COINS = 1.5  # a count with less variance than this leaves the sum far from normal
SOME_COINS = 10  # with less than this, even a badly fitting lattice leaves lumps
CHEAP_INVERSION = 20_000  # about the number of frequencies
DEEPEST = 4
MOST_HARMONICS = 24


def log_upper_tail(draws: Draws, threshold: Floats) -> Floats:
    """log P(sum >= threshold) for each row."""
    return np.minimum(_refined(draws, np.rint(threshold), None, 0), 0)


def _refined(draws: Draws, threshold: Floats, log_slack: Floats | None, depth: int) -> Floats:
    """`log_slack` is an absolute error that does not matter to the caller."""
    lowest, (highest, log_at_highest) = draws.minimum(), draws.maximum()
    log_tail = np.where(threshold <= lowest, 0.0, -np.inf)
    rows = np.flatnonzero((lowest < threshold) & (threshold <= highest))
    step = np.gcd.reduce(draws.gaps[rows].astype(np.int64), axis=1).astype(float)
    threshold = lowest[rows] + step * np.ceil((threshold - lowest)[rows] / step)
    at_top = threshold == highest[rows]
    log_tail[rows[at_top]] = log_at_highest[rows[at_top]]
    rows, step, threshold = rows[~at_top], step[~at_top], threshold[~at_top]
    if len(rows) == 0:
        return log_tail
    draws = draws if len(rows) == len(log_tail) else draws[rows]
    point = saddlepoint(draws, threshold - step / 2, step)
    log_tail[rows] = point.log_tail
    if log_slack is None:
        slack = np.where(point.log_tail < LOG_SMALLEST_REFINED, np.inf, 0)
    else:
        slack = np.exp(np.minimum(log_slack[rows] - point.log_tail, 50))
    groups = np.count_nonzero(draws.sizes, axis=1)
    lumpy = _is_lumpy(draws, point, step, TOLERANCE + slack)
    costly = point.sd / step * np.sqrt(draws.pool) > CHEAP_INVERSION
    dominated = (3 * draws.sizes.max(axis=1) >= draws.pool) & costly & (depth < DEEPEST)
    dominated |= groups <= 3  # then the cases are plain hypergeometric tails
    if len(at := np.flatnonzero(lumpy & ~dominated)):
        chosen = Saddlepoint(*(values[at] for values in point))
        log_tail[rows[at]] = inverted(draws[at], threshold[at], step[at], chosen)
    log_allowed = point.log_tail + np.log(SHARED_TOLERANCE + slack)
    divided = np.flatnonzero(lumpy & dominated)
    for block in blocks(len(divided), 16 * draws.sizes.shape[1]):
        at = divided[block]
        log_tail[rows[at]] = _conditioned(
            draws[at], threshold[at], point.included[at], log_allowed[at], depth
        )
    return log_tail


def _is_lumpy(draws: Draws, point: Saddlepoint, step: Floats, tolerance: Floats) -> Bools:
    """Whether the sum clusters enough to spoil a smooth approximation of its tail."""
    weight = draws.sizes * np.maximum(point.included * (1 - point.included), 1e-100)
    beside_heaviest = weight.sum(axis=1) - weight.max(axis=1)
    lumpy = beside_heaviest * np.minimum(tolerance / TOLERANCE, 1e9) < FEW_COINS
    finest, coarsest = step + 2 * tolerance / point.hazard, 2 * draws.gaps.max(axis=1)
    lumpy |= (weight.sum(axis=1) < SOME_COINS) & (coarsest > 2 * finest)
    rows = np.flatnonzero((coarsest > finest) & ~lumpy)
    weight, each = weight[rows], np.arange(len(rows))
    scores = draws.scores[rows] - draws.scores[rows, weight.argmax(axis=1), None]
    # A lattice of lumps must span the two heaviest scores, or else the widest gap.
    to_second = np.abs(scores[each, (weight * (scores != 0)).argmax(axis=1)])
    past_gap = np.arange(scores.shape[1]) > draws.gaps[rows].argmax(axis=1)[:, None]
    upper, lower = (dot(w, scores) / w.sum(axis=1) for w in (weight * past_gap, weight * ~past_gap))
    for distance, harmonics in ((to_second, MOST_HARMONICS), (upper - lower, 2)):
        first = np.ceil(distance / coarsest[rows])
        for harmonic in range(harmonics):
            spacing = distance / (first + harmonic)
            at = np.flatnonzero((1.25 * spacing > finest[rows]) & ~lumpy[rows])
            if len(at) == 0:
                break
            row = rows[at]
            fitted, surviving = _fit_lattice(weight[at], scores[at], spacing[at])
            # The error is a sawtooth of height 1/2; once blurred, its first harmonic, of 1/pi.
            height = surviving / np.pi + (1 / 2 - 1 / np.pi) * surviving**4
            lumpy[row] = point.hazard[row] * (fitted - step[row]) * height > tolerance[row]
    return lumpy


def _fit_lattice(weight: Floats, scores: Floats, spacing: Floats) -> tuple[Floats, Floats]:
    """The best spacing near a guess, and the share of its lumps that survives the misfit."""
    total = weight.sum(axis=1)
    node = np.rint(scores / spacing[:, None])
    node -= (dot(weight, node) / total)[:, None]
    scores = scores - (dot(weight, scores) / total)[:, None]
    covariance = dot(weight * node, scores)
    fitted = np.maximum(covariance / np.maximum(dot(weight * node, node), 1e-300), 1e-3)
    missed = np.maximum(dot(weight * scores, scores) - fitted * covariance, 0)
    return fitted, np.exp(-2 * np.pi**2 * missed / fitted**2)


def _conditioned(
    draws: Draws, threshold: Floats, included: Floats, log_allowed: Floats, depth: int
) -> Floats:
    """The tail as a mixture over the number drawn from the largest tie group."""
    each = np.arange(len(threshold))
    weight = draws.sizes * included * (1 - included)
    group = draws.sizes.argmax(axis=1)
    size, score = draws.sizes[each, group], draws.scores[each, group]
    share, rest = draws.drawn / draws.pool, draws.pool - size
    null_sd = np.sqrt(size * share * (1 - share) * rest / draws.pool)
    tilted_sd = np.sqrt(weight[each, group] * (1 - weight[each, group] / weight.sum(axis=1)))
    centres, width = (
        (size * share, size * included[each, group]),
        5 * np.maximum(null_sd, tilted_sd) + 3,
    )
    fewest = np.maximum(np.floor(np.minimum(*centres) - width), np.maximum(draws.drawn - rest, 0))
    most = np.minimum(np.ceil(np.maximum(*centres) + width), np.minimum(size, draws.drawn))
    cases = (most - fewest + 1).astype(np.intp)
    first: Ints = np.cumsum(cases) - cases
    row = np.repeat(each, cases)
    taken = fewest[row] + np.arange(len(row)) - first[row]
    left = draws.drawn[row] - taken
    log_weight = log_choose(size[row], taken) + log_choose(rest[row], left)
    log_weight -= log_choose(draws.pool, draws.drawn)[row]
    log_slack = (log_allowed - np.log(cases))[row] - log_weight
    sizes = draws.sizes.copy()
    sizes[each, group] = 0
    log_case = np.full(len(row), -np.inf)
    matters = np.flatnonzero(log_slack < np.log(0.5))  # otherwise even a tail of 1 would not
    for block in blocks(len(matters), sizes.shape[1]):
        case = matters[block]
        remaining = Draws(sizes[row[case]], draws.scores[row[case]], left[case])
        needed = threshold[row[case]] - taken[case] * score[row[case]]
        log_case[case] = _refined(remaining, needed, log_slack[case], depth + 1)
    return np.logaddexp.reduceat(log_weight + log_case, first)
