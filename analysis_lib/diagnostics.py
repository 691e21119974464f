"""Is the null right? Every FDR method assumes that it is."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import log_ndtr, ndtr, ndtri, ndtri_exp

from analysis_lib.arrays import Bools, Floats, ranges
from analysis_lib.cells import Cells, Tests
from analysis_lib.nulls import Alternative

SHUFFLES = 20
MOST_SHUFFLED = 3_000_000  # rows times shuffles
FEWEST = 50  # tests; fewer have no bulk to tell from their signal
BULK = 2.0  # standard deviations
MOST_WIDENING = 50.0


@dataclass(frozen=True)
class NullCheck:
    doubtful: bool
    """Whether a fault of the null could account for many of the discoveries."""
    sentence: str
    shuffled: tuple[int, ...] = ()
    """For rank tests, the discoveries under each shuffle of the labels."""
    widening: tuple[float, ...] = ()
    """For the others, the bulk's sd over the null's, from the narrowest nulls to the widest."""
    survivors: int | None = None
    """How many discoveries remain under nulls that are so much wider."""


def check_null(tests: Tests, reject: Callable[[Cells], Bools]) -> NullCheck:
    """Shuffle the labels, if the tests have any, and otherwise widen the null to fit the bulk."""
    cells, rejected = tests.cells, reject(tests.cells)
    found = int(cells.count @ rejected)
    times = int(np.clip(MOST_SHUFFLED // tests.m, 3, SHUFFLES))
    shuffles = tests.observations.shuffled(tests, times, np.random.default_rng(0))
    if shuffled := tuple(int(each.m and each.count @ reject(each)) for each in shuffles):
        as_many = sum(count >= found for count in shuffled)
        sentence = (
            f"With the sample labels shuffled {len(shuffled)} times, the same analysis made a "
            f"median of {np.median(shuffled):,.0f} discoveries, and at most {max(shuffled):,}"
        )
        if found:
            sentence += f"; {as_many} of the shuffles reached the {found:,} of the true labels"
        return NullCheck(found > 0 and as_many > len(shuffled) / 10, f"{sentence}.", shuffled)

    varies = np.repeat(cells.varies, cells.count)
    if varies.sum() < FEWEST:
        return NullCheck(False, "There are too few tests to check their null.")
    # Overdispersion grows with the counts, so each stratum of widths has its own.
    z, stratum = normal_residuals(cells), np.repeat(cells.width_stratum, cells.count)
    strata = (z[varies & (stratum == each)] for each in range(stratum.max() + 1))
    widening = np.array([_bulk_sd(scores, cells.alternative) for scores in strata])
    of_cell = widening[cells.width_stratum]
    widened = replace(
        cells,
        log_tail=_widened(cells.log_tail, of_cell),
        log_p=_widened(cells.log_p - _log_sides(cells), of_cell) + _log_sides(cells),
    )
    survivors = int(cells.count @ (rejected & reject(widened)))
    times_as_wide = f"{widening.max():.2f} times as wide"
    if widening.max() == 1:
        sentence = "The bulk of the tests is no wider than their nulls allow."
    elif found == 0:
        sentence = f"The bulk of the tests is up to {times_as_wide} as their nulls."
    else:
        sentence = (
            f"Nulls up to {times_as_wide}, to fit the bulk of the tests, leave {survivors:,} of "
            f"the discoveries, out of {found:,}. That width may come from "
            "overdispersion, which makes false discoveries, or from many small real effects."
        )
    return NullCheck(survivors < found / 2, sentence, (), tuple(widening.tolist()), survivors)


def normal_residuals(cells: Cells) -> Floats:
    """One score per test, cell by cell: standard normal under the null, however discrete that is.

    Each outcome covers an interval of its null's probability, and its tests are spread evenly over
    that interval by multiples of the golden ratio.
    """
    # Tests take their turns in the order of their tails, which is the same whichever group comes
    # first. The mass parts equal tails, and single precision hides their round-off.
    order = np.argsort((cells.log_tail + 1e-3 * np.exp(cells.log_mass)).astype(np.float32))
    last_turn = np.empty(len(order), np.intp)
    last_turn[order] = np.cumsum(cells.count[order])
    cell, turn = ranges(last_turn - cells.count + 1, last_turn + 1)
    within = (turn * (np.sqrt(5) - 1) / 2) % 1
    tail = np.exp(cells.log_tail)[cell] - within * np.exp(cells.log_mass)[cell]
    return np.where(cells.above, -1, 1)[cell] * ndtri(np.clip(tail, 1e-300, 1 - 1e-16))


def _bulk_sd(z: Floats, alternative: Alternative) -> float:
    """The sd of the normal that fits the central scores; 1 unless it is clearly more.

    Scores beyond the bulk do not count, so neither does a share of real effects out there. Nor do
    those on a side that cannot give discoveries.
    """
    size = {"two-sided": np.abs(z), "greater": z, "less": -z}[alternative]
    quartile = np.quantile(size, 0.5 if alternative == "two-sided" else 0.75)
    candidates, sd = np.geomspace(1, MOST_WIDENING, 400), max(float(quartile / ndtri(0.75)), 1.0)
    for _ in range(2):
        inside = size[(size >= 0) & (size <= BULK * sd)]
        covered = candidates * (2 * ndtr(BULK * sd / candidates) - 1)
        log_likelihood = -(inside @ inside) / (2 * candidates**2) - len(inside) * np.log(covered)
        sd = float(candidates[log_likelihood.argmax()])
    return sd if log_likelihood.max() - log_likelihood[0] > 2 else 1.0  # two standard errors


def _widened(log_tail: Floats, widening: Floats) -> Floats:
    wider = log_ndtr(ndtri_exp(np.minimum(log_tail, -1e-12)) / widening)
    return np.where(widening > 1, np.maximum(wider, log_tail), log_tail)


def _log_sides(cells: Cells) -> float:
    return np.log(2) if cells.alternative == "two-sided" else 0.0
