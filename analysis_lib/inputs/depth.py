"""Unequal sequencing depth: detect it, and remove it before ranking.

A deeper sample has larger counts in every row, which a rank test would report as signal.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from analysis_lib.arrays import Bools, Floats

Normalisation = Literal["auto", "none", "thin", "median_ratio", "total", "centre"]
FEWEST_ROWS, MANY_ROWS = 20, 200
WELL_MEASURED = 20  # reads in a row
EVIDENCE = 4  # standard errors
HARMLESS = 0.25  # a shift within this share of the rows' spread cannot be told from real changes
LOPSIDED = 0.75  # of the rows lean one way
UNCHANGED = 0.3  # so many rows with no difference show equal depth, even if more rows changed
UNEVEN = 1.5  # the deepest sample over the shallowest
LARGEST_SCORE = 10  # whole numbers that stay below this may be ratings rather than reads
LEAST_KEPT = 0.05


class Depth(NamedTuple):
    factors: Floats
    """Each sample's depth, relative to their mean."""
    groups_differ: bool
    samples_differ: bool = False


def normalise(
    values: Floats, names: Sequence[str], size_a: int, how: Normalisation, seed: int
) -> tuple[Floats, str | None]:
    """Samples in columns, group a first. Returns the values to rank, and what was done."""
    finite = values[np.isfinite(values)]
    if how == "none" or len(finite) == 0:
        return values, None
    amounts = finite.min() >= 0 and not np.isinf(values).any()
    counts = bool(amounts and finite.max() < 2**53 and (finite == np.rint(finite)).all())
    if how == "centre":
        offsets = _offsets(values, size_a)[0]
        return values - offsets, "centred, by subtracting each sample's level in the typical rows"
    if how == "auto" and not counts:
        if (
            measure(values, size_a, counts).groups_differ
            if amounts
            else _offsets(values, size_a)[1]
        ):
            raise ValueError(_ASK)
        return values, None
    if not amounts or (how == "thin" and not counts):
        kind = "whole numbers" if how == "thin" else "finite amounts"
        raise ValueError(f"normalise={how!r} needs {kind} that are not negative.")

    depth = measure(values, size_a, counts)
    if how == "auto":
        like_reads = finite.max() > LARGEST_SCORE and len(values) >= MANY_ROWS
        if depth.groups_differ and not like_reads:
            raise ValueError(_ASK)
        if not (like_reads and (depth.groups_differ or depth.samples_differ)):
            return values, None
    factors = np.nansum(values, axis=0) if how == "total" else depth.factors
    if factors.min() <= np.median(factors) * LEAST_KEPT * (how == "auto"):
        raise ValueError(
            f"The sequencing depth of sample {names[int(factors.argmin())]!r} is almost nothing "
            "beside the others'. Leave it out of its group, or set normalise."
        )
    if how in ("median_ratio", "total"):
        basis = "total" if how == "total" else "depth, estimated from the typical rows"
        return values / (factors / factors.mean()), f"divided by each sample's {basis}"
    # Scaling would leave the deeper samples with fewer zeros, and break ties in one direction.
    kept = factors.min() / factors
    thinned = np.random.default_rng(seed).binomial(np.nan_to_num(values).astype(np.int64), kept)
    return np.where(np.isnan(values), np.nan, thinned), (
        f"thinned at random (seed {seed}) to the sequencing depth of the shallowest sample, "
        f"which keeps {kept.min():.0%} of the reads of the deepest"
    )


_ASK = (
    "Most rows differ between the groups in one direction. If that is unequal sequencing depth or "
    "loading, it alone would make discoveries. Set normalise to 'thin' for read counts, "
    "'median_ratio' for other amounts, 'centre' for logarithms, or 'none' if the difference "
    "is real."
)


def measure(values: Floats, size_a: int, counts: bool) -> Depth:
    """Depth from the rows that agree best, so that real changes do not count."""
    rows = _filled(values)
    a, b, total = rows[:, :size_a].mean(axis=1), rows[:, size_a:].mean(axis=1), rows.sum(axis=1)
    usable = np.flatnonzero((a > 0) & (b > 0) & ((total >= WELL_MEASURED) | (not counts)))
    if len(usable) < max(FEWEST_ROWS, 0.05 * (total > 0).sum()):
        # In sparse counts, single rows have no usable ratio.
        differ = abs((a - b).sum()) > EVIDENCE * np.sqrt(((a - b) ** 2).sum())
        return Depth(rows.sum(axis=0) / max(rows.sum(axis=0).mean(), 1e-300), bool(differ))
    typical, differ = _typical(np.log(a[usable] / b[usable]), lopsided=not counts)
    usable = usable[typical]
    if counts and len(usable) >= MANY_ROWS:
        # The largest counts show a difference in depth first, and suffer from it first.
        usable = usable[total[usable] >= np.quantile(total[usable], 0.7)]
        typical, differ_if_large = _typical(np.log(a[usable] / b[usable]), lopsided=False)
        usable, differ = usable[typical], differ or differ_if_large
    shares = rows[usable] / rows[usable].mean(axis=1, keepdims=True)
    factors, error = shares.mean(axis=0), shares.std(axis=0).max() / np.sqrt(len(shares))
    uneven = factors.max() - 2 * EVIDENCE * error > UNEVEN * factors.min()
    return Depth(factors, differ, bool(uneven))


def _offsets(values: Floats, size_a: int) -> tuple[Floats, bool]:
    """For logarithms, where depth adds: each sample's offset, and whether the groups differ."""
    rows = _filled(values)
    if len(rows) < 2:
        return np.zeros(values.shape[1]), False
    difference = rows[:, :size_a].mean(axis=1) - rows[:, size_a:].mean(axis=1)
    typical, differ = _typical(difference, lopsided=True)
    steady = rows[typical] - rows[typical].mean(axis=1, keepdims=True)
    return steady.mean(axis=0), differ and len(rows) >= FEWEST_ROWS


def _filled(values: Floats) -> Floats:
    """The rows that have a value, with the row's mean in place of each gap."""
    known = np.isfinite(values)
    if known.all():
        return values
    values, known = values[known.any(axis=1)], known[known.any(axis=1)]
    return np.where(known, values, values.mean(axis=1, where=known, keepdims=True))


def _typical(difference: Floats, lopsided: bool) -> tuple[Bools, bool]:
    """The rows around the commonest difference, and whether that is clearly not 0."""
    ordered = np.sort(difference)
    half = len(ordered) // 2
    start = np.argmin(ordered[half:] - ordered[: len(ordered) - half])
    width, centre = ordered[start + half] - ordered[start], ordered[start : start + half + 1].mean()
    for _ in range(10):
        typical = np.abs(difference - centre) <= 1.5 * width + 1e-12
        centre = difference[typical].mean()
    if abs(centre) > width and np.mean(np.abs(difference) < abs(centre) / 3) > UNCHANGED:
        return np.abs(difference) < abs(centre) / 2, False
    differ = abs(centre) > width * max(EVIDENCE / np.sqrt(typical.sum()), HARMLESS) + 1e-12
    if lopsided:
        differ &= np.mean(np.sign(difference) == np.sign(centre)) > LOPSIDED
    return typical, bool(differ)
