"""Columns that summarise a group's samples, and so are not samples themselves."""

import re
from itertools import product

import numpy as np
import pandas as pd

from analysis_lib.arrays import Bools, Floats

NAMED = re.compile(
    r"(?i)(mean|(?<![a-z])(avg|average|sum|total|sd|std|stdev|sem|cv|median|max|length)"
    r"|^start|^end|(?<![a-z\d])(?<!\d[\W_])min)$"  # but 30min is a time
)
UNITS = re.compile(r"(?i)(?<![a-z])(count|cpm|tpm|fpkm|rpkm)")
FEWEST_ROWS = 10  # that must agree before a column is called a summary


def summary_columns(values: pd.DataFrame, in_a: Bools) -> dict[str, str]:
    """The columns whose values show them to be a statistic of their group, each with its name.

    A column that is only named like one is refused.
    """
    found: dict[str, str] = {}
    for group in (values[:5000].loc[:, side] for side in (in_a, ~in_a) if side.any()):
        found |= {group.columns[at]: what for at, what in _statistics(group.to_numpy()).items()}
        named = [name for name in filter(NAMED.search, group) if name not in found]
        if 0 < len(named) <= group.shape[1] / 2:
            raise ValueError(
                f"By its name, the column {named[0]!r} summarises samples or describes rows. Leave "
                "it out of its group, with a list or a pattern such as 'trt?', or rename it."
            )
        _refuse_copies(group.drop(columns=list(found), errors="ignore"))
    return found


def _refuse_copies(group: pd.DataFrame) -> None:
    """A sample may be there twice, as counts and as CPM. One then rises wherever the other does."""
    units = {found[1].lower(): found.string for found in map(UNITS.search, group) if found}
    copies = [list(units.values())] if len(units) > 1 else []
    varied = group.iloc[:1000, :1000].dropna()
    varied = varied.loc[:, varied.nunique() >= 10 * FEWEST_ROWS]
    alike = np.corrcoef(varied.rank().T) > 0.999 if varied.shape[1] > 1 else np.eye(0)
    for at in np.argwhere(np.triu(alike, 1)):
        pair = varied.iloc[:, at]
        if pair.sort_values(list(pair)).iloc[:, 1].is_monotonic_increasing:
            copies.append(list(pair))
    if copies:
        raise ValueError(
            f"The columns {copies[0][0]!r} and {copies[0][1]!r} seem to hold the same samples in "
            "different units. Choose one kind, with a pattern such as 'trt*_count'."
        )


def _statistics(values: Floats) -> dict[int, str]:
    """The columns of one group that hold a statistic of the others, and the name of each.

    The samples are taken to be neighbours, with up to three summaries on either side.
    """
    varied = values[np.isfinite(values).all(axis=1)]
    # Rows that differ only by a constant repeat the same evidence.
    varied = varied[~pd.DataFrame(varied - varied[:, :1]).duplicated().to_numpy()]
    rows = varied[np.argsort(-varied.std(axis=1), kind="stable")[:50]]
    width, error = values.shape[1], _rounding_error(rows)
    found: dict[int, str] = {}
    for first, last in product(range(4), range(width, width - 4, -1)):
        if last - first < 2:
            continue
        samples = rows[:, first:last]
        for name, statistic in _summaries(samples).items():
            agrees = np.abs(rows.T - statistic) <= error[:, None] + 1e-4 * np.abs(statistic)
            telling = agrees[first:last].mean(axis=0) < 0.5  # most samples do not equal it
            agrees &= ~np.isinf(statistic)
            if name == "median":  # which, unlike the mean, is often one of the samples
                agrees[first:last] = False
            if telling.sum() >= FEWEST_ROWS:
                found = dict.fromkeys(np.flatnonzero(agrees.all(axis=1)).tolist(), name) | found
    return found


def _summaries(samples: Floats) -> dict[str, Floats]:
    n, mean, sd = samples.shape[1], samples.mean(axis=1), samples.std(axis=1, ddof=1)
    with np.errstate(invalid="ignore", divide="ignore"):
        cv = sd / mean
    return {
        "mean": mean,
        "sum": samples.sum(axis=1),
        "median": np.median(samples, axis=1),
        "standard deviation": sd,
        "population standard deviation": samples.std(axis=1),
        "variance": sd**2,
        "population variance": samples.var(axis=1),
        "standard error": sd / np.sqrt(n),
        "coefficient of variation": cv,
        "coefficient of variation in percent": 100 * cv,
        "size": np.full(len(samples), n),
    }


def _rounding_error(rows: Floats) -> Floats:
    """How far rounding may have moved a column from a statistic of the rounded others."""
    decimals = np.sum([(rows.round(digits) != rows).any(axis=0) for digits in range(9)], axis=0)
    own = 0.5 / 10.0**decimals
    return own + np.median(own) * (np.median(decimals) > 0)  # counts were never rounded
