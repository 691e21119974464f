"""One record for each kind of test: all that the file reader and the report know about it."""

from collections.abc import Callable
from dataclasses import dataclass

from analysis_lib.cells import Tests
from analysis_lib.exact.counts import binomial, fisher, poisson
from analysis_lib.exact.given.permutations import permutation
from analysis_lib.exact.ranks import rank_sum, signed_rank


@dataclass(frozen=True)
class Kind:
    function: Callable[..., Tests]
    """Takes one argument per column, or else the two groups' matrices, and `alternative`."""
    description: str
    """Completes "Each row was tested with ..."."""
    upwards: str = ""
    """What a direction of 1 means; empty if the test has only one side."""
    estimate: str = ""
    """What `Tests.estimate` is; empty if there is none."""
    columns: tuple[str, ...] = ()
    """A file's columns, by their usual names; none if the test compares groups of samples."""
    counts: int = 0
    """How many of those, from the first, hold whole numbers."""
    has_trials: bool = False
    """Whether the second of them is the most that the first can be."""
    takes_null_p: bool = False
    paired: bool = False


KINDS = {
    "rank_sum": Kind(
        rank_sum,
        "the Wilcoxon rank-sum test, conditional on the row's ties",
        upwards="higher in group a",
        estimate="Hodges-Lehmann shift",
    ),
    "signed_rank": Kind(
        signed_rank,
        "the Wilcoxon signed-rank test, conditional on the row's ties and without its zero "
        "differences",
        upwards="higher in group a",
        estimate="Hodges-Lehmann shift",
        paired=True,
    ),
    "fisher": Kind(
        fisher,
        "Fisher's exact test",
        upwards="more frequent in group 1",
        estimate="odds ratio",
        columns=("a", "b", "c", "d"),
        counts=4,
    ),
    "binomial": Kind(
        binomial,
        "the exact binomial test",
        upwards="above the null share",
        estimate="proportion",
        columns=("k", "n"),
        counts=2,
        has_trials=True,
        takes_null_p=True,
    ),
    "poisson": Kind(
        poisson,
        "the exact Poisson test",
        upwards="above the expected count",
        estimate="rate ratio",
        columns=("k", "mu"),
        counts=1,
    ),
    "permutation": Kind(
        permutation,
        "a permutation test, with p = (b + 1) / (B + 1) for b exceedances in B permutations",
        columns=("exceedances", "permutations"),
        counts=2,
        has_trials=True,
    ),
}
