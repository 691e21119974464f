"""Read cells of text as numbers, with a decimal point or a decimal comma."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from analysis_lib.arrays import Bools, Floats, for_each
from analysis_lib.compiled import kernel
from analysis_lib.inputs.layout import RawTable, chunks

MISSING = ["", "na", "n/a", "#n/a", "nan", "null"]
THOUSANDS = {".": ",", ",": "."}


def read_numbers(table: RawTable, columns: Sequence[int], decimal: str | None = None) -> Floats:
    """One matrix column per given column, with NaN for an empty cell or NA."""
    mark, values = decimal or _decimal_mark(table, columns), np.empty((len(columns), len(table)))

    def read(place: int) -> None:
        cells, column, row = table.columns[columns[place]], values[place], 0
        for chunk in filter(len, cells.chunks):
            _, ends, text = chunk.buffers()
            ends = np.frombuffer(ends, np.int32, len(chunk) + 1, 4 * chunk.offset)
            _short_decimals(np.frombuffer(text, np.uint8), ends, ord(mark), column[row:])
            row += len(chunk)
        if (others := np.isnan(column)).any():
            column[others] = _any_numbers(table, columns[place], others, mark)

    for_each(read, range(len(columns)))
    return values.T


@kernel
def _short_decimals(text: NDArray, ends: NDArray, mark: int, values: Floats) -> None:
    """Read cells such as -12.5, at thrice Arrow's speed; NaN for the rest. 15 digits are exact."""
    for cell in range(len(ends) - 1):
        start, stop = np.uint64(ends[cell]), np.uint64(ends[cell + 1])
        negative = start < stop and text[start] == ord("-")
        whole, digits, scale, step = 0, 0, 1, 1
        for at in range(start + np.uint64(negative), stop):
            if ord("0") <= text[at] <= ord("9"):
                whole, digits, scale = 10 * whole + text[at] - ord("0"), digits + 1, scale * step
            elif text[at] == mark and step == 1:
                step = 10
            else:
                digits = 16
        values[cell] = (-whole if negative else whole) / float(scale) if 0 < digits < 16 else np.nan


def _any_numbers(table: RawTable, at: int, rows: Bools, decimal: str) -> Floats:
    cells = table.columns[at].filter(rows)
    if decimal == ".":
        with suppress(pa.ArrowInvalid):
            return _with_nan(cells).cast(pa.float64()).to_numpy()
    cells, wrong = _with_nan(_tidied(cells)), rows.copy()
    wrong[rows] = ~_is_number(cells, decimal)
    problem = f"is not a number (the decimal mark is {decimal!r}; a missing value is empty or NA)"
    refuse_cells(table, [at], wrong, problem)
    cells = pc.replace_substring_regex(cells, f"[{THOUSANDS[decimal]} ']", "")
    return pc.replace_substring(cells, decimal, ".").cast(pa.float64()).to_numpy()


def refuse_cells(table: RawTable, columns: Sequence[int], wrong: Bools, problem: str) -> None:
    """Name the first of the `wrong` cells, if there is one."""
    if wrong.any():
        row, place = np.argwhere(wrong.reshape(len(table), -1))[0].tolist()
        cells, at = table.row(row), columns[place]
        raise ValueError(
            f"Row {table.line_of(row)} of the file (it starts {cells[0][:60]!r}), "
            f"column {table.names[at]!r}: {cells[at][:60]!r} {problem}."
        )


def _with_nan(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.if_else(pc.is_in(pc.ascii_lower(cells), pa.array(MISSING)), "nan", cells)


def _tidied(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    if not pc.all(pc.string_is_ascii(cells)).as_py():
        # No-break spaces, full-width digits and the typographic minus; but not superscripts.
        plain = pc.replace_substring(pc.utf8_normalize(cells, "NFKC"), "\N{MINUS SIGN}", "-")
        cells = pc.if_else(pc.match_substring_regex(cells, r"\p{No}"), cells, plain)
    return pc.ascii_trim_whitespace(cells)


def _is_number(cells: pa.ChunkedArray, decimal: str) -> Bools:
    whole = rf"(\d+|[1-9]\d{{0,2}}([{THOUSANDS[decimal]} ']\d{{3}})+)"
    number = rf"({whole}([{decimal}]\d*)?|[{decimal}]\d+)(e[+-]?\d+)?"
    return pc.match_substring_regex(cells, rf"(?i)^[+-]?({number}|inf|infinity|nan)$").to_numpy()


def _decimal_mark(table: RawTable, columns: Sequence[int]) -> str:
    """The format's own mark if it occurs, or else the one that the first cells to have one show.

    "1.234" shows nothing, and a few slips must not turn many such cells into thousands.
    """
    cells = [table.columns[at] for at in columns]
    if table.decimal and any(table.decimal.encode() in text for _, text in chunks(cells)):
        return table.decimal
    marked = (chunk for chunk, text in chunks(cells) if b"." in text or b"," in text)
    some = [c.filter(pc.match_substring_regex(c, "[.,]"))[:2000] for c in islice(marked, 10)]
    sample = pa.chunked_array(some, pa.string())
    as_point, as_comma = _is_number(_tidied(sample), "."), _is_number(_tidied(sample), ",")
    points, commas = (as_point & ~as_comma).sum(), (as_comma & ~as_point).sum()
    mark, shown = ("," if commas > points else "."), max(points, commas)
    doubtful = sample.filter(as_point & as_comma).combine_chunks()
    if shown:
        doubtful = doubtful.filter(pc.match_substring(doubtful, THOUSANDS[mark]))
    if not table.decimal and len(doubtful) > shown:
        for at in columns:
            problem = "could hold decimals or thousands: set decimal to '.' or ','"
            refuse_cells(table, [at], pc.is_in(table.columns[at], doubtful).to_numpy(), problem)
    return mark
