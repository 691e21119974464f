"""Measure the default method's false discovery rate on designs with known truth.

Exits 1 if any cell's FDR is more than two Monte Carlo standard errors above its level.
"""

import argparse
import sys
from itertools import product
from pathlib import Path

import pandas as pd

from analysis_lib.simulation import Design, simulate, summarise
from analysis_lib.simulation.designs import TestName

LEVELS = (0.01, 0.05, 0.1)
EFFECTS: dict[TestName, float] = {
    "rank_sum": 2.0,
    "signed_rank": 1.2,
    "fisher": 2.0,
    "binomial": 1.5,
    "poisson": 1.0,
}
SIGNALS = {"none": (1.0, 1.0), "sparse": (0.95, 1.0), "dense": (0.6, 0.7)}  # pi0, share_up
KEYS = ["test", "m", "signal", "rows"]


def grid() -> dict[tuple, Design]:
    rows = {"independent": 0.0, "correlated": 0.5}  # within blocks of 10
    return {
        (test, m, signal, kind): Design(
            test, m, SIGNALS[signal][0], EFFECTS[test], SIGNALS[signal][1], correlation=rows[kind]
        )
        for test, m, signal, kind in product(EFFECTS, (20, 300, 3000), SIGNALS, rows)
    }


def shared_factor() -> dict[tuple, Design]:
    """Outside the method's assumptions: one factor moves all 3,000 rows together."""
    return {
        (test, 3000, "none", f"all at {correlation}"): Design(
            test, 3000, 1.0, correlation=correlation, block=3000
        )
        for test, correlation in product(EFFECTS, (0.05, 0.3, 0.7))
    }


def measure(
    designs: dict[tuple, Design], methods: list[str], given: argparse.Namespace
) -> pd.DataFrame:
    runs = simulate(
        designs, methods, LEVELS, replicates=given.replicates, seed=given.seed,
        checkpoints=given.output / "checkpoints",
    )  # fmt: skip
    table = summarise(runs)
    table = pd.DataFrame(table.pop("design").tolist(), columns=KEYS).join(table)
    return table.assign(
        ratio=table.fdr / table.level, exceeded=table.fdr > table.level + 2 * table.fdr_se
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--output", type=Path, default=Path("results/calibration"))
    parser.add_argument("--shared-factor", action="store_true", help=shared_factor.__doc__)
    given = parser.parse_args()
    if given.shared_factor:
        table = measure(shared_factor(), ["tilted", "storey", "dbh", "bh"], given)
        print("FDR at the level 0.1, with no signal")
        print(table[table.level == 0.1].pivot_table("fdr", ["rows", "test"], "method").round(3))
        return 0
    table = measure(grid(), ["tilted"], given)
    table.to_csv(given.output / "calibration.csv", index=False)
    print("The highest FDR over the five tests")
    print(table.pivot_table("fdr", ["rows", "signal"], ["level", "m"], "max").round(3).to_string())
    print(table.nlargest(8, "ratio").round(4).to_string(index=False))
    print(f"{table.exceeded.sum()} of {len(table)} cells exceed their level by two standard errors")
    return int(table.exceeded.any())


if __name__ == "__main__":
    sys.exit(main())
