"""Read delimited text into cells."""

import csv
import re
from collections.abc import Iterator
from itertools import chain, islice

import pyarrow as pa
from pyarrow import csv as arrow_csv

from analysis_lib.inputs.layout import (
    HEADER_WITHIN,
    RawTable,
    Wanted,
    chunks,
    find_header,
    is_blank,
    is_remark,
)

SEPARATORS = {"\t": "tabs", ",": "commas", ";": "semicolons", "|": "bars", " ": "spaces"}
_LINE = re.compile(rb"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
Records = Iterator[tuple[int, list[str]]]
"""Each row's line in the file, and its fields."""


def read(data: bytes, wanted: Wanted) -> RawTable:
    if b"\0" in data[:1000]:
        raise UnicodeError("it holds null bytes")
    geo, data = _series_matrix(data)
    if not data or data.isspace():
        raise ValueError("The file is empty.")
    lines = [line[0] for line in islice(_LINE.finditer(data), HEADER_WITHIN)]
    separator, at = _separator_and_header(lines, wanted)
    names, start = _fields(lines[at], separator), sum(map(len, lines[: at + 1]))
    header_line = geo.count(b"\n") + at + 1
    titles = [_fields(line, "\t") for line in re.findall(rb"!Sample_title\t[^\r\n]*", geo)]
    if titles and find_header(titles, wanted).found > find_header([names], wanted).found:
        names[1:] = titles[0][1:]
    if separator == " " and data.find(b'"', start) < 0:  # columns that are lined up with spaces
        names = [name for name in names if name]
        data, start = re.sub(rb"(?m)^ +| +(?= |\r|$)", b"", data[start:]), 0

    def records() -> Records:
        """Slowly, so only for the first rows and for messages."""
        text = (line[0].decode() for line in _LINE.finditer(data, start))
        reader = csv.reader(text, delimiter=separator)
        return ((header_line + reader.line_num, fields) for fields in reader if fields)

    width = next((len(row) for _, row in records() if not is_remark(row)), len(names))
    columns, remarks = _split(data, start, separator, width, records())
    if width == len(names) + 1 and (not names[-1] or not is_blank(columns[-1]).all()):
        names = ["", *names]  # R leaves the column of row names out of the header
    elif any(names[width:]) or not all(is_blank(extra).all() for extra in columns[len(names) :]):
        raise ValueError(
            f"The header on line {header_line} has {len(names)} fields, but the rows below have "
            f"{width}."
        )

    def line_of(row: int) -> int:
        return next(islice((line for line, fields in records() if len(fields) == width), row, None))

    how = f"text split at {SEPARATORS[separator]}, header on line {header_line}"
    decimal = "." if geo or separator == "," else None
    return RawTable(names[:width], columns[: len(names)], how, line_of, decimal, remarks)


def _series_matrix(data: bytes) -> tuple[bytes, bytes]:
    """What precedes the table of a GEO series matrix, and that table. Other files are all table."""
    if b"!" not in data or b"!series_matrix_table_begin" not in data:  # one byte is quick to find
        return b"", data
    preamble, table, *end = re.split(rb'"?!series_matrix_table_(?:begin|end)"?', data)
    if not end:
        raise ValueError("The series matrix is cut short: !series_matrix_table_end is missing.")
    return preamble, table


def _separator_and_header(lines: list[bytes], wanted: Wanted) -> tuple[str, int]:
    """The separator that reveals the best header, and which of the lines that is."""
    occurring = [mark for mark in SEPARATORS if any(mark.encode() in line for line in lines)]
    headers = {
        mark: find_header([_fields(line, mark) for line in lines], wanted)
        for mark in occurring or [","]
    }

    def merit(mark: str) -> tuple:
        # Any title splits at spaces, so spaces must find more names than another separator.
        found, regular, _ = headers[mark]
        return found, mark != " " and regular > 1, regular

    best = max(headers, key=merit)
    return best, headers[best].at


def _fields(line: bytes, separator: str) -> list[str]:
    reader = csv.reader([line.decode()], delimiter=separator, skipinitialspace=separator != " ")
    return [field.strip() for field in next(reader, [])]


def _split(
    data: bytes, start: int, separator: str, width: int, records: Records
) -> tuple[list[pa.ChunkedArray], list[str]]:
    """The columns, and the remarks between their rows."""
    skipped: list[str] = []

    def skip(row: arrow_csv.InvalidRow) -> str:
        skipped.append(row.text)
        return "skip"

    names, quoted = list(map(str, range(width))), data.find(b'"', start) >= 0
    columns = arrow_csv.read_csv(
        pa.BufferReader(memoryview(data)[start:] or b"\n"),
        arrow_csv.ReadOptions(column_names=names, block_size=2**20 + 2**12 * width),
        arrow_csv.ParseOptions(
            delimiter=separator, newlines_in_values=quoted, invalid_row_handler=skip
        ),
        arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
    ).columns
    text = chain((text for _, text in chunks(columns)), map(str.encode, skipped)) if quoted else ()
    spans_lines = any(b"\n" in some or b"\r" in some for some in text)
    if spans_lines or not all(map(is_remark, csv.reader(skipped, delimiter=separator))):
        _refuse_broken_rows(records, separator, width)
    return columns, sorted(filter(str.strip, skipped))


def _refuse_broken_rows(records: Records, separator: str, width: int) -> None:
    for line, fields in records:
        several_lines = (field for field in fields if "\n" in field or "\r" in field)
        if any(field.count(separator) >= max(width - 1, 1) for field in several_lines):
            raise ValueError(f"A stray quote joins rows into one cell, up to line {line}.")
        if len(fields) != width and not (is_remark(fields) and "\n" not in fields[0]):
            raise ValueError(
                f"Line {line} has {len(fields)} fields where the other rows have {width}. It "
                f"starts {fields[0][:40]!r}. Look for a lost cell, a stray separator or quote."
            )
