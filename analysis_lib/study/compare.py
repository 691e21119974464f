"""Compare two groups of samples, guarding against discoveries made by depth, batches or repeats."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple, get_args

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from analysis_lib import arguments
from analysis_lib.arrays import Bools, Floats
from analysis_lib.cells import Tests
from analysis_lib.exact.ranks import signed_rank
from analysis_lib.nulls import Alternative
from analysis_lib.study.depth import refuse_overall_difference
from analysis_lib.study.design import Design, averaged, from_labels, joined, unheeded
from analysis_lib.study.normalise import Normalisation, Unchecked, normalised
from analysis_lib.study.summaries import summary_columns


class Study(NamedTuple):
    tests: Tests
    design: list[str]
    """What was done, in sentences for a methods section."""
    notes: list[str]
    """What was left out, and what else the analyst should know."""
    normalised: str | None = None
    """What was done to the values before they were ranked."""
    rethinned: Callable[[int], Tests] | None = None
    """The tests under another seed, if the counts were thinned."""
    left_out: Sequence[str] = ()
    """The columns that were not used as samples."""


def compare(
    values: pd.DataFrame,
    in_a: ArrayLike,
    labels: pd.DataFrame,
    *,
    paired: bool = False,
    strata: Sequence[str] = (),
    average: str | None = None,
    ignore_other_labels: bool = False,
    normalise: Normalisation | Unchecked = "auto",
    alternative: Alternative = "two-sided",
    seed: int = 0,
) -> Study:
    """Test every row of `values`, whose columns are the samples that the rows of `labels` describe.

    `strata` and `average` name columns of `labels`. If all samples are `in_a`, they are the
    differences of pairs. `docs/studies.md` has the rules.
    """
    arguments.check_choice("normalise", normalise, get_args(Normalisation) + get_args(Unchecked))
    values, in_a, labels = _by_sample(values, in_a, labels)
    how = normalise.partition(",")[0]
    summaries = summary_columns(values, in_a)
    notes = [f"{name} is its group's {what}, and was left out." for name, what in summaries.items()]
    if summaries:
        samples = ~values.columns.isin(summaries)
        values, labels, in_a = values.loc[:, samples], labels[samples], in_a[samples]
    said = [f"Each row held {len(in_a)} differences."]
    if paired and in_a.all():
        tests = signed_rank(values, None, alternative)
        return Study(tests, said + notes, notes, left_out=[*summaries])
    pooling = []
    if average is not None:
        # Reads are added up, so that thinning loses no more of them than it must.
        values, labels, in_a, most = _pooled(values, labels, in_a, average, add=how == "thin")
        pooling = [
            f"Each was the {'sum' if how == 'thin' else 'mean'} of one {average}'s repeats: at "
            f"most {most}, the first by name, so that the groups' values are equally precise."
        ]
    design, strata, usable = from_labels(labels, in_a, strata, paired)
    said = [f"Group a had {design.in_a.sum()} samples, and group b had {(~design.in_a).sum()}."]
    said += pooling
    if within := " and ".join(strata):
        stratified = f"compared by van Elteren's test, in {len(set(design.strata))} strata of"
        said += [f"Samples were {'paired by' if paired else stratified} {within}."]
    if alone := labels.index[~usable].tolist():
        lacking = f"Samples whose {within} has none in the other group"
        notes += [f"{lacking} were left out: {', '.join(alone)}."]
        values, labels = values.loc[:, usable], labels[usable]
    said += _heed_labels(labels, design, strata, average, ignore_other_labels)

    def tested(ranked: Floats) -> Tests:
        return replace(design.test(ranked, alternative), index=values.index)

    def rethinned(seed: int) -> Tests:
        return tested(normalised(values, design, how, seed)[0])

    ranked, done = normalised(values, design, how, seed)
    tests = tested(ranked)
    if not normalise.endswith("none"):
        refuse_overall_difference(values, ranked, design, tests, how)
    said += [f"Values were first {done}." if done else "Values were not normalised."]
    if "," in normalise:
        said += ["They were not then checked for an overall difference."]
    hints = _uneven_totals(values) if normalise == "auto" else []
    left_out = [*summaries, *alone]
    thinned = rethinned if how == "thin" else None
    return Study(tests, said + notes, notes + hints, done, thinned, left_out)


def _by_sample(
    values: pd.DataFrame, in_a: ArrayLike, labels: pd.DataFrame
) -> tuple[pd.DataFrame, Bools, pd.DataFrame]:
    """In the order of the columns of `values`, under their names as text."""
    samples = values.columns
    if isinstance(in_a, pd.Series):
        in_a = arguments.in_order(in_a, samples, "The samples of values and in_a")
    labels = arguments.in_order(labels, samples, "The samples of values and labels")
    in_a = np.asarray(in_a)
    if in_a.dtype != bool or in_a.shape != samples.shape:
        raise ValueError(f"in_a must be True or False for each of the {len(samples)} samples.")
    return values.rename(columns=str), in_a, labels.rename(index=str)


def _heed_labels(
    labels: pd.DataFrame, design: Design, strata: Sequence[str], subject: str | None, ignore: bool
) -> list[str]:
    """Stop at a column for batches or subjects that the design ignores; or say that it does."""
    ignored = unheeded(labels, design, subject)
    if ignored and not ignore:
        name, cure = next(iter(ignored.items()))
        raise ValueError(
            f"Some samples share a {name!r} in the sample sheet, which would make false "
            f"discoveries if it affects the values. {cure}. To ignore it, set strata to "
            f"{','.join([*strata, 'none'])!r}."
        )
    return [f"No allowance was made for samples that share a {name}." for name in ignored]


def _uneven_totals(values: pd.DataFrame) -> list[str]:
    low, high = values.sum().agg(["min", "max"])
    if high > 2 * low and not (values < 0).any(axis=None) and (values > 1).any(axis=None):
        return [
            f"The samples' totals run from {low:,.6g} to {high:,.6g}. If that is sequencing depth "
            "or loading, it hides real changes, and setting normalise will find more."
        ]
    return []


def _pooled(
    values: pd.DataFrame, labels: pd.DataFrame, in_a: Bools, subject: str, add: bool
) -> tuple[pd.DataFrame, pd.DataFrame, Bools, int]:
    """One sample for each subject in each group, and how many repeats that takes at most.

    A mean of four is not exchangeable with a single value, so it takes no more repeats than nine
    subjects in ten of each group have. A sample with no label repeats no other.
    """
    own = labels.index.to_series()
    subjects = own.groupby([in_a, labels[subject].fillna(own)])
    most = int(subjects.size().groupby(level=0).quantile(0.1, "lower").min())
    used = (subjects.transform(lambda names: names.rank()) <= most).to_numpy()
    unit = subjects.ngroup().to_numpy()[used]
    pooled, names = averaged(values.to_numpy(float)[:, used], unit), own[used].groupby(unit).min()
    if add:
        pooled = (pooled * np.bincount(unit)).round(9)
    labels, in_a = joined(labels[used], unit).set_axis(names), np.bincount(unit, in_a[used]) > 0
    return pd.DataFrame(pooled, values.index, names), labels, in_a, most
