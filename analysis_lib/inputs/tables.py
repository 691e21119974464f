"""Read a delimited text file or a workbook into cells of text, under its header."""

import csv
import gzip
import hashlib
import io
import re
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import islice, zip_longest
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from bs4.dammit import UnicodeDammit
from pyarrow import csv as arrow_csv
from python_calamine import CalamineError, CalamineWorkbook, CellError

from analysis_lib import limits
from analysis_lib.inputs.names import matches, nearest

SEPARATORS = {"\t": "tabs", ",": "commas", ";": "semicolons", "|": "bars", " ": "spaces"}
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
HEADER_WITHIN = 200  # lines
_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")


@dataclass(frozen=True)
class RawTable:
    """The rows below the header, without the empty ones."""

    names: list[str]
    columns: list[pa.ChunkedArray]
    separator: str | None  # None in a workbook
    layout: str  # how it was read, in words
    line_of: Callable[[int], int]  # where a row is in the file, for messages
    sha256: str = ""

    def __len__(self) -> int:
        return len(self.columns[0])


class _Fit(NamedTuple):
    """How much a row looks like the header. Tuples compare in this order."""

    wanted_found: int
    columns_found: int
    not_comment: bool
    filled: int


def read_table(
    path: Path, wanted: Sequence[str], encoding: str | None = None, sheet: str | None = None
) -> RawTable:
    """The header is the row that best matches the `wanted` column names and patterns."""
    if not path.is_file():
        raise FileNotFoundError(f"There is no file {str(path)!r} (looked from {Path.cwd()}).")
    limits.refuse_beyond(limits.MAX_FILE_BYTES, path.stat().st_size, f"bytes in {path.name}")
    data = path.read_bytes()
    checksum = hashlib.sha256(data).hexdigest()
    try:
        if path.suffix.lower() == ".gz":
            data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(limits.MAX_FILE_BYTES + 1)
            limits.refuse_beyond(limits.MAX_FILE_BYTES, len(data), f"bytes in {path.name}")
        if path.name.lower().removesuffix(".gz").endswith(WORKBOOKS):
            table = _read_workbook(data, wanted, sheet)
        else:
            table = _read_text(data, wanted, encoding)
    except (OSError, EOFError, zlib.error, CalamineError, csv.Error, pa.ArrowInvalid) as error:
        raise ValueError(f"{path.name} is damaged, or not what its name says: {error}") from None
    except (LookupError, UnicodeError) as error:
        raise ValueError(
            f"{path.name} cannot be read in the encoding {encoding!r}: {error}"
        ) from None
    table = _without_empty_rows(replace(table, sha256=checksum))
    if len(table) == 0:
        raise ValueError(f"{path.name} has no rows of data below its header.")
    return table


def _fit(fields: Sequence[str], wanted: Sequence[str]) -> _Fit:
    found = [matches(item, fields) for item in wanted[:20]]
    distinct = {fields[at] for hits in found for at in hits}
    is_comment = bool(fields) and fields[0].startswith("#")
    return _Fit(
        sum(map(bool, found)), len(distinct), not is_comment, min(sum(map(bool, fields)), 3)
    )


def _read_workbook(data: bytes, wanted: Sequence[str], only: str | None) -> RawTable:
    book = CalamineWorkbook.from_filelike(io.BytesIO(data))
    candidates = []
    if only is not None and only not in book.sheet_names:
        raise ValueError(f"There is no sheet {only!r}. {nearest(only, book.sheet_names)}")
    for name in [only] if only else book.sheet_names:
        sheet = book.get_sheet_by_name(name, load_merged_cells=False)
        cells = sheet.to_python(skip_empty_area=False, preserve_errors=True)
        rows = [[_cell_text(cell) for cell in row] for row in cells]
        if fits := [_fit(row, wanted) for row in rows[:HEADER_WITHIN]]:
            candidates.append((max(fits), fits.index(max(fits)), name, rows))
    if not candidates:
        raise ValueError("The workbook is empty.")
    fit, header, name, rows = max(candidates, key=lambda candidate: candidate[0])
    rivals = [other for rival, _, other, _ in candidates if rival[:2] == fit[:2]]
    if len(rivals) > 1 and fit.wanted_found:
        raise ValueError(f"The sheets {rivals} all have these columns. Set sheet to one of them.")
    body = list(zip_longest(*rows[header + 1 :], fillvalue="")) or [()] * len(rows[header])
    columns = [pa.chunked_array([column], pa.string()) for column in body]
    layout = f"sheet {name!r}, header in row {header + 1}"
    return RawTable(rows[header], columns, None, layout, lambda row: header + 2 + row)


def _cell_text(cell: object) -> str:
    if isinstance(cell, CellError):
        return cell.value
    return repr(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)


def _read_text(data: bytes, wanted: Sequence[str], encoding: str | None) -> RawTable:
    if encoding:
        data = data.decode(encoding).encode()
    decoded = UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"])
    text, skipped, titles = _geo_table(decoded.unicode_markup or "")
    lines = list(islice(_LINE.finditer(text), HEADER_WITHIN))
    if not text or text.isspace():
        raise ValueError("The file is empty.")
    header, separator, names = _find_header([line[0] for line in lines], wanted)
    if len(titles) == len(names) and _fit(titles, wanted)[:2] > _fit(names, wanted)[:2]:
        names = [names[0], *titles[1:]]
    body, above = text[lines[header].end() :], skipped + header + 1
    if separator == " " and '"' not in body:  # columns that are lined up with spaces
        names = [name for name in names if name]
        body = re.sub(r"(?m)^ +| +(?= |\r|$)", "", body)

    def records() -> Iterator[tuple[int, list[str]]]:
        reader = csv.reader((line[0] for line in _LINE.finditer(body)), delimiter=separator)
        return ((above + reader.line_num, fields) for fields in reader if fields)

    width = next((len(fields) for _, fields in records() if not _is_filler(fields)), len(names))
    columns = _split(body, separator, width, records)
    if width == len(names) + 1 and (not names[-1] or not _is_blank(columns[-1]).all()):
        names = ["", *names]  # R leaves the column of row names out of the header
    elif any(names[width:]) or not all(_is_blank(extra).all() for extra in columns[len(names) :]):
        raise ValueError(
            f"The header on line {above} has {len(names)} fields, but the rows below have {width}."
        )

    def line_of(row: int) -> int:
        return next(islice((line for line, fields in records() if len(fields) == width), row, None))

    coding = encoding or decoded.original_encoding
    layout = f"{coding} text split at {SEPARATORS[separator]}, header on line {above}"
    return RawTable(names[:width], columns[: len(names)], separator, layout, line_of)


def _geo_table(text: str) -> tuple[str, int, list[str]]:
    """In a GEO series matrix: the table, the number of lines above it, and the samples' titles."""
    above, marker, rest = text.partition("!series_matrix_table_begin")
    if not marker:
        return text, 0, []
    table, end, _ = rest.partition("!series_matrix_table_end")
    if not end:
        raise ValueError("The series matrix is cut short: !series_matrix_table_end is missing.")
    titles = re.findall(r"!Sample_title\t[^\r\n]*", above)
    return table.rstrip('"'), above.count("\n"), next(csv.reader(titles, delimiter="\t"), [])


def _find_header(lines: list[str], wanted: Sequence[str]) -> tuple[int, str, list[str]]:
    best: tuple[tuple, int, str, list[str]] = ((), 0, ",", [])
    for number, line in enumerate(lines):
        for separator in [mark for mark in SEPARATORS if mark in line] or [","]:
            fields = next(
                csv.reader([line], delimiter=separator, skipinitialspace=separator != " "), []
            )
            fields = [field.strip() for field in fields]
            fit = _fit(fields, wanted)
            # Any title splits at spaces, so spaces must find more names than another separator.
            rank = (fit[:2], fit.filled > 1 and separator != " ", fit[2:])
            if rank > best[0]:
                best = rank, number, separator, fields
    return best[1:]


def _is_filler(fields: list[str]) -> bool:
    """An empty line, a comment between the rows, or a footnote in words."""
    if not any(field.strip() for field in fields):
        return True
    first = fields[0]
    in_words = 2 * len(re.findall(r"[^\W\d]{2,}", first)) > max(len(first.split()), 2)
    return first.startswith(("# ", "##", "```")) or (
        len(fields) == 1 and (first[0] == "#" or in_words)
    )


def _split(
    body: str, separator: str, width: int, records: Callable[[], Iterator[tuple[int, list[str]]]]
) -> list[pa.ChunkedArray]:
    def irregular(row: arrow_csv.InvalidRow) -> str:
        fields = next(csv.reader(io.StringIO(row.text), delimiter=separator), [])
        return "skip" if _is_filler(fields) and "\n" not in row.text else "error"

    names = list(map(str, range(width)))
    try:
        columns = arrow_csv.read_csv(
            pa.BufferReader(body.encode() or b"\n"),
            arrow_csv.ReadOptions(column_names=names, block_size=2**22 + 64 * width),
            arrow_csv.ParseOptions(
                delimiter=separator, newlines_in_values='"' in body, invalid_row_handler=irregular
            ),
            arrow_csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()), check_utf8=False
            ),
        ).columns
    except pa.ArrowInvalid:
        for line, fields in records():
            if len(fields) != width and not (_is_filler(fields) and "\n" not in fields[0]):
                raise ValueError(
                    f"Line {line} has {len(fields)} fields where the other rows have {width}. It "
                    f"starts {fields[0][:40]!r}. Look for a lost cell, a stray separator or quote."
                ) from None
        raise
    newline = "\n" if "\n" in body else "\r"
    if '"' in body and len(columns[0]) < body.count(newline) + (not body.endswith(newline)):
        for line, fields in records():
            for field in fields:
                if ("\n" in field or "\r" in field) and field.count(separator) >= max(width - 1, 1):
                    raise ValueError(
                        f"A stray quote joins rows into one cell, ending on line {line}."
                    )
    return columns


def _is_blank(column: pa.ChunkedArray) -> np.ndarray:
    return pc.or_(pc.equal(column, ""), pc.utf8_is_space(column)).to_numpy()


def _without_empty_rows(table: RawTable) -> RawTable:
    def still_blank(rows: np.ndarray, column: pa.ChunkedArray) -> np.ndarray:
        return rows[_is_blank(column.take(rows))] if len(rows) else rows

    empty = reduce(still_blank, table.columns, np.arange(len(table)))
    if len(empty) == 0:
        return table
    kept = np.delete(np.arange(len(table)), empty)
    columns = [column.take(kept) for column in table.columns]
    return replace(table, columns=columns, line_of=lambda row: table.line_of(int(kept[row])))
