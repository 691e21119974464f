"""False discovery rates for discrete test statistics.

Run an exact test on every row, then pass the tests to `fdr`. Figures are in `analysis_lib.plots`
and simulation studies in `analysis_lib.simulation`; both are imported only on request.
"""

from analysis_lib import collector

with collector.paused():
    from analysis_lib.cells import Tests
    from analysis_lib.exact.counts import binomial, fisher, poisson
    from analysis_lib.exact.given import from_null
    from analysis_lib.exact.given.permutations import permutation
    from analysis_lib.exact.ranks import rank_sum, signed_rank
    from analysis_lib.result import NotDefinedError, Result, fdr

__all__ = [
    "NotDefinedError",
    "Result",
    "Tests",
    "binomial",
    "fdr",
    "fisher",
    "from_null",
    "permutation",
    "poisson",
    "rank_sum",
    "signed_rank",
]
