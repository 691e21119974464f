"""Slow, obvious versions of the library's algorithms, to test the fast ones against."""

from collections import Counter
from fractions import Fraction
from itertools import combinations, product
from math import comb

import numpy as np
from scipy.stats import rankdata


def rank_pvalue(sums, weights, observed, alternative):
    sums, weights = np.asarray(sums, float), np.asarray(weights, float)
    mean = sums @ weights / weights.sum()
    extreme = {
        "less": sums <= observed,
        "greater": sums >= observed,
        "two-sided": np.abs(sums - mean) >= abs(observed - mean) - 1e-6,
    }[alternative]
    return weights[extreme].sum() / weights.sum()


def rank_sums(x, y):
    """The observed rank sum, and that of every split."""
    ranks = rankdata([*x, *y])
    return ranks[: len(x)].sum(), [sum(chosen) for chosen in combinations(ranks, len(x))]


def signed_rank_sums(differences):
    differences = np.array([d for d in differences if d != 0])
    ranks = rankdata(np.abs(differences))
    sums = [ranks @ signs for signs in product([0, 1], repeat=len(ranks))]
    return ranks[differences > 0].sum(), sums


def rank_sum_null(values, drawn):
    """The null of a larger group, one tie group at a time, with the commonest value last."""
    groups = sorted(Counter(2 * rankdata(values)).items(), key=lambda group: group[1])
    *others, (last_score, last_size) = groups
    base = min(score for score, _ in others)
    most = min(drawn, len(values) - last_size)
    ways = np.zeros((most + 1, int(most * (max(others)[0] - base)) + 1))
    ways[0, 0] = 1
    for score, size in others:
        before, ways = ways, ways.copy()
        for taken in range(1, min(size, most) + 1):
            shift = int(taken * (score - base))
            ways[taken:, shift:] += comb(size, taken) * before[:-taken, : ways.shape[1] - shift]
    k, total = np.nonzero(ways)
    rest = np.array(
        [comb(last_size, drawn - j) / comb(len(values), drawn) for j in range(most + 1)]
    )
    return (total + k * base + (drawn - k) * last_score) / 2, ways[k, total] * rest[k]


def signed_rank_null(differences):
    pmf = np.ones(1)
    for rank in (2 * rankdata(np.abs(differences))).astype(int):
        pmf = (np.pad(pmf, (0, rank)) + np.pad(pmf, (rank, 0))) / 2
    return np.arange(len(pmf)) / 2, pmf


def count_pvalue(pmf, observed, alternative):
    """In exact arithmetic, from a dict of Fractions."""
    keep = {
        "less": lambda k: k <= observed,
        "greater": lambda k: k >= observed,
        "two-sided": lambda k: pmf[k] <= pmf[observed] * (1 + Fraction(1, 10**7)),
    }[alternative]
    return float(sum(p for k, p in pmf.items() if keep(k)))


def hypergeometric(a, b, c, d):
    row, column, total = a + b, a + c, a + b + c + d
    support = range(max(0, row + column - total), min(row, column) + 1)
    return {
        k: Fraction(comb(row, k) * comb(total - row, column - k), comb(total, column))
        for k in support
    }


def binomial(n, p):
    return {k: comb(n, k) * p**k * (1 - p) ** (n - k) for k in range(n + 1)}


def kernel_matrix(name, points, centres, h, c):
    same = np.equal.outer(points, centres)
    if name == "dirac":
        return np.where(same, 1 - h, h / (c - 1))
    return np.where(same, 1, h) / (1 + (c - 1) * h)


def algorithm_1(x, support, f0, pi0, h, kernel):
    """One tau per observation, as on the slides. Returns tau, and f1 on the support."""
    null = f0[np.searchsorted(support, x)]
    between = kernel_matrix(kernel, x, x, h, len(support))
    tau, error = np.full(len(x), 1 - pi0), np.inf
    while error > 1e-11:
        f1 = between @ tau / tau.sum()
        new = 1 - pi0 * null / (pi0 * null + (1 - pi0) * f1)
        tau, error = new, np.max(np.abs(new - tau) / tau)
    return tau, kernel_matrix(kernel, support, x, h, len(support)) @ tau / tau.sum()


def discrete_bh(pvalues, supports, alpha):
    """From each test's attainable p-values, one threshold at a time."""
    m, attainable = len(pvalues), np.unique(np.concatenate(supports))

    def cdfs(t):
        return np.array(
            [max([s for s in support if s <= t * (1 + 1e-9)], default=0) for support in supports]
        )

    allowed = [t for t in attainable if t < 1 - 1e-9 and np.mean(cdfs(t) / (1 - cdfs(t))) <= alpha]
    if not allowed:
        return np.zeros(m, bool)
    bound = {t: np.mean(cdfs(t) / (1 - cdfs(max(allowed)))) for t in allowed}
    tau = [
        max([t for t in allowed if bound[t] <= alpha * k / m], default=-1) for k in range(1, m + 1)
    ]
    passed = [t for p, t in zip(np.sort(pvalues), tau, strict=True) if p <= t * (1 + 1e-9)]
    return pvalues <= max(passed, default=-1) * (1 + 1e-9)
