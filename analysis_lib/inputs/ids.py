"""The labels of a file's rows."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from analysis_lib.arrays import Floats
from analysis_lib.inputs.names import listed, matches, select, tidy
from analysis_lib.inputs.tables import RawTable

TOTAL_LABELS = ("total", "totals", "sum", "grand total")


def id_column(table: RawTable, used: Sequence[int], wanted: str | None) -> int | None:
    """The named column; else one called id; else the first spare column that holds labels."""

    def head(at: int) -> list[str]:
        return [cell.strip() for cell in table.columns[at][:200].to_pylist()]

    def counts_rows(at: int) -> bool:
        return any(head(at) == [str(first + n) for n in range(len(head(at)))] for first in (0, 1))

    def holds_labels(at: int) -> bool:
        if 2 * len(set(head(at))) < len(head(at)) or counts_rows(at):
            return False  # a category, a remark or a serial number
        cells = pd.Series([cell.replace(",", ".") for cell in head(at) if cell])
        leads = all(before in spare and counts_rows(before) for before in range(at))
        return leads or bool(pd.to_numeric(cells, errors="coerce").isna().any())

    spare = [at for at in range(len(table.names)) if at not in used]
    choices = list(select([wanted], table.names, "id_column")) if wanted else []
    choices += [at for at in matches("id", table.names) if at in spare]
    choices += [*filter(holds_labels, spare), *(at for at in spare[:1] if at == 0)]
    return choices[0] if choices else None


def read_ids(table: RawTable, at: int | None) -> pd.Index:
    if at is None:
        return pd.RangeIndex(1, len(table) + 1, name="id").astype(str)
    return pd.Index(table.columns[at].to_pandas(), name="id")


def ends_with_total(ids: pd.Index, values: Floats) -> bool:
    if len(ids) < 3 or tidy(ids[-1]).rstrip(":") not in TOTAL_LABELS:
        return False
    return bool(np.isclose(np.nansum(values[:-1], axis=0), values[-1], rtol=1e-3).any())


def notes_on_ids(ids: pd.Index) -> list[str]:
    notes = []
    if repeated := ids[ids.duplicated()].unique().tolist():
        notes.append(
            f"Some ids occur more than once, and every row is kept: {listed(repeated, 5)}."
        )
    dates = r"(?i)\d{1,2}-(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)|\d{4}-\d\d-\d\d.*"
    if dated := ids[ids.str.fullmatch(dates)].unique().tolist():
        notes.append(
            f"Some ids look like dates: {listed(dated, 5)}. A spreadsheet may have made them from "
            "gene names such as MARCH1. They are kept as written."
        )
    return notes
