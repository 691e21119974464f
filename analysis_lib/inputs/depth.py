"""Unequal sequencing depth: detect it, and remove it before ranking.

A deeper sample has larger counts in every row, which a rank test would report as signal.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from analysis_lib.arrays import Floats

Normalisation = Literal["auto", "none", "thin", "median_ratio", "total"]
FEWEST_ROWS = 20
WELL_MEASURED = 20  # reads in a row
EVIDENCE = 4  # standard errors
HARMLESS = 0.25  # a shift within this share of the rows' spread cannot be told from real changes
LOPSIDED = 0.75  # of the rows lean one way


@dataclass(frozen=True)
class Depth:
    factors: Floats
    """Each sample's depth, relative to their mean."""
    ratio: float
    """Group a over group b, in a typical row."""
    differs: bool


def normalise(values: Floats, size_a: int, how: Normalisation, seed: int) -> tuple[Floats, str]:
    """Samples in columns, group a first. Returns the values to rank, and what was done in words."""
    present = values[~np.isnan(values)]
    amounts = len(present) > 0 and bool(((present >= 0) & np.isfinite(present)).all())
    counts = amounts and bool((present == np.rint(present)).all()) and present.max() < 2**53
    if how == "none" or (how == "auto" and not amounts):
        return values, "not normalised"
    if not amounts or (how == "thin" and not counts):
        kind = "whole numbers" if how == "thin" else "finite amounts"
        raise ValueError(f"normalise={how!r} needs {kind} that are not negative.")
    depth = measure(values, size_a, counts)
    if how == "auto":
        if not depth.differs:
            return values, "not normalised, since the groups show no difference in depth"
        if not counts:
            raise ValueError(
                f"In a typical row, group_a is {depth.ratio:.2f} times group_b. Unequal sequencing "
                "depth or loading alone would then make discoveries. Set normalise to "
                "'median_ratio' to remove the difference, or to 'none' if it is real."
            )
    factors = np.nansum(values, axis=0) if how == "total" else depth.factors
    if not (factors > 0).all():
        raise ValueError(
            "A sample has no reads to measure its depth by: leave it out of its group."
        )
    if how in ("median_ratio", "total"):
        basis = "total" if how == "total" else "depth, estimated from the typical rows"
        return values / (factors / factors.mean()), f"divided by each sample's {basis}"
    # Scaling would leave the deeper samples with fewer zeros, and break ties in one direction.
    kept = factors.min() / factors
    thinned = np.random.default_rng(seed).binomial(np.nan_to_num(values).astype(np.int64), kept)
    return np.where(np.isnan(values), np.nan, thinned), (
        f"thinned at random to the sequencing depth of the shallowest sample, keeping "
        f"{kept.mean():.0%} of the reads on average (group a was {depth.ratio:.2f} times as deep "
        "as group b)"
    )


def measure(values: Floats, size_a: int, counts: bool) -> Depth:
    """Depth from the half of the rows that agree best, so that real changes do not count."""
    rows = values[~np.isnan(values).all(axis=1)]
    rows = np.where(np.isnan(rows), np.nanmean(rows, axis=1, keepdims=True), rows)
    a, b = rows[:, :size_a].mean(axis=1), rows[:, size_a:].mean(axis=1)
    usable = (a > 0) & (b > 0) & ((rows.sum(axis=1) >= WELL_MEASURED) | (not counts))
    if usable.sum() < max(FEWEST_ROWS, 0.05 * (a + b > 0).sum()):
        return _from_totals(rows, a, b)
    if counts and usable.sum() >= 10 * FEWEST_ROWS:
        # The largest counts show a difference in depth first, and suffer from it first.
        usable &= a * b >= np.quantile((a * b)[usable], 0.7)
    log_ratio = np.log(a[usable] / b[usable])
    ordered = np.sort(log_ratio)
    half = len(ordered) // 2
    start = np.argmin(ordered[half:] - ordered[: len(ordered) - half])
    width, centre = ordered[start + half] - ordered[start], ordered[start : start + half + 1].mean()
    for _ in range(10):
        typical = np.abs(log_ratio - centre) <= 1.5 * width + 1e-12
        centre = log_ratio[typical].mean()
    steady = rows[usable][typical]
    factors = (steady / steady.mean(axis=1, keepdims=True)).mean(axis=0)
    differs = abs(centre) > width * max(EVIDENCE / np.sqrt(typical.sum()), HARMLESS) + 1e-12
    if not counts:
        differs &= np.mean(np.sign(log_ratio) == np.sign(centre)) > LOPSIDED
    return Depth(factors / factors.mean(), float(np.exp(centre)), bool(differs))


def _from_totals(rows: Floats, a: Floats, b: Floats) -> Depth:
    """For sparse counts, where single rows have no usable ratio."""
    ratio = a.sum() / max(b.sum(), 1e-300)
    spread = np.sqrt(((a - b) ** 2).sum())
    differs = abs((a - b).sum()) > EVIDENCE * spread
    totals = rows.sum(axis=0)
    return Depth(totals / max(totals.mean(), 1e-300), float(ratio), bool(differs))
