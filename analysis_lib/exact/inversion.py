"""The tail of a lumpy sum of draws, by Fourier inversion in the count and in the sum.

The coins are tilted as for the saddlepoint, which keeps the error relative to the tail. A cheap
bound on the characteristic function leaves few frequencies at which to compute it.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from analysis_lib.arrays import BLOCK, Floats, Ints, blocks, distinct, dot, split_by
from analysis_lib.exact.draws import Draws, log_choose
from analysis_lib.exact.saddlepoint import Saddlepoint

FAINTEST = 1e-3  # Fourier terms below this share of the largest are left out


def inverted(draws: Draws, threshold: Floats, step: Floats, point: Saddlepoint) -> Floats:
    """log P(sum >= threshold) for each row."""
    occupied = draws.sizes > 0
    least = draws.scores[np.arange(len(step)), occupied.argmax(axis=1)]
    lattice = ((draws.scores - least[:, None]) * occupied / step[:, None]).astype(np.intp)
    tilt = point.tilt * step
    # The tilt favours one side of the threshold; that side's probability is the accurate one.
    edge = (threshold - draws.drawn * least) / step - (tilt < 0)
    # Both periods must exceed the spread that they wrap. Rounded up, they suit many rows at once.
    half_period = 3.5 * point.sd / step + lattice.max(axis=1) + 4
    scale = 2 ** (np.log2(half_period).astype(np.intp) - 1)
    period = 2 * scale * np.ceil(half_period / scale).astype(np.intp)
    count_sd = np.sqrt(dot(draws.sizes, point.included * (1 - point.included)))
    counts = 4 * np.ceil(1.1 * count_sd + 1).astype(np.intp)

    total = np.empty(len(step))
    for alike in split_by(distinct(period, counts)[0]):
        periods = int(period[alike[0]]), int(counts[alike[0]])
        for block in blocks(len(alike), periods[0], 4 * BLOCK):
            at = alike[block]
            total[at] = _sum(
                draws[at], point.included[at], lattice[at], tilt[at], edge[at], periods
            )
    drawn, pool = draws.drawn, draws.pool
    log_count = log_choose(pool, drawn) + drawn * np.log(drawn / pool)
    log_count += (pool - drawn) * np.log1p(-drawn / pool)
    log_side = np.log(total) + point.log_bound - np.abs(tilt) / 2 - log_count
    return np.where(tilt > 0, log_side, np.log1p(-np.exp(np.minimum(log_side, -1e-9))))


def _sum(
    draws: Draws, p: Floats, lattice: Ints, tilt: Floats, edge: Floats, periods: tuple[int, int]
) -> Floats:
    """E[exp(-|tilt| d); the count is right and the sum is d >= 0 past the edge], under the tilt."""
    (period, counts), rows = periods, len(tilt)
    variance = draws.sizes * p * (1 - p)
    total_variance = variance.sum(axis=1)
    # With few coins and a heavy group, one sum can be likely, and fainter terms must place it.
    heaviest = variance.max(axis=1)
    smooth = np.maximum((total_variance - heaviest) / 12, 0.03 * total_variance / heaviest)
    faintest = FAINTEST * np.minimum(smooth, 1) ** 2
    histogram = np.zeros((rows, period), np.float32)
    np.add.at(histogram, (np.arange(rows)[:, None], lattice), variance)
    # |characteristic function at (u, t)| <= exp(Re(exp(-iu) spectrum(t)) - sum(variance))
    spectrum, floor = fft.rfft(histogram), total_variance + np.log(faintest / 2)
    row, j = np.nonzero(np.abs(spectrum) > floor[:, None])
    turn_t, turn_u = _turns(period), _turns(counts)
    fade = np.exp(-np.abs(tilt))
    past_half = (fade ** (period // 2))[row] * (1 - 2 * (j % 2))
    window = (1 - past_half) / (1 - fade[row] * turn_t[np.where(tilt[row] > 0, -j, j)])
    largest = (1 - fade ** (period // 2)) / (1 - fade)
    needed = (floor[row] + np.log(largest[row] / np.abs(window))).astype(np.float32)
    window *= np.where((j == 0) | (2 * j == period), 1, 2)  # stands for the negative frequencies

    total = np.zeros(rows)
    loud = np.flatnonzero(np.abs(spectrum[row, j]) > needed)
    for block in blocks(len(loud), counts + 4 * p.shape[1], 4 * BLOCK):
        at = loud[block]
        bound = (spectrum[row[at], j[at], None] * turn_u.conj().astype(np.complex64)).real
        which, u = np.nonzero(bound > needed[at, None])
        heads = p[row[at]] * turn_t[j[at, None] * lattice[row[at]] % period]
        at = at[which]
        r = row[at]
        coin = heads[which] * turn_u[u, None] + (1 - p[r])
        log_size = dot(np.log(coin.real**2 + coin.imag**2 + 1e-300), draws.sizes[r]) / 2
        turns = u * draws.drawn[r] / counts + j[at] * edge[r] / period
        phase = dot(np.angle(coin), draws.sizes[r]) - 2 * np.pi * (turns % 1)
        total += np.bincount(r, (np.exp(log_size + 1j * phase) * window[at]).real, rows)
    return total / period / counts


def _turns(points: int) -> NDArray[np.complex128]:
    return np.exp(2j * np.pi / points * np.arange(points))
