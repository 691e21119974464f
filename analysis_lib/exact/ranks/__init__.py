"""Wilcoxon's tests, given each row's ties.

- `wilcoxon` has the two tests, whose input `matrices` checks.
- `groups` and `pairs` reduce each row to a statistic and a pattern of ties.
- `patterns` keeps each pattern once, and makes the cells.
- `nulls` reads a pattern as a sum of permuted `scores`. Its null is found by `counting` or, failing
  that, by `approximation`, which draws on `edgeworth` and `inversion`.
- `effects` and `shifts` give what is asked for later: effect sizes, and shuffled labels.
"""

from analysis_lib.exact.ranks.wilcoxon import rank_sum, signed_rank

__all__ = ["rank_sum", "signed_rank"]
