"""CSV files that open safely in a spreadsheet."""

import codecs
import io

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from analysis_lib.arrays import blocks, for_each

_FORMULA = r"^(\s*[=+\-@＝＋－＠]|[\t\r])"  # noqa: RUF001
_NUMBER = r"^-?\d+(\.\d+)?$"


def to_csv(frame: pd.DataFrame) -> bytes:
    """UTF-8 with the index first. Text that would run as a formula gets an apostrophe before it."""
    table = pa.Table.from_pandas(frame.reset_index().rename(columns=str), preserve_index=False)
    names = _as_text(pa.array(table.column_names)).to_pylist()

    def lines(rows: slice) -> bytes:
        buffer, part = io.BytesIO(), pa.table(list(map(_as_text, table[rows].columns)), names)
        csv.write_csv(part, buffer, csv.WriteOptions(include_header=rows.start == 0))
        return buffer.getvalue()

    data = b"".join(for_each(lines, blocks(len(table) or 1)))
    return data if data.isascii() else codecs.BOM_UTF8 + data  # or Excel misreads the accents


def _as_text(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_dictionary(cells.type):
        cells = cells.cast(cells.type.value_type)
    if cells.type not in (pa.string(), pa.large_string()):
        return cells
    runs = pc.and_not(
        pc.match_substring_regex(cells, _FORMULA), pc.match_substring_regex(cells, _NUMBER)
    )
    return pc.if_else(runs, pc.utf8_replace_slice(cells, 0, 0, "'"), cells)
