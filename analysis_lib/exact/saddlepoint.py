"""The tail of a sum of draws, from the distribution tilted to the threshold.

`saddlepoint` treats the tilted sum as smooth. `inverted` takes its Fourier transform as it is,
which is slower, and right for lumpy sums too.
"""

from typing import NamedTuple

import numpy as np
from scipy import fft
from scipy.special import log_ndtr

from analysis_lib.arrays import Floats, blocks, dot
from analysis_lib.exact.draws import Draws, log_choose

FAINTEST = 3e-4  # Fourier terms below this share of the largest are left out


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


def inverted(draws: Draws, threshold: Floats, step: Floats, point: Saddlepoint, row: int) -> float:
    """log P(sum >= threshold) for one row, by Fourier inversion in the count and in the sum."""
    occupied = draws.sizes[row] > 0
    sizes, p = draws.sizes[row, occupied], point.included[row, occupied]
    scores, drawn, pool = draws.scores[row, occupied], draws.drawn[row], draws.pool[row]
    lattice = ((scores - scores[0]) / step[row]).astype(np.intp)
    tilt, variance = point.tilt[row] * step[row], sizes * p * (1 - p)
    # The tilt favours one side of the threshold; that side's probability is the accurate one.
    side = 1 if tilt > 0 else -1
    edge = (threshold[row] - drawn * scores[0]) / step[row] - (side < 0)

    period = 2 * fft.next_fast_len(int(4 * point.sd[row] / step[row] + lattice[-1]) + 1, real=True)
    t = 2 * np.pi / period * np.arange(period // 2 + 1)
    counts = int(5 * np.sqrt(variance.sum())) + 5
    u = 2 * np.pi / counts * np.arange(counts)
    spectrum = fft.rfft(np.bincount(lattice, variance), period).conj()
    fade = np.exp(-abs(tilt))
    window = 1 - fade ** (period // 2) * np.where(np.arange(len(t)) % 2, -1, 1)
    window = window / (1 - fade * np.exp(1j * side * t))
    window[1:-1] *= 2  # stands for the negative frequencies too
    # |characteristic function| <= exp(Re(exp(iu) spectrum) - sum(variance))
    needed = variance.sum() + np.log(FAINTEST * np.abs(window[0]) / np.abs(window))
    loud = np.flatnonzero(np.abs(spectrum) > needed)
    total = 0.0
    for block in blocks(len(loud), counts + 8 * len(sizes)):
        j = loud[block]
        at_t, at_u = np.nonzero((spectrum[j, None] * np.exp(1j * u)).real > needed[j, None])
        coin = (p * np.exp(1j * t[j, None] * lattice))[at_t] * np.exp(1j * u)[at_u, None] + (1 - p)
        size = np.exp(np.log(coin.real**2 + coin.imag**2 + 1e-300) @ sizes / 2)
        phase = np.angle(coin) @ sizes - u[at_u] * drawn - t[j[at_t]] * edge
        total += np.sum(size * np.exp(1j * phase) * window[j[at_t]].conj()).real
    share = drawn / pool
    log_count = log_choose(pool, drawn) + drawn * np.log(share) + (pool - drawn) * np.log1p(-share)
    log_side = np.log(total / period / counts) + point.log_bound[row] - abs(tilt) / 2 - log_count
    return float(log_side if side > 0 else np.log1p(-np.exp(log_side)))
