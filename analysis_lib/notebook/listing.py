"""The rows of a report: their order in results.csv, and those that the page lists."""

import math
from collections.abc import Callable

import numpy as np
import pandas as pd
from jinja2.utils import htmlsafe_json_dumps
from markupsafe import Markup

from analysis_lib import plots
from analysis_lib.arrays import Floats, Ints
from analysis_lib.result import Result

CERTAIN = 1e-12  # below this, q-values say nothing of order, and the p-value ranks the rows
PAGE_BYTES, PAGE_ROWS = 8_500_000, 120_000
EVERY_ROW_UP_TO = 70_000  # more than any genome's annotation
OTHERS = 5_000  # listed beside the discoveries of a longer file


def ranks(result: Result, alpha: float) -> tuple[Ints, Ints]:
    """Each row's rank, and how many other rows have the very same evidence.

    The order is by q-value, then p-value, then size of effect. Untestable rows come last.
    """
    tests, qvalue = result.tests, result.per_cell.qvalue
    evidence = pd.DataFrame(
        {
            "rest": ~result.rejected_cells(alpha),
            "q": 1.0 if qvalue is None else _without_noise(qvalue.clip(CERTAIN)),
            "p": _without_noise(tests.cells.log_p),
        }
    )
    level = evidence.groupby(["rest", "q", "p"]).ngroup().to_numpy()
    level = np.asarray(tests.per_test(level, "level", level.max() + 1))
    order = np.lexsort((-_without_noise(np.abs(plots.effect_axis(tests)[0])), level))
    rank = np.empty(len(order), np.int64)
    rank[order] = np.arange(1, len(order) + 1)
    return rank, np.where(tests.cell_of_row < 0, 0, np.bincount(level)[level] - 1)


def _without_noise(values: Floats) -> Floats:
    """To nine significant digits, so that values which differ by rounding alone are equal."""
    mantissa, exponent = np.frexp(values)
    return np.ldexp(np.round(mantissa * 2**30), exponent - 30)


def for_page(rank: Ints, discoveries: int) -> Ints:
    """The positions of the rows to list on the page, strongest first."""
    wanted = len(rank) if len(rank) <= EVERY_ROW_UP_TO else min(discoveries + OTHERS, PAGE_ROWS)
    rows = np.flatnonzero(rank <= wanted)
    return rows[np.argsort(rank[rows])]


def packed(columns: dict[str, list[str]]) -> tuple[Markup, int]:
    """As many of the rows as fit the page, as JSON pairs of id and other cells; and how many."""
    rows = [(name, "|".join(cells)) for name, *cells in zip(*columns.values(), strict=True)]
    while len(data := htmlsafe_json_dumps(rows, separators=(",", ":"))) > PAGE_BYTES:
        rows = rows[: int(0.99 * len(rows) * PAGE_BYTES / len(data))]
    return data, len(rows)


def as_text(table: pd.DataFrame, estimate: str) -> dict[str, list[str]]:
    """The columns that a reader sees, under their headings. Empty ones are left out."""

    def numbers(name: str, style: Callable[[float], str] = _number) -> list[str]:
        which, values = pd.factorize(table[name], use_na_sentinel=False)  # discrete tests repeat
        return np.array([style(value) for value in values.tolist()])[which].tolist()

    intervals = zip(numbers("ci_low"), numbers("ci_high"), strict=True)
    columns = {
        "id": [str(name) for name in table.index.tolist()],
        "rank": [str(rank) for rank in table["rank"].tolist()],
        "ties": [str(ties or "") for ties in table.ties.tolist()],
        "discovery": np.where(table.discovery, "yes", "no").tolist(),
        estimate: numbers("estimate"),
        "95% interval": [f"{low} to {high}" if low else "" for low, high in intervals],
        "log₂ ratio": numbers("log2_ratio"),
        "p-value": numbers("log10_pvalue", _power_of_ten),
        "q-value": numbers("qvalue", _probability),
        "lfdr": numbers("lfdr", _probability),
    }
    return {heading: cells for heading, cells in columns.items() if any(cells) or heading == "id"}


def _number(value: float) -> str:
    if math.isnan(value):
        return ""
    return f"{value:.0f}" if 100 <= abs(value) < 1e6 else f"{value + 0:.3g}".replace("inf", "∞")


def _probability(value: float) -> str:
    return _number(value) if value else "≈0"


def _power_of_ten(exponent: float) -> str:
    """Right even where the number is too small for a float."""
    if -math.inf < exponent < -300:
        mantissa, carry = f"{10 ** (exponent % 1):.2e}".split("e")
        return f"{float(mantissa):g}e{math.floor(exponent) + int(carry)}"
    return _number(10**exponent)
