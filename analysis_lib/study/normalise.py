"""Bring samples to one sequencing depth, or one level. Each way assumes that most rows are null."""

from collections.abc import Callable, Iterator
from typing import Literal

import numpy as np
import pandas as pd

from analysis_lib.arrays import Floats, Ints
from analysis_lib.study.design import CLEAR, Design

Normalisation = Literal["auto", "none", "thin", "median_ratio", "total", "centre"]
Unchecked = Literal["thin,none", "median_ratio,none", "total,none", "centre,none"]
STEADY = "in the rows that do not differ between the groups"
LOW = 0.4  # the mean place of some rows among all, where chance gives 0.5
FAR_ABOVE = 2.2, 1.5  # times the mean, and times the standard deviation


def normalised(
    frame: pd.DataFrame, design: Design, how: str, seed: int = 0
) -> tuple[Floats, str | None]:
    """The values, with a sample in each column, and the end of "The values were first ..."."""
    if how in ("auto", "none"):
        return frame.to_numpy(float), None
    gaps = ""
    if _below_detection(frame):
        # Moving a sample moves its limit of detection, and values above it then rank by loading.
        frame = frame.mask(frame.isna().any(axis=1), axis=0)
        gaps = "; rows with gaps were not tested, as the gaps follow the loading"
    ways = {"total": _by_total, "median_ratio": _by_median_ratio, "centre": _centred}
    values, done = _thinned(frame, design, seed) if how == "thin" else ways[how](frame, design)
    return values, done + gaps


def _by_total(frame: pd.DataFrame, design: Design) -> tuple[Floats, str]:
    values = _amounts(frame, "total")
    total = np.nansum(values, axis=0)
    return values / (total / total.mean()), "divided by each sample's total"


def _by_median_ratio(frame: pd.DataFrame, design: Design) -> tuple[Floats, str]:
    values = _amounts(frame, "median_ratio")
    if (has_zero := (values == 0).any(axis=1)).all():
        raise ValueError("median_ratio needs rows with no zero. Read counts can be thinned.")
    factor = np.exp(sample_levels(np.log(values[~has_zero]), design))
    _refuse_empty(frame, factor)
    return values / factor, (
        "divided by each sample's median ratio to the rows' geometric means: DESeq's size "
        f"factor, except that it was taken only {STEADY}"
    )


def _centred(frame: pd.DataFrame, design: Design) -> tuple[Floats, str]:
    if _are_amounts(frame, design):
        raise _unsuitable("centre", "logarithms, whose large rows vary no more than the others")
    logs = frame.to_numpy(float)
    level = np.nan_to_num(sample_levels(logs, design))
    return logs - level, f"centred on each sample's median level {STEADY}"


def _thinned(frame: pd.DataFrame, design: Design, seed: int) -> tuple[Floats, str]:
    depth = sample_depths(_amounts(frame, "thin", below=2**53), design)
    _refuse_empty(frame, depth)
    keep = depth.min() / depth
    return thin(frame, keep, seed), (
        f"thinned at random (seed {seed}) to the sequencing depth of the shallowest sample, "
        f"{frame.columns[depth.argmin()]}, which keeps {np.median(keep):.0%} of a typical "
        "sample's reads"
    )


def _amounts(frame: pd.DataFrame, how: str, below: float = np.inf) -> Floats:
    values = frame.to_numpy(float)
    if (values < 0).any() or (values >= below).any():
        raise _unsuitable(how, "finite amounts that are not negative")
    _refuse_empty(frame, np.nansum(values, axis=0))
    return values


def _unsuitable(how: str, needs: str) -> ValueError:
    return ValueError(f"normalise={how!r} is for {needs}. See what 'auto' advises.")


def _refuse_empty(frame: pd.DataFrame, depth: Floats) -> None:
    if empty := frame.columns[~(depth > 0)].tolist():
        raise ValueError(f"The sample {empty[0]!r} is too empty to have a depth. Leave it out.")


def _below_detection(frame: pd.DataFrame) -> bool:
    """Whether gaps gather both in the low rows and in the low samples."""
    gaps = frame.isna().to_numpy()
    whole = ~gaps.any(axis=1)
    if not whole.any() or np.ptp(gaps.sum(axis=0)) == 0:
        return False
    row_place, sample_place = frame.mean(axis=1).rank(pct=True), frame[whole].median().rank()
    in_low_samples = sample_place.cov(pd.Series(gaps.sum(axis=0), frame.columns)) < 0
    return bool(in_low_samples and row_place[~whole].mean() < LOW)


def suitable(frame: pd.DataFrame, design: Design) -> Iterator[tuple[Normalisation, str]]:
    """The normalisations that suit such values. Any other could pass the check by accident."""
    values = frame.to_numpy(float)
    whole, with_zeros = not (values > np.floor(values)).any(), (values == 0).any(axis=1).mean()
    if not (whole or _are_amounts(frame, design)):
        yield "centre", "if these are logarithms"
        return
    total = np.nansum(values, axis=0)  # if all are equal, these are shares and no longer reads
    if whole or (with_zeros and np.ptp(total) > 0.01 * total.mean()):
        yield "thin", "if these are read counts, whole or estimated"
    if with_zeros < 0.5:  # dividing cannot even out zeros
        yield "median_ratio", "if these are intensities or other amounts"


def _are_amounts(frame: pd.DataFrame, design: Design) -> bool:
    """Whether the top rows far exceed middling ones, in size and in spread. In logs they do not."""
    frame = frame.where(np.isfinite(frame))
    rows = pd.concat([frame.mean(axis=1), frame.T.groupby(design.in_a).std().mean()], axis=1)
    place = rows[0].rank(pct=True)
    top, middling = rows[place > 0.9].median(), rows[place.between(0.5, 0.75)].median()
    return bool((top > middling * np.array(FAR_ABOVE)).all() and not (frame < 0).any(axis=None))


def sample_levels(logs: Floats, design: Design) -> Floats:
    """DESeq's log size factors, from the rows that do not differ between the groups.

    Each is the median, over those rows, of the sample's distance from the row's mean.
    """
    known = pd.DataFrame(logs).where(np.isfinite(logs))
    distance = known.sub(known.mean(axis=1), axis=0)
    return _from_steady_rows(
        lambda rows: distance[rows].median().to_numpy(), lambda level: logs - level, design
    )


def sample_depths(counts: Floats, design: Design) -> Floats:
    """Each sample's share of the reads, in the rows that do not differ between the groups.

    Small rows count by their reads, as Poisson counts should; no large row outweighs the others,
    and no count is taken at much more than twice its expectation.
    """
    mean = pd.DataFrame(counts).mean(axis=1).fillna(0).to_numpy()
    weight = 1 / (mean + 10)
    seen, known = np.nan_to_num(counts), ~np.isnan(counts)

    def depths(rows: slice | Ints) -> Floats:
        expected = (weight * mean)[rows] @ known[rows]
        rough = weight[rows] @ seen[rows] / expected
        return (
            weight[rows] @ np.minimum(seen[rows], np.outer(2 * mean[rows], rough) + 10) / expected
        )

    with np.errstate(invalid="ignore", divide="ignore"):
        return _from_steady_rows(depths, lambda depth: counts / depth, design)


def _from_steady_rows(estimate: Callable, remove: Callable, design: Design) -> Floats:
    """Estimate, drop the rows that then differ (half at most), and repeat.

    With all rows, a change one way in some of them would pass for depth, and shift the others.
    """
    level = estimate(slice(None))
    for _ in range(6):
        z = np.abs(design.z_scores(remove(level)))
        level = estimate(z <= max(CLEAR, np.median(z)))
    return level


def thin(counts: pd.DataFrame, keep: Floats, seed: int) -> Floats:
    """Keep each read with its sample's probability. A fraction of a read is one with that chance.

    Dividing would leave the deeper samples with fewer zeros. Rows and columns take their random
    numbers in an order fixed by their contents, so the order of a file makes no difference.
    """
    values = counts.to_numpy(float)
    contents = pd.util.hash_array(values.ravel()).reshape(values.shape).sum(axis=0)
    columns = np.lexsort((counts.columns.astype(str), contents))
    contents = pd.util.hash_pandas_object(pd.DataFrame(values[:, columns]), index=False)
    rows = np.lexsort((pd.util.hash_pandas_object(counts.index), contents))
    rng, ordered = np.random.default_rng(seed), np.ix_(rows, columns)
    fraction, whole = np.modf(np.nan_to_num(values[ordered]))
    reads = whole.astype(np.int64) + (rng.random(whole.shape) < fraction)
    thinned = np.empty_like(values)
    thinned[ordered] = rng.binomial(reads, keep[columns])
    return np.where(np.isnan(values), np.nan, thinned)
