"""The timed jobs: how to make each input, our call, and the baseline's."""

import os
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy import stats

import analysis_lib as al

Inputs = tuple[Any, ...]


@dataclass(frozen=True)
class Job:
    rows: int
    make: Callable[[Generator, int], Inputs]
    test: str
    baseline: Callable[..., Any] | str
    """A function of the inputs, or R code that reads them from the matrix `d`."""
    target: float | None = None
    """The least speed-up that we promise."""
    method: str = "tilted"

    def ours(self, *inputs: Any) -> Any:
        if self.test == "read":
            return _read(*inputs)
        result = al.fdr(getattr(al, self.test)(*inputs), self.method)
        return result.reject(0.05) if self.method == "dbh" else result.qvalue


def samples(n1: int, n2: int, zeros: float, rng: Generator, m: int) -> Inputs:
    """Values with one decimal, so that nearly every row has ties; 5% of the rows are shifted."""
    groups = []
    for n, shift in ((n1, 5 / np.sqrt(n1)), (n2, 0)):
        values = rng.normal(6, size=(m, n))
        values[: m // 20] += shift
        if zeros:
            values *= rng.random((m, n), np.float32) >= zeros
        groups.append(values.round(1, out=values))
    return tuple(groups)


def ratings(rng: Generator, m: int) -> Inputs:
    return tuple(rng.integers(1, 6, (2, m, 50)).astype(float))


def tables(rng: Generator, m: int) -> Inputs:
    n1, n2 = rng.poisson(20, (2, m))
    rate = rng.uniform(0.05, 0.5, m)
    a, c = rng.binomial(n1, np.where(rng.random(m) < 0.1, rate + 0.4, rate)), rng.binomial(n2, rate)
    return a, n1 - a, c, n2 - c


def coins(rng: Generator, m: int) -> Inputs:
    n = rng.poisson(rng.lognormal(3, 1, m)) + 1
    return rng.binomial(n, np.where(rng.random(m) < 0.1, 0.75, 0.5)), n


def events(rng: Generator, m: int) -> Inputs:
    mu = rng.lognormal(1, 1, m)
    return rng.poisson(mu * np.where(rng.random(m) < 0.1, 3, 1)), mu


def statistics(rng: Generator, m: int) -> Inputs:
    from analysis_lib.datasets import untied_null

    support, f0 = untied_null()
    f1 = f0 * np.exp(0.25 * (support - 56))
    return rng.choice(support, m, p=0.9 * f0 + 0.1 * f1 / f1.sum()).astype(int), (support, f0)


def real_data(name: str) -> Path:
    return Path(os.environ.get("DISCRETE_FDR_DATA", "."), name)


def hedenfalk(rng: Generator, m: int) -> Inputs:
    from analysis_lib import datasets

    table = datasets.hedenfalk_table()
    return tuple(np.tile(table[g], (m // len(table), 1)) for g in (datasets.BRCA1, datasets.BRCA2))


def airway(rng: Generator, m: int) -> Inputs:
    table = pd.read_csv(real_data("airway_2x2.csv"), index_col=0).to_numpy()
    # Copies are resampled, or a larger input would hold no new tables.
    copies = [table, *(rng.poisson(table) for _ in range(m // len(table) - 1))]
    return tuple(np.concatenate(copies).T)


def as_frame(test: str, inputs: Inputs) -> pd.DataFrame:
    if "rank" in test:
        names = [f"{g}{j}" for g, x in zip("xy", inputs, strict=True) for j in range(x.shape[1])]
    else:
        names = {"fisher": list("abcd"), "binomial": ["k", "n"], "poisson": ["k", "mu"]}[test]
    frame = pd.DataFrame(np.column_stack(inputs), columns=names)
    return frame.set_axis("g" + frame.index.astype(str)).rename_axis("id")


def csv_file(rng: Generator, m: int) -> Inputs:
    from analysis_lib.notebook.spreadsheet import to_csv

    folder = tempfile.TemporaryDirectory()
    Path(folder.name, "in.csv").write_bytes(to_csv(as_frame("rank", samples(7, 8, 0, rng, m))))
    return (folder,)


def _read(folder: tempfile.TemporaryDirectory) -> Any:
    from analysis_lib.inputs import numbers, tables

    table = tables.read_table(Path(folder.name, "in.csv"), ["x*", "y*"])
    return numbers.read_numbers(table, range(1, 16))


def pandas_read(folder: tempfile.TemporaryDirectory) -> Any:
    return pd.read_csv(Path(folder.name, "in.csv"))


def scipy_rank_sum(x: Any, y: Any) -> Any:
    return stats.false_discovery_control(
        stats.mannwhitneyu(x, y, axis=1, method="asymptotic").pvalue
    )


def scipy_signed_rank(x: Any, y: Any) -> Any:
    return stats.false_discovery_control(stats.wilcoxon(x, y, axis=1, method="asymptotic").pvalue)


def scipy_fisher(*cells: Any) -> Any:
    pvalues = [
        stats.fisher_exact(table).pvalue for table in np.column_stack(cells).reshape(-1, 2, 2)
    ]
    return stats.false_discovery_control(pvalues)


def scipy_doubled_tail(law: Any, k: Any, *parameters: Any) -> Any:
    """The fastest route in scipy, although not R's two-sided test."""
    tail = np.minimum(law.cdf(k, *parameters), law.sf(k - 1, *parameters))
    return stats.false_discovery_control(np.minimum(2 * tail, 1))


def scipy_binomial(k: Any, n: Any) -> Any:
    return scipy_doubled_tail(stats.binom, k, n, 0.5)


def scipy_bh(x: Any, null: Inputs) -> Any:
    """The p-values are a look-up, which adds about 3% to the time."""
    lower = np.cumsum(null[1])
    return stats.false_discovery_control(np.minimum(2 * np.minimum(lower, lower[::-1]), 1)[x - 28])


R_WILCOX = (
    "p.adjust(apply(d, 1, function(r) exactRankTests::wilcox.exact(r[1:7], r[8:15])$p.value), 'BH')"
)
R_PVALUES = "p <- pmin(1, 2 * pwilcox(0:28, 7, 8))[pmin(d[, 1] - 27, 85 - d[, 1])]; "
R_QVALUE = R_PVALUES + "qvalue::qvalue(p)"
R_FDRTOOL = R_PVALUES + "fdrtool::fdrtool(p, 'pvalue', plot = FALSE, verbose = FALSE)"
MILLION = 1_000_000

JOBS = {
    "7v8": Job(MILLION, partial(samples, 7, 8, 0), "rank_sum", scipy_rank_sum, 3),
    "hedenfalk": Job(3226, hedenfalk, "rank_sum", R_WILCOX, 20),
    "50v50": Job(20_000, partial(samples, 50, 50, 0), "rank_sum", scipy_rank_sum, 1 / 3),
    "500v500": Job(20_000, partial(samples, 500, 500, 0.8), "rank_sum", scipy_rank_sum, 1 / 3),
    "tables": Job(100_000, tables, "fisher", scipy_fisher, 20),
    "airway": Job(63_677, airway, "fisher", scipy_fisher, 5),
    "dirac": Job(MILLION, statistics, "from_null", scipy_bh, 1, "dirac"),
    "qvalue": Job(MILLION, statistics, "from_null", R_QVALUE),
    "fdrtool": Job(MILLION, statistics, "from_null", R_FDRTOOL),
    "signed_rank": Job(MILLION, partial(samples, 12, 12, 0), "signed_rank", scipy_signed_rank),
    "binomial": Job(MILLION, coins, "binomial", scipy_binomial),
    "poisson": Job(MILLION, events, "poisson", partial(scipy_doubled_tail, stats.poisson)),
    "dbh": Job(100_000, tables, "fisher", scipy_fisher, method="dbh"),
    "read": Job(MILLION, csv_file, "read", pandas_read),
    "20v20": Job(20_000, partial(samples, 20, 20, 0), "rank_sum", scipy_rank_sum),
    "ratings": Job(20_000, ratings, "rank_sum", scipy_rank_sum),
}
