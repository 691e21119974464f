"""The tail of a smooth sum of draws, from the distribution tilted to the threshold."""

from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr

from analysis_lib.arrays import Floats, dot
from analysis_lib.exact.draws import Draws


class Saddlepoint(NamedTuple):
    log_tail: Floats
    hazard: Floats  # density / tail, at the threshold
    included: Floats  # the tilted probability of drawing each score
    tilt: Floats  # per unit of score
    log_bound: Floats  # Chernoff's bound, which undoes the tilt
    sd: Floats  # of the tilted sum


def saddlepoint(draws: Draws, target: Floats, step: Floats) -> Saddlepoint:
    """Skovgaard's double saddlepoint on a lattice, in Barndorff-Nielsen's form.

    Each score is drawn by its own coin, conditional on the number drawn. The coins' log odds
    are shifted by `shift + tilt * score` until both the count and the sum are as observed.
    """
    sizes, pool = draws.sizes, draws.pool
    share = draws.drawn / pool
    count_variance = pool * share * (1 - share)
    centred = (draws.scores - (draws.total / pool)[:, None]) * (sizes > 0)
    sd = np.sqrt(dot(sizes, centred**2) * share * (1 - share))
    scores = centred / sd[:, None]
    z = (target - draws.mean) / sd
    z = np.where(np.abs(z) < 0.005, np.copysign(0.005, z), z)  # the formula is 0 / 0 at the mean
    log_odds = np.log(share / (1 - share))

    shift, tilt, best, determinant = np.zeros((4, len(z)))
    move = np.array([np.zeros_like(z), z])
    included = np.empty_like(sizes)
    active = np.arange(len(z))
    for _ in range(200):
        n, a = (sizes, scores) if len(active) == len(z) else (sizes[active], scores[active])
        new_shift, new_tilt = shift[active] + move[0, active], tilt[active] + move[1, active]
        eta = (log_odds[active] + new_shift)[:, None] + new_tilt[:, None] * a
        small = np.exp(-np.abs(eta))
        softplus = np.maximum(eta, 0) + np.log1p(small) + np.log1p(-share[active, None])
        value = dot(n, softplus) - new_shift * draws.drawn[active] - new_tilt * z[active]
        p = np.where(eta > 0, 1, small) / (1 + small)
        variance = n * small / (1 + small) ** 2
        v0, v1, v2 = variance.sum(axis=1), dot(variance, a), dot(variance * a, a)
        det = v0 * v2 - v1**2
        better = (value <= best[active] + 1e-8) & (det > 1e-12 * v0 * v2)
        move[:, active[~better]] /= 2
        moved = active[better]
        shift[moved], tilt[moved], best[moved] = new_shift[better], new_tilt[better], value[better]
        determinant[moved], included[moved] = det[better], p[better]
        count_gap, sum_gap = draws.drawn[active] - dot(n, p), z[active] - dot(n * p, a)
        newton = np.array([v2 * count_gap - v1 * sum_gap, v0 * sum_gap - v1 * count_gap])
        move[:, moved] = newton[:, better] / det[better]
        gain = move[0, active] * count_gap + move[1, active] * sum_gap
        active = active[~better | (gain > 1e-7 * np.minimum(z[active] ** 2, 1) ** 2)]
        if len(active) == 0:
            break

    root = np.sign(z) * np.sqrt(-2 * best)
    half_step = np.clip(tilt * step / sd / 2, -300, 300)
    spread = np.sqrt(determinant / count_variance)
    wald = 2 * np.sinh(half_step) * sd / step * spread
    log_tail = log_ndtr(-(root + np.log(wald / root) / root))
    hazard = np.exp(best - log_tail) / (np.sqrt(2 * np.pi) * spread * sd)
    return Saddlepoint(log_tail, hazard, included, tilt / sd, best, spread * sd)
